//! Keys by number, made a batch at a time, so that any count fits in memory.

use std::hash::Hash;

use seenit::AsKey;

pub const BATCH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Family {
    /// Random 64-bit integers
    Random,
    /// Consecutive integers
    Consecutive,
    /// Strings like `user:123`
    Users,
}

/// A bijection that looks random (SplitMix64's).
pub fn scramble(number: u64) -> u64 {
    let mixed = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// Something to do with a slice of keys, of either type.
pub trait Job {
    fn run<K: AsKey + Hash + Sync>(self, keys: &[K]);
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Family::Random => "random integers",
            Family::Consecutive => "consecutive integers",
            Family::Users => "user:<n> strings",
        }
    }

    /// Spells the keys with these numbers, and runs `job` on them.
    pub fn with_keys(self, numbers: impl Iterator<Item = u64>, job: impl Job) {
        match self {
            Family::Random => job.run(&numbers.map(scramble).collect::<Vec<_>>()),
            Family::Consecutive => job.run(&numbers.collect::<Vec<_>>()),
            Family::Users => {
                let (mut text, mut ends) = (String::with_capacity(16 * BATCH), vec![0]);
                for number in numbers {
                    text.push_str("user:");
                    text.push_str(itoa::Buffer::new().format(number));
                    ends.push(text.len());
                }
                job.run(&ends.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect::<Vec<_>>());
            }
        }
    }
}

/// `range` in pieces of at most `len`.
pub fn batches(
    range: std::ops::Range<u64>,
    len: usize,
) -> impl Iterator<Item = std::ops::Range<u64>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len as u64))
}
