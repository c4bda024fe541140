//! The stored form of sets and filters: stable, versioned and checksummed.
//!
//! An encoding is a run of *chunks*, each checked on its own. Joined, they make a file
//! ([`Encode::to_bytes`], [`Encode::write_to`]); apart, they can be sent one at a time
//! ([`Encode::write_chunk`]). Every way back in goes through [`Decoder`].
//!
//! ```
//! use seenit::{Bloom, Encode};
//!
//! let mut filter = Bloom::new(1000, 0.01)?;
//! filter.insert("apple")?;
//! let copy = Bloom::from_bytes(&filter.to_bytes())?;
//! assert!(copy.may_contain("apple"));
//! # Ok::<(), seenit::Error>(())
//! ```

mod chunk;
mod decoder;
mod packed;
mod parts;
#[cfg(feature = "serde")]
mod serde_support;

use std::io::{self, Read, Write};

pub use chunk::Kind;
#[doc(hidden)]
pub use chunk::{frame, read as read_chunk, take as take_chunk, write as put_chunk};
pub use decoder::Decoder;
pub(crate) use decoder::read_whole_head;
#[doc(hidden)]
pub use packed::{pack_key, unpack_keys};
#[doc(hidden)]
pub use parts::{Allowance, Fields, PART_BYTES, Part, put, put_varint, require};
pub(crate) use parts::{Filled, NO_SUCH_PART, read_tables, write_tables};

use crate::{Memory, Result};

/// How one type divides into the parts that chunks carry. Callers want [`Encode`].
///
/// A part is named by a *cursor*. The head is part 0, and each part gives the cursor of the next.
/// Cursors rise, and stay below 2^56 so that a wrapper can use the bits above.
#[doc(hidden)]
pub trait Parts: Sized {
    /// The tag that tells this type's encoding from the others.
    const KIND: Kind;

    /// A value whose parts have not all come.
    type Partial;

    /// Appends the part at `cursor`, of about [`PART_BYTES`] at most, and returns the next cursor.
    /// A cursor that names no part is an error.
    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>>;

    /// Starts a value from its head, all of which must be read.
    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial>;

    /// Takes a later part. The decoder has checked its checksum and its place in the order.
    fn read_part(
        partial: &mut Self::Partial,
        part: Part<'_>,
        allowance: &mut Allowance,
    ) -> Result<()>;

    /// Checks the whole, after the last part.
    fn finish(partial: Self::Partial) -> Result<Self>;
}

/// Turns a structure into bytes and back. Later versions read what earlier ones wrote.
pub trait Encode: Parts {
    /// Appends the chunk at `cursor` and returns the cursor of the next, or `None` after the last.
    ///
    /// Start at 0. The structure must not change between the first chunk and the last. A cursor
    /// that names no chunk is an error, and appends nothing.
    fn write_chunk(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        chunk::write(Self::KIND, cursor, out, |out| self.write_part(cursor, out))
    }

    /// Calls `take` with each chunk in order, until it fails.
    fn for_each_chunk<E>(&self, mut take: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let (mut next, mut chunk) = (Some(0), Vec::new());
        while let Some(cursor) = next {
            chunk.clear();
            next = self.write_chunk(cursor, &mut chunk).expect("each part names a real one");
            take(&chunk)?;
        }
        Ok(())
    }

    /// Writes the whole encoding.
    fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        self.for_each_chunk(|chunk| writer.write_all(chunk))
    }

    /// The whole encoding.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("writing to a vector can't fail");
        bytes
    }

    /// Decodes into the default memory.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_in(bytes, &Memory::default())
    }

    /// Decodes into `memory`. Damage anywhere is found before anything is allocated.
    fn from_bytes_in(bytes: &[u8], memory: &Memory) -> Result<Self> {
        decoder::from_bytes(bytes, memory)
    }

    /// Decodes from a stream of at most `len` bytes, and reads no further than the encoding's end.
    ///
    /// An [`Error`](crate::Error) is wrapped in the I/O error.
    fn read_from(reader: impl Read, len: u64, memory: &Memory) -> io::Result<Self> {
        decoder::from_reader(reader, len, memory)
    }
}

impl<T: Parts> Encode for T {}
