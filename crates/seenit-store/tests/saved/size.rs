//! How large the files are, and how much a small change writes.

use std::os::unix::fs::MetadataExt;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use roaring::{RoaringBitmap, RoaringTreemap};
use seenit_store::{Access, Options};

use crate::apply;

#[test]
fn integers_stay_within_a_quarter_of_roaring_through_many_small_changes() {
    for (count, below) in
        [(30, 1 << 32), (20_000, 1 << 32), (20_000, 1 << 20), (90_000, 1 << 18), (5000, u64::MAX)]
    {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut random) = (folder.path().join("set"), SmallRng::seed_from_u64(count));
        let mut model = RoaringTreemap::new();
        for round in 0..30 {
            let count = if round == 0 { count } else { count / 25 };
            if round < 12 {
                let keys: Vec<u64> = (0..count).map(|_| random.random_range(0..below)).collect();
                apply(&path, Access::Add, &Options::default(), &keys);
                model.extend(keys);
            } else {
                let keys: Vec<u64> = model.iter().take(count as usize).collect();
                apply(&path, Access::Remove, &Options::default(), &keys);
                model -= RoaringTreemap::from_iter(keys);
            }
            let roaring = match u32::try_from(below - 1) {
                Ok(_) => {
                    RoaringBitmap::from_iter(model.iter().map(|int| int as u32)).serialized_size()
                }
                Err(_) => model.serialized_size(),
            };
            let ours = path.metadata().unwrap().len() as usize;
            assert!(ours <= roaring * 5 / 4 + 4096, "{ours} against {roaring}, {below} {round}");
        }
    }
}

#[test]
fn a_few_keys_are_appended_and_no_key_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), Options::default());
    let keys: Vec<_> = (0..100_000).map(|number| format!("https://example.com/{number}")).collect();
    apply(&path, Access::Add, &options, &keys);
    let before = path.metadata().unwrap();
    apply(&path, Access::Add, &options, &keys[..100]);
    assert_eq!(path.metadata().unwrap().len(), before.len());
    apply(&path, Access::Add, &options, &["one more"]);
    let after = path.metadata().unwrap();
    assert!(after.ino() == before.ino() && after.len() < before.len() + 300);
}
