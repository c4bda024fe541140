//! What a key is.

use std::borrow::Cow;
use std::fmt;

use crate::decimal::plain_decimal;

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

/// A value that can serve as a key: strings, bytes and integers.
pub trait AsKey {
    /// Calls `read` with the key. A callback lets a value spell itself on the stack.
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R;

    /// Starts loading the key's text, if that lies elsewhere.
    #[doc(hidden)]
    #[inline(always)]
    fn prefetch_text(&self) {}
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

            #[inline(always)]
            fn prefetch_text(&self) {
                // Even a short text can straddle two cache lines.
                crate::cpu::prefetch(self.as_ptr());
                crate::cpu::prefetch(self.as_ptr().wrapping_add(self.len()).wrapping_sub(1));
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

            #[inline(always)]
            fn prefetch_text(&self) {
                (**self).prefetch_text();
            }
        }
    )*};
}
pointer_keys!(&K, Box<K>, std::rc::Rc<K>, std::sync::Arc<K>, Cow<'_, K> where ToOwned);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_the_same_keys_as_their_text() {
        7.with_key(|key| assert_eq!(key, Key::new(b"7")));
        (-7).with_key(|key| assert_eq!(key, Key::new(b"-7")));
        Key::Bytes(b"7").with_key(|key| assert_eq!(key, Key::Int(7)));
    }
}
