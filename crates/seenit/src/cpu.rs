//! Picks vector instructions at run time, once a batch.
//!
//! A batch loop is written once, inside [`Cpu::run`], and compiled for each instruction set.
//! Every level gives the same answers and leaves the same bytes. The environment variable
//! `SEENIT_CPU` (`plain` or `avx2`) lowers the level, for tests and comparisons.

use std::sync::LazyLock;

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// What every processor of the target has.
    Plain,
    /// AVX2, with BMI1, BMI2, LZCNT and POPCNT.
    Avx2,
    /// The above and AVX-512 F, BW, CD, DQ, VL, VBMI, VBMI2 and VPOPCNTDQ.
    Avx512,
}

/// Proof that this processor has the instructions of a [`Level`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(Level);

impl Cpu {
    /// The level that needs no check.
    pub const PLAIN: Cpu = Cpu(Level::Plain);

    /// The highest level available.
    #[inline]
    pub fn best() -> Cpu {
        static BEST: LazyLock<Level> = LazyLock::new(|| {
            detect().min(match std::env::var("SEENIT_CPU").as_deref() {
                Ok("plain") => Level::Plain,
                Ok("avx2") => Level::Avx2,
                _ => Level::Avx512,
            })
        });
        Cpu(*BEST)
    }

    /// Every level that this processor has, lowest first.
    pub fn all() -> impl Iterator<Item = Cpu> {
        let levels = [Level::Plain, Level::Avx2, Level::Avx512];
        levels.into_iter().filter(|&level| level <= detect()).map(Cpu)
    }

    /// The level proved.
    #[inline(always)]
    pub fn level(self) -> Level {
        self.0
    }

    /// Runs `work` compiled for this level.
    ///
    /// Mark the closure, and what it calls, `#[inline(always)]`. Its argument is then a constant,
    /// so matching on it costs nothing.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce(Cpu) -> R) -> R {
        match self.0 {
            // SAFETY: a `Cpu` of this level exists only if `detect` found these features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { with_avx512(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { with_avx2(work) },
            _ => work(Cpu::PLAIN),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn with_avx2<R>(work: impl FnOnce(Cpu) -> R) -> R {
    work(Cpu(Level::Avx2))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq")]
#[target_feature(enable = "avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq")]
fn with_avx512<R>(work: impl FnOnce(Cpu) -> R) -> R {
    work(Cpu(Level::Avx512))
}

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("avx2" "bmi1" "bmi2" "lzcnt" "popcnt") {
            let wide = has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")
                && has!("avx512vbmi" "avx512vbmi2" "avx512vpopcntdq");
            return if wide { Level::Avx512 } else { Level::Avx2 };
        }
    }
    Level::Plain
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch is a hint: it never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    // SAFETY: as above, for every 64-bit Arm processor.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
