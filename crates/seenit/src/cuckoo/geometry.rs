//! Where a table keeps each hash.
//!
//! A hash's *class* is its fingerprint and its pair of buckets. Tables nest: hashes of one class
//! in a newer table are of one class in every older table too. So when a delete takes another
//! key's entry from the newest table that matches, that key still matches the entry left behind.

use std::hint::select_unpredictable;

use super::sizing::Shape;
use crate::filter::hash::reduce;

#[derive(Clone, Copy)]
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
        // Squeezes the low half of the hash so that its top `first_bits` bits are never all 0.
        let low = u64::from(hash as u32);
        let squeezed = (low << self.first_bits) - low + (1 << 32);
        let fingerprint = (squeezed >> (32 + self.first_bits - self.bits)) as u32;
        let bucket = reduce(hash, self.buckets() as usize);
        Class { fingerprint, buckets: [bucket, self.partner(bucket, fingerprint)] }
    }

    /// A fingerprint's other bucket. The partner of the partner is the bucket itself.
    #[inline(always)]
    pub(super) fn partner(&self, bucket: usize, fingerprint: u32) -> usize {
        let Shape { first_buckets, first_bits, doublings, bits, .. } = *self;
        let root =
            u64::from(fingerprint >> (bits - first_bits)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let scrambled = (root ^ (root >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        // In the first table the two buckets add up to an odd number, so they differ.
        let (sum, coarse) = (reduce(scrambled, first_buckets as usize) | 1, bucket >> doublings);
        let mirrored =
            select_unpredictable(sum < coarse, sum + first_buckets as usize, sum) - coarse;
        // Each doubling appends one bit to a bucket's number, flipped or not by the fingerprint.
        let flips = (u64::from(scrambled as u32) << doublings >> 32) as usize;
        (mirrored << doublings) | ((bucket ^ flips) & ((1 << doublings) - 1))
    }
}
