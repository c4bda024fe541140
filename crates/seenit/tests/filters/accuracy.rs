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
