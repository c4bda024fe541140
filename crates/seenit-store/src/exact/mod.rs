//! An exact set in a file, with or without a window, of any size in bounded memory.
//!
//! Each lane looks keys up in the saved runs, and keeps those it has changed in memory. When
//! that memory runs out, a live set writes the changes past the file's committed end and looks
//! them up there. Any other goes on through piles, as a [`CappedSet`](crate::CappedSet) does. So
//! does a set whose look-ups need too many reads, for the rest of the input or for one round.

mod capped_window;
mod combine;
mod journal;
mod lane;
mod long;
mod overflow;
mod pile_search;
mod runs;
mod search;
mod shares;
mod sorter;
mod writer;

use std::collections::VecDeque;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

pub use capped_window::CappedWindow;
pub(crate) use combine::combine;
use lane::Lane;
use overflow::{Held, Overflow};
use pile_search::PileSearch;
use runs::Runs;
use search::{Search, far_text};
use seenit::{Hand, Key, KeyBatch, KeySet, Memory, Splitter};
use shares::{Shares, beside_threads};
use writer::Writer;

use crate::checks::{check_key_lengths, check_range, check_shrinkage};
use crate::file::Stored;
use crate::overflow::capped::PILES;
use crate::overflow::pile::Piles;
use crate::overflow::strain::Strain;
use crate::parallel::lock;
use crate::set_file::Opening;
use crate::tree::LONGEST_NEAR;
use crate::window::slice_at;
use crate::writing::Writing;
use crate::{
    Access, Commit, Info, Late, Ledger, Limits, MOST_KEY_BYTES, Options, Result, Set, Settings,
    Verdict,
};

pub(crate) struct ExactSet {
    path: PathBuf,
    settings: Settings,
    access: Access,
    options: Options,
    /// Whether verdicts may wait for the end of the input.
    may_be_late: bool,
    shares: Shares,
    splitter: Splitter,
    lanes: Vec<Mutex<Lane>>,
    /// Taken before any lane.
    changes: Writing<Changes>,
    arrivals: Mutex<Arrivals>,
    strain: Strain,
    lent_bytes: AtomicUsize,
    /// The runs as opened or last committed, and the file's length then.
    committed: Mutex<(Runs, u64)>,
    wants_pause: AtomicBool,
    /// What a rebuilt set must have half of.
    old_keys: u64,
}

struct Changes {
    writer: Writer,
    held: Option<Held>,
}

/// How each batch in flight is treated, on which its lanes and the writer must agree.
struct Arrivals {
    confirmed: u64,
    in_flight: VecDeque<Arrival>,
    latest: Arrival,
}

#[derive(Clone, Copy)]
struct Arrival {
    slice: u64,
    /// Whether every lane puts its keys off.
    is_late: bool,
}

impl ExactSet {
    pub fn open(opening: Opening, options: &Options) -> Result<Self> {
        let Opening { path, stored, editor, settings, access, old_keys } = opening;
        let saved = match (&stored, &editor) {
            (Some(stored), _) => Runs::read(stored)?,
            (None, editor) => Runs::new(editor.as_ref().map_or(0, |editor| editor.seed())),
        };
        let may_be_late = options.pace.may_be_late(&settings);
        let shares = Shares::new(options, access, may_be_late, &saved);
        let splitter = Splitter::new(options.limits.lanes().ilog2());
        let images = Memory::capped(shares.images);
        // A live lane can't refuse a key. It asks for a pause well before its share is used.
        let changed = if may_be_late { Memory::capped(shares.changed) } else { Memory::default() };
        let lane = |_| {
            let search = Search::caching_in(&images, shares.images);
            Mutex::new(Lane::new(saved.clone(), splitter.new_part(&changed), search))
        };
        let changes = editor.map(|editor| Changes {
            writer: Writer::new(
                editor,
                saved.clone(),
                access == Access::Remove,
                shares.journal,
                options,
            ),
            held: None,
        });
        let slice = slice_at(settings.window, (options.clock)()).max(saved.latest);
        let latest = Arrival { slice, is_late: false };
        Ok(Self {
            lanes: (0..splitter.parts()).map(lane).collect(),
            changes: Writing::new(&path, changes),
            arrivals: Mutex::new(Arrivals { confirmed: 0, in_flight: VecDeque::new(), latest }),
            strain: Strain::default(),
            lent_bytes: AtomicUsize::new(0),
            committed: Mutex::new((saved, stored.map_or(0, |Stored { header, .. }| header.end))),
            wants_pause: AtomicBool::new(false),
            options: options.clone(),
            path,
            settings,
            access,
            may_be_late,
            shares,
            splitter,
            old_keys,
        })
    }

    /// The current slice. Time stands still where verdicts may be late, and during a round.
    fn now(&self, Arrivals { latest, .. }: &mut Arrivals) -> u64 {
        if !self.may_be_late && !latest.is_late && self.settings.window.is_some() {
            latest.slice = slice_at(self.settings.window, (self.options.clock)()).max(latest.slice);
        }
        latest.slice
    }

    /// How the lane's next batch is treated. The first lane to get it decides.
    fn arrival(&self, lane: &Lane, batch: &KeyBatch) -> Arrival {
        let arrivals = &mut *lock(&self.arrivals);
        let index = (lane.staged - arrivals.confirmed) as usize;
        if index == arrivals.in_flight.len() {
            self.now(arrivals);
            // Piles cost about one reading of the whole set, which the searches have then spent.
            // A round must begin with a key that is sure to be late, for the caller to know of it.
            arrivals.latest.is_late = arrivals.latest.is_late
                || self.strain.reads() > lane.saved.leaves() / 4
                    && !batch.is_empty()
                    && batch.bytes.len() <= LONGEST_NEAR
                    && (self.may_be_late || self.options.allows_round(&self.settings));
            arrivals.in_flight.push_back(arrivals.latest);
        }
        arrivals.in_flight[index]
    }

    /// Judges a hand that has no key too long for a leaf.
    fn stage_near(
        &self,
        (number, lane): (usize, &mut Lane),
        batch: &KeyBatch,
        hand: &Hand,
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let Arrival { slice, is_late } = self.arrival(lane, batch);
        let is_new_slice = slice > lane.slice;
        lane.begin(slice);

        let mut first_late = 0;
        if !is_late && lane.overflow.is_none() {
            let outcome = lane.judge(self.access, batch, hand, verdicts)?;
            let reads = std::mem::take(&mut lane.search.finder.strain);
            self.strain.add(reads, batch.len() / self.lanes.len());
            let is_large = lane.changed.memory_bytes() > self.shares.changed / 2 / self.lanes.len();
            if !self.may_be_late && self.access != Access::Read && (is_large || is_new_slice) {
                self.wants_pause.store(true, Relaxed);
            }
            first_late = match outcome {
                Err(stop) if self.may_be_late => stop.done,
                outcome => return Ok(outcome.map_err(seenit::Error::from)?),
            };
        }
        lane.overflow.get_or_insert_with(|| {
            let piles = Piles::new(number, self.lanes.len(), &self.options.limits.scratch);
            Overflow::new(piles, &lane.saved)
        });
        lane.put_off(self.access, (batch, hand), first_late, self.may_be_late, verdicts)
    }

    /// The limits of work on the piles. In a round, the caller's buffers and commits go on.
    fn settling_limits(&self) -> Limits {
        let mut limits = self.options.limits.clone();
        if !self.may_be_late {
            let all = limits.staging_bytes + self.lent_bytes.load(Relaxed);
            limits.settling_bytes = beside_threads(all, &limits);
        }
        limits
    }

    fn all_lanes(&self) -> Vec<MutexGuard<'_, Lane>> {
        self.lanes.iter().map(lock).collect()
    }

    /// Every lane, if none has a batch that is not yet confirmed.
    fn idle_lanes(&self) -> Option<Vec<MutexGuard<'_, Lane>>> {
        let lanes = self.all_lanes();
        lock(&self.arrivals).in_flight.is_empty().then_some(lanes)
    }

    /// Has idle lanes find their changed keys in the runs of a writer that has flushed them.
    fn refresh(&self, lanes: Vec<MutexGuard<'_, Lane>>, writer: &Writer) {
        for mut lane in lanes {
            lane.forget_changes();
            lane.saved = writer.runs.clone();
        }
        self.wants_pause.store(false, Relaxed);
    }
}

impl Ledger for ExactSet {
    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn longest_key(&self) -> usize {
        if self.access.adds() { MOST_KEY_BYTES } else { usize::MAX }
    }

    fn deal(&self, batch: &KeyBatch, hands: &mut Vec<Hand>) {
        self.splitter.deal(batch, hands);
    }

    fn stage(
        &self,
        number: usize,
        batch: &KeyBatch,
        hands: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        check_key_lengths(&self.path, batch, self.longest_key())?;
        let (lane, hand) = (&mut *lock(&self.lanes[number]), &hands[number]);
        let is_far = |&row: &usize| far_text(batch, row).is_some();
        if batch.bytes.len() <= LONGEST_NEAR {
            return self.stage_near((number, lane), batch, hand, verdicts);
        }
        let mut near = Hand::default();
        near.select(hand, |row| !is_far(&row));
        self.stage_near((number, lane), batch, &near, verdicts)?;
        for row in hand.rows().filter(is_far) {
            verdicts[row] =
                lane.judge_far(self.access, batch, row, &self.options.limits.scratch)?;
        }
        Ok(())
    }

    fn note_wait(&self, waited: Duration) {
        self.strain.rest(waited);
    }

    fn lend_memory(&self, bytes: usize) {
        self.lent_bytes.store(bytes, Relaxed);
    }

    /// The changed keys and the runs' images are dropped to make room.
    fn settle(&self) -> Result<Late> {
        let (mut piles, mut saved) = (Vec::new(), lock(&self.lanes[0]).saved.uncached());
        let mut longest_key = 0;
        for mut lane in self.all_lanes() {
            lane.forget_changes();
            lane.saved = saved.clone();
            if let Some(overflow) = lane.overflow.take() {
                longest_key = overflow.piles.longest_key.max(longest_key);
                piles.extend(overflow.piles.rewind()?);
            }
        }
        self.changes.with(|Changes { writer, .. }| {
            writer.runs = writer.runs.uncached();
            writer.flush()?;
            // The piles of a round may have keys that were changed before it.
            if !self.may_be_late {
                saved = writer.runs.clone();
            }
            Ok(())
        })?;
        {
            let (committed, _) = &mut *lock(&self.committed);
            *committed = committed.uncached();
        }
        self.strain.clear();
        let Arrival { slice, .. } = {
            let latest = &mut lock(&self.arrivals).latest;
            std::mem::replace(latest, Arrival { is_late: false, ..*latest })
        };
        let (limits, change) = (self.settling_limits(), self.access.changing_verdict());
        let judge = |search: &mut PileSearch, pile, limits: &Limits| {
            search.judge(pile, (&saved, slice), change, limits)
        };
        let late = Late::judge(piles.clone(), &limits, longest_key, judge)?;
        self.changes.with(|Changes { held, .. }| {
            if let Some(held) = held {
                held.settled = (piles, late.rereadable());
            }
            Ok(())
        })?;
        Ok(late)
    }

    fn confirm(&self, batch: &KeyBatch, verdicts: &[Verdict]) -> Result<()> {
        let Arrival { slice, .. } = {
            let mut arrivals = lock(&self.arrivals);
            arrivals.confirmed += 1;
            arrivals.in_flight.pop_front().expect("a batch is staged before it is confirmed")
        };
        let Some(change) = self.access.changing_verdict() else { return Ok(()) };
        self.changes.with(|Changes { writer, held }| {
            writer.advance(slice)?;
            if held.is_some() || verdicts.iter().fold(false, |any, verdict| any | verdict.is_late())
            {
                // Settling does all that a pause would.
                self.wants_pause.store(false, Relaxed);
                let held = held.get_or_insert_with(|| Held::new(&self.options.limits.scratch));
                return held.push(batch, verdicts, change);
            }
            for_each_row(verdicts, change, |row| writer.note(batch.key(row)))?;
            if self.wants_pause.load(Relaxed)
                && let Some(lanes) = self.idle_lanes()
            {
                writer.flush()?;
                writer.tidy(Commit::Interim)?;
                self.refresh(lanes, writer);
            }
            Ok(())
        })
    }

    fn confirm_held(&self, tickets: u64) -> Result<()> {
        let Some(change) = self.access.changing_verdict() else { return Ok(()) };
        self.changes.with(|Changes { writer, held }| {
            let Some(held) = held.take() else { return Ok(()) };
            let stretches = PILES / self.lanes.len();
            held.release(tickets, change, stretches, writer, &self.settling_limits())?;
            writer.flush()?;
            self.refresh(self.all_lanes(), writer);
            Ok(())
        })
    }

    fn commit(&self, when: Commit) -> Result<bool> {
        self.changes.with(|Changes { writer, .. }| {
            // The memory of the changed keys is better spent on sorting and writing them.
            let mut idle = (when == Commit::Last).then(|| self.idle_lanes()).flatten();
            let changed = idle.iter_mut().flatten().map(|lane| lane.take_changes());
            let changed: Vec<_> = changed.collect();
            thread::scope(|scope| {
                // Giving much back takes a while, and sorting starts on one thread.
                if changed.iter().map(KeySet::memory_bytes).sum::<usize>() > 32 << 20 {
                    scope.spawn(|| drop(changed));
                } else {
                    drop(changed);
                }
                writer.flush()
            })?;
            check_shrinkage(&self.path, self.old_keys, writer.runs.len(0))?;
            writer.commit(when)?;
            if let Some(lanes) = idle {
                self.refresh(lanes, writer);
            }
            *lock(&self.committed) = (writer.runs.clone(), writer.editor.volume().end());
            Ok(())
        })?;
        Ok(true)
    }

    fn wants_pause(&self) -> bool {
        self.wants_pause.load(Relaxed)
    }
}

impl Set for ExactSet {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        let now = self.now(&mut lock(&self.arrivals));
        let (runs, bytes) = &*lock(&self.committed);
        Ok(Info { keys: runs.len(now), bytes: *bytes, current_rate: None })
    }

    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let (runs, now) = (lock(&self.committed).0.clone(), self.now(&mut lock(&self.arrivals)));
        if runs.for_each_key(0, now, &mut *visit)?.is_continue() {
            _ = runs.for_each_key(1, now, visit)?;
        }
        Ok(())
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        check_range(&self.path, self.access, &range)?;
        let mut added = 0;
        if !range.is_empty() {
            self.changes.with(|Changes { writer, .. }| {
                let lanes = self.idle_lanes().expect("no batch is in flight");
                writer.advance(self.now(&mut lock(&self.arrivals)))?;
                added = writer.add_range(range)?;
                self.refresh(lanes, writer);
                Ok(())
            })?;
        }
        Ok(added)
    }
}

/// Visits the rows with the wanted verdict, without a branch for each that no predictor could learn.
#[inline(always)]
fn for_each_row(
    verdicts: &[Verdict],
    wanted: Verdict,
    mut visit: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    for (block, verdicts) in verdicts.chunks(256).enumerate() {
        let (mut rows, mut count) = ([0u8; 256], 0);
        for (row, &verdict) in verdicts.iter().enumerate() {
            rows[count % 256] = row as u8;
            count += usize::from(verdict == wanted);
        }
        rows[..count].iter().try_for_each(|&row| visit(block * 256 + usize::from(row)))?;
    }
    Ok(())
}
