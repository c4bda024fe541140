//! Reads portable Roaring bitmaps, a container at a time.
//!
//! The `roaring` crate reads and writes only whole bitmaps. So this walks the headers, and hands
//! it each container as a bitmap of its own. A *bucket* is a 32-bit bitmap: the whole file, or
//! the part of a 64-bit one whose keys share their high half.

use std::io::Read;

use roaring::RoaringBitmap;
use seenit::foreign::Format;

use super::pages::{self, PAGE_KEYS, Page, Pages};
use super::source::{Source, Window};
use crate::Result;

pub(super) const PLAIN_COOKIE: u16 = 12346;
pub(super) const RUN_COOKIE: u16 = 12347;
/// A bucket with runs has offsets only from this many containers on.
pub(super) const LEAST_FOR_OFFSETS: usize = 4;
const MOST_MARKS: u64 = 1 << 13;

#[derive(Clone, Copy)]
pub(super) struct Container {
    pub key: u16,
    /// The number of its keys, less 1.
    pub last: u16,
    pub is_run: bool,
    /// Its length in bytes.
    pub len: u32,
}

/// Goes through a file's containers in order.
struct Walk<'a> {
    window: Window<'a>,
    is_wide: bool,
    /// The high half of the current bucket's keys.
    high: Option<u32>,
    /// That bucket's remaining containers, last first.
    containers: Vec<Container>,
    /// Where the next container is, or else the next bucket.
    offset: u64,
}

impl<'a> Walk<'a> {
    fn new(window: Window<'a>, is_wide: bool, offset: u64) -> Self {
        Self { window, is_wide, high: None, containers: Vec::new(), offset }
    }

    fn number<const N: usize>(&mut self, offset: u64) -> Result<u64> {
        let bytes = self.window.array::<N>(offset)?;
        Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Reads the header at the offset, and checks that its containers lie end to end in the file.
    fn enter_bucket(&mut self) -> Result<()> {
        let source = self.window.source;
        let high = if self.is_wide { self.number::<4>(self.offset)? as u32 } else { 0 };
        if self.high.replace(high) >= Some(high) {
            return Err(source.damaged("its keys are out of order"));
        }
        let start = self.offset + 4 * u64::from(self.is_wide);
        let (has_runs, count) =
            match (self.number::<2>(start)? as u16, self.number::<2>(start + 2)?) {
                (RUN_COOKIE, last) => (true, last + 1),
                (PLAIN_COOKIE, 0) => (false, self.number::<4>(start + 4)?),
                _ => return Err(source.damaged("it lacks Roaring's opening mark")),
            };
        if count > PAGE_KEYS {
            return Err(source.damaged("its header claims more containers than there can be"));
        }
        let (count, has_offsets) =
            (count as usize, !has_runs || count as usize >= LEAST_FOR_OFFSETS);
        let flags_len = if has_runs { count.div_ceil(8) } else { 4 };
        let len = flags_len + 4 * count * (1 + usize::from(has_offsets));
        let header = self.window.get(start + 4, len)?.to_vec();
        let (flags, rest) = header.split_at(flags_len);
        let (descriptors, offsets) = rest.as_chunks::<4>().0.split_at(count);
        let offset_of =
            |i: usize| offsets.get(i).map(|&at| start + u64::from(u32::from_le_bytes(at)));

        self.offset = start + 4 + len as u64;
        let mut end = self.offset;
        for (i, &[a, b, c, d]) in descriptors.iter().enumerate() {
            let (key, last) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
            let is_run = has_runs && flags[i / 8] >> (i % 8) & 1 == 1;
            let len = match (is_run, offset_of(i + 1)) {
                (false, _) => (2 * u64::from(last) + 2).min(PAGE_KEYS / 8),
                (true, Some(next)) => next.wrapping_sub(end),
                (true, None) => 2 + 4 * self.number::<2>(end)?,
            };
            if self.containers.last().is_some_and(|before| before.key >= key) {
                return Err(source.damaged("its keys are out of order"));
            } else if offset_of(i).is_some_and(|offset| offset != end) || len > 4 * PAGE_KEYS {
                return Err(source.damaged("its offsets contradict its containers"));
            }
            self.containers.push(Container { key, last, is_run, len: len as u32 });
            end += len;
        }
        self.containers.reverse();
        if end > source.len { Err(source.damaged("it is cut off")) } else { Ok(()) }
    }

    /// The next container, and the start of its page.
    fn peek(&mut self) -> Result<Option<(Container, u64)>> {
        while self.containers.is_empty() && self.offset < self.window.source.len {
            self.enter_bucket()?;
        }
        Ok(self.containers.last().map(|&next| (next, self.start_of(next))))
    }

    fn start_of(&self, container: Container) -> u64 {
        u64::from(self.high.unwrap_or(0)) << 32 | u64::from(container.key) << 16
    }

    fn skip(&mut self) -> Option<Container> {
        self.containers.pop().inspect(|skipped| self.offset += u64::from(skipped.len))
    }

    /// The first page that starts at `least` or later, unless it starts past `most`.
    fn read(&mut self, least: u64, most: u64) -> Result<Option<Page>> {
        while self.peek()?.is_some_and(|(_, start)| start < least) {
            self.skip();
        }
        let Some((container, start)) = self.peek()?.filter(|&(_, start)| start <= most) else {
            return Ok(None);
        };
        let ([a, b], [c, d]) = (RUN_COOKIE.to_le_bytes(), container.last.to_le_bytes());
        let header = [a, b, 0, 0, container.is_run.into(), 0, 0, c, d];
        let mut bytes = header.chain(self.window.get(self.offset, container.len as usize)?);
        let lows = RoaringBitmap::deserialize_from(&mut bytes).ok();
        let is_spent = bytes.get_ref().1.is_empty();
        let lows = lows.filter(|lows| is_spent && lows.len() == u64::from(container.last) + 1);
        let lows =
            lows.ok_or_else(|| self.window.source.damaged("a container contradicts its header"))?;
        self.skip();
        Ok(Some(Page { start, lows }))
    }
}

/// What a walk through all of a file's headers found.
pub(super) struct Roaring {
    is_wide: bool,
    pub keys: u64,
    /// No key is larger.
    pub bound: u64,
    /// The least possible key and the offset of some buckets, the first included.
    marks: Vec<(u64, u64)>,
}

impl Roaring {
    pub fn survey(source: &Source, format: Format) -> Result<Self> {
        let is_wide = format == Format::Roaring64;
        let mut walk = Walk::new(source.window(16 << 10), is_wide, 8 * u64::from(is_wide));
        let mut found = Self { is_wide, keys: 0, bound: 0, marks: vec![(0, walk.offset)] };
        let buckets = if is_wide { walk.number::<8>(0)? } else { 1 };
        let (spacing, mut marked) = ((source.len / MOST_MARKS).max(512), 0);
        for _ in 0..buckets {
            let offset = walk.offset;
            walk.enter_bucket()?;
            if offset - marked >= spacing {
                found.marks.push((u64::from(walk.high.unwrap_or(0)) << 32, offset));
                marked = offset;
            }
            while let Some(container) = walk.skip() {
                found.keys += u64::from(container.last) + 1;
                found.bound = walk.start_of(container) + (PAGE_KEYS - 1);
            }
        }
        if walk.offset < source.len {
            return Err(source.damaged("it is longer than its header says"));
        }
        Ok(found)
    }

    pub fn read<'a>(&self, source: &'a Source) -> Pages<'a> {
        let mut walk = Walk::new(source.window(64 << 10), self.is_wide, self.marks[0].1);
        pages::from_fn(move || walk.read(0, u64::MAX))
    }

    /// Marks the rows whose keys are there. The keys rise.
    pub fn look_up(
        &self,
        source: &Source,
        rows: &[(u64, usize)],
        found: &mut [bool],
    ) -> Result<()> {
        let mut walk = Walk::new(source.window(1024), self.is_wide, self.marks[0].1);
        for rows in rows.chunk_by(|(a, _), (b, _)| a / PAGE_KEYS == b / PAGE_KEYS) {
            let start = rows[0].0 - rows[0].0 % PAGE_KEYS;
            let (_, offset) =
                self.marks[self.marks.partition_point(|&(least, _)| least <= start) - 1];
            if offset > walk.offset {
                walk = Walk::new(walk.window, self.is_wide, offset);
            }
            if let Some(Page { lows, .. }) = walk.read(start, start)? {
                rows.iter()
                    .for_each(|&(key, row)| found[row] |= lows.contains((key - start) as u32));
            }
        }
        Ok(())
    }
}
