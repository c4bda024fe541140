//! Saved filters beside the library's own.

use std::fs;
use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit::{Bloom, Encode, FilterSpec, Memory, Window};
use seenit_store::{Access, Commit, Operation, Options, Pace, Place, SetFile, Settings};

use crate::golden::{WRITTEN, first_keys, path_of};
use crate::model::stage;
use crate::{apply, at, cramped};

fn filter(rate: f64, capacity: Option<u64>) -> Settings {
    Settings { rate: Some(rate), capacity, ..Settings::default() }
}

fn keys(random: &mut SmallRng, count: usize) -> Vec<String> {
    let key = |number: u32| format!("{}{number}", ["", "k"][number as usize % 2]);
    (0..count).map(|_| key(random.random_range(0..400_000))).collect()
}

fn inserted(model: &mut Bloom, keys: &[String]) -> Vec<bool> {
    keys.iter().map(|key| model.insert(key).unwrap()).collect()
}

pub fn load(file: &SetFile, model: &impl Encode, options: &Options) {
    file.load_filter(&mut &model.to_bytes()[..], options).unwrap();
}

pub fn dump(file: &SetFile, options: &Options) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut take = |chunk: &[u8]| {
        bytes.extend_from_slice(chunk);
        Ok(())
    };
    file.dump_filter(options, &mut take).unwrap();
    bytes
}

#[test]
fn a_filter_goes_through_the_library_encoding_and_back() {
    for kind in ["bloom-v1", "bloom-window-v1", "bloom-v2", "bloom-window-v2"] {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("set"), at(WRITTEN + 1200, Settings::default()));
        let (bytes, copy) = (dump(&SetFile::new(path_of(kind)), &options), SetFile::new(&path));
        assert!(copy.load_filter(&mut &bytes[..bytes.len() - 1], &options).is_err());
        assert!(!path.exists());
        assert!(copy.load_filter(&mut &bytes[..], &options).unwrap() > 4500);
        assert!(!apply(&path, Access::Read, &options, &first_keys()).contains(&true));
        assert!(dump(&copy, &options) == bytes);
    }
}

#[test]
fn verdicts_and_bits_are_the_library_s_in_any_memory() {
    let small = FilterSpec { capacity: 3000, seed: 7, ..FilterSpec::growing(0.05) };
    let specs = [small, FilterSpec::fixed(300_000, 0.2), FilterSpec::fixed(300_000, 1e-7)];
    for (spec, bytes) in specs.into_iter().flat_map(|spec| [(spec, 60_000), (spec, 1 << 30)]) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(1));
        let (file, options) = (SetFile::new(folder.path().join("set")), cramped(bytes, 2));
        let mut committed = Bloom::from_spec(spec, &Memory::default()).unwrap();
        load(&file, &committed, &options);
        for _ in 0..10 {
            let (mut set, mut model) =
                (file.open(Access::Add, &options).unwrap(), committed.clone());
            for _ in 0..4 {
                let count = 1 << random.random_range(0..15);
                let (printed, unprinted) = (keys(&mut random, count), keys(&mut random, count / 4));
                assert!(set.judge(&printed).unwrap() == inserted(&mut model, &printed));
                // A batch in flight is no part of a commit, and is not lost by it.
                let (batch, verdicts) = stage(&*set, &unprinted);
                if random.random_bool(0.6) {
                    assert!(set.commit([Commit::Interim, Commit::Last][count % 3 - 1]).unwrap());
                    committed = Bloom::from_bytes(&dump(&file, &options)).unwrap();
                    assert_eq!(
                        (committed.len(), committed.estimated_len() > 0),
                        (model.len(), true)
                    );
                    assert!(printed.iter().all(|key| committed.may_contain(key)));
                    assert!(
                        unprinted
                            .iter()
                            .all(|key| committed.may_contain(key) == model.may_contain(key))
                    );
                    // It may have gained an empty layer for that batch.
                    assert!(
                        committed.layers() > model.layers()
                            || committed.to_bytes() == model.to_bytes()
                    );
                    model = committed.clone();
                }
                let expected = inserted(&mut model, &unprinted);
                assert!(verdicts.iter().copied().eq(expected.into_iter().map(Into::into)));
                set.confirm(&batch, &verdicts).unwrap();
            }
            drop(set);
            let (asked, mut reader) =
                (keys(&mut random, 300), file.open(Access::Read, &options).unwrap());
            let expected = asked.iter().map(|key| !committed.may_contain(key));
            assert!(reader.judge(&asked).unwrap().into_iter().eq(expected));
            let rate = reader.info().unwrap().current_rate.unwrap();
            assert!((rate / committed.current_rate() - 1.0).abs() < 1e-6 || committed.is_empty());
        }
    }
}

#[test]
fn a_window_forgets_as_the_library_s_does() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(2));
    let (path, hour) = (folder.path().join("set"), Duration::from_secs(3600));
    let spec = FilterSpec { capacity: 1000, ..FilterSpec::growing(0.07) };
    let mut model = Window::<Bloom>::approximate(spec, hour, &Memory::default()).unwrap();
    let (file, settings) =
        (SetFile::new(&path), Settings { window: Some(hour), ..filter(0.07, None) });
    load(&file, &model, &at(0, settings));
    for seconds in [10, 20, 1000, 1900, 2000, 4000, 4600, 5500, 20_000, 21_000] {
        let options = Options { limits: cramped(20_000, 1).limits, ..at(seconds, settings) };
        let (keys, now) = (keys(&mut random, 2500), Duration::from_secs(seconds));
        let expected: Vec<_> = keys.iter().map(|key| model.insert(key, now).unwrap()).collect();
        assert!(apply(&path, Access::Add, &options, &keys) == expected);
        assert!(dump(&file, &options) == model.to_bytes(), "{seconds}");
    }
}

#[test]
fn late_verdicts_are_the_same_and_only_the_confirmed_ones_are_saved() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(3));
    let file = SetFile::new(folder.path().join("set"));
    let options = Options { pace: Pace::Finite, ..cramped(150_000, 2) };
    let spec = FilterSpec { capacity: 5000, ..FilterSpec::growing(0.01) };
    let mut saved = Bloom::from_spec(spec, &Memory::default()).unwrap();
    load(&file, &saved, &options);
    for (access, tickets) in [(Access::Add, u64::MAX), (Access::Add, 20_000), (Access::Read, 0)] {
        let (set, keys) = (file.open(access, &options).unwrap(), keys(&mut random, 90_000));
        let mut verdicts = Vec::new();
        for keys in keys.chunks(999).chain([&[][..]]) {
            let (batch, own) = stage(&*set, keys);
            set.confirm(&batch, &own).unwrap();
            verdicts.extend(own);
        }
        let early = verdicts.iter().position(|verdict| verdict.is_late()).unwrap();
        let (mut late, mut model) = (set.settle().unwrap(), saved.clone());
        for (key, verdict) in keys.iter().zip(verdicts) {
            let absent = match access {
                Access::Read => !model.may_contain(key),
                _ => model.insert(key).unwrap(),
            };
            assert_eq!(late.redeem(verdict).unwrap(), absent.into());
        }
        set.confirm_held(tickets).unwrap();
        set.commit(Commit::Last).unwrap();
        if access == Access::Add {
            inserted(&mut saved, &keys[..keys.len().min(early.saturating_add(tickets as usize))]);
        }
        assert!(dump(&file, &options) == saved.to_bytes());
    }
}

#[test]
fn a_union_is_the_library_s_and_that_of_one_filter_is_a_copy() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(4));
    let options = Options { settings: filter(1e-4, Some(100_000)), ..cramped(60_000, 2) };
    let [(a, mut union), (b, other), (c, _)] = ["a", "b", "c"].map(|name| {
        let (path, mut model) = (folder.path().join(name), Bloom::new(100_000, 1e-4).unwrap());
        for keys in [keys(&mut random, 50_000), keys(&mut random, 100)] {
            assert!(apply(&path, Access::Add, &options, &keys) == inserted(&mut model, &keys));
        }
        (SetFile::new(path), model)
    });
    let refusal = a.combine(Operation::Union, &[&b, &c], Some(&c), &options).unwrap_err();
    assert!(refusal.to_string().contains("rate would be"), "{refusal}");
    assert_eq!(b.combine(Operation::Union, &[], Some(&c), &options).unwrap(), other.len());
    union.union_with(&other).unwrap();
    assert_eq!(a.combine(Operation::Union, &[&c], Some(&a), &options).unwrap(), union.len());
    assert!(dump(&a, &options) == union.to_bytes());
}

#[test]
fn a_few_keys_take_a_few_pages_of_a_huge_filter() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), at(0, filter(1e-6, Some(100_000_000_000))));
    for keys in Vec::from_iter(0..2000u64).chunks(100) {
        assert!(!apply(&path, Access::Add, &options, keys).contains(&false));
    }
    assert_eq!(apply(&path, Access::Read, &options, &[0u64, 1999, 2000]), [false, false, true]);
    assert!(path.metadata().unwrap().len() < 200_000);
}

#[test]
fn a_filter_s_file_holds_no_key_once_it_has_been_added_to() {
    for file in ["bloom-v1", "bloom-window-v1"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("set");
        let holds = |key: &[u8]| fs::read(&path).unwrap().windows(key.len()).any(|at| at == key);
        fs::copy(path_of(file), &path).unwrap();
        assert!(holds(b"later") || file.contains("window"));
        let options = at(WRITTEN + 1200, Settings::default());
        let mut set = SetFile::new(&path).open(Access::Add, &options).unwrap();
        set.judge(&["secret"]).unwrap();
        set.commit(Commit::Interim).unwrap();
        assert!(!holds(b"later") && !holds(b"secret"));
    }
}

#[test]
fn a_full_filter_saves_the_keys_before_the_batch_that_it_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), at(0, filter(1e-9, Some(3000))));
    let mut set = SetFile::new(&path).open(Access::Add, &options).unwrap();
    let keys = Vec::from_iter(0..4000u64);
    set.judge(&keys[..2000]).unwrap();
    assert!(set.judge(&keys[2000..]).unwrap_err().to_string().contains("the filter is full"));
    assert!(set.commit(Commit::Interim).unwrap());
    let absent = apply(&path, Access::Read, &options, &keys);
    assert!(absent.into_iter().eq(keys.iter().map(|&key| key >= 2000)));
}
