//! One cache line, and the vector compares that the exact sets search it with.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

#[cfg(target_arch = "x86_64")]
use bytemuck::cast;
use bytemuck::cast_ref;

use crate::cpu::Cpu;
#[cfg(target_arch = "x86_64")]
use crate::cpu::Level;

/// The unit that tables are made of: one miss fetches all of it.
pub(crate) type Line = [u64; 8];

/// Bit `i` says whether the `i`th of the line's last 16 bytes is `value`.
#[inline(always)]
pub(crate) fn match_last_u8(line: &Line, value: u8) -> u32 {
    let bytes = &cast_ref::<Line, [[u8; 16]; 4]>(line)[3];
    // SAFETY: every x86-64 processor has SSE2.
    #[cfg(target_arch = "x86_64")]
    return unsafe {
        _mm_movemask_epi8(_mm_cmpeq_epi8(cast(*bytes), _mm_set1_epi8(value as i8))) as u32
    };
    #[cfg(not(target_arch = "x86_64"))]
    bits_where(bytes, |&held| held == value)
}

/// Bit `i` says whether the `i`th 16-bit number of the line's second half is `value`.
#[inline(always)]
pub(crate) fn match_last_u16(cpu: Cpu, line: &Line, value: u16) -> u32 {
    let half = &cast_ref::<Line, [[u16; 16]; 2]>(line)[1];
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 BW and VL.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            u32::from(_mm256_cmpeq_epi16_mask(cast(*half), _mm256_set1_epi16(value as i16)))
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let equal = _mm256_cmpeq_epi16(cast(*half), _mm256_set1_epi16(value as i16));
            let [low, high]: [__m128i; 2] = cast(equal);
            _mm_movemask_epi8(_mm_packs_epi16(low, high)) as u32
        },
        _ => bits_where(half, |&held| held == value),
    }
}

/// Bit `i` says whether the `i`th 32-bit number of the line is `value`.
#[inline(always)]
pub(crate) fn match_u32(cpu: Cpu, line: &Line, value: u32) -> u32 {
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 F.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            u32::from(_mm512_cmpeq_epi32_mask(cast(*line), _mm512_set1_epi32(value as i32)))
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let ([low, high], value) =
                (cast::<Line, [__m256i; 2]>(*line), _mm256_set1_epi32(value as i32));
            let low = _mm256_movemask_ps(cast(_mm256_cmpeq_epi32(low, value)));
            (low | _mm256_movemask_ps(cast(_mm256_cmpeq_epi32(high, value))) << 8) as u32
        },
        _ => bits_where(cast_ref::<Line, [u32; 16]>(line), |&held| held == value),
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

/// Whether two texts are equal. Short ones take no call and no branch on their length.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn same_text(cpu: Cpu, a: &[u8], b: &[u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if cpu.level() == Level::Avx512 && a.len() == b.len() && a.len() <= 128 {
        let mut differences = 0;
        for (offset, mask) in halves(a.len()) {
            // SAFETY: `cpu` proves AVX-512 BW, and the mask admits only bytes of the slices.
            unsafe {
                let a = _mm512_maskz_loadu_epi8(mask, a.as_ptr().add(offset).cast());
                let b = _mm512_maskz_loadu_epi8(mask, b.as_ptr().add(offset).cast());
                differences |= _mm512_cmpneq_epi8_mask(a, b);
            }
        }
        return differences == 0;
    }
    a == b
}

/// `to.copy_from_slice(from)`, likewise.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn copy_text(cpu: Cpu, to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if cpu.level() == Level::Avx512 && to.len() == from.len() && to.len() <= 128 {
        for (offset, mask) in halves(to.len()) {
            // SAFETY: `cpu` proves AVX-512 BW, and the mask admits only bytes of the slices.
            unsafe {
                let bytes = _mm512_maskz_loadu_epi8(mask, from.as_ptr().add(offset).cast());
                _mm512_mask_storeu_epi8(to.as_mut_ptr().add(offset).cast(), mask, bytes);
            }
        }
        return;
    }
    to.copy_from_slice(from);
}

/// The offsets and byte masks of two vectors that cover `len` bytes, at most 128, and no more.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn halves(len: usize) -> [(usize, u64); 2] {
    let mask = u64::MAX.unbounded_shr(64 - len.min(64) as u32);
    [(0, mask), (len.saturating_sub(64), mask)]
}

#[inline(always)]
fn bits_where<T>(items: &[T], test: impl Fn(&T) -> bool) -> u32 {
    items.iter().enumerate().fold(0, |bits, (i, item)| bits | u32::from(test(item)) << i)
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
            let matches = |cpu| {
                [
                    match_last_u16(cpu, &line, line[1] as u16),
                    match_u32(cpu, &line, line[2] as u32),
                    match_high::<40>(cpu, &line, line[5] >> 40),
                ]
            };
            assert!(Cpu::all().all(|cpu| matches(cpu) == matches(Cpu::PLAIN)));
            let last = &cast_ref::<Line, [u8; 64]>(&line)[48..];
            assert_eq!(match_last_u8(&line, 0x80), bits_where(last, |&byte| byte == 0x80));
        }
    }

    #[test]
    fn texts_of_every_length_are_copied_and_told_apart() {
        for (cpu, len) in Cpu::all().flat_map(|cpu| (0..140).map(move |len| (cpu, len))) {
            let (text, mut copy) = (Vec::from_iter(1..=len as u8), vec![0; len + 1]);
            copy_text(cpu, &mut copy[..len], &text);
            assert!(copy[..len] == text && copy[len] == 0);
            assert!(same_text(cpu, &copy[..len], &text) && !same_text(cpu, &copy, &text));
            for at in 0..len {
                copy[at] ^= 1;
                assert!(!same_text(cpu, &copy[..len], &text));
                copy[at] ^= 1;
            }
        }
    }
}
