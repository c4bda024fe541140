//! A value that is arriving through `LOADCHUNK`.
//!
//! The chunks are kept as they came and decoded after the last, so that a half-loaded key can be
//! saved and replicated like any other.

use seenit::encoding::{self, Kind};
use seenit::memory::Buffer;
use seenit::{Error, Result};

use super::{Family, Value, stored};
use crate::server;

pub struct Loading {
    pub kind: Kind,
    family: Family,
    chunks: Vec<Buffer<u8>>,
    /// The cursor that the next chunk must have.
    next: u64,
    /// The runs of chunks that have not ended yet.
    runs_left: usize,
}

impl Loading {
    pub fn new(kind: Kind) -> Result<Self> {
        let (family, runs_left) = stored::layout(kind)?;
        Ok(Self { kind, family, chunks: Vec::new(), next: 0, runs_left })
    }

    /// Takes one or more whole chunks: all of them or, on an error, none.
    pub fn push(&mut self, mut data: &[u8]) -> Result<()> {
        let (mut next, mut runs_left, mut chunks) = (self.next, self.runs_left, Vec::new());
        while chunks.is_empty() || !data.is_empty() {
            let (rest, is_first) = (data, self.chunks.is_empty() && chunks.is_empty());
            let kind = if is_first { self.kind } else { Kind::of(data)? };
            let part = encoding::take_chunk(&mut data, kind)?;
            if runs_left == 0 || part.cursor != next {
                return Err(Error::Undecodable("a chunk is missing, repeated or out of order"));
            }
            next = part.next.unwrap_or(0);
            runs_left -= usize::from(next == 0);
            let mut chunk = Buffer::zeroed(rest.len() - data.len(), server::memory())?;
            chunk.copy_from_slice(&rest[..rest.len() - data.len()]);
            chunks.push(chunk);
        }
        (self.next, self.runs_left) = (next, runs_left);
        self.chunks.append(&mut chunks);
        Ok(())
    }

    /// What the first chunk holds.
    pub fn head(&self) -> Option<&[u8]> {
        let mut first = self.chunks().next()?;
        encoding::take_chunk(&mut first, self.kind).ok().map(|part| part.bytes)
    }

    pub fn is_whole(&self) -> bool {
        self.runs_left == 0
    }

    /// Decodes the value, freeing the chunks as it goes. Either way, `self` is left as new.
    pub fn finish(&mut self) -> Result<Value> {
        let whole = std::mem::replace(self, Self::new(self.kind)?);
        let len: usize = whole.chunks().map(<[u8]>::len).sum();
        // The tables replace the chunks, and are counted before their pages are touched.
        server::with_credit(whole.memory_bytes(), || {
            stored::read(whole.chunks.into_iter(), len as u64)
        })
    }

    pub fn family(&self) -> Family {
        self.family
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &**chunk)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.chunks.iter().map(Buffer::bytes).sum()
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        let chunks = self.chunks.iter().map(Buffer::try_clone).collect::<Result<_>>()?;
        Ok(Self { chunks, ..*self })
    }
}
