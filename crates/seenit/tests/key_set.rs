//! Holds `KeySet` to a `HashSet` of the keys' text.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit::{Key, KeySet, Memory, Splitter};

type Model = HashSet<Vec<u8>>;

fn mixed_keys(count: usize, seed: u64) -> Vec<Vec<u8>> {
    let mut random = SmallRng::seed_from_u64(seed);
    let key = |n: usize| match n % 5 {
        _ if n % 9973 == 1 => "long".repeat(n % 90_000),
        0 => n.to_string(),
        1 => format!("0{n}"),
        2 => format!("{n}{n:020}"),
        3 => format!("https://example.com/{}{n}", "a".repeat(n % 150)),
        _ => (n as u64 * 1_000_000_007).to_string(),
    };
    (0..count).map(|_| key(random.random_range(0..count)).into_bytes()).collect()
}

fn assert_same(set: &KeySet, model: &Model) {
    assert_eq!((set.len(), set.iter().count()), (model.len() as u64, model.len()));
    assert!(set.iter().map(Key::to_vec).collect::<Model>() == *model);
    let mut keys = set.iter();
    assert_eq!(std::iter::from_fn(|| keys.next()).count(), model.len());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn single_calls_match_the_model(steps in prop::collection::vec((0..3, "[01a\\x00]{0,3}|1844674407370955161[4-7]"), 0..300)) {
        let (mut set, mut model) = (KeySet::with_seed_in(1, &Memory::default()), Model::new());
        for (step, key) in steps {
            match step {
                0 => prop_assert_eq!(set.insert(&key), model.insert(key.into_bytes())),
                1 => prop_assert_eq!(set.remove(&key), model.remove(key.as_bytes())),
                _ => prop_assert_eq!(set.contains(&key), model.contains(key.as_bytes())),
            }
        }
        assert_same(&set, &model);
    }
}

#[test]
fn batches_match_the_model_and_removal_gives_memory_back() {
    let (mut set, mut model) = (KeySet::with_seed_in(2, &Memory::default()), Model::new());
    let mut verdicts = vec![false; 150_000];
    for round in 0..3 {
        let keys = mixed_keys(verdicts.len(), round);
        set.contains_many(&keys, &mut verdicts);
        assert!(keys.iter().zip(&verdicts).all(|(key, &found)| found == model.contains(key)));
        set.insert_many(&keys, &mut verdicts);
        assert!(keys.iter().zip(&verdicts).all(|(key, &new)| new == model.insert(key.clone())));
        let keys = mixed_keys(verdicts.len(), round + 10);
        set.remove_many(&keys, &mut verdicts);
        assert!(keys.iter().zip(&verdicts).all(|(key, &removed)| removed == model.remove(key)));
        assert_same(&set.clone(), &model);
    }
    assert!(model.iter().all(|key| set.remove(key)));
    assert!(set.is_empty() && set.memory_bytes() < 1000, "{}", set.memory_bytes());
}

#[test]
fn scattered_removals_and_churn_leave_memory_in_step_with_the_keys() {
    let key = |n: usize| format!("{n:0100}");
    let mut set = KeySet::with_seed_in(5, &Memory::default());
    set.extend((0..100_000).map(key));
    let mut verdicts = vec![false; 90_000];
    set.remove_many(&Vec::from_iter((0..100_000).filter(|n| n % 10 > 0).map(key)), &mut verdicts);
    for n in 100_000..300_000 {
        assert!(set.insert(key(n)) && (n % 100 == 0 || set.remove(key(n))));
    }
    let kept = (0..300_000).filter(|n| n % if *n < 100_000 { 10 } else { 100 } == 0);
    assert_same(&set, &kept.map(|n| key(n).into_bytes()).collect());
    assert!(set.memory_bytes() < 12_000 * 300, "{}", set.memory_bytes());
}

#[test]
fn a_copy_is_equal_until_one_key_differs() {
    let set = KeySet::from_iter((0..30_000).map(|n| format!("key {n}")));
    let mut copy = set.clone();
    assert!(copy == set && copy.remove("key 7") && copy.insert("key x"));
    assert!(copy != set && !set.is_subset(&copy));
}

#[test]
fn union_intersection_and_difference_match_the_model() {
    let [a, b] = [mixed_keys(30_000, 1), mixed_keys(20_000, 2)];
    let (set_a, set_b): (KeySet, KeySet) = (a.iter().collect(), b.iter().collect());
    let (a, b) = (Model::from_iter(a), Model::from_iter(b));
    assert_same(&(&set_a | &set_b), &(&a | &b));
    assert_same(&(&set_a & &set_b), &(&a & &b));
    assert_same(&(&set_a - &set_b), &(&a - &b));
    assert!(set_a != set_b && &set_a & &set_b == &set_b & &set_a);
}

#[test]
fn a_scan_visits_each_lasting_key_once_while_the_set_grows() {
    for count in [0, 50, 60_000] {
        let lasting = Model::from_iter(mixed_keys(count, 3));
        let mut set = KeySet::with_seed_in(3, &Memory::default());
        set.extend(&lasting);
        let (mut cursor, mut visited, mut added) = (0, Model::new(), 0);
        loop {
            cursor = set.scan(cursor, 10, |key| assert!(visited.insert(key.to_vec())));
            if cursor == 0 {
                break;
            }
            for _ in 0..10 {
                added += 1;
                set.insert(format!("added {}", added % 100_000));
                set.insert(added % 100_000 * 77);
            }
        }
        assert!(lasting.is_subset(&visited));
    }
}

#[test]
fn a_stopped_batch_applies_exactly_the_keys_before_the_stop() {
    let keys = mixed_keys(50_000, 4);
    for cap in (0..60).map(|step| step * 12 * 1024) {
        let mut set = KeySet::with_seed_in(4, &Memory::capped(cap));
        let mut new = vec![false; keys.len()];
        let stop = set.try_insert_many(&keys, &mut new).unwrap_err();
        let mut model = Model::new();
        assert!(
            keys[..stop.done].iter().zip(new).all(|(key, new)| new == model.insert(key.clone()))
        );
        assert_same(&set, &model);
    }
}

#[test]
fn a_splitter_deals_evenly_and_keeps_dense_integers_dense() {
    let splitter = Splitter::new(3);
    let mut parts = vec![KeySet::new(); 8];
    for int in (u64::MAX - 799_999)..=u64::MAX {
        let (part, held) = splitter.split(Key::Int(int));
        assert_eq!(splitter.join(part, held), Key::Int(int));
        assert!(parts[part].insert(held));
    }
    for part in parts {
        assert!(part.len().abs_diff(100_000) <= 64 && part.memory_bytes() < 40_000);
    }
}
