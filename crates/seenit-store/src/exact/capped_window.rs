//! An exact window for a stream that may never end, which holds a memory cap and is not saved.
//!
//! It works in memory until that is full. The keys then move to sorted runs in temporary files,
//! where they are looked up as a saved set's are, until they expire.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use seenit::{Hand, Key, KeyBatch, KeyRows, KeySet, Memory, Stopped, Window};

use super::runs::{Runs, Tiers};
use super::search::Search;
use super::shares::beside_threads;
use super::sorter::Sorter;
use crate::parallel::lock;
use crate::window::slice_at;
use crate::{Ledger, Options, Result, Verdict};

/// An exact set that forgets each key between 1 and 1.25 windows after it was new, in bounded
/// memory. No verdict is ever late.
pub struct CappedWindow {
    span: Duration,
    options: Options,
    sorting_bytes: usize,
    state: Mutex<State>,
}

struct State {
    recent: Window<KeySet>,
    spilled: Runs,
    search: Search,
}

impl CappedWindow {
    /// An empty window of this length, which uses the options' limits, clock and notice.
    ///
    /// # Errors
    ///
    /// If the length is zero.
    pub fn new(span: Duration, options: Options) -> Result<Self> {
        let eighth = beside_threads(options.limits.staging_bytes, &options.limits) / 8;
        let keys = KeySet::new_in(&Memory::capped(5 * eighth));
        let state = State {
            spilled: Runs::new(keys.seed()),
            recent: Window::new(keys, span)?,
            search: Search::caching_in(&Memory::capped(2 * eighth), 2 * eighth),
        };
        Ok(Self { span, options, sorting_bytes: eighth, state: Mutex::new(state) })
    }

    /// Moves the keys in memory, and one more, to temporary files.
    fn spill(&self, State { recent, spilled, .. }: &mut State, extra: Key) -> Result<()> {
        let (limits, now) = (&self.options.limits, spilled.latest);
        let mut keep = |slice, keys: &mut dyn Iterator<Item = Key>| {
            let mut sorter = Sorter::new(spilled, slice, self.sorting_bytes, limits)?;
            for key in keys {
                sorter.push(key)?;
            }
            sorter.finish().map(|runs| spilled.list.extend(runs))
        };
        recent
            .numbered_generations()
            .try_for_each(|(slice, keys)| keep(slice, &mut keys.iter()))?;
        keep(now, &mut std::iter::once(extra))?;
        recent.clear();
        // A file of its own goes away with its run.
        spilled
            .merge_tiers(Tiers::FEW_RUNS, limits.threads, || limits.scratch.volume().map(Arc::new))
    }
}

impl State {
    /// Judges the rows from `first` on, until memory runs out, and then says at which row.
    fn judge(
        &mut self,
        batch: &KeyBatch,
        first: usize,
        now: Duration,
        verdicts: &mut [Verdict],
    ) -> Result<Result<(), Stopped>> {
        let State { recent, spilled, search } = self;
        search.run(spilled, spilled.latest, batch, first..batch.len())?;
        let rows: Vec<_> = (first..batch.len()).filter(|&row| !search.found[row]).collect();
        let mut new = vec![false; rows.len()];
        let outcome = match batch.as_ints().filter(|ints| ints.len() == rows.len()) {
            Some(ints) => recent.insert_many(ints, &mut new, now),
            None => {
                let keys: Vec<Key> = rows.iter().map(|&row| batch.key(row)).collect();
                recent.insert_many(&keys, &mut new, now)
            }
        };
        let done = outcome.as_ref().map_or_else(|stop| stop.done, |()| rows.len());
        rows[..done].iter().zip(new).for_each(|(&row, new)| verdicts[row] = new.into());
        Ok(outcome.map_err(|stop| Stopped { done: rows[done], ..stop }))
    }
}

impl Ledger for CappedWindow {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let (state, now) = (&mut *lock(&self.state), (self.options.clock)());
        state.spilled.advance(slice_at(Some(self.span), now));
        let mut first = 0;
        while let Err(stop) = state.judge(batch, first, now, verdicts)? {
            if state.spilled.list.is_empty() {
                (self.options.notice)(
                    "the window's keys have outgrown --memory, so the work goes on more slowly, \
                     through temporary files"
                        .into(),
                );
            }
            // The key that was refused is new, and may be too long for any memory.
            self.spill(state, batch.key(stop.done))?;
            (verdicts[stop.done], first) = (Verdict::NEW, stop.done + 1);
        }
        Ok(())
    }
}
