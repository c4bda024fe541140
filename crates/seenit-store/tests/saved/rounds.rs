//! Streams that come faster than a set's file can answer.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::{SeedableRng, rngs::SmallRng};
use seenit::{Bloom, Encode, FilterSpec, Memory};
use seenit_store::{Access, Commit, Options, Pace, Place, Set, SetFile, Settings, Verdict};

use crate::filters::{dump, load};
use crate::model::{on_model, stage};
use crate::{any_key, apply, at, cramped, listed};

/// Takes keys through a set as the command does, with a commit on either side of the settling.
/// Says which were absent, and how many verdicts were late.
fn round(set: &dyn Set, keys: &[String], waited: Duration) -> (Vec<bool>, usize) {
    let mut verdicts = Vec::new();
    for keys in keys.chunks(499) {
        set.note_wait(waited);
        let (batch, own) = stage(set, keys);
        set.confirm(&batch, &own).unwrap();
        verdicts.extend(own);
    }
    let late_verdicts = verdicts.iter().filter(|verdict| verdict.is_late()).count();
    if late_verdicts > 0 {
        set.commit(Commit::Interim).unwrap();
        let mut late = set.settle().unwrap();
        verdicts.iter_mut().for_each(|verdict| *verdict = late.redeem(*verdict).unwrap());
        set.commit(Commit::Interim).unwrap();
        set.confirm_held(u64::MAX).unwrap();
    }
    (verdicts.into_iter().map(|verdict| verdict == Verdict::NEW).collect(), late_verdicts)
}

/// How many keys each round has, and how long each batch is waited for.
const ROUNDS: [(usize, Duration); 5] = [
    (25_000, Duration::ZERO),
    (4000, Duration::from_secs(1)),
    (20_000, Duration::ZERO),
    (1, Duration::from_secs(1)),
    (15_000, Duration::ZERO),
];

#[test]
fn an_exact_set_is_late_only_in_a_flood_and_matches_the_model() {
    for window in [None, Some(Duration::from_secs(3600))] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(1));
        let (path, roomy) =
            (folder.path().join("set"), at(0, Settings { window, ..Settings::default() }));
        // Integers lie in few leaves, so most keys are texts.
        let key = |key: String| if key.ends_with(['0', '1']) { key } else { format!("k{key}") };
        let mut keys =
            |count| Vec::from_iter((0..count).map(|_| key(any_key(&mut random, 300_000))));
        let mut model = BTreeSet::from_iter(keys(100_000));
        apply(&path, Access::Add, &roomy, &Vec::from_iter(&model));
        let options = Options { pace: Pace::Rounds, limits: cramped(5 << 19, 2).limits, ..roomy };
        for access in [Access::Add, Access::Read, Access::Remove] {
            let set = SetFile::new(&path).open(access, &options).unwrap();
            for (count, waited) in ROUNDS {
                let keys = keys(count);
                let (absent, late) = round(&*set, &keys, waited);
                assert!(
                    absent.into_iter().eq(keys.iter().map(|key| on_model(&mut model, access, key)))
                );
                assert_eq!(late > 0, waited.is_zero(), "{access:?} {count}");
            }
            set.commit(Commit::Last).unwrap();
            assert!(listed(&path, &options) == model);
        }
    }
}

#[test]
fn a_filter_is_late_only_in_a_flood_and_has_the_library_s_bits() {
    let growing = FilterSpec { capacity: 12_000, ..FilterSpec::growing(1e-9) };
    for spec in [FilterSpec::fixed(200_000, 1e-7), growing] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(2));
        let file = SetFile::new(folder.path().join("set"));
        let options = Options { pace: Pace::Rounds, ..cramped(100_000, 3) };
        let mut model = Bloom::from_spec(spec, &Memory::default()).unwrap();
        load(&file, &model, &options);
        for access in [Access::Add, Access::Read] {
            let set = file.open(access, &options).unwrap();
            for (count, waited) in ROUNDS {
                let keys = Vec::from_iter((0..count).map(|_| any_key(&mut random, 100_000)));
                let (absent, late) = round(&*set, &keys, waited);
                assert!(absent.into_iter().eq(keys.iter().map(|key| match access {
                    Access::Add => model.insert(key).unwrap(),
                    _ => !model.may_contain(key),
                })));
                assert_eq!(late > 0, waited.is_zero(), "{access:?} {count}");
            }
            set.commit(Commit::Last).unwrap();
            assert!(dump(&file, &options) == model.to_bytes());
        }
    }
}

#[test]
fn no_round_begins_as_a_slice_of_a_window_ends_or_without_temporary_files() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(3));
    let path = folder.path().join("set");
    let hourly = Settings { window: Some(Duration::from_secs(3600)), ..Settings::default() };
    let keys = Vec::from_iter((0..40_000).map(|_| any_key(&mut random, 300_000)));
    apply(&path, Access::Add, &at(0, hourly), &keys);
    for (seconds, temp_dir, is_late) in [(890, ".", true), (899, ".", false), (890, "gone", false)]
    {
        let mut limits = cramped(600_000, 1).limits;
        limits.scratch = seenit_store::Scratch::new(folder.path().join(temp_dir), 4096);
        let options = Options { pace: Pace::Rounds, limits, ..at(seconds, hourly) };
        let set = SetFile::new(&path).open(Access::Read, &options).unwrap();
        let (absent, late) = round(&*set, &keys, Duration::ZERO);
        assert!(!absent.contains(&true) && (late > 0) == is_late, "{seconds} {temp_dir}");
    }
}
