//! Where a table keeps each hash.
//!
//! A hash's *class* is its fingerprint and its pair of buckets. Tables nest: hashes of one class
//! in a newer table are of one class in every older table too. So when a delete takes another
//! key's entry from the newest table that matches, that key still matches the entry left behind.

use std::hint::select_unpredictable;

use super::sizing::Shape;
use crate::cpu::Cpu;
use crate::filter::hash::reduce_in;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Class {
    pub(super) fingerprint: u32,
    pub(super) buckets: [usize; 2],
}

impl Class {
    /// A number that is the same from either bucket.
    pub(super) fn id(&self) -> u64 {
        (self.buckets[0].min(self.buckets[1]) as u64) << 32 | u64::from(self.fingerprint)
    }
}

impl Shape {
    #[inline(always)]
    pub(super) fn class(&self, hash: u64) -> Class {
        self.class_in(Cpu::PLAIN, hash)
    }

    /// [`class`](Self::class), in steps that the vectors of `cpu` have.
    #[inline(always)]
    pub(super) fn class_in(&self, cpu: Cpu, hash: u64) -> Class {
        // Squeezes the low half of the hash so that its top `first_bits` bits are never all 0.
        let low = u64::from(hash as u32);
        let squeezed = (low << self.first_bits) - low + (1 << 32);
        let fingerprint = (squeezed >> (32 + self.first_bits - self.bits)) as u32;
        let bucket = reduce_in(cpu, hash, self.buckets()) as usize;
        Class { fingerprint, buckets: [bucket, self.partner_in(cpu, bucket, fingerprint)] }
    }

    /// The class here of a hash whose class in a `newer` table is known.
    #[inline(always)]
    pub(super) fn class_from(&self, newer: &Shape, class: Class) -> Class {
        let ([first, second], halvings) = (class.buckets, newer.doublings - self.doublings);
        let fingerprint = class.fingerprint >> (newer.bits - self.bits);
        Class { fingerprint, buckets: [first >> halvings, second >> halvings] }
    }

    /// A fingerprint's other bucket. The partner of the partner is the bucket itself.
    #[inline(always)]
    pub(super) fn partner(&self, bucket: usize, fingerprint: u32) -> usize {
        self.partner_in(Cpu::PLAIN, bucket, fingerprint)
    }

    #[inline(always)]
    fn partner_in(&self, cpu: Cpu, bucket: usize, fingerprint: u32) -> usize {
        let Shape { first_buckets, first_bits, doublings, bits, .. } = *self;
        let root =
            u64::from(fingerprint >> (bits - first_bits)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let scrambled = (root ^ (root >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        // In the first table the two buckets add up to an odd number, so they differ.
        let (sum, coarse) =
            (reduce_in(cpu, scrambled, first_buckets) as usize | 1, bucket >> doublings);
        let mirrored =
            select_unpredictable(sum < coarse, sum + first_buckets as usize, sum) - coarse;
        // Each doubling appends one bit to a bucket's number, flipped or not by the fingerprint.
        let flips = (u64::from(scrambled as u32) << doublings >> 32) as usize;
        (mirrored << doublings) | ((bucket ^ flips) & ((1 << doublings) - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FilterSpec;
    use crate::filter::hash::mix;

    #[test]
    fn every_way_to_a_class_gives_the_same_one() {
        for (capacity, rate) in [(1, 0.5), (1000, 1e-2), (77_777, 1e-6)] {
            let spec = FilterSpec { capacity, ..FilterSpec::growing(rate) };
            let mut shapes = vec![Shape::first(&spec).unwrap()];
            (1..40).for_each(|index| shapes.push(shapes[index - 1].next(&spec, index).unwrap()));
            let newest = shapes[39];
            for (shape, hash) in
                shapes.iter().flat_map(|shape| (0..99).map(move |n| (shape, mix(n))))
            {
                let class = shape.class(hash);
                assert_eq!(shape.class_from(&newest, newest.class(hash)), class);
                assert!(Cpu::all().all(|cpu| shape.class_in(cpu, hash) == class));
            }
        }
    }
}
