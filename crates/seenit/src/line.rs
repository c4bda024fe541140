//! One cache line, and the vector compares that the exact sets search it with.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use crate::cpu::{Cpu, Level};

/// The unit that tables are made of: one miss fetches all of it.
pub(crate) type Line = [u64; 8];

/// Bit `i` says whether the `i`th 16-bit number of the line is `tag`, for `i` below 16.
#[inline(always)]
pub(crate) fn match_u16(cpu: Cpu, line: &Line, tag: u16) -> u32 {
    let half = &cast_ref::<Line, [[u16; 16]; 2]>(line)[0];
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 BW and VL.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            u32::from(_mm256_cmpeq_epi16_mask(cast(*half), _mm256_set1_epi16(tag as i16)))
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let equal = _mm256_cmpeq_epi16(cast(*half), _mm256_set1_epi16(tag as i16));
            let [low, high]: [__m128i; 2] = cast(equal);
            _mm_movemask_epi8(_mm_packs_epi16(low, high)) as u32
        },
        _ => bits_where(half, |&held| held == tag),
    }
}

/// Bit `i` says whether `line[i] >> SHIFT` is `value`.
#[inline(always)]
pub(crate) fn match_high<const SHIFT: u32>(cpu: Cpu, line: &Line, value: u64) -> u32 {
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 F.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            let high = _mm512_srli_epi64::<SHIFT>(cast(*line));
            u32::from(_mm512_cmpeq_epi64_mask(high, _mm512_set1_epi64(value as i64)))
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let mut bits = 0;
            for (i, half) in cast::<Line, [__m256i; 2]>(*line).into_iter().enumerate() {
                let high = _mm256_srl_epi64(half, _mm_cvtsi32_si128(SHIFT as i32));
                let equal = _mm256_cmpeq_epi64(high, _mm256_set1_epi64x(value as i64));
                bits |= (_mm256_movemask_pd(cast(equal)) as u32) << (4 * i);
            }
            bits
        },
        _ => bits_where(line, |&held| held >> SHIFT == value),
    }
}

#[inline(always)]
fn bits_where<T>(items: &[T], test: impl Fn(&T) -> bool) -> u32 {
    items.iter().enumerate().fold(0, |bits, (i, item)| bits | u32::from(test(item)) << i)
}

/// The positions of the set bits of `bits`, lowest first.
#[inline(always)]
pub(crate) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn every_level_matches_the_plain_version() {
        let mut random = SmallRng::seed_from_u64(2);
        for _ in 0..1000 {
            let line: Line =
                std::array::from_fn(|_| random.random::<u64>() & 0x8000_0001_8000_0001);
            let (tag, high) = (line[1] as u16, line[5] >> 40);
            for cpu in Cpu::all() {
                let found =
                    cpu.run(|cpu| (match_u16(cpu, &line, tag), match_high::<40>(cpu, &line, high)));
                let plain =
                    (match_u16(Cpu::PLAIN, &line, tag), match_high::<40>(Cpu::PLAIN, &line, high));
                assert_eq!(found, plain, "{cpu:?}");
            }
        }
    }
}
