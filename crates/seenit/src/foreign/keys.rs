//! How another tool turned its keys into the bytes that it hashed.

use std::str::FromStr;

use super::hash::is_ascii;
use crate::{AsKey, Error, Key, Result};

/// The bytes that stand for a key. No stored filter records this, and with the wrong one its
/// members test absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyEncoding {
    /// Text as UTF-8: Guava's `stringFunnel(UTF_8)`, a Go string, Redisson's `StringCodec`.
    Utf8,
    /// Any bytes, unchanged: `byteArrayFunnel`, a Go slice, `ByteArrayCodec`.
    Raw,
    /// Text as UTF-16 code units, little-endian: `unencodedCharsFunnel`.
    Utf16Le,
    /// Eight bytes, signed, little-endian: `longFunnel`.
    I64Le,
    /// Four bytes, signed, little-endian: `integerFunnel`.
    I32Le,
    /// Eight bytes, signed, big-endian.
    I64Be,
    /// Eight bytes, unsigned, big-endian: Go's `binary.BigEndian.PutUint64`.
    U64Be,
    /// Four bytes, unsigned, big-endian: Go's `binary.BigEndian.PutUint32`.
    U32Be,
    /// A Java `Long` as decimal text: `StringCodec`.
    Decimal,
    /// A `String` under Redisson's default codec. A key that could as well be a `Long` is refused.
    Kryo5,
    /// A `String` under Redisson's default codec, even if it is all digits.
    Kryo5String,
    /// A `Long` under Redisson's default codec.
    Kryo5Long,
    /// An `Integer` under Redisson's default codec.
    Kryo5Int,
}

impl KeyEncoding {
    /// Its name in `FORMAT:KEYS`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "utf8",
            Self::Raw => "raw",
            Self::Utf16Le => "utf16le",
            Self::I64Le => "i64le",
            Self::I32Le => "i32le",
            Self::I64Be => "i64be",
            Self::U64Be => "u64be",
            Self::U32Be => "u32be",
            Self::Decimal => "decimal",
            Self::Kryo5 => "kryo5",
            Self::Kryo5String => "kryo5-string",
            Self::Kryo5Long => "kryo5-long",
            Self::Kryo5Int => "kryo5-int",
        }
    }

    /// Puts the bytes that stand for a key in place of those in `bytes`.
    ///
    /// # Errors
    ///
    /// [`Error::BadArgument`] if the tool could never have been given this key, such as a word
    /// where it takes numbers.
    pub fn encode(self, key: impl AsKey, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
        key.with_key(|key| self.append(key, bytes))
    }

    /// Calls `read` with the bytes that stand for a key. The commonest are not copied to `spare`.
    #[inline(always)]
    pub(super) fn with_bytes<R>(
        self,
        key: &impl AsKey,
        spare: &mut Vec<u8>,
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<R> {
        key.with_key(
            #[inline(always)]
            |key| {
                let (mut digits, word);
                Ok(read(match (self, key) {
                    (Self::Raw | Self::Utf8, Key::Int(number)) => {
                        digits = itoa::Buffer::new();
                        digits.format(number).as_bytes()
                    }
                    (Self::I64Le, Key::Int(number)) if i64::try_from(number).is_ok() => {
                        word = number.to_le_bytes();
                        &word
                    }
                    (Self::Raw, Key::Bytes(text)) => text,
                    (Self::Utf8, Key::Bytes(text)) if is_ascii(text) => text,
                    _ => {
                        spare.clear();
                        self.append(key, spare)?;
                        spare
                    }
                }))
            },
        )
    }

    fn append(self, key: Key, bytes: &mut Vec<u8>) -> Result<()> {
        let long = || number::<i64>(key, "keys must be plain whole numbers from -2^63 to 2^63-1");
        let int = || number::<i32>(key, "keys must be plain whole numbers from -2^31 to 2^31-1");
        let zigzag = |number: i64| (number << 1 ^ number >> 63) as u64;
        match self {
            Self::Raw => key.with_text(|text| bytes.extend_from_slice(text)),
            Self::Utf8 => with_str(key, |text| bytes.extend_from_slice(text.as_bytes()))?,
            Self::Utf16Le => {
                with_str(key, |text| bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)))?;
            }
            Self::I64Le => bytes.extend(long()?.to_le_bytes()),
            Self::I32Le => bytes.extend(int()?.to_le_bytes()),
            Self::I64Be => bytes.extend(long()?.to_be_bytes()),
            Self::U64Be => {
                let why = "keys must be plain whole numbers from 0 to 2^64-1";
                bytes.extend(number::<u64>(key, why)?.to_be_bytes());
            }
            Self::U32Be => {
                let why = "keys must be plain whole numbers from 0 to 2^32-1";
                bytes.extend(number::<u32>(key, why)?.to_be_bytes());
            }
            Self::Decimal => {
                bytes.extend_from_slice(itoa::Buffer::new().format(long()?).as_bytes())
            }
            Self::Kryo5 if long().is_ok() => {
                return Err(Error::BadArgument(
                    "Kryo gives a number other bytes as a String, a Long and an Integer; say \
                     which with kryo5-string, kryo5-long or kryo5-int",
                ));
            }
            Self::Kryo5 | Self::Kryo5String => with_str(key, |text| kryo_string(text, bytes))?,
            Self::Kryo5Long => {
                bytes.push(9);
                kryo_varint(zigzag(long()?), bytes);
            }
            Self::Kryo5Int => {
                bytes.push(2);
                kryo_varint(zigzag(int()?.into()), bytes);
            }
        }
        Ok(())
    }
}

fn with_str(key: Key, read: impl FnOnce(&str)) -> Result<()> {
    let read = key.with_text(|text| str::from_utf8(text).map(read));
    read.map_err(|_| Error::BadArgument("keys must be UTF-8"))
}

/// `007` and `+7` are other keys than `7`, so they don't count as numbers.
fn number<N: FromStr + TryFrom<u64>>(key: Key, why: &'static str) -> Result<N> {
    let number = match key {
        Key::Int(number) => number.try_into().ok(),
        Key::Bytes(text @ [b'-', b'1'..=b'9', ..]) => {
            str::from_utf8(text).ok().and_then(|text| text.parse().ok())
        }
        Key::Bytes(_) => None,
    };
    number.ok_or(Error::BadArgument(why))
}

/// Groups of seven bits, but a ninth byte has eight.
fn kryo_varint(mut number: u64, bytes: &mut Vec<u8>) {
    for _ in 0..8 {
        if number < 0x80 {
            break;
        }
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn kryo_string(text: &str, bytes: &mut Vec<u8>) {
    bytes.push(3);
    if let (2..=32, [start @ .., last]) = (text.len(), text.as_bytes())
        && text.is_ascii()
    {
        bytes.extend_from_slice(start);
        return bytes.push(last | 0x80);
    }
    let length = text.encode_utf16().count() as u64 + 1;
    bytes.push(0x80 | u8::from(length >= 64) << 6 | (length % 64) as u8);
    if length >= 64 {
        kryo_varint(length >> 6, bytes);
    }
    // Each half of a surrogate pair is spelled as if it were a character.
    for unit in text.encode_utf16() {
        let six_bits = |shift: u32| 0x80 | (unit >> shift) as u8 & 0x3f;
        match unit {
            ..0x80 => bytes.push(unit as u8),
            0x80..0x800 => bytes.extend([0xc0 | (unit >> 6) as u8, six_bits(0)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
        }
    }
}
