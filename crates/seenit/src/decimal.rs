//! Reads plain decimals: digits alone, no leading zero, at most `u64::MAX`.

use std::ops::Range;

use crate::cpu::Cpu;

const MOST_DIGITS: usize = 20;

/// The number that prints as exactly `text`.
#[inline]
pub(crate) fn plain_decimal(text: &[u8]) -> Option<u64> {
    // The length comes first: the first byte of a UUID or a digest can't be predicted.
    if text.len() > MOST_DIGITS {
        return None;
    }
    match text {
        [] | [..b'0' | b':'.., ..] => None,
        [b'0', rest @ ..] => rest.is_empty().then_some(0),
        _ => digits_value(text),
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

/// Reads eight texts of `bytes` at once, each given as its start above its end. Replaces those
/// that are plain decimals with their values, and returns a bit for each that it replaced.
/// Declines if the processor can't, or a text is not well inside the bytes.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn eight_plain_decimals(cpu: Cpu, bytes: &[u8], texts: &mut [u64; 8]) -> Option<u8> {
    #[cfg(target_arch = "x86_64")]
    if cpu.level() == crate::cpu::Level::Avx512 {
        // SAFETY: `cpu` proves these features.
        return unsafe { eight_in_lanes(bytes, texts) };
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
#[inline]
fn eight_in_lanes(bytes: &[u8], texts: &mut [u64; 8]) -> Option<u8> {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// The least number of 1 to 16 digits. "0" is plain too.
    const LEAST: [u64; 16] = {
        let (mut least, mut i) = ([0; 16], 1);
        while i < 16 {
            least[i] = 10u64.pow(i as u32);
            i += 1;
        }
        least
    };
    let all = |value: u64| _mm512_set1_epi64(value as i64);
    let ranges: __m512i = cast(*texts);
    let ends = _mm512_and_si512(ranges, all(u32::MAX.into()));
    let lens = _mm512_sub_epi64(ends, _mm512_srli_epi64::<32>(ranges));
    let inside = _mm512_cmpge_epu64_mask(ends, all(32))
        & _mm512_cmple_epu64_mask(ends, all(bytes.len() as u64));
    if inside & _mm512_cmple_epu64_mask(lens, ends) != 0xff {
        return None;
    }
    let places = _mm512_sub_epi64(lens, all(1));
    let mut plain = _mm512_cmplt_epu64_mask(places, all(MOST_DIGITS as u64));
    if plain == 0 {
        return Some(0);
    }
    // The 16 bytes that end `back` before each text does, as their first and their second halves.
    // Plain loads and two shuffles take half the time of gathers.
    let load = |back: usize| {
        let window = |i: usize| {
            // SAFETY: every end is from 32 to the length of the bytes, and `back` is at most 16.
            unsafe {
                _mm_loadu_si128(bytes.as_ptr().add(texts[i] as u32 as usize - back - 16).cast())
            }
        };
        let four = |i: usize| {
            let (low, high) = (
                _mm256_set_m128i(window(i + 2), window(i)),
                _mm256_set_m128i(window(i + 6), window(i + 4)),
            );
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
        };
        let (even, odd) = (four(0), four(1));
        (_mm512_unpacklo_epi64(even, odd), _mm512_unpackhi_epi64(even, odd))
    };
    // The value of eight digits that end `back` bytes before each text does.
    let group = |words: __m512i, back: u64, plain: &mut u8| {
        let outside = _mm512_max_epi64(_mm512_sub_epi64(all(back + 8), lens), all(0));
        let mask = _mm512_sllv_epi64(all(u64::MAX), _mm512_slli_epi64::<3>(outside));
        let digits = _mm512_and_si512(_mm512_xor_si512(words, _mm512_set1_epi8(b'0' as i8)), mask);
        let over_nine = _mm512_subs_epu8(digits, _mm512_set1_epi8(9));
        *plain &= _mm512_testn_epi64_mask(over_nine, over_nine);
        let pairs = _mm512_maddubs_epi16(digits, _mm512_set1_epi16(1 << 8 | 10));
        let fours = _mm512_madd_epi16(pairs, _mm512_set1_epi32(1 << 16 | 100));
        _mm512_add_epi64(_mm512_mul_epu32(fours, all(10_000)), _mm512_srli_epi64::<32>(fours))
    };
    let (middle, bottom) = load(0);
    let bottom = group(bottom, 0, &mut plain);
    let mut values =
        _mm512_add_epi64(_mm512_mul_epu32(group(middle, 8, &mut plain), all(100_000_000)), bottom);
    let [low, high]: [__m512i; 2] = cast(LEAST);
    let least = _mm512_permutex2var_epi64(low, places, high);
    let long = plain & _mm512_cmpgt_epu64_mask(lens, all(16));
    plain &= long | _mm512_cmpge_epu64_mask(values, least);
    if long != 0 {
        let top = group(load(16).1, 16, &mut plain);
        let sum = _mm512_add_epi64(_mm512_mullo_epi64(top, all(10u64.pow(16))), values);
        let fits = _mm512_cmple_epu64_mask(top, all(u64::MAX / 10u64.pow(16)))
            & _mm512_cmpge_epu64_mask(sum, values);
        plain &= !long | fits & _mm512_cmpge_epu64_mask(top, _mm512_max_epu64(least, all(1)));
        values = sum;
    }
    *texts = cast(_mm512_mask_blend_epi64(plain, ranges, values));
    Some(plain)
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

            let padded = [&[b'9'; 40][..], &text].concat();
            for cpu in Cpu::all() {
                assert_eq!(plain_decimal_at(cpu, &padded, 40..40 + len), number);
                let (range, other) = (40 << 32 | (40 + len as u64), 17 << 32 | 35);
                let mut texts = [other, range, other, other, other, other, other, other];
                if let Some(plain) = eight_plain_decimals(cpu, &padded, &mut texts) {
                    assert_eq!(
                        (plain & 2 != 0, texts[1]),
                        (number.is_some(), number.unwrap_or(range))
                    );
                }
            }
        }
        assert_eq!(plain_decimal(b""), None);
    }
}
