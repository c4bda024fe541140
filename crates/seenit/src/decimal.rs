//! Reads plain decimals: digits alone, no leading zero, at most `u64::MAX`.

use std::ops::Range;

use crate::cpu::Cpu;

const MOST_DIGITS: usize = 20;

/// The number that prints as exactly `text`.
#[inline]
pub(crate) fn plain_decimal(text: &[u8]) -> Option<u64> {
    match text {
        [b'1'..=b'9', ..] if text.len() <= MOST_DIGITS => digits_value(text),
        [b'0'] => Some(0),
        _ => None,
    }
}

/// The value of up to 20 digits, read eight at a time.
#[inline]
fn digits_value(text: &[u8]) -> Option<u64> {
    let Some(first) = text.first_chunk::<8>() else {
        return text.iter().try_fold(0, |value, byte| {
            byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'))
        });
    };
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let (head, groups) = text.as_rchunks::<8>();
    // Shifting drops the bytes that belong to the first whole group and pads with zeros.
    let head = (u64::from_le_bytes(*first) ^ ZEROS).unbounded_shl(64 - 8 * head.len() as u32);
    groups.iter().try_fold(eight_digits(head)?, |value, group| {
        let group = eight_digits(u64::from_le_bytes(*group) ^ ZEROS)?;
        value.checked_mul(100_000_000)?.checked_add(group)
    })
}

/// The number whose digits are the bytes of `digits`, lowest byte first.
#[inline]
fn eight_digits(digits: u64) -> Option<u64> {
    // Adding 0x76 sets a byte's top bit exactly when it is over 9.
    if (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul((10_000 << 32) + 1) >> 32)
}

/// [`plain_decimal`] of a range of `bytes`, with no branch on its length.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn plain_decimal_at(cpu: Cpu, bytes: &[u8], range: Range<usize>) -> Option<u64> {
    let text = &bytes[range.clone()];
    #[cfg(target_arch = "x86_64")]
    if cpu.level() >= crate::cpu::Level::Avx2
        && (2..=MOST_DIGITS).contains(&text.len())
        && let Some(window) = bytes[..range.end].last_chunk()
    {
        // SAFETY: `cpu` proves AVX2.
        return unsafe { last_digits(window, text.len()) }.filter(|_| text[0] != b'0');
    }
    plain_decimal(text)
}

/// The value of the last `len` bytes of `window`, if they are digits and it fits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn last_digits(window: &[u8; 32], len: usize) -> Option<u64> {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    const FROM_END: [u8; 32] = {
        let (mut places, mut i) = ([0; 32], 0);
        while i < 32 {
            places[i] = 31 - i as u8;
            i += 1;
        }
        places
    };
    let inside = _mm256_cmpgt_epi8(_mm256_set1_epi8(len as i8), cast(FROM_END));
    let digits =
        _mm256_and_si256(_mm256_sub_epi8(cast(*window), _mm256_set1_epi8(b'0' as i8)), inside);
    // Adding 0x76 sets a byte's top bit exactly when it is over 9.
    if _mm256_movemask_epi8(_mm256_adds_epu8(digits, _mm256_set1_epi8(0x76))) != 0 {
        return None;
    }
    let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    let [high, low]: [__m128i; 2] =
        cast(_mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100)));
    let eights = _mm_madd_epi16(_mm_packus_epi32(high, low), _mm_set1_epi32(1 << 16 | 10_000));
    let [_, top, middle, bottom] = cast::<__m128i, [u32; 4]>(eights).map(u64::from);
    top.checked_mul(10u64.pow(16))?.checked_add(middle * 100_000_000 + bottom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_a_number_exactly_when_the_number_prints_as_it() {
        let digits = b"18446744073709551615000";
        let changes = (0..=digits.len()).flat_map(|len| (0..len).map(move |at| (len, at)));
        for ((len, at), byte) in
            changes.flat_map(|change| (0..=255).map(move |byte| (change, byte)))
        {
            let mut text = digits[..len].to_vec();
            text[at] = byte;
            let number = str::from_utf8(&text).ok().and_then(|text| text.parse::<u64>().ok());
            let number = number.filter(|number| number.to_string().as_bytes() == text);
            assert_eq!(plain_decimal(&text), number);

            let padded = [&[b'9'; 20][..], &text].concat();
            for cpu in Cpu::all() {
                assert_eq!(plain_decimal_at(cpu, &padded, 20..20 + len), number);
            }
        }
        assert_eq!(plain_decimal(b""), None);
    }
}
