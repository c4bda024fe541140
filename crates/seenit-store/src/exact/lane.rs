//! One lane's verdicts: from the saved runs, and from the keys that it has changed since.

use seenit::{Hand, KeyBatch, KeySet};

use super::long::LongKeys;
use super::overflow::Overflow;
use super::runs::Runs;
use super::search::{Search, far_text};
use crate::window::is_live;
use crate::{Access, Result, Scratch, Verdict};

pub(super) struct Lane {
    /// The set as it was when `changed` was last empty.
    pub saved: Runs,
    /// The keys staged since then that are to be added, or removed.
    pub changed: KeySet,
    long: LongKeys,
    /// How many batches it has been given, and the slice of the last.
    pub staged: u64,
    pub slice: u64,
    pub search: Search,
    /// Present once its verdicts are late.
    pub overflow: Option<Overflow>,
    /// Working space.
    candidates: Hand,
    first_time: Vec<bool>,
}

impl Lane {
    pub fn new(saved: Runs, changed: KeySet, search: Search) -> Self {
        let (candidates, first_time, slice) = (Hand::default(), Vec::new(), saved.latest);
        Self {
            saved,
            changed,
            long: LongKeys::default(),
            staged: 0,
            slice,
            search,
            overflow: None,
            candidates,
            first_time,
        }
    }

    /// Counts a batch that arrived in `slice`.
    pub fn begin(&mut self, slice: u64) {
        if !is_live(self.slice, slice) {
            self.forget_changes();
        }
        (self.staged, self.slice) = (self.staged + 1, slice);
    }

    pub fn forget_changes(&mut self) {
        self.take_changes();
    }

    /// Forgets them too, and leaves freeing their memory to the caller.
    pub fn take_changes(&mut self) -> KeySet {
        self.long = LongKeys::default();
        let empty = KeySet::with_seed_in(self.changed.seed(), self.changed.ints().memory());
        std::mem::replace(&mut self.changed, empty)
    }

    /// The verdict of a key that is too long for a leaf. It takes no memory, so it is never late.
    pub fn judge_far(
        &mut self,
        access: Access,
        batch: &KeyBatch,
        row: usize,
        scratch: &Scratch,
    ) -> Result<Verdict> {
        self.search.run(&self.saved, self.slice, batch, std::iter::once(row))?;
        let (absent, text) =
            (!self.search.found[row], far_text(batch, row).expect("the key is far"));
        // A key that an earlier row has changed is no longer as it was saved.
        let is_changed = access.changing_verdict() == Some(absent.into())
            && !self.long.insert(text, &self.saved, scratch)?;
        Ok((absent != is_changed).into())
    }

    /// Gives verdicts until memory runs out, and then says at which row.
    pub fn judge(
        &mut self,
        access: Access,
        batch: &KeyBatch,
        hand: &Hand,
        verdicts: &mut [Verdict],
    ) -> Result<Result<(), seenit::Stopped>> {
        self.search.run(&self.saved, self.slice, batch, hand.rows())?;
        let found = &self.search.found[..];
        let Some(change) = access.changing_verdict() else {
            hand.rows().for_each(|row| verdicts[row] = (!found[row]).into());
            return Ok(Ok(()));
        };
        let removes = change == Verdict::SEEN;
        let mut candidates = hand;
        if removes || !self.saved.list.is_empty() {
            self.candidates.select(hand, |row| found[row] == removes);
            candidates = &self.candidates;
        }
        self.first_time.clear();
        self.first_time.resize(batch.len(), false);
        let outcome = self.changed.try_insert_hand(candidates, batch, &mut self.first_time);
        if removes {
            hand.rows().for_each(|row| verdicts[row] = (!self.first_time[row]).into());
        } else {
            verdicts
                .iter_mut()
                .zip(&self.first_time)
                .for_each(|(verdict, &new)| *verdict = new.into());
        }
        Ok(outcome)
    }

    /// Gives late verdicts from `first_row` on. If it `spares_changed`, the keys that it has
    /// changed get theirs at once.
    pub fn put_off(
        &mut self,
        access: Access,
        (batch, hand): (&KeyBatch, &Hand),
        first_row: usize,
        spares_changed: bool,
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let overflow = self.overflow.as_mut().expect("the lane has piles");
        let is_changed = &mut self.first_time;
        is_changed.clear();
        is_changed.resize(batch.len(), false);
        if spares_changed && !self.changed.is_empty() {
            self.changed.contains_hand(hand, batch, is_changed);
        }
        for (row, _) in hand.keys(batch).filter(|&(row, _)| row >= first_row) {
            verdicts[row] = match is_changed[row] {
                true => (access == Access::Remove).into(),
                false => overflow.put_off(&self.saved, batch.key(row))?,
            };
        }
        Ok(())
    }
}
