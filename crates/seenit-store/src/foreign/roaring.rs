//! Portable Roaring bitmaps, a container at a time.
//!
//! The `roaring` crate reads and writes only whole bitmaps. So this walks the headers, and hands
//! it each container as a bitmap of its own. A *bucket* is a 32-bit bitmap: the whole file, or
//! the part of a 64-bit one whose keys share their high half.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use roaring::RoaringBitmap;
use seenit::foreign::Format;

use super::pages::{self, PAGE_KEYS, Page, Pages};
use super::source::{Source, Window};
use crate::{Error, Result, Scratch, TapeWriter};

const PLAIN_COOKIE: u16 = 12346;
const RUN_COOKIE: u16 = 12347;
/// A bucket with runs has offsets only from this many containers on.
const LEAST_FOR_OFFSETS: usize = 4;
const MOST_MARKS: u64 = 1 << 13;
/// A bucket's containers wait in memory for its header up to this size, and then on a tape.
const MOST_HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Container {
    key: u16,
    /// The number of its keys, less 1.
    last: u16,
    is_run: bool,
    /// Its length in bytes.
    len: u32,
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

/// The containers of a bucket that is being written.
#[derive(Default)]
struct Bucket {
    containers: Vec<Container>,
    /// The bodies: the tape's, and then those in memory.
    tape: Option<TapeWriter>,
    held: Vec<u8>,
}

impl Bucket {
    fn push(&mut self, Page { start, mut lows }: Page, scratch: &Scratch) -> Result<()> {
        lows.optimize();
        let before = self.held.len();
        lows.serialize_into(&mut self.held).expect("a vector takes any bytes");
        let is_run = self.held[before..].starts_with(&RUN_COOKIE.to_le_bytes());
        // The header of a bitmap of one container.
        self.held.drain(before..before + if is_run { 9 } else { 16 });
        let (key, last) = ((start / PAGE_KEYS) as u16, (lows.len() - 1) as u16);
        self.containers.push(Container {
            key,
            last,
            is_run,
            len: (self.held.len() - before) as u32,
        });
        if self.held.len() > MOST_HELD_BYTES {
            self.tape.get_or_insert_with(|| scratch.tape()).write(&self.held)?;
            self.held.clear();
        }
        Ok(())
    }

    fn header(&self) -> Vec<u8> {
        let (count, has_runs) = (self.containers.len(), self.containers.iter().any(|it| it.is_run));
        let mut header = Vec::with_capacity(9 * count + 8);
        if has_runs {
            header.extend([RUN_COOKIE, (count - 1) as u16].map(u16::to_le_bytes).as_flattened());
            let flags = |eight: &[Container]| {
                eight.iter().rfold(0, |flags, it| flags << 1 | u8::from(it.is_run))
            };
            header.extend(self.containers.chunks(8).map(flags));
        } else {
            header.extend([PLAIN_COOKIE.into(), count as u32].map(u32::to_le_bytes).as_flattened());
        }
        header.extend(
            self.containers.iter().flat_map(|it| [it.key, it.last]).flat_map(u16::to_le_bytes),
        );
        if !has_runs || count >= LEAST_FOR_OFFSETS {
            let mut offset = (header.len() + 4 * count) as u32;
            for container in &self.containers {
                header.extend(offset.to_le_bytes());
                offset += container.len;
            }
        }
        header
    }

    /// Hands over all its bytes, which leaves it empty.
    fn drain(&mut self, mut put: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        put(&self.header())?;
        if let Some(tape) = self.tape.take() {
            let all: usize = self.containers.iter().map(|container| container.len as usize).sum();
            let (mut tape, mut left, mut piece) =
                (tape.rewind()?, all - self.held.len(), Vec::new());
            while left > 0 {
                piece.clear();
                tape.read_onto(left.min(64 << 10), &mut piece)?;
                put(&piece)?;
                left -= piece.len();
            }
        }
        self.containers.clear();
        put(&self.held).map(|()| self.held.clear())
    }
}

pub(super) fn write(
    pages: Pages,
    format: Format,
    file: &File,
    path: &Path,
    scratch: &Scratch,
) -> Result<()> {
    let (mut writer, mut bucket) = (BufWriter::with_capacity(64 << 10, file), Bucket::default());
    let mut put = |bytes: &[u8]| writer.write_all(bytes).map_err(Error::file(path));
    if format == Format::Roaring {
        pages.into_iter().try_for_each(|page| bucket.push(page?, scratch))?;
        bucket.drain(put)?;
        return writer.flush().map_err(Error::file(path));
    }
    let (mut pages, mut buckets) = (pages.peekable(), 0u64);
    put(&[0; 8])?;
    while let Some(first) = pages.next().transpose()? {
        let high = first.start >> 32;
        bucket.push(first, scratch)?;
        while let Some(page) =
            pages.next_if(|page| page.as_ref().is_ok_and(|it| it.start >> 32 == high))
        {
            bucket.push(page?, scratch)?;
        }
        put(&(high as u32).to_le_bytes())?;
        bucket.drain(&mut put)?;
        buckets += 1;
    }
    writer
        .flush()
        .and_then(|()| file.write_all_at(&buckets.to_le_bytes(), 0))
        .map_err(Error::file(path))
}
