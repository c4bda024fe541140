//! Judges one pile of keys against a set's runs.
//!
//! The keys are sorted a large batch at a time. Equal ones are then neighbours, and the runs are
//! read in order.

use seenit::sort::sort;
use seenit::{Key, KeyBatch};

use super::runs::Runs;
use crate::overflow::late::judge_pile;
use crate::overflow::pile::read_keys;
use crate::tree::{Finder, Query, Side};
use crate::{Limits, Result, TapeReader, Verdict};

/// Keys are sorted as words that end with so many bits of their numbers.
const NUMBER_BITS: u32 = 22;
const MOST_SCALE: usize = 1 << 9;
/// The most that a batch of scale 1 and its search take.
const SCALE_BYTES: usize = 500 << 10;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct PileSearch {
    batch: KeyBatch,
    finder: Finder,
    /// By row, 1 unless the key is known to have come before.
    is_first: Vec<u8>,
    found: Vec<bool>,
    /// By row, an integer or a text's place.
    values: Vec<u64>,
    words: Vec<u64>,
    spare: Vec<u64>,
    queries: Vec<Query>,
}

impl PileSearch {
    /// A verdict for each key of a pile, and how many are new. Staging changes the keys that get
    /// the verdict `change`, so only their first times need the runs.
    pub fn judge(
        &mut self,
        whole: TapeReader,
        (saved, slice): (&Runs, u64),
        change: Option<Verdict>,
        limits: &Limits,
    ) -> Result<(TapeReader, u64)> {
        let scale = (limits.staging_bytes / SCALE_BYTES).clamp(1, MOST_SCALE);
        let (mut pile, mut first_times) = (whole.clone(), None);
        read_keys(&mut pile, &mut self.batch, scale)?;
        if change.is_some() && !pile.is_at_end() {
            // Equal keys may lie in different batches.
            *self = Self::default();
            let among_themselves = judge_pile(whole.clone(), limits)?;
            if saved.list.is_empty() && change == Some(Verdict::NEW) {
                return Ok(among_themselves);
            }
            (pile, first_times) = (whole, Some(among_themselves.0));
            read_keys(&mut pile, &mut self.batch, scale)?;
        }
        let (mut verdicts, mut new_keys) = (limits.scratch.tape(), 0);
        while !self.batch.is_empty() {
            self.is_first.clear();
            match &mut first_times {
                Some(tape) => tape.read_onto(self.batch.len(), &mut self.is_first)?,
                None => self.is_first.resize(self.batch.len(), 1),
            }
            self.search(saved, slice, change.is_some())?;
            for (answer, &found) in self.is_first.iter_mut().zip(&self.found) {
                let is_absent = if *answer == 1 { !found } else { change == Some(Verdict::SEEN) };
                (*answer, new_keys) = (is_absent.into(), new_keys + u64::from(is_absent));
            }
            verdicts.write(&self.is_first)?;
            read_keys(&mut pile, &mut self.batch, scale)?;
        }
        Ok((verdicts.rewind()?, new_keys))
    }

    fn search(&mut self, saved: &Runs, slice: u64, skips_repeats: bool) -> Result<()> {
        self.found.clear();
        self.found.resize(self.batch.len(), false);
        self.values.clear();
        self.values.extend(self.batch.iter().map(|key| match key {
            Key::Int(int) => int,
            text => saved.sides[1].place(text),
        }));
        for side in 0..2 {
            self.sort_side(side);
            self.list_queries(saved.sides[side], skips_repeats);
            for run in saved.live(slice) {
                let Self { finder, batch, queries, found, .. } = self;
                finder.flip_in_file(&run.trees[side], batch, queries, found)?;
            }
        }
        Ok(())
    }

    /// Leaves the first times of one side in `words`, in the order of their values and then rows.
    fn sort_side(&mut self, side: usize) {
        let Self { batch, is_first, values, words, spare, .. } = self;
        let is_wanted = |&row: &usize| is_first[row] == 1 && Side::of(batch.key(row)) == side;
        words.clear();
        words.extend((0..batch.len()).filter(is_wanted).map(|row| row as u64));
        let value_of = |word: u64| values[row_of(word)];
        let (least, most) = (words.iter().map(|&word| value_of(word)))
            .fold((u64::MAX, 0), |(least, most), value| (least.min(value), most.max(value)));
        let shift = NUMBER_BITS.saturating_sub(most.saturating_sub(least).leading_zeros());
        words
            .iter_mut()
            .for_each(|word| *word |= (value_of(*word) - least) >> shift << NUMBER_BITS);
        spare.resize(words.len(), 0);
        sort(words, spare);
        for tied in words.chunk_by_mut(|a, b| a >> NUMBER_BITS == b >> NUMBER_BITS) {
            if shift > 0 && tied.len() > 1 {
                tied.sort_unstable_by_key(|&word| (value_of(word), word));
            }
        }
    }

    fn list_queries(&mut self, side: Side, skips_repeats: bool) {
        let Self { batch, is_first, values, words, queries, .. } = self;
        queries.clear();
        queries.extend(
            words.iter().map(|&word| Query { place: values[row_of(word)], row: row_of(word) }),
        );
        if skips_repeats {
            // Equal hashes are not equal keys. Those kept of the current value start at `tied`.
            let (mut kept, mut tied) = (0, 0);
            for at in 0..queries.len() {
                let query = queries[at];
                if queries[tied].place != query.place {
                    tied = kept;
                }
                let is_equal = |own: &Query| batch.key(own.row) == batch.key(query.row);
                if queries[tied..kept].iter().any(is_equal) {
                    is_first[query.row] = 0;
                } else {
                    (queries[kept], kept) = (query, kept + 1);
                }
            }
            queries.truncate(kept);
        }
        if side.is_ints() {
            queries.iter_mut().for_each(|query| query.place = side.place(Key::Int(query.place)));
        }
    }
}

fn row_of(word: u64) -> usize {
    word as usize % (1 << NUMBER_BITS)
}
