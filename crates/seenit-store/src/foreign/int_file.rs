//! A file of integers, in any of the formats.

use std::cell::Cell;
use std::fs::File;
use std::path::Path;

use seenit::foreign::{BitOrder, Format};
use seenit::{Key, KeyBatch};

use super::identify::identify;
use super::loaded::{Loaded, Room};
use super::open_set::{Contents, Readable, Visit};
use super::pages::{self, Page, Pages};
use super::replacer::Replacer;
use super::roaring::Roaring;
use super::source::Source;
use super::{ForeignFile, bits, roaring_writer, rules};
use crate::{Error, Info, Operation, Options, Result, Scratch, Settings};

/// Looking one key up in the file takes about as long as loading this many keys, or going
/// through this many bytes.
const KEYS_PER_LOOKUP: u64 = 128;
const BYTES_PER_LOOKUP: u64 = 4096;

/// The most memory that streaming through one file takes.
const STREAM_BYTES: usize = 2 << 20;
/// Few enough for any limit on open files.
const MOST_STREAMS: usize = 128;

/// The largest key that a format holds.
pub(super) fn limit(format: Format) -> u64 {
    match format {
        Format::Roaring64 => u64::MAX,
        // A BitSet's index is a signed int.
        Format::BitSet | Format::BitSetLongs => i32::MAX as u64,
        _ => u32::MAX.into(),
    }
}

/// The error for a key that a format can't hold.
pub(super) fn unfit(place: &ForeignFile, key: Key) -> Error {
    place.unsuited(rules::unfit_integer(place.format, key))
}

fn order_of(format: Format) -> Option<BitOrder> {
    match format {
        Format::BitSet => Some(BitOrder::LowFirst),
        Format::BitSetLongs => Some(BitOrder::BigEndianWords),
        Format::RedisBitmap => Some(BitOrder::HighFirst),
        _ => None,
    }
}

enum Layout {
    Bits(BitOrder),
    Roaring(Roaring),
}

/// Looks keys up in the file, until it has been asked enough to be worth loading.
pub(super) struct IntFile {
    source: Source,
    layout: Layout,
    /// Counting a bitmap's keys takes a pass over it.
    keys: Cell<Option<u64>>,
    lookups: u64,
    /// Where to load it, until that has been tried.
    room: Option<Room>,
    loaded: Option<Loaded>,
}

impl IntFile {
    /// Without `room`, it is never loaded.
    pub fn open(source: Source, format: Format, room: Option<Room>) -> Result<Self> {
        let (layout, keys) = match order_of(format) {
            None => match Roaring::survey(&source, format) {
                Ok(found @ Roaring { keys, .. }) => (Layout::Roaring(found), Some(keys)),
                Err(Error::Damaged { how, .. }) => return Err(source.refusal(format, how)),
                Err(other) => return Err(other),
            },
            Some(order) if order == BitOrder::BigEndianWords && !source.len.is_multiple_of(8) => {
                return Err(source.refusal(format, "it is cut off within a word"));
            }
            Some(_)
                if source.len > limit(format) / 8 + 1 || identify(&source, format).is_some() =>
            {
                return Err(source.refusal(format, "it is longer than any can be"));
            }
            Some(order) => (Layout::Bits(order), None),
        };
        Ok(Self { source, layout, keys: Cell::new(keys), lookups: 0, room, loaded: None })
    }

    /// The pages, in a file that has no name.
    pub fn temporary(scratch: &Scratch, pages: Pages) -> Result<Self> {
        let volume = scratch.volume()?;
        let place = ForeignFile::new(volume.path(), Format::Roaring64);
        write(pages, &place, volume.file(), scratch)?;
        Self::open(Source::new(volume.file(), &place.path)?, place.format, None)
    }

    pub fn len(&self) -> Result<u64> {
        let keys =
            self.keys.get().map_or_else(|| self.source.window(256 << 10).count_ones(0), Ok)?;
        self.keys.set(Some(keys));
        Ok(keys)
    }

    pub fn pages(&self) -> Pages<'_> {
        match &self.layout {
            Layout::Bits(order) => bits::read(&self.source, *order),
            Layout::Roaring(roaring) => roaring.read(&self.source),
        }
    }

    /// Marks the keys that are there, and leaves the other marks as they are.
    pub fn look_up(&mut self, keys: &[u64], found: &mut [bool]) -> Result<()> {
        if let Some(loaded) = &mut self.loaded {
            let mut own = vec![false; keys.len()];
            loaded.look_up(keys, &mut own)?;
            found.iter_mut().zip(own).for_each(|(found, own)| *found |= own);
            return Ok(());
        }
        let bound = match &self.layout {
            Layout::Bits(_) => 8 * self.source.len,
            Layout::Roaring(roaring) => roaring.bound,
        };
        let mut rows: Vec<_> =
            keys.iter().copied().zip(0..).filter(|&(key, _)| key <= bound).collect();
        self.lookups += rows.len() as u64;
        if self.lookups > self.source.len / BYTES_PER_LOOKUP
            && self.room.is_some()
            && self.lookups > self.len()? / KEYS_PER_LOOKUP
            && let Some(room) = self.room.take()
        {
            self.loaded = Loaded::new(|| self.pages(), &room)?;
            return self.look_up(keys, found);
        }
        rows.sort_unstable();
        match &self.layout {
            Layout::Bits(order) => bits::look_up(&self.source, *order, &rows, found),
            Layout::Roaring(roaring) => roaring.look_up(&self.source, &rows, found),
        }
    }
}

/// Has `judge` say which of a batch's integers were absent. Any other key is.
pub(super) fn judge_ints(
    batch: &KeyBatch,
    absent: &mut [bool],
    judge: impl FnOnce(&[u64], &mut [bool]) -> Result<()>,
) -> Result<()> {
    if let Some(ints) = seenit::KeyRows::as_ints(batch) {
        return judge(ints, absent);
    }
    let as_int = |(row, key)| if let Key::Int(int) = key { Some((row, int)) } else { None };
    let (rows, ints): (Vec<usize>, Vec<u64>) = batch.iter().enumerate().filter_map(as_int).unzip();
    let mut answers = vec![false; ints.len()];
    judge(&ints, &mut answers)?;
    absent.fill(true);
    rows.into_iter().zip(answers).for_each(|(row, answer)| absent[row] = answer);
    Ok(())
}

impl Contents for IntFile {
    fn settings(&self) -> Settings {
        Settings::default()
    }

    fn judge(&mut self, batch: &KeyBatch, absent: &mut [bool]) -> Result<()> {
        judge_ints(batch, absent, |keys, answers| {
            self.look_up(keys, answers)?;
            answers.iter_mut().for_each(|is_found| *is_found = !*is_found);
            Ok(())
        })
    }
}

impl Readable for IntFile {
    fn info(&self) -> Result<Info> {
        Ok(Info { keys: self.len()?, bytes: self.source.len, current_rate: None })
    }

    fn list(&self, visit: Visit) -> Result<()> {
        for page in self.pages() {
            if page?.keys().try_for_each(|key| visit(Key::Int(key))).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.source.path
    }
}

/// Writes the pages in the place's format, and gives their number of keys.
pub(super) fn write(
    pages: Pages,
    place: &ForeignFile,
    file: &File,
    scratch: &Scratch,
) -> Result<u64> {
    let mut keys = 0;
    let pages = Box::new(pages.map(|page| {
        let page: Page = page?;
        keys += page.lows.len();
        // Every limit is the end of a page.
        let past = page.keys().next().filter(|&first| first > limit(place.format));
        past.map_or(Ok(page), |key| Err(unfit(place, Key::Int(key))))
    }));
    match order_of(place.format) {
        Some(order) => bits::write(pages, order, file, &place.path)?,
        None => roaring_writer::write(pages, place.format, file, &place.path, scratch)?,
    }
    Ok(keys)
}

fn combined(operation: Operation, files: &[IntFile]) -> Pages<'_> {
    let rest = files[1..].iter().map(IntFile::pages);
    rest.fold(files[0].pages(), |left, right| pages::combine(operation, left, right))
}

/// Combines the files, saves the result if there is a target, and gives its number of keys.
pub(super) fn combine(
    operation: Operation,
    sources: &[ForeignFile],
    target: Option<Replacer>,
    options: &Options,
) -> Result<u64> {
    let most_files = (options.limits.staging_bytes / STREAM_BYTES).clamp(2, MOST_STREAMS);
    let mut files = Vec::new();
    for source in sources {
        if files.len() == most_files {
            let so_far = IntFile::temporary(&options.limits.scratch, combined(operation, &files))?;
            files = vec![so_far];
        }
        files.push(IntFile::open(Source::open(&source.path)?, source.format, None)?);
    }
    let pages = combined(operation, &files);
    let Some(mut target) = target else { return pages.map(|page| Ok(page?.lows.len())).sum() };
    let place = target.place.clone();
    // Anything but such a set is left alone.
    target.old()?.map(|old| IntFile::open(old, place.format, None)).transpose()?;
    target.replace(|file| write(pages, &place, file, &options.limits.scratch))
}
