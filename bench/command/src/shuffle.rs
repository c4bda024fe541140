//! Shuffles a range of integers without storing it.

use std::io;

const ODD: [u64; 3] = [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb];

/// Scrambles the bits of `value`.
#[inline]
pub fn mix(value: u64) -> u64 {
    ODD.iter().fold(value ^ ODD[0], |value, odd| (value ^ (value >> 31)).wrapping_mul(*odd))
}

/// A keyed permutation of `0..len`.
pub struct Permutation {
    len: u64,
    /// One less than the power of two that holds `len`.
    mask: u64,
    shift: u32,
    keys: [u64; 3],
}

impl Permutation {
    pub fn new(len: u64, seed: u64) -> Self {
        let mask = len.max(2).next_power_of_two() - 1;
        Self { len, mask, shift: mask.count_ones().div_ceil(2), keys: ODD.map(|n| mix(seed ^ n)) }
    }

    /// Permutes `0..=mask`: adding, multiplying by an odd number and xor-shifting can be undone.
    #[inline]
    fn scramble(&self, value: u64) -> u64 {
        self.keys.iter().zip(ODD).fold(value, |value, (key, odd)| {
            let value = value.wrapping_add(*key).wrapping_mul(odd) & self.mask;
            value ^ (value >> self.shift)
        })
    }

    /// The image of `value`: the next number of its cycle that is in range.
    #[inline]
    pub fn apply(&self, mut value: u64) -> u64 {
        loop {
            value = self.scramble(value);
            if value < self.len {
                return value;
            }
        }
    }

    /// Hands over all of `0..len` in shuffled order, a few thousand numbers at a time.
    pub fn for_each_batch(
        &self,
        mut take: impl FnMut(&mut Vec<u64>) -> io::Result<()>,
    ) -> io::Result<()> {
        let step = (self.mask + 1).min(4096);
        let mut batch = Vec::new();
        for start in (0..=self.mask).step_by(step as usize) {
            batch.resize(step as usize, 0);
            let mut kept = 0;
            for counter in start..start + step {
                let value = self.scramble(counter);
                batch[kept] = value;
                kept += usize::from(value < self.len);
            }
            batch.truncate(kept);
            take(&mut batch)?;
        }
        Ok(())
    }
}
