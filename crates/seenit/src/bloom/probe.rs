//! Sets and tests one key's bits in one block.
//!
//! A block is a cache line of eight 64-bit lanes. A *pattern* picks one bit in each of `bits`
//! neighbouring lanes: six bits from each of [`SHIFTS`] place a lane's bit, and bits 6 to 8 say
//! which lane is first, so that the lanes fill evenly. The plain version defines the format.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};

use super::wide::Wide;
use crate::cpu::{Cpu, Level};

pub(super) const LANES: usize = 8;
pub(super) const BLOCK_BITS: u64 = 512;

/// A cache line of a filter's bits.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Block(pub(super) [u64; LANES]);

const SHIFTS: Block = Block([0, 9, 15, 21, 27, 33, 39, 45]);

impl Block {
    /// The bits of either block.
    #[inline(always)]
    pub fn union(&self, other: &Block) -> Block {
        Block(std::array::from_fn(|lane| self.0[lane] | other.0[lane]))
    }
}

/// What turns a pattern into a mask, for one number of bits. [`Wide`] relies on its layout.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Stencil {
    /// Where in a pattern each lane's bit is placed.
    shifts: Block,
    /// For each first lane, a block with 1 in the lanes that get a bit.
    choices: [Block; LANES],
}

impl Stencil {
    /// The stencil for patterns of `bits` bits, from 1 to 8.
    pub(super) fn of(bits: u32) -> &'static Stencil {
        static ALL: [Stencil; LANES] = {
            let mut all =
                [const { Stencil { shifts: SHIFTS, choices: [Block([0; LANES]); LANES] } }; LANES];
            let mut at = 0;
            while at < LANES * LANES * LANES {
                let (last, first, step) = (at / (LANES * LANES), at / LANES % LANES, at % LANES);
                all[last].choices[first].0[(first + step) % LANES] = (step <= last) as u64;
                at += 1;
            }
            all
        };
        &ALL[bits as usize - 1]
    }

    /// A 1 in each lane that the pattern has a bit in.
    #[inline(always)]
    fn lanes(&self, pattern: u64) -> &Block {
        &self.choices[(pattern >> 6) as usize % LANES]
    }
}

#[inline(always)]
pub(super) fn plain_mask(lanes: &Block, pattern: u64) -> [u64; LANES] {
    std::array::from_fn(|lane| lanes.0[lane] << ((pattern >> SHIFTS.0[lane]) % 64))
}

/// A block to test a pattern in, or a `Cell` of one to set it in.
pub(super) trait Target {
    /// Gives 0 unless a bit of the pattern was clear. For code inside [`Cpu::run`].
    fn visit(&self, cpu: Cpu, stencil: &Stencil, pattern: u64) -> u8;

    /// Says whether a bit of the pattern was clear. For code anywhere.
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool;
}

impl Target for Block {
    #[inline(always)]
    fn visit(&self, cpu: Cpu, stencil: &Stencil, pattern: u64) -> u8 {
        let mask = mask(cpu, stencil, pattern);
        match cpu.level() {
            // SAFETY: `cpu` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::lacking_lanes(self, mask) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::lacks_any(self, mask).into() },
            _ => ((0..LANES).fold(0, |clear, at| clear | (mask.0[at] & !self.0[at])) != 0).into(),
        }
    }

    #[inline(always)]
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool {
        wide.test(self, stencil, pattern)
    }
}

impl Target for Cell<Block> {
    #[inline(always)]
    fn visit(&self, cpu: Cpu, stencil: &Stencil, pattern: u64) -> u8 {
        let (old, mask) = (self.get(), mask(cpu, stencil, pattern));
        self.set(match cpu.level() {
            // SAFETY: `cpu` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::union(&old, mask) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::union(&old, mask) },
            _ => old.union(&mask),
        });
        old.visit(cpu, stencil, pattern)
    }

    #[inline(always)]
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool {
        wide.set(self, stencil, pattern)
    }
}

/// The bits of a pattern.
#[inline(always)]
fn mask(cpu: Cpu, stencil: &Stencil, pattern: u64) -> Block {
    let lanes = stencil.lanes(pattern);
    match cpu.level() {
        // SAFETY: `cpu` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::mask(lanes, pattern) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2::mask(lanes, pattern) },
        _ => Block(plain_mask(lanes, pattern)),
    }
}

/// Sets a pattern, and gives a bit for each lane that changed.
#[inline(always)]
pub(super) fn set_lanes(cpu: Cpu, block: &Cell<Block>, stencil: &Stencil, pattern: u64) -> u8 {
    let old = block.get();
    let clear = block.visit(cpu, stencil, pattern);
    let new = block.get();
    match cpu.level() {
        Level::Avx512 => clear,
        // SAFETY: `cpu` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2::differing_lanes(&old, &new) },
        _ => (0..LANES).fold(0, |lanes, lane| lanes | u8::from(old.0[lane] != new.0[lane]) << lane),
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Block, SHIFTS};

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) fn mask(lanes: &Block, pattern: u64) -> Block {
        let places = _mm512_srlv_epi64(_mm512_set1_epi64(pattern as i64), cast(SHIFTS));
        // A rotation reads only the low six bits of its count.
        cast(_mm512_rolv_epi64(cast(*lanes), places))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) fn lacking_lanes(block: &Block, mask: Block) -> u8 {
        _mm512_cmpneq_epi64_mask(cast(union(block, mask)), cast(*block))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) fn union(block: &Block, mask: Block) -> Block {
        cast(_mm512_or_si512(cast(*block), cast(mask)))
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Block, SHIFTS};

    #[inline(always)]
    fn halves(block: Block) -> [__m256i; 2] {
        cast(block)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn mask(lanes: &Block, pattern: u64) -> Block {
        let (lanes, shifts) = (halves(*lanes), halves(SHIFTS));
        let pattern = _mm256_set1_epi64x(pattern as i64);
        let places =
            |shifts| _mm256_and_si256(_mm256_srlv_epi64(pattern, shifts), _mm256_set1_epi64x(63));
        let half = |half: usize| _mm256_sllv_epi64(lanes[half], places(shifts[half]));
        cast([half(0), half(1)])
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn lacks_any(block: &Block, mask: Block) -> bool {
        let (block, mask) = (halves(*block), halves(mask));
        let lacking = |half: usize| _mm256_andnot_si256(block[half], mask[half]);
        let lacking = _mm256_or_si256(lacking(0), lacking(1));
        _mm256_testz_si256(lacking, lacking) == 0
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn differing_lanes(a: &Block, b: &Block) -> u8 {
        let (a, b) = (halves(*a), halves(*b));
        let same = |half: usize| _mm256_castsi256_pd(_mm256_cmpeq_epi64(a[half], b[half]));
        !(_mm256_movemask_pd(same(0)) | _mm256_movemask_pd(same(1)) << 4) as u8
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn union(block: &Block, mask: Block) -> Block {
        let (block, mask) = (halves(*block), halves(mask));
        cast([_mm256_or_si256(block[0], mask[0]), _mm256_or_si256(block[1], mask[1])])
    }
}
