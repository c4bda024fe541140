//! The frame around each part. All numbers are little-endian.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 6 | `seenit` |
//! | 1 | version |
//! | 1 | kind |
//! | 8 | this part's cursor |
//! | 8 | the next part's cursor, or 0 after the last |
//! | 8 | the part's length |
//! | | the part |
//! | 4 | CRC-32 of all the above |

use std::io::{self, Read, Take};

use super::{Fields, Part, put};
use crate::{Error, Result};

const MAGIC: &[u8; 6] = b"seenit";
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 4;

pub(super) const CUT_OFF: Error = Error::Undecodable("the data is cut off");

/// Which type an encoding holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(u8);

impl Kind {
    /// A Bloom filter, fixed or growing.
    pub const BLOOM: Kind = Kind(1);
    /// A cuckoo filter.
    pub const CUCKOO: Kind = Kind(2);
    /// A top-k list.
    pub const TOP_K: Kind = Kind(3);
    /// An exact set of integers.
    pub const INT_SET: Kind = Kind(4);
    /// An exact set of any keys.
    pub const KEY_SET: Kind = Kind(5);
    /// The head of a filter shared between threads. Its parts follow as encodings of their own.
    pub const SHARED_FILTER: Kind = Kind(7);

    /// A Bloom filter in RedisBloom's layout.
    pub const REDISBLOOM_BLOOM: Kind = Kind(0x20);
    /// A cuckoo filter in RedisBloom's layout.
    pub const REDISBLOOM_CUCKOO: Kind = Kind(0x21);

    /// One of 16 kinds that the library leaves to a host's own types.
    #[doc(hidden)]
    pub const fn hosted(number: u8) -> Kind {
        assert!(number < 16, "a host has 16 kinds");
        Kind(0x30 + number)
    }

    /// A time window over this kind.
    pub const fn windowed(self) -> Kind {
        assert!(self.0 < 0x40, "cursors have no room for a window of windows");
        Kind(self.0 | 0x40)
    }

    /// The bytes that every chunk of this kind starts with.
    pub fn prefix(self) -> [u8; 8] {
        let [a, b, c, d, e, f] = *MAGIC;
        [a, b, c, d, e, f, VERSION, self.0]
    }

    /// The kind of the encoding that starts with `bytes`, of which 8 are enough.
    pub fn of(bytes: &[u8]) -> Result<Kind> {
        match bytes.strip_prefix(MAGIC) {
            Some(&[VERSION, kind, ..]) => Ok(Kind(kind)),
            Some([_, _, ..]) => Err(Error::Undecodable("it is from a later version, or damaged")),
            Some(_) => Err(CUT_OFF),
            None if MAGIC.starts_with(bytes) => Err(CUT_OFF),
            None => Err(Error::Undecodable("it is not a seenit encoding")),
        }
    }
}

/// Appends a chunk around the part that `write_part` appends.
pub fn write(
    kind: Kind,
    cursor: u64,
    out: &mut Vec<u8>,
    write_part: impl FnOnce(&mut Vec<u8>) -> Result<Option<u64>>,
) -> Result<Option<u64>> {
    let start = out.len();
    out.extend(kind.prefix());
    put(out, [cursor, 0, 0]);
    let next = write_part(out).inspect_err(|_| out.truncate(start))?;
    let len = (out.len() - start - HEADER_BYTES) as u64;
    out[start + 16..][..8].copy_from_slice(&next.unwrap_or(0).to_le_bytes());
    out[start + 24..][..8].copy_from_slice(&len.to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    Ok(next)
}

/// The chunk around a part that is at hand.
pub fn frame(kind: Kind, part: Part<'_>) -> Vec<u8> {
    let mut chunk = Vec::with_capacity(HEADER_BYTES + part.bytes.len() + CHECKSUM_BYTES);
    let written = write(kind, part.cursor, &mut chunk, |out| {
        out.extend_from_slice(part.bytes);
        Ok(part.next)
    });
    written.expect("copying can't fail");
    chunk
}

/// The length of the chunk that starts with `bytes`, as its header claims.
fn claimed_len(bytes: &[u8]) -> Result<u64> {
    Kind::of(bytes)?;
    let [_, _, _, len] = Fields::new(bytes).words().map_err(|_| CUT_OFF)?;
    Ok(len.saturating_add((HEADER_BYTES + CHECKSUM_BYTES) as u64))
}

/// Replaces `chunk` with the next one of a stream, unchecked. An [`Error`] is wrapped in the I/O error.
pub fn read(reader: &mut Take<impl Read>, chunk: &mut Vec<u8>) -> io::Result<()> {
    chunk.clear();
    reader.by_ref().take(HEADER_BYTES as u64).read_to_end(chunk)?;
    let rest = claimed_len(chunk).map_err(Error::into_io)? - HEADER_BYTES as u64;
    if rest > reader.limit() {
        return Err(CUT_OFF.into_io());
    }
    // The buffer grows with the bytes that really come, not with what the header claims.
    reader.by_ref().take(rest).read_to_end(chunk).map(drop)
}

/// Checks the chunk at the front of `bytes` and moves past it.
pub fn take<'a>(bytes: &mut &'a [u8], kind: Kind) -> Result<Part<'a>> {
    let len = usize::try_from(claimed_len(bytes)?).map_err(|_| CUT_OFF)?;
    let chunk = bytes.split_off(..len).ok_or(CUT_OFF)?;
    let (covered, checksum) = chunk.split_at(len - CHECKSUM_BYTES);
    if crc32fast::hash(covered).to_le_bytes() != checksum {
        return Err(Error::Undecodable("the data is damaged: a checksum does not match"));
    }
    if Kind::of(chunk)? != kind {
        return Err(Error::Undecodable("it holds another kind of structure"));
    }
    let [_, cursor, next, _] = Fields::new(chunk).words()?;
    Ok(Part { cursor, next: (next != 0).then_some(next), bytes: &covered[HEADER_BYTES..] })
}
