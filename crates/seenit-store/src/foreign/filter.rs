//! Guava's and Go's filters in files.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;

use seenit::foreign::{ClassicBloom, Format, GoForm, Header, Shape};
use seenit::{AsKey, Key, KeyBatch, KeyRows, Memory};

use super::open_set::{Contents, Readable, Visit, Writable};
use super::replacer::Replacer;
use super::source::Source;
use super::{ForeignFile, rules};
use crate::batches::BATCH_KEYS;
use crate::{Access, Error, Info, Options, Result, Settings};

/// Reading one key's bits from the file takes about as long as loading this many bytes.
const BYTES_PER_LOOKUP: u64 = 4096;
const NO_ROOM: &str = "the filter does not fit in memory; raise --memory";

fn refusal(source: &Source, format: Format, cause: seenit::Error) -> Error {
    match cause {
        seenit::Error::Undecodable(why) => source.refusal(format, why),
        other => source.refusal(format, other),
    }
}

/// `None` stands for JSON.
fn header(source: &Source, format: Format) -> Result<Option<Header>> {
    let parsed = Header::parse(format, &source.start(Header::BYTES)?, source.len);
    parsed.map_err(|cause| refusal(source, format, cause))
}

/// `None` if it has no room.
fn try_load(source: &Source, format: Format, memory: &Memory) -> Result<Option<ClassicBloom>> {
    let loaded = ClassicBloom::read_from(format, source.reader(), source.len, memory);
    match loaded.map_err(|error| error.downcast()) {
        Ok(filter) => Ok(Some(filter)),
        Err(Ok(seenit::Error::OutOfMemory { .. })) => Ok(None),
        Err(Ok(cause)) => Err(refusal(source, format, cause)),
        Err(Err(cause)) => Err(source.failure(cause)),
    }
}

fn load(source: &Source, format: Format, memory: &Memory) -> Result<ClassicBloom> {
    try_load(source, format, memory)?.ok_or_else(|| Error::unsuited(&source.path, NO_ROOM))
}

fn memory_of(options: &Options) -> Memory {
    Memory::capped(options.limits.staging_bytes)
}

fn unfit(place: &ForeignFile, key: &impl AsKey, cause: &seenit::Error) -> Error {
    key.with_key(|key| place.unsuited(rules::unfit_key(place.format, key, cause)))
}

/// Reads single bits from the file, until it has been asked enough to be worth loading.
pub(super) struct FilterReader {
    place: ForeignFile,
    source: Source,
    bits: Bits,
    shape: Shape,
    /// How many more keys to answer from the file. `None` once it is too large to load.
    patience: Option<u64>,
    options: Options,
}

enum Bits {
    InFile(Header),
    Loaded(ClassicBloom),
}

impl FilterReader {
    pub fn open(source: Source, format: Format, options: &Options) -> Result<Self> {
        let (shape, bits) = match header(&source, format)? {
            Some(header) => (header.shape(), Bits::InFile(header)),
            None => load(&source, format, &memory_of(options))
                .map(|it| (it.shape(), Bits::Loaded(it)))?,
        };
        let place = ForeignFile::new(&source.path, format);
        let agreed =
            rules::settle_shape(shape.scheme(), Some(shape), Access::Read, &options.settings);
        agreed.map_err(|why| place.unsuited(why))?;
        let patience = Some(source.len / BYTES_PER_LOOKUP);
        Ok(Self { place, source, bits, shape, patience, options: options.clone() })
    }

    fn load_if_due(&mut self, keys: usize) -> Result<()> {
        let (Bits::InFile(_), Some(patience)) = (&self.bits, self.patience) else { return Ok(()) };
        self.patience = patience.checked_sub(keys as u64);
        if self.patience.is_none() {
            match try_load(&self.source, self.place.format, &memory_of(&self.options))? {
                Some(filter) => self.bits = Bits::Loaded(filter),
                None => (self.options.notice)(format!(
                    "{}: the filter does not fit in --memory, so each key is looked up in the file",
                    self.place
                )),
            }
        }
        Ok(())
    }

    fn is_in_file(&self, header: &Header, key: Key, spare: &mut Vec<u8>) -> Result<bool> {
        let (_, encoding) = self.place.format.filter()?;
        encoding.encode(key, spare).map_err(|cause| unfit(&self.place, &key, &cause))?;
        for index in self.shape.indexes(self.shape.scheme().digest(spare)) {
            let (mut byte, Some((offset, mask))) = ([0], header.place(index)) else {
                return Ok(false);
            };
            self.source.read_at(offset, &mut byte)?;
            if byte[0] & mask == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Contents for FilterReader {
    fn settings(&self) -> Settings {
        rules::settings_of(self.shape)
    }

    fn judge(&mut self, batch: &KeyBatch, absent: &mut [bool]) -> Result<()> {
        self.load_if_due(batch.len())?;
        match &self.bits {
            Bits::Loaded(filter) => {
                let keys: Vec<Key> = batch.iter().collect();
                let asked = filter.may_contain_many(&keys, absent);
                asked.map_err(|stop| unfit(&self.place, &keys[stop.done], &stop.cause))?;
                absent.iter_mut().for_each(|is_found| *is_found = !*is_found);
            }
            Bits::InFile(header) => {
                let spare = &mut Vec::new();
                for (key, absent) in batch.iter().zip(absent) {
                    *absent = !self.is_in_file(header, key, spare)?;
                }
            }
        }
        Ok(())
    }
}

impl Readable for FilterReader {
    fn info(&self) -> Result<Info> {
        let ones = match &self.bits {
            Bits::Loaded(filter) => filter.ones(),
            Bits::InFile(header) => self.source.window(256 << 10).count_ones(header.offset())?,
        };
        Ok(rules::info_of(self.shape, ones, self.source.len))
    }

    fn list(&self, _: Visit) -> Result<()> {
        Err(self.place.unsuited(rules::NO_KEYS))
    }

    fn path(&self) -> &Path {
        &self.place.path
    }
}

/// The shape and form of the filter that is about to be replaced. Anything else is refused.
fn survey(replacer: &Replacer, options: &Options) -> Result<(Option<Shape>, GoForm)> {
    let ForeignFile { path, format } = &replacer.place;
    let Some(old) = replacer.old()? else {
        let is_named =
            |end: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(end));
        let named = [("json", GoForm::Json), ("gob", GoForm::Gob)]
            .into_iter()
            .find(|(end, _)| is_named(end));
        return Ok((None, named.map_or(GoForm::Binary, |(_, form)| form)));
    };
    Ok(match header(&old, *format)? {
        Some(header) => (Some(header.shape()), header.go_form()),
        None => (Some(load(&old, *format, &memory_of(options))?.shape()), GoForm::Json),
    })
}

pub(super) struct FilterWriter {
    place: ForeignFile,
    filter: ClassicBloom,
    /// With more bits set than this, no key is taken.
    most_ones: u64,
}

impl FilterWriter {
    pub fn open(replacer: &Replacer, access: Access, options: &Options) -> Result<Self> {
        let (place, memory) = (replacer.place.clone(), memory_of(options));
        let (scheme, encoding) = place.format.filter()?;
        let settle = |old| {
            rules::settle_shape(scheme, old, access, &options.settings)
                .map_err(|why| place.unsuited(why))
        };
        let filter = if let (Some(old), Access::Add) = (replacer.old()?, access) {
            let filter = load(&old, place.format, &memory)?;
            settle(Some(filter.shape())).map(|_| filter)?
        } else {
            let (old, form) = survey(replacer, options)?;
            let made = ClassicBloom::with_shape(settle(old)?, encoding, &memory);
            let mut filter = made.map_err(|_| place.unsuited(NO_ROOM))?;
            filter.set_go_form(form);
            filter
        };
        let most_ones = if options.overfill { u64::MAX } else { filter.shape().most_ones() };
        Ok(Self { place, filter, most_ones })
    }

    /// Goes in steps that can't carry the filter past its limit unnoticed.
    fn insert(&mut self, mut keys: &[impl AsKey], mut new: &mut [bool]) -> Result<()> {
        while !keys.is_empty() {
            let (shape, ones) = (self.filter.shape(), self.filter.ones());
            let room = self.most_ones.checked_sub(ones);
            let room = room.ok_or_else(|| self.place.unsuited(rules::overfull(shape, ones)))?;
            let step = (room / u64::from(shape.hashes())).clamp(1, keys.len() as u64) as usize;
            let inserted = self.filter.insert_many(&keys[..step], &mut new[..step]);
            inserted.map_err(|stop| unfit(&self.place, &keys[stop.done], &stop.cause))?;
            (keys, new) = (&keys[step..], &mut new[step..]);
        }
        Ok(())
    }
}

impl Contents for FilterWriter {
    fn settings(&self) -> Settings {
        rules::settings_of(self.filter.shape())
    }

    fn judge(&mut self, batch: &KeyBatch, absent: &mut [bool]) -> Result<()> {
        match batch.as_ints() {
            Some(ints) => self.insert(ints, absent),
            None => self.insert(&batch.iter().collect::<Vec<_>>(), absent),
        }
    }
}

impl Writable for FilterWriter {
    fn add_range(&mut self, mut range: RangeInclusive<u64>) -> Result<u64> {
        let mut added = 0;
        while !range.is_empty() {
            let ints: Vec<u64> = range.by_ref().take(BATCH_KEYS).collect();
            let new = &mut [false; BATCH_KEYS][..ints.len()];
            self.insert(&ints, new)?;
            added += new.iter().filter(|&&new| new).count() as u64;
        }
        Ok(added)
    }

    fn write(&self, file: &File) -> Result<u64> {
        self.filter.write_to(file).map_err(Error::file(&self.place.path))?;
        Ok(rules::info_of(self.filter.shape(), self.filter.ones(), 0).keys)
    }
}

/// Merges the filters, saves the result if there is a target, and gives its number of keys.
pub(super) fn unite(
    sources: &[ForeignFile],
    target: Option<Replacer>,
    options: &Options,
) -> Result<u64> {
    let surveyed = target.as_ref().map(|target| survey(target, options)).transpose()?;
    let memory = memory_of(options);
    let load = |from: &ForeignFile| load(&Source::open(&from.path)?, from.format, &memory);
    let mut union = load(&sources[0])?;
    for source in &sources[1..] {
        union.union_with(&load(source)?).map_err(|why| source.unsuited(why))?;
    }
    let (shape, ones) = (union.shape(), union.ones());
    if let Some((mut target, (_, form))) = target.zip(surveyed) {
        let place = target.place.clone();
        if ones > shape.most_ones() && !options.overfill && sources.len() > 1 {
            return Err(place.unsuited(rules::overfull(shape, ones)));
        }
        union.set_go_form(form);
        target.replace(|file| union.write_to(file).map_err(Error::file(&place.path)))?;
    }
    Ok(rules::info_of(shape, ones, 0).keys)
}
