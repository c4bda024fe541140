//! Random work beside a `BTreeSet`.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit::{KeyBatch, KeyRules};
use seenit_store::{
    Access, Commit, Error, MOST_KEY_BYTES, Options, Pace, Place, Set, SetFile, Settings, Verdict,
};

use crate::{any_key, apply, cramped, listed};

/// Whether the key was absent.
pub fn on_model(model: &mut BTreeSet<String>, access: Access, key: &String) -> bool {
    match access {
        Access::Read => !model.contains(key),
        Access::Remove => !model.remove(key),
        _ => model.insert(key.clone()),
    }
}

#[test]
fn live_sessions_match_the_model_in_any_memory() {
    for (seed, options) in
        [Options::default(), cramped(1 << 20, 1), cramped(300_000, 3)].iter().enumerate()
    {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut random) = (folder.path().join("set"), SmallRng::seed_from_u64(seed as u64));
        let mut committed = BTreeSet::new();
        apply::<u64>(&path, Access::Add, options, &[]);
        for _ in 0..14 {
            let access =
                [Access::Add, Access::Add, Access::Remove, Access::Read][random.random_range(0..4)];
            let (mut set, mut model) =
                (SetFile::new(&path).open(access, options).unwrap(), committed.clone());
            for _ in 0..random.random_range(1..5) {
                let count = 1 << random.random_range(0..15);
                let keys: Vec<_> = (0..count).map(|_| any_key(&mut random, 40_000)).collect();
                let expected: Vec<_> =
                    keys.iter().map(|key| on_model(&mut model, access, key)).collect();
                assert!(set.judge(&keys).unwrap() == expected);
                if access == Access::Add && random.random_bool(0.1) {
                    let range = random.random_range(0..70_000)..=random.random_range(0..80_000);
                    let absent =
                        range.clone().filter(|int: &u64| model.insert(int.to_string())).count();
                    assert_eq!(set.add_range(range).unwrap(), absent as u64);
                }
                if random.random_bool(0.7) {
                    set.commit([Commit::Interim, Commit::Last][random.random_range(0..2)]).unwrap();
                    committed = model.clone();
                }
            }
            drop(set);
            assert!(listed(&path, options) == committed);
        }
    }
}

pub fn stage(set: &dyn Set, keys: &[String]) -> (KeyBatch, Vec<Verdict>) {
    let batch = KeyBatch::from_iter(keys);
    let verdicts = set.stage_all(&batch).unwrap();
    (batch, verdicts)
}

#[test]
fn late_verdicts_match_the_model_and_only_the_confirmed_ones_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut random) = (folder.path().join("set"), SmallRng::seed_from_u64(7));
    let mut model = BTreeSet::new();
    for (access, threads, tickets) in [
        (Access::Add, 2, u64::MAX),
        (Access::Read, 1, u64::MAX),
        (Access::Add, 4, 5000),
        (Access::Remove, 2, u64::MAX),
        (Access::Rebuild { force: true }, 1, u64::MAX),
    ] {
        let options = Options { pace: Pace::Finite, ..cramped(1 << 20, threads) };
        let set = SetFile::new(&path).open(access, &options).unwrap();
        let keys: Vec<_> = (0..70_000).map(|_| any_key(&mut random, 150_000)).collect();
        let mut verdicts = Vec::new();
        for keys in keys.chunks(299) {
            let (batch, own) = stage(&*set, keys);
            set.confirm(&batch, &own).unwrap();
            verdicts.extend(own);
        }
        assert!(verdicts.iter().filter(|verdict| verdict.is_late()).count() > 5000, "{access:?}");

        if matches!(access, Access::Rebuild { .. }) {
            model.clear();
        }
        let (mut late, mut redeemed, mut late_and_new, mut saved) =
            (set.settle().unwrap(), 0, 0, None);
        for (key, &verdict) in keys.iter().zip(&verdicts) {
            let absent = on_model(&mut model, access, key);
            assert_eq!(late.redeem(verdict).unwrap(), absent.into());
            late_and_new += u64::from(absent && verdict.is_late());
            redeemed += u64::from(verdict.is_late());
            if redeemed == tickets {
                saved.get_or_insert_with(|| model.clone());
            }
        }
        assert_eq!(late.new_keys(), late_and_new);
        set.confirm_held(tickets).unwrap();
        set.commit(Commit::Last).unwrap();
        model = saved.unwrap_or(model);
        assert!(listed(&path, &options) == model);
    }
}

#[test]
fn a_tiny_set_that_is_asked_often_never_gives_a_late_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let (path, keys) = (folder.path().join("set"), ["7".to_owned(), "a".into()]);
    apply(&path, Access::Add, &Options::default(), &keys);
    for access in [Access::Read, Access::Add, Access::Remove] {
        let options = Options { pace: Pace::Finite, ..Options::default() };
        let set = SetFile::new(&path).open(access, &options).unwrap();
        for _ in 0..100 {
            let (batch, verdicts) = stage(&*set, &keys);
            assert!(!verdicts.iter().any(|verdict| verdict.is_late()), "{access:?}");
            set.confirm(&batch, &verdicts).unwrap();
        }
    }
}

#[test]
fn a_staged_key_is_not_saved_before_it_is_confirmed() {
    for rate in [None, Some(1e-9)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("set");
        let options =
            Options { settings: Settings { rate, ..Settings::default() }, ..Options::default() };
        let mut set = SetFile::new(&path).open(Access::Add, &options).unwrap();
        set.judge(&["first"]).unwrap();
        set.commit(Commit::Interim).unwrap();
        set.judge(&["printed"]).unwrap();
        let _in_flight = stage(&*set, &["unprinted".into()]);
        assert!(set.commit(Commit::Interim).unwrap());
        assert_eq!(apply(&path, Access::Read, &options, &["printed", "unprinted"]), [false, true]);
    }
}

#[test]
fn a_growing_filter_loses_no_key_between_its_pages_and_its_marks() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut random) = (folder.path().join("set"), SmallRng::seed_from_u64(3));
    // At this rate many keys are false positives when added, and so leave no marks.
    let options = Options {
        settings: Settings { rate: Some(0.3), ..Settings::default() },
        ..Options::default()
    };
    let mut all = Vec::new();
    for round in 0..24 {
        let count = if round % 8 == 0 { 70_000 } else { 1000 };
        let keys: Vec<u64> = (0..count).map(|_| random.random_range(0..1_000_000)).collect();
        apply(&path, Access::Add, &options, &keys);
        all.extend(keys);
        assert!(!apply(&path, Access::Read, &options, &all).contains(&true));
    }
}

#[test]
fn the_library_applies_the_recorded_rules() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set");
    let rules = KeyRules { ignore_case: true, normalize: true };
    let options =
        Options { settings: Settings { rules, ..Settings::default() }, ..Options::default() };
    apply(&path, Access::Add, &options, &["Straße", "１３８"]);
    assert_eq!(
        apply(&path, Access::Read, &Options::default(), &["STRASSE", "138", "x"]),
        [false, false, true]
    );
}

#[test]
fn keys_too_long_for_a_leaf_are_saved_up_to_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), cramped(1 << 20, 2));
    let lens = [0, 1 << 20, (1 << 20) + 1, 3 << 20, 3 << 20, MOST_KEY_BYTES];
    let keys = Vec::from_iter(
        lens.iter()
            .zip('a'..)
            .map(|(&len, end)| "x".repeat(len).replacen('x', &end.to_string(), 1)),
    );
    let twice = [&keys[..4], &keys[..4]].concat();
    assert_eq!(apply(&path, Access::Add, &options, &twice), [[true; 4], [false; 4]].concat());
    assert_eq!(
        apply(&path, Access::Add, &options, &keys),
        [false, false, false, false, true, true]
    );
    assert!(listed(&path, &options) == BTreeSet::from_iter(keys.clone()));
    let removed = [&keys[5], &keys[3], &keys[5]];
    assert_eq!(apply(&path, Access::Remove, &options, &removed), [false, false, true]);
    assert_eq!(
        apply(&path, Access::Read, &options, &keys),
        [false, false, false, true, false, true]
    );
    assert!(path.metadata().unwrap().len() < 6 << 20);

    let mut set = SetFile::new(&path).open(Access::Add, &options).unwrap();
    assert!(matches!(set.judge(&[keys[5].clone() + "a"]), Err(Error::Unsuited { .. })));
}
