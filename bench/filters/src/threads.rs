//! Two threads on one filter. Times are wall time, for each key of both.

use std::hash::Hash;
use std::thread;

use fastbloom::AtomicBloomFilter;
use foldhash::fast::FixedState;
use seenit::{AsKey, Bloom, SharedFilter};

use crate::Case;
use crate::keys::BATCH;
use crate::membership::{BATCHED, each};
use crate::race::{Race, Racer, contender};

/// Long enough that starting the threads costs under 2%.
pub const STRIDE: usize = 1 << 21;

/// Gives each of two threads half of the keys, in batches. A single batch is not worth a thread.
pub fn in_two<K: Sync>(keys: &[K], answers: &mut [bool], batch: impl Fn(&[K], &mut [bool]) + Sync) {
    if keys.len() <= BATCH {
        return batch(keys, answers);
    }
    let (half, batch) = (keys.len().div_ceil(2), &batch);
    thread::scope(|scope| {
        for (keys, answers) in keys.chunks(half).zip(answers.chunks_mut(half)) {
            let batches = keys.chunks(BATCH).zip(answers.chunks_mut(BATCH));
            scope.spawn(move || batches.for_each(|(keys, answers)| batch(keys, answers)));
        }
    });
}

impl Racer for SharedFilter<Bloom> {
    const STRIDE: usize = STRIDE;

    fn insert<K: AsKey + Sync>(&mut self, keys: &[K], new: &mut [bool]) {
        in_two(keys, new, |keys, new| self.insert_many(keys, new).unwrap());
    }

    fn query<K: AsKey + Sync>(&self, keys: &[K], found: &mut [bool]) {
        in_two(keys, found, |keys, found| self.may_contain_many(keys, found));
    }

    fn bytes(&self) -> usize {
        self.memory_bytes()
    }
}

impl Racer for AtomicBloomFilter<FixedState> {
    const STRIDE: usize = STRIDE;

    fn insert<K: Hash + Sync>(&mut self, keys: &[K], new: &mut [bool]) {
        in_two(keys, new, |keys, new| each(keys, new, |key| !AtomicBloomFilter::insert(self, key)));
    }

    fn query<K: Hash + Sync>(&self, keys: &[K], found: &mut [bool]) {
        in_two(keys, found, |keys, found| each(keys, found, |key| self.contains(key)));
    }

    fn bytes(&self) -> usize {
        self.num_bits() / 8
    }
}

pub fn shared_bloom(_: Case) -> Race {
    let contenders = vec![
        contender(BATCHED, |case| {
            let filter = SharedFilter::<Bloom>::new(case.keys, case.rate).unwrap();
            filter.clear();
            filter
        }),
        contender("fastbloom, atomic", |case| {
            let builder =
                AtomicBloomFilter::with_false_pos(case.rate).hasher(FixedState::default());
            let filter = builder.expected_items(case.keys as usize);
            filter.clear();
            filter
        }),
    ];
    Race { contenders, targets: vec![(BATCHED, "fastbloom, atomic", 2.0)] }
}
