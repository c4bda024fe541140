//! Records that are the rows of a table: CSV and its kin.

mod header;
mod marks;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(super) use header::recognise;
pub use marks::{Dialect, Marks, Progress};
use seenit::cpu::Cpu;

use super::keys::{KeyMaker, Refusal};
use super::notes::{Sign, Signs};
use super::{BYTE_ORDER_MARK, without_mark};

pub const UNCLOSED: &str = "a quote that opens on this line is never closed";

/// One input's table.
pub struct Table {
    pub dialect: Dialect,
    /// The key's columns, from 0. None stands for the whole row.
    columns: Vec<usize>,
    /// Cells are compared as they are written.
    raw: bool,
    header: Option<Header>,
}

struct Header {
    /// As written, without white space around it.
    row: Vec<u8>,
    width: usize,
    /// The names as they are compared, joined like a compound key.
    names: Vec<u8>,
    /// The names as a message lists them.
    listed: String,
    /// Whether the key's columns were all picked by name.
    by_name: bool,
    /// Whether it looks like a record.
    numeric: bool,
    /// Whether rows above it were passed over on their shape alone.
    guessed: bool,
}

/// What is reused from chunk to chunk.
#[derive(Default)]
pub struct Scratch {
    pub marks: Marks,
    unquoted: Vec<u8>,
}

/// The text of a cell: unquoted and trimmed. A `tidy` cell is known to have no quote inside.
#[inline(always)]
fn value<'a>(cell: &'a [u8], tidy: bool, unquoted: &'a mut Vec<u8>) -> &'a [u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if tidy || !inner.contains(&b'"') => inner.trim_ascii(),
        [b'"', rest @ ..] => unquote(rest, unquoted).trim_ascii(),
        bare => bare,
    }
}

/// Undoubles the quotes after an opening one. What follows the closing quote is kept as it is.
fn unquote<'a>(mut rest: &[u8], unquoted: &'a mut Vec<u8>) -> &'a [u8] {
    unquoted.clear();
    while let Some(quote) = memchr::memchr(b'"', rest) {
        let doubled = rest.get(quote + 1) == Some(&b'"');
        unquoted.extend_from_slice(&rest[..quote + usize::from(doubled)]);
        rest = &rest[quote + 1 + usize::from(doubled)..];
        if !doubled {
            break;
        }
    }
    unquoted.extend_from_slice(rest);
    unquoted
}

impl Table {
    /// Why this table can't follow `first` in one run, if it can't.
    pub fn clash_with(&self, first: &Table, first_name: &str, printing: bool) -> Option<String> {
        if let (Some(ours), Some(theirs)) = (&self.header, &first.header)
            && ours.names != theirs.names
            && (printing || !ours.by_name)
        {
            let (ours, theirs) = (&ours.listed, &theirs.listed);
            return Some(format!(
                "its columns ({ours}) differ from those of {first_name} ({theirs})"
            ));
        }
        let [ours, theirs] = [self, first].map(|table| table.dialect.separator.map(char::from));
        let (ours, theirs) =
            ours.zip(theirs).filter(|(ours, theirs)| printing && ours != theirs)?;
        Some(format!("its separator is {ours:?}, but that of {first_name} is {theirs:?}"))
    }

    /// Why the row taken as the header may not be it.
    pub fn header_doubt(&self) -> Option<Sign> {
        let header = self.header.as_ref()?;
        header
            .numeric
            .then_some(Sign::NumericHeader)
            .or(header.guessed.then_some(Sign::GuessedHeader))
    }

    /// Whether a table's last `row` looks like its totals, or the end of a code fence.
    pub fn is_footer(&self, row: &[u8]) -> bool {
        let labels = ["```", "total", "totals", "grand total", "sum", "合计", "总计"];
        let first = row.split(|&byte| Some(byte) == self.dialect.separator).next().unwrap_or(row);
        let (first, mut unquoted) = (&first[..first.len().min(32)], Vec::new());
        let first = value(first, false, &mut unquoted);
        let lone = self.dialect.separator.is_none();
        labels[..if lone { 1 } else { labels.len() }]
            .iter()
            .any(|label| first.eq_ignore_ascii_case(label.as_bytes()))
    }

    /// Adds the marked rows of `text` that end by `limit`. An error has its row's offset.
    pub fn add_rows(
        &self,
        text: &[u8],
        limit: usize,
        searched: bool,
        scratch: &mut Scratch,
        signs: &mut Signs,
        keys: &mut KeyMaker,
    ) -> Result<(), (usize, Refusal)> {
        let Scratch { marks, unquoted } = scratch;
        let mut rows = Rows { table: self, text, marks, unquoted, signs, keys };
        let width = self.header.as_ref().map_or(usize::MAX, |header| header.width);
        // A few bytes tell most rows from the header, with a branch that is easy to predict.
        let lead = self.header.as_ref().map_or(&[][..], |header| &header.row);
        let lead_mask = leading(&[0xff; 4][..lead.len().min(4)]);
        let (lead, mark) =
            (if lead.is_empty() { 1 } else { leading(lead) }, leading(BYTE_ORDER_MARK));
        Cpu::best().run(
            #[inline(always)]
            |_| {
                for row in marks.rows().take_while(|row| row.end <= limit) {
                    let start = leading(&text[row.start..]);
                    let odd = (start & lead_mask == lead) | (start & 0xff_ffff == mark);
                    if (odd | (marks.width(&row) > width) | (start as u8 <= b' '))
                        && !rows.inspect(&row)
                    {
                        continue;
                    }
                    let at = row.start;
                    let added = match self.columns[..] {
                        [column] => rows.add_by_column(row, column),
                        [] if searched => {
                            rows.keys.add(row.clone(), text[at..row.end - 1].trim_ascii())
                        }
                        [] => rows.add_by_parts(row.clone(), marks.cells(at..row.end - 1), false),
                        _ => {
                            let content = at..row.end - 1;
                            let cells =
                                self.columns.iter().map(|&column| marks.cell(&content, column));
                            rows.add_by_parts(row, cells, true)
                        }
                    };
                    added.map_err(|refusal| (at, refusal))?;
                }
                Ok(())
            },
        )
    }
}

/// Up to four first bytes, as a number.
#[inline(always)]
fn leading(text: &[u8]) -> u32 {
    match text.first_chunk() {
        Some(&four) => u32::from_le_bytes(four),
        None => text.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte)),
    }
}

/// A chunk's rows on their way to keys.
struct Rows<'a, 'k> {
    table: &'a Table,
    text: &'a [u8],
    marks: &'a Marks,
    unquoted: &'a mut Vec<u8>,
    signs: &'a mut Signs,
    keys: &'a mut KeyMaker<'k>,
}

impl Rows<'_, '_> {
    /// Takes a closer look at a row that may be blank, too wide or a header. Is it a record?
    #[cold]
    fn inspect(&mut self, row: &Range<usize>) -> bool {
        let content = row.start..row.end - 1;
        let written = without_mark(&self.text[content.clone()]).trim_ascii();
        let Some(header) = &self.table.header else { return !written.is_empty() };
        if written == header.row {
            // Files were joined end to end. In a single column it may well be a value.
            if header.width > 1 && !header.numeric {
                return false;
            }
            self.signs.see(Sign::HeaderAgain, 1, row.start);
        }
        if self.marks.width(row) > header.width {
            let mut extra = self.marks.cells(content).skip(header.width);
            if extra.any(|cell| !matches!(self.text[cell].trim_ascii(), b"" | b"\"\"")) {
                self.signs.see(Sign::LongRow, 1, row.start);
            }
        }
        !written.is_empty()
    }

    #[inline(always)]
    fn add_by_column(&mut self, row: Range<usize>, column: usize) -> Result<(), Refusal> {
        let cell = &self.text[self.marks.cell(&(row.start..row.end - 1), column)];
        if self.table.raw {
            return self.keys.add(row, cell.strip_suffix(b"\r").unwrap_or(cell));
        }
        if !self.marks.tidy && cell.trim_ascii_start().starts_with(b"\"") {
            self.keys.check_room(cell.len())?;
        }
        let value = value(cell, self.marks.tidy, self.unquoted);
        self.signs.check_number(value, 0, row.start)?;
        self.keys.add(row, value)
    }

    /// `chosen` cells are ids, which the cells of a whole row need not be.
    #[inline(always)]
    fn add_by_parts(
        &mut self,
        row: Range<usize>,
        cells: impl Iterator<Item = Range<usize>>,
        chosen: bool,
    ) -> Result<(), Refusal> {
        self.keys.begin();
        for (part, cell) in cells.enumerate() {
            let cell = &self.text[cell];
            if self.table.raw {
                self.keys.part(cell.strip_suffix(b"\r").unwrap_or(cell))?;
                continue;
            }
            self.keys.check_room(cell.len())?;
            let value = value(cell, self.marks.tidy, self.unquoted);
            if chosen {
                self.signs.check_number(value, part, row.start)?;
            }
            self.keys.part(value)?;
        }
        self.keys.end(row);
        Ok(())
    }
}
