//! Changes to a file of integers, which a commit merges with the old file into a new one.

use std::fs::File;
use std::ops::RangeInclusive;

use seenit::{IntSet, Key, KeyBatch, KeyRows, Memory};

use super::ForeignFile;
use super::int_file::{self, IntFile, judge_ints, limit, unfit};
use super::loaded::Room;
use super::open_set::{Contents, Writable};
use super::pages::{self, Pages};
use super::replacer::Replacer;
use crate::{Access, Operation, Options, Result, Scratch, Settings};

pub(super) struct IntWriter {
    place: ForeignFile,
    /// The file as it was opened.
    old: Option<IntFile>,
    removes: bool,
    /// The latest keys to add or to remove.
    recent: IntSet,
    /// Earlier ones, in temporary files that each have over twice the keys of the next.
    spilled: Vec<IntFile>,
    scratch: Scratch,
}

impl IntWriter {
    pub fn open(replacer: &Replacer, access: Access, options: &Options) -> Result<Self> {
        let place = replacer.place.clone();
        // The last third is for the pages and headers of the files that are being merged.
        let (third, scratch) = (options.limits.staging_bytes / 3, options.limits.scratch.clone());
        let room = Room { bytes: third, scratch: scratch.clone() };
        let old = replacer.old()?.map(|old| IntFile::open(old, place.format, Some(room)));
        Ok(Self {
            old: old.transpose()?.filter(|_| !matches!(access, Access::Rebuild { .. })),
            removes: access == Access::Remove,
            recent: IntSet::new_in(&Memory::capped(third)),
            spilled: Vec::new(),
            scratch,
            place,
        })
    }

    /// The set with every change so far.
    fn pages(&self) -> Pages<'_> {
        let unite = |all, more| pages::combine(Operation::Union, all, more);
        let spilled = self.spilled.iter().map(IntFile::pages);
        let changes = spilled.rfold(pages::of_rising(self.recent.iter()), unite);
        let operation = if self.removes { Operation::Diff } else { Operation::Union };
        match &self.old {
            Some(old) => pages::combine(operation, old.pages(), changes),
            None => changes,
        }
    }

    fn keep(&mut self, mut file: IntFile) -> Result<()> {
        while let Some(last) = self.spilled.last()
            && last.len()? <= 2 * file.len()?
        {
            file = IntFile::temporary(
                &self.scratch,
                pages::combine(Operation::Union, last.pages(), file.pages()),
            )?;
            self.spilled.pop();
        }
        self.spilled.push(file);
        Ok(())
    }

    /// Notes the keys as changed, and says which weren't yet.
    fn note(&mut self, mut keys: &[u64], mut first: &mut [bool]) -> Result<()> {
        while !keys.is_empty() {
            let mut earlier = vec![false; keys.len()];
            self.spilled.iter_mut().try_for_each(|file| file.look_up(keys, &mut earlier))?;
            let stop = self.recent.try_insert_many(keys, first).err();
            let done = stop.as_ref().map_or(keys.len(), |stop| stop.done);
            first[..done].iter_mut().zip(earlier).for_each(|(first, earlier)| *first &= !earlier);
            (keys, first) = (&keys[done..], &mut first[done..]);
            match stop {
                Some(stop) if self.recent.is_empty() => return Err(stop.cause.into()),
                Some(_) => {
                    let file =
                        IntFile::temporary(&self.scratch, pages::of_rising(self.recent.iter()))?;
                    self.recent.clear();
                    self.keep(file)?;
                }
                None => {}
            }
        }
        Ok(())
    }
}

impl Contents for IntWriter {
    fn settings(&self) -> Settings {
        Settings::default()
    }

    fn judge(&mut self, batch: &KeyBatch, absent: &mut [bool]) -> Result<()> {
        let most = limit(self.place.format);
        if !self.removes
            && !batch.as_ints().is_some_and(|ints| ints.iter().all(|&int| int <= most))
            && let Some(key) =
                batch.iter().find(|&key| !matches!(key, Key::Int(int) if int <= most))
        {
            return Err(unfit(&self.place, key));
        }
        judge_ints(batch, absent, |keys, absent| {
            let mut was_there = vec![false; keys.len()];
            self.old.iter_mut().try_for_each(|old| old.look_up(keys, &mut was_there))?;
            self.note(keys, absent)?;
            for (answer, was_there) in absent.iter_mut().zip(was_there) {
                let is_first = *answer;
                *answer =
                    if self.removes { !(is_first && was_there) } else { is_first && !was_there };
            }
            Ok(())
        })
    }
}

impl Writable for IntWriter {
    fn add_range(&mut self, range: RangeInclusive<u64>) -> Result<u64> {
        if range.is_empty() {
            return Ok(0);
        } else if *range.end() > limit(self.place.format) {
            return Err(unfit(&self.place, Key::Int(*range.end())));
        }
        let new = IntFile::temporary(
            &self.scratch,
            pages::combine(Operation::Diff, pages::of_range(range), self.pages()),
        )?;
        let added = new.len()?;
        self.keep(new).map(|()| added)
    }

    fn write(&self, file: &File) -> Result<u64> {
        int_file::write(self.pages(), &self.place, file, &self.scratch)
    }
}
