//! Where each chunk in flight has got to, and which step a free worker should take.
//!
//! A worker first takes the steps whose data is in its cache; then reads another chunk; and only
//! then helps the others. So no chunk waits to be printed while every worker waits for input.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};

use super::chunk::Chunk;
use super::round::Round;
use crate::records::Reader;

/// Takes the next chunk, or `None` at the end of a round.
pub type Deliver<'a> = &'a mut (dyn FnMut(Option<&Chunk>) -> Result<()> + Send);

pub enum Step<'a> {
    Read(Reader<'a>, Arc<Chunk>),
    Stage { lane: usize, number: usize, chunk: Arc<Chunk> },
    Conclude { number: usize, chunk: Arc<Chunk> },
    Deliver(Deliver<'a>, Arc<Chunk>),
    EndRound { deliver: Deliver<'a>, is_reading: bool },
}

/// Why a job ended early.
pub struct Failure {
    pub error: Error,
    /// If a lane failed: the chunks from the first that wasn't delivered to the one it failed on.
    pub chunks: Vec<Arc<Chunk>>,
}

/// Where a chunk in flight has got to.
enum Stage {
    /// A worker has it.
    Taken,
    /// The lanes share it.
    Dealt(Arc<Chunk>),
    Concluded(Arc<Chunk>),
}

/// A chunk in flight, and the worker that read it.
struct Flight {
    owner: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    /// The number of the chunk that it stages next.
    next: usize,
    busy: bool,
}

pub struct Board<'a> {
    /// How many there are. A lane left to one that never came would stall a live stream.
    pub workers: usize,
    /// Each is absent while a worker uses it. The reader also goes once the input has ended.
    reader: Option<Reader<'a>>,
    deliver: Option<Deliver<'a>>,
    lanes: Vec<Lane>,
    /// The chunks in flight, the first of which is number `delivered`.
    window: VecDeque<Flight>,
    delivered: usize,
    /// Idle chunks, each with its last owner.
    spare: Vec<(usize, Arc<Chunk>)>,
    /// Reading pauses while an oversized chunk is in flight, as memory allows for only one.
    oversized: bool,
    pub round: Option<Round>,
    /// No chunk is staged while a round is being settled.
    settling: bool,
    pub bytes_read: usize,
    pub input_ended: bool,
    /// The first error, and the number of the chunk if it came from a lane.
    failure: Option<(Error, Option<usize>)>,
    pub sleepers: usize,
}

impl<'a> Board<'a> {
    pub fn new(reader: Reader<'a>, deliver: Deliver<'a>, lanes: usize) -> Self {
        Self {
            workers: 1,
            reader: Some(reader),
            deliver: Some(deliver),
            lanes: vec![Lane::default(); lanes],
            window: VecDeque::new(),
            delivered: 0,
            spare: Vec::new(),
            oversized: false,
            round: None,
            settling: false,
            bytes_read: 0,
            input_ended: false,
            failure: None,
            sleepers: 0,
        }
    }

    pub fn is_over(&self) -> bool {
        self.failure.is_some() || self.input_ended && self.window.is_empty()
    }

    pub fn next_step(&mut self, worker: usize, most_chunks: usize) -> Option<Step<'a>> {
        let round_left = self
            .round
            .map(|round| round.time_left(self.window.is_empty() && self.reader.is_none()));
        if self.settling {
            return None;
        } else if round_left.is_some_and(|left| left.is_zero() || self.workers == 1) {
            // A lone worker that waited for input would leave no one to end the round.
            return self.due_step(|_| true).or_else(|| self.end_round_step());
        }
        self.due_step(|best| best == worker)
            .or_else(|| self.read_step(worker, most_chunks))
            .or_else(|| self.due_step(|_| true))
    }

    /// How long a worker without a step may sleep. Whoever delivers a chunk wakes the sleepers, so
    /// only a silence needs a timer.
    pub fn longest_sleep(&self) -> Option<Duration> {
        self.round.filter(|_| self.window.is_empty()).map(|round| round.time_left(true))
    }

    fn end_round_step(&mut self) -> Option<Step<'a>> {
        let deliver = self.deliver.take_if(|_| self.window.is_empty())?;
        (self.round, self.settling) = (None, true);
        Some(Step::EndRound { deliver, is_reading: self.reader.is_none() })
    }

    /// The step nearest the output, among those whose best worker passes `chosen`.
    fn due_step(&mut self, chosen: impl Fn(usize) -> bool) -> Option<Step<'a>> {
        let staged = self.lanes.iter().map(|lane| lane.next).min()?;
        for (number, Flight { owner, stage }) in (self.delivered..staged).zip(&self.window) {
            match stage {
                _ if !chosen(*owner) => {}
                Stage::Concluded(_) if number == self.delivered && self.deliver.is_some() => {
                    return Some(Step::Deliver(self.deliver.take()?, self.take_chunk(number)));
                }
                Stage::Dealt(_) => {
                    return Some(Step::Conclude { number, chunk: self.take_chunk(number) });
                }
                _ => {}
            }
        }
        let free_lanes = self.lanes.iter().enumerate().filter(|(_, lane)| !lane.busy);
        let due = free_lanes.filter_map(|(lane, &Lane { next, .. })| {
            let Flight { owner, stage: Stage::Dealt(chunk) } =
                self.window.get(next - self.delivered)?
            else {
                return None;
            };
            // Integers travel between cores for less than a lane's tables do, and text for more.
            let best = if chunk.is_all_integers { lane % self.workers } else { *owner };
            chosen(best).then_some((next, lane, chunk))
        });
        let (number, lane, chunk) = due.min_by_key(|&(number, ..)| number)?;
        let chunk = chunk.clone();
        self.lanes[lane].busy = true;
        Some(Step::Stage { lane, number, chunk })
    }

    fn read_step(&mut self, worker: usize, most_chunks: usize) -> Option<Step<'a>> {
        if self.oversized || self.window.len() >= most_chunks {
            return None;
        }
        let reader = self.reader.take()?;
        let own = self.spare.iter().rposition(|&(owner, _)| owner == worker);
        let none_left_to_make = self.window.len() + self.spare.len() >= most_chunks;
        let reused = own.or(none_left_to_make.then_some(0)).map(|at| self.spare.remove(at).1);
        Some(Step::Read(reader, reused.unwrap_or_default()))
    }

    fn stage_of(&mut self, number: usize) -> &mut Stage {
        &mut self.window[number - self.delivered].stage
    }

    fn take_chunk(&mut self, number: usize) -> Arc<Chunk> {
        match std::mem::replace(self.stage_of(number), Stage::Taken) {
            Stage::Dealt(chunk) | Stage::Concluded(chunk) => chunk,
            Stage::Taken => unreachable!("a chunk is taken by one worker at a time"),
        }
    }

    /// Takes the reader back, and gives a number to the chunk that `owner` has read and still has.
    pub fn was_read(&mut self, reader: Reader<'a>, owner: usize, chunk: &Chunk) -> usize {
        self.reader = Some(reader);
        self.oversized = chunk.records.oversized;
        self.bytes_read = self.bytes_read.saturating_add(chunk.records.len());
        self.window.push_back(Flight { owner, stage: Stage::Taken });
        self.delivered + self.window.len() - 1
    }

    pub fn was_dealt(&mut self, number: usize, chunk: Arc<Chunk>) {
        *self.stage_of(number) = Stage::Dealt(chunk);
    }

    pub fn was_staged(&mut self, lane: usize, number: usize) {
        self.lanes[lane] = Lane { next: number + 1, busy: false };
    }

    pub fn was_concluded(&mut self, number: usize, chunk: Arc<Chunk>) {
        *self.stage_of(number) = Stage::Concluded(chunk);
    }

    pub fn was_delivered(&mut self, deliver: Deliver<'a>, chunk: Arc<Chunk>) {
        let reusable = Some(chunk).filter(|chunk| !chunk.records.oversized);
        self.deliver = Some(deliver);
        let owner = self.window.pop_front().map(|flight| flight.owner);
        self.delivered += 1;
        self.oversized &= reusable.is_some();
        self.spare.extend(owner.zip(reusable));
    }

    pub fn round_was_ended(&mut self, deliver: Deliver<'a>) {
        (self.deliver, self.settling) = (Some(deliver), false);
    }

    /// `staging` is the number of the chunk, if a lane failed.
    pub fn fail(&mut self, error: Error, staging: Option<usize>) {
        self.failure.get_or_insert((error, staging));
    }

    /// How the job ended, once every worker has stopped.
    pub fn outcome(self) -> Result<(), Failure> {
        let Some((error, staging)) = self.failure else { return Ok(()) };
        let flights = self.window.into_iter().take(staging.map_or(0, |at| at + 1 - self.delivered));
        let chunks = flights.map_while(|flight| match flight.stage {
            Stage::Dealt(chunk) | Stage::Concluded(chunk) => Some(chunk),
            Stage::Taken => None,
        });
        Err(Failure { error, chunks: chunks.collect() })
    }
}
