//! One lane's verdicts: from the saved runs, and from the keys that it has changed since.

use seenit::{Hand, Key, KeyBatch, KeySet};

use super::long::LongKeys;
use super::runs::{Runs, Search, far_text};
use crate::overflow::late::judge_pile;
use crate::overflow::pile::{Piles, read_keys, write_key};
use crate::window::is_live;
use crate::{Access, Limits, Result, Scratch, TapeReader, Verdict};

/// The verdict of a key that staging changes, if any is changed.
pub(super) fn changing_verdict(access: Access) -> Option<Verdict> {
    match access {
        Access::Read => None,
        Access::Remove => Some(Verdict::SEEN),
        Access::Add | Access::Rebuild { .. } => Some(Verdict::NEW),
    }
}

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

/// Piles that each meet one stretch of the saved runs, so that it is read in order and once.
pub(super) struct Overflow {
    pub piles: Piles,
    /// For each side, the places at which the piles after the first begin. None if the runs
    /// have too few keys on that side to matter.
    cuts: [Vec<u64>; 2],
}

impl Overflow {
    pub fn new(piles: Piles, saved: &Runs) -> Self {
        let cuts = [0, 1].map(|side| {
            let largest =
                saved.list.iter().map(|run| &run.trees[side]).max_by_key(|tree| tree.bytes);
            let cuts = largest.map_or(Vec::new(), |tree| tree.cuts(piles.splitter.parts()));
            if cuts.len() + 1 < piles.splitter.parts() / 4 { Vec::new() } else { cuts }
        });
        Self { piles, cuts }
    }

    #[inline]
    fn put_off(&mut self, saved: &Runs, key: Key) -> Result<Verdict> {
        let side = crate::tree::Side::of(key);
        let pile = match &self.cuts[side][..] {
            [] => self.piles.splitter.split(key).0,
            cuts => {
                let place = saved.sides[side].place(key);
                cuts.partition_point(|&cut| cut <= place)
            }
        };
        self.piles.put_off(pile, key)
    }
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
        let is_changed = changing_verdict(access) == Some(absent.into())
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
        let Some(change) = changing_verdict(access) else {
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

    /// Gives late verdicts from `first_row` on, except to the keys that it has changed.
    pub fn put_off(
        &mut self,
        access: Access,
        batch: &KeyBatch,
        hand: &Hand,
        first_row: usize,
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let overflow = self.overflow.as_mut().expect("the lane has piles");
        let is_changed = &mut self.first_time;
        is_changed.resize(batch.len(), false);
        self.changed.contains_hand(hand, batch, is_changed);
        for (row, _) in hand.keys(batch).filter(|&(row, _)| row >= first_row) {
            verdicts[row] = match is_changed[row] {
                true => (access == Access::Remove).into(),
                false => overflow.put_off(&self.saved, batch.key(row))?,
            };
        }
        Ok(())
    }
}

/// A verdict for each key of a pile, and how many are new. The saved runs settle some keys, and
/// the others are judged among themselves as any pile is.
pub(super) fn judge_against(
    saved: &Runs,
    slice: u64,
    access: Access,
    mut pile: TapeReader,
    limits: &Limits,
) -> Result<(TapeReader, u64)> {
    if saved.list.is_empty() && changing_verdict(access) == Some(Verdict::NEW) {
        return judge_pile(pile, limits);
    }
    let (mut answers, mut candidates) = (limits.scratch.tape(), limits.scratch.tape());
    let (mut batch, mut search) = (KeyBatch::default(), Search::default());
    let is_candidate = |found: bool| changing_verdict(access) == Some((!found).into());
    // The more keys are sorted together, the more of them share a leaf.
    let scale = (limits.settling_bytes >> 20).clamp(1, 1024);
    while !pile.is_at_end() {
        read_keys(&mut pile, &mut batch, scale)?;
        search.run(saved, slice, &batch, 0..batch.len())?;
        answers.write(bytemuck::cast_slice(&search.found))?;
        for (key, _) in batch.iter().zip(&search.found).filter(|&(_, &found)| is_candidate(found)) {
            write_key(&mut candidates, key)?;
        }
    }
    drop((batch, search));

    let (mut first_times, _) = judge_pile(candidates.rewind()?, limits)?;
    let (mut answers, mut verdicts, mut new_keys) = (answers.rewind()?, limits.scratch.tape(), 0);
    while !answers.is_at_end() {
        let found = answers.read()? == [1];
        // A key that an earlier row has changed is no longer as it was saved.
        let is_changed = is_candidate(found) && first_times.read()? == [0];
        let absent = found == is_changed;
        new_keys += u64::from(absent);
        verdicts.write(bytemuck::bytes_of(&Verdict::from(absent)))?;
    }
    Ok((verdicts.rewind()?, new_keys))
}
