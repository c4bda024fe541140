//! Measured rates against requested ones. `bench/filters` does the same up to a billion keys.

use rand::Rng;
use seenit::{AsKey, Bloom, Cuckoo, FilterSpec, Key, Memory, Seen};

#[derive(Clone, Copy, Debug)]
enum Keys {
    Consecutive,
    Users,
    Random,
}

/// The `n`th key of a family, spelled on demand.
struct Nth(Keys, u64);

impl AsKey for Nth {
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
        match self.0 {
            Keys::Consecutive => (13_800_000_000 + self.1).with_key(read),
            Keys::Users => format!("user:{}", self.1).with_key(read),
            Keys::Random => crate::random(self.1).random::<u64>().with_key(read),
        }
    }
}

/// Adds up to `most` keys, stopping at a refusal, and checks the rate on keys never added.
fn check(mut filter: impl Seen + std::fmt::Debug, family: Keys, most: u64, rate: f64) {
    let added = (0..most).take_while(|&n| filter.try_insert(Nth(family, n)).is_ok()).count() as u64;
    assert!((0..added).all(|n| filter.may_contain(Nth(family, n))), "{filter:?} lost a key");
    let probes = (100.0 / rate).clamp(1e4, 3e5) as u64;
    let wrong = (added..added + probes).filter(|&n| filter.may_contain(Nth(family, n))).count();
    let allowed = rate * probes as f64;
    let limit = allowed + 4.0 * allowed.sqrt() + 1.0;
    assert!(wrong as f64 <= limit, "{filter:?} on {family:?}: {wrong} of {probes}");
}

const FAMILIES: [Keys; 3] = [Keys::Consecutive, Keys::Users, Keys::Random];

#[test]
fn a_filter_filled_until_it_refuses_keeps_its_rate() {
    for family in FAMILIES {
        for capacity in [10, 100, 1000, 50_000] {
            for rate in [0.5, 1e-1, 1e-2, 1e-3, 1e-4, 1e-7] {
                check(Bloom::new(capacity, rate).unwrap(), family, u64::MAX, rate);
                check(Cuckoo::new(capacity, rate).unwrap(), family, u64::MAX, rate);
            }
        }
    }
}

#[test]
fn a_grown_filter_keeps_its_rate() {
    for family in FAMILIES {
        for (capacity, growth, keys) in [(1, 2, 130_000), (100, 1, 10_000), (10, 8, 46_000)] {
            for rate in [0.25, 1e-2, 1e-3] {
                let spec = FilterSpec { capacity, growth, ..FilterSpec::growing(rate) };
                check(Bloom::from_spec(spec, &Memory::default()).unwrap(), family, keys, rate);
                check(Cuckoo::from_spec(spec, &Memory::default()).unwrap(), family, keys, rate);
            }
        }
    }
}

/// The bits set give a filter's true rate, which reaches rates too low to sample.
#[test]
fn hardly_any_set_of_keys_takes_a_small_bloom_filter_past_its_rate() {
    let (mut filters, mut over) = (0, 0);
    for capacity in [10, 30, 100, 300, 1000, 10_000] {
        for rate in [0.3, 1e-1, 3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-9] {
            for start in 0..40u64 {
                let mut filter = Bloom::new(capacity, rate).unwrap();
                (start << 32..).take_while(|key| filter.insert(key).is_ok()).count();
                let ratio = filter.current_rate() / rate;
                assert!(ratio < 1.25, "{capacity} keys at {rate}: {ratio} times the rate");
                (filters, over) = (filters + 1, over + u32::from(ratio > 1.0));
            }
        }
    }
    assert!(over * 200 <= filters, "{over} of {filters}");
}

#[test]
fn the_current_rate_is_the_rate_measured() {
    for rate in [0.2, 0.01, 5e-4] {
        let mut filter = Bloom::new(20_000, rate).unwrap();
        (0..20_000).for_each(|key| drop(filter.insert(key)));
        let wrong = (20_000..2_020_000).filter(|key| filter.may_contain(key)).count() as f64;
        let expected = filter.current_rate() * 2e6;
        assert!((wrong - expected).abs() < 4.0 * expected.sqrt(), "{wrong} for {expected}");
    }
}

/// Ids with a shard or a timestamp in their high bits are where a weak hash shows.
#[test]
fn evenly_spaced_keys_give_the_rate_of_random_ones() {
    let steps = (0..46).map(|bits| 1u64 << bits).chain((1..14).map(|digits| 10u64.pow(digits)));
    for (step, rate) in steps.flat_map(|step| [(step, 1e-2), (step + 1, 1e-2), (step, 5e-4)]) {
        let keys: Vec<u64> = (0..200_000).map(|n| n * step).collect();
        let (mut filter, mut found) = (Bloom::new(20_000, rate).unwrap(), vec![false; keys.len()]);
        let added: Vec<u64> = keys.iter().copied().step_by(10).collect();
        filter.insert_many(&added, &mut found[..20_000]).unwrap();
        filter.may_contain_many(&keys, &mut found);
        let wrong = found.iter().filter(|&&found| found).count() as f64 - 20_000.0;
        let expected = filter.current_rate() * 180_000.0;
        assert!(filter.current_rate() <= rate * 1.02, "step {step}: {}", filter.current_rate());
        assert!(wrong < expected + 4.0 * expected.sqrt(), "step {step}: {wrong} for {expected}");
    }
}

#[test]
fn short_and_repetitive_texts_are_told_apart() {
    let runs = (0..=255).flat_map(|byte| (1..300).map(move |len| vec![byte; len]));
    let pairs = (0..=255)
        .flat_map(|a| (0..a).flat_map(move |b| [vec![a, b], vec![a, b, b], vec![a, a, b]]));
    let mut filter = Bloom::new(200_000, 1e-9).unwrap();
    assert!(runs.chain(pairs).chain([vec![]]).all(|text| filter.insert(text).unwrap()));
}
