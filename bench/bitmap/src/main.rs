//! Races `Bitmap` against fixedbitset, a flat array that is told its size in advance.

use std::time::Instant;

use fixedbitset::FixedBitSet;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit::Bitmap;

const ROUNDS: usize = 3;
const INDEXES: usize = 20_000_000;

/// Runs both in turn, checks that they agree, and prints their median times.
fn race(work: &str, mut ours: impl FnMut() -> u64, mut theirs: impl FnMut() -> u64) {
    let timed = |run: &mut dyn FnMut() -> u64| {
        let started = Instant::now();
        (run(), started.elapsed().as_secs_f64() * 1e3)
    };
    let (mut our_times, mut their_times) = ([0.0; ROUNDS], [0.0; ROUNDS]);
    for round in 0..ROUNDS {
        let (answer, expected);
        (answer, our_times[round]) = timed(&mut ours);
        (expected, their_times[round]) = timed(&mut theirs);
        assert_eq!(answer, expected, "{work}");
    }
    let [ours, theirs] = [our_times, their_times].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("| {work} | {ours:.3} ms | {theirs:.3} ms | {:.1}x |", theirs / ours);
}

/// How many verdicts of a batch method are true.
fn in_batches(indexes: &[u64], mut batch: impl FnMut(&[u64], &mut [bool])) -> u64 {
    let mut verdicts = [false; 4096];
    let counts = indexes.chunks(verdicts.len()).map(|indexes| {
        let verdicts = &mut verdicts[..indexes.len()];
        batch(indexes, verdicts);
        verdicts.iter().map(|&verdict| u64::from(verdict)).sum::<u64>()
    });
    counts.sum()
}

fn race_below(bits: u64) {
    let mut random = SmallRng::seed_from_u64(1);
    let mut draw = || Vec::from_iter((0..INDEXES).map(|_| random.random_range(0..bits)));
    let (indexes, others) = (draw(), draw());
    let fill = |indexes: &[u64]| {
        let mut flat = FixedBitSet::with_capacity(bits as usize);
        let new = indexes.iter().map(|&index| u64::from(!flat.put(index as usize))).sum::<u64>();
        (flat, new)
    };
    let (mut ours, mut theirs) = (Bitmap::from_iter(indexes.iter().copied()), fill(&indexes).0);
    let (our_other, their_other) = (Bitmap::from_iter(others.iter().copied()), fill(&others).0);

    let mib = |bytes| bytes as f64 / f64::from(1 << 20);
    let (our_mib, their_mib) = (mib(ours.memory_bytes()), mib(bits as usize / 8));
    println!(
        "\n| 20M indexes below 2^{} | Bitmap, {our_mib:.1} MiB | fixedbitset, {their_mib:.1} MiB | Speed-up |",
        bits.ilog2()
    );
    println!("| --- | ---: | ---: | ---: |");
    let insert_many = || {
        let mut bitmap = Bitmap::new();
        in_batches(&indexes, |indexes, new| bitmap.insert_many(indexes, new))
    };
    race("`insert_many`, from empty", insert_many, || fill(&indexes).1);
    let insert = || {
        let mut bitmap = Bitmap::new();
        indexes.iter().map(|&index| u64::from(bitmap.insert(index))).sum()
    };
    race("`insert`, from empty", insert, || fill(&indexes).1);
    let look_up = || others.iter().map(|&index| u64::from(theirs.contains(index as usize))).sum();
    race(
        "`contains_many`",
        || in_batches(&others, |i, found| ours.contains_many(i, found)),
        look_up,
    );
    race(
        "`contains`",
        || others.iter().map(|&index| u64::from(ours.contains(index))).sum(),
        look_up,
    );
    race("`count`", || ours.count(), || theirs.count_ones(..) as u64);
    race("`iter`", || ours.iter().sum(), || theirs.ones().map(|index| index as u64).sum());
    race(
        "`intersection_count`",
        || ours.intersection_count(&our_other),
        || theirs.intersection_count(&their_other) as u64,
    );
    race(
        "`^=`",
        || {
            ours ^= &our_other;
            ours.first().unwrap_or(0)
        },
        || {
            theirs ^= &their_other;
            theirs.minimum().unwrap_or(0) as u64
        },
    );
}

fn main() {
    race_below(1 << 24);
    race_below(1 << 32);
}
