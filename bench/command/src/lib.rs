//! Seeded inputs of any size, made in constant memory, and the timing of processes.

mod kind;
pub mod measure;
mod records;
mod shuffle;
mod warm;

use std::hint::select_unpredictable;
use std::io::{self, Write};

pub use kind::Kind;
use kind::Order;
pub use records::Layout;
use shuffle::{Permutation, mix};
pub use warm::warm_memory;

/// The `seenit` to time, which `bench/run` names.
pub fn binary() -> anyhow::Result<std::path::PathBuf> {
    let path = std::env::var_os("SEENIT_BENCH_BINARY");
    Ok(path.ok_or_else(|| anyhow::anyhow!("run this with bench/run"))?.into())
}

/// Reads a count such as `5e9`.
pub fn count(text: &str) -> anyhow::Result<u64> {
    let number: f64 = text.parse()?;
    anyhow::ensure!(
        number.fract() == 0.0 && (0.0..=1e15).contains(&number),
        "not a count up to 1e15"
    );
    Ok(number as u64)
}

/// An input. The same fields always give the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// What each line holds.
    pub kind: Kind,
    /// What stands around each key.
    pub layout: Layout,
    /// How many lines there are, apart from a header.
    pub lines: u64,
    /// How many of them differ. For [`Kind::Zipf`], how many may.
    pub distinct: u64,
    /// Picks the keys and their order.
    pub seed: u64,
}

impl Input {
    /// Writes every line.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.write_filtered(out, |_| ())
    }

    /// Writes what a correct de-duplication prints. This takes a bit of memory for each key.
    pub fn write_first_occurrences(&self, out: impl Write) -> io::Result<()> {
        let mut seen = vec![0u64; self.distinct.div_ceil(64) as usize];
        self.write_filtered(out, |ranks| {
            // Without a branch on the loaded word, cache misses overlap.
            let mut kept = 0;
            for at in 0..ranks.len() {
                let rank = ranks[at];
                let (word, bit) = (&mut seen[(rank / 64) as usize], 1 << (rank % 64));
                ranks[kept] = rank;
                kept += usize::from(*word & bit == 0);
                *word |= bit;
            }
            ranks.truncate(kept);
        })
    }

    /// The `len` most frequent keys, and those that tie with the last, each with its count.
    pub fn most_frequent(&self, len: usize) -> io::Result<Vec<(u32, Vec<u8>)>> {
        let mut counts = vec![0u32; self.distinct as usize];
        self.write_filtered(io::sink(), |ranks| {
            ranks.drain(..).for_each(|rank| counts[rank as usize] += 1);
        })?;
        let mut sorted = counts.clone();
        let last = sorted.len().saturating_sub(len);
        let (least, indexes) = (*sorted.select_nth_unstable(last).1, self.indexes());
        let frequent = (0..).zip(counts).filter(|&(_, count)| count >= least.max(1));
        let spelled = frequent.map(|(rank, count)| {
            let mut key = Vec::new();
            self.kind.push_key(indexes(rank), &mut key);
            (count, key)
        });
        Ok(spelled.collect())
    }

    /// From a key's rank to its index among the keys of its kind.
    fn indexes(&self) -> impl Fn(u64) -> u64 {
        let (keys, order) =
            (Permutation::new(self.kind.universe(), mix(self.seed)), self.kind.order());
        move |rank| if order == Order::InTurn { rank } else { keys.apply(rank) }
    }

    /// Each line has a rank below `distinct`, which names its key. `filter` may drop ranks.
    fn write_filtered(
        &self,
        mut out: impl Write,
        mut filter: impl FnMut(&mut Vec<u64>),
    ) -> io::Result<()> {
        let most = self.lines.min(self.kind.universe());
        if !(self.lines.min(1)..=most).contains(&self.distinct) {
            return Err(io::Error::other(format!("the distinct count must be from 1 to {most}")));
        }
        let (indexes, mut text, mut key) = (self.indexes(), Vec::new(), Vec::new());
        let mut lines_done = 0;
        out.write_all(self.layout.header().as_bytes())?;
        Permutation::new(self.lines, self.seed).for_each_batch(|ranks| {
            self.rank(lines_done, ranks);
            lines_done += ranks.len() as u64;
            filter(ranks);
            ranks.iter_mut().for_each(|rank| *rank = indexes(*rank));
            text.clear();
            for &index in ranks.iter() {
                if self.layout == Layout::Lines {
                    self.kind.push_key(index, &mut text);
                    text.push(b'\n');
                } else {
                    key.clear();
                    self.kind.push_key(index, &mut key);
                    self.layout.push_record(index, &key, &mut text);
                }
            }
            out.write_all(&text)
        })?;
        out.flush()
    }

    /// Turns the shuffled numbers of the lines from `first` on into their ranks.
    fn rank(&self, first: u64, numbers: &mut [u64]) {
        let scale = |part: u64, whole: u128| u128::from(part) * u128::from(self.distinct) / whole;
        match self.kind.order() {
            // Every rank occurs once, and each further line repeats one picked at random.
            Order::Shuffled => numbers.iter_mut().for_each(|number| {
                let repeat = scale(mix(*number), 1 << 64) as u64;
                *number = select_unpredictable(*number < self.distinct, *number, repeat);
            }),
            Order::InTurn => numbers.iter_mut().zip(first..).for_each(|(number, line)| {
                let due = |line| scale(line, self.lines.into()) as u64;
                let is_repeat = line > 0 && due(line) == due(line - 1);
                *number = due(line).saturating_sub(u64::from(is_repeat) * (mix(*number) % 1000));
            }),
            // The logarithm of a rank is spread evenly.
            Order::Zipf => numbers.iter_mut().for_each(|number| {
                let share = *number as f64 / self.lines as f64;
                *number = ((self.distinct + 1) as f64).powf(share) as u64 - 1;
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::ValueEnum;

    use super::*;

    #[test]
    fn inputs_have_the_counts_asked_for_and_know_their_answer() {
        for &kind in Kind::value_variants() {
            for (lines, distinct) in [(0, 0), (1, 1), (1_000, 1_000), (5_000, 3_000)] {
                let input = Input { kind, layout: Layout::Lines, lines, distinct, seed: 7 };
                let (mut text, mut answer) = (Vec::new(), Vec::new());
                input.write(&mut text).unwrap();
                input.write_first_occurrences(&mut answer).unwrap();

                let mut all: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
                assert_eq!(all.len() as u64, lines);
                let mut seen = HashSet::new();
                all.retain(|line| seen.insert(*line));
                assert!(all.len() as u64 == distinct || kind == Kind::Zipf, "{kind:?}");
                assert_eq!(all.concat(), answer);
            }
        }
    }
}
