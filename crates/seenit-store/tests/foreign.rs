//! Other tools' files of integers, beside a plain set and the `roaring` crate's own reader.

use std::collections::BTreeSet;
use std::fs;
use std::ops::ControlFlow::Continue;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roaring::{RoaringBitmap, RoaringTreemap};
use seenit::Key;
use seenit::foreign::Format;
use seenit_store::{Access, Commit, ForeignFile, Limits, Operation, Options, Place, Result};

const FORMATS: [Format; 5] =
    [Format::Roaring, Format::Roaring64, Format::BitSet, Format::BitSetLongs, Format::RedisBitmap];

fn listed(file: &ForeignFile) -> Result<Vec<u64>> {
    let mut keys = Vec::new();
    file.open(Access::Read, &Options::default())?.list(&mut |key| {
        let Key::Int(int) = key else { panic!("{key} is no integer") };
        keys.push(int);
        Continue(())
    })?;
    Ok(keys)
}

/// Sparse keys, a dense page and a run, so that every kind of container is met.
fn some_keys(rng: &mut SmallRng, format: Format, count: usize) -> Vec<u64> {
    let run = rng.random_range(0..1 << 19);
    let key = |i| match i % 4 {
        0 if format == Format::Roaring64 => rng.random::<u64>() >> rng.random_range(0..40),
        0 | 1 => rng.random_range(0..1 << 23),
        2 => (9 << 16) + rng.random_range(0..1 << 14),
        _ => run + i as u64 / 4,
    };
    (0..count).map(key).collect()
}

#[test]
fn random_changes_match_a_plain_set_in_any_memory() {
    let (rng, folder) = (&mut SmallRng::seed_from_u64(1), tempfile::tempdir().unwrap());
    for (format, bytes) in FORMATS.into_iter().flat_map(|it| [(it, 200 << 10), (it, 1 << 30)]) {
        let file = ForeignFile::new(folder.path().join(format!("{format}{bytes}")), format);
        let (options, mut model) = (Options::within(Limits::new(bytes)), BTreeSet::new());
        for access in [Access::Add, Access::Remove, Access::Add, Access::Read] {
            let mut set = file.open(access, &options).unwrap();
            for count in [3, 30_000, 1, 10_000] {
                let keys = some_keys(rng, format, count);
                let absent = keys.iter().map(|key| match access {
                    Access::Add => model.insert(*key),
                    Access::Remove => !model.remove(key),
                    _ => !model.contains(key),
                });
                assert!(absent.collect::<Vec<_>>() == set.judge(&keys).unwrap(), "{file}");
                if access == Access::Add && count == 1 {
                    let range = keys[0] % 200_000..=keys[0] % 200_000 + 70_000;
                    let new = range.clone().filter(|&key| model.insert(key)).count();
                    assert_eq!(set.add_range(range).unwrap(), new as u64);
                    set.commit(Commit::Interim).unwrap();
                }
            }
            set.commit(Commit::Last).unwrap();
            assert_eq!(set.info().unwrap().keys, model.len() as u64);
            assert!(listed(&file).unwrap().iter().eq(&model), "{file}");
        }
    }
}

#[test]
fn the_roaring_crate_reads_our_files_and_we_read_its() {
    let (rng, folder) = (&mut SmallRng::seed_from_u64(2), tempfile::tempdir().unwrap());
    let path = folder.path().join("set");
    // The last has more containers than are held in memory.
    let large = (0..300 << 16).step_by(15).collect();
    let mut samples: Vec<Vec<u64>> = vec![vec![], (5..90).collect(), (0..200_000).collect(), large];
    samples.extend([Format::Roaring, Format::Roaring64].map(|it| some_keys(rng, it, 40_000)));
    for keys in samples {
        let mut wide: RoaringTreemap = keys.iter().collect();
        let narrow =
            keys.iter().map(|&key| u32::try_from(key)).collect::<Result<RoaringBitmap, _>>();
        for format in
            [Format::Roaring64, Format::Roaring].into_iter().take(1 + usize::from(narrow.is_ok()))
        {
            let file = ForeignFile::new(&path, format);
            let _ = fs::remove_file(&path);
            let mut set = file.open(Access::Add, &Options::default()).unwrap();
            set.judge(&keys).and_then(|_| set.commit(Commit::Last)).unwrap();
            let (ours, mut theirs) = (fs::read(&path).unwrap(), Vec::new());
            if let (Format::Roaring, Ok(narrow)) = (format, &narrow) {
                assert!(RoaringBitmap::deserialize_from(&*ours).unwrap() == *narrow);
                narrow.serialize_into(&mut theirs).unwrap();
            } else {
                wide.optimize();
                wide.serialize_into(&mut theirs).unwrap();
                assert!(ours == theirs);
            }
            fs::write(&path, theirs).unwrap();
            assert!(listed(&file).unwrap().into_iter().eq(&wide));
        }
    }
}

#[test]
fn sets_of_any_format_combine() {
    let (rng, folder) = (&mut SmallRng::seed_from_u64(3), tempfile::tempdir().unwrap());
    // Room for two files at a time.
    let options = &Options::within(Limits::new(4 << 20));
    let files = FORMATS.map(|format| ForeignFile::new(folder.path().join(format.name()), format));
    let [a, b, c] = [0, 2, 4].map(|at| {
        let keys = some_keys(rng, Format::Roaring, 30_000);
        let mut set = files[at].open(Access::Add, options).unwrap();
        set.judge(&keys).and_then(|_| set.commit(Commit::Last)).unwrap();
        BTreeSet::from_iter(keys)
    });
    for (operation, wanted) in [
        (Operation::Union, &(&a | &b) | &c),
        (Operation::Intersect, &(&a & &b) & &c),
        (Operation::Diff, &(&a - &b) - &c),
    ] {
        for target in [None, Some(&files[3] as &dyn Place)] {
            let keys = files[0].combine(operation, &[&files[2], &files[4]], target, options);
            assert_eq!(keys.unwrap(), wanted.len() as u64);
        }
        assert!(listed(&files[3]).unwrap().iter().eq(&wanted));
    }
}

#[test]
fn a_changed_roaring_file_is_refused_or_read_as_the_crate_reads_it() {
    let (rng, folder) = (&mut SmallRng::seed_from_u64(4), tempfile::tempdir().unwrap());
    let (path, options) = (folder.path().join("set"), Options::default());
    let (mut samples, mut accepted) = (Vec::new(), 0);
    for pages in [&[0, 1 << 16][..], &[0, 1, 2, 9], &[7, 8]] {
        let keys = pages
            .iter()
            .flat_map(|page| (0..page % 7 * 3 + 1).map(move |low| page << 16 | (low + 3)));
        let (mut set, mut bytes): (RoaringTreemap, _) = (keys.collect(), Vec::new());
        set.optimize();
        set.serialize_into(&mut bytes).unwrap();
        samples.extend(
            set.max()
                .filter(|most| most >> 32 == 0)
                .map(|_| (Format::Roaring, bytes[12..].to_vec())),
        );
        samples.push((Format::Roaring64, bytes));
    }
    for (format, whole) in &samples {
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert!(ForeignFile::new(&path, *format).open(Access::Read, &options).is_err());
        }
    }
    for round in 0..10_000 {
        let (format, mut bytes) = samples[round % samples.len()].clone();
        for _ in 0..rng.random_range(1..3) {
            let at = rng.random_range(0..bytes.len());
            bytes[at] = [0, 0xff, rng.random(), bytes[at] ^ 1][rng.random_range(0..4)];
        }
        // A new file each time: rewriting one makes some file systems sync it.
        fs::remove_file(&path).and_then(|()| fs::write(&path, &bytes)).unwrap();
        let file = ForeignFile::new(&path, format);
        let asked = file.open(Access::Read, &options).and_then(|set| set.contains(65_540));
        let Ok(keys) = listed(&file) else { continue };
        accepted += 1;
        assert!(keys.is_sorted_by(|a, b| a < b) && asked.unwrap() == keys.contains(&65_540));
        let theirs: Vec<u64> = match format {
            Format::Roaring => {
                RoaringBitmap::deserialize_from(&*bytes).unwrap().iter().map(u64::from).collect()
            }
            _ => RoaringTreemap::deserialize_from(&*bytes).unwrap().iter().collect(),
        };
        assert_eq!(keys, theirs, "{bytes:x?}");
    }
    assert!(accepted > 500, "{accepted}");
}
