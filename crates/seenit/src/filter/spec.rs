//! A filter's settings, and how a growing filter spends its rate.

use crate::encoding::{self, Fields};
use crate::{Error, Result};

/// The settings of a [`Bloom`](crate::Bloom) or [`Cuckoo`](crate::Cuckoo) filter.
///
/// ```
/// use seenit::{Bloom, FilterSpec, Memory};
///
/// let spec = FilterSpec { capacity: 1_000_000, growth: 4, ..FilterSpec::growing(1e-4) };
/// let filter = Bloom::from_spec(spec, &Memory::capped(1 << 30))?;
/// # Ok::<(), seenit::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSpec {
    /// The keys that a fixed filter holds, or that a growing one holds before it first grows.
    pub capacity: u64,
    /// The false-positive rate that is never passed, above 0 and below 1.
    pub rate: f64,
    /// Each new layer holds this many times the keys of the last. 0 makes the filter fixed.
    /// See also [`FAST_START`](Self::FAST_START).
    pub growth: u32,
    /// Varies the hash. Filters merge only if their seeds are equal. Whoever knows the seed can
    /// craft false positives, so pick a secret one if keys come from an adversary.
    pub seed: u64,
}

/// Layer `i` of a growing filter gets `SPREAD / ((i + SPREAD)(i + SPREAD + 1))` of the rate.
/// The shares sum to 1, and shrink slowly: the first is 1/11 and the twentieth 1/87, where
/// halving each time would leave a millionth and cost 19 more bits a key.
const SPREAD: f64 = 10.0;

impl FilterSpec {
    /// A [`growth`](Self::growth) of 8 the first two times, and 2 from then on. It leaves four
    /// fewer layers to ask, and holds more spare room until the third layer is full.
    pub const FAST_START: u32 = u32::MAX;

    /// A filter that holds `capacity` keys in the least memory, and then refuses new ones.
    pub const fn fixed(capacity: u64, rate: f64) -> Self {
        Self { capacity, rate, growth: 0, seed: 0 }
    }

    /// A filter that starts with room for 1,024 keys, and doubles as needed.
    pub const fn growing(rate: f64) -> Self {
        Self { capacity: 1024, rate, growth: 2, seed: 0 }
    }

    /// Whether the filter adds layers when it is full.
    pub const fn grows(&self) -> bool {
        self.growth > 0
    }

    /// How many times the keys of the layer before it layer `index` holds.
    pub(crate) fn growth_of(&self, index: usize) -> u64 {
        match (self.growth, index) {
            (Self::FAST_START, ..=2) => 8,
            (Self::FAST_START, _) => 2,
            (growth, _) => growth.into(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(self.rate > 0.0 && self.rate < 1.0) {
            return Err(Error::BadRate { rate: self.rate });
        }
        if self.capacity == 0 {
            return Err(Error::BadArgument("a filter's capacity must be at least 1"));
        }
        Ok(())
    }

    /// The part of the rate that layer `index` may use.
    pub(crate) fn layer_rate(&self, index: usize) -> f64 {
        let place = index as f64 + SPREAD;
        if self.grows() { self.rate * SPREAD / (place * (place + 1.0)) } else { self.rate }
    }

    /// The part of the rate that the first `layers` layers leave unused.
    pub(crate) fn rate_left(&self, layers: usize) -> f64 {
        if self.grows() { self.rate * SPREAD / (layers as f64 + SPREAD) } else { 0.0 }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        encoding::put(out, [self.capacity, self.rate.to_bits(), self.growth.into(), self.seed]);
    }

    pub(crate) fn read(fields: &mut Fields<'_>) -> Result<Self> {
        let [capacity, rate, growth, seed] = fields.words()?;
        let spec = Self { capacity, rate: f64::from_bits(rate), growth: growth as u32, seed };
        encoding::require(spec.check().is_ok() && growth <= u32::MAX.into())?;
        Ok(spec)
    }
}
