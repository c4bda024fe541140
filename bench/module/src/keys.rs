//! The keys, and commands made of them.

use std::collections::HashSet;
use std::io::Write;

/// How key number `n` is spelled. Different numbers give different keys, but in the last two.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Keys {
    /// `user:` and up to 13 digits, shuffled.
    Users,
    /// Integers below 2^40, shuffled.
    Ids,
    /// Integers below 2^63, shuffled.
    WideIds,
    Ascending,
    Descending,
    /// Rising milliseconds above a worker's number and a small count.
    Snowflake,
    /// Rising numbers in 12 digits.
    ZeroPadded,
    Uuids,
    /// 1,000 bytes that differ at the end.
    Kilobytes,
    /// Ids and users, at random.
    Mixed,
    Equal,
    /// Users, from a million of falling frequency.
    Zipf,
}

/// A permutation of the numbers of `bits` bits.
pub fn scramble(mut number: u64, bits: u32) -> u64 {
    for multiplier in [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb] {
        number = (number ^ number >> (bits / 2)).wrapping_mul(multiplier) & ((1 << bits) - 1);
    }
    number
}

impl Keys {
    pub fn spell(self, number: u64, key: &mut Vec<u8>) {
        let mut put = |prefix: &[u8], number: u64| {
            key.clear();
            key.extend(prefix);
            key.extend(itoa::Buffer::new().format(number).as_bytes());
        };
        match self {
            Self::Users => put(b"user:", scramble(number, 40)),
            Self::Ids => put(b"", scramble(number, 40)),
            Self::WideIds => put(b"", scramble(number, 63)),
            Self::Ascending => put(b"", 1_000_000 + number),
            Self::Descending => put(b"", 9_000_000_000 - number),
            Self::Snowflake => {
                let worker = scramble(number, 40) >> 30;
                put(b"", (400_000_000_000 + number / 4) << 22 | worker << 12 | (number % 4))
            }
            Self::ZeroPadded => put(&[b'0'; 11][number.max(1).ilog10() as usize..], number),
            Self::Uuids => {
                let [a, b] = [number, !number].map(|half| scramble(half % (1 << 60), 60));
                let (c, d) = (a & 0xfff, b % (1 << 48));
                key.clear();
                write!(
                    key,
                    "{:08x}-{:04x}-4{c:03x}-8{:03x}-{d:012x}",
                    a >> 28,
                    (a >> 12) as u16,
                    b >> 48
                )
                .expect("writing to a vector can't fail");
            }
            Self::Kilobytes => put(&[b'x'; 988], scramble(number, 40)),
            Self::Mixed if scramble(number, 41) >> 40 == 0 => Self::Ids.spell(number, key),
            Self::Mixed => Self::Users.spell(number, key),
            Self::Equal => put(b"user:", 7),
            Self::Zipf => Self::Users.spell(zipf(number), key),
        }
    }

    /// How many different keys the first `count` numbers give.
    pub fn distinct(self, count: u64) -> u64 {
        match self {
            Self::Equal => 1,
            Self::Zipf => (0..count).map(zipf).collect::<HashSet<_>>().len() as u64,
            _ => count,
        }
    }

    /// Commands that start with `words` and have `batch` keys each. A last word of `#` is
    /// not sent, but puts a 3 after each key.
    pub fn commands(
        self,
        words: &str,
        numbers: impl Iterator<Item = u64>,
        batch: usize,
    ) -> Vec<u8> {
        let (words, counts) = words.strip_suffix(" #").map_or((words, 0), |words| (words, 1));
        let (words, numbers): (Vec<_>, Vec<_>) = (words.split(' ').collect(), numbers.collect());
        let (mut out, mut key) = (Vec::new(), Vec::new());
        for numbers in numbers.chunks(batch) {
            header(&mut out, b'*', words.len() + (1 + counts) * numbers.len());
            words.iter().for_each(|word| bulk(&mut out, word.as_bytes()));
            for &number in numbers {
                self.spell(number, &mut key);
                bulk(&mut out, &key);
                (0..counts).for_each(|_| bulk(&mut out, b"3"));
            }
        }
        out
    }
}

pub fn header(out: &mut Vec<u8>, tag: u8, len: usize) {
    out.push(tag);
    out.extend(itoa::Buffer::new().format(len).as_bytes());
    out.extend(b"\r\n");
}

pub fn bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    header(out, b'$', bytes.len());
    out.extend(bytes);
    out.extend(b"\r\n");
}

/// Draw number `draw` from a million ranks, where rank `r` comes in proportion to about `1 / r`.
pub fn zipf(draw: u64) -> u64 {
    1e6f64.powf(scramble(draw, 53) as f64 / (1u64 << 53) as f64) as u64
}
