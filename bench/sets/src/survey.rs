//! Times every operation of the exact sets beside hashbrown's.
//!
//! One set gets the first two thirds of the keys, and another the last two thirds.

use std::hash::Hash;
use std::hint::black_box;
use std::time::Instant;

use hashbrown::HashSet;
use seenit::{Encode, IntSet, Key, KeySet};
use seenit_bench::warm_memory;

use crate::Keys;
use crate::fill::BATCH;

const OPERATIONS: &str = "`insert_many` | `insert` | `contains_many` | `contains` | `iter` | \
    `clone` | `==` | `union` | `intersection` | `difference` | `remove_many` | `remove` | \
    `to_bytes` | `from_bytes`";
/// A small input is timed again and again, until this many keys have gone through.
const LEAST_KEYS: usize = 1_000_000;

pub fn heading() -> String {
    let rule = " ---: |".repeat(OPERATIONS.split('|').count());
    format!("| Keys | {OPERATIONS} |\n| --- |{rule}")
}

/// The seconds that each operation took, and a count that both contenders must agree on.
#[derive(Default)]
struct Laps(Vec<(f64, usize)>);

impl Laps {
    /// Dropping what was made is not timed.
    fn make<T>(&mut self, work: impl FnOnce() -> T, count: impl FnOnce(&T) -> usize) -> T {
        let started = Instant::now();
        let made = black_box(work());
        self.0.push((started.elapsed().as_secs_f64(), count(&made)));
        made
    }

    fn count(&mut self, work: impl FnOnce() -> usize) {
        self.make(work, |&count| count);
    }
}

fn halves<K>(keys: &[K]) -> (&[K], &[K]) {
    (&keys[..keys.len() * 2 / 3], &keys[keys.len() / 3..])
}

/// A key, as the loops over a set meet it.
trait Visited: Copy {
    /// Whether the sets promise to give such keys in rising order.
    const RISING: bool = false;

    /// Reads the key, as any use of it would.
    fn read(self) -> usize;
}

impl Visited for u64 {
    const RISING: bool = true;

    fn read(self) -> usize {
        self as usize
    }
}

impl Visited for &[u8] {
    fn read(self) -> usize {
        self.last().map_or(0, |&byte| usize::from(byte % 16))
    }
}

impl Visited for Key<'_> {
    fn read(self) -> usize {
        match self {
            Key::Int(int) => (int % 10) as usize,
            Key::Bytes(text) => text.read(),
        }
    }
}

/// A checksum of the keys, and of their order if that is promised.
fn visit<K: Visited>(keys: impl Iterator<Item = K>) -> usize {
    keys.fold(0, |sum, key| sum.rotate_left(K::RISING.into()).wrapping_add(key.read()))
}

/// How many verdicts a batch call makes true.
fn in_batches<K>(keys: &[K], mut call: impl FnMut(&[K], &mut [bool])) -> usize {
    let mut verdicts = vec![false; BATCH.min(keys.len())];
    let mut judge = |keys: &[K]| {
        call(keys, &mut verdicts[..keys.len()]);
        verdicts[..keys.len()].iter().filter(|&&verdict| verdict).count()
    };
    keys.chunks(BATCH).map(&mut judge).sum()
}

/// The two exact sets have the same methods, but no trait for them.
macro_rules! ours {
    ($set:ident, $keys:expr) => {{
        let ((first, second), mut laps) = (halves($keys), Laps::default());
        let (mut a, mut b, len) = ($set::new(), $set::new(), |set: &$set| set.len() as usize);
        laps.count(|| in_batches(first, |keys, new| a.insert_many(keys, new)));
        laps.count(|| second.iter().filter(|&&key| b.insert(key)).count());
        laps.count(|| in_batches(second, |keys, found| a.contains_many(keys, found)));
        laps.count(|| second.iter().filter(|&&key| a.contains(key)).count());
        laps.count(|| visit(a.iter()));
        let mut copy = laps.make(|| a.clone(), len);
        laps.count(|| usize::from(a == copy));
        laps.make(|| &a | &b, len);
        laps.make(|| &a & &b, len);
        laps.make(|| &a - &b, len);
        laps.count(|| in_batches(second, |keys, removed| copy.remove_many(keys, removed)));
        laps.count(|| first.iter().filter(|&&key| b.remove(key)).count());
        let bytes = laps.make(|| a.to_bytes(), |_| 0);
        assert!(laps.make(|| $set::from_bytes(&bytes).expect("it was just written"), len) == a);
        laps
    }};
}

/// hashbrown has no batch calls and no encoding. It borrows text keys where we copy them.
fn theirs<K: Visited + Hash + Ord>(keys: &[K]) -> Laps {
    let ((first, second), mut laps) = (halves(keys), Laps::default());
    let (mut a, mut b) = (HashSet::new(), HashSet::new());
    laps.count(|| first.iter().filter(|&&key| a.insert(key)).count());
    laps.count(|| second.iter().filter(|&&key| b.insert(key)).count());
    for _ in 0..2 {
        laps.count(|| second.iter().filter(|&key| a.contains(key)).count());
    }
    laps.count(|| {
        if !K::RISING {
            return visit(a.iter().copied());
        }
        let mut keys = Vec::from_iter(a.iter().copied());
        keys.sort_unstable();
        visit(keys.into_iter())
    });
    let mut copy = laps.make(|| a.clone(), HashSet::len);
    laps.count(|| usize::from(a == copy));
    laps.make(|| &a | &b, HashSet::len);
    laps.make(|| &a & &b, HashSet::len);
    laps.make(|| &a - &b, HashSet::len);
    laps.count(|| second.iter().filter(|&key| copy.remove(key)).count());
    laps.count(|| first.iter().filter(|&key| b.remove(key)).count());
    laps
}

/// Prints our ns a key for each operation, and how many times as long hashbrown took.
pub fn run(row: &str, keys: &Keys, alone: bool) {
    let (len, bytes) = match keys {
        Keys::Integers(keys) => (keys.len(), 64 * keys.len()),
        Keys::Texts(keys) => (keys.len(), keys.iter().map(|key| 3 * key.len() + 64).sum()),
    };
    let warm = || warm_memory(bytes.min(6 << 30)).expect("the sets need this much too");
    let (mut our_runs, mut their_runs) = (Vec::new(), Vec::new());
    for _ in 0..LEAST_KEYS.div_ceil(len) {
        warm();
        our_runs.push(match keys {
            Keys::Integers(keys) => ours!(IntSet, keys),
            Keys::Texts(keys) => ours!(KeySet, keys),
        });
        if !alone {
            warm();
            their_runs.push(match keys {
                Keys::Integers(keys) => theirs(keys),
                Keys::Texts(keys) => theirs(keys),
            });
        }
    }
    let median = |runs: &[Laps], lap: usize| {
        let mut laps = Vec::from_iter(runs.iter().filter_map(|run| run.0.get(lap).copied()));
        laps.sort_by(|a, b| a.0.total_cmp(&b.0));
        laps.get(laps.len() / 2).copied()
    };
    print!("| {row} |");
    for (lap, (seconds, count)) in (0..).map_while(|lap| Some((lap, median(&our_runs, lap)?))) {
        print!(" {:.1}", seconds * 1e9 / (len * 2 / 3) as f64);
        if let Some((their_seconds, their_count)) = median(&their_runs, lap) {
            assert_eq!(count, their_count, "the contenders differ at operation {lap}");
            print!(" ({:.1}x)", their_seconds / seconds);
        }
        print!(" |");
    }
    println!();
}
