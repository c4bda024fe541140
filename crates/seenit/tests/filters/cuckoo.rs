use std::collections::BTreeMap;

use rand::Rng;
use seenit::{Cuckoo, Encode, Error, FilterSpec, Memory};

#[test]
fn removing_a_key_never_loses_another_however_the_filter_grows() {
    // High rates make keys share fingerprints, which is where removals go wrong.
    for (seed, rate, growth) in [(1, 0.9, 2), (2, 0.5, 1), (3, 0.05, 4), (4, 1e-3, 2), (5, 1e-7, 2)]
    {
        let spec = FilterSpec { capacity: 5, growth, ..FilterSpec::growing(rate) };
        let mut filter = Cuckoo::from_spec(spec, &Memory::default()).unwrap();
        let (mut random, mut held) = (crate::random(seed), Vec::new());
        for add_chance in [0.9, 0.5, 0.3, 0.7, 0.0, 0.0] {
            for _ in 0..20_000 {
                if random.random_bool(add_chance) {
                    held.push(random.random_range(0..12_000u64));
                    filter.add(held.last().unwrap()).unwrap();
                } else if !held.is_empty() {
                    assert!(filter.remove(held.swap_remove(random.random_range(0..held.len()))));
                }
            }
            filter.shrink_to_fit();
            filter = Cuckoo::from_bytes(&filter.to_bytes()).unwrap();
            let mut copies = BTreeMap::new();
            held.iter().for_each(|key| *copies.entry(key).or_insert(0) += 1);
            assert!(
                copies.iter().all(|(key, &n)| filter.may_contain(key) && filter.count(key) >= n)
            );
            assert!(filter.len() == held.len() as u64 && filter.current_rate() <= rate);
        }
        assert!(filter.is_empty() && filter.layers() == 1 && filter.current_rate() == 0.0);
    }
}

#[test]
fn many_copies_of_one_key_take_no_room() {
    let mut filter = Cuckoo::growing(0.01).unwrap();
    let empty = filter.memory_bytes();
    filter.add_many(&["again"; 100_000]).unwrap();
    assert_eq!((filter.count("again"), filter.layers()), (100_000, 1));
    assert!(filter.memory_bytes() <= empty + 64);
    assert_eq!((0..).take_while(|_| filter.remove("again")).count(), 100_000);
}

#[test]
fn a_fixed_filter_takes_its_capacity_and_a_refusal_changes_nothing() {
    for capacity in (1..300).chain([5000, 200_000]) {
        for (copies, rate) in [(1, 0.1), (2, 0.1), (1, 1e-6)] {
            let mut filter = Cuckoo::new(capacity, rate).unwrap();
            let keys: Vec<u64> = (0..capacity).map(|n| (capacity << 32) + n / copies).collect();
            filter.add_many(&keys).unwrap();
            let refused = (0..).find(|key| filter.add(key).is_err()).unwrap();
            let before = filter.to_bytes();
            assert_eq!(filter.add(refused), Err(Error::Full { capacity }));
            assert_eq!(filter.to_bytes(), before);
        }
    }
}

#[test]
fn batches_fill_a_large_table_as_single_keys_do() {
    for rate in [1e-2, 1e-6] {
        let (keys, mut batched) = (Vec::from_iter(0..800_000), Cuckoo::new(800_000, rate).unwrap());
        let mut single = batched.clone();
        batched.add_many(&keys).unwrap();
        keys.iter().for_each(|key| single.add(key).unwrap());
        assert!(batched.to_bytes() == single.to_bytes());
    }
}

#[test]
fn a_steady_turnover_of_keys_stops_the_growth() {
    let mut filter = Cuckoo::growing(0.01).unwrap();
    for key in 0..300_000 {
        filter.add(key).unwrap();
        assert!(key < 5000 || filter.remove(key - 5000));
    }
    assert!(filter.capacity() < 10_000, "{}", filter.capacity());
    assert_eq!(
        Cuckoo::bytes_for(filter.spec(), 5000).unwrap() / 1000,
        filter.memory_bytes() as u64 / 1000
    );
}
