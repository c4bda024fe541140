//! Judges the piles that a capped set left on disk.

use seenit::KeyBatch;

use crate::overflow::capped::PILES;
use crate::overflow::pile::read_keys;
use crate::parallel::in_parallel_with;
use crate::{CappedSet, Error, Ledger, Limits, Result, TapeReader, Verdict};

/// A thread that judges a pile holds buffers of this size beside its keys.
const BUFFER_BYTES: usize = 2 << 20;
/// It needs at least this much in all, and three times the longest key on top: for a batch that
/// ends in that key, and for a set with room for it.
const LEAST_THREAD_BYTES: usize = 6 << 20;

/// The verdicts that had to wait.
#[derive(Default)]
pub struct Late {
    /// For each pile, a verdict for each of its keys.
    verdicts: Vec<Option<TapeReader>>,
    new_keys: u64,
    /// If the set took only so many of the keys, their number and why it refused the next.
    refusal: Option<(u64, Error)>,
}

impl Late {
    /// How many tickets may be redeemed and confirmed. Under `u64::MAX`, the set then refused a key.
    pub fn tickets(&self) -> u64 {
        self.refusal.as_ref().map_or(u64::MAX, |&(tickets, _)| tickets)
    }

    /// Ends with the set's refusal, if there was one.
    ///
    /// # Errors
    ///
    /// If only some of the keys were judged.
    pub fn finish(self) -> Result<()> {
        self.refusal.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// How many of the late verdicts are [`Verdict::NEW`].
    pub fn new_keys(&self) -> u64 {
        self.new_keys
    }

    /// Whether a key was new. Every late verdict must be redeemed, in the order of the keys.
    ///
    /// # Errors
    ///
    /// If the temporary file can't be read.
    ///
    /// # Panics
    ///
    /// If the verdict came from another set.
    #[inline]
    pub fn redeem(&mut self, verdict: Verdict) -> Result<Verdict> {
        let Some(pile) = verdict.pile() else { return Ok(verdict) };
        let tape = self.verdicts[pile].as_mut().expect("a ticket names a pile of this set");
        tape.read::<1>().map(bytemuck::cast)
    }

    pub(crate) fn of_one_pile(
        verdicts: TapeReader,
        new_keys: u64,
        refusal: Option<(u64, Error)>,
    ) -> Late {
        Late { verdicts: vec![Some(verdicts)], new_keys, refusal }
    }

    /// The same verdicts, to be read again.
    pub(crate) fn rereadable(&self) -> Late {
        Late { verdicts: self.verdicts.clone(), new_keys: self.new_keys, refusal: None }
    }

    pub(crate) fn verdicts_of(&self, pile: usize) -> TapeReader {
        self.verdicts[pile].clone().expect("the pile has been judged")
    }

    /// Runs `judge_pile` on each pile, on as many threads as have room. Each has buffers `B`.
    pub(crate) fn judge<B: Default>(
        piles: Vec<(usize, TapeReader)>,
        limits: &Limits,
        longest_key: usize,
        judge_pile: impl Fn(&mut B, TapeReader, &Limits) -> Result<(TapeReader, u64)> + Sync,
    ) -> Result<Late> {
        if piles.is_empty() {
            return Ok(Late::default());
        }
        let thread_bytes = LEAST_THREAD_BYTES + 3 * longest_key;
        let threads = (limits.settling_bytes / thread_bytes).clamp(1, limits.threads.max(1));
        let share = limits.settling_bytes / threads;
        let staging_bytes = share.saturating_sub(BUFFER_BYTES + longest_key).max(share / 2);
        let each = Limits { staging_bytes, settling_bytes: share, threads: 1, ..limits.clone() };

        let judge =
            |buffers: &mut B, (number, pile)| Ok((number, judge_pile(buffers, pile, &each)?));
        let mut late = Late { verdicts: vec![None; PILES], ..Late::default() };
        for (number, (verdicts, new_keys)) in in_parallel_with(threads, piles, B::default, judge)? {
            late.verdicts[number] = Some(verdicts);
            late.new_keys += new_keys;
        }
        Ok(late)
    }
}

/// A verdict for each key of a pile, and how many are new. A pile that is still too large
/// overflows in its turn, under a new hash.
pub(crate) fn judge_pile(mut pile: TapeReader, limits: &Limits) -> Result<(TapeReader, u64)> {
    let set = CappedSet::new(limits.clone());
    let (mut batch, mut hands, mut verdicts) = (KeyBatch::default(), Vec::new(), Vec::new());
    let (mut tape, mut new_keys, mut overflowed) = (limits.scratch.tape(), 0, false);
    while !pile.is_at_end() {
        read_keys(&mut pile, &mut batch, 1)?;
        set.deal(&batch, &mut hands);
        verdicts.clear();
        verdicts.resize(batch.len(), Verdict::SEEN);
        set.stage(0, &batch, &hands, &mut verdicts)?;
        if !set.holds_keys() {
            // Not even one key fits, so another round would get no further.
            return Err(seenit::Error::OutOfMemory { bytes: batch.bytes.len() }.into());
        }
        new_keys += verdicts.iter().filter(|&&verdict| verdict == Verdict::NEW).count() as u64;
        overflowed |= verdicts.iter().any(|verdict| verdict.is_late());
        tape.write(bytemuck::cast_slice(&verdicts))?;
    }
    let mut first_round = tape.rewind()?;
    if !overflowed {
        return Ok((first_round, new_keys));
    }
    drop((pile, batch, hands));
    let (mut late, mut tape) = (set.settle()?, limits.scratch.tape());
    while !first_round.is_at_end() {
        let verdict = late.redeem(bytemuck::cast(first_round.read::<1>()?))?;
        tape.write(bytemuck::bytes_of(&verdict))?;
    }
    Ok((tape.rewind()?, new_keys + late.new_keys))
}
