//! How often each key comes: exactly while there is room, and estimated for the later keys.

use std::sync::Mutex;

use seenit::{Counter, Hand, Key, KeyBatch, Memory, Splitter, TopK, TopKSpec};
use seenit_store::{Ledger, Verdict};

/// How many keys are listed at a time for a counter.
const BLOCK: usize = 2048;

pub struct Counts {
    splitter: Splitter,
    lanes: Vec<Mutex<Lane>>,
}

struct Lane {
    exact: Counter,
    /// Made when `exact` first refuses a key. From then on that takes no new ones.
    latecomers: Option<TopK>,
    spec: TopKSpec,
    spare: Memory,
}

impl Counts {
    /// Counts in `bytes` of memory, for a list of `n` keys. `lanes` is a power of two.
    pub fn new(n: u64, bytes: usize, lanes: usize) -> Self {
        let splitter = Splitter::new(lanes.ilog2());
        let spare = (bytes / 4).min(1 << 30);
        let memory = Memory::capped(bytes - spare);
        // A quarter of a lane's spare memory goes to the sketch, and the rest to the listed keys.
        let spare = spare / splitter.parts();
        let k = n.min(spare as u64 / 2048).max(1) as u32;
        let spec = TopKSpec { cells: (spare as u64 / 4 / 8).max(1), ..TopKSpec::new(k) };
        let lane = |_| {
            let (exact, spare) = (Counter::new_in(&memory), Memory::capped(spare));
            Mutex::new(Lane { exact, latecomers: None, spec, spare })
        };
        Self { lanes: (0..splitter.parts()).map(lane).collect(), splitter }
    }

    pub fn finish(self) -> Counted {
        let lanes = self.lanes.into_iter().map(Mutex::into_inner);
        let lanes = lanes.map(|lane| lane.expect("a panic ends the process")).collect();
        Counted { splitter: self.splitter, lanes }
    }
}

impl Ledger for Counts {
    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn deal(&self, batch: &KeyBatch, hands: &mut Vec<Hand>) {
        self.splitter.deal(batch, hands);
    }

    fn stage(
        &self,
        lane: usize,
        batch: &KeyBatch,
        hands: &[Hand],
        verdicts: &mut [Verdict],
    ) -> seenit_store::Result<()> {
        let mut dealt = hands[lane].keys(batch).peekable();
        let mut lane = self.lanes[lane].lock().expect("a panic ends the process");
        let (mut rows, mut keys) = (Vec::new(), Vec::new());
        while dealt.peek().is_some() {
            rows.clear();
            keys.clear();
            for (row, key) in dealt.by_ref().take(BLOCK) {
                rows.push(row);
                keys.push(key);
            }
            let new = &mut [false; BLOCK][..keys.len()];
            lane.count(&keys, new)?;
            rows.iter().zip(new).for_each(|(&row, new)| verdicts[row] = (*new).into());
        }
        Ok(())
    }
}

impl Lane {
    /// Says of each key whether it is new to the exact counts.
    fn count(&mut self, keys: &[Key], new: &mut [bool]) -> seenit::Result<()> {
        let mut done = 0;
        let latecomers = match &mut self.latecomers {
            Some(latecomers) => latecomers,
            empty => {
                let Err(stop) = self.exact.add_many(keys, new) else { return Ok(()) };
                done = stop.done;
                empty.insert(TopK::from_spec(self.spec, &self.spare)?)
            }
        };
        let (keys, known) = (&keys[done..], &mut new[done..]);
        self.exact.add_known(keys, known);
        let unknown = keys.iter().zip(&*known).filter(|(_, known)| !**known);
        let unknown: Vec<Key> = unknown.map(|(&key, _)| key).collect();
        known.fill(false);
        Ok(latecomers.add_many(&unknown, |_, _| {})?)
    }
}

/// The counts, once the input has ended.
pub struct Counted {
    splitter: Splitter,
    lanes: Vec<Lane>,
}

impl Counted {
    pub fn has_estimates(&self) -> bool {
        self.lanes.iter().any(|lane| lane.latecomers.is_some())
    }

    /// Calls `visit` with each key and its count, in no order.
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(Key<'a>, u64)) {
        for (part, lane) in self.lanes.iter().enumerate() {
            let estimates = lane.latecomers.iter().flat_map(TopK::list);
            let held = lane.exact.iter().chain(estimates);
            held.for_each(|(key, count)| visit(self.splitter.join(part, key), count));
        }
    }
}
