//! What every set and filter promises alike.

use rand::Rng;
use seenit::{Bloom, Cuckoo, Error, FilterSpec, IntSet, KeySet, Memory, Seen};

/// Runs batches on one copy and single keys on another, to the point of refusal and beyond.
pub fn a_batch_equals_a_loop<S: Seen>(mut batched: S) {
    let mut looped = batched.empty_like().unwrap();
    let mut random = crate::random(1);
    for len in [0, 1, 3, 4, 63, 64, 65, 128, 129, 700, 1024, 1025, 3000, 3000] {
        let keys: Vec<u64> = (0..len).map(|_| random.random_range(0..5000)).collect();
        let mut answers = vec![false; len];
        batched.may_contain_many(&keys, &mut answers);
        assert!(keys.iter().zip(&answers).all(|(key, &found)| looped.may_contain(key) == found));

        let stop = batched.try_insert_many(&keys, &mut answers).err();
        let done = stop.as_ref().map_or(len, |stop| stop.done);
        for (key, &new) in keys.iter().zip(&answers).take(done) {
            assert_eq!(looped.try_insert(key.to_string()), Ok(new));
            assert!(batched.may_contain(key));
        }
        if let Some(stop) = stop {
            assert_eq!(looped.try_insert(keys[done]), Err(stop.cause));
        }
        assert_eq!(batched.len(), looped.len());
    }
    assert!(!batched.is_empty() && batched.memory_bytes() > 0);
    batched.clear();
    assert!(batched.is_empty() && (0..5000).all(|key| !batched.may_contain(key)));
}

#[test]
fn a_batch_means_the_same_as_a_loop() {
    let memory = Memory::default();
    for rate in [0.2, 1e-2, 1e-4, 1e-7] {
        for (capacity, growth) in
            [(10_000, 0), (900, 0), (1, 2), (100, 1), (7, 5), (2, FilterSpec::FAST_START)]
        {
            let spec = FilterSpec { growth, ..FilterSpec::fixed(capacity, rate) };
            a_batch_equals_a_loop(Bloom::from_spec(spec, &memory).unwrap());
            a_batch_equals_a_loop(Cuckoo::from_spec(spec, &memory).unwrap());
        }
    }
    // Every width of a cuckoo filter's fingerprints.
    for bits in 8..=32 {
        a_batch_equals_a_loop(Cuckoo::new(4000, 7.0 / 2f64.powi(bits)).unwrap());
    }
    a_batch_equals_a_loop(IntSet::new());
    a_batch_equals_a_loop(KeySet::new());
}

#[test]
fn an_integer_set_refuses_other_keys() {
    let (mut set, mut answers) = (IntSet::new(), [false; 3]);
    let stop = Seen::try_insert_many(&mut set, &["0", "x", "2"], &mut answers).unwrap_err();
    assert!(stop.done == 1 && matches!(stop.cause, Error::BadArgument(_)));
    set.may_contain_many(&["0", "x", "2"], &mut answers);
    assert_eq!(answers, [true, false, false]);
}

#[test]
fn bad_settings_are_errors() {
    let errors = |spec| {
        let memory = Memory::default();
        [
            Bloom::from_spec(spec, &memory).unwrap_err(),
            Cuckoo::from_spec(spec, &memory).unwrap_err(),
        ]
    };
    for rate in [0.0, 1.0, -0.5, 7.0, f64::NAN, f64::INFINITY] {
        for spec in [FilterSpec::fixed(10, rate), FilterSpec::growing(rate)] {
            assert!(errors(spec).iter().all(|error| matches!(error, Error::BadRate { .. })));
        }
    }
    for spec in [FilterSpec::fixed(1000, 1e-30), FilterSpec::growing(f64::MIN_POSITIVE)] {
        assert!(errors(spec).iter().all(|error| matches!(error, Error::RateTooLow { .. })));
    }
    for capacity in [0, 1 << 56, u64::MAX] {
        errors(FilterSpec::fixed(capacity, 0.01));
        errors(FilterSpec { capacity, ..FilterSpec::growing(0.999) });
    }
}

#[test]
fn a_filter_out_of_memory_stops_and_keeps_its_keys() {
    fn check(mut filter: impl Seen) {
        let keys: Vec<u64> = (0..2_000_000).collect();
        let stop = filter.try_insert_many(&keys, &mut vec![false; keys.len()]).unwrap_err();
        assert!(matches!(stop.cause, Error::OutOfMemory { .. }) && stop.done > 100_000);
        assert!(keys[..stop.done].iter().all(|key| filter.may_contain(key)));
        assert!(!filter.may_contain(keys[stop.done]));
    }
    check(Bloom::from_spec(FilterSpec::growing(0.01), &Memory::capped(1 << 20)).unwrap());
    check(Cuckoo::from_spec(FilterSpec::growing(0.01), &Memory::capped(1 << 20)).unwrap());
}
