//! The names of other tools' formats, as in `guava:utf8`.

use std::fmt;
use std::str::FromStr;

use super::KeyEncoding::{self, *};
use super::Scheme;
use crate::{Error, Result};

/// Another tool's way to store a set. It parses from `FORMAT[:KEYS]`, and shows as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `guava`: a Guava `BloomFilter`.
    Guava(KeyEncoding),
    /// `go-bloom`: a filter of Go's `bits-and-blooms/bloom`.
    GoBloom(KeyEncoding),
    /// `redisson`: a Redisson `RBloomFilter`.
    Redisson(KeyEncoding),
    /// `roaring`: a portable Roaring bitmap of 32-bit integers.
    Roaring,
    /// `roaring64`: a portable Roaring bitmap of 64-bit integers.
    Roaring64,
    /// `bitset`: `java.util.BitSet.toByteArray()`.
    BitSet,
    /// `bitset-longs`: `BitSet.toLongArray()`, each word big-endian as `writeLong` leaves it.
    BitSetLongs,
    /// `redis-bitmap`: a Redis string that `SETBIT` wrote.
    RedisBitmap,
}

/// Every format, with what the tool's own users call its keys.
const FORMATS: &[(Format, &str)] = &[
    (Format::Guava(Utf8), "stringFunnel(UTF_8)"),
    (Format::Guava(Utf16Le), "unencodedCharsFunnel"),
    (Format::Guava(I64Le), "longFunnel"),
    (Format::Guava(I32Le), "integerFunnel"),
    (Format::Guava(Raw), "byteArrayFunnel"),
    (Format::GoBloom(Utf8), "string"),
    (Format::GoBloom(Raw), "[]byte"),
    (Format::GoBloom(I64Be), "big-endian int64"),
    (Format::GoBloom(U64Be), "big-endian uint64"),
    (Format::GoBloom(U32Be), "big-endian uint32"),
    (Format::GoBloom(I64Le), "little-endian int64"),
    (Format::GoBloom(I32Le), "little-endian int32"),
    (Format::Redisson(Kryo5), "default codec, String that is no number"),
    (Format::Redisson(Kryo5String), "default codec, any String"),
    (Format::Redisson(Kryo5Long), "default codec, Long"),
    (Format::Redisson(Kryo5Int), "default codec, Integer"),
    (Format::Redisson(Utf8), "StringCodec"),
    (Format::Redisson(Decimal), "StringCodec, Long"),
    (Format::Redisson(Raw), "ByteArrayCodec"),
    (Format::Roaring, ""),
    (Format::Roaring64, ""),
    (Format::BitSet, ""),
    (Format::BitSetLongs, ""),
    (Format::RedisBitmap, ""),
];

impl Format {
    /// Its name, without the key encoding.
    pub fn name(self) -> &'static str {
        match self {
            Self::Guava(_) => "guava",
            Self::GoBloom(_) => "go-bloom",
            Self::Redisson(_) => "redisson",
            Self::Roaring => "roaring",
            Self::Roaring64 => "roaring64",
            Self::BitSet => "bitset",
            Self::BitSetLongs => "bitset-longs",
            Self::RedisBitmap => "redis-bitmap",
        }
    }

    /// A filter's key encoding. An exact set of integers has none.
    pub fn keys(self) -> Option<KeyEncoding> {
        self.filter().ok().map(|(_, keys)| keys)
    }

    /// The scheme of a new filter in this format, and its key encoding.
    ///
    /// # Errors
    ///
    /// [`Error::BadArgument`] if the format is an exact set's.
    pub fn filter(self) -> Result<(Scheme, KeyEncoding)> {
        match self {
            Self::Guava(keys) => Ok((Scheme::Guava, keys)),
            Self::GoBloom(keys) => Ok((Scheme::GoBloom, keys)),
            Self::Redisson(keys) => Ok((Scheme::Redisson, keys)),
            _ => Err(Error::BadArgument("the format is that of an exact set, not of a filter")),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.keys().map_or(Ok(()), |keys| write!(f, ":{}", keys.name()))
    }
}

/// Text that names no [`Format`]. It shows as a message that lists the choices.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownFormat(String);

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(text: &str) -> Result<Self, UnknownFormat> {
        let text = text.trim().to_ascii_lowercase();
        let (name, keys) = text.split_once(':').unwrap_or((&text, ""));
        let named = || FORMATS.iter().filter(|(format, _)| format.name() == name);
        // "utf-8" and "utf8" are one name.
        let is_wanted = |format: &Format| {
            format.keys().map_or("", KeyEncoding::name).replace('-', "") == keys.replace('-', "")
        };
        if let Some(&(format, _)) = named().find(|(format, _)| is_wanted(format)) {
            return Ok(format);
        }
        Err(UnknownFormat(match named().next() {
            None => {
                let mut names: Vec<_> = FORMATS.iter().map(|(format, _)| format.name()).collect();
                names.dedup();
                format!("the formats are {}", names.join(", "))
            }
            Some((format, _)) if format.keys().is_none() => {
                format!("{name} holds integers, and takes no key encoding")
            }
            Some(_) => {
                let choices: Vec<_> =
                    named().map(|(format, meaning)| format!("{format} ({meaning})")).collect();
                format!(
                    "a {name} filter doesn't record how its keys became bytes, and with a wrong \
                     guess its members would test absent; choose from {}",
                    choices.join(", ")
                )
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_back_and_no_key_encoding_is_guessed() {
        for (format, _) in FORMATS {
            assert_eq!(format.to_string().parse(), Ok(*format));
        }
        assert_eq!("Guava:UTF-8".parse(), Ok(Format::Guava(Utf8)));
        let refusal = |text: &str| text.parse::<Format>().unwrap_err().to_string();
        assert!(refusal("guava").contains("guava:i64le (longFunnel)"));
        assert!(refusal("guava:kryo5").contains("guava:utf8"));
        assert!(refusal("roaring:utf8").contains("no key encoding"));
        assert!(refusal("hutool").contains("guava, go-bloom, redisson, roaring, roaring64"));
    }
}
