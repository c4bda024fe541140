//! How another tool turned its keys into the bytes that it hashed.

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
}
