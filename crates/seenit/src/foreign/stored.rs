//! Reading and writing a classic filter as its tool does.

use std::io::{self, ErrorKind, Read, Write};

use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use base64::read::DecoderReader;
use base64::write::EncoderWriter;
use jiter::{Jiter, JiterError, JiterErrorType, NumberInt};

use super::classic::count_ones;
use super::framing::Wrapper;
use super::{BitOrder, ClassicBloom, Format, GoForm, Header, KeyEncoding, Scheme, Shape};
use crate::memory::Buffer;
use crate::{Error, Memory, Result, without_mark};

/// Bits are rearranged in pieces that stay in the cache.
const PIECE: usize = 64 << 10;

const NOT_BASE64: Error = Error::Undecodable("the JSON field b is not a bit set in base64");

impl ClassicBloom {
    /// Reads what Guava's `writeTo` wrote, or any [`GoForm`] of a Go filter.
    ///
    /// # Errors
    ///
    /// Unless the bytes are one whole filter of this format, and there is memory for it.
    pub fn from_bytes(format: Format, bytes: &[u8]) -> Result<Self> {
        let filter = Self::read_from(format, bytes, bytes.len() as u64, &Memory::default());
        filter.map_err(|error| error.downcast().unwrap_or(NOT_BASE64))
    }

    /// The same from a reader that has `len` bytes. A header that claims more is refused before
    /// anything is allocated.
    ///
    /// # Errors
    ///
    /// The reader's, or an [`Error`] within one of the kind `InvalidData` or `OutOfMemory`.
    pub fn read_from(
        format: Format,
        mut reader: impl Read,
        len: u64,
        memory: &Memory,
    ) -> io::Result<Self> {
        let (_, keys) = format.filter().map_err(Error::into_io)?;
        let start = &mut [0; Header::BYTES][..len.min(Header::BYTES as u64) as usize];
        reader.read_exact(start)?;
        match Header::parse(format, start, len).map_err(Error::into_io)? {
            Some(header) => {
                let words = &mut start[header.offset as usize..].chain(reader);
                Self::read_words(header, keys, words, memory)
            }
            None => {
                let len = len.try_into().unwrap_or(usize::MAX);
                let mut text = Buffer::zeroed(len, memory).map_err(Error::into_io)?;
                start.chain(reader).read_exact(&mut text)?;
                Self::read_json(without_mark(&text), keys, memory)
            }
        }
    }

    /// A Redisson filter, from its shape and the value of its Redis string.
    ///
    /// # Errors
    ///
    /// If the string is longer than the shape allows, or there is no memory.
    pub fn from_redis_string(
        shape: Shape,
        keys: KeyEncoding,
        string: &[u8],
        memory: &Memory,
    ) -> Result<Self> {
        let mut filter = Self::with_shape(shape, keys, memory)?;
        filter.write_bytes(0, string)?;
        BitOrder::HighFirst.rearrange(&mut filter.bytes[..string.len()]);
        Ok(filter)
    }

    fn read_words(
        Header { shape, framing, .. }: Header,
        keys: KeyEncoding,
        reader: &mut dyn Read,
        memory: &Memory,
    ) -> io::Result<Self> {
        let (len, order, bits) = (framing.stored_bytes(), framing.order, framing.stored_bits);
        let mut filter = Self::framed(shape, keys, framing, memory).map_err(Error::into_io)?;
        for piece in filter.bytes[..len as usize].chunks_mut(PIECE) {
            reader.read_exact(piece)?;
            order.rearrange(piece);
            filter.ones += count_ones(piece);
        }
        // Go takes the rest of the last word to be clear.
        if let Some(last) = filter.bytes[..len as usize].last_chunk_mut().filter(|_| bits % 64 > 0)
        {
            let word = u64::from_le_bytes(*last);
            filter.ones -= u64::from((word >> (bits % 64)).count_ones());
            *last = (word & !(u64::MAX << (bits % 64))).to_le_bytes();
        }
        Ok(filter)
    }

    fn read_json(text: &[u8], keys: KeyEncoding, memory: &Memory) -> io::Result<Self> {
        // The parser copies a string that has escapes.
        let copied = memchr::memchr(b'\\', text).map_or(0, |_| 2 * text.len());
        let _room = Buffer::<u8>::zeroed(copied, memory).map_err(Error::into_io)?;
        let fields = json_fields(text).map_err(|error| match error.error_type {
            JiterErrorType::WrongType { .. } => {
                "in its JSON, m and k must be plain whole numbers and b a string"
            }
            JiterErrorType::JsonError(_) => "its JSON is malformed or cut off",
        });
        let fields =
            fields.and_then(|found| found.ok_or("its JSON must have just the fields m, k and b"));
        let (bits, hashes, bit_set) = fields.map_err(|why| Error::Undecodable(why).into_io())?;
        let mut parser = Jiter::new(bit_set);
        let base64 = parser.next_str().map_err(|_| NOT_BASE64.into_io())?.as_bytes();
        let is_url_safe = memchr::memchr2(b'+', b'/', base64).is_none();
        let mut decoder =
            DecoderReader::new(base64, if is_url_safe { &URL_SAFE } else { &STANDARD });
        let mut length = [0; 8];
        decoder.read_exact(&mut length).map_err(|_| NOT_BASE64.into_io())?;
        let len =
            base64.iter().rposition(|&digit| digit != b'=').map_or(0, |last| last + 1) * 3 / 4;
        let mut header =
            Header::go_bit_set(bits, hashes, length, len as u64).map_err(Error::into_io)?;
        header.framing.wrapper = Wrapper::Json { is_url_safe };
        Self::read_words(header, keys, &mut decoder, memory).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => error,
            _ => NOT_BASE64.into_io(),
        })
    }

    /// Makes a Go filter be written in this form, and not in the one it came in.
    pub fn set_go_form(&mut self, form: GoForm) {
        if form != self.framing.wrapper.form() {
            self.framing.wrapper = form.into();
        }
    }

    /// Writes the very bytes that the tool would: a Guava or Go filter in the form it came in,
    /// Redisson's Redis string, or the bits of a RedisBloom layer.
    ///
    /// # Errors
    ///
    /// The writer's.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        let last = self.bytes.iter().rposition(|&byte| byte != 0);
        let used = last.map_or(0, |at| 8 * at as u64 + 1 + u64::from(self.bytes[at].ilog2()));
        let bits = self.framing.stored_bits.max(used);
        let (shape, len) = (&self.shape, bits.div_ceil(64) * 8);
        match (shape.scheme(), &self.framing.wrapper) {
            (Scheme::Redisson, _) => self.write_bits(used.div_ceil(8), &mut writer),
            (Scheme::RedisBloom | Scheme::RedisBloom32, _) => self.write_bits(len, &mut writer),
            (Scheme::GoBloom, &Wrapper::Json { is_url_safe }) => {
                write!(writer, r#"{{"m":{},"k":{},"b":""#, shape.bits(), shape.hashes())?;
                let mut encoder =
                    EncoderWriter::new(writer, if is_url_safe { &URL_SAFE } else { &STANDARD });
                encoder.write_all(&self.framing.length_word(bits))?;
                self.write_bits(len, &mut encoder)?;
                encoder.finish()?.write_all(b"\"}")
            }
            _ => {
                writer.write_all(&self.framing.header(shape, bits))?;
                self.write_bits(len, &mut writer)
            }
        }
    }

    /// What [`write_to`](Self::write_to) writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("a vector takes any bytes");
        bytes
    }

    fn write_bits(&self, len: u64, writer: &mut dyn Write) -> io::Result<()> {
        let mut copy = Vec::new();
        for piece in self.bytes[..len as usize].chunks(PIECE) {
            piece.clone_into(&mut copy);
            self.framing.order.rearrange(&mut copy);
            writer.write_all(&copy)?;
        }
        Ok(())
    }
}

/// The numbers m and k, and the text of the string b.
type JsonFields<'a> = (u64, u64, &'a [u8]);

fn json_fields(text: &[u8]) -> Result<Option<JsonFields<'_>>, JiterError> {
    let (mut parser, mut bits, mut hashes, mut bit_set) = (Jiter::new(text), None, None, None);
    let mut name = parser.next_object()?;
    while let Some(field) = name {
        // Rewriting the file would lose any other field.
        let number = match field {
            "m" => Some(&mut bits),
            "k" => Some(&mut hashes),
            "b" => None,
            _ => return Ok(None),
        };
        if let Some(number) = number {
            let NumberInt::Int(value) = parser.next_int()?;
            *number = u64::try_from(value).ok();
        } else {
            let start = parser.current_index();
            parser.next_bytes()?;
            bit_set = Some(&text[start..parser.current_index()]);
        }
        name = parser.next_key()?;
    }
    parser.finish()?;
    Ok(bits.zip(hashes).zip(bit_set).map(|((bits, hashes), bit_set)| (bits, hashes, bit_set)))
}
