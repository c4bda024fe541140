//! An exact set that holds a memory cap.
//!
//! Each lane fills a set in memory. When memory runs out, the lane's set is frozen: it still
//! recognises its own keys, and any other key gets a late verdict and goes to one of many piles
//! on disk. Equal keys meet in one pile, in order, so each pile can be judged alone at the end.

use std::sync::{Mutex, MutexGuard};

use seenit::{Hand, KeyBatch, KeySet, Memory, Splitter};

use crate::overflow::late::judge_pile;
use crate::overflow::pile::Piles;
use crate::parallel::lock;
use crate::{Late, Ledger, Result, Scratch, TapeReader, Verdict};

/// The longest key that is sure to fit under any cap.
pub const MOST_KEY_BYTES: usize = 16 << 20;

/// All lanes together have this many piles. A ticket has to name one in a byte.
pub(crate) const PILES: usize = 128;
const MOST_LANES: usize = 16;

/// What a set may use.
#[derive(Clone)]
pub struct Limits {
    /// Bytes of memory while batches are staged.
    pub staging_bytes: usize,
    /// Bytes of memory while the late verdicts are worked out, when the caller's own buffers are
    /// usually free again. With 48 MiB or more, any key up to [`MOST_KEY_BYTES`] fits.
    pub settling_bytes: usize,
    /// How many threads there are to keep busy.
    pub threads: usize,
    /// Where the piles go.
    pub scratch: Scratch,
}

impl Limits {
    /// Work in about `bytes` of memory, on every core, with the system's temporary folder.
    pub fn new(bytes: usize) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let scratch = Scratch::new(std::env::temp_dir(), (bytes / 4096).min(64 << 10));
        let threads = threads.min(bytes >> 24).clamp(1, MOST_LANES);
        Self { staging_bytes: bytes, settling_bytes: bytes, threads, scratch }
    }

    /// How many lanes keep the threads busy.
    pub fn lanes(&self) -> usize {
        self.threads.clamp(1, MOST_LANES).next_power_of_two()
    }

    /// What is left of the staging memory once the piles have their buffers.
    pub(crate) fn bytes_beside_piles(&self) -> usize {
        self.staging_bytes.saturating_sub(PILES * self.scratch.buffer_bytes())
    }
}

/// An exact set for one pass over a stream of any length, in bounded memory.
pub struct CappedSet {
    splitter: Splitter,
    lanes: Vec<Mutex<Lane>>,
    limits: Limits,
}

struct Lane {
    set: KeySet,
    /// Present once the set is frozen.
    overflow: Option<Piles>,
    /// The set's answers by row.
    answers: Vec<bool>,
}

impl CappedSet {
    /// An empty set.
    pub fn new(limits: Limits) -> Self {
        let lanes = limits.lanes();
        let splitter = Splitter::new(lanes.ilog2());
        let memory = Memory::capped(limits.bytes_beside_piles());
        let lane = || Lane { set: splitter.new_part(&memory), overflow: None, answers: Vec::new() };
        Self { lanes: (0..lanes).map(|_| Mutex::new(lane())).collect(), splitter, limits }
    }

    fn lane(&self, lane: usize) -> MutexGuard<'_, Lane> {
        lock(&self.lanes[lane])
    }

    /// Whether any key was taken into memory.
    pub(crate) fn holds_keys(&self) -> bool {
        (0..self.lanes.len()).any(|lane| !self.lane(lane).set.is_empty())
    }

    /// Frees the memory, and gives up the piles with their numbers, and their longest key's length.
    fn take_piles(&self) -> Result<(Vec<(usize, TapeReader)>, usize)> {
        let (mut all, mut longest_key) = (Vec::new(), 0);
        for lane in 0..self.lanes.len() {
            let mut lane = self.lane(lane);
            lane.set = KeySet::new();
            if let Some(piles) = lane.overflow.take() {
                longest_key = piles.longest_key.max(longest_key);
                all.extend(piles.rewind()?);
            }
        }
        Ok((all, longest_key))
    }
}

impl Ledger for CappedSet {
    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn deal(&self, batch: &KeyBatch, hands: &mut Vec<Hand>) {
        self.splitter.deal(batch, hands);
        // A run of one key would all fall to one lane, while any thread can deal.
        hands.iter_mut().for_each(|hand| hand.skip_runs(batch));
    }

    fn stage(
        &self,
        lane: usize,
        batch: &KeyBatch,
        hands: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let hand = &hands[lane];
        let Lane { set, overflow, answers } = &mut *self.lane(lane);
        answers.clear();
        answers.resize(batch.len(), false);

        let mut first_unjudged = 0;
        if overflow.is_none() {
            let inserted = set.try_insert_hand(hand, batch, answers);
            first_unjudged = inserted.as_ref().map_or_else(|stop| stop.done, |()| batch.len());
            for (verdict, &new) in verdicts.iter_mut().zip(&answers[..first_unjudged]) {
                *verdict = new.into();
            }
            if inserted.is_ok() {
                return Ok(());
            }
        }
        let overflow = overflow
            .get_or_insert_with(|| Piles::new(lane, self.lanes.len(), &self.limits.scratch));
        set.contains_hand(hand, batch, answers);
        for (row, key) in hand.keys(batch) {
            if row >= first_unjudged && !answers[row] {
                let (pile, held) = overflow.splitter.split(key);
                verdicts[row] = overflow.put_off(pile, held)?;
            }
        }
        Ok(())
    }

    /// This ends the set: its keys are dropped to make room.
    fn settle(&self) -> Result<Late> {
        let judge = |(): &mut (), pile, limits: &Limits| judge_pile(pile, limits);
        let (piles, longest_key) = self.take_piles()?;
        Late::judge(piles, &self.limits, longest_key, judge)
    }
}
