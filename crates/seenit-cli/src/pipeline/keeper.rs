//! Decides when a set's keys are committed: never before their records are safely out.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionread;
use seenit::KeyBatch;
use seenit_store::{Commit, Ledger, Verdict};

use crate::report::say;
use crate::streams::output::ClosedPipe;
use crate::system;

/// How long a live stream's keys wait. That leaves the commit half of the promised second.
const INTERVAL: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(20);
/// How long a signal waits for a run that is stuck, as on a full pipe, before saving what it can.
const GRACE: Duration = Duration::from_secs(1);

/// How much of a run is kept if it doesn't get to its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    /// Nothing.
    AllOrNothing,
    /// The keys whose records were printed.
    WhatWasDone,
    /// The same, and they are committed as the run goes.
    AsItGoes,
}

pub struct Keeper<'a> {
    set: &'a dyn Ledger,
    keeping: Keeping,
    /// Standard output, if it is a file.
    output: Option<File>,
    /// Standard output, if it is a pipe and the set keeps a journal. A batch is then confirmed only
    /// once its records have been read, so a reader that leaves takes none with it.
    pipe: Option<File>,
    /// Whether a signal waits for the run to end, however long that takes.
    is_patient: bool,
    /// Held from the output's sync to the commit, so that no key is confirmed in between.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the oldest key that is not committed was confirmed.
    waiting_since: Option<Instant>,
    /// Why a commit in the background failed.
    failure: Option<Error>,
    has_failed: bool,
    /// For each batch that may still be in the pipe, the bytes written up to its end.
    in_pipe: VecDeque<u64>,
}

impl<'a> Keeper<'a> {
    pub fn new(set: &'a dyn Ledger, keeping: Keeping, output: Option<File>) -> Self {
        Self { set, keeping, output, pipe: None, is_patient: false, state: Mutex::default() }
    }

    /// Only for a set that needs no batch's keys to confirm it.
    pub fn minding(self, pipe: Option<File>) -> Self {
        Self { pipe, ..self }
    }

    /// Only for a run that can't get stuck, and may hold keys that it has read.
    pub fn patient(self, is_patient: bool) -> Self {
        Self { is_patient, ..self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    /// `written` counts the bytes of output so far.
    pub fn confirm(&self, keys: &KeyBatch, verdicts: &[Verdict], written: u64) -> Result<()> {
        let state = &mut *self.state();
        if self.pipe.is_some() {
            state.in_pipe.push_back(written);
        } else {
            self.set.confirm(keys, verdicts).inspect_err(|_| state.has_failed = true)?;
        }
        self.start_waiting(state);
        self.commit_if_due(state)
    }

    pub fn confirm_held(&self, tickets: u64) -> Result<()> {
        let state = &mut *self.state();
        self.set.confirm_held(tickets).inspect_err(|_| state.has_failed = true)?;
        self.start_waiting(state);
        Ok(())
    }

    fn start_waiting(&self, state: &mut State) {
        if self.keeping == Keeping::AsItGoes {
            state.waiting_since.get_or_insert_with(Instant::now);
        }
    }

    fn commit_if_due(&self, state: &mut State) -> Result<()> {
        match state.waiting_since {
            Some(since) if since.elapsed() >= INTERVAL => {
                self.commit_but_for(self.unread(), state, Commit::Interim)
            }
            _ => Ok(()),
        }
    }

    /// Where the system doesn't tell, what is in the pipe counts as read.
    fn unread(&self) -> u64 {
        self.pipe.as_ref().and_then(|pipe| ioctl_fionread(pipe).ok()).unwrap_or(0)
    }

    /// The run's last commit, which trusts the pipe's reader with the rest unless it may be gone.
    fn commit(&self, state: &mut State, when: Commit) -> Result<()> {
        let unread = match self.unread() {
            // The output may be compressed, so its bytes don't tell which records they are.
            1.. if self.pipe.as_ref().is_some_and(has_no_reader) => u64::MAX,
            // Ctrl-C goes to the reader too.
            unread if system::deferred_signal().is_some() => unread,
            _ => 0,
        };
        self.commit_but_for(unread, state, when)
    }

    /// Leaves out the batches with records in the last `unread` bytes of output.
    fn commit_but_for(&self, unread: u64, state: &mut State, when: Commit) -> Result<()> {
        // A second sync could succeed without the bytes that the first one lost.
        if std::mem::replace(&mut state.has_failed, true) {
            return Ok(());
        }
        if let Some(output) = &self.output {
            output.sync_data().context("standard output")?;
        }
        let read = state.in_pipe.back().map_or(0, |written| written.saturating_sub(unread));
        while state.in_pipe.pop_front_if(|end| *end <= read).is_some() {
            self.set.confirm(&KeyBatch::default(), &[])?;
        }
        if self.set.commit(when)? {
            state.waiting_since = state.in_pipe.front().map(|_| Instant::now());
        }
        state.has_failed = false;
        Ok(())
    }

    /// Does the run, and commits what is to be kept of it. `stop` ends its reading.
    pub fn oversee<T>(&self, stop: &AtomicBool, run: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.keeping == Keeping::AllOrNothing {
            let done = run()?;
            return self.commit(&mut self.state(), Commit::Last).map(|()| done);
        }
        system::defer_signals();
        let is_over = AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            let watcher = scope.spawn(|| self.watch(stop, &is_over));
            let outcome = run();
            is_over.store(true, Relaxed);
            watcher.thread().unpark();
            outcome
        });
        let state = &mut *self.state();
        let outcome = state.failure.take().map_or(outcome, Err);
        let is_whole = outcome.is_ok() && system::deferred_signal().is_none();
        let saved = match &outcome {
            // There is no telling how much of the output was read.
            Err(error) if error.is::<ClosedPipe>() => Ok(()),
            _ => self.commit(state, if is_whole { Commit::Last } else { Commit::Interim }),
        };
        if let Some(signal) = system::deferred_signal() {
            end_by(signal, saved);
        }
        outcome.and_then(|done| saved.map(|()| done))
    }

    /// Commits while the input is silent, and answers signals.
    fn watch(&self, stop: &AtomicBool, is_over: &AtomicBool) {
        let mut signalled = None;
        while !is_over.load(Relaxed) {
            if let Some(signal) = system::deferred_signal() {
                stop.store(true, Relaxed);
                if !self.is_patient && signalled.get_or_insert_with(Instant::now).elapsed() > GRACE
                {
                    let state = &mut *self.state();
                    end_by(signal, self.commit(state, Commit::Interim));
                }
            } else {
                let state = &mut *self.state();
                if let Err(error) = self.commit_if_due(state) {
                    state.failure = Some(error);
                    stop.store(true, Relaxed);
                }
            }
            thread::park_timeout(TICK);
        }
    }
}

fn has_no_reader(pipe: &File) -> bool {
    let mut polled = [PollFd::new(pipe, PollFlags::OUT)];
    poll(&mut polled, Some(&Timespec::default())).is_err()
        || polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

fn end_by(signal: i32, saved: Result<()>) -> ! {
    if let Err(error) = saved {
        say(format_args!("{error:#}"));
    }
    system::die_of(signal)
}
