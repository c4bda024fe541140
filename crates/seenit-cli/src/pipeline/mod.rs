//! The one path of every command: bytes → records → keys → set → verdicts → output.

mod chunk;
mod printer;
mod scheduler;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail, ensure};
use chunk::Chunk;
use printer::Printer;
use seenit_store::{Ledger, Verdict};

use crate::budget::Budget;
use crate::flags::ReadFlags;
use crate::input::{Feed, Input};
use crate::output::Output;
use crate::records::{Fault, Format, Notes, Origin, Reader};
use crate::report::Report;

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
}

pub struct Pipeline {
    inputs: Vec<Input>,
    format: Arc<Format>,
    budget: Budget,
    report: Report,
}

impl Pipeline {
    /// Checks the flags and the inputs, and reads nothing yet.
    pub fn new(flags: &ReadFlags) -> Result<Self> {
        let inputs = Input::list(&flags.files)?;
        let input_bytes = inputs.iter().map(Input::size).sum();
        let report = Report::new(&flags.resources, input_bytes);
        let mut budget = Budget::new(&flags.resources, input_bytes)?;
        let format = Arc::new(Format::new(&flags.records, &inputs, &mut budget)?);
        Ok(Self { inputs, format, budget, report })
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Runs every key through the set.
    pub fn tally(&self, set: &dyn Ledger) -> Result<Tally> {
        self.run(set, None)
    }

    /// Runs every key through the set, and prints the records that get the `wanted` verdict.
    pub fn print(&self, set: &dyn Ledger, wanted: Verdict, output: &mut Output) -> Result<Tally> {
        if let Some(written) = output.stream_metadata() {
            for input in &self.inputs {
                let name = &input.name;
                ensure!(
                    !input.is_same_file(&written),
                    "{name}: is also the output; use -o to rewrite a file"
                );
            }
        }
        self.run(set, Some(Printer::new(output, wanted, &self.budget.scratch)))
    }

    /// Ends the run with a line of counts, time and memory, if one is wanted.
    pub fn summarize(&self, counts: &[(&str, u64)]) {
        self.report.summarize(counts);
    }

    fn run(&self, set: &dyn Ledger, printer: Option<Printer>) -> Result<Tally> {
        let feed = Arc::new(Feed::default());
        let (format, printing) = (self.format.clone(), printer.is_some());
        let reader =
            Reader::new(&self.inputs, format, printing, self.budget.chunk_bytes, feed.clone());
        let wanted = printer.as_ref().map(Printer::wanted);
        let mut delivery = Delivery {
            shows_progress: !printer.as_ref().is_some_and(Printer::may_reach_terminal),
            printer,
            report: &self.report,
            feed: &feed,
            tally: Tally::default(),
            notes: Notes::default(),
            place: None,
            overflowed: false,
        };
        let job = scheduler::Job { set, wanted, budget: &self.budget, stop: &feed.stopped };
        let tally =
            job.run(reader, &mut |chunk| delivery.take(chunk)).and_then(|()| delivery.settle(set));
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
    tally: Tally,
    notes: Notes,
    /// The current input, and how many of its lines have been delivered.
    place: Option<(Arc<Origin>, u64)>,
    overflowed: bool,
}

impl Delivery<'_> {
    fn take(&mut self, chunk: &Chunk) -> Result<()> {
        if chunk.has_late && !std::mem::replace(&mut self.overflowed, true) {
            self.report.note(
                "the keys have outgrown --memory, so the work goes on through temporary files; \
                 the rest of the output waits for the end of the input",
            );
        }
        if let Some(printer) = &mut self.printer {
            printer.print(chunk)?;
        }
        self.tally.read += chunk.records.spans.len() as u64;
        self.tally.new += chunk.new_keys;
        self.tally.keyless += chunk.records.keyless() as u64;
        if self.shows_progress {
            self.report.progress(self.feed.bytes_read.load(Relaxed));
        }

        let origin = chunk.records.origin.as_ref().expect("the chunk has been read");
        let same_input = self.place.take().filter(|(current, _)| Arc::ptr_eq(current, origin));
        let lines_before = same_input.map_or(0, |(_, lines)| lines);
        self.place = Some((origin.clone(), lines_before + chunk.records.lines));
        self.notes.add(&chunk.records, lines_before);
        match &chunk.records.fault {
            Some(Fault { line: Some(line), cause }) => {
                bail!("{}:{}: {cause}", origin.name, lines_before + line + 1)
            }
            Some(Fault { line: None, cause }) => bail!("{}: {cause}", origin.name),
            None => Ok(()),
        }
    }

    fn settle(mut self, set: &dyn Ledger) -> Result<Tally> {
        if self.overflowed {
            if self.shows_progress {
                self.report.settling();
            }
            let mut late = set.settle()?;
            self.tally.new += late.new_keys();
            if let Some(printer) = self.printer {
                printer.print_held(&mut late)?;
            }
        }
        self.notes.messages().into_iter().for_each(|message| self.report.note(message));
        Ok(self.tally)
    }
}
