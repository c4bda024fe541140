use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};
use std::thread;

use seenit::{Bloom, Error, Guard, GuardStats, KeySet};

type Answer = Result<Option<&'static str>, &'static str>;

#[test]
fn asks_the_filter_then_the_cache_then_the_database() {
    let guard = Guard::new(KeySet::from(["known"]));
    let never = || -> Answer { panic!("asked out of turn") };
    assert_eq!(guard.get("unknown", never, never), Ok(None));
    assert_eq!(guard.get("known", || Ok(Some("cached")), never), Ok(Some("cached")));
    assert_eq!(guard.get("known", || Err("down"), never), Err("down"));
    for stored in [Ok(Some("stored")), Ok(None), Err("down")] as [Answer; 3] {
        assert_eq!(guard.get("known", || Ok(None), || stored), stored);
    }
    assert_eq!(guard.stats(), GuardStats { blocked: 1, passed: 5, false_positives: 1 });
}

#[test]
fn async_look_ups_can_move_between_threads_and_hold_no_lock() {
    fn ready(future: impl Future<Output = Answer> + Send) -> Poll<Answer> {
        pin!(future).poll(&mut Context::from_waker(Waker::noop()))
    }
    let guard = Guard::new(KeySet::from([1]));
    let database = || async { guard.add(3).map(|()| Some("stored")).map_err(|_| "full") };
    let miss = || async { Ok(None) };
    assert_eq!(ready(guard.get_async(3, miss, database)), Poll::Ready(Ok(None)));
    assert_eq!(ready(guard.get_async(1, miss, database)), Poll::Ready(Ok(Some("stored"))));
    assert_eq!(ready(guard.get_async(3, miss, miss)), Poll::Ready(Ok(None)));
    assert_eq!(guard.stats(), GuardStats { blocked: 1, passed: 2, false_positives: 1 });
}

#[test]
fn a_key_added_during_a_rebuild_is_never_reported_absent() {
    let fresh = || Bloom::growing(0.05).unwrap();
    let (guard, table, done) =
        (Guard::new(fresh()), Mutex::new(Vec::new()), AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut keys = (0..200_000u64).take_while(|_| !done.load(SeqCst));
            keys.all(|key| {
                table.lock().unwrap().push(key);
                guard.add(key).is_ok() && guard.admits(key) && guard.admits(key - key.min(50))
            })
        });
        for _ in 0..50 {
            let mut rebuild = guard.rebuild(fresh()).unwrap();
            let snapshot = table.lock().unwrap().clone();
            thread::yield_now();
            rebuild.fill(&snapshot).unwrap();
            rebuild.finish().unwrap();
        }
        done.store(true, SeqCst);
        assert!(writer.join().unwrap());
    });
    assert!(table.lock().unwrap().iter().all(|key| guard.admits(key)));
}

#[test]
fn a_rebuild_drops_deleted_keys_and_keeps_one_added_again_meanwhile() {
    let guard = Guard::new(KeySet::from(["deleted", "kept", "back"]));
    let mut rebuild = guard.rebuild(KeySet::new()).unwrap();
    assert!(guard.rebuild(KeySet::new()).is_err());
    guard.add("back").unwrap();
    rebuild.fill(&["kept"]).unwrap();
    assert!(guard.admits("deleted"));
    rebuild.finish().unwrap();
    assert_eq!(["deleted", "kept", "back"].map(|key| guard.admits(key)), [false, true, true]);
}

#[test]
fn an_abandoned_or_overfilled_rebuild_changes_nothing() {
    let guard = Guard::new(Bloom::new(100, 1e-9).unwrap());
    guard.add(0).unwrap();
    drop(guard.rebuild(Bloom::new(100, 1e-9).unwrap()).unwrap());
    let rebuild = guard.rebuild(Bloom::new(2, 1e-9).unwrap()).unwrap();
    guard.add_many(&[1, 2, 3]).unwrap();
    assert_eq!(rebuild.finish().unwrap_err(), Error::Full { capacity: 2 });
    assert!((0..4).all(|key| guard.admits(key)) && !guard.admits(4));
}

#[test]
fn a_rebuild_gets_all_of_a_batch_that_the_live_filter_refuses() {
    let (guard, keys) = (Guard::new(Bloom::new(2, 1e-9).unwrap()), Vec::from_iter(0..10_000));
    let rebuild = guard.rebuild(Bloom::growing(1e-9).unwrap()).unwrap();
    assert_eq!(guard.add_many(&keys), Err(Error::Full { capacity: 2 }));
    rebuild.finish().unwrap();
    assert!(keys.iter().all(|key| guard.admits(key)) && !guard.admits(10_000));
}

#[test]
fn a_full_filter_lets_everything_through_until_it_is_rebuilt() {
    let guard = Guard::new(Bloom::new(2, 1e-9).unwrap());
    assert_eq!(guard.add_many(&[1, 2, 3]), Err(Error::Full { capacity: 2 }));
    assert!(guard.is_bypassed() && guard.admits(3));
    let mut rebuild = guard.rebuild(Bloom::new(10, 1e-9).unwrap()).unwrap();
    rebuild.fill(&[1, 2, 3]).unwrap();
    rebuild.finish().unwrap();
    assert!(!guard.is_bypassed() && guard.admits(3) && !guard.admits(4));
}
