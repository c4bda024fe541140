//! Picks the set that the flags ask for: exact or approximate, lasting or forgetful.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use indicatif::{HumanBytes, HumanCount};
use seenit::{
    AsKey, Bloom, Error, FilterSpec, Hand, Key, KeyBatch, KeyRows, Memory, Stopped, Window,
};
use seenit_store::{CappedSet, CappedWindow, Ledger, Settings, Verdict};

use crate::flags::quantity;
use crate::pipeline::Pipeline;
use crate::sets::saved::options_within;

/// A growing filter's first layer, of under 2 MiB. A smaller one would add layers to ask.
pub const FIRST_CAPACITY: u64 = 1 << 18;
/// How many keys are listed at a time for a structure.
const BLOCK: usize = 2048;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters and windows")]
pub struct SetFlags {
    /// Use a Bloom filter, which takes at most this share of new keys for repeats: 1%, 1e-6
    #[arg(long, value_name = "RATE", value_parser = quantity::rate)]
    approx: Option<f64>,

    /// Make the filter fixed and smallest, for N keys. More is an error [default: it grows]
    #[arg(long, value_name = "N", value_parser = quantity::positive_count, requires = "approx")]
    capacity: Option<u64>,

    /// Forget a key 1 to 1.25 times this long after it was new, by the clock: 90s, 24h
    #[arg(long, value_name = "TIME", value_parser = quantity::duration)]
    window: Option<Duration>,
}

impl SetFlags {
    /// The kind of saved set that these flags ask for.
    pub fn settings(&self) -> Settings {
        let SetFlags { approx: rate, capacity, window } = *self;
        Settings { rate, capacity, window, ..Settings::default() }
    }

    pub fn open(&self, pipeline: &Pipeline) -> Result<Box<dyn Ledger>> {
        let budget = pipeline.budget();
        let memory = Memory::capped(budget.set_bytes());
        let spec = self.approx.map(|rate| match self.capacity {
            Some(capacity) => FilterSpec::fixed(capacity, rate),
            // A window's five filters would multiply the spare room of a fast start.
            None if self.window.is_some() => {
                FilterSpec { capacity: FIRST_CAPACITY, ..FilterSpec::growing(rate) }
            }
            None => FilterSpec {
                growth: FilterSpec::FAST_START,
                ..FilterSpec::fixed(FIRST_CAPACITY, rate)
            },
        });
        let opened: seenit::Result<Box<dyn Ledger>> = match (spec, self.window) {
            (None, Some(span)) if pipeline.is_live() => {
                Ok(Box::new(CappedWindow::new(span, options_within(budget))?))
            }
            // Files count as arriving at one moment, so nothing in them is forgotten.
            (None, _) => Ok(Box::new(CappedSet::new(budget.set_limits()))),
            (Some(spec), None) => Bloom::from_spec(spec, &memory).map(boxed),
            (Some(spec), Some(span)) => {
                Window::<Bloom>::approximate(spec, span, &memory).map(boxed)
            }
        };
        opened.map_err(|error| match error {
            Error::OutOfMemory { bytes } => anyhow!(
                "the filter needs {}, and --memory leaves it {}; `seenit plan` shows what fits",
                HumanBytes(bytes as u64),
                HumanBytes(budget.set_bytes() as u64),
            ),
            other => other.into(),
        })
    }

    /// Says what to do, if a run ended because the set refused a key.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        let refusal = outcome.as_ref().err().and_then(|error| error.downcast_ref());
        let Some(seenit_store::Error::Refused(cause)) = refusal else { return outcome };
        let advice = match (cause, self.approx, self.window) {
            (&Error::Full { capacity }, ..) => {
                let capacity = HumanCount(capacity);
                return Err(anyhow!(
                    "there are more new keys than --capacity {capacity}; raise it, or leave it out so that the filter grows"
                ));
            }
            (Error::OutOfMemory { .. }, Some(_), None) => {
                "the filter has reached --memory, and more keys would break its rate; raise --memory, \
                 or give --capacity, which takes about half as much"
            }
            (Error::OutOfMemory { .. }, Some(_), Some(_)) => {
                "the window's filters have reached --memory; raise it, or shorten --window"
            }
            _ => return outcome,
        };
        Err(anyhow!(advice))
    }
}

/// A structure in memory that judges keys in order.
pub trait Judge: Send {
    fn judge<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped>;
}

impl Judge for Bloom {
    fn judge<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        let Err(stop) = self.insert_many(keys, new) else { return Ok(()) };
        // When the next layer is too large for what is left of the memory, smaller ones use it up.
        let (len, done) = (self.len(), stop.done);
        let mut smaller = (1..6).map(|halvings| len >> halvings);
        if matches!(stop.cause, Error::OutOfMemory { .. })
            && smaller.any(|keys| self.grow_by(keys).is_ok())
        {
            let rest = self.judge(&keys[done..], &mut new[done..]);
            return rest.map_err(|later| Stopped { done: done + later.done, ..later });
        }
        Err(stop)
    }
}

impl Judge for Window<Bloom> {
    fn judge<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        self.insert_many(keys, new, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}

/// A [`Judge`] as a ledger of one lane, while other threads read and write.
pub struct InMemory<J>(Mutex<J>);

impl<J> InMemory<J> {
    pub fn new(judge: J) -> Self {
        Self(Mutex::new(judge))
    }
}

fn boxed(judge: impl Judge + 'static) -> Box<dyn Ledger> {
    Box::new(InMemory::new(judge))
}

impl<J: Judge> Ledger for InMemory<J> {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> seenit_store::Result<()> {
        let mut judge = self.0.lock().expect("a panic ends the process");
        let (ints, mut keys) = (batch.as_ints(), Vec::<Key>::new());
        for (block, verdicts) in verdicts.chunks_mut(BLOCK).enumerate() {
            let (rows, new) = (
                block * BLOCK..block * BLOCK + verdicts.len(),
                &mut [false; BLOCK][..verdicts.len()],
            );
            let judged = match ints {
                Some(ints) => judge.judge(&ints[rows], new),
                None => {
                    keys.clear();
                    keys.extend(rows.map(|row| batch.key(row)));
                    judge.judge(&keys, new)
                }
            };
            judged.map_err(Error::from)?;
            verdicts.iter_mut().zip(new).for_each(|(verdict, new)| *verdict = (*new).into());
        }
        Ok(())
    }
}
