//! An exact set in a file, with or without a window, of any size in bounded memory.
//!
//! Each lane looks keys up in the saved runs, and keeps those it has changed in memory. When
//! that memory runs out, a live set writes the changes past the file's committed end and looks
//! them up there. Any other goes on through piles, as a [`CappedSet`](crate::CappedSet) does.

mod capped_window;
mod combine;
mod journal;
mod lane;
mod long;
mod runs;
mod sorter;
mod writer;

use std::collections::VecDeque;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread;

pub use capped_window::CappedWindow;
pub(crate) use combine::combine;
use lane::{Lane, Overflow, changing_verdict, judge_against};
use runs::{Runs, Search, far_text};
use seenit::{Hand, Key, KeyBatch, KeySet, Memory, Splitter};
use writer::Writer;

use crate::file::Stored;
use crate::overflow::pile::{Piles, read_keys, write_key};
use crate::set::{check_key_lengths, check_range, check_shrinkage};
use crate::set_file::{Opening, Writing, lock};
use crate::tree::LONGEST_NEAR;
use crate::window::slice_at;
use crate::{
    Access, Commit, Info, Late, Ledger, Limits, MOST_KEY_BYTES, Options, Result, Set, Settings,
    TapeWriter, Verdict,
};

/// What a thread needs to search the file, or to merge runs and build a segment.
const THREAD_BYTES: usize = 2 << 20;

/// What a thread needs to judge a pile, which has no key too long for a leaf.
const PILE_THREAD_BYTES: usize = 10 * LONGEST_NEAR;

pub(crate) struct ExactSet {
    path: PathBuf,
    settings: Settings,
    access: Access,
    options: Options,
    may_be_late: bool,
    shares: Shares,
    splitter: Splitter,
    lanes: Vec<Mutex<Lane>>,
    /// Taken before any lane.
    changes: Writing<Changes>,
    slices: Mutex<Slices>,
    /// The runs as opened or last committed, and the file's length then.
    committed: Mutex<(Runs, u64)>,
    wants_pause: AtomicBool,
    /// What a rebuilt set must have half of.
    old_keys: u64,
}

/// How the memory is divided.
#[derive(Clone, Copy)]
struct Shares {
    /// For segments of the saved runs.
    images: usize,
    /// For the lanes' changed keys.
    changed: usize,
    journal: usize,
}

impl Shares {
    fn new(limits: &Limits, access: Access, may_be_late: bool, saved: &Runs) -> Self {
        let all = if may_be_late { limits.bytes_beside_piles() } else { limits.staging_bytes };
        let all = all.saturating_sub(limits.threads * THREAD_BYTES).max(all / 2);
        let saved_bytes: u64 = saved.list.iter().map(|run| run.bytes()).sum();
        // An image is up to eight times its segment, for the sparsest integers, and memory comes in
        // whole pages.
        let ample = saved_bytes.saturating_mul(10).saturating_add(1 << 20) as usize;
        let useful = if may_be_late { ample } else { usize::MAX };
        match access {
            Access::Read => Self { images: useful.min(all), changed: 0, journal: 0 },
            _ => {
                let (images, journal) = (useful.min(all / 8 * 3), all / 4);
                Self { images, changed: all - images - journal, journal }
            }
        }
    }
}

struct Changes {
    writer: Writer,
    /// From the first late verdict on, the keys that may have changed and their verdicts.
    held: Option<(TapeWriter, TapeWriter)>,
    late: Late,
}

/// The slice that each batch in flight arrived in, on which its lanes and the writer must agree.
struct Slices {
    confirmed: u64,
    in_flight: VecDeque<u64>,
    latest: u64,
}

impl ExactSet {
    pub fn open(opening: Opening, options: &Options) -> Result<Self> {
        let Opening { path, stored, editor, settings, access, old_keys } = opening;
        let saved = match (&stored, &editor) {
            (Some(stored), _) => Runs::read(stored)?,
            (None, editor) => Runs::new(editor.as_ref().map_or(0, |editor| editor.seed())),
        };
        let may_be_late = options.pace.may_be_late(&settings);
        let shares = Shares::new(&options.limits, access, may_be_late, &saved);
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
            late: Late::default(),
        });
        let latest = slice_at(settings.window, (options.clock)()).max(saved.latest);
        Ok(Self {
            lanes: (0..splitter.parts()).map(lane).collect(),
            changes: Writing::new(&path, changes),
            slices: Mutex::new(Slices { confirmed: 0, in_flight: VecDeque::new(), latest }),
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

    /// The current slice. Where verdicts may be late, time stands still.
    fn now(&self, slices: &mut Slices) -> u64 {
        if !self.may_be_late && self.settings.window.is_some() {
            slices.latest =
                slice_at(self.settings.window, (self.options.clock)()).max(slices.latest);
        }
        slices.latest
    }

    fn slice_of_batch(&self, number: u64) -> u64 {
        let mut slices = lock(&self.slices);
        let index = (number - slices.confirmed) as usize;
        if index == slices.in_flight.len() {
            let now = self.now(&mut slices);
            slices.in_flight.push_back(now);
        }
        slices.in_flight[index]
    }

    /// Judges a hand that has no key too long for a leaf.
    fn stage_near(
        &self,
        (number, lane): (usize, &mut Lane),
        slice: u64,
        batch: &KeyBatch,
        hand: &Hand,
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let is_new_slice = slice > lane.slice;
        lane.begin(slice);

        let mut first_late = 0;
        if lane.overflow.is_none() {
            let outcome = lane.judge(self.access, batch, hand, verdicts)?;
            if !self.may_be_late {
                let is_large =
                    lane.changed.memory_bytes() > self.shares.changed / 2 / self.lanes.len();
                if self.access != Access::Read && (is_large || is_new_slice) {
                    self.wants_pause.store(true, Relaxed);
                }
                return Ok(outcome.map_err(seenit::Error::from)?);
            }
            // Piles cost about one reading of the whole set, which the searches have now spent.
            let leaves = lane.saved.list.iter().flat_map(|run| &run.trees).map(|tree| tree.leaves);
            let is_strained = lane.search.finder.strain > leaves.sum();
            first_late = match outcome {
                Ok(()) if !is_strained => return Ok(()),
                Ok(()) => batch.len(),
                Err(stop) => stop.done,
            };
            let piles = Piles::new(number, self.lanes.len(), &self.options.limits.scratch);
            lane.overflow = Some(Overflow::new(piles, &lane.saved));
        }
        lane.put_off(self.access, batch, hand, first_late, verdicts)
    }

    /// Every lane, if none has a batch that is not yet confirmed.
    fn idle_lanes(&self) -> Option<Vec<MutexGuard<'_, Lane>>> {
        let lanes: Vec<_> = self.lanes.iter().map(lock).collect();
        lock(&self.slices).in_flight.is_empty().then_some(lanes)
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
        let adds = changing_verdict(self.access) == Some(Verdict::NEW);
        if adds { MOST_KEY_BYTES } else { usize::MAX }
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
        let slice = self.slice_of_batch(lane.staged);
        let is_far = |&row: &usize| far_text(batch, row).is_some();
        if batch.bytes.len() <= LONGEST_NEAR {
            return self.stage_near((number, lane), slice, batch, hand, verdicts);
        }
        let mut near = Hand::default();
        near.select(hand, |row| !is_far(&row));
        self.stage_near((number, lane), slice, batch, &near, verdicts)?;
        for row in hand.rows().filter(is_far) {
            verdicts[row] =
                lane.judge_far(self.access, batch, row, &self.options.limits.scratch)?;
        }
        Ok(())
    }

    /// This ends the staging: the changed keys are dropped to make room.
    fn settle(&self) -> Result<Late> {
        let mut piles = Vec::new();
        for mut lane in self.lanes.iter().map(lock) {
            lane.forget_changes();
            piles.extend(
                lane.overflow.take().map(|own| own.piles.rewind()).transpose()?.unwrap_or_default(),
            );
        }
        self.changes.with(|changes| changes.writer.flush())?;
        let (saved, slice) = (lock(&self.lanes[0]).saved.clone(), lock(&self.slices).latest);
        let mut limits = self.options.limits.clone();
        let left = limits.settling_bytes.saturating_sub(self.shares.images);
        limits.settling_bytes = left.max(limits.settling_bytes / 4);
        let late = Late::judge(piles, &limits, PILE_THREAD_BYTES, |pile, limits| {
            judge_against(&saved, slice, self.access, pile, limits)
        })?;
        self.changes.with(|changes| {
            changes.late = late.clone();
            Ok(())
        })?;
        Ok(late)
    }

    fn confirm(&self, batch: &KeyBatch, verdicts: &[Verdict]) -> Result<()> {
        let slice = {
            let mut slices = lock(&self.slices);
            slices.confirmed += 1;
            slices.in_flight.pop_front().expect("a batch is staged before it is confirmed")
        };
        let Some(change) = changing_verdict(self.access) else { return Ok(()) };
        self.changes.with(|Changes { writer, held, .. }| {
            writer.advance(slice)?;
            if held.is_none() && verdicts.iter().fold(false, |any, verdict| any | verdict.is_late())
            {
                let scratch = &self.options.limits.scratch;
                *held = Some((scratch.tape(), scratch.tape()));
            }
            match held {
                None => {
                    for_each_row(verdicts, |is| is == change, |row| writer.note(batch.key(row)))?
                }
                Some((keys, their_verdicts)) => for_each_row(
                    verdicts,
                    |is| is == change || is.is_late(),
                    |row| {
                        their_verdicts.write(bytemuck::bytes_of(&verdicts[row]))?;
                        write_key(keys, batch.key(row))
                    },
                )?,
            }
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

    fn confirm_held(&self, mut tickets: u64) -> Result<()> {
        self.changes.with(|Changes { writer, held, late }| {
            let Some((keys, verdicts)) = held.take() else { return Ok(()) };
            let (mut keys, mut verdicts, mut late) =
                (keys.rewind()?, verdicts.rewind()?, std::mem::take(late));
            let mut batch = KeyBatch::default();
            while tickets > 0 && !keys.is_at_end() {
                read_keys(&mut keys, &mut batch, 1)?;
                for key in batch.iter() {
                    let verdict: Verdict = bytemuck::cast(verdicts.read::<1>()?);
                    if Some(late.redeem(verdict)?) == changing_verdict(self.access) {
                        writer.note(key)?;
                    }
                    tickets -= u64::from(verdict.is_late());
                    if tickets == 0 {
                        break;
                    }
                }
            }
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
        let now = self.now(&mut lock(&self.slices));
        let (runs, bytes) = &*lock(&self.committed);
        Ok(Info { keys: runs.len(now), bytes: *bytes, current_rate: None })
    }

    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let (runs, now) = (lock(&self.committed).0.clone(), self.now(&mut lock(&self.slices)));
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
                writer.advance(self.now(&mut lock(&self.slices)))?;
                added = writer.add_range(range)?;
                self.refresh(lanes, writer);
                Ok(())
            })?;
        }
        Ok(added)
    }
}

/// Visits the rows with a wanted verdict, without a branch for each that no predictor could learn.
#[inline(always)]
fn for_each_row(
    verdicts: &[Verdict],
    wanted: impl Fn(Verdict) -> bool,
    mut visit: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    for (block, verdicts) in verdicts.chunks(256).enumerate() {
        let (mut rows, mut count) = ([0u8; 256], 0);
        for (row, &verdict) in verdicts.iter().enumerate() {
            rows[count % 256] = row as u8;
            count += usize::from(wanted(verdict));
        }
        rows[..count].iter().try_for_each(|&row| visit(block * 256 + usize::from(row)))?;
    }
    Ok(())
}
