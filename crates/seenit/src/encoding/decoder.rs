//! The one door for bytes from outside.

use std::io::{self, Read};
use std::{fmt, mem};

use super::chunk::{self, CUT_OFF};
use super::{Allowance, Fields, Part, Parts, require};
use crate::{Error, Memory, Result};

const OUT_OF_ORDER: Error = Error::Undecodable("a chunk is missing, repeated or out of order");

/// Rebuilds a structure from its chunks, as they arrive.
///
/// The structure comes out only when it is whole, so a half-loaded one never answers a query.
pub struct Decoder<T: Parts> {
    state: State<T::Partial>,
    allowance: Allowance,
}

enum State<P> {
    Fresh,
    Loading { partial: P, next: u64 },
    Ended,
}

impl<T: Parts> Decoder<T> {
    /// A decoder for an encoding of at most `len` bytes.
    ///
    /// A head that claims more is refused before anything is allocated. Where the length isn't
    /// known, pass `u64::MAX` and let `memory` set the limit.
    pub fn new(len: u64, memory: &Memory) -> Self {
        Self { state: State::Fresh, allowance: Allowance::new(len, memory) }
    }

    /// Takes the next chunk. After the last, returns the structure.
    ///
    /// A chunk that is damaged or out of order changes nothing, and the right one may follow.
    /// After any other error the decoder refuses everything.
    pub fn push(&mut self, mut chunk: &[u8]) -> Result<Option<T>> {
        let part = chunk::take(&mut chunk, T::KIND)?;
        if !chunk.is_empty() {
            return Err(Error::Undecodable("there are stray bytes after a chunk"));
        }
        self.push_part(part)
    }

    /// The cursor of the chunk that must come next, or `None` if the decoder takes no more.
    pub fn next_cursor(&self) -> Option<u64> {
        match self.state {
            State::Fresh => Some(0),
            State::Loading { next, .. } => Some(next),
            State::Ended => None,
        }
    }

    fn push_part(&mut self, part: Part<'_>) -> Result<Option<T>> {
        if self.next_cursor() != Some(part.cursor) {
            return Err(OUT_OF_ORDER);
        }
        let partial = match mem::replace(&mut self.state, State::Ended) {
            State::Loading { mut partial, .. } => {
                T::read_part(&mut partial, part, &mut self.allowance)?;
                partial
            }
            _ => read_whole_head::<T>(part.bytes, &mut self.allowance)?,
        };
        let Some(next) = part.next else { return T::finish(partial).map(Some) };
        require(next > part.cursor)?;
        self.state = State::Loading { partial, next };
        Ok(None)
    }
}

impl<T: Parts> fmt::Debug for Decoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("next_cursor", &self.next_cursor()).finish_non_exhaustive()
    }
}

pub(crate) fn read_whole_head<T: Parts>(
    head: &[u8],
    allowance: &mut Allowance,
) -> Result<T::Partial> {
    let mut fields = Fields::new(head);
    let partial = T::read_head(&mut fields, allowance)?;
    require(fields.is_empty())?;
    Ok(partial)
}

pub(super) fn from_bytes<T: Parts>(mut bytes: &[u8], memory: &Memory) -> Result<T> {
    let mut decoder = Decoder::new(bytes.len() as u64, memory);
    let mut parts = vec![chunk::take(&mut bytes, T::KIND)?];
    while parts.last().is_some_and(|part| part.next.is_some()) {
        parts.push(chunk::take(&mut bytes, T::KIND)?);
    }
    if !bytes.is_empty() {
        return Err(Error::Undecodable("there are stray bytes after the end"));
    }
    parts.into_iter().try_fold(None, |_, part| decoder.push_part(part))?.ok_or(CUT_OFF)
}

pub(super) fn from_reader<T: Parts>(reader: impl Read, len: u64, memory: &Memory) -> io::Result<T> {
    let (mut reader, mut decoder, mut chunk) =
        (reader.take(len), Decoder::new(len, memory), Vec::new());
    loop {
        chunk::read(&mut reader, &mut chunk)?;
        if let Some(value) = decoder.push(&chunk).map_err(Error::into_io)? {
            return Ok(value);
        }
    }
}
