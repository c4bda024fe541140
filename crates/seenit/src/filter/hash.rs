//! The hash of the approximate structures. It is part of their stored format, so it never changes.

use std::hint::black_box;

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, RapidSecrets, rapidhash_v3_inline};

use crate::cpu::Cpu;
use crate::{AsKey, Key};

const SECRETS: [u64; 7] = DEFAULT_RAPID_SECRETS.secrets;
const LOW_HALF: u64 = u32::MAX as u64;

/// A seeded 64-bit hash of keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hasher {
    /// As rapidhash has mixed it. Its other secrets are the same for every seed.
    seed: u64,
}

impl Hasher {
    pub(crate) const fn new(seed: u64) -> Self {
        Self { seed: RapidSecrets::seed_cpp(seed).seed }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &impl AsKey) -> u64 {
        key.with_key(
            #[inline(always)]
            |key| match key {
                Key::Int(number) => mix(number ^ self.seed),
                Key::Bytes(text) => self.hash_text(text),
            },
        )
    }

    /// [`hash`](Self::hash) for a batch of words, whose lengths can't be predicted. It takes a few
    /// more steps, which a single key would have to wait for.
    #[inline(always)]
    pub(crate) fn hash_word(&self, key: &impl AsKey) -> u64 {
        key.with_key(
            #[inline(always)]
            |key| match key {
                Key::Int(number) => self.hash(&number),
                Key::Bytes(text) if (4..=16).contains(&text.len()) => self.rapid_short(text),
                Key::Bytes(text) => self.hash_text(text),
            },
        )
    }

    #[inline(always)]
    pub(crate) fn hash_text(&self, text: &[u8]) -> u64 {
        self.rapid::<true>(text)
    }

    /// The hash without its last round, for a caller that multiplies it again anyway.
    #[inline(always)]
    pub(crate) fn rough_hash(&self, key: &impl AsKey) -> u64 {
        key.with_key(
            #[inline(always)]
            |key| match key {
                Key::Int(number) => first_round(number ^ self.seed),
                // Only the last round would tell "a" from "aaa".
                Key::Bytes(text) => self.rapid::<false>(text) ^ text.len() as u64,
            },
        )
    }

    /// rapidhash. Each branch is compiled for its own lengths.
    #[inline(always)]
    fn rapid<const LAST_ROUND: bool>(self, text: &[u8]) -> u64 {
        match text.len() {
            8..=16 => self.rapid_inline::<LAST_ROUND>(text),
            ..8 => self.rapid_inline::<LAST_ROUND>(text),
            17..=112 => self.rapid_medium::<LAST_ROUND>(text),
            _ => self.rapid_long::<LAST_ROUND>(text),
        }
    }

    /// Texts of 4 to 16 bytes, with no branch.
    #[inline(always)]
    fn rapid_short(self, text: &[u8]) -> u64 {
        let half =
            |at: usize| u64::from(u32::from_le(bytemuck::pod_read_unaligned(&text[at..at + 4])));
        // Under 8 bytes, both halves of a word are one, and land on each other.
        let (len, step) = (text.len(), usize::from(text.len() >= 8) * 4);
        let word = |at: usize| half(at) | half(at + step) << (8 * step);
        let (first, last) = (word(0) ^ SECRETS[1], word(len - 4 - step) ^ self.seed ^ len as u64);
        last_round(wide_product(first, last), len)
    }

    /// The lengths of UUIDs and URLs, for which the library's own code is a call that can't be
    /// inlined and costs as much as the hash.
    #[inline(always)]
    fn rapid_medium<const LAST_ROUND: bool>(self, text: &[u8]) -> u64 {
        let word = |at: usize| u64::from_le(bytemuck::pod_read_unaligned(&text[at..at + 8]));
        let (len, mut state) = (text.len(), self.seed);
        for (block, secret) in [2, 2, 1, 1, 2, 1].into_iter().enumerate() {
            if len <= 16 * (block + 1) {
                break;
            }
            state = fold(word(16 * block) ^ SECRETS[secret], word(16 * block + 8) ^ state);
        }
        let salt = SECRETS[1] ^ len as u64;
        let (high, low) = wide_product(word(len - 16) ^ salt, word(len - 8) ^ state);
        if LAST_ROUND { last_round((high, low), len) } else { high ^ low }
    }

    #[inline(never)]
    fn rapid_long<const LAST_ROUND: bool>(self, text: &[u8]) -> u64 {
        self.rapid_inline::<LAST_ROUND>(text)
    }

    #[inline(always)]
    fn rapid_inline<const LAST_ROUND: bool>(self, text: &[u8]) -> u64 {
        let secrets = RapidSecrets { seed: self.seed, ..DEFAULT_RAPID_SECRETS };
        rapidhash_v3_inline::<LAST_ROUND, false, false>(text, &secrets)
    }
}

#[inline(always)]
fn last_round((high, low): (u64, u64), len: usize) -> u64 {
    fold(low ^ 0xaaaa_aaaa_aaaa_aaaa, high ^ SECRETS[1] ^ len as u64)
}

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let (high, low) = wide_product(a, b);
    high ^ low
}

#[inline(always)]
fn first_round(word: u64) -> u64 {
    fold(word, 0x9e37_79b9_7f4a_7c15)
}

/// Scrambles a word. One round would leave consecutive integers on a lattice.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    fold(first_round(word), 0xd6e8_feb8_6659_fd93)
}

/// The high and low halves of the 128-bit product.
#[inline(always)]
pub(crate) fn wide_product(a: u64, b: u64) -> (u64, u64) {
    let product = u128::from(a) * u128::from(b);
    ((product >> 64) as u64, product as u64)
}

/// Maps a hash evenly onto `0..len`, by its high bits.
#[inline(always)]
pub(crate) fn reduce(hash: u64, len: usize) -> usize {
    wide_product(hash, len as u64).0 as usize
}

/// [`reduce`] for a loop that is to become vector code, which multiplies only halves of words.
/// Unless `cpu` is plain, `len` must be at most 2^32.
#[inline(always)]
pub(crate) fn reduce_in(cpu: Cpu, hash: u64, len: u64) -> u64 {
    if cpu == Cpu::PLAIN {
        return wide_product(hash, len).0;
    }
    ((hash >> 32) * len + (((hash & LOW_HALF) * len) >> 32)) >> 32
}

/// A factor for a loop that is to become vector code.
#[derive(Clone, Copy)]
pub(crate) struct Multiplier([u32; 2]);

impl Multiplier {
    #[inline(always)]
    pub(crate) fn new(factor: u64) -> Self {
        // If the compiler saw the halves' origin, it would make them one scalar product again.
        Self(black_box([factor as u32, (factor >> 32) as u32]))
    }

    /// [`wide_product`] with this factor.
    #[inline(always)]
    pub(crate) fn wide_product(self, cpu: Cpu, word: u64) -> (u64, u64) {
        let [low, high] = self.0.map(u64::from);
        if cpu == Cpu::PLAIN {
            return wide_product(word, high << 32 | low);
        }
        let bottom = (word & LOW_HALF) * low;
        let carried = (word >> 32) * low + (bottom >> 32);
        let middle = (word & LOW_HALF) * high + (carried & LOW_HALF);
        ((word >> 32) * high + (carried >> 32) + (middle >> 32), middle << 32 | bottom & LOW_HALF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_in_halves_equal_whole_ones() {
        let words = || (1..200).map(mix).chain([0, 1, LOW_HALF, LOW_HALF + 1, u64::MAX]);
        for (cpu, a) in Cpu::all().flat_map(|cpu| words().map(move |a| (cpu, a))) {
            for b in words() {
                assert_eq!(Multiplier::new(b).wide_product(cpu, a), wide_product(a, b));
                let len = b % (LOW_HALF + 2);
                assert_eq!(reduce_in(cpu, a, len), wide_product(a, len).0);
            }
        }
    }

    #[test]
    fn text_hashes_as_rapidhash_does() {
        let (text, secrets) = (Vec::from_iter(0..=255), RapidSecrets::seed_cpp(7));
        for len in 0..text.len() {
            let (text, hasher) = (&text[..len], Hasher::new(7));
            let whole = rapidhash_v3_inline::<true, false, false>(text, &secrets);
            let rough = rapidhash_v3_inline::<false, false, false>(text, &secrets);
            assert_eq!((hasher.rapid::<true>(text), hasher.rapid::<false>(text)), (whole, rough));
            assert_eq!(hasher.hash_word(&text), whole);
        }
    }
}
