use rand::Rng;
use seenit::{Encode, Error, Key, Memory, TopK, TopKSpec};

/// Keys from 1 to a million, with key `n` about as frequent as `1 / n`.
fn zipf(len: usize) -> Vec<u64> {
    let mut random = crate::random(1);
    (0..len).map(|_| 1e6f64.powf(random.random()) as u64).collect()
}

#[test]
fn finds_the_leaders_of_a_zipf_stream_and_never_overcounts() {
    let (keys, mut top) = (zipf(1_000_000), TopK::new(50).unwrap());
    top.add_many(&keys, |_, _| {}).unwrap();
    let mut counts = vec![0; 1_000_001];
    keys.iter().for_each(|&key| counts[key as usize] += 1);
    for (key, estimate) in top.list() {
        let Key::Int(key) = key else { panic!("{key} was never added") };
        let count = counts[key as usize];
        assert!(
            key <= 55 && estimate <= count && estimate * 100 >= count * 98,
            "{key}: {estimate} of {count}"
        );
    }
    assert_eq!(top.list().len(), 50);
}

#[test]
fn a_key_that_ties_with_the_last_takes_its_place() {
    let mut top = TopK::new(2).unwrap();
    for key in ["a", "a", "a", "b", "b", "c"] {
        assert_eq!(top.add(key), Ok(None));
    }
    assert_eq!(top.add("c"), Ok(Some(Key::new(b"b"))));
    assert_eq!(top.add_by(7, 1 << 40), Ok(Some(Key::new(b"c"))));
    assert_eq!(top.add_by("never", 0), Ok(None));
    assert_eq!(top.list(), [(Key::Int(7), 1 << 40), (Key::new(b"a"), 3)]);
    assert_eq!(["b", "c", "never"].map(|key| top.count(key)), [2, 2, 0]);
    assert!(top.contains("7") && !top.contains("b"));
    top.clear();
    assert!(top.list().is_empty() && top.count("b") == 0);
}

#[test]
fn batches_single_keys_and_reloaded_copies_agree() {
    let keys: Vec<String> = zipf(30_000).iter().map(|key| format!("page/{key}")).collect();
    for (k, cells, decay) in [(1, 1, 1.0), (10, 56, 0.9), (300, 64, 0.99)] {
        let spec = TopKSpec { k, cells, decay, seed: 0 };
        let mut batched = TopK::from_spec(spec, &Memory::default()).unwrap();
        let mut single = batched.clone();
        for keys in keys.chunks(1000) {
            let mut expelled = vec![None; keys.len()];
            batched.add_many(keys, |index, key| expelled[index] = Some(key.to_vec())).unwrap();
            for (key, expelled) in keys.iter().zip(expelled) {
                assert_eq!(single.add(key).unwrap().map(Key::to_vec), expelled);
            }
            assert_eq!(batched.add_by(&keys[0], 9), single.add_by(&keys[0], 9));
            single = TopK::from_bytes(&single.to_bytes()).unwrap();
        }
        assert_eq!(batched.to_bytes(), single.to_bytes());
    }
}

#[test]
fn adding_by_n_wears_a_rival_down_as_n_single_adds_do() {
    let mean_count = |add: &dyn Fn(&mut TopK, u64)| {
        let spec = TopKSpec { k: 1, cells: 8, decay: 0.9, seed: 0 };
        let counts = (0..300u64).map(|trial| {
            let mut top = TopK::from_spec(spec, &Memory::default()).unwrap();
            top.add_by("leader", 1 << 30).unwrap();
            (0..8).for_each(|rival| drop(top.add_by(rival, 20)));
            // Each trial first uses up a different stretch of the random numbers.
            (0..trial * 101).for_each(|_| drop(top.add(0)));
            add(&mut top, 100);
            top.count("new") as f64
        });
        counts.sum::<f64>() / 300.0
    };
    let at_once = mean_count(&|top, times| drop(top.add_by("new", times)));
    let singly = mean_count(&|top, times| (0..times).for_each(|_| drop(top.add("new"))));
    assert!(singly > 10.0 && (at_once - singly).abs() < 5.0, "{at_once} and {singly}");
}

#[test]
fn a_key_too_long_for_the_memory_changes_nothing() {
    let mut top = TopK::from_spec(TopKSpec::new(3), &Memory::capped(1 << 20)).unwrap();
    top.add("short").unwrap();
    let before = top.to_bytes();
    assert!(matches!(top.add(vec![b'x'; 1 << 20]), Err(Error::OutOfMemory { .. })));
    assert_eq!(top.to_bytes(), before);
}

#[test]
fn bad_settings_are_errors() {
    for (k, cells, decay) in
        [(0, 8, 0.9), (1, 0, 0.9), (1, u64::MAX, 0.9), (1, 8, 0.0), (1, 8, 1.1), (1, 8, f64::NAN)]
    {
        assert!(
            TopK::from_spec(TopKSpec { k, cells, decay, seed: 0 }, &Memory::default()).is_err()
        );
    }
}
