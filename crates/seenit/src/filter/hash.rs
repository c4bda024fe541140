//! The hash of the approximate structures. It is part of their stored format, so it never changes.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_inline};

use crate::{AsKey, Key};

/// A seeded 64-bit hash of keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hasher {
    secrets: RapidSecrets,
}

impl Hasher {
    pub(crate) const fn new(seed: u64) -> Self {
        Self { secrets: RapidSecrets::seed_cpp(seed) }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &impl AsKey) -> u64 {
        key.with_key(
            #[inline(always)]
            |key| match key {
                Key::Int(number) => mix(number ^ self.secrets.seed),
                Key::Bytes(text) => self.hash_text(text),
            },
        )
    }

    #[inline(always)]
    pub(crate) fn hash_text(&self, text: &[u8]) -> u64 {
        rapidhash_v3_inline::<true, false, false>(text, &self.secrets)
    }

    /// The hash without its last round, for a caller that multiplies it again anyway.
    #[inline(always)]
    pub(crate) fn rough_hash(&self, key: &impl AsKey) -> u64 {
        key.with_key(
            #[inline(always)]
            |key| match key {
                Key::Int(number) => first_round(number ^ self.secrets.seed),
                Key::Bytes(bytes) => {
                    // Only the last round would tell "a" from "aaa".
                    rapidhash_v3_inline::<false, false, false>(bytes, &self.secrets)
                        ^ bytes.len() as u64
                }
            },
        )
    }
}

#[inline(always)]
fn first_round(word: u64) -> u64 {
    let (high, low) = wide_product(word, 0x9e37_79b9_7f4a_7c15);
    high ^ low
}

/// Scrambles a word. One round would leave consecutive integers on a lattice.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let (high, low) = wide_product(first_round(word), 0xd6e8_feb8_6659_fd93);
    high ^ low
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
