//! `seenit top`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use seenit::{AsKey, Counter, Key, Memory, Stopped, TopK, TopKSpec};

use crate::flags::ReadFlags;
use crate::output::Output;
use crate::pipeline::Pipeline;
use crate::sets::{InMemory, Judge};
use crate::{quantity, report};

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

/// Sorts first for the highest count, and then by key.
type Rank<'a> = (Reverse<u64>, Key<'a>);

impl Top {
    pub fn run(self) -> Result<()> {
        let pipeline = Pipeline::new(&self.read)?;
        let mut output = Output::open(self.output.as_deref())?;
        let (bytes, ranking_bytes) = (pipeline.budget().set_bytes(), pipeline.budget().allowance());
        let counts = InMemory::new(Counts::new(self.n, bytes.saturating_sub(ranking_bytes)));
        let tally = pipeline.tally(&counts)?;
        let Counts { exact, latecomers, .. } = counts.into_inner();
        let estimates = latecomers.as_ref().map(TopK::list).unwrap_or_default();
        let ranks = || {
            exact.iter().chain(estimates.iter().copied()).map(|(key, count)| (Reverse(count), key))
        };

        // A very long list is picked out a page at a time, to stay within the cap.
        let (mut left, mut last, mut text) = (self.n, None, Vec::new());
        while left > 0 {
            let len = left.min((ranking_bytes / (2 * size_of::<Rank>())) as u64);
            let page = first_ranks(ranks().filter(|&rank| Some(rank) > last), len as usize);
            for &(Reverse(count), key) in &page {
                write!(text, "{count}\t")?;
                key.with_text(|key| self.write_key(key, &mut text, &mut output))?;
            }
            left = if (page.len() as u64) < len { 0 } else { left - len };
            last = page.last().copied();
        }
        output.write(&text)?;
        output.finish()?;

        if latecomers.is_some() {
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

/// The `len` first ranks, in order.
fn first_ranks<'a>(ranks: impl Iterator<Item = Rank<'a>>, len: usize) -> Vec<Rank<'a>> {
    let mut best = BinaryHeap::new();
    for rank in ranks {
        if best.len() < len {
            best.push(rank);
        } else if let Some(mut worst) = best.peek_mut()
            && rank < *worst
        {
            *worst = rank;
        }
    }
    best.into_sorted_vec()
}

/// Exact counts for the keys that come while there is room, and estimates for the later ones.
struct Counts {
    exact: Counter,
    /// Made when `exact` first refuses a key. From then on that takes no new ones.
    latecomers: Option<TopK>,
    spec: TopKSpec,
    spare: Memory,
}

impl Counts {
    fn new(n: u64, bytes: usize) -> Self {
        // A quarter of the spare memory goes to the sketch, and the rest to the listed keys.
        let spare = (bytes / 4).min(1 << 30);
        let k = n.min(spare as u64 / 2048).max(1) as u32;
        let spec = TopKSpec { cells: (spare as u64 / 4 / 8).max(1), ..TopKSpec::new(k) };
        let exact = Counter::new_in(&Memory::capped(bytes - spare));
        Self { exact, latecomers: None, spec, spare: Memory::capped(spare) }
    }
}

impl Judge for Counts {
    fn judge<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        let mut done = 0;
        let latecomers = match &mut self.latecomers {
            Some(latecomers) => latecomers,
            empty => {
                let Err(stop) = self.exact.add_many(keys, new) else { return Ok(()) };
                done = stop.done;
                empty.insert(
                    TopK::from_spec(self.spec, &self.spare)
                        .map_err(|cause| Stopped { done, cause })?,
                )
            }
        };
        let (keys, known) = (&keys[done..], &mut new[done..]);
        self.exact.add_known(keys, known);
        let unknown: Vec<&K> =
            keys.iter().zip(&*known).filter(|(_, known)| !**known).map(|(key, _)| key).collect();
        known.fill(false);
        latecomers.add_many(&unknown, |_, _| {}).map_err(|stop| Stopped { done, ..stop })
    }
}
