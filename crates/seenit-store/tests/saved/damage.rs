//! Flipped, cut, torn and forged copies of the golden files.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit_store::{Access, Commit, Error, Operation, Options, Place, Result, SetFile, Settings};

use crate::golden::{FILES, WRITTEN, first_keys, path_of};
use crate::{apply, at, try_list};

fn options() -> Options {
    at(WRITTEN + 1200, Settings::default())
}

/// What a set says of itself, of some keys, and of all its texts.
fn answers(path: &Path, keys: &[String]) -> Result<(Settings, u64, Vec<bool>)> {
    let mut set = SetFile::new(path).open(Access::Read, &options())?;
    Ok((set.settings(), set.info()?.keys, set.judge(keys)?))
}

/// Keys in every leaf and every run, and some in none.
fn probes() -> Vec<String> {
    let others = ["later", "5", "1001", "007", "1048576", "18446744073709551615", "6", "absent"];
    first_keys().into_iter().step_by(20).chain(others.map(String::from)).collect()
}

#[track_caller]
fn assert_names_the_file(error: Error, path: &Path) {
    assert!(matches!(error, Error::Damaged { .. } | Error::NotASet { .. }), "{error}");
    assert!(error.to_string().starts_with(path.to_str().unwrap()));
}

#[test]
fn a_flipped_byte_never_gives_a_wrong_answer() {
    for kind in FILES {
        let (folder, bytes, probes) =
            (tempfile::tempdir().unwrap(), fs::read(path_of(kind)).unwrap(), probes());
        let path = folder.path().join("set");
        fs::write(&path, &bytes).unwrap();
        let (file, truth) =
            (File::options().write(true).open(&path).unwrap(), answers(&path, &probes).unwrap());
        // Every byte of the header's fields and of the small blocks at the end, and some of the rest.
        let chosen = |at: &usize| {
            at % 512 < 100 && *at < 1024 || at + 900 > bytes.len() || at.is_multiple_of(41)
        };
        let (mut tried, mut noticed) = (0, 0);
        for at in (0..bytes.len()).filter(chosen) {
            file.write_all_at(&[bytes[at] ^ 1 << (at % 8)], at as u64).unwrap();
            match answers(&path, &probes) {
                Ok(answers) => assert!(answers == truth, "{kind}: byte {at}"),
                Err(error) => (noticed, ()) = (noticed + 1, assert_names_the_file(error, &path)),
            }
            file.write_all_at(&bytes[at..=at], at as u64).unwrap();
            tried += 1;
        }
        // The others are in a spare copy of the header, or in blocks that later commits replaced.
        assert!(noticed > tried / 3, "{kind}: {noticed} of {tried}");
    }
}

#[test]
fn a_copy_cut_anywhere_is_refused_and_left_as_it_is() {
    for kind in FILES {
        let (folder, bytes) = (tempfile::tempdir().unwrap(), fs::read(path_of(kind)).unwrap());
        let (path, options) = (folder.path().join("set"), options());
        fs::write(&path, &bytes).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        for len in (0..bytes.len() as u64)
            .rev()
            .filter(|len| len + 900 > bytes.len() as u64 || len % 16 == 0)
        {
            file.set_len(len).unwrap();
            for access in [Access::Read, Access::Add] {
                assert_names_the_file(
                    SetFile::new(&path).open(access, &options).err().unwrap(),
                    &path,
                );
            }
            assert_eq!(path.metadata().unwrap().len(), len);
        }
    }
}

#[test]
fn a_torn_last_write_is_recovered() {
    // A filter of the first format is never appended to.
    for kind in FILES.into_iter().filter(|file| file.starts_with("exact") || file.ends_with("v2")) {
        let (folder, old) = (tempfile::tempdir().unwrap(), fs::read(path_of(kind)).unwrap());
        let path = folder.path().join("set");
        fs::write(&path, &old).unwrap();
        let mut set = SetFile::new(&path).open(Access::Add, &options()).unwrap();
        set.judge(&["torn"]).unwrap();
        set.commit(Commit::Interim).unwrap();
        drop(set);
        let new = fs::read(&path).unwrap();
        assert_eq!(new[1024..old.len()], old[1024..]);

        let torn_data = [old.len() + 1, new.len() - 1].map(|len| (0, len, false));
        let torn_header = [(0, false), (36, false), (512, true), (548, true)];
        for (header, len, saved) in
            torn_data.into_iter().chain(torn_header.map(|(at, saved)| (at, new.len(), saved)))
        {
            fs::write(&path, [&new[..header], &old[header..1024], &new[1024..len]].concat())
                .unwrap();
            assert_eq!(
                apply(&path, Access::Add, &options(), &["later", "torn", "next"]),
                [false, !saved, true]
            );
            assert_eq!(
                apply(&path, Access::Read, &options(), &["later", "torn", "next"]),
                [false; 3]
            );
        }
    }
}

#[test]
fn a_later_format_is_named_as_such() {
    let (folder, mut bytes) =
        (tempfile::tempdir().unwrap(), fs::read(path_of("exact-v1")).unwrap());
    bytes[16] = 3;
    reseal(&mut bytes, 0..512);
    fs::write(folder.path().join("set"), bytes).unwrap();
    let error = try_list(&folder.path().join("set"), &options()).unwrap_err();
    assert!(error.to_string().contains("needs a later version"));
}

/// The blocks of a file, which lie end to end, each closed by its own CRC-32.
fn blocks_of(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut blocks, mut start, mut sum) = (Vec::new(), 0, crc32fast::Hasher::new());
    for at in 0..bytes.len() - 3 {
        if at > start && sum.clone().finalize().to_le_bytes() == bytes[at..at + 4] {
            blocks.push(start..at + 4);
            (start, sum) = (at + 4, crc32fast::Hasher::new());
        } else if at >= start {
            sum.update(&bytes[at..=at]);
        }
    }
    assert_eq!(start, bytes.len());
    blocks
}

fn reseal(bytes: &mut [u8], block: Range<usize>) {
    let sum = crc32fast::hash(&bytes[block.start..block.end - 4]);
    bytes[block.end - 4..block.end].copy_from_slice(&sum.to_le_bytes());
}

/// `SEENIT_FUZZ_ROUNDS` makes this longer.
#[test]
fn nonsense_under_a_good_checksum_is_never_a_panic() {
    let rounds = std::env::var("SEENIT_FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    for kind in FILES {
        let (folder, good, probes) =
            (tempfile::tempdir().unwrap(), fs::read(path_of(kind)).unwrap(), probes());
        let (path, blocks, mut random) =
            (folder.path().join("set"), blocks_of(&good), SmallRng::seed_from_u64(1));
        let (file, options, mut refused) = (SetFile::new(&path), options(), 0);
        for round in 0..rounds {
            // The root comes last, and has the most to go wrong.
            let chosen = random.random_range(0..blocks.len() * 4 / 3).min(blocks.len() - 1);
            let (mut bytes, block) = (good.clone(), blocks[chosen].clone());
            for _ in 0..random.random_range(1..4) {
                let reach = (block.len() - 4).min([8, 100, usize::MAX][random.random_range(0..3)]);
                let at = block.start + random.random_range(0..reach);
                let len = [1, 1, 8][random.random_range(0..3)].min(block.end - at);
                bytes[at..at + len]
                    .fill([0, 1, 0x7f, 0x80, 0xff, random.random()][random.random_range(0..6)]);
            }
            reseal(&mut bytes, block.clone());
            if block.end <= 1024 {
                bytes.copy_within(block.clone(), 512 - block.start);
            }
            // Truncating a file that has data makes some file systems wait for the disk.
            let _ = fs::remove_file(&path);
            fs::write(&path, bytes).unwrap();

            refused += u32::from(answers(&path, &probes).is_err());
            if let Ok(mut set) = file.open(Access::Read, &options) {
                // The second time, segments answer from memory.
                let _ = (
                    set.judge(&probes),
                    set.judge(&probes),
                    set.list(&mut |_| std::ops::ControlFlow::Continue(())),
                );
            }
            let operation = [Operation::Union, Operation::Intersect, Operation::Diff][round % 3];
            let _ = file.combine(operation, &[&SetFile::new(path_of(kind))], None, &options);
            if round % 16 == 0
                && let Ok(mut set) = file.open(Access::Add, &options)
            {
                let _ = set
                    .add_range(0..=9000)
                    .and_then(|_| set.judge(&probes))
                    .and_then(|_| set.commit(Commit::Last));
            }
        }
        assert!(refused as usize > rounds / 10, "{kind}: {refused}");
    }
}
