//! The one path of every command: bytes → records → keys → set → verdicts → output.

mod chunk;
mod keeper;
mod printer;
mod round;
mod scheduler;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use chunk::Chunk;
use keeper::{Keeper, Keeping};
use printer::Printer;
use seenit::foreign;
use seenit_store::{Access, Ledger, Set, Verdict};

use crate::budget::Budget;
use crate::flags::{ReadFlags, RecordFlags};
use crate::records::{Fault, Format, LineCount, Notes, Reader};
use crate::report::Report;
use crate::streams::input::{Feed, Input};
use crate::streams::output::Output;
use crate::system;

/// What a run counted.
#[derive(Default)]
pub struct Tally {
    /// Records.
    pub read: u64,
    /// Records whose key the set didn't have.
    pub new: u64,
    /// Records without a key, which count as new for printing.
    pub keyless: u64,
}

impl Tally {
    /// Records whose key the set had.
    pub fn repeats(&self) -> u64 {
        self.read - self.new - self.keyless
    }

    /// The summary of a run that printed the records with this verdict.
    pub fn of_printing(&self, wanted: Verdict) -> [(&'static str, u64); 3] {
        let kept =
            if wanted == Verdict::SEEN { self.repeats() } else { self.read - self.repeats() };
        [("read", self.read), ("kept", kept), ("dropped", self.read - kept)]
    }
}

pub struct Pipeline {
    inputs: Vec<Input>,
    format: Arc<Format>,
    budget: Budget,
    report: Report,
    feed: Arc<Feed>,
    /// The saved set that the keys are compared with as text.
    pub saved_set: Option<String>,
    /// The format of another tool's set, which may refuse a key, and what it was opened for.
    pub foreign_set: Option<(foreign::Format, Access)>,
    /// Whether the set wants its late verdicts settled as a stream goes on.
    pub in_rounds: bool,
}

impl Pipeline {
    /// Checks the flags and the inputs, and reads nothing yet.
    pub fn new(flags: &ReadFlags) -> Result<Self> {
        Self::with_records(flags, &flags.records)
    }

    /// The same, with other flags for the records.
    pub fn with_records(flags: &ReadFlags, records: &RecordFlags) -> Result<Self> {
        let inputs = Input::list(&flags.files)?;
        let input_bytes = inputs.iter().map(Input::size).sum();
        let report = Report::new(&flags.resources, input_bytes);
        let mut budget = Budget::new(&flags.resources, input_bytes)?;
        if records.raw {
            budget.reserve_for_blank_records();
        }
        let format = Arc::new(Format::new(records, &inputs, &mut budget)?);
        Ok(Self {
            inputs,
            format,
            budget,
            report,
            feed: Arc::default(),
            saved_set: None,
            foreign_set: None,
            in_rounds: false,
        })
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn budget_mut(&mut self) -> &mut Budget {
        &mut self.budget
    }

    /// Whether an input is a stream, which may never end.
    pub fn is_live(&self) -> bool {
        self.inputs.iter().any(|input| input.size().is_none())
    }

    /// Refuses to read a set's own file as records.
    pub fn keep_apart_from(&self, set: &Path) -> Result<()> {
        let found = set.metadata().ok();
        let is_input = |found| self.inputs.iter().any(|input| input.is_same_file(&found));
        ensure!(!found.is_some_and(is_input), "{}: is both the set and an input", set.display());
        Ok(())
    }

    /// Runs every key through the set.
    pub fn tally(&self, set: &dyn Ledger) -> Result<Tally> {
        self.run(set, None, None)
    }

    /// Runs every key through the set, and prints the records that get the `wanted` verdict.
    pub fn print(&self, set: &dyn Ledger, wanted: Verdict, output: &mut Output) -> Result<Tally> {
        self.run(set, Some(self.printer(wanted, output)?), None)
    }

    /// Runs every key through a set that it changes, and commits.
    pub fn change(&self, set: &dyn Set) -> Result<Tally> {
        let as_it_goes = self.is_live() && !matches!(set.access(), Access::Rebuild { .. });
        let keeping = if as_it_goes { Keeping::AsItGoes } else { Keeping::AllOrNothing };
        let keeper = Keeper::new(set, keeping, None).patient(self.in_rounds);
        keeper.oversee(&self.feed.stopped, || self.run(set, None, Some(&keeper)))
    }

    /// As [`print`](Self::print), and commits keys once their records are out. If the output
    /// `is_held`, that is when it has been finished.
    pub fn print_and_commit(
        &self,
        set: &dyn Ledger,
        wanted: Verdict,
        mut output: Output,
        is_held: bool,
    ) -> Result<Tally> {
        let file = output.file_to_sync()?;
        let has_journal = wanted == Verdict::NEW && set.hold_claims(file.is_some() && !is_held)?;
        let keeping = match (is_held, self.is_live() || has_journal) {
            (true, _) => Keeping::AllOrNothing,
            (false, false) => Keeping::WhatWasDone,
            (false, true) => Keeping::AsItGoes,
        };
        let keeper = Keeper::new(set, keeping, file).minding(output.pipe().filter(|_| has_journal));
        keeper.oversee(&self.feed.stopped, || {
            let tally = self.run(set, Some(self.printer(wanted, &mut output)?), Some(&keeper))?;
            output.finish().map(|()| tally)
        })
    }

    fn printer<'a>(&'a self, wanted: Verdict, output: &'a mut Output) -> Result<Printer<'a>> {
        if let Some(written) = output.stream_metadata() {
            for input in &self.inputs {
                let name = &input.name;
                ensure!(
                    !input.is_same_file(&written),
                    "{name}: is also the output; use -o to rewrite a file"
                );
            }
        }
        output.threads = self.budget.threads;
        Ok(Printer::new(output, wanted, &self.budget.scratch))
    }

    /// Ends the run with a line of counts, time and memory, if one is wanted.
    pub fn summarize(&self, counts: &[(&str, u64)]) {
        self.report.summarize(counts);
    }

    fn run(
        &self,
        set: &dyn Ledger,
        printer: Option<Printer>,
        keeper: Option<&Keeper>,
    ) -> Result<Tally> {
        let feed = &self.feed;
        let (format, printing) = (self.format.clone(), printer.is_some());
        let reader =
            Reader::new(&self.inputs, format, printing, self.budget.chunk_bytes, feed.clone());
        let wanted = printer.as_ref().map(Printer::wanted);
        let mut delivery = Delivery {
            shows_progress: !printer.as_ref().is_some_and(Printer::may_reach_terminal),
            printer,
            report: &self.report,
            feed,
            set,
            keeper,
            tally: Tally::default(),
            notes: Notes::default(),
            saved_set: self.saved_set.as_deref(),
            lines: LineCount::default(),
            in_rounds: self.in_rounds,
            overflowed: false,
            has_late: false,
            met_fault: false,
        };
        let job = scheduler::Job {
            set,
            wanted,
            budget: &self.budget,
            stop: &feed.stopped,
            foreign_set: self.foreign_set,
            in_rounds: self.in_rounds,
        };
        let outcome = job.run(reader, &mut |chunk| match chunk {
            Some(chunk) => delivery.take(chunk),
            None => delivery.settle(&feed.stopped),
        });
        let tally = delivery.finish(outcome);
        self.report.end_progress();
        tally
    }
}

/// The last step, which sees the chunks in input order.
struct Delivery<'a> {
    printer: Option<Printer<'a>>,
    report: &'a Report,
    /// A bar would garble records on the same screen.
    shows_progress: bool,
    feed: &'a Feed,
    set: &'a dyn Ledger,
    /// Present if the set is to be committed.
    keeper: Option<&'a Keeper<'a>>,
    tally: Tally,
    notes: Notes,
    saved_set: Option<&'a str>,
    lines: LineCount,
    in_rounds: bool,
    /// Whether any verdict has been late, and whether any still is.
    overflowed: bool,
    has_late: bool,
    met_fault: bool,
}

impl Delivery<'_> {
    fn take(&mut self, chunk: &Chunk) -> Result<()> {
        self.has_late |= chunk.has_late;
        if chunk.has_late && !std::mem::replace(&mut self.overflowed, true) {
            self.report.note(if self.in_rounds {
                "the set has outgrown --memory, so input that comes this fast is taken a second at \
                 a time, through temporary files"
            } else {
                "the keys have outgrown --memory, so the work goes on through temporary files; \
                 the rest of the output waits for the end of the input"
            });
        }
        if let Some(printer) = &mut self.printer {
            printer.print(chunk)?;
        }
        match self.keeper {
            Some(keeper) => {
                let written = self.printer.as_ref().map_or(0, Printer::written);
                keeper.confirm(&chunk.records.keys, chunk.key_verdicts(), written)?
            }
            None => self.set.confirm(&chunk.records.keys, chunk.key_verdicts())?,
        }
        self.tally.read += chunk.records.spans.len() as u64;
        self.tally.new += chunk.new_keys;
        self.tally.keyless += chunk.records.keyless() as u64;
        if self.shows_progress {
            self.report.progress(self.feed.bytes_read.load(Relaxed));
        }

        let lines_before = self.lines.pass(&chunk.records);
        self.notes.add(&chunk.records, lines_before);
        match &chunk.records.fault {
            Some(Fault { line, cause }) => {
                self.met_fault = true;
                bail!("{}: {cause}", chunk.records.place(lines_before, *line))
            }
            None => Ok(()),
        }
    }

    /// Works out the late verdicts so far, and prints their records until told to `stop`.
    fn settle(&mut self, stop: &AtomicBool) -> Result<()> {
        if !std::mem::take(&mut self.has_late) {
            return Ok(());
        }
        if self.shows_progress && !self.in_rounds {
            self.report.settling();
        }
        let mut late = self.set.settle()?;
        self.tally.new += late.new_keys();
        let printed = self.printer.as_mut().map(|printer| printer.print_held(&mut late, stop));
        let stopped_at = printed.transpose()?.flatten();
        if let Some(keeper) = self.keeper {
            keeper.confirm_held(stopped_at.unwrap_or(u64::MAX))?;
        }
        ensure!(stopped_at.is_none(), "the run was stopped");
        Ok(())
    }

    fn finish(mut self, outcome: Result<()>) -> Result<Tally> {
        // What a stream gave before a bad record or a signal counts, as it would without rounds.
        // After a signal, though, nothing more is printed.
        if self.in_rounds
            && self.met_fault
            && (self.printer.is_none() || system::deferred_signal().is_none())
        {
            self.settle(&AtomicBool::new(false))?;
        }
        outcome.and_then(|()| self.settle(&self.feed.stopped))?;
        self.notes
            .messages(self.saved_set)
            .into_iter()
            .for_each(|message| self.report.note(message));
        Ok(self.tally)
    }
}
