//! The last step, which sees the chunks in input order: printing, confirming and counting.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Error, Result, anyhow, bail, ensure};
use seenit_store::foreign::rules::refusal;
use seenit_store::{Ledger, Verdict};

use super::Pipeline;
use super::board::Failure;
use super::chunk::Chunk;
use super::keeper::Keeper;
use super::printer::Printer;
use crate::records::{Fault, LineCount, Notes};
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

pub struct Delivery<'a> {
    pipeline: &'a Pipeline,
    set: &'a dyn Ledger,
    printer: Option<Printer<'a>>,
    /// Present if the set is to be committed.
    keeper: Option<&'a Keeper<'a>>,
    /// A bar would garble records on the same screen.
    shows_progress: bool,
    tally: Tally,
    notes: Notes,
    lines: LineCount,
    /// Whether any verdict has been late, and whether any still is.
    overflowed: bool,
    has_late: bool,
    met_fault: bool,
}

impl<'a> Delivery<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        set: &'a dyn Ledger,
        printer: Option<Printer<'a>>,
        keeper: Option<&'a Keeper<'a>>,
    ) -> Self {
        Self {
            shows_progress: !printer.as_ref().is_some_and(Printer::may_reach_terminal),
            pipeline,
            set,
            printer,
            keeper,
            tally: Tally::default(),
            notes: Notes::default(),
            lines: LineCount::default(),
            overflowed: false,
            has_late: false,
            met_fault: false,
        }
    }

    pub fn take(&mut self, chunk: &Chunk) -> Result<()> {
        self.has_late |= chunk.has_late;
        if chunk.has_late && !std::mem::replace(&mut self.overflowed, true) {
            self.pipeline.report.note(if self.pipeline.in_rounds {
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
            self.pipeline.report.progress(self.pipeline.feed.bytes_read.load(Relaxed));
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
    pub fn settle(&mut self, stop: &AtomicBool) -> Result<()> {
        if !std::mem::take(&mut self.has_late) {
            return Ok(());
        }
        if self.shows_progress && !self.pipeline.in_rounds {
            self.pipeline.report.settling();
        }
        let mut late = self.set.settle()?;
        self.tally.new += late.new_keys();
        let printed = self.printer.as_mut().map(|printer| printer.print_held(&mut late, stop));
        let stopped_at = printed.transpose()?.flatten();
        if let Some(keeper) = self.keeper {
            keeper.confirm_held(stopped_at.unwrap_or(late.tickets()))?;
        }
        late.finish()?;
        ensure!(stopped_at.is_none(), "the run was stopped");
        Ok(())
    }

    /// Names the key that made a lane fail, with its file and line, if that was the cause.
    fn refused_key(&mut self, failure: &Failure) -> Option<Error> {
        let (format, access) = self.pipeline.foreign_set?;
        failure.chunks.iter().map(|chunk| &chunk.records).find_map(|records| {
            let (before, mut rows) = (self.lines.pass(records), records.keys.iter().enumerate());
            let (row, why) =
                rows.find_map(|(row, key)| Some((row, refusal(format, access, key)?)))?;
            Some(anyhow!("{}: {why}", records.place(before, Some(records.line_of_key(row)))))
        })
    }

    pub fn finish(mut self, outcome: Result<(), Failure>) -> Result<Tally> {
        let outcome =
            outcome.map_err(|failure| self.refused_key(&failure).unwrap_or(failure.error));
        // What a stream gave before a bad record or a signal counts, as it would without rounds.
        // After a signal, though, nothing more is printed.
        if self.pipeline.in_rounds
            && self.met_fault
            && (self.printer.is_none() || system::deferred_signal().is_none())
        {
            self.settle(&AtomicBool::new(false))?;
        }
        outcome.and_then(|()| self.settle(&self.pipeline.feed.stopped))?;
        self.notes
            .messages(self.pipeline.saved_set.as_deref())
            .into_iter()
            .for_each(|message| self.pipeline.report.note(message));
        Ok(self.tally)
    }
}
