//! Writes portable Roaring bitmaps, a [bucket](super::roaring) at a time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use seenit::foreign::Format;

use super::pages::{PAGE_KEYS, Page, Pages};
use super::roaring::{Container, LEAST_FOR_OFFSETS, PLAIN_COOKIE, RUN_COOKIE};
use crate::{Error, Result, Scratch, TapeWriter};

/// A bucket's containers wait in memory for its header up to this size, and then on a tape.
const MOST_HELD_BYTES: usize = 1 << 20;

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
