//! Writes the wanted records in order. From the first late verdict on, it holds them on a tape.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use seenit_store::{Late, Scratch, TapeWriter, Verdict};

use super::chunk::Chunk;
use crate::records::Content;
use crate::streams::output::Output;

/// Held records are written out in pieces of about this size.
const PIECE: usize = 256 << 10;

pub struct Printer<'a> {
    output: &'a mut Output,
    wanted: Verdict,
    scratch: &'a Scratch,
    /// Entries of four bytes of length, a verdict, and that many bytes of whole records.
    held: Option<TapeWriter>,
}

impl<'a> Printer<'a> {
    pub fn new(output: &'a mut Output, wanted: Verdict, scratch: &'a Scratch) -> Self {
        Self { output, wanted, scratch, held: None }
    }

    pub fn wanted(&self) -> Verdict {
        self.wanted
    }

    pub fn written(&self) -> u64 {
        self.output.written
    }

    pub fn may_reach_terminal(&self) -> bool {
        self.output.may_reach_terminal()
    }

    pub fn print(&mut self, chunk: &Chunk) -> Result<()> {
        if chunk.records.content == Content::FirstHeading {
            return self.put(chunk.bytes(&(0..chunk.records.len() as u32)), self.wanted);
        }
        if let Some(records) = chunk.gathered() {
            return self.put(records, self.wanted);
        }
        // Neighbours with one verdict go together, unless each has a ticket of its own.
        let mut run = (0..0, self.wanted);
        for (span, &verdict) in chunk.records.spans.iter().zip(&chunk.verdicts) {
            if verdict == run.1 && span.start == run.0.end && !verdict.is_late() {
                run.0.end = span.end;
            } else if verdict == self.wanted || verdict.is_late() {
                self.put(chunk.bytes(&run.0), run.1)?;
                run = (span.clone(), verdict);
            }
        }
        self.put(chunk.bytes(&run.0), run.1)
    }

    #[inline]
    fn put(&mut self, records: &[u8], verdict: Verdict) -> Result<()> {
        if self.held.is_none() && !verdict.is_late() {
            return self.output.write(records);
        }
        let tape = self.held.get_or_insert_with(|| self.scratch.wide_tape());
        let [a, b, c, d] = (records.len() as u32).to_le_bytes();
        tape.write(&[a, b, c, d, bytemuck::cast(verdict)])?;
        Ok(tape.write(records)?)
    }

    /// Prints the held records that turn out to be wanted. If told to stop, or the set refused a
    /// key, it ends early and says how many late records it got through.
    pub fn print_held(&mut self, late: &mut Late, stop: &AtomicBool) -> Result<Option<u64>> {
        let Some(held) = self.held.take() else { return Ok(None) };
        let (mut held, mut piece, mut tickets) = (held.rewind()?, Vec::new(), 0);
        while !held.is_at_end() {
            let [a, b, c, d, verdict] = held.read()?;
            let verdict: Verdict = bytemuck::cast(verdict);
            if tickets == late.tickets() {
                return self.output.write(&piece).map(|()| Some(tickets));
            }
            let (before, len) = (piece.len(), u32::from_le_bytes([a, b, c, d]) as usize);
            held.read_onto(len, &mut piece)?;
            let kept = late.redeem(verdict)? == self.wanted;
            piece.truncate(before + len * usize::from(kept));
            tickets += u64::from(verdict.is_late());
            if stop.load(Relaxed) && verdict.is_late() {
                return self.output.write(&piece).map(|()| Some(tickets));
            }
            if piece.len() >= PIECE {
                self.output.write(&piece)?;
                piece.clear();
            }
        }
        self.output.write(&piece).map(|()| None)
    }
}
