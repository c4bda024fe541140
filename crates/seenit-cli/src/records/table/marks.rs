//! Finds the separators and row ends of a table, 64 bytes at a time.
//!
//! A quote opens a cell only at its start, where spaces may come first. Anywhere else it is an
//! ordinary character, so `5" pipe` never swallows the rows after it.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};
use seenit::bits::list_ones;
use seenit::cpu::Cpu;

use crate::records::line_ends::positions;

/// How a table is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    /// `None` for a single column, whose cells may hold anything.
    pub separator: Option<u8>,
    /// LF, NUL or CR. Unless it is NUL, the other kinds of line end are accepted too.
    pub row_end: u8,
}

/// A bit for each byte of a block, set for the separators and row ends outside quotes.
struct Block {
    separators: u64,
    ends: u64,
    /// Line ends, within quotes too.
    breaks: u64,
    /// Quotes that aren't around a cell: doubled or stray.
    inner_quotes: u64,
}

/// What one block hands to the next.
#[derive(Clone, Copy)]
struct Carry {
    /// All ones within quotes.
    inside: u64,
    /// 1 if the last byte closed a quote.
    closed: u64,
    /// 1 if only spaces have come since the cell began.
    fresh: u64,
}

/// A place from which a scan can go on when more text has come.
#[derive(Clone, Copy)]
pub struct Progress {
    at: usize,
    carry: Carry,
}

impl Default for Progress {
    fn default() -> Self {
        Self { at: 0, carry: Carry { inside: 0, closed: 0, fresh: 1 } }
    }
}

impl Progress {
    pub fn is_in_quotes(&self) -> bool {
        self.carry.inside != 0
    }
}

/// Bit `i` is the parity of bits `0..=i`.
#[inline(always)]
fn parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// Leaves out the quotes that are ordinary characters. `first` marks each cell's first non-space.
#[cold]
fn without_strays(mut quotes: u64, mut first: u64, carry: &Carry) -> u64 {
    let (mut real, mut inside) = (0, carry.inside != 0);
    first |= carry.closed;
    while quotes != 0 {
        let quote = quotes & quotes.wrapping_neg();
        quotes ^= quote;
        if inside || quote & first != 0 {
            // A doubled quote closes and at once opens again.
            first |= if inside { quote << 1 } else { 0 };
            real |= quote;
            inside = !inside;
        }
    }
    real
}

/// The opening quote of the cell whose content ends at `end`.
fn opening_quote(text: &[u8], mut end: usize) -> usize {
    loop {
        match memrchr(b'"', &text[..end]).unwrap_or(0) {
            at if at > 0 && text[at - 1] == b'"' => end = at - 1,
            at => return at,
        }
    }
}

/// A quote that is never closed takes the next one, lines later, for its partner. That one opens
/// a cell, so text follows it. `texts` marks such text in the block at `base`.
#[cold]
fn runaway_quote(text: &[u8], base: usize, texts: u64) -> Option<usize> {
    let mut texts = (0..64).filter(|bit| texts >> bit & 1 == 1).map(|bit| base + bit);
    texts.find_map(|at| {
        let opening = opening_quote(text, at - 1);
        (text[at] != b'\t').then_some(())?;
        memchr2(b'\n', b'\r', &text[opening..at]).map(|_| opening)
    })
}

impl Dialect {
    /// Gives `take` every block of `text` from `progress` on. If it is to `CHECK`, it returns the
    /// first unclosed quote.
    #[inline(always)]
    fn scan<const CHECK: bool>(
        self,
        cpu: Cpu,
        text: &[u8],
        progress: &mut Progress,
        mut take: impl FnMut(usize, Block),
    ) -> Option<usize> {
        let everywhere = |condition: bool| u64::from(condition).wrapping_neg();
        let newline = if self.row_end == 0 { 0 } else { b'\n' };
        let separator = self.separator.unwrap_or(newline);
        let lf_file = self.row_end == b'\n';
        let Progress { at: from, mut carry } = *progress;
        let mut unclosed = None;

        let (whole, rest) = text[from..].as_chunks::<64>();
        let mut last = [0xff; 64];
        last[..rest.len()].copy_from_slice(rest);
        for number in 0..=whole.len() {
            let (base, block) = (from + number * 64, whole.get(number).unwrap_or(&last));
            if number + 1 == whole.len() {
                *progress = Progress { at: base, carry };
            }
            let past_end = if number < whole.len() { 0 } else { !0 << rest.len() };
            let mut ends = positions(cpu, block, newline);
            let separators = positions(cpu, block, separator) & !ends;
            let returns = positions(cpu, block, b'\r');
            if returns != 0 && self.row_end != 0 {
                // Among LF rows, a CR before a separator or another CR is left over from pasting
                // Windows lines together, and a CR that comes last may yet get its LF.
                let joined = ends | (separators | returns | past_end) & everywhere(lf_file);
                let next = text.get(base + 64).map_or(lf_file, |&next| {
                    next == b'\n' || lf_file && (next == separator || next == b'\r')
                });
                ends |= returns & !(joined >> 1 | u64::from(next) << 63);
            }

            // Adding a bit at the start of a run of spaces carries it to the byte after them.
            let spaces = positions(cpu, block, b' ') & !separators;
            let borders = separators | ends;
            let (first, all_spaces) = (borders << 1 | carry.fresh).overflowing_add(spaces);
            carry.fresh = borders >> 63 | u64::from(all_spaces);

            let mut quotes = positions(cpu, block, b'"');
            let (mut inside, mut inner_quotes) = (0, 0);
            if quotes | carry.inside | carry.closed != 0 {
                inside = parity(quotes) ^ carry.inside;
                if quotes & inside & !(first | (quotes & !inside) << 1 | carry.closed) != 0 {
                    inner_quotes = quotes;
                    quotes = without_strays(quotes, first, &carry);
                    inside = parity(quotes) ^ carry.inside;
                }
                let closing = quotes & !inside;
                inner_quotes |= quotes & (closing << 1 | carry.closed);
                let harmless = quotes | borders | returns | spaces | past_end;
                let texts = (closing << 1 | carry.closed) & !harmless;
                if CHECK && texts != 0 && unclosed.is_none() {
                    unclosed = runaway_quote(text, base, texts);
                }
                (carry.inside, carry.closed) = (everywhere(inside >> 63 == 1), closing >> 63);
            }
            let (separators, breaks) = (separators & !inside, ends);
            take(base, Block { separators, ends: ends & !inside, breaks, inner_quotes });
        }
        unclosed.or_else(|| (CHECK && carry.inside != 0).then(|| opening_quote(text, text.len())))
    }

    /// The length of the whole rows at the start of `text`. While that is 0, the same `progress`
    /// spares a longer `text` from being read again.
    pub fn whole_rows(self, text: &[u8], progress: &mut Progress) -> usize {
        let mut len = 0;
        if progress.at == 0 && self.row_end != b'\r' {
            // Up to the first quote, every line end ends a row.
            let plain = &text[..memchr(b'"', text).unwrap_or(text.len())];
            len = memrchr(self.row_end, plain).map_or(0, |at| at + 1);
            progress.at = len;
        }
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                self.scan::<false>(
                    cpu,
                    text,
                    progress,
                    #[inline(always)]
                    |base, Block { ends, .. }| {
                        let end = base + 64 - ends.leading_zeros() as usize;
                        len = std::hint::select_unpredictable(ends != 0, end, len);
                    },
                );
                len
            },
        )
    }

    /// How many lines end in `text`, which starts a row and is followed by more of a line.
    pub fn lines(self, text: &[u8]) -> u64 {
        let mut lines = u64::from(self.row_end == b'\n' && text.ends_with(b"\r"));
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                let count = |_, block: Block| lines += u64::from(block.breaks.count_ones());
                self.scan::<false>(cpu, text, &mut Progress::default(), count);
                lines
            },
        )
    }
}

/// Where the rows and cells of a text are.
#[derive(Default)]
pub struct Marks {
    /// For each block, its separators and how many came before it. A spare block ends the list.
    separators: Vec<(u64, u32)>,
    /// The offset after each row. The last row needs no line end.
    ends: Vec<u32>,
    pub lines: u64,
    /// Whether every quote is at one end of a cell.
    pub tidy: bool,
}

impl Marks {
    /// Marks `text`, which starts a row. Returns the offset of the first unclosed quote, if any.
    pub fn find(&mut self, cpu: Cpu, dialect: Dialect, text: &[u8]) -> Option<usize> {
        let Self { separators, ends, .. } = self;
        separators.resize(text.len() / 64 + 2, (0, 0));
        let (unclosed, rows, lines, inner_quotes) = cpu.run(
            #[inline(always)]
            |cpu| {
                let (mut before, mut rows, mut lines, mut inner_quotes) = (0, 0, 0, 0);
                let unclosed = dialect.scan::<true>(
                    cpu,
                    text,
                    &mut Progress::default(),
                    #[inline(always)]
                    |base, block| {
                        separators[base / 64] = (block.separators, before);
                        before += block.separators.count_ones();
                        if ends.len() < rows + 64 {
                            ends.resize(rows + 4096, 0);
                        }
                        list_ones(cpu, block.ends, base as u32 + 1, &mut ends[rows..]);
                        rows += block.ends.count_ones() as usize;
                        lines += u64::from(block.breaks.count_ones());
                        inner_quotes |= block.inner_quotes;
                    },
                );
                (unclosed, rows, lines, inner_quotes)
            },
        );
        ends.truncate(rows);
        let unended = ends.last().map_or(0, |&end| end as usize) < text.len();
        ends.extend(unended.then_some(text.len() as u32));
        (self.lines, self.tidy) = (lines + u64::from(unended), inner_quotes == 0);
        unclosed
    }

    /// Each row, with its line end.
    #[inline(always)]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let mut start = 0;
        self.ends.iter().map(move |&end| std::mem::replace(&mut start, end as usize)..end as usize)
    }

    /// How many cells `row` has.
    #[inline(always)]
    pub fn width(&self, row: &Range<usize>) -> usize {
        let rank = |at: usize| {
            let (bits, before) = self.separators[at / 64];
            (before + (bits & !(!0 << (at % 64))).count_ones()) as usize
        };
        rank(row.end) - rank(row.start) + 1
    }

    /// The separators among the 64 bytes from `at`.
    #[inline(always)]
    fn window(&self, at: usize) -> u64 {
        let [(low, _), (high, _)] = self.separators[at / 64..at / 64 + 2] else { return 0 };
        ((u128::from(high) << 64 | u128::from(low)) >> (at % 64)) as u64
    }

    /// The offset of the separator that has `skip` others between it and `from`, at most `end`.
    #[inline(always)]
    fn separator(&self, mut from: usize, mut skip: usize, end: usize) -> usize {
        while from < end {
            let mut bits = self.window(from);
            if let Some(further) = skip.checked_sub(bits.count_ones() as usize) {
                (from, skip) = (from + 64, further);
                continue;
            }
            (0..skip).for_each(|_| bits &= bits - 1);
            return end.min(from + bits.trailing_zeros() as usize);
        }
        end
    }

    /// A cell as it is written. It is empty if the row is too short.
    #[inline(always)]
    pub fn cell(&self, row: &Range<usize>, column: usize) -> Range<usize> {
        let start = match column {
            0 => row.start,
            _ => row.end.min(self.separator(row.start, column - 1, row.end) + 1),
        };
        start..self.separator(start, 0, row.end)
    }

    /// Every cell of a row, as it is written.
    #[inline(always)]
    pub fn cells(&self, row: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut start = row.start;
        std::iter::from_fn(move || {
            let end = (start <= row.end).then(|| self.separator(start, 0, row.end))?;
            Some(std::mem::replace(&mut start, end + 1)..end)
        })
    }
}
