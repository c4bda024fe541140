//! Sorts any number of distinct keys into runs, in a temporary file.

use std::sync::{Arc, Mutex};

use seenit::Key;

use super::journal::{Journal, lone_text};
use super::runs::{Run, Runs, Tiers};
use crate::file::Volume;
use crate::parallel::lock;
use crate::tree::{Item, LONGEST_NEAR, Tree};
use crate::{Limits, Result};

pub(super) struct Sorter {
    journal: Journal,
    runs: Runs,
    volume: Arc<Volume>,
    threads: usize,
}

impl Sorter {
    /// Makes runs for one `slice` in the order of `like`, in `room` bytes of memory.
    pub fn new(like: &Runs, slice: u64, room: usize, limits: &Limits) -> Result<Self> {
        Ok(Self {
            journal: Journal::new(like.sides, room),
            runs: Runs { sides: like.sides, latest: slice, list: Vec::new() },
            volume: Arc::new(limits.scratch.volume()?),
            threads: limits.threads,
        })
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key) -> Result<()> {
        if let Key::Bytes(text) = key
            && text.len() > LONGEST_NEAR
        {
            return self.keep(1, lone_text(self.runs.sides, text, &self.volume)?);
        }
        if self.journal.is_full() {
            self.flush()?;
        }
        self.journal.push(key)
    }

    /// Takes a text of another tree.
    #[inline(always)]
    pub fn push_text(&mut self, item: Item) -> Result<()> {
        match item.far() {
            None => self.push(Key::Bytes(item.data)),
            Some(text) => {
                // All threads together have room for one such text.
                static IN_MEMORY: Mutex<()> = Mutex::new(());
                let _turn = lock(&IN_MEMORY);
                self.push(Key::Bytes(&text.read()?))
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        let (keys, trees) = (self.journal.len(), self.journal.drain(&self.volume, self.threads)?);
        self.keep(keys, trees)
    }

    fn keep(&mut self, keys: usize, trees: [Tree; 2]) -> Result<()> {
        self.runs.push(Run { slice: self.runs.latest, gain: keys as i64, trees });
        self.runs.merge_tiers(Tiers::LITTLE_WORK, self.threads, || Ok(self.volume.clone()))
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Run>>> {
        self.flush().map(|()| self.runs.list)
    }
}
