//! Records that are lines, and the rules that make a line's key.

use std::ops::Range;

use seenit::cpu::Cpu;

use super::{BYTE_ORDER_MARK, Fault, MOST_RECORD_BYTES, Records, line_ends};
use crate::flags::RecordFlags;

#[derive(Clone, Copy)]
pub struct Lines {
    /// LF, or NUL.
    end: u8,
    raw: bool,
    /// Whether a CR ends a line when neither CR nor LF follows.
    lone_cr: bool,
}

/// What an input's first line ended with, which says what a lone CR means in the rest of it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum FirstEnd {
    #[default]
    Unseen,
    /// A lone CR is part of its line, as in a log of progress bars.
    Lf,
    /// Only the last line may end with LF. Otherwise there is no telling which the lines are.
    Cr { after_lf: bool },
}

impl Lines {
    pub fn new(flags: &RecordFlags) -> Self {
        Self { end: if flags.zero_terminated { 0 } else { b'\n' }, raw: flags.raw, lone_cr: false }
    }

    /// The same ends, with the usual rules for keys and blank lines.
    pub(super) fn cooked(self) -> Self {
        Self { raw: false, ..self }
    }

    /// These lines, with lone CRs as ends if the flags allow that.
    pub(super) fn with_lone_cr(self, lone_cr: bool) -> Self {
        Self { lone_cr: lone_cr && self.end == b'\n' && !self.raw, ..self }
    }

    /// The position after the last whole line of `text`, which follows what earlier calls cut off.
    pub(super) fn cut(
        self,
        text: &[u8],
        searched: usize,
        first: &mut FirstEnd,
    ) -> Result<usize, Fault> {
        let lines = self.with_lone_cr(*first != FirstEnd::Lf);
        let cut = lines.last_end(text, searched).unwrap_or(0);
        if !lines.lone_cr || cut == 0 && *first == FirstEnd::Unseen {
            return Ok(cut);
        }
        let lf = memchr::memchr(b'\n', &text[searched..]).map(|at| searched + at);
        if *first == FirstEnd::Unseen && lf.is_some_and(|lf| !has_lone_cr(&text[..lf])) {
            *first = FirstEnd::Lf;
            return self.cut(text, searched, first);
        }
        let was_after_lf = *first == FirstEnd::Cr { after_lf: true };
        if was_after_lf || lf.is_some_and(|lf| lf + 1 < text.len()) {
            let before = lf.filter(|_| !was_after_lf).map(|lf| text[..lf].trim_ascii_end());
            let line = before.map_or(0, |before| memchr::memchr_iter(b'\r', before).count() + 1);
            let cause = "the first line ends with CR alone and a later one with LF; use --raw if the \
                CRs belong to the lines, or else turn them into LF with tr";
            return Err(Fault { line: Some(line as u64), cause: cause.into() });
        }
        *first = FirstEnd::Cr { after_lf: lf.is_some() };
        Ok(cut)
    }

    /// The position after the last line that has surely ended. None ended before `searched`.
    fn last_end(self, text: &[u8], searched: usize) -> Option<usize> {
        let found = if self.lone_cr {
            // What the CRs at the very end mean depends on the next byte.
            let from = searched.saturating_sub(1);
            let undecided = text[from..].iter().rev().take_while(|&&byte| byte == b'\r').count();
            memchr::memrchr2(b'\n', b'\r', &text[from..text.len() - undecided]).map(|at| from + at)
        } else {
            memchr::memrchr(self.end, &text[searched..]).map(|at| searched + at)
        };
        found.map(|at| at + 1)
    }

    /// What the last line of an input needs in order to have an end.
    pub(super) fn missing_end(self, line: &[u8]) -> &'static [u8] {
        match line.last() {
            None => b"",
            Some(b'\r') if self.lone_cr => b"",
            Some(_) if self.end == 0 => b"\0",
            Some(_) => b"\n",
        }
    }

    pub(super) fn split(self, chunk: &mut Records) {
        let lone_cr = self.with_lone_cr(chunk.lone_cr).lone_cr;
        let Records { keys, spans, line_ends: ends, key_ranges: ranges, .. } = chunk;
        let text = &keys.bytes[..chunk.len];
        let (common_end_len, any_lone_cr) =
            line_ends::find(Cpu::best(), text, self.end, lone_cr, ends);
        chunk.inner_cr = any_lone_cr && !lone_cr && self.with_lone_cr(true).lone_cr;
        // Only a chunk's first line can have grown past one read.
        if let Some(&end) = ends.first()
            && end as usize - 1 - usize::from(text[..end as usize].ends_with(b"\r\n"))
                > MOST_RECORD_BYTES
        {
            chunk.fault = Some(Fault { line: Some(0), cause: Records::too_long() });
            ends.clear();
        }
        chunk.lines = ends.len() as u64;

        let end_len = if self.raw { Some(1) } else { common_end_len };
        ranges.clear();
        for (list, left_out) in [(&mut *spans, 0), (&mut *ranges, end_len.unwrap_or(1))] {
            list.extend(ends.first().map(|&end| 0..end - left_out));
            list.extend(ends.array_windows().map(|&[start, end]| start..end - left_out));
        }
        if end_len.is_none() {
            let mut blanks = false;
            for range in ranges.iter_mut() {
                *range = key_of(text, range.clone());
                blanks |= range.start == range.end;
            }
            if blanks {
                let mut is_blank = ranges.iter().map(|range| range.is_empty());
                spans.retain(|_| is_blank.next() == Some(false));
                ranges.retain(|range| !range.is_empty());
            }
        }
    }
}

/// Whether a line without its LF holds a CR that something else follows.
pub(super) fn has_lone_cr(line: &[u8]) -> bool {
    memchr::memchr(b'\r', line)
        .is_some_and(|at| line[at..].iter().any(|&byte| !matches!(byte, b'\r' | b'\n')))
}

/// The key of a line that is given without its last byte. It is empty for a blank line.
#[inline(always)]
fn key_of(text: &[u8], range: Range<u32>) -> Range<u32> {
    let line = &text[range.start as usize..range.end as usize];
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    match (line.first(), line.last()) {
        (Some(&first), Some(&last))
            if first > b' ' && first != BYTE_ORDER_MARK[0] && last > b' ' =>
        {
            range.start..range.start + line.len() as u32
        }
        _ => {
            let key = trimmed(line);
            range.start + key.start as u32..range.start + key.end as u32
        }
    }
}

pub(super) fn trimmed(line: &[u8]) -> Range<usize> {
    let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t'..=b'\r');
    let end = line.len() - line.iter().rev().take_while(is_space).count();
    let start = if line.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let indent = line[start..end].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    let is_number = line[start + indent..end].iter().all(u8::is_ascii_digit);
    if is_number { start + indent..end } else { start..end }
}
