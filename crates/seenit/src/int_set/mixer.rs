//! A seeded, invertible hash of numbers of any width.
//!
//! Because it is a bijection, a table may store the hash instead of the key and still be exact.

use crate::seed;

/// 2^64 divided by the golden ratio.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSPREAD: u64 = inverse(SPREAD);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mixer {
    flips: u64,
    factor: u64,
    unfactor: u64,
}

/// The inverse of an odd number modulo 2^64. Each Newton step doubles the right bits, from 3.
const fn inverse(odd: u64) -> u64 {
    let (mut guess, mut step) = (odd, 0);
    while step < 5 {
        guess = guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess)));
        step += 1;
    }
    guess
}

impl Mixer {
    pub(super) fn new(seed: u64) -> Self {
        let factor = seed::derive(seed, 1) | 1;
        Self { flips: seed::derive(seed, 0), factor, unfactor: inverse(factor) }
    }

    /// Hashes a number whose top `spare` bits are zero to another such number.
    #[inline(always)]
    pub(super) fn mix(&self, number: u64, spare: u32) -> u64 {
        let mask = u64::MAX >> spare;
        fold((number ^ self.flips).wrapping_mul(self.factor) & mask, spare).wrapping_mul(SPREAD)
            & mask
    }

    #[inline(always)]
    pub(super) fn unmix(&self, hash: u64, spare: u32) -> u64 {
        let mask = u64::MAX >> spare;
        (fold(hash.wrapping_mul(UNSPREAD) & mask, spare).wrapping_mul(self.unfactor) ^ self.flips)
            & mask
    }
}

/// Xors the high half into the low half, which undoes itself.
#[inline(always)]
fn fold(number: u64, spare: u32) -> u64 {
    number ^ number >> ((65 - u64::from(spare)) / 2)
}
