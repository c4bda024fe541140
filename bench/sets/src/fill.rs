//! Races the exact sets, growing from empty, against hashbrown and roaring.

use std::time::Instant;

use hashbrown::HashSet;
use roaring::{RoaringBitmap, RoaringTreemap};
use seenit::{IntSet, KeySet};
use seenit_bench::warm_memory;

use crate::Keys;

const ROUNDS: usize = 5;
const WARM_BYTES_A_KEY: usize = 128;
pub const BATCH: usize = 4096;
/// One key in this many is a repeat, so that a set which calls everything new is caught.
pub const REPEAT_EVERY: u64 = 1000;

/// The time of one filling, the keys it found new, and the bytes it then held.
struct Run {
    seconds: f64,
    new: usize,
    bytes: usize,
}

struct Contender<'a> {
    name: &'static str,
    /// How many times faster than this peer our batch insert should be.
    target: Option<f64>,
    run: Box<dyn Fn() -> Run + 'a>,
}

/// Times `insert` over batches of `keys`. Dropping the set is not timed.
fn contender<'a, K, S: Default>(
    (name, target): (&'static str, Option<f64>),
    keys: &'a [K],
    insert: impl Fn(&mut S, &[K], &mut [bool]) + 'a,
    bytes: impl Fn(&S) -> usize + 'a,
) -> Contender<'a> {
    let run = move || {
        let (mut set, mut verdicts, mut new) = (S::default(), [false; BATCH], 0);
        let start = Instant::now();
        for keys in keys.chunks(BATCH) {
            let verdicts = &mut verdicts[..keys.len()];
            insert(&mut set, keys, verdicts);
            new += verdicts.iter().filter(|&&new| new).count();
        }
        Run { seconds: start.elapsed().as_secs_f64(), new, bytes: bytes(&set) }
    };
    Contender { name, target, run: Box::new(run) }
}

fn singly<K, S>(insert: impl Fn(&mut S, &K) -> bool) -> impl Fn(&mut S, &[K], &mut [bool]) {
    move |set, keys, new| keys.iter().zip(new).for_each(|(key, new)| *new = insert(set, key))
}

fn integer_contenders(keys: &[u64]) -> Vec<Contender<'_>> {
    let (hashbrown, roaring) = (("hashbrown", Some(2.0)), ("roaring", Some(8.0)));
    let mut all = vec![
        contender(("seenit, batch", None), keys, IntSet::insert_many, IntSet::memory_bytes),
        contender(
            ("seenit, one by one", None),
            keys,
            singly(|set, &key| IntSet::insert(set, key)),
            IntSet::memory_bytes,
        ),
    ];
    // The peers get their narrowest type. Roaring's size is that of its file, a lower bound.
    if keys.iter().all(|&key| u32::try_from(key).is_ok()) {
        let insert = singly(|set: &mut HashSet<u32>, &key| set.insert(key as u32));
        all.push(contender(hashbrown, keys, insert, HashSet::allocation_size));
        let insert = singly(|set: &mut RoaringBitmap, &key| set.insert(key as u32));
        all.push(contender(roaring, keys, insert, RoaringBitmap::serialized_size));
    } else {
        let insert = singly(|set: &mut HashSet<u64>, &key| set.insert(key));
        all.push(contender(hashbrown, keys, insert, HashSet::allocation_size));
        let insert = singly(|set: &mut RoaringTreemap, &key| set.insert(key));
        all.push(contender(roaring, keys, insert, RoaringTreemap::serialized_size));
    }
    all
}

fn text_contenders<'a>(keys: &'a [&[u8]]) -> Vec<Contender<'a>> {
    type Boxes = HashSet<Box<[u8]>>;
    let insert_box = |set: &mut Boxes, &key: &&[u8]| {
        let before = set.len();
        set.get_or_insert_with(key, |key| key.into());
        set.len() > before
    };
    let box_bytes =
        |set: &Boxes| set.allocation_size() + set.iter().map(|key| key.len()).sum::<usize>();
    vec![
        contender(("seenit, batch", None), keys, KeySet::insert_many, KeySet::memory_bytes),
        contender(
            ("seenit, one by one", None),
            keys,
            singly(|set, key| KeySet::insert(set, key)),
            KeySet::memory_bytes,
        ),
        contender(("hashbrown", Some(3.0)), keys, singly(insert_box), box_bytes),
    ]
}

fn race(row: &str, contenders: &[Contender], keys: usize, distinct: usize) {
    let mut runs: Vec<Vec<Run>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            // One round settles a contender that takes this long.
            if runs.iter().all(|run| run.seconds < 4.0) {
                // glibc merges freed blocks at the next large request. Without this one, a
                // contender would pay for the millions of keys that the one before it freed.
                drop(std::hint::black_box(Vec::<u8>::with_capacity(64 << 10)));
                warm_memory(WARM_BYTES_A_KEY * keys).expect("the peers need this much too");
                runs.push((contender.run)());
            }
        }
    }
    let mut ours = None;
    for (contender, mut runs) in contenders.iter().zip(runs) {
        assert!(runs.iter().all(|run| run.new == distinct), "{} miscounted", contender.name);
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let Run { seconds, bytes, .. } = runs[runs.len() / 2];
        println!(
            "| {row} | {} | {:.1} | {:.1} | {:.1}x | {} |",
            contender.name,
            seconds * 1e9 / keys as f64,
            bytes as f64 / distinct as f64,
            seconds / *ours.get_or_insert(seconds),
            contender.target.map_or(String::new(), |target| format!("{target}x")),
        );
    }
}

pub const HEADING: &str =
    "| Keys | Set | ns a key | Bytes a key | Time against our batch | Target |
| --- | --- | ---: | ---: | ---: | ---: |";

pub fn run(row: &str, keys: &Keys, distinct: usize, without: &[String]) {
    let (mut contenders, len) = match keys {
        Keys::Integers(keys) => (integer_contenders(keys), keys.len()),
        Keys::Texts(keys) => (text_contenders(keys), keys.len()),
    };
    contenders.retain(|contender| !without.iter().any(|name| contender.name.contains(name)));
    race(row, &contenders, len, distinct);
}
