//! Seeded, shuffled inputs of any size, made in constant memory, and the timing of processes.

pub mod measure;
mod records;
mod shuffle;
mod warm;

use std::io::{self, Write};

pub use records::Layout;
use shuffle::{Permutation, mix};
pub use warm::warm_memory;

/// What each line holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Integers below 2^32.
    Ids,
    /// 11-digit numbers from 13e9 up to 20e9.
    Phones,
    /// 18 digits: a day of 2026, then 10 random digits.
    Orders,
    /// URLs of about 64 bytes.
    Urls,
    /// E-mail addresses of about 24 bytes.
    Emails,
}

const SERIALS_A_DAY: u64 = 10_000_000_000;

/// The days of 2026, written as 20260101 and so on.
const DATES: [u64; 365] = {
    let months = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (mut dates, mut index, mut month, mut day) = ([0; 365], 0, 0, 1);
    while index < dates.len() {
        dates[index] = 20_260_100 + 100 * month as u64 + day;
        (month, day) = if day == months[month] { (month + 1, 1) } else { (month, day + 1) };
        index += 1;
    }
    dates
};

impl Kind {
    /// How many keys of this kind exist.
    pub fn universe(self) -> u64 {
        match self {
            Kind::Ids => 1 << 32,
            Kind::Phones => 7_000_000_000,
            Kind::Orders => DATES.len() as u64 * SERIALS_A_DAY,
            Kind::Urls => 1 << 40,
            Kind::Emails => 1 << 30,
        }
    }

    /// Appends the line of key number `index`. Different indexes give different keys.
    #[inline]
    fn push_line(self, index: u64, text: &mut Vec<u8>) {
        match self {
            Kind::Ids => push_number(index, text),
            Kind::Phones => push_number(13_000_000_000 + index, text),
            Kind::Orders => {
                let date = DATES[(index / SERIALS_A_DAY) as usize];
                push_number(date * SERIALS_A_DAY + index % SERIALS_A_DAY, text);
            }
            Kind::Emails => {
                text.extend_from_slice(b"id");
                push_number(index, text);
                text.extend_from_slice(b"@example.com");
            }
            Kind::Urls => {
                let noise = mix(index);
                let section = ["news", "products", "wiki", "forum/thread"][noise as usize % 4];
                text.extend_from_slice(b"https://www.site");
                push_number((noise >> 8) % 5_000, text);
                text.extend_from_slice(b".example.com/");
                text.extend_from_slice(section.as_bytes());
                text.push(b'/');
                push_number(index, text);
                text.extend_from_slice(b"?ref=");
                push_number((noise >> 32) % 100_000, text);
            }
        }
        text.push(b'\n');
    }
}

#[inline]
fn push_number(number: u64, text: &mut Vec<u8>) {
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// A shuffled input. The same fields always give the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// What each line holds.
    pub kind: Kind,
    /// What stands around each key.
    pub layout: Layout,
    /// How many lines there are, apart from a header.
    pub lines: u64,
    /// How many of them differ.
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
        let keys = Permutation::new(self.kind.universe(), mix(self.seed));
        let (mut text, mut key) = (Vec::new(), Vec::new());
        out.write_all(self.layout.header().as_bytes())?;
        Permutation::new(self.lines, self.seed).for_each_batch(|ranks| {
            // Every rank occurs once, and each further line repeats one picked at random.
            for rank in ranks.iter_mut() {
                let repeat = ((u128::from(mix(*rank)) * u128::from(self.distinct)) >> 64) as u64;
                *rank = std::hint::select_unpredictable(*rank < self.distinct, *rank, repeat);
            }
            filter(ranks);
            ranks.iter_mut().for_each(|rank| *rank = keys.apply(*rank));
            text.clear();
            for &index in ranks.iter() {
                if self.layout == Layout::Lines {
                    self.kind.push_line(index, &mut text);
                } else {
                    key.clear();
                    self.kind.push_line(index, &mut key);
                    self.layout.push_record(index, key.trim_ascii_end(), &mut text);
                }
            }
            out.write_all(&text)
        })?;
        out.flush()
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
            for (lines, distinct) in [(0, 0), (1, 1), (1_000, 1_000), (50_000, 30_000)] {
                let input = Input { kind, layout: Layout::Lines, lines, distinct, seed: 7 };
                let (mut text, mut answer) = (Vec::new(), Vec::new());
                input.write(&mut text).unwrap();
                input.write_first_occurrences(&mut answer).unwrap();

                let mut all: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
                assert_eq!(all.len() as u64, lines);
                let mut seen = HashSet::new();
                all.retain(|line| seen.insert(*line));
                assert_eq!(all.len() as u64, distinct);
                assert_eq!(all.concat(), answer);
            }
        }
    }

    #[test]
    fn numbers_stay_in_their_ranges() {
        let mut text = Vec::new();
        for kind in [Kind::Ids, Kind::Phones, Kind::Orders] {
            kind.push_line(0, &mut text);
            kind.push_line(kind.universe() - 1, &mut text);
        }
        let ends = "0 4294967295 13000000000 19999999999 202601010000000000 202612319999999999 ";
        assert_eq!(text, ends.replace(' ', "\n").as_bytes());
    }
}
