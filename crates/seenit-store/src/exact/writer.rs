//! Turns changed keys into runs, keeps the runs few and the file small, and commits.

use std::ops::RangeInclusive;
use std::sync::Arc;

use seenit::Key;

use super::journal::{Journal, lone_text};
use super::runs::{Run, Runs, Tiers};
use crate::file::{Editor, HEADER_BYTES, QUICK_BYTES};
use crate::tree::{Builder, Container, LONGEST_NEAR, Rule, Segment, Tree};
use crate::{Commit, Error, Options, Result};

pub(super) struct Writer {
    pub editor: Editor,
    /// Those committed, and those written since.
    pub runs: Runs,
    journal: Journal,
    /// Whether the keys are being removed.
    removes: bool,
    /// Whether the runs differ from those committed.
    changed: bool,
    /// Housekeeping has failed, and is left to another writer.
    untidy: bool,
    options: Options,
}

impl Writer {
    pub fn new(editor: Editor, runs: Runs, removes: bool, room: usize, options: &Options) -> Self {
        let (journal, changed) = (Journal::new(runs.sides, room), editor.is_unpublished());
        Self { editor, runs, journal, removes, changed, untidy: false, options: options.clone() }
    }

    fn threads(&self) -> usize {
        self.options.limits.threads
    }

    /// Moves on to a later slice. The keys noted so far stay in the old one.
    pub fn advance(&mut self, slice: u64) -> Result<()> {
        if slice > self.runs.latest {
            self.flush()?;
            self.runs.advance(slice);
        }
        Ok(())
    }

    /// Takes a key that has gone from absent to present, or the reverse.
    #[inline(always)]
    pub fn note(&mut self, key: Key) -> Result<()> {
        if let Key::Bytes(text) = key
            && text.len() > LONGEST_NEAR
        {
            self.absorb(1, lone_text(self.runs.sides, text, self.editor.volume())?)?;
            return self.merge_tiers(Tiers::LITTLE_WORK);
        }
        if self.journal.is_full() {
            self.flush()?;
            self.merge_tiers(Tiers::LITTLE_WORK)?;
        }
        self.journal.push(key)
    }

    /// Takes such texts that are in its volume already, in order.
    pub fn note_texts(&mut self, segments: Vec<Segment>) -> Result<()> {
        let (volume, [ints, texts]) = (self.editor.volume(), self.runs.sides);
        let trees = [Tree::write(volume, ints, Vec::new())?, Tree::write(volume, texts, segments)?];
        self.absorb(trees[1].items as i64, trees)?;
        self.merge_tiers(Tiers::LITTLE_WORK)
    }

    /// The most memory that noted keys take.
    pub fn journal_room(&self) -> usize {
        self.journal.room
    }

    /// Writes the noted keys as a run, past the committed end.
    pub fn flush(&mut self) -> Result<()> {
        let keys = self.journal.len() as i64;
        if keys == 0 {
            return Ok(());
        }
        let trees = self.journal.drain(self.editor.volume(), self.options.limits.threads)?;
        self.absorb(keys, trees)
    }

    /// Takes the trees of so many noted keys.
    fn absorb(&mut self, keys: i64, trees: [Tree; 2]) -> Result<()> {
        let (volume, threads) = (self.editor.volume().clone(), self.threads());
        let run = Run { slice: self.runs.latest, gain: keys, trees };
        if !self.removes {
            self.push(run);
        } else if self.runs.list.iter().all(|old| old.slice == run.slice) {
            self.push(Run { gain: -keys, ..run });
        } else {
            // A removal must expire together with the key that it cancels.
            let removed = [Arc::new(run)];
            for old in self.runs.by_slice() {
                let run = self.runs.merge(&[&removed, &old], Rule::Both, &volume, threads)?;
                self.push(Run { slice: old[0].slice, gain: -run.gain, ..run });
            }
        }
        Ok(())
    }

    pub fn push(&mut self, run: Run) {
        self.changed |= run.bytes() > 0;
        self.runs.push(run);
    }

    /// Adds whichever integers of the range are absent, and counts them.
    pub fn add_range(&mut self, range: RangeInclusive<u64>) -> Result<u64> {
        self.flush()?;
        let (volume, [ints, texts]) = (self.editor.volume().clone(), self.runs.sides);
        let (first, last) = range.into_inner();
        let (mut builder, mut container) = (Builder::new(&volume, ints), Container::default());
        for place in first >> 16..=last >> 16 {
            let lows = first.max(place << 16) as u16..=last.min(place << 16 | 0xffff) as u16;
            container.set_lows(lows);
            builder.push(container.item(place))?;
        }
        let trees = [
            Tree::write(&volume, ints, builder.finish()?)?,
            Tree::write(&volume, texts, Vec::new())?,
        ];
        let whole = [Arc::new(Run { slice: 0, gain: 0, trees })];
        let mut merge = self.runs.merge_of(0, &[&whole, &self.runs.list], Rule::FirstOnly);
        merge.within = first >> 16..=last >> 16;
        let (absent, keys) = merge.write(&volume, self.threads())?;
        let trees = [absent, Tree::write(&volume, texts, Vec::new())?];
        self.push(Run { slice: self.runs.latest, gain: keys as i64, trees });
        Ok(keys)
    }

    pub fn commit(&mut self, when: Commit) -> Result<()> {
        self.flush()?;
        let (end, stored) = (self.editor.volume().end(), self.editor.stored());
        let written = end.saturating_sub(stored.map_or(0, |stored| stored.header.end));
        // Slow housekeeping comes after a commit of its own, so as not to delay the keys. At the
        // end of a run that wrote about as much itself, that would only cost a second sync.
        let quick = if when == Commit::Last { QUICK_BYTES.max(3 * written) } else { QUICK_BYTES };
        let is_slow = match self.needs_rewrite(when) {
            true => end,
            false => self.runs.crowded_tier(Tiers::FEW_RUNS).iter().map(|run| run.bytes()).sum(),
        } > quick;
        if is_slow && (when == Commit::Interim || !self.editor.is_unpublished()) {
            self.publish()?;
        }
        if self.changed || is_slow || when == Commit::Last {
            self.tidy(when)?;
        }
        self.publish()
    }

    fn publish(&mut self) -> Result<()> {
        if std::mem::take(&mut self.changed) {
            self.editor.commit(self.runs.write(self.editor.volume())?)?;
        }
        Ok(())
    }

    /// The set is whole without this, so a full disk or a read-only folder only earns a notice.
    pub fn tidy(&mut self, when: Commit) -> Result<()> {
        if self.untidy {
            return Ok(());
        }
        let merged =
            if self.needs_rewrite(when) { Ok(()) } else { self.merge_tiers(Tiers::FEW_RUNS) };
        match merged.and_then(|()| if self.needs_rewrite(when) { self.rewrite() } else { Ok(()) }) {
            Err(error @ Error::File { .. }) => {
                self.untidy = true;
                self.options.note_untidy(&error);
                Ok(())
            }
            tidied => tidied,
        }
    }

    fn merge_tiers(&mut self, tiers: Tiers) -> Result<()> {
        self.changed |= !self.runs.crowded_tier(tiers).is_empty();
        self.runs.merge_tiers(tiers, self.threads(), || Ok(self.editor.volume().clone()))
    }

    /// Whether the file has outgrown its keys by enough to pay for writing it again.
    fn needs_rewrite(&self, when: Commit) -> bool {
        let slices = self.runs.by_slice();
        let allowed: u64 = match when {
            Commit::Interim => {
                slices.iter().flatten().map(|run| 4 * run.bytes()).sum::<u64>() + (1 << 20)
            }
            // A tenth over the largest run keeps integers within 1.25 times their least size,
            // even if the tenth is all removals.
            Commit::Last => {
                let largest =
                    slices.iter().filter_map(|runs| runs.iter().max_by_key(|run| run.bytes()));
                let allowed = largest
                    .map(|run| run.trees[0].bytes * 11 / 10 + run.trees[1].bytes * 3 / 2 + 64);
                allowed.sum::<u64>() + 2048
            }
        };
        self.editor.volume().end() > HEADER_BYTES + allowed
    }

    /// Goes on in a new file that has one run for each slice.
    pub fn rewrite(&mut self) -> Result<()> {
        let draft = self.editor.new_draft()?;
        let merged = self
            .runs
            .by_slice()
            .into_iter()
            .map(|runs| self.runs.merged(&runs, &draft.volume, self.threads()));
        let merged = merged.collect::<Result<Vec<Run>>>()?;
        self.editor.adopt(draft);
        self.runs.list.clear();
        self.changed = true;
        merged.into_iter().for_each(|run| self.push(run));
        Ok(())
    }
}
