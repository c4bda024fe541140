//! `seenit top`.

use std::cmp::Reverse;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use seenit::Key;

use crate::flags::ReadFlags;
use crate::flags::quantity;
use crate::pipeline::Pipeline;
use crate::report;
use crate::sets::counts::{Counted, Counts};
use crate::streams::output::Output;

#[derive(clap::Args)]
pub struct Top {
    /// How many keys to print
    #[arg(short, value_name = "N", default_value = "10", value_parser = quantity::positive_count)]
    n: u64,

    /// Write to FILE, all or nothing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    read: ReadFlags,
}

/// Sorts first for the highest count, and then by key. Between them stands a text's start, which
/// settles most ties without a look at the text. It is 0 for an integer, since those come first.
type Rank<'a> = (Reverse<u64>, u64, Key<'a>);

fn rank(key: Key<'_>, count: u64) -> Rank<'_> {
    let mut start = [0; 8];
    if let Key::Bytes(text) = key {
        start.iter_mut().zip(text).for_each(|(start, &byte)| *start = byte);
    }
    (Reverse(count), u64::from_be_bytes(start), key)
}

impl Top {
    pub fn run(self) -> Result<()> {
        let pipeline = Pipeline::new(&self.read)?;
        let mut output = Output::open(self.output.as_deref())?;
        let (bytes, ranking_bytes) = (pipeline.budget().set_bytes(), pipeline.budget().allowance());
        let lanes = pipeline.budget().set_limits().lanes();
        let counts = Counts::new(self.n, bytes.saturating_sub(ranking_bytes), lanes);
        let tally = pipeline.tally(&counts)?;
        let counted = counts.finish();

        // A very long list is picked out a page at a time, to stay within the cap.
        let (mut left, mut last, mut text) = (self.n, None, Vec::new());
        while left > 0 {
            let len = left.min((ranking_bytes / (2 * size_of::<Rank>())) as u64);
            let page = first_ranks(&counted, last, len as usize);
            for &(Reverse(count), _, key) in &page {
                write!(text, "{count}\t")?;
                key.with_text(|key| self.write_key(key, &mut text, &mut output))?;
            }
            left = if (page.len() as u64) < len { 0 } else { left - len };
            last = page.last().copied();
        }
        output.write(&text)?;
        output.finish()?;

        if counted.has_estimates() {
            report::say(
                "the keys outgrew --memory, so the counts are estimates: one may be low, or a key missed",
            );
            pipeline.summarize(&[("read", tally.read)]);
        } else {
            pipeline.summarize(&[("read", tally.read), ("distinct", tally.new)]);
        }
        Ok(())
    }

    /// Ends a record with its key, and writes `text` out whenever it has grown long.
    fn write_key(&self, key: &[u8], text: &mut Vec<u8>, output: &mut Output) -> Result<()> {
        const PIECE: usize = 64 << 10;
        let (end, escaped) =
            if self.read.records.zero_terminated { (0, b"\\0") } else { (b'\n', b"\\n") };
        for piece in key.chunks(PIECE) {
            // A cell or a JSON string can hold the byte that ends a record.
            piece
                .iter()
                .for_each(|&byte| if byte == end { text.extend(escaped) } else { text.push(byte) });
            if text.len() >= PIECE {
                output.write(text)?;
                text.clear();
            }
        }
        text.push(end);
        Ok(())
    }
}

/// The `len` first ranks of those after `last`, in order.
fn first_ranks<'a>(counted: &'a Counted, last: Option<Rank>, len: usize) -> Vec<Rank<'a>> {
    let (mut best, mut bar) = (Vec::new(), None::<Rank>);
    counted.for_each(|key, count| {
        if bar.is_some_and(|(Reverse(least), ..)| count < least) {
            return;
        }
        let rank = rank(key, count);
        if bar.is_none_or(|bar| rank < bar) && Some(rank) > last {
            best.push(rank);
            // Dropping the worse half at once is several times quicker than a heap.
            if best.len() == 2 * len {
                bar = Some(*best.select_nth_unstable(len).1);
                best.truncate(len);
            }
        }
    });
    best.sort_unstable();
    best.truncate(len);
    best
}
