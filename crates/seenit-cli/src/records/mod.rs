//! Bytes to records, and records to keys.
//!
//! The [`Reader`] cuts the input into chunks of whole records, one chunk at a time. Any thread
//! can then [`split`](Records::split) a chunk.

mod format;
mod json;
mod keys;
mod line_ends;
mod lines;
mod notes;
mod reader;
mod split;
mod table;

use std::ops::Range;
use std::sync::Arc;

pub use format::Format;
use format::Shape;
use lines::Lines;
pub use notes::Notes;
pub use reader::Reader;
use seenit::{BYTE_ORDER_MARK, KeyBatch, without_mark};

/// A longer record is refused. Its line end doesn't count.
pub const MOST_RECORD_BYTES: usize = seenit_store::MOST_KEY_BYTES;

/// The key of a line, without `--raw`.
pub fn line_key(line: &[u8]) -> &[u8] {
    &line[lines::trimmed(line)]
}

/// One input, as its chunks know it.
pub struct Origin {
    pub name: String,
    shape: Shape,
    format: Arc<Format>,
}

/// Counts an input's lines, as its chunks go by in order.
#[derive(Default)]
pub struct LineCount(Option<(Arc<Origin>, u64)>);

impl LineCount {
    /// Takes the next chunk, and says how many lines of its input came before it.
    pub fn pass(&mut self, chunk: &Records) -> u64 {
        let origin = chunk.origin.as_ref().expect("the chunk has been read");
        let same_input = self.0.take().filter(|(current, _)| Arc::ptr_eq(current, origin));
        let before = same_input.map_or(0, |(_, lines)| lines);
        self.0 = Some((origin.clone(), before + chunk.lines));
        before
    }
}

/// Why an input can't be read past a chunk.
pub struct Fault {
    /// The line, counted from 0 at the chunk's start, if the cause has one.
    pub line: Option<u64>,
    pub cause: String,
}

impl Fault {
    fn of_file(cause: impl ToString) -> Self {
        Self { line: None, cause: cause.to_string() }
    }
}

/// What a chunk's bytes are.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Content {
    #[default]
    Records,
    /// The first table's header and whatever stands above it, to be printed before any record.
    FirstHeading,
    LaterHeading,
}

/// A stretch of one input, cut after a whole record.
#[derive(Default)]
pub struct Records {
    pub origin: Option<Arc<Origin>>,
    pub content: Content,
    /// The bytes as they came, and one key for each record that has one.
    pub keys: KeyBatch,
    /// How many of those bytes are this chunk's. Keys that had to be built follow them.
    len: usize,
    /// Whether a long record has stretched the bytes past what is budgeted for a chunk.
    pub oversized: bool,
    /// Whether the chunk is near its input's start, where the encoding of keys is looked at.
    early: bool,
    /// Whether a lone CR ends a line here; and if not, whether there is one all the same.
    lone_cr: bool,
    inner_cr: bool,
    /// The bytes of each record that has a key, with its line end.
    pub spans: Vec<Range<u32>>,
    /// The number of lines, blank ones too.
    pub lines: u64,
    /// The records before a fault are good.
    pub fault: Option<Fault>,
    signs: notes::Signs,
    /// Working space, kept from one use of the chunk to the next.
    line_ends: Vec<u32>,
    key_ranges: Vec<Range<u32>>,
    found: keys::Found,
    json: json::Scratch,
    table: table::Scratch,
}

impl Records {
    /// The bytes that the spans lie in.
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many records have an empty or missing key.
    pub fn keyless(&self) -> usize {
        self.found.keyless.len()
    }

    /// Puts the records without a key among the [`spans`](Self::spans), in order, and `filler`
    /// in the same places of `answers`, which has one item for each key.
    pub fn merge_keyless<T: Copy>(&mut self, answers: &mut Vec<T>, filler: T) {
        let (spans, mut keyed) = (&mut self.spans, answers.len());
        spans.resize(keyed + self.found.keyless.len(), 0..0);
        answers.resize(spans.len(), filler);
        for (earlier, span) in self.found.keyless.iter().enumerate().rev() {
            while keyed > 0 && spans[keyed - 1].start > span.start {
                spans[keyed + earlier] = spans[keyed - 1].clone();
                answers[keyed + earlier] = answers[keyed - 1];
                keyed -= 1;
            }
            (spans[keyed + earlier], answers[keyed + earlier]) = (span.clone(), filler);
        }
    }

    /// The input's name, and the line if there is one, as a message starts.
    pub fn place(&self, lines_before: u64, line: Option<u64>) -> String {
        let name = &self.origin.as_ref().expect("the chunk has been read").name;
        line.map_or(name.clone(), |line| format!("{name}:{}", lines_before + line + 1))
    }

    /// The line, from 0, on which the record of a key starts.
    pub fn line_of_key(&self, row: usize) -> u64 {
        let origin = self.origin.as_ref().expect("the chunk has been read");
        let start = self.spans[row].start;
        match &origin.shape {
            Shape::Table(table) => table.dialect.lines(&self.keys.bytes[..start as usize]),
            _ => self.line_ends.partition_point(|&end| end <= start) as u64,
        }
    }

    fn too_long() -> String {
        format!("the record is longer than {} MiB", MOST_RECORD_BYTES >> 20)
    }
}
