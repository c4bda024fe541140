//! The pieces of `SCANDUMP` and `LOADCHUNK`.
//!
//! A dump is a header, with iterator 1, and then the layers' bytes. A piece's iterator is 1 more
//! than the offset of its end. Our own encoding of these filters is the same header and bytes in
//! checksummed chunks, whose cursors count alike. So a piece becomes a chunk, and comes in through
//! the one decoder.

use crate::encoding::{self, Allowance, Fields, Kind, Part, Parts, require};
use crate::{Encode, Memory, Result};

/// The most bytes in a piece.
const PIECE_BYTES: usize = 16 << 20;

/// Why a piece has no place in a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPiece {
    /// The header is not one of this kind of filter.
    #[error("the header is damaged, or of another kind of filter")]
    Header,
    /// The piece is empty, or longer than its iterator allows.
    #[error("the piece does not go with its iterator")]
    Iterator,
    /// The piece starts past the last layer.
    #[error("the piece starts outside the filter")]
    Outside,
    /// The piece ends past the layer that it starts in.
    #[error("the piece overruns its layer")]
    Overrun,
}

/// A filter as a header and plain tables, one for each layer.
pub trait Layout: Sized {
    const KIND: Kind;

    /// A header, checked.
    type Header;

    fn write_header(&self, out: &mut Vec<u8>);

    /// Reads all of `fields`.
    fn read_header(fields: &mut Fields<'_>) -> Result<Self::Header>;

    /// The size of each table, none of them 0.
    fn table_sizes(header: &Self::Header) -> impl Iterator<Item = u64>;

    /// Whether the filter has one layer and no keys.
    fn is_new(header: &Self::Header) -> bool;

    /// A filter whose tables are zeroed.
    fn zeroed(header: Self::Header, allowance: &mut Allowance) -> Result<Self>;

    fn tables(&self) -> impl Iterator<Item = &[u8]>;

    /// The bytes must lie within the layer.
    fn write_table(&mut self, layer: usize, offset: usize, bytes: &[u8]);
}

/// A filter that moves in the pieces of RedisBloom's `SCANDUMP` and `LOADCHUNK`.
pub trait Dump: Encode {
    /// The piece that has iterator 1.
    fn header(&self) -> Vec<u8>;

    /// The filter that `header` describes, if it needs no other piece: one that has never grown
    /// and holds no key.
    fn from_header_alone(header: &[u8], memory: &Memory) -> Result<Option<Self>>;

    /// The next piece and its iterator, after the header or the piece that had `iterator`.
    fn piece_after(&self, iterator: u64) -> Option<(u64, &[u8])>;

    /// A piece of the dump that `header` began, as a chunk for a [`Decoder`](encoding::Decoder).
    fn to_chunk(header: &[u8], iterator: u64, piece: &[u8]) -> Result<Vec<u8>, BadPiece>;

    /// Writes a piece over the filter's bytes, as `LOADCHUNK` does to a filter in service.
    fn overwrite(&mut self, iterator: u64, piece: &[u8]) -> Result<(), BadPiece>;
}

impl<T: Layout> Dump for T {
    fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        self.write_header(&mut header);
        header
    }

    fn from_header_alone(header: &[u8], memory: &Memory) -> Result<Option<Self>> {
        let header = T::read_header(&mut Fields::new(header))?;
        T::is_new(&header)
            .then(|| T::zeroed(header, &mut Allowance::new(u64::MAX, memory)))
            .transpose()
    }

    fn piece_after(&self, iterator: u64) -> Option<(u64, &[u8])> {
        let (layer, offset) = locate(sizes(self), iterator.checked_sub(1)?, 0).ok()?;
        let rest = &self.tables().nth(layer)?[offset..];
        let piece = &rest[..rest.len().min(PIECE_BYTES)];
        Some((iterator + piece.len() as u64, piece))
    }

    fn to_chunk(header: &[u8], iterator: u64, piece: &[u8]) -> Result<Vec<u8>, BadPiece> {
        let parsed = T::read_header(&mut Fields::new(header)).map_err(|_| BadPiece::Header)?;
        if iterator == 1 && piece == header {
            return Ok(encoding::frame(T::KIND, Part { cursor: 0, next: Some(1), bytes: header }));
        }
        let start = start_of(iterator, piece)?;
        locate(T::table_sizes(&parsed), start, piece.len())?;
        let more = locate(T::table_sizes(&parsed), iterator - 1, 0).is_ok();
        let part = Part { cursor: start + 1, next: more.then_some(iterator), bytes: piece };
        Ok(encoding::frame(T::KIND, part))
    }

    fn overwrite(&mut self, iterator: u64, piece: &[u8]) -> Result<(), BadPiece> {
        let (layer, offset) = locate(sizes(self), start_of(iterator, piece)?, piece.len())?;
        self.write_table(layer, offset, piece);
        Ok(())
    }
}

fn sizes(filter: &impl Layout) -> impl Iterator<Item = u64> {
    filter.tables().map(|table| table.len() as u64)
}

fn start_of(iterator: u64, piece: &[u8]) -> Result<u64, BadPiece> {
    let start = iterator.checked_sub(1 + piece.len() as u64);
    start.filter(|_| !piece.is_empty()).ok_or(BadPiece::Iterator)
}

/// The layer that holds `len` bytes from `offset`, and their place in it.
fn locate(
    sizes: impl Iterator<Item = u64>,
    mut offset: u64,
    len: usize,
) -> Result<(usize, usize), BadPiece> {
    for (layer, size) in sizes.enumerate() {
        match offset.checked_sub(size) {
            Some(rest) => offset = rest,
            None if len as u64 > size - offset => return Err(BadPiece::Overrun),
            None => return Ok((layer, offset as usize)),
        }
    }
    Err(BadPiece::Outside)
}

impl<T: Layout> Parts for T {
    const KIND: Kind = <T as Layout>::KIND;
    /// The filter so far, and the cursor of the next part.
    type Partial = (T, u64);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            return encoding::write_tables(self.tables(), cursor, out);
        }
        self.write_header(out);
        Ok(Some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        Ok((T::zeroed(T::read_header(head)?, allowance)?, 1))
    }

    fn read_part(
        (filter, next): &mut Self::Partial,
        part: Part<'_>,
        _: &mut Allowance,
    ) -> Result<()> {
        require(part.cursor == *next)?;
        *next += part.bytes.len() as u64;
        require(filter.overwrite(*next, part.bytes).is_ok())
    }

    fn finish((filter, next): Self::Partial) -> Result<Self> {
        require(filter.piece_after(next).is_none()).map(|()| filter)
    }
}
