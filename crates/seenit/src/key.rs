//! What a key is.

use std::borrow::Cow;
use std::fmt;

/// A key in the form that sets and filters hold it.
///
/// Keys are text: the number `7` and the string `"7"` are one key, while `"007"` and `"7.0"`
/// are others. [`Key::new`] picks the variant.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key<'a> {
    /// A plain decimal: digits alone, no leading zero, at most `u64::MAX`.
    Int(u64),
    /// Any other text. Never a plain decimal.
    Bytes(&'a [u8]),
}

impl<'a> Key<'a> {
    /// The key that `text` spells.
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        plain_decimal(text).map_or(Key::Bytes(text), Key::Int)
    }

    /// Calls `read` with the key's text.
    #[inline]
    pub fn with_text<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        match self {
            Key::Int(number) => read(itoa::Buffer::new().format(number).as_bytes()),
            Key::Bytes(bytes) => read(bytes),
        }
    }

    /// The key's text.
    pub fn to_vec(self) -> Vec<u8> {
        self.with_text(<[u8]>::to_vec)
    }
}

/// Bytes that aren't UTF-8 show as U+FFFD.
impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.pad(&String::from_utf8_lossy(text)))
    }
}

impl fmt::Debug for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| write!(f, "\"{}\"", text.escape_ascii()))
    }
}

#[inline]
fn plain_decimal(text: &[u8]) -> Option<u64> {
    match text {
        [b'1'..=b'9', ..] if text.len() <= 20 => digits_value(text),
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

/// A value that can serve as a key: strings, bytes and integers.
pub trait AsKey {
    /// Calls `read` with the key. A callback lets a value spell itself on the stack.
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R;
}

impl AsKey for Key<'_> {
    #[inline(always)]
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
        // The variants are public, so `Bytes` may have been given a plain decimal.
        read(match *self {
            Key::Bytes(text) => Key::new(text),
            number => number,
        })
    }
}

impl<const N: usize> AsKey for [u8; N] {
    #[inline(always)]
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
        read(Key::new(self))
    }
}

macro_rules! text_keys {
    ($($text:ty),*) => {$(
        impl AsKey for $text {
            #[inline(always)]
            fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
                read(Key::new(self.as_ref()))
            }
        }
    )*};
}
text_keys!(str, String, [u8], Vec<u8>);

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl AsKey for $integer {
            #[inline(always)]
            fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
                match u64::try_from(*self).ok() {
                    Some(number) => read(Key::Int(number)),
                    None => read(Key::Bytes(itoa::Buffer::new().format(*self).as_bytes())),
                }
            }
        }
    )*};
}
integer_keys!(u16, u32, u64, u128, usize, i16, i32, i64, i128, isize);

macro_rules! pointer_keys {
    ($($pointer:ty $(where $bound:ident)?),*) => {$(
        impl<K: AsKey + ?Sized $(+ $bound)?> AsKey for $pointer {
            #[inline(always)]
            fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
                (**self).with_key(read)
            }
        }
    )*};
}
pointer_keys!(&K, Box<K>, std::rc::Rc<K>, std::sync::Arc<K>, Cow<'_, K> where ToOwned);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_an_integer_exactly_when_the_integer_prints_as_it() {
        let digits = b"18446744073709551615000";
        for len in 0..=digits.len() {
            for at in 0..len {
                for byte in 0..=255 {
                    let mut text = digits[..len].to_vec();
                    text[at] = byte;
                    let number = str::from_utf8(&text).ok().and_then(|t| t.parse::<u64>().ok());
                    let number = number.filter(|n| n.to_string().as_bytes() == text);
                    assert_eq!(Key::new(&text), number.map_or(Key::Bytes(&text), Key::Int));
                }
            }
        }
        assert_eq!(Key::new(b""), Key::Bytes(b""));
    }

    #[test]
    fn numbers_are_the_same_keys_as_their_text() {
        7.with_key(|key| assert_eq!(key, Key::new(b"7")));
        (-7).with_key(|key| assert_eq!(key, Key::new(b"-7")));
        Key::Bytes(b"7").with_key(|key| assert_eq!(key, Key::Int(7)));
    }
}
