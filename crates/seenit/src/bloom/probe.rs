//! Sets and tests one key's bits in one block.
//!
//! A block is a cache line of eight 64-bit lanes. A *pattern* picks one bit in each of `bits`
//! neighbouring lanes: six bits from each of [`SHIFTS`] place a lane's bit, and bits 6 to 8 say
//! which lane is first, so that the lanes fill evenly. The plain version defines the format.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};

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

/// What turns a pattern into a mask, for one number of bits.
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

    #[inline(always)]
    fn lanes(&self, pattern: u64) -> &Block {
        &self.choices[(pattern >> 6) as usize % LANES]
    }
}

#[inline(always)]
pub(super) fn plain_mask(lanes: &Block, pattern: u64) -> [u64; LANES] {
    std::array::from_fn(|lane| lanes.0[lane] << ((pattern >> SHIFTS.0[lane]) % 64))
}

/// Proof that the processor has AVX-512, whose probes can be inlined into any caller.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wide(());

impl Wide {
    #[inline(always)]
    pub(super) fn new(cpu: Cpu) -> Option<Wide> {
        (cpu.level() == Level::Avx512).then_some(Wide(()))
    }
}

/// A block to test a pattern in, or a `Cell` of one to set it in. Both say whether any of the
/// pattern's bits was clear.
pub(super) trait Target {
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool;
    fn visit_narrow(&self, cpu: Cpu, lanes: &Block, pattern: u64) -> bool;

    #[inline(always)]
    fn visit(&self, cpu: Cpu, stencil: &Stencil, pattern: u64) -> bool {
        match Wide::new(cpu) {
            Some(wide) => self.visit_wide(wide, stencil, pattern),
            None => self.visit_narrow(cpu, stencil.lanes(pattern), pattern),
        }
    }
}

impl Target for Block {
    #[inline(always)]
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool {
        avx512::test(wide, self, stencil, pattern)
    }

    #[inline(always)]
    fn visit_narrow(&self, cpu: Cpu, lanes: &Block, pattern: u64) -> bool {
        match cpu.level() {
            // SAFETY: `cpu` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { !avx2::has_bits(self, lanes, pattern) },
            _ => {
                let mask = plain_mask(lanes, pattern);
                (0..LANES).fold(0, |clear, lane| clear | (mask[lane] & !self.0[lane])) != 0
            }
        }
    }
}

impl Target for Cell<Block> {
    #[inline(always)]
    fn visit_wide(&self, wide: Wide, stencil: &Stencil, pattern: u64) -> bool {
        avx512::set(wide, self, stencil, pattern)
    }

    #[inline(always)]
    fn visit_narrow(&self, cpu: Cpu, lanes: &Block, pattern: u64) -> bool {
        let old = self.get();
        self.set(match cpu.level() {
            // SAFETY: `cpu` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::with_bits(&old, lanes, pattern) },
            _ => old.union(&Block(plain_mask(lanes, pattern))),
        });
        old.visit_narrow(cpu, lanes, pattern)
    }
}

/// Sets a pattern, and gives a bit for each lane that changed.
#[inline(always)]
pub(super) fn set_lanes(cpu: Cpu, block: &Cell<Block>, stencil: &Stencil, pattern: u64) -> u8 {
    let old = block.get();
    block.visit(cpu, stencil, pattern);
    let new = block.get();
    match cpu.level() {
        // SAFETY: `cpu` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 | Level::Avx512 => unsafe { avx2::differing_lanes(&old, &new) },
        _ => (0..LANES).fold(0, |lanes, lane| lanes | u8::from(old.0[lane] != new.0[lane]) << lane),
    }
}

/// No [`Wide`] is ever made on other processors.
#[cfg(not(target_arch = "x86_64"))]
mod avx512 {
    pub(super) use self::test as set;

    pub(super) fn test<B>(_: super::Wide, _: &B, _: &super::Stencil, _: u64) -> bool {
        unreachable!("only x86-64 has AVX-512")
    }
}

/// In assembly, because intrinsics can't be inlined into a caller that was compiled for plain
/// x86-64, and the call would double the cost of a single key. Registers 16 and up spare the
/// caller's SSE code a `vzeroupper`.
#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::asm;
    use std::cell::Cell;

    use super::{Block, Stencil, Wide};

    /// Puts the block with the pattern's bits in `zmm16`, runs `$store`, and gives whether that
    /// differs from the block.
    macro_rules! probe {
        ($block:expr, $stencil:expr, $pattern:expr, $store:literal $(, $option:ident)*) => {{
            let differs: u8;
            asm!(
                "vpbroadcastq zmm16, {pattern}",
                "vpsrlvq zmm16, zmm16, [{stencil}]",
                "vmovdqa64 zmm17, [{stencil} + {choice} + 64]",
                // A rotation reads only the low six bits of its count.
                "vprolvq zmm16, zmm17, zmm16",
                "vmovdqa64 zmm17, [{block}]",
                "vporq zmm16, zmm16, zmm17",
                "vpcmpneqq k1, zmm16, zmm17",
                $store,
                "kortestb k1, k1",
                "setnz {differs}",
                pattern = in(reg) $pattern,
                stencil = in(reg) $stencil,
                choice = in(reg) $pattern & (7 << 6),
                block = in(reg) $block,
                differs = lateout(reg_byte) differs,
                out("zmm16") _, out("zmm17") _, out("k1") _,
                options(nostack $(, $option)*),
            );
            std::hint::assert_unchecked(differs < 2);
            differs != 0
        }};
    }

    #[inline(always)]
    pub(super) fn test(_: Wide, block: &Block, stencil: &Stencil, pattern: u64) -> bool {
        // SAFETY: `Wide` proves that the processor has the instructions. They read the aligned
        // `block`, the stencil's shifts and one of its eight choices. `setnz` gives 0 or 1.
        unsafe { probe!(block, stencil, pattern, "", pure, readonly) }
    }

    #[inline(always)]
    pub(super) fn set(_: Wide, block: &Cell<Block>, stencil: &Stencil, pattern: u64) -> bool {
        // SAFETY: as in `test`, and a `Cell` may be written through a shared reference.
        unsafe { probe!(block.as_ptr(), stencil, pattern, "vmovdqa64 [{block}], zmm16") }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Block, SHIFTS};

    #[inline]
    #[target_feature(enable = "avx2")]
    fn mask(lanes: &Block, pattern: u64) -> [__m256i; 2] {
        let [low, high]: [__m256i; 2] = cast(*lanes);
        let [low_shifts, high_shifts]: [__m256i; 2] = cast(SHIFTS);
        let pattern = _mm256_set1_epi64x(pattern as i64);
        let places =
            |shifts| _mm256_and_si256(_mm256_srlv_epi64(pattern, shifts), _mm256_set1_epi64x(63));
        [_mm256_sllv_epi64(low, places(low_shifts)), _mm256_sllv_epi64(high, places(high_shifts))]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn has_bits(block: &Block, lanes: &Block, pattern: u64) -> bool {
        let (block, mask): ([__m256i; 2], _) = (cast(*block), mask(lanes, pattern));
        _mm256_testc_si256(block[0], mask[0]) & _mm256_testc_si256(block[1], mask[1]) != 0
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn differing_lanes(a: &Block, b: &Block) -> u8 {
        let (a, b): ([__m256i; 2], [__m256i; 2]) = (cast(*a), cast(*b));
        let same = |half: usize| _mm256_castsi256_pd(_mm256_cmpeq_epi64(a[half], b[half]));
        !(_mm256_movemask_pd(same(0)) | _mm256_movemask_pd(same(1)) << 4) as u8
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn with_bits(block: &Block, lanes: &Block, pattern: u64) -> Block {
        let (old, mask): ([__m256i; 2], _) = (cast(*block), mask(lanes, pattern));
        cast([_mm256_or_si256(old[0], mask[0]), _mm256_or_si256(old[1], mask[1])])
    }
}
