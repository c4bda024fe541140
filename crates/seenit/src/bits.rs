//! Between flags, the bits of words, and lists of positions.

use crate::cpu::Cpu;

/// Bit `i` is `flags[i]`.
#[inline(always)]
pub fn bits_of(flags: &[bool; 64]) -> u64 {
    let words = flags.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(word.map(u8::from)));
    // The product gathers the low bits of eight bytes into its top byte.
    words.rev().fold(0, |bits, word| bits << 8 | word.wrapping_mul(0x0102_0408_1020_4080) >> 56)
}

/// The same for the first 64 flags, or all if there are fewer.
#[inline(always)]
pub(crate) fn bits_of_first(flags: &[bool]) -> u64 {
    flags.first_chunk().map(bits_of).unwrap_or_else(|| {
        let mut padded = [false; 64];
        padded[..flags.len()].copy_from_slice(flags);
        bits_of(&padded)
    })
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

/// Starts `out` with the position of each set bit, counted from `start`. It writes several at a
/// time, needed or not, which beats a loop whose length can't be foreseen.
///
/// # Panics
///
/// If `out` has room for fewer than 64.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn list_ones(cpu: Cpu, mut bits: u64, start: u32, out: &mut [u32]) {
    let out = &mut out[..64];
    #[cfg(target_arch = "x86_64")]
    if cpu.level() == crate::cpu::Level::Avx512 {
        use {bytemuck::cast, std::arch::x86_64::*};
        let all: __m512i = cast(std::array::from_fn::<u8, 64, _>(|i| i as u8));
        // SAFETY: `cpu` proves AVX-512 F and VBMI2.
        unsafe {
            // The zeroing form would wait for its register's last value, on AMD's processors.
            let [first, rest @ ..]: [__m128i; 4] = cast(_mm512_mask_compress_epi8(all, bits, all));
            let (start, out) = (_mm512_set1_epi32(start as i32), out.as_chunks_mut::<16>().0);
            out[0] = cast(_mm512_add_epi32(_mm512_cvtepu8_epi32(first), start));
            if bits.count_ones() > 16 {
                for (out, offsets) in out[1..].iter_mut().zip(rest) {
                    *out = cast(_mm512_add_epi32(_mm512_cvtepu8_epi32(offsets), start));
                }
            }
        }
        return;
    }
    for eight in out.as_chunks_mut::<8>().0 {
        for position in eight {
            *position = start + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
}

/// Appends the positions of the set bits of `words`, counted from `start`.
pub(crate) fn append_ones(cpu: Cpu, words: &[u64], start: u32, out: &mut Vec<u32>) {
    cpu.run(
        #[inline(always)]
        |cpu| {
            let mut len = out.len();
            let more: u64 = words.iter().map(|word| u64::from(word.count_ones())).sum();
            out.resize(len + more as usize + 64, 0);
            let listed = &mut out[..];
            for (start, block) in (start..).step_by(64 * 64).zip(words.chunks(64)) {
                let mut is_used = [false; 64];
                is_used.iter_mut().zip(block).for_each(|(is_used, &word)| *is_used = word != 0);
                for at in ones(bits_of(&is_used)) {
                    list_ones(cpu, block[at], start + 64 * at as u32, &mut listed[len..]);
                    len += block[at].count_ones() as usize;
                }
            }
            out.truncate(len);
        },
    );
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn every_level_lists_the_set_bits_at_any_density() {
        let mut random = SmallRng::seed_from_u64(1);
        for (len, density) in [(0, 0.5), (1, 1.0), (64, 0.004), (65, 0.25), (200, 0.9)] {
            let set = Vec::from_iter((0..64 * len).filter(|_| random.random_bool(density)));
            let mut words = vec![0; len as usize];
            set.iter().for_each(|bit| words[*bit as usize / 64] |= 1 << (bit % 64));
            for cpu in Cpu::all() {
                let mut listed = vec![3];
                append_ones(cpu, &words, 7, &mut listed);
                assert!(
                    listed.into_iter().eq([3].into_iter().chain(set.iter().map(|bit| bit + 7)))
                );
            }
        }
    }
}
