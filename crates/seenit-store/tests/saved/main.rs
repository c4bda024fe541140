//! Saved sets through the library's interface.

mod algebra;
mod damage;
mod filters;
mod golden;
mod model;
mod rounds;
mod sharing;
mod size;
mod window;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rand::{Rng, rngs::SmallRng};
use seenit::AsKey;
use seenit_store::{Access, Commit, Limits, Options, Place, Result, Scratch, SetFile, Settings};

/// Options under which a few thousand keys are already too many for memory.
fn cramped(bytes: usize, threads: usize) -> Options {
    let scratch = Scratch::new(std::env::temp_dir(), 4096);
    Options::within(Limits { staging_bytes: bytes, settling_bytes: 2 << 20, threads, scratch })
}

/// Options for a set with these settings, at so many seconds.
fn at(seconds: u64, settings: Settings) -> Options {
    Options {
        settings,
        clock: Arc::new(move || Duration::from_secs(seconds)),
        ..Options::default()
    }
}

/// Opens, judges and commits. Says which keys were absent.
fn apply<K: AsKey>(path: &Path, access: Access, options: &Options, keys: &[K]) -> Vec<bool> {
    let mut set = SetFile::new(path).open(access, options).unwrap();
    let absent = set.judge(keys).unwrap();
    assert!(set.commit(Commit::Last).unwrap());
    absent
}

fn try_list(path: &Path, options: &Options) -> Result<Vec<String>> {
    let (set, mut keys) = (SetFile::new(path).open(Access::Read, options)?, Vec::new());
    set.list(&mut |key| {
        keys.push(key.to_string());
        ControlFlow::Continue(())
    })?;
    Ok(keys)
}

/// The keys, checked against the count and for the integers' order.
fn listed(path: &Path, options: &Options) -> BTreeSet<String> {
    let keys = try_list(path, options).unwrap();
    let int = |key: &String| key.parse::<u64>().ok().filter(|int| int.to_string() == *key);
    assert!(keys.is_sorted_by_key(|key| (int(key).is_none(), int(key))));
    let info = SetFile::new(path).open(Access::Read, options).unwrap().info().unwrap();
    assert_eq!((info.keys, info.bytes), (keys.len() as u64, path.metadata().unwrap().len()));
    let distinct = BTreeSet::from_iter(keys);
    assert_eq!(distinct.len() as u64, info.keys);
    distinct
}

/// One of `variety` keys, which between them need every kind of container and leaf.
fn any_key(random: &mut SmallRng, variety: u64) -> String {
    let number = random.random_range(0..variety);
    let own = number / 8;
    match number % 8 {
        0..3 => (number / 2).to_string(),
        3 => ((1 << 40) + own * 97).to_string(),
        4 => own.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string(),
        5 => (u64::MAX - own).to_string(),
        6 => format!("0{own}"),
        _ => {
            "x".repeat(if own % 997 == 5 { 9000 } else { own as usize % 200 })
                + &"y".repeat(own as usize / 200)
        }
    }
}
