use std::sync::Barrier;
use std::thread;

use seenit::{Bloom, Cuckoo, Error, FilterSpec, KeySet, Memory, Refused, SharedFilter, SharedSet};

/// Four threads add the same keys at once, singly and in batches of several sizes.
fn one_thread_wins_each_key(
    one: impl Fn(&String) -> bool + Sync,
    many: impl Fn(&[String], &mut [bool]) -> Result<(), Refused> + Sync,
) {
    let keys: Vec<_> = (0..60_000).map(|n| format!("{}{}", ["", "user:"][n % 2], n / 2)).collect();
    let start = Barrier::new(4);
    let race = |batch| {
        let mut new = vec![false; keys.len()];
        start.wait();
        for (keys, new) in keys.chunks(batch).zip(new.chunks_mut(batch)) {
            if batch == 1 { new[0] = one(&keys[0]) } else { many(keys, new).unwrap() }
        }
        new
    };
    let verdicts = thread::scope(|scope| {
        [1, 7, 1000, 20_000]
            .map(|batch| scope.spawn(move || race(batch)))
            .map(|racer| racer.join().unwrap())
    });
    assert!((0..keys.len()).all(|row| verdicts.iter().filter(|new| new[row]).count() == 1));
}

#[test]
fn exactly_one_of_several_threads_is_told_a_key_is_new() {
    let set = SharedSet::new();
    one_thread_wins_each_key(|key| set.insert(key), |keys, new| set.try_insert_many(keys, new));
    for spec in [FilterSpec::fixed(60_000, 1e-8), FilterSpec::growing(1e-8)] {
        let bloom = SharedFilter::<Bloom>::from_spec(spec, &Memory::default()).unwrap();
        one_thread_wins_each_key(
            |key| bloom.insert(key).unwrap(),
            |keys, new| bloom.insert_many(keys, new),
        );
        assert_eq!(bloom.len(), 60_000);
    }
    let cuckoo = SharedFilter::<Cuckoo>::new(60_000, 1e-8).unwrap();
    one_thread_wins_each_key(
        |key| cuckoo.insert(key).unwrap(),
        |keys, new| cuckoo.insert_many(keys, new),
    );
    cuckoo.add(7).unwrap();
    assert!(cuckoo.count(7) == 2 && cuckoo.remove(7) && cuckoo.remove(7) && !cuckoo.may_contain(7));
}

#[test]
fn a_shared_set_holds_dense_integers_as_bits() {
    let (set, keys): (_, Vec<u64>) = (SharedSet::new(), (0..2_000_000).collect());
    set.try_insert_many(&keys, &mut vec![false; keys.len()]).unwrap();
    assert!(set.memory_bytes() < 600_000, "{}", set.memory_bytes());
    assert!(set.insert("text") && set.remove(5) && !set.contains(5));
    let mut found = [false; 3];
    set.contains_many(&["4", "5", "text"], &mut found);
    assert_eq!(found, [true, false, true]);
    let mut plain: KeySet = keys.into_iter().filter(|&key| key != 5).collect();
    plain.insert("text");
    assert!(set.to_set().unwrap() == plain);
    set.clear();
    assert!(set.is_empty());
}

#[test]
fn a_refusal_names_the_keys_that_were_not_applied() {
    let keys: Vec<String> = (0..120_000).map(|n| format!("user:{n}")).collect();
    let (mut new, mut found) = (vec![true; keys.len()], vec![false; keys.len()]);
    let unapplied =
        |verdicts: &[bool]| (0..keys.len()).filter(|&row| !verdicts[row]).collect::<Vec<_>>();

    let filter = SharedFilter::<Bloom>::new(100_000, 1e-9).unwrap();
    let refused = filter.insert_many(&keys, &mut new).unwrap_err();
    filter.may_contain_many(&keys, &mut found);
    assert!(refused.rows[0] >= 100_000 && refused.cause == Error::Full { capacity: 100_000 });
    assert!(refused.rows == unapplied(&new) && new == found && filter.current_rate() <= 1e-9);

    let set = SharedSet::new_in(&Memory::capped(1 << 20));
    let refused = set.try_insert_many(&keys, &mut new).unwrap_err();
    set.contains_many(&keys, &mut found);
    assert!(refused.rows == unapplied(&new) && new == found);
}

#[test]
fn shared_filters_are_stored_and_merged() {
    let holding = |keys: std::ops::Range<u64>| {
        let filter = SharedFilter::<Bloom>::new(40_000, 0.1).unwrap();
        keys.for_each(|key| _ = filter.insert(key).unwrap());
        filter
    };
    let bytes = holding(0..20_000).to_bytes();
    let mut union = SharedFilter::<Bloom>::from_bytes(&bytes).unwrap();
    assert!(matches!(union.union_with(&holding(20_000..60_000)), Err(Error::PastRate { .. })));
    assert_eq!(union.to_bytes(), bytes);
    union.union_with(&holding(20_000..40_000)).unwrap();
    assert!(
        (0..40_000).all(|key| union.may_contain(key))
            && union.estimated_len().abs_diff(40_000) < 800
    );
    assert!(
        (0..bytes.len())
            .step_by(13)
            .all(|len| SharedFilter::<Bloom>::from_bytes(&bytes[..len]).is_err())
    );
    assert!(SharedFilter::<Cuckoo>::from_bytes(&bytes).is_err());
}

#[test]
fn the_first_versions_shared_filter_still_opens() {
    let filter =
        SharedFilter::<Bloom>::from_bytes(include_bytes!("../golden/shared-bloom-v1.bin")).unwrap();
    assert!(crate::encoding::sample_keys().iter().all(|key| filter.may_contain(key)));
    assert!(!filter.may_contain("absent"));
}
