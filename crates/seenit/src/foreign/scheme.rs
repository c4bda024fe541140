//! Each tool's hashing and sizing.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::hash::{self, Unfinished};
use crate::cpu::{Cpu, Level};
use crate::{Error, Result};

/// More than any rate that an `f64` can hold calls for.
pub(super) const MOST_HASHES: u32 = 1100;
/// Redisson's own limit, just under that of a Redis string.
const MOST_REDISSON_BITS: u64 = (1 << 32) - 2;
const MOST_GUAVA_BITS: u64 = 64 * i32::MAX as u64;

/// How a tool picks a key's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// Guava's `MURMUR128_MITZ_64`, which `BloomFilter.create` gives.
    Guava,
    /// Guava's `MURMUR128_MITZ_32`, found in old files.
    Guava32,
    /// Go's `bits-and-blooms/bloom`, version 3.
    GoBloom,
    /// Redisson, since 3.6.
    Redisson,
    /// One layer of a RedisBloom filter.
    RedisBloom,
    /// The same with 32-bit hashes, found in old data.
    RedisBloom32,
}

/// A key as one [`Scheme`] hashes it. It serves every filter of that scheme.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub(super) [u64; 4]);

impl Scheme {
    /// Hashes the bytes that stand for a key.
    #[inline]
    pub fn digest(self, key: &[u8]) -> Digest {
        self.finish(self.start(key))
    }

    #[inline(always)]
    pub(super) fn uses_murmur3(self) -> bool {
        matches!(self, Self::Guava | Self::Guava32 | Self::GoBloom)
    }

    /// The part of hashing that reads the key.
    #[inline(always)]
    pub(super) fn start(self, key: &[u8]) -> Unfinished {
        let [first, second] = match self {
            Self::Guava | Self::Guava32 | Self::GoBloom => return hash::start_murmur3(key),
            Self::Redisson => hash::highway(key),
            Self::RedisBloom => {
                let first = hash::murmur64a(key, 0xc6a4_a793_5bd1_e995);
                [first, hash::murmur64a(key, first)]
            }
            Self::RedisBloom32 => {
                let first = hash::murmur32(key, 0x9747_b28c);
                [first.into(), hash::murmur32(key, first).into()]
            }
        };
        [first, second, 0, 0, 0]
    }

    /// The rest, which has no branch once the scheme is known.
    #[inline(always)]
    pub(super) fn finish(self, started: Unfinished) -> Digest {
        let ([h1, h2], [h3, h4]) = match self {
            Self::Guava | Self::Guava32 => (hash::finish_murmur3(started), [0; 2]),
            Self::GoBloom => {
                (hash::finish_murmur3(started), hash::finish_murmur3_with_one(started))
            }
            _ => ([started[0], started[1]], [0; 2]),
        };
        Digest([h1, h2, h3, h4])
    }

    /// A key's `probe`th bit, before it is reduced to the filter's size.
    #[inline(always)]
    pub(super) fn spread(self, Digest([h1, h2, h3, h4]): Digest, probe: u32) -> u64 {
        const LOW_63: u64 = u64::MAX >> 1;
        let i = u64::from(probe);
        match self {
            Self::Guava => h1.wrapping_add(i.wrapping_mul(h2)) & LOW_63,
            Self::Guava32 => {
                let sum = h1.wrapping_add((i + 1) * (h1 >> 32)) as i32;
                // A negative sum is inverted, not negated.
                (sum ^ sum >> 31) as u64
            }
            Self::GoBloom => {
                let first = if i % 2 == 0 { h1 } else { h2 };
                first.wrapping_add(i.wrapping_mul(if (i + 1) % 4 < 2 { h3 } else { h4 }))
            }
            Self::Redisson => {
                h1.wrapping_mul(i / 2 + 1).wrapping_add(h2.wrapping_mul(i.div_ceil(2))) & LOW_63
            }
            Self::RedisBloom | Self::RedisBloom32 => h1.wrapping_add(i.wrapping_mul(h2)),
        }
    }

    /// Runs `work` compiled for this scheme alone. Mark it `#[inline(always)]`.
    #[inline(always)]
    pub(super) fn specialize(self, work: impl FnOnce(Self)) {
        match self {
            Self::Guava => work(Self::Guava),
            Self::Guava32 => work(Self::Guava32),
            Self::GoBloom => work(Self::GoBloom),
            Self::Redisson => work(Self::Redisson),
            // They differ in `start` only.
            Self::RedisBloom | Self::RedisBloom32 => work(Self::RedisBloom),
        }
    }
}

/// What decides which bits a key has: a scheme, a number of bits and a number of hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    scheme: Scheme,
    bits: u64,
    hashes: u32,
    /// (2^64 - 1) / bits, which turns each division into multiplications.
    reciprocal: u64,
}

impl Shape {
    /// A shape as a stored filter gives it.
    ///
    /// # Errors
    ///
    /// [`Error::BadArgument`] if the tool has no filter of this size.
    pub fn new(scheme: Scheme, bits: u64, hashes: u32) -> Result<Self> {
        let is_guava = matches!(scheme, Scheme::Guava | Scheme::Guava32);
        Err(Error::BadArgument(if bits == 0 || hashes == 0 {
            "a filter needs at least one bit and one hash"
        } else if bits > 1 << 60 || hashes > MOST_HASHES {
            "a filter has at most 2^60 bits and 1,100 hashes"
        } else if is_guava && (!bits.is_multiple_of(64) || bits > MOST_GUAVA_BITS || hashes > 255) {
            "a Guava filter has under 2^31 whole words of 64 bits, and at most 255 hashes"
        } else if scheme == Scheme::Redisson && bits > MOST_REDISSON_BITS {
            "a Redisson filter has at most 4,294,967,294 bits, which is 448 million keys at 1%"
        } else {
            return Ok(Self { scheme, bits, hashes, reciprocal: u64::MAX / bits });
        }))
    }

    /// The shape that the tool itself picks for `capacity` keys at a false-positive rate. For
    /// RedisBloom these are one layer's capacity and rate.
    ///
    /// # Errors
    ///
    /// [`Error::BadRate`], or [`Error::BadArgument`] where the tool would refuse.
    pub fn for_capacity(scheme: Scheme, capacity: u64, rate: f64) -> Result<Self> {
        if !(rate > 0.0 && rate < 1.0) {
            return Err(Error::BadRate { rate });
        }
        // The order of the operations is each tool's own, since the rounding shows.
        let (keys, log) = (capacity as f64, libm::log(rate));
        let ideal_bits = |keys: f64| -keys * log / (LN_2 * LN_2);
        let nearest = |hashes: f64| (hashes + 0.5).floor().max(1.0);
        let whole_words = |bits: f64| (bits.trunc() / 64.0).ceil() * 64.0;
        let (bits, hashes) = match scheme {
            Scheme::Guava | Scheme::Guava32 => {
                (whole_words(ideal_bits(keys.max(1.0))), nearest(-log / LN_2))
            }
            Scheme::GoBloom => {
                let bits = ideal_bits(keys).ceil();
                (bits, (LN_2 * bits / keys).ceil())
            }
            Scheme::Redisson => {
                let bits = ideal_bits(keys).trunc();
                (bits, nearest(bits / keys * LN_2))
            }
            Scheme::RedisBloom | Scheme::RedisBloom32 => {
                let bits_per_key = -log / 0.480_453_013_918_201;
                #[expect(clippy::approx_constant, reason = "RedisBloom's is cut to 15 digits")]
                let hashes = (0.693_147_180_559_945 * bits_per_key).ceil();
                (whole_words((keys * bits_per_key).max(1.0)), hashes)
            }
        };
        Self::new(scheme, bits as u64, hashes as u32)
    }

    /// Its scheme.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The number of bits.
    pub fn bits(&self) -> u64 {
        self.bits
    }

    /// The number of bits that each key sets.
    pub fn hashes(&self) -> u32 {
        self.hashes
    }

    /// The indexes of a key's bits.
    #[inline]
    pub fn indexes(self, key: Digest) -> impl Iterator<Item = u64> {
        (0..self.hashes).map(move |probe| self.reduce(self.scheme.spread(key, probe)))
    }

    /// The number of keys that would most likely set `ones` bits, as the tools estimate it.
    /// It is `u64::MAX` if they are all set.
    pub fn estimated_len(&self, ones: u64) -> u64 {
        let keys = -libm::log1p(-self.fill(ones)) * self.bits as f64 / f64::from(self.hashes);
        (keys + 0.5) as u64
    }

    /// The chance of a false positive with `ones` bits set, if the hashes were ideal.
    pub fn rate_at(&self, ones: u64) -> f64 {
        libm::pow(self.fill(ones), self.hashes.into())
    }

    /// The most bits that may be set before a filter is clearly overfull: 60%. At its capacity it
    /// has about 50%.
    pub fn most_ones(&self) -> u64 {
        self.bits * 3 / 5
    }

    fn fill(&self, ones: u64) -> f64 {
        ones.min(self.bits) as f64 / self.bits as f64
    }

    /// Gives `put` each row with the remainder of its number, in a loop that suits `cpu`.
    #[inline(always)]
    pub(super) fn reduce_each(
        self,
        cpu: Cpu,
        rows: Range<usize>,
        number: impl Fn(usize) -> u64,
        mut put: impl FnMut(usize, u64),
    ) {
        if cpu.level() == Level::Avx512 && self.bits >= LEAST_FLOAT_BITS {
            for row in rows {
                put(row, self.reduce_by_floats(number(row)));
            }
        } else {
            for row in rows {
                put(row, self.reduce(number(row)));
            }
        }
    }

    /// `number % bits`. The quotient is at most 1 too low.
    #[inline(always)]
    fn reduce(&self, number: u64) -> u64 {
        let quotient = ((u128::from(number) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = number.wrapping_sub(quotient.wrapping_mul(self.bits));
        rest.min(rest.wrapping_sub(self.bits))
    }

    /// The same in steps that AVX-512 has, for a filter of [`LEAST_FLOAT_BITS`] or more.
    #[inline(always)]
    fn reduce_by_floats(&self, number: u64) -> u64 {
        // Adding 2^52 rounds the quotient to an integer, and leaves it in the low bits.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let quotient = number as f64 * (1.0 / self.bits as f64) + ROUNDER;
        let quotient = quotient.to_bits().wrapping_sub(ROUNDER.to_bits());
        let rest = number.wrapping_sub(quotient.wrapping_mul(self.bits));
        rest.min(rest.wrapping_add(self.bits))
    }
}

/// From here on a quotient is under 2^49, so four roundings of 2^-53 each move it by under 1/2,
/// and the nearest integer is the true quotient or the one above.
const LEAST_FLOAT_BITS: u64 = 1 << 15;

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn both_reductions_give_the_remainder() {
        let rng = &mut SmallRng::seed_from_u64(1);
        for _ in 0..200_000 {
            let bits = (rng.random::<u64>() >> rng.random_range(4..64)).max(1);
            let shape = Shape::new(Scheme::GoBloom, bits, 1).unwrap();
            let multiple = rng.random::<u64>() / bits * bits;
            for number in [rng.random(), multiple, multiple.wrapping_sub(1), u64::MAX, 0] {
                assert_eq!(shape.reduce(number), number % bits);
                if bits >= LEAST_FLOAT_BITS {
                    assert_eq!(shape.reduce_by_floats(number), number % bits);
                }
            }
        }
    }
}
