//! Bytes to records, and records to keys.
//!
//! The [`Reader`] cuts the input into chunks of whole records, one chunk at a time. Any thread
//! can then [`split`](Records::split) a chunk.

mod line_ends;
mod lines;
mod reader;

use std::ops::Range;
use std::sync::Arc;

pub use lines::Lines;
pub use reader::Reader;
use seenit::KeyBatch;

/// A longer record is refused. Its line end doesn't count.
pub const MOST_RECORD_BYTES: usize = seenit_store::MOST_KEY_BYTES;

/// One input, as its chunks know it.
pub struct Origin {
    pub name: String,
    lines: Lines,
}

/// Why an input can't be read past a chunk.
pub struct Fault {
    /// The line, counted from 0 at the chunk's start, if the cause has one.
    pub line: Option<u64>,
    pub cause: String,
}

/// A stretch of one input, cut after a whole record.
#[derive(Default)]
pub struct Records {
    pub origin: Option<Arc<Origin>>,
    /// The bytes as they came, and one key for each record.
    pub keys: KeyBatch,
    /// How many of those bytes are this chunk's. The rest is spare room.
    len: usize,
    /// Whether a long record has stretched the bytes past what is budgeted for a chunk.
    pub oversized: bool,
    /// Each record's bytes, with its line end.
    pub spans: Vec<Range<u32>>,
    /// The number of lines, blank ones too.
    pub lines: u64,
    /// The records before a fault are good.
    pub fault: Option<Fault>,
    /// Working space, kept from one use of the chunk to the next.
    line_ends: Vec<u32>,
    key_ranges: Vec<Range<u32>>,
}

impl Records {
    /// The bytes that the spans lie in.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Finds the records and their keys.
    pub fn split(&mut self) {
        self.keys.clear_keys();
        self.spans.clear();
        let lines = self.origin.as_ref().expect("the chunk has been read").lines;
        lines.split(self);
    }

    fn too_long() -> String {
        format!("the record is longer than {} MiB", MOST_RECORD_BYTES >> 20)
    }
}
