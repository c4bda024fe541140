//! Reads, searches and writes buckets: four fingerprints, packed with no gaps.
//!
//! A bucket is loaded as one integer, and its four fields are compared at once.

use std::hint::select_unpredictable;
use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

use super::geometry::Class;
use super::sizing::{MAX_BITS, SLOTS};

/// An integer that holds a bucket: `u64` for fingerprints of up to 16 bits, `u128` for up to 32.
pub(super) trait Word:
    bytemuck::Pod
    + PartialEq
    + From<u32>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    fn truncate(value: u128) -> Self;
    fn low(self) -> u32;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn ones(self) -> u32;
    fn first_one(self) -> u32;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn truncate(value: u128) -> Self { value as Self }
            #[inline(always)]
            fn low(self) -> u32 { self as u32 }
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn ones(self) -> u32 { self.count_ones() }
            #[inline(always)]
            fn first_one(self) -> u32 { self.trailing_zeros() }
        }
    )*};
}
words!(u64, u128);

/// The masks for one width of fingerprint.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing<W> {
    bits: u32,
    /// The lowest bit of each field, the highest, and all but the highest.
    lowest: W,
    highest: W,
    rest: W,
}

impl Packing<u128> {
    /// The masks for a bucket of fingerprints of `bits` bits.
    pub(super) fn of(bits: u32) -> &'static Self {
        static ALL: [Packing<u128>; MAX_BITS as usize] = {
            let (mut all, mut bits) = ([Packing::new(1); _], 1);
            while bits <= MAX_BITS {
                all[bits as usize - 1] = Packing::new(bits);
                bits += 1;
            }
            all
        };
        &ALL[bits as usize - 1]
    }

    const fn new(bits: u32) -> Self {
        let lowest = (u128::MAX >> (128 - SLOTS as u32 * bits)) / ((1 << bits) - 1);
        let highest = lowest << (bits - 1);
        Self { bits, lowest, highest, rest: highest - lowest }
    }

    /// The masks for half a bucket, which always fits a word.
    #[inline(always)]
    pub(super) fn halved(&self) -> Packing<u64> {
        let (Packing { bits, lowest, highest, rest }, half) =
            (self.narrowed::<u64>(), u64::MAX >> (64 - 2 * self.bits));
        Packing { bits, lowest: lowest & half, highest: highest & half, rest: rest & half }
    }

    #[inline(always)]
    pub(super) fn narrowed<W: Word>(&self) -> Packing<W> {
        let [lowest, highest, rest] =
            [W::truncate(self.lowest), W::truncate(self.highest), W::truncate(self.rest)];
        Packing { bits: self.bits, lowest, highest, rest }
    }
}

impl<W: Word> Packing<W> {
    /// The byte where a bucket starts, and the bit in it: 0 or 4.
    #[inline(always)]
    pub(super) fn start(&self, bucket: usize) -> (usize, u32) {
        let nibbles = bucket * self.bits as usize;
        (nibbles / 2, nibbles as u32 % 2 * 4)
    }

    /// The bucket, in the low bits. The bits above it are the next bucket's.
    #[inline(always)]
    pub(super) fn read(&self, table: &[u8], bucket: usize) -> W {
        let (byte, bit) = self.start(bucket);
        bytemuck::pod_read_unaligned::<W>(&table[byte..byte + size_of::<W>()]) >> bit
    }

    /// The highest bit of each field that equals `fingerprint`. 0 finds the gaps.
    #[inline(always)]
    pub(super) fn matches(&self, fields: W, fingerprint: u32) -> W {
        let differences = fields ^ self.lowest.times(fingerprint.into());
        // Adding `rest` carries into a field's highest bit unless its lower bits are all 0.
        !((differences & self.rest).plus(self.rest) | differences) & self.highest
    }

    #[inline(always)]
    pub(super) fn read_both(&self, table: &[u8], class: Class) -> [W; 2] {
        [self.read(table, class.buckets[0]), self.read(table, class.buckets[1])]
    }

    #[inline(always)]
    pub(super) fn holds(&self, [first, second]: [W; 2], fingerprint: u32) -> bool {
        self.matches(first, fingerprint) | self.matches(second, fingerprint) != 0.into()
    }

    /// Puts the fingerprint in one of its buckets, which hold `fields`, unless both are full.
    #[inline(always)]
    pub(super) fn fill_gap(&self, table: &mut [u8], class: Class, fields: [W; 2]) -> bool {
        let (first, second) = (self.matches(fields[0], 0), self.matches(fields[1], 0));
        // Taking the emptier bucket keeps the table even, so that few keys need moving.
        let emptier = second.ones() > first.ones();
        let bucket = select_unpredictable(emptier, class.buckets[1], class.buckets[0]);
        let gaps = select_unpredictable(emptier, second, first);
        if gaps != 0.into() {
            self.toggle(table, bucket, gaps, class.fingerprint);
        }
        gaps != 0.into()
    }

    #[inline(always)]
    pub(super) fn field(&self, fields: W, slot: u32) -> u32 {
        (fields >> (slot * self.bits)).low() & (u32::MAX >> (32 - self.bits))
    }

    /// Fills the first of the `marked` gaps with `fingerprint`, or empties the first match of it.
    #[inline(always)]
    pub(super) fn toggle(&self, table: &mut [u8], bucket: usize, marked: W, fingerprint: u32) {
        let (byte, bit) = self.start(bucket);
        let bytes = &mut table[byte..byte + size_of::<W>()];
        let change = W::from(fingerprint) << (marked.first_one() + 1 - self.bits + bit);
        let word = bytemuck::pod_read_unaligned::<W>(bytes) ^ change;
        bytes.copy_from_slice(bytemuck::bytes_of(&word));
    }
}
