use std::collections::HashMap;
use std::time::Duration;

use rand::Rng;
use seenit::{Bloom, Cuckoo, Encode, Error, FilterSpec, IntSet, KeySet, Memory, Seen, Window};

const SPAN: u64 = 1001;

fn at(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn forgets_on_time<S: Seen + Clone>(mut window: Window<S>) {
    let (mut random, mut looped) = (crate::random(1), window.clone());
    let (mut new_at, mut clock, mut latest) = (HashMap::new(), 1_800_000_000_000, 0);
    for _ in 0..600 {
        // The clock mostly runs on, but also steps back and leaps.
        clock =
            clock + random.random_range(0..150) - 40 + 3000 * u64::from(random.random_bool(0.01));
        latest = clock.max(latest);
        let keys: Vec<u64> =
            (0..random.random_range(0..40)).map(|_| random.random_range(0..300)).collect();
        let (mut found, mut new) = (vec![false; keys.len()], vec![false; keys.len()]);
        window.may_contain_many(&keys, &mut found, at(clock));
        assert!(
            keys.iter().zip(found).all(|(key, found)| window.may_contain(key, at(clock)) == found)
        );
        window.insert_many(&keys, &mut new, at(clock)).unwrap();
        looped.advance(at(clock));
        for (key, new) in keys.into_iter().zip(new) {
            assert_eq!(looped.insert(key, at(clock)), Ok(new));
            let age = new_at.get(&key).map_or(u64::MAX, |then| latest - then);
            assert!(if new { age > SPAN } else { age * 4 < SPAN * 5 }, "new: {new}, at age {age}");
            if new {
                new_at.insert(key, latest);
            }
        }
    }
    assert_eq!(window.len(at(latest + 2 * SPAN)), 0);
}

#[test]
fn a_key_is_forgotten_between_one_and_one_and_a_quarter_windows_after_it_was_new() {
    let (spec, memory) = (FilterSpec::growing(1e-7), Memory::default());
    forgets_on_time(Window::new(KeySet::new(), at(SPAN)).unwrap());
    forgets_on_time(Window::new(IntSet::new(), at(SPAN)).unwrap());
    forgets_on_time(Window::<Bloom>::approximate(spec, at(SPAN), &memory).unwrap());
    forgets_on_time(Window::<Cuckoo>::approximate(spec, at(SPAN), &memory).unwrap());
    assert!(Window::new(KeySet::new(), Duration::ZERO).is_err());
    assert!(Window::<Bloom>::approximate(FilterSpec::growing(2.0), at(SPAN), &memory).is_err());
}

#[test]
fn an_endless_stream_keeps_to_its_memory_and_rate() {
    let (spec, memory) = (FilterSpec::fixed(5000, 0.01), Memory::capped(64 << 10));
    let mut window = Window::<Bloom>::approximate(spec, at(4), &memory).unwrap();
    let mut new = [false; 5000];
    for tick in 0..200 {
        let keys: Vec<u64> = (tick * 5000..).take(5000).collect();
        window.insert_many(&keys, &mut new, at(tick)).unwrap();
    }
    let wrong = (0..200_000).filter(|key| window.may_contain(key, at(199))).count();
    assert!((1000..=2000).contains(&wrong), "{wrong}");
}

#[test]
fn a_stop_is_counted_in_the_whole_batch() {
    let mut window = Window::new(Bloom::new(3000, 1e-9).unwrap(), at(4)).unwrap();
    let (keys, mut new): (Vec<u64>, _) = ((0..6000).collect(), [false; 6000]);
    window.insert_many(&keys[..1000], &mut new[..1000], at(0)).unwrap();
    let stop = window.insert_many(&keys, &mut new, at(1)).unwrap_err();
    assert_eq!((stop.done, stop.cause), (4000, Error::Full { capacity: 3000 }));
    assert!(new[..4000].iter().enumerate().all(|(key, &new)| new == (key >= 1000)));
}

#[test]
fn a_stored_window_keeps_its_clock() {
    let spec = FilterSpec { capacity: 4, ..FilterSpec::growing(1e-6) };
    let mut window = Window::<Bloom>::approximate(spec, at(40), &Memory::default()).unwrap();
    (0..70).for_each(|tick| _ = window.insert(tick, at(tick)).unwrap());
    let golden = include_bytes!("../golden/bloom-window-v1.bin");
    let stored = Window::<Bloom>::from_bytes(golden).unwrap();
    assert!((0..70).all(|key| stored.may_contain(key, at(0)) == (key >= 20)));
    assert!((0..70).all(|key| stored.may_contain(key, at(70)) == (key >= 30)));
    assert_eq!(window.to_bytes(), golden);
    crate::encoding::refuses_damage(&window);
    crate::encoding::survives_forgery(&window, |mut window| {
        assert!(window.insert("x", at(75)).is_err() || window.may_contain("x", at(75)));
    });
}
