//! Arrays of small pages in a file, each with its own checksum, so that any one is a read away.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::file::{CHECKSUM_BYTES, Extent, Volume, seal};

pub(super) const PAGE_BYTES: usize = 1 << 10;
/// From one page to the next.
const STRIDE: u64 = (PAGE_BYTES + CHECKSUM_BYTES) as u64;
/// A sweep reads this many pages at once.
const SWEEP_PAGES: u64 = 64;
/// Copying this many pages costs about as much as a system call.
pub(super) const PAGES_PER_CALL: u64 = 4;
const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Table {
    pub volume: Arc<Volume>,
    pub offset: u64,
    pub pages: u64,
}

impl Table {
    pub fn open(volume: &Arc<Volume>, offset: u64, pages: u64) -> Result<Table> {
        volume.require_within(Extent { offset, len: pages.saturating_mul(STRIDE) })?;
        Ok(Table { volume: volume.clone(), offset, pages })
    }

    /// Room for pages that are all to be [written](Self::write).
    pub fn reserve(volume: Volume, pages: u64) -> Table {
        Table { offset: volume.reserve(pages * STRIDE), volume: Arc::new(volume), pages }
    }

    /// Writes pages from the `first` on, by way of a buffer. They must not have been committed.
    pub fn write(&self, first: u64, bytes: &[u8], buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        bytes.chunks(PAGE_BYTES).for_each(|page| seal_page(page, buffer));
        self.volume.write_at(self.offset + first * STRIDE, buffer)
    }

    /// The room it takes in the file.
    pub fn bytes(&self) -> u64 {
        self.pages * STRIDE
    }

    pub fn is_in(&self, volume: &Arc<Volume>) -> bool {
        Arc::ptr_eq(&self.volume, volume)
    }

    /// A reader that will be asked for about so many pages, in rising order.
    pub fn reader(&self, visits: u64) -> PageReader<'_> {
        let is_sweep = visits.saturating_mul(PAGES_PER_CALL) >= self.pages;
        let span = if is_sweep { SWEEP_PAGES } else { 1 };
        PageReader { table: self, span, loaded: 0..0, checked: None, buffer: Vec::new() }
    }
}

pub(super) struct PageReader<'a> {
    table: &'a Table,
    span: u64,
    /// The pages in the buffer, and the one that was last checked.
    loaded: Range<u64>,
    checked: Option<u64>,
    buffer: Vec<u8>,
}

impl PageReader<'_> {
    #[inline(always)]
    pub fn page(&mut self, number: u64) -> Result<&[u8]> {
        if self.checked != Some(number) {
            self.turn_to(number)?;
        }
        Ok(&self.buffer[self.start_of(number)..][..PAGE_BYTES])
    }

    #[inline(always)]
    fn start_of(&self, number: u64) -> usize {
        ((number - self.loaded.start) * STRIDE) as usize
    }

    fn turn_to(&mut self, number: u64) -> Result<()> {
        let Table { volume, offset, pages } = self.table;
        if !self.loaded.contains(&number) {
            let count = self.span.min(pages - number);
            let extent = Extent { offset: offset + number * STRIDE, len: count * STRIDE };
            volume.read(extent, &mut self.buffer)?;
            self.loaded = number..number + count;
        }
        volume.unseal(&self.buffer[self.start_of(number)..][..STRIDE as usize])?;
        self.checked = Some(number);
        Ok(())
    }
}

/// Appends a page and its checksum. A short one is filled up with zeros.
fn seal_page(page: &[u8], buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend_from_slice(page);
    buffer.resize(start + PAGE_BYTES, 0);
    seal(buffer, start);
}

/// Nothing else may append to the volume meanwhile.
pub(super) struct TableWriter {
    table: Table,
    buffer: Vec<u8>,
}

impl TableWriter {
    pub fn new(volume: &Arc<Volume>) -> Self {
        let table = Table { volume: volume.clone(), offset: volume.end(), pages: 0 };
        Self { table, buffer: Vec::new() }
    }

    pub fn pages(&self) -> u64 {
        self.table.pages
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        for page in bytes.chunks(PAGE_BYTES) {
            seal_page(page, &mut self.buffer);
            self.table.pages += 1;
            if self.buffer.len() >= WRITE_BYTES {
                self.table.volume.append(&self.buffer)?;
                self.buffer.clear();
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Table> {
        self.table.volume.append(&self.buffer)?;
        Ok(self.table)
    }
}
