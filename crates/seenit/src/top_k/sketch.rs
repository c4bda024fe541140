//! The HeavyKeeper sketch: estimates the counts of the keys that are not on the list.
//!
//! A key has one bucket, a cache line of eight cells, and at most one cell in it. A key without a
//! cell wears down the bucket's smallest count, with a chance that falls as that count rises. So
//! rare keys pass through while frequent ones stay.

use bytemuck::{Pod, Zeroable};

use crate::cpu::{self, Cpu};
use crate::filter::hash::{mix, reduce};
use crate::memory::Buffer;

pub(super) const CELLS: usize = 8;

/// A cell with a count of 0 is free.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    fingerprints: [u32; CELLS],
    counts: [u32; CELLS],
}

impl Bucket {
    /// The first cell with this fingerprint, or else the first with the smallest count.
    #[inline(always)]
    fn cell_for(&self, cpu: Cpu, fingerprint: u32) -> usize {
        #[cfg(target_arch = "x86_64")]
        if cpu.level() >= cpu::Level::Avx2 {
            // SAFETY: `cpu` proves that the processor has AVX2.
            return unsafe { self.cell_for_avx2(fingerprint) };
        }
        let _ = cpu;
        let rank = |cell: usize| {
            let rank = if self.fingerprints[cell] == fingerprint {
                0
            } else {
                u64::from(self.counts[cell]) + 1
            };
            rank * CELLS as u64 + cell as u64
        };
        (0..CELLS).map(rank).fold(u64::MAX, u64::min) as usize % CELLS
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    #[target_feature(enable = "avx2")]
    fn cell_for_avx2(&self, fingerprint: u32) -> usize {
        use std::arch::x86_64::*;
        let [fingerprints, counts]: [__m256i; 2] = bytemuck::cast(*self);
        let equal = |a, b| _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a, b)));
        let least = _mm256_min_epu32(counts, _mm256_permute2x128_si256::<1>(counts, counts));
        let least = _mm256_min_epu32(least, _mm256_shuffle_epi32::<0b01_00_11_10>(least));
        let least = _mm256_min_epu32(least, _mm256_shuffle_epi32::<0b10_11_00_01>(least));
        let owned = equal(fingerprints, _mm256_set1_epi32(fingerprint as i32));
        (owned | equal(counts, least) << CELLS).trailing_zeros() as usize % CELLS
    }
}

#[derive(Debug)]
pub(super) struct Sketch {
    pub(super) buckets: Buffer<Bucket>,
    /// How many random numbers have been drawn. Storing it makes the sketch deterministic.
    pub(super) draws: u64,
    decay: f64,
    /// `decay^count` for small counts, out of 2^32 and less 1.
    thresholds: [u32; 64],
}

impl Sketch {
    pub(super) fn new(buckets: Buffer<Bucket>, decay: f64, draws: u64) -> Self {
        let thresholds = std::array::from_fn(|count| threshold(decay, count as u32));
        Self { buckets, draws, decay, thresholds }
    }

    #[inline(always)]
    fn locate(&self, hash: u64) -> (usize, u32) {
        (reduce(hash, self.buckets.len()), hash as u32)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hash: u64) {
        cpu::prefetch(self.buckets.as_ptr().wrapping_add(self.locate(hash).0));
    }

    #[inline(always)]
    fn draw(&mut self) -> u64 {
        self.draws = self.draws.wrapping_add(1);
        mix(self.draws)
    }

    /// All that adding this hash can change.
    #[inline(always)]
    pub(super) fn snapshot(&self, hash: u64) -> (Bucket, u64) {
        (self.buckets[self.locate(hash).0], self.draws)
    }

    pub(super) fn roll_back(&mut self, hash: u64, snapshot: (Bucket, u64)) {
        let at = self.locate(hash).0;
        (self.buckets[at], self.draws) = snapshot;
    }

    pub(super) fn count(&self, hash: u64) -> u64 {
        let (at, fingerprint) = self.locate(hash);
        let bucket = &self.buckets[at];
        let cell = bucket.cell_for(Cpu::PLAIN, fingerprint);
        if bucket.fingerprints[cell] == fingerprint { bucket.counts[cell].into() } else { 0 }
    }

    /// Counts one occurrence, and returns the key's estimate.
    #[inline(always)]
    pub(super) fn add_one(&mut self, cpu: Cpu, hash: u64) -> u64 {
        let (at, fingerprint) = self.locate(hash);
        let draw = self.draw() as u32;
        let bucket = &mut self.buckets[at];
        let cell = bucket.cell_for(cpu, fingerprint);
        let (holder, count) = (bucket.fingerprints[cell], bucket.counts[cell]);
        let owned = holder == fingerprint;
        // Which case applies is a toss-up, so all are worked out without a branch.
        let contested = std::hint::select_unpredictable(owned, 0, count);
        let threshold = match self.thresholds.get(contested as usize) {
            Some(&threshold) => threshold,
            None => threshold(self.decay, contested),
        };
        let worn = count.saturating_sub((draw <= threshold).into());
        let (won, count) = std::hint::select_unpredictable(
            owned,
            (true, count.saturating_add(1)),
            (worn == 0, worn.max(1)),
        );
        bucket.fingerprints[cell] = std::hint::select_unpredictable(won, fingerprint, holder);
        bucket.counts[cell] = count;
        u64::from(count) * u64::from(won)
    }

    /// Counts `times` occurrences, and returns the key's estimate.
    pub(super) fn add(&mut self, hash: u64, mut times: u64) -> u64 {
        let (at, fingerprint) = self.locate(hash);
        let cell = self.buckets[at].cell_for(Cpu::PLAIN, fingerprint);
        let mut count = u64::from(self.buckets[at].counts[cell]);
        if self.buckets[at].fingerprints[cell] != fingerprint {
            while count > 0 {
                let (tries, fall) = self.next_fall(count, times);
                if tries > times || tries == 0 {
                    self.buckets[at].counts[cell] = count as u32;
                    return 0;
                }
                count -= fall;
                // The occurrence that frees the cell is also the key's first in it.
                times -= tries - u64::from(count == 0);
            }
        }
        let estimate = count.saturating_add(times);
        self.buckets[at].fingerprints[cell] = fingerprint;
        self.buckets[at].counts[cell] = u32::try_from(estimate).unwrap_or(u32::MAX);
        estimate
    }

    /// How many occurrences it takes until a count falls, and by how much it then has.
    fn next_fall(&mut self, count: u64, times: u64) -> (u64, u64) {
        if self.decay == 1.0 {
            return (count.min(times), count.min(times));
        }
        // The wait is geometric, so one draw stands for all the tries.
        let uniform = ((self.draw() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        // Most draws are clearly a fall at once, or none within `times`, and need no logarithms.
        if let Some(&threshold) = self.thresholds.get(count as usize) {
            const MARGIN: f64 = 1e-6;
            let chance = f64::from(threshold) / f64::from(u32::MAX);
            if uniform > 1.0 - chance + MARGIN {
                return (1, 1);
            } else if uniform < 1.0 - times as f64 * (chance + MARGIN) {
                return (times + 1, 1);
            }
        }
        let failures = libm::log(uniform) / libm::log1p(-libm::pow(self.decay, count as f64));
        ((failures as u64).saturating_add(1), 1)
    }

    /// Frees the cell of a key that joins the list.
    pub(super) fn forget(&mut self, hash: u64) {
        let (at, fingerprint) = self.locate(hash);
        let bucket = &mut self.buckets[at];
        let cell = bucket.cell_for(Cpu::PLAIN, fingerprint);
        if bucket.fingerprints[cell] == fingerprint {
            bucket.counts[cell] = 0;
        }
    }

    /// Takes back the count of a key that leaves the list, unless its bucket has only larger ones.
    pub(super) fn restore(&mut self, hash: u64, count: u64) {
        let (at, fingerprint) = self.locate(hash);
        let (bucket, count) = (&mut self.buckets[at], u32::try_from(count).unwrap_or(u32::MAX));
        let cell = bucket.cell_for(Cpu::PLAIN, fingerprint);
        if bucket.counts[cell] <= count {
            (bucket.fingerprints[cell], bucket.counts[cell]) = (fingerprint, count);
        }
    }
}

/// `decay^count`, by squaring, as a bound for a 32-bit draw.
fn threshold(decay: f64, count: u32) -> u32 {
    let (mut chance, mut power, mut rest) = (f64::from(u32::MAX), decay, count);
    while rest > 0 {
        chance *= if rest % 2 == 1 { power } else { 1.0 };
        // Stopping at 1e-30 keeps clear of subnormal numbers, which are slow.
        (power, rest) = ((power * power).max(1e-30), rest / 2);
        if chance < 1.0 {
            break;
        }
    }
    chance as u32
}
