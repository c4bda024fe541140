//! Finds every line end in a chunk, 64 bytes at a time.

use seenit::cpu::Cpu;

/// Replaces `ends` with the position after each `end` byte. With `lone_cr`, a CR also ends a line
/// unless CR or LF follows it.
pub fn find(cpu: Cpu, text: &[u8], end: u8, lone_cr: bool, ends: &mut Vec<u32>) {
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut count = 0;
    cpu.run(
        #[inline(always)]
        |cpu| {
            for number in 0..=blocks.len() {
                let block = blocks.get(number).unwrap_or(&last);
                let mut found = positions(cpu, block, end);
                let returns = if lone_cr { positions(cpu, block, b'\r') } else { 0 };
                if returns != 0 {
                    let spills_over = matches!(text.get(number * 64 + 64), Some(b'\r' | b'\n'));
                    found |= returns & !((found | returns) >> 1 | u64::from(spills_over) << 63);
                }
                if ends.len() < count + 64 {
                    ends.resize(count + 1024, 0);
                }
                let total = found.count_ones() as usize;
                // Writing eight at a time, needed or not, beats a loop whose length can't be foreseen.
                for eight in ends[count..count + 64].as_chunks_mut::<8>().0 {
                    for end in eight {
                        *end = number as u32 * 64 + found.trailing_zeros() + 1;
                        found &= found.wrapping_sub(1);
                    }
                    if found == 0 {
                        break;
                    }
                }
                count += total;
            }
        },
    );
    ends.truncate(count);
}

/// Bit `i` says whether `block[i]` is `byte`.
#[inline(always)]
pub fn positions(cpu: Cpu, block: &[u8; 64], byte: u8) -> u64 {
    #[cfg(target_arch = "x86_64")]
    use {bytemuck::cast, seenit::cpu::Level, std::arch::x86_64::*};
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 BW.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            _mm512_cmpeq_epi8_mask(cast(*block), _mm512_set1_epi8(byte as i8))
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let [low, high]: [__m256i; 2] = cast(*block);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, _mm256_set1_epi8(byte as i8)));
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, _mm256_set1_epi8(byte as i8)));
            cast([low, high])
        },
        _ => {
            // The compare compiles to the target's baseline vectors. The product then gathers
            // the low bits of eight bytes into its top byte.
            let equal = block.map(|held| u8::from(held == byte));
            let words = equal.as_chunks::<8>().0.iter().map(|&word| u64::from_le_bytes(word));
            words.enumerate().fold(0, |bits, (i, word)| {
                bits | word.wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * i)
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn every_level_finds_what_a_byte_loop_finds() {
        let mut random = SmallRng::seed_from_u64(1);
        for len in 0..400 {
            let alphabet = &b"\n\rab\0cdefgh"[..random.random_range(1..12)];
            let text: Vec<u8> =
                (0..len).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
            for (end, lone_cr) in [(b'\n', true), (b'\n', false), (0, false)] {
                let is_lone_cr =
                    |i: usize| text[i] == b'\r' && !matches!(text.get(i + 1), Some(b'\r' | b'\n'));
                let is_end = |&i: &usize| text[i] == end || lone_cr && is_lone_cr(i);
                let expected: Vec<u32> = (0..len).filter(is_end).map(|i| i as u32 + 1).collect();
                for cpu in Cpu::all() {
                    let mut ends = vec![7; 5];
                    find(cpu, &text, end, lone_cr, &mut ends);
                    assert_eq!(ends, expected, "{cpu:?}");
                }
            }
        }
    }
}
