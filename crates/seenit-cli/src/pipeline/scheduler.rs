//! Keeps every core busy while reading, each lane of the set, and writing each stay in order.
//!
//! A few chunks are in flight. A worker first moves on the chunks that it read itself, since their
//! bytes are in its cache; then reads another; and only then helps with other workers' chunks.
//! So no chunk waits to be printed while every worker waits for input.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use seenit::foreign::Format;
use seenit_store::foreign::rules::refusal;
use seenit_store::{Access, Ledger, Verdict};

use super::chunk::Chunk;
use super::round::Round;
use crate::budget::{Budget, SOLO_BYTES};
use crate::records::{LineCount, Reader, Records};

/// Takes the next chunk, or `None` at the end of a round.
type Deliver<'a> = &'a mut (dyn FnMut(Option<&Chunk>) -> Result<()> + Send);

pub struct Job<'a> {
    pub set: &'a dyn Ledger,
    /// The verdict of the records to gather for printing.
    pub wanted: Option<Verdict>,
    pub budget: &'a Budget,
    /// Set on failure, to end a read that waits for input.
    pub stop: &'a AtomicBool,
    pub foreign_set: Option<(Format, Access)>,
    /// Whether late verdicts are settled a [`Round`] at a time.
    pub in_rounds: bool,
}

/// Where a chunk in flight has got to.
enum Stage {
    /// A worker has it.
    Taken,
    /// The lanes share it. The last to finish concludes it.
    Dealt(Arc<Chunk>),
    Concluded(Arc<Chunk>),
}

/// A chunk in flight, and the worker that read it.
struct Flight {
    owner: usize,
    stage: Stage,
}

enum Step<'a> {
    Read(Reader<'a>, Arc<Chunk>),
    Stage { lane: usize, number: usize, chunk: Arc<Chunk> },
    Deliver(Deliver<'a>, Arc<Chunk>),
    EndRound(Deliver<'a>),
}

#[derive(Clone, Copy, Default)]
struct Lane {
    /// The number of the chunk that it stages next.
    next: usize,
    busy: bool,
}

struct State<'a> {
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
    round: Option<Round>,
    /// No chunk is staged while a round is being settled.
    settling: bool,
    bytes_read: usize,
    input_ended: bool,
    failure: Option<Error>,
    sleepers: usize,
}

struct Shared<'a> {
    job: &'a Job<'a>,
    state: Mutex<State<'a>>,
    changed: Condvar,
    /// Where each lane is in the input.
    lines: Vec<Mutex<LineCount>>,
}

impl<'a> Job<'a> {
    /// Passes every chunk through the set, and then to `deliver` in input order.
    pub fn run(&'a self, reader: Reader<'a>, deliver: Deliver<'a>) -> Result<()> {
        let state = State {
            reader: Some(reader),
            deliver: Some(deliver),
            lanes: vec![Lane::default(); self.set.lanes()],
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
        };
        let lines = state.lanes.iter().map(|_| Mutex::default()).collect();
        let shared =
            &Shared { job: self, state: Mutex::new(state), changed: Condvar::new(), lines };
        let solo_bytes = if self.budget.threads > 1 { SOLO_BYTES } else { usize::MAX };
        // A round needs a worker to end it while another waits for input.
        shared.work(0, |state| state.bytes_read < solo_bytes && state.round.is_none());
        if !shared.lock().is_over() {
            thread::scope(|scope| {
                for worker in 1..self.budget.threads.max(2) {
                    // If the system refuses a thread, the others do its share.
                    let _ = thread::Builder::new()
                        .spawn_scoped(scope, move || shared.work(worker, |_| true));
                }
                shared.work(0, |_| true);
            });
        }
        shared.lock().failure.take().map_or(Ok(()), Err)
    }

    /// Names the first key of a chunk that the set refuses, with its file and line.
    fn refused_key(&self, records: &Records, lines_before: u64) -> Option<Error> {
        let (format, access) = self.foreign_set?;
        let mut rows = records.keys.iter().enumerate();
        let (row, why) = rows.find_map(|(row, key)| Some((row, refusal(format, access, key)?)))?;
        Some(anyhow!("{}: {why}", records.place(lines_before, Some(records.line_of_key(row)))))
    }
}

impl<'a> State<'a> {
    fn is_over(&self) -> bool {
        self.failure.is_some() || self.input_ended && self.window.is_empty()
    }

    fn next_step(&mut self, worker: usize, most_chunks: usize) -> Option<Step<'a>> {
        if self.settling {
            return None;
        } else if self.round_time_left() == Some(Duration::ZERO) {
            return self.due_step(|_| true).or_else(|| self.end_round_step());
        }
        self.due_step(|owner| owner == worker)
            .or_else(|| self.read_step(worker, most_chunks))
            .or_else(|| self.due_step(|_| true))
    }

    fn round_time_left(&self) -> Option<Duration> {
        self.round.map(|round| round.time_left(self.window.is_empty() && self.reader.is_none()))
    }

    fn end_round_step(&mut self) -> Option<Step<'a>> {
        let deliver = self.deliver.take_if(|_| self.window.is_empty())?;
        (self.round, self.settling) = (None, true);
        Some(Step::EndRound(deliver))
    }

    /// The step nearest the output, among the chunks whose owner passes `chosen`.
    fn due_step(&mut self, chosen: impl Fn(usize) -> bool) -> Option<Step<'a>> {
        let stage = |number: usize| {
            self.window
                .get(number - self.delivered)
                .filter(|flight| chosen(flight.owner))
                .map(|flight| &flight.stage)
        };
        if let (Some(Stage::Concluded(_)), Some(_)) = (stage(self.delivered), &self.deliver) {
            return Some(Step::Deliver(self.deliver.take()?, self.take_chunk(self.delivered)));
        }
        let free_lanes = self.lanes.iter().enumerate().filter(|(_, lane)| !lane.busy);
        let due = free_lanes.filter_map(|(lane, &Lane { next, .. })| match stage(next)? {
            Stage::Dealt(chunk) => Some((next, lane, chunk)),
            _ => None,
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
}

fn exclusive(chunk: &mut Arc<Chunk>) -> &mut Chunk {
    Arc::get_mut(chunk).expect("no lane holds the chunk")
}

impl<'a> Shared<'a> {
    fn lock(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().expect("a panic ends the process")
    }

    /// Changes the state, and wakes whoever may now have a step to take.
    fn update<R>(&self, change: impl FnOnce(&mut State<'a>) -> R) -> R {
        let mut state = self.lock();
        let result = change(&mut state);
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
        result
    }

    /// Takes steps until the job is over, or no longer `goes_on`.
    fn work(&self, worker: usize, goes_on: impl Fn(&State) -> bool) {
        let mut state = self.lock();
        while !state.is_over() && goes_on(&state) {
            let chunks = if self.job.set.wants_pause() { 1 } else { self.job.budget.chunks };
            let Some(step) = state.next_step(worker, chunks) else {
                state.sleepers += 1;
                // Whoever delivers a chunk wakes the sleepers, so only a silence needs a timer.
                state = match state.round.filter(|_| state.window.is_empty()) {
                    Some(round) => {
                        let woken = self.changed.wait_timeout(state, round.time_left(true));
                        woken.expect("a panic ends the process").0
                    }
                    None => self.changed.wait(state).expect("a panic ends the process"),
                };
                state.sleepers -= 1;
                continue;
            };
            drop(state);
            match step {
                Step::Read(reader, chunk) => self.read(worker, reader, chunk),
                Step::Stage { lane, number, chunk } => self.stage(lane, number, chunk),
                Step::Deliver(deliver, chunk) => self.deliver(deliver, chunk),
                Step::EndRound(deliver) => match deliver(None) {
                    Ok(()) => self
                        .update(|state| (state.deliver, state.settling) = (Some(deliver), false)),
                    Err(error) => self.fail(error),
                },
            }
            state = self.lock();
        }
    }

    fn read(&self, worker: usize, mut reader: Reader<'a>, mut chunk: Arc<Chunk>) {
        let asked = self.job.in_rounds.then(Instant::now);
        if !reader.fill(&mut exclusive(&mut chunk).records) {
            return self.update(|state| state.input_ended = true);
        }
        asked.inspect(|asked| self.job.set.note_wait(asked.elapsed()));
        let number = self.update(|state| {
            state.reader = Some(reader);
            state.oversized = chunk.records.oversized;
            state.bytes_read = state.bytes_read.saturating_add(chunk.records.len());
            state.window.push_back(Flight { owner: worker, stage: Stage::Taken });
            state.delivered + state.window.len() - 1
        });
        exclusive(&mut chunk).prepare(self.job.set);
        self.update(|state| *state.stage_of(number) = Stage::Dealt(chunk));
    }

    fn stage(&self, lane: usize, number: usize, chunk: Arc<Chunk>) {
        let lines_before =
            self.lines[lane].lock().expect("a panic ends the process").pass(&chunk.records);
        if let Err(error) = chunk.stage(self.job.set, lane) {
            let refused = self.job.refused_key(&chunk.records, lines_before);
            return self.fail(refused.unwrap_or(error.into()));
        }
        drop(chunk);
        let staged = self.update(|state| {
            state.lanes[lane] = Lane { next: number + 1, busy: false };
            state.lanes.iter().all(|lane| lane.next > number).then(|| state.take_chunk(number))
        });
        if let Some(mut chunk) = staged {
            exclusive(&mut chunk).conclude(self.job.wanted);
            self.update(|state| *state.stage_of(number) = Stage::Concluded(chunk));
        }
    }

    fn deliver(&self, deliver: Deliver<'a>, chunk: Arc<Chunk>) {
        if let Err(error) = deliver(Some(&chunk)) {
            return self.fail(error);
        }
        let has_late = self.job.in_rounds && chunk.has_late;
        let reusable = Some(chunk).filter(|chunk| !chunk.records.oversized);
        self.update(|state| {
            state.deliver = Some(deliver);
            let owner = state.window.pop_front().map(|flight| flight.owner);
            state.delivered += 1;
            state.round = Round::after_chunk(state.round, has_late);
            state.oversized &= reusable.is_some();
            state.spare.extend(owner.zip(reusable));
        });
    }

    fn fail(&self, error: Error) {
        self.update(|state| _ = state.failure.get_or_insert(error));
        self.job.stop.store(true, Relaxed);
    }
}
