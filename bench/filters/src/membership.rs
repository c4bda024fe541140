//! The single-threaded contenders. Every peer hashes with foldhash, the fastest that it takes.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::{FixedState, FoldHasher};
use seenit::{AsKey, Bloom, Cuckoo, FilterSpec, Memory, Seen};

use crate::Case;
use crate::race::{Race, Racer, contender};

pub const BATCHED: &str = "seenit, batch";
const SINGLY: &str = "seenit, one by one";

/// Batch targets apply from this many keys up.
const LARGE: u64 = 10_000_000;

#[inline(always)]
pub fn each<K>(keys: &[K], answers: &mut [bool], mut answer: impl FnMut(&K) -> bool) {
    keys.iter().zip(answers).for_each(|(key, slot)| *slot = answer(key));
}

pub struct Batched<S>(pub S);

impl<S: Seen> Racer for Batched<S> {
    fn insert<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) {
        self.0.try_insert_many(keys, new).unwrap();
    }

    fn query<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        self.0.may_contain_many(keys, found);
    }

    fn bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

struct Singly<S>(S);

impl<S: Seen> Racer for Singly<S> {
    fn insert<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| self.0.try_insert(key).unwrap());
    }

    fn query<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        each(keys, found, |key| self.0.may_contain(key));
    }

    fn bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

fn touched<S: Seen>(filter: seenit::Result<S>) -> S {
    let mut filter = filter.unwrap();
    filter.clear();
    filter
}

pub fn fastbloom(capacity: u64, rate: f64) -> fastbloom::BloomFilter<FixedState> {
    let builder = fastbloom::BloomFilter::with_false_pos(rate).hasher(FixedState::default());
    let mut filter = builder.expected_items(capacity as usize);
    filter.clear();
    filter
}

impl Racer for fastbloom::BloomFilter<FixedState> {
    fn insert<K: Hash>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| !self.insert(key));
    }

    fn query<K: Hash>(&self, keys: &[K], found: &mut [bool]) {
        each(keys, found, |key| self.contains(key));
    }

    fn bytes(&self) -> usize {
        self.num_bits() / 8
    }
}

impl Racer for sbbf_rs_safe::Filter {
    fn insert<K: Hash>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| !self.insert_hash(FixedState::default().hash_one(key)));
    }

    fn query<K: Hash>(&self, keys: &[K], found: &mut [bool]) {
        each(keys, found, |key| self.contains_hash(FixedState::default().hash_one(key)));
    }

    fn bytes(&self) -> usize {
        self.as_bytes().len()
    }
}

/// The bits that a split-block filter needs for this rate: 256-bit blocks, with Poisson loads.
fn split_block_bits(Case { keys, rate, .. }: Case) -> usize {
    let rate_at = |load: f64| {
        let mut chance = (-load).exp();
        let terms = (1..1000).map(|held| {
            chance *= load / f64::from(held);
            chance * (1.0 - (31.0f64 / 32.0).powi(held)).powi(8)
        });
        terms.sum::<f64>()
    };
    let mut sizes = (100..).map(|hundredths| f64::from(hundredths) / 100.0);
    (sizes.find(|bits| rate_at(256.0 / bits) <= rate).unwrap() * keys as f64) as usize
}

pub fn bloom(case: Case) -> Race {
    let sbbf_bits = split_block_bits(case);
    let contenders = vec![
        contender(BATCHED, |case| Batched(touched(Bloom::new(case.keys, case.rate)))),
        contender(SINGLY, |case| Singly(touched(Bloom::new(case.keys, case.rate)))),
        contender("fastbloom", |case| fastbloom(case.keys, case.rate)),
        contender("sbbf-rs", move |_| {
            let mut filter = sbbf_rs_safe::Filter::new(1, sbbf_bits);
            filter.reset();
            filter
        }),
    ];
    let mut targets = vec![(SINGLY, "fastbloom", 2.0)];
    targets.extend((case.rate == 0.01).then_some((SINGLY, "sbbf-rs", 1.0)));
    if case.keys >= LARGE {
        targets.extend([(BATCHED, "fastbloom", 6.0), (BATCHED, "sbbf-rs", 2.0)]);
    }
    Race { contenders, targets }
}

pub fn growing(_: Case) -> Race {
    let contenders = vec![
        contender("Bloom, batch", |case| Batched(Bloom::growing(case.rate).unwrap())),
        contender("Bloom, fast start", |case| {
            let spec = FilterSpec {
                growth: FilterSpec::FAST_START,
                ..FilterSpec::fixed(1 << 18, case.rate)
            };
            Batched(Bloom::from_spec(spec, &Memory::default()).unwrap())
        }),
        contender("cuckoo, batch", |case| Adding(Cuckoo::growing(case.rate).unwrap())),
    ];
    Race { contenders, targets: Vec::new() }
}

/// Stores a copy of each key, as the peers do in this race.
pub struct Adding(pub Cuckoo);

impl Racer for Adding {
    fn insert<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) {
        self.0.add_many(keys).unwrap();
        new.fill(true);
    }

    fn query<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        self.0.may_contain_many(keys, found);
    }

    fn bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

pub type Quotient = qfilter::Filter<Box<[u8]>, FixedState>;

pub fn qfilter(capacity: u64, rate: f64) -> Quotient {
    let mut filter = Quotient::new_with_hasher(capacity, rate, FixedState::default()).unwrap();
    filter.clear();
    filter
}

impl Racer for Quotient {
    fn insert<K: Hash>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| self.insert_duplicated(key).is_ok());
    }

    fn query<K: Hash>(&self, keys: &[K], found: &mut [bool]) {
        each(keys, found, |key| self.contains(key));
    }

    fn bytes(&self) -> usize {
        self.memory_usage()
    }
}

/// cuckoofilter wants a hasher that is `Default`.
struct Fold(FoldHasher<'static>);

impl Default for Fold {
    #[inline]
    fn default() -> Self {
        Self(FixedState::default().build_hasher())
    }
}

impl Hasher for Fold {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    #[inline]
    fn write_u8(&mut self, number: u8) {
        self.0.write_u8(number);
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        self.0.write_u64(number);
    }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.0.write_usize(number);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

impl Racer for cuckoofilter::CuckooFilter<Fold> {
    fn insert<K: Hash>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| self.add(key).is_ok());
    }

    fn query<K: Hash>(&self, keys: &[K], found: &mut [bool]) {
        each(keys, found, |key| self.contains(key));
    }

    fn bytes(&self) -> usize {
        self.memory_usage()
    }
}

pub fn cuckoo(case: Case) -> Race {
    let mut contenders = vec![
        contender(BATCHED, |case| Adding(touched(Cuckoo::new(case.keys, case.rate)))),
        contender("qfilter", |case| qfilter(case.keys, case.rate)),
    ];
    // Its fingerprints have 8 bits, so it reaches a lower rate only by staying emptier.
    let slots = case.keys as f64 * (8.0 / 255.0 / case.rate).max(1.1);
    if case.rate >= 0.01 {
        let make = move |_| cuckoofilter::CuckooFilter::<Fold>::with_capacity(slots as usize);
        contenders.push(contender("cuckoofilter", make));
    }
    let peers = ["qfilter", "cuckoofilter"].into_iter().filter(|_| case.keys >= LARGE);
    Race { contenders, targets: peers.map(|peer| (BATCHED, peer, 2.0)).collect() }
}
