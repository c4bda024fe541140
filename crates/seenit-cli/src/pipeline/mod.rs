//! The one path of every command: bytes → records → keys → set → verdicts → output.

mod board;
mod chunk;
mod delivery;
mod keeper;
mod printer;
mod round;
mod scheduler;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use delivery::Delivery;
pub use delivery::Tally;
use keeper::{Keeper, Keeping};
use printer::Printer;
use seenit::foreign;
use seenit_store::{Access, Ledger, Set, Verdict};

use crate::budget::Budget;
use crate::flags::{ReadFlags, RecordFlags};
use crate::records::{Format, Reader};
use crate::report::Report;
use crate::streams::input::{Feed, Input};
use crate::streams::output::Output;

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
        let mut delivery = Delivery::new(self, set, printer, keeper);
        let (budget, in_rounds) = (&self.budget, self.in_rounds);
        let job = scheduler::Job { set, wanted, budget, stop: &feed.stopped, in_rounds };
        let outcome = job.run(reader, &mut |chunk| match chunk {
            Some(chunk) => delivery.take(chunk),
            None => delivery.settle(&feed.stopped),
        });
        let tally = delivery.finish(outcome);
        self.report.end_progress();
        tally
    }
}
