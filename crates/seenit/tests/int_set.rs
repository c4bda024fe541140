//! Holds `IntSet` to a `BTreeSet`, on key patterns that reach every kind of leaf.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use seenit::{IntSet, Memory};

const PATTERNS: usize = 13;

fn pattern(kind: usize, count: u64, random: &mut SmallRng) -> Vec<u64> {
    let clusters: Vec<u64> = (0..5).map(|_| random.random::<u64>() >> 1).collect();
    (0..count)
        .map(|i| match kind {
            0 => random.random(),
            1 => random.random::<u32>().into(),
            2 => random.random_range(0..count),
            3 => 13_800_000_000 + i,
            4 => u64::MAX - i * 3,
            5 => clusters[i as usize % 5] + random.random_range(0..count),
            6 => i << 40,
            7 => random.random::<u64>() >> random.random_range(0..64),
            8 => random.random_range(0..count * 50),
            9 if i % 100 == 0 => random.random(),
            9 => i + random.random_range(0..200),
            11 => u64::MAX - i * 70_001 - random.random_range(0..1_000_000),
            12 => (i / 2500) << 40 | (i % 2500 * 1000),
            _ => (i / 3000) * 10_000_000_019 + i % 3000,
        })
        .collect()
}

fn seeded(seed: u64) -> IntSet {
    IntSet::with_seed_in(seed, &Memory::default())
}

fn assert_same(set: &IntSet, model: &BTreeSet<u64>) {
    assert_eq!(set.len(), model.len() as u64);
    assert!(set.iter().eq(model.iter().copied()));
    let mix = |sum: u64, key| sum.rotate_left(5) ^ key;
    assert_eq!(set.iter().skip(1).fold(0, mix), model.iter().copied().skip(1).fold(0, mix));
}

#[test]
fn every_pattern_gives_the_models_answers_through_growth_and_removal() {
    for (kind, count) in (0..PATTERNS).flat_map(|kind| [(kind, 300), (kind, 9000), (kind, 420_000)])
    {
        let mut random = SmallRng::seed_from_u64(kind as u64);
        let (mut set, mut model) = (seeded(count), BTreeSet::new());
        let mut keys = pattern(kind, count, &mut random);
        let mut verdicts = vec![false; keys.len()];
        set.insert_many(&keys, &mut verdicts);
        assert!(keys.iter().zip(&verdicts).all(|(&key, &new)| new == model.insert(key)), "{kind}");
        assert_same(&set, &model);

        let near: Vec<u64> =
            keys.iter().map(|key| key ^ (1 << random.random_range(0..64))).collect();
        set.contains_many(&near, &mut verdicts);
        assert!(near.iter().zip(&verdicts).all(|(key, &found)| found == model.contains(key)));

        keys.shuffle(&mut random);
        for (&gone, &added) in keys.iter().zip(&near).take(keys.len() / 4) {
            assert_eq!(set.remove(gone), model.remove(&gone));
            assert_eq!(set.insert(added), model.insert(added));
            assert_eq!(set.contains(gone), model.contains(&gone));
        }
        assert_same(&set.clone(), &model);

        for keys in [&keys, &near] {
            set.remove_many(keys, &mut verdicts);
            assert!(keys.iter().zip(&verdicts).all(|(key, &removed)| removed == model.remove(key)));
            assert_same(&set, &model);
        }
        assert!(set.memory_bytes() < 100_000, "pattern {kind} kept {}", set.memory_bytes());
    }
}

#[test]
fn union_intersection_and_difference_match_the_model() {
    let mut random = SmallRng::seed_from_u64(7);
    let mut sets: Vec<(IntSet, BTreeSet<u64>)> = [1, 2, 2, 7, 8, 9, 10]
        .map(|kind| pattern(kind, random.random_range(10_000..40_000), &mut random))
        .map(|keys| (keys.iter().collect(), keys.into_iter().collect()))
        .into();
    sets.push(Default::default());
    for (a, model_a) in &sets {
        for (b, model_b) in &sets {
            assert_same(&(a | b), &(model_a | model_b));
            assert_same(&(a & b), &(model_a & model_b));
            assert_same(&(a - b), &(model_a - model_b));
            assert_eq!(a.is_subset(b), model_a.is_subset(model_b));
            assert_eq!(a == b, model_a == model_b);
        }
    }
}

#[test]
fn a_copy_is_equal_until_one_key_differs() {
    for kind in 0..PATTERNS {
        let keys = pattern(kind, 5000, &mut SmallRng::seed_from_u64(4));
        let set = IntSet::from_iter(&keys);
        let mut copy = set.clone();
        assert!(copy == set && copy.remove(keys[0]));
        copy.insert((keys[0] / 2..).find(|&key| !set.contains(key)).unwrap());
        assert!(copy != set && !set.is_subset(&copy) && copy.len() == set.len(), "{kind}");
    }
}

#[test]
fn memory_follows_density_with_no_hint() {
    assert!(IntSet::from([13_800_138_000, 202_603_091_234_567_890]).memory_bytes() <= 256);

    let mut random = SmallRng::seed_from_u64(3);
    let bytes_a_key = |keys: &[u64]| {
        let mut set = seeded(1);
        set.extend(keys);
        set.memory_bytes() as f64 / set.len() as f64
    };
    let mut dense: Vec<u64> = (0..1_000_000).map(|i| 202_603_090_000_000_000 + i).collect();
    dense.extend([0, 1 << 40, u64::MAX]);
    assert!(bytes_a_key(&dense) < 0.15);
    dense.reverse();
    assert!(bytes_a_key(&dense) < 0.15);
    dense.shuffle(&mut random);
    assert!(bytes_a_key(&dense) < 0.2);

    let mut clusters: Vec<u64> =
        (0..2_000_000).map(|i| (i / 50_000) << 44 | (i % 50_000)).collect();
    clusters.shuffle(&mut random);
    assert!(bytes_a_key(&clusters) < 1.0, "{}", bytes_a_key(&clusters));

    let phones: Vec<u64> =
        (0..1_000_000).map(|_| random.random_range(13e9 as u64..20e9 as u64)).collect();
    assert!(bytes_a_key(&phones) <= 10.0);

    assert!(bytes_a_key(&pattern(0, 1_000_000, &mut random)) <= 12.5, "56-bit slots suffice");

    // Tables that are laid out ahead of a stream waste little, even if it keeps breaking off.
    for (kind, most) in [(6, 16.5), (11, 11.0), (12, 16.0)] {
        let bytes = bytes_a_key(&pattern(kind, 1_000_000, &mut random));
        assert!(bytes <= most, "pattern {kind} takes {bytes}");
    }
}

#[test]
fn a_sliding_window_of_keys_stays_small() {
    for step in [1, 1_000_003] {
        let mut set = seeded(5);
        for i in 0..1_000_000 {
            assert!(set.insert(i * step));
            assert!(i < 5000 || set.remove((i - 5000) * step));
        }
        assert!(set.memory_bytes() < 100_000, "{}", set.memory_bytes());
    }
}

#[test]
fn refused_memory_loses_no_key() {
    for kind in 0..PATTERNS {
        let keys = pattern(kind, 400_000, &mut SmallRng::seed_from_u64(9));
        let mut set = IntSet::with_seed_in(2, &Memory::capped(32 << 10));
        let stop = set.try_insert_many(&keys, &mut vec![false; keys.len()]).unwrap_err();
        assert_same(&set, &keys[..stop.done].iter().copied().collect());
        assert!(keys[..stop.done].iter().all(|&key| set.try_insert(key) == Ok(false)));
    }
}
