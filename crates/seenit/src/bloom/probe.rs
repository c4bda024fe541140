//! Sets and tests one key's bits in one block.
//!
//! A block is a cache line of eight 64-bit lanes. A *pattern* picks one bit in each of `bits`
//! neighbouring lanes: bits `6i..6i + 6` place lane `i`'s bit, and bits 48 to 50 say which lane
//! is first, so that the lanes fill evenly. The plain version defines the format.

use bytemuck::{Pod, Zeroable};

use crate::cpu::Cpu;
#[cfg(target_arch = "x86_64")]
use crate::cpu::Level;

pub(super) const LANES: usize = 8;
pub(super) const BLOCK_BITS: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block(pub(super) [u64; LANES]);

/// For each first lane, a block with 1 in the lanes that get a bit.
pub(super) type LaneChoices = [Block; LANES];

/// The choices for patterns of `bits` bits, from 1 to 8.
pub(super) fn lane_choices(bits: u32) -> &'static LaneChoices {
    static ALL: [LaneChoices; LANES] = {
        let mut all = [[Block([0; LANES]); LANES]; LANES];
        let mut at = 0;
        while at < LANES * LANES * LANES {
            let (last, first, step) = (at / (LANES * LANES), at / LANES % LANES, at % LANES);
            all[last][first].0[(first + step) % LANES] = (step <= last) as u64;
            at += 1;
        }
        all
    };
    &ALL[bits as usize - 1]
}

#[inline(always)]
fn chosen(choices: &LaneChoices, pattern: u64) -> &Block {
    &choices[(pattern >> 48) as usize % LANES]
}

#[inline(always)]
fn plain_mask(lanes: &Block, pattern: u64) -> [u64; LANES] {
    std::array::from_fn(|lane| lanes.0[lane] << ((pattern >> (6 * lane)) % 64))
}

/// Whether all the pattern's bits are set.
#[inline(always)]
pub(super) fn test(cpu: Cpu, block: &Block, choices: &LaneChoices, pattern: u64) -> bool {
    let lanes = chosen(choices, pattern);
    match cpu.level() {
        // SAFETY: `cpu` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::test(block, lanes, pattern) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2::test(block, lanes, pattern) },
        _ => {
            let mask = plain_mask(lanes, pattern);
            (0..LANES).fold(0, |missing, lane| missing | (mask[lane] & !block.0[lane])) == 0
        }
    }
}

/// Sets the pattern's bits, and says whether all were set already.
#[inline(always)]
pub(super) fn test_and_set(
    cpu: Cpu,
    block: &mut Block,
    choices: &LaneChoices,
    pattern: u64,
) -> bool {
    let was_set = test(cpu, block, choices, pattern);
    let lanes = chosen(choices, pattern);
    match cpu.level() {
        // SAFETY: `cpu` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::set(block, lanes, pattern) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2::set(block, lanes, pattern) },
        _ => {
            let mask = plain_mask(lanes, pattern);
            (0..LANES).for_each(|lane| block.0[lane] |= mask[lane]);
        }
    }
    was_set
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::Block;

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn mask(lanes: &Block, pattern: u64) -> __m512i {
        let shifts = _mm512_setr_epi64(0, 6, 12, 18, 24, 30, 36, 42);
        // A rotation reads only the low six bits of its count.
        _mm512_rolv_epi64(
            cast(*lanes),
            _mm512_srlv_epi64(_mm512_set1_epi64(pattern as i64), shifts),
        )
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) fn test(block: &Block, lanes: &Block, pattern: u64) -> bool {
        let missing = _mm512_andnot_si512(cast(*block), mask(lanes, pattern));
        _mm512_test_epi64_mask(missing, missing) == 0
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) fn set(block: &mut Block, lanes: &Block, pattern: u64) {
        *block = cast(_mm512_or_si512(cast(*block), mask(lanes, pattern)));
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::Block;

    #[inline]
    #[target_feature(enable = "avx2")]
    fn mask(lanes: &Block, pattern: u64) -> [__m256i; 2] {
        let [low, high]: [__m256i; 2] = cast(*lanes);
        let pattern = _mm256_set1_epi64x(pattern as i64);
        let places =
            |shifts| _mm256_and_si256(_mm256_srlv_epi64(pattern, shifts), _mm256_set1_epi64x(63));
        [
            _mm256_sllv_epi64(low, places(_mm256_setr_epi64x(0, 6, 12, 18))),
            _mm256_sllv_epi64(high, places(_mm256_setr_epi64x(24, 30, 36, 42))),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn test(block: &Block, lanes: &Block, pattern: u64) -> bool {
        let (block, mask): ([__m256i; 2], _) = (cast(*block), mask(lanes, pattern));
        _mm256_testc_si256(block[0], mask[0]) & _mm256_testc_si256(block[1], mask[1]) != 0
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn set(block: &mut Block, lanes: &Block, pattern: u64) {
        let (old, mask): ([__m256i; 2], _) = (cast(*block), mask(lanes, pattern));
        *block = cast([_mm256_or_si256(old[0], mask[0]), _mm256_or_si256(old[1], mask[1])]);
    }
}
