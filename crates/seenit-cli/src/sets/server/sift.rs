//! Asks sets on servers about some candidates, which is several times cheaper than reading them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use seenit::{Key, KeyBatch};
use seenit_redis::{Action, Answer, Conveyor};
use seenit_store::{Options, Result, Set, in_batches};

use super::{ServerPlace, blame, longest_question};

/// How many batches are on their way at once.
const AHEAD: usize = 6;

pub struct Sieve<'a> {
    sets: Vec<(&'a ServerPlace, Conveyor)>,
    /// What each set must say of a key for it to pass.
    wanted: Answer,
    longest_key: usize,
    sent: VecDeque<KeyBatch>,
}

impl<'a> Sieve<'a> {
    pub fn new(sets: &[&'a ServerPlace], wanted: Answer, options: &Options) -> Result<Self> {
        let start = |&place: &&'a ServerPlace| {
            let set = place.key()?.open().map_err(blame(place))?;
            Ok((place, Conveyor::start(set.into(), Action::Ask, None).map_err(blame(place))?))
        };
        let sets = sets.iter().map(start).collect::<Result<_>>()?;
        Ok(Self { sets, wanted, longest_key: longest_question(options), sent: VecDeque::new() })
    }

    /// Visits each of the candidates that passes, once.
    pub fn sift(
        mut self,
        candidates: &dyn Set,
        visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        if self.sets.is_empty() {
            return candidates.list(visit);
        }
        let is_stopped = &Cell::new(false);
        let mut pass = |key: Key| {
            let flow = if is_stopped.get() { ControlFlow::Break(()) } else { visit(key) };
            is_stopped.set(flow.is_break());
            flow
        };
        let list = |take: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>| {
            candidates
                .list(&mut |key| if is_stopped.get() { ControlFlow::Break(()) } else { take(key) })
        };
        in_batches(list, |batch| {
            // A batch with a long key travels alone, as memory allows for only one.
            let ahead = if batch.bytes.len() > 1 << 20 { 0 } else { AHEAD };
            self.send(std::mem::take(batch))?;
            self.receive_all_but(ahead, &mut pass)
        })?;
        self.receive_all_but(0, &mut pass)
    }

    fn send(&mut self, batch: KeyBatch) -> Result<()> {
        let is_too_long = |key| matches!(key, Key::Bytes(text) if text.len() > self.longest_key);
        for (place, conveyor) in &self.sets {
            if batch.bytes.len() > self.longest_key && batch.iter().any(is_too_long) {
                return Err(blame(place)(
                    "a key is too long to ask the server about; raise --memory",
                ));
            }
            conveyor.send(&batch);
        }
        self.sent.push_back(batch);
        Ok(())
    }

    fn receive_all_but(
        &mut self,
        ahead: usize,
        pass: &mut impl FnMut(Key<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        for batch in self.sent.drain(..self.sent.len().saturating_sub(ahead)) {
            let mut passes = vec![true; batch.len()];
            for (place, conveyor) in &self.sets {
                let answers = conveyor.receive().map_err(blame(place))?;
                passes
                    .iter_mut()
                    .zip(answers)
                    .for_each(|(passes, is)| *passes &= is == self.wanted);
            }
            let _ = batch
                .iter()
                .zip(passes)
                .filter(|&(_, passes)| passes)
                .try_for_each(|(key, _)| pass(key));
        }
        Ok(())
    }
}
