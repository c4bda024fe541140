//! How large a cuckoo table must be.

use crate::{Error, FilterSpec, Result};

pub(super) const SLOTS: u64 = 4;
/// Fewer bits give a bucket too few partners to fill a large table.
pub(super) const MIN_BITS: u32 = 8;
pub(super) const MAX_BITS: u32 = 32;
/// The bucket comes from the high half of the hash, and the fingerprint from the low half.
pub(super) const MAX_BUCKETS: u64 = 1 << 32;

/// Keys in a bucket of a full table. Distinct keys would fit up to 3.92, but keys that are each
/// added twice only up to 3.59.
const LOAD: f64 = 3.5;

/// A table's layout. It has `2^doublings` times the buckets of the filter's first table, and its
/// fingerprints extend those of `first_bits` bits there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub(super) first_buckets: u64,
    pub(super) first_bits: u32,
    pub(super) doublings: u32,
    pub(super) bits: u32,
    /// The slots that may be used.
    pub(super) capacity: u64,
}

impl Shape {
    pub(super) fn first(spec: &FilterSpec) -> Result<Self> {
        let (keys, rate) = (spec.capacity as f64, spec.layer_rate(0));
        // Small tables fill unevenly, so they get some slack.
        let to_fit = (keys + 3.0 * keys.sqrt() + 8.0) / LOAD;
        let for_rate = |bits| keys / load_for_rate(rate, bits, bits);
        // Once the rate needs no more buckets than the keys do, more bits only cost.
        let most = (MIN_BITS..MAX_BITS).find(|&bits| for_rate(bits) <= to_fit).unwrap_or(MAX_BITS);
        let shapes = (MIN_BITS..=most).map(|bits| {
            // An even count keeps a key's two buckets apart.
            let first_buckets =
                ((to_fit.max(for_rate(bits)) / 2.0).ceil() as u64).saturating_mul(2);
            Self { first_buckets, first_bits: bits, doublings: 0, bits, capacity: spec.capacity }
        });
        // A bucket of up to 16-bit fingerprints is one word, which is worth 2% more memory.
        let cost =
            |shape: &Self| shape.bytes().saturating_mul(if shape.is_narrow() { 50 } else { 51 });
        let shape = shapes.min_by_key(cost).expect("the range is not empty");
        shape.checked(spec, spec.capacity)
    }

    /// The shape of table `index`, which follows this one.
    pub(super) fn next(&self, spec: &FilterSpec, index: usize) -> Result<Self> {
        if !spec.grows() {
            return Err(Error::Full { capacity: self.capacity });
        }
        let step = spec.growth_of(index).max(2).next_power_of_two().ilog2();
        let most = (MAX_BUCKETS / self.first_buckets).ilog2();
        let mut next = Self { doublings: most.min(self.doublings + step), ..*self };
        let (buckets, rate) = (next.buckets() as f64, spec.layer_rate(index));
        let load = |bits| load_for_rate(rate, self.first_bits, bits);
        next.bits =
            (self.bits..MAX_BITS).find(|&bits| load(bits) >= LOAD * 0.95).unwrap_or(MAX_BITS);
        let to_fit = buckets * LOAD - 3.0 * (buckets * LOAD).sqrt();
        next.capacity = to_fit.min(buckets * load(next.bits)) as u64;
        next.checked(spec, self.capacity.saturating_mul(2))
    }

    /// Refuses a table that its rate would leave nearly empty.
    fn checked(self, spec: &FilterSpec, keys: u64) -> Result<Self> {
        if self.capacity.saturating_mul(16) < self.buckets() {
            return Err(Error::RateTooLow { rate: spec.rate, keys });
        }
        if self.buckets() > MAX_BUCKETS {
            return Err(Error::BadArgument("a cuckoo filter's capacity must be under 15 billion"));
        }
        Ok(self)
    }

    /// Whether a bucket fits one word.
    #[inline(always)]
    pub(super) fn is_narrow(&self) -> bool {
        self.bits <= 16
    }

    #[inline(always)]
    pub(super) fn buckets(&self) -> u64 {
        self.first_buckets << self.doublings
    }

    /// The table's size. The padding lets the last bucket be read as 16 bytes.
    pub(super) fn bytes(&self) -> u64 {
        (self.buckets() / 2).saturating_mul(self.bits.into()).saturating_add(16)
    }

    /// The chance that an absent key matches, with `used` slots in use.
    pub(super) fn rate(&self, used: u64) -> f64 {
        2.0 * used as f64 / self.buckets() as f64 / fingerprints(self.first_bits, self.bits)
    }
}

/// How many fingerprints there are. None starts with `first_bits` zeros, since 0 marks a gap.
fn fingerprints(first_bits: u32, bits: u32) -> f64 {
    (((1u64 << first_bits) - 1) << (bits - first_bits)) as f64
}

/// The keys in a bucket at which a look-up, which reads two buckets, errs at `rate`.
fn load_for_rate(rate: f64, first_bits: u32, bits: u32) -> f64 {
    rate * fingerprints(first_bits, bits) / 2.0
}
