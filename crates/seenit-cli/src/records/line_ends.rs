//! Finds every line end in a chunk, 64 bytes at a time.

use seenit::bits::{bits_of, list_ones};
use seenit::cpu::Cpu;

/// Replaces `ends` with the position after each `end` byte. With `lone_cr`, a CR also ends a line
/// unless CR or LF follows it.
///
/// If every line starts and ends with a visible ASCII character, and all line ends are one byte
/// or all are two, returns that length: such lines need no trimming. Also says whether there is
/// any lone CR.
pub fn find(
    cpu: Cpu,
    text: &[u8],
    end: u8,
    lone_cr: bool,
    ends: &mut Vec<u32>,
) -> (Option<u32>, bool) {
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last = [b'x'; 64];
    last[..rest.len()].copy_from_slice(rest);
    cpu.run(
        #[inline(always)]
        |cpu| {
            let (mut count, mut edges, mut lone_crs) = (0, Edges::default(), 0);
            for number in 0..=blocks.len() {
                let block = blocks.get(number).unwrap_or(&last);
                let mut found = positions(cpu, block, end);
                let returns = positions(cpu, block, b'\r');
                if returns != 0 {
                    let spills_over = matches!(text.get(number * 64 + 64), Some(b'\r' | b'\n'));
                    let lone = returns & !((found | returns) >> 1 | u64::from(spills_over) << 63);
                    lone_crs |= lone;
                    found |= if lone_cr { lone } else { 0 };
                }
                edges.see(found, returns, matching::<true>(cpu, block, b'!'));
                if ends.len() < count + 64 {
                    ends.resize(count + 1024, 0);
                }
                list_ones(cpu, found, number as u32 * 64 + 1, &mut ends[count..]);
                count += found.count_ones() as usize;
            }
            ends.truncate(count);
            (edges.common_end_len(), lone_crs != 0)
        },
    )
}

/// Watches the bytes on either side of each line end, as one bit for each byte.
#[derive(Default)]
struct Edges {
    /// Of the block before. The text starts as if after a line end.
    not_ends: u64,
    returns: u64,
    unusual: u64,
    /// Nonzero once some line doesn't fit that pattern.
    misfits_one_byte: u64,
    misfits_two_bytes: u64,
}

impl Edges {
    /// `unusual` marks white space, control bytes and all that isn't ASCII.
    #[inline(always)]
    fn see(&mut self, ends: u64, returns: u64, unusual: u64) {
        let later = |now: u64, before: u64, by: u32| now << by | before >> (64 - by);
        let bad_starts = unusual & later(ends, !self.not_ends, 1);
        self.misfits_one_byte |= bad_starts | ends & later(unusual, self.unusual, 1);
        self.misfits_two_bytes |= bad_starts
            | ends & (!later(returns, self.returns, 1) | later(unusual, self.unusual, 2));
        (self.not_ends, self.returns, self.unusual) = (!ends, returns, unusual);
    }

    fn common_end_len(&self) -> Option<u32> {
        (self.misfits_one_byte == 0).then_some(1).or((self.misfits_two_bytes == 0).then_some(2))
    }
}

/// Bit `i` says whether `block[i]` is `byte`.
#[inline(always)]
pub fn positions(cpu: Cpu, block: &[u8; 64], byte: u8) -> u64 {
    matching::<false>(cpu, block, byte)
}

/// Bit `i` says whether `block[i]` is `byte` or, with `BELOW`, is less as a signed number.
#[inline(always)]
pub fn matching<const BELOW: bool>(cpu: Cpu, block: &[u8; 64], byte: u8) -> u64 {
    #[cfg(target_arch = "x86_64")]
    use {bytemuck::cast, seenit::cpu::Level, std::arch::x86_64::*};
    match cpu.level() {
        // SAFETY: `cpu` proves AVX-512 BW.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe {
            let (block, byte) = (cast(*block), _mm512_set1_epi8(byte as i8));
            if BELOW {
                _mm512_cmpgt_epi8_mask(byte, block)
            } else {
                _mm512_cmpeq_epi8_mask(byte, block)
            }
        },
        // SAFETY: `cpu` proves AVX2.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe {
            let (byte, mut bits) = (_mm256_set1_epi8(byte as i8), [0; 2]);
            for (bits, half) in bits.iter_mut().zip(cast::<_, [__m256i; 2]>(*block)) {
                *bits = _mm256_movemask_epi8(if BELOW {
                    _mm256_cmpgt_epi8(byte, half)
                } else {
                    _mm256_cmpeq_epi8(byte, half)
                });
            }
            cast(bits)
        },
        // The compare compiles to the target's baseline vectors.
        _ => {
            bits_of(&block.map(|held| if BELOW { (held as i8) < byte as i8 } else { held == byte }))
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

    #[test]
    fn one_line_that_needs_trimming_is_noticed_anywhere() {
        for (end, lines) in
            ["\n", "\r\n"].into_iter().flat_map(|end| (0..70).map(move |lines| (end, lines)))
        {
            for (line, plain) in [
                ("a b", true),
                (" a", false),
                ("a\t", false),
                ("", false),
                ("\u{feff}a", false),
                ("a\r", false),
            ] {
                let text = ["a"].repeat(lines).join(end) + "b" + end + line + end + "c" + end;
                for cpu in Cpu::all() {
                    let found = find(cpu, text.as_bytes(), b'\n', true, &mut Vec::new());
                    assert_eq!(found.0, plain.then_some(end.len() as u32), "{text:?}");
                }
            }
        }
    }
}
