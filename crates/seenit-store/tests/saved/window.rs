//! Sets that forget, on a clock that the tests move.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit_store::{Access, CappedWindow, Commit, Ledger, Options, Place, SetFile, Settings};

use crate::{any_key, apply, at, cramped, listed};

fn hourly(rate: Option<f64>) -> Settings {
    Settings { rate, window: Some(Duration::from_secs(3600)), ..Settings::default() }
}

#[test]
fn keys_expire_within_a_run_and_between_runs() {
    for rate in [None, Some(1e-9)] {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut random) = (folder.path().join("set"), SmallRng::seed_from_u64(5));
        let seconds = Arc::new(AtomicU64::new(1_000_000));
        let clock = Arc::new({
            let seconds = seconds.clone();
            move || Duration::from_secs(seconds.load(Relaxed))
        });
        let options = Options { settings: hourly(rate), clock, ..Options::default() };
        // The quarter of an hour in which each key was new.
        let mut model = BTreeMap::new();
        for round in 0..30 {
            let access =
                if round % 4 == 3 && rate.is_none() { Access::Remove } else { Access::Add };
            let mut set = SetFile::new(&path).open(access, &options).unwrap();
            for _ in 0..random.random_range(1..6) {
                let step =
                    if random.random_bool(0.05) { 5000 } else { random.random_range(0..700) };
                let now = (seconds.fetch_add(step, Relaxed) + step) / 900;
                model.retain(|_, new_in| now - *new_in <= 4);
                let keys: Vec<_> =
                    (0..random.random_range(1..300)).map(|_| any_key(&mut random, 1500)).collect();
                for (key, absent) in keys.iter().zip(set.judge(&keys).unwrap()) {
                    assert_eq!(absent, !model.contains_key(key), "{access:?} {rate:?} {round}");
                    match access {
                        Access::Remove => _ = model.remove(key),
                        _ => _ = model.entry(key.clone()).or_insert(now),
                    }
                }
            }
            set.commit(Commit::Last).unwrap();
            assert_eq!(set.info().unwrap().keys, model.len() as u64);
            assert!(rate.is_some() || listed(&path, &options).iter().eq(model.keys()));
        }
    }
}

#[test]
fn forgotten_keys_give_their_room_back_and_a_clock_set_back_revives_none() {
    for (rate, count) in [(None, 20_000), (Some(1e-6), 300_000)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("set");
        let keys: Vec<_> = (0..count).map(|number| format!("key {number}")).collect();
        apply(&path, Access::Add, &at(10_000, hourly(rate)), &keys);
        let full = path.metadata().unwrap().len();
        apply(&path, Access::Add, &at(20_000, hourly(rate)), &["later"]);
        assert!(path.metadata().unwrap().len() < full / 5);
        assert_eq!(
            apply(&path, Access::Read, &at(10_000, hourly(rate)), &["key 1", "later"]),
            [true, false]
        );
    }
}

#[test]
fn a_window_that_is_not_saved_forgets_on_time_in_any_memory() {
    let (seconds, mut random) = (Arc::new(AtomicU64::new(1_000_000)), SmallRng::seed_from_u64(6));
    let (time, spills) = (seconds.clone(), Arc::new(AtomicU64::new(0)));
    let told = spills.clone();
    let options = Options {
        clock: Arc::new(move || Duration::from_secs(time.load(Relaxed))),
        notice: Arc::new(move |_| _ = told.fetch_add(1, Relaxed)),
        ..cramped(600_000, 1)
    };
    let (window, mut model) =
        (CappedWindow::new(Duration::from_secs(3600), options).unwrap(), BTreeMap::new());
    for _ in 0..80 {
        let step = random.random_range(0..300);
        let now = (seconds.fetch_add(step, Relaxed) + step) / 900;
        model.retain(|_, new_in| now - *new_in <= 4);
        let keys = Vec::from_iter((0..1000).map(|_| any_key(&mut random, 40_000)));
        for (key, verdict) in keys.iter().zip(window.stage_all(&keys.iter().collect()).unwrap()) {
            assert_eq!(verdict, (!model.contains_key(key)).into());
            model.entry(key.clone()).or_insert(now);
        }
    }
    assert!(spills.load(Relaxed) > 0);
}
