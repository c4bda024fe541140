//! Keeps every core busy while reading, each lane of the set, and writing each stay in order.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use seenit_store::{Ledger, Verdict};

use super::board::{Board, Deliver, Failure, Step};
use super::chunk::Chunk;
use super::round::Round;
use crate::budget::{Budget, LONG_RECORD_BYTES, SOLO_BYTES};
use crate::records::Reader;

const NO_PANIC: &str = "a panic ends the process";

pub struct Job<'a> {
    pub set: &'a dyn Ledger,
    /// The verdict of the records to gather for printing.
    pub wanted: Option<Verdict>,
    pub budget: &'a Budget,
    /// Set on failure, to end a read that waits for input.
    pub stop: &'a AtomicBool,
    /// Whether late verdicts are settled a [`Round`] at a time.
    pub in_rounds: bool,
}

/// What the workers share.
struct Crew<'a> {
    job: &'a Job<'a>,
    board: Mutex<Board<'a>>,
    changed: Condvar,
}

impl<'a> Job<'a> {
    /// Passes every chunk through the set, and then to `deliver` in input order.
    pub fn run(&'a self, reader: Reader<'a>, deliver: Deliver<'a>) -> Result<(), Failure> {
        let threads = self.budget.threads;
        let board = Mutex::new(Board::new(reader, deliver, self.set.lanes()));
        let crew = Crew { job: self, board, changed: Condvar::new() };
        let solo_bytes = if threads > 1 { SOLO_BYTES } else { usize::MAX };
        // A round needs a worker to end it while another waits for input.
        crew.work(0, |board| board.bytes_read < solo_bytes && board.round.is_none());
        if !crew.lock().is_over() {
            thread::scope(|scope| {
                let crew = &crew;
                for worker in 1..threads.max(2) {
                    crew.lock().workers = worker + 1;
                    let work = move || crew.work(worker, |_| true);
                    if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                        // The others do its share.
                        crew.update(|board| board.workers = worker);
                        break;
                    }
                }
                crew.work(0, |_| true);
            });
        }
        self.set.lend_memory(LONG_RECORD_BYTES);
        crew.board.into_inner().expect(NO_PANIC).outcome()
    }
}

fn exclusive(chunk: &mut Arc<Chunk>) -> &mut Chunk {
    Arc::get_mut(chunk).expect("no lane holds the chunk")
}

impl<'a> Crew<'a> {
    fn lock(&self) -> MutexGuard<'_, Board<'a>> {
        self.board.lock().expect(NO_PANIC)
    }

    /// Changes the board, and wakes whoever may now have a step to take.
    fn update<R>(&self, change: impl FnOnce(&mut Board<'a>) -> R) -> R {
        let mut board = self.lock();
        let result = change(&mut board);
        if board.sleepers > 0 {
            self.changed.notify_all();
        }
        result
    }

    /// Takes steps until the job is over, or no longer `goes_on`.
    fn work(&self, worker: usize, goes_on: impl Fn(&Board) -> bool) {
        let mut board = self.lock();
        while !board.is_over() && goes_on(&board) {
            let chunks = if self.job.set.wants_pause() { 1 } else { self.job.budget.chunks };
            let Some(step) = board.next_step(worker, chunks) else {
                board.sleepers += 1;
                board = match board.longest_sleep() {
                    Some(time) => self.changed.wait_timeout(board, time).expect(NO_PANIC).0,
                    None => self.changed.wait(board).expect(NO_PANIC),
                };
                board.sleepers -= 1;
                continue;
            };
            drop(board);
            let staging = if let Step::Stage { number, .. } = step { Some(number) } else { None };
            if let Err(error) = self.take(worker, step) {
                self.update(|board| board.fail(error, staging));
                self.job.stop.store(true, Relaxed);
            }
            board = self.lock();
        }
    }

    fn take(&self, worker: usize, step: Step<'a>) -> Result<()> {
        match step {
            Step::Read(reader, chunk) => self.read(worker, reader, chunk),
            Step::Stage { lane, number, chunk } => {
                chunk.stage(self.job.set, lane)?;
                drop(chunk);
                self.update(|board| board.was_staged(lane, number));
            }
            Step::Conclude { number, mut chunk } => {
                exclusive(&mut chunk).conclude(self.job.wanted);
                self.update(|board| board.was_concluded(number, chunk));
            }
            Step::Deliver(deliver, chunk) => {
                deliver(Some(&chunk))?;
                self.update(|board| {
                    if self.job.in_rounds {
                        let scratch = &self.job.budget.scratch;
                        board.round = Round::after_chunk(board.round, &chunk, scratch);
                    }
                    board.was_delivered(deliver, chunk);
                });
            }
            Step::EndRound { deliver, is_reading } => {
                // A read that is under way may yet meet a long record.
                self.job.set.lend_memory(if is_reading { 0 } else { LONG_RECORD_BYTES });
                deliver(None)?;
                self.update(|board| board.round_was_ended(deliver));
            }
        }
        Ok(())
    }

    fn read(&self, worker: usize, mut reader: Reader<'a>, mut chunk: Arc<Chunk>) {
        let asked = self.job.in_rounds.then(Instant::now);
        if !reader.fill(&mut exclusive(&mut chunk).records) {
            return self.update(|board| board.input_ended = true);
        }
        asked.inspect(|asked| self.job.set.note_wait(asked.elapsed()));
        let number = self.update(|board| board.was_read(reader, worker, &chunk));
        exclusive(&mut chunk).prepare(self.job.set);
        self.update(|board| board.was_dealt(number, chunk));
    }
}
