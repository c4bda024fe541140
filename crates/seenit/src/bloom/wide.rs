//! AVX-512 probes for single keys.
//!
//! They are in assembly, because intrinsics can't be inlined into a caller that was compiled for
//! plain x86-64, and the call would double the cost of a key. Registers 16 and up spare the
//! caller's SSE code a `vzeroupper`.

#[cfg(target_arch = "x86_64")]
use std::arch::asm;
use std::cell::Cell;

use super::probe::{Block, Stencil};
use crate::cpu::{Cpu, Level};

/// Proof that the processor has AVX-512 and BMI2.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wide(());

impl Wide {
    pub(super) fn new(cpu: Cpu) -> Option<Wide> {
        (cpu.level() == Level::Avx512).then_some(Wide(()))
    }
}

/// Puts the pattern's bits in `zmm16`, and runs `$lines`, which leave a 0 or 1 in `flag`.
#[cfg(target_arch = "x86_64")]
macro_rules! probe {
    ($block:expr, $stencil:expr, $pattern:expr, [$($line:literal),*] $(, $option:ident)*) => {{
        let flag: u8;
        asm!(
            "vpbroadcastq zmm16, {pattern}",
            "and {pattern:e}, 7 << 6",
            "vpsrlvq zmm16, zmm16, [{stencil}]",
            "vmovdqa64 zmm17, [{stencil} + {pattern} + 64]",
            "vprolvq zmm16, zmm17, zmm16",
            $($line,)*
            pattern = inout(reg) $pattern => _,
            stencil = in(reg) $stencil,
            block = in(reg) $block,
            flag = lateout(reg_byte) flag,
            out("zmm16") _, out("zmm17") _, out("k1") _,
            options(nostack $(, $option)*),
        );
        std::hint::assert_unchecked(flag < 2);
        flag != 0
    }};
}

#[cfg(target_arch = "x86_64")]
impl Wide {
    /// The high and low halves of the 128-bit product, with fewer moves than `mul` needs.
    #[inline(always)]
    pub(super) fn product(self, a: u64, b: u64) -> (u64, u64) {
        let (high, low);
        // SAFETY: `self` proves that the processor has the instruction, which touches no memory.
        unsafe {
            asm!(
                "mulx {high}, rdx, {b}",
                inlateout("rdx") a => low,
                b = in(reg) b,
                high = lateout(reg) high,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        (high, low)
    }

    /// Whether a bit of the pattern is clear.
    #[inline(always)]
    pub(super) fn test(self, block: &Block, stencil: &Stencil, pattern: u64) -> bool {
        // SAFETY: `self` proves that the processor has the instructions. They read the aligned
        // `block`, the stencil's shifts and one of its eight choices. The flag is 0 or 1.
        !unsafe {
            probe!(
                block,
                stencil,
                pattern,
                [
                    // The pattern's bits that the block lacks.
                    "vpternlogq zmm16, zmm16, [{block}], 0x50",
                    "vptestmq k1, zmm16, zmm16",
                    "kortestb k1, k1",
                    "setz {flag}"
                ],
                pure,
                readonly
            )
        }
    }

    /// Sets the pattern, and says whether a bit of it was clear.
    #[inline(always)]
    pub(super) fn set(self, block: &Cell<Block>, stencil: &Stencil, pattern: u64) -> bool {
        // SAFETY: as in `test`, and a `Cell` may be written through a shared reference.
        unsafe {
            probe!(
                block.as_ptr(),
                stencil,
                pattern,
                [
                    "vmovdqa64 zmm17, [{block}]",
                    "vporq zmm16, zmm16, zmm17",
                    "vmovdqa64 [{block}], zmm16",
                    "vpcmpneqq k1, zmm16, zmm17",
                    "kortestb k1, k1",
                    "setnz {flag}"
                ]
            )
        }
    }
}

/// No [`Wide`] is ever made on other processors.
#[cfg(not(target_arch = "x86_64"))]
impl Wide {
    pub(super) fn product(self, _: u64, _: u64) -> (u64, u64) {
        unreachable!("only x86-64 has AVX-512")
    }

    pub(super) fn test(self, _: &Block, _: &Stencil, _: u64) -> bool {
        unreachable!("only x86-64 has AVX-512")
    }

    pub(super) fn set(self, _: &Cell<Block>, _: &Stencil, _: u64) -> bool {
        unreachable!("only x86-64 has AVX-512")
    }
}
