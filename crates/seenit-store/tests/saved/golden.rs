//! Files of each format. They must open in every later one, and are never remade.

use std::path::{Path, PathBuf};
use std::time::Duration;

use seenit::KeyRules;
use seenit_store::{Access, Place, SetFile, Settings};

use crate::{apply, at, listed};

/// When the files were written. Each got `first_keys` then, and its last changes 20 minutes later.
pub const WRITTEN: u64 = 1_800_000_000;
pub const FILES: [&str; 6] =
    ["exact-v1", "exact-window-v1", "bloom-v1", "bloom-window-v1", "bloom-v2", "bloom-window-v2"];

pub fn path_of(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{file}.seen"))
}

/// Integers for an array, a bitmap and the last container, and texts for several leaves.
pub fn first_keys() -> Vec<String> {
    let ints =
        (0..40).map(|n| n * 1001).chain((0..4200).map(|n| (1 << 33) + n * 3)).chain([u64::MAX]);
    let texts =
        (0..300).map(|n| format!("https://example.com/{n}")).chain(["007".into(), "张三".into()]);
    ints.map(|int: u64| int.to_string()).chain(texts).collect()
}

fn settings_of(kind: &str) -> Settings {
    Settings {
        rate: kind.starts_with("bloom").then_some(1e-4),
        capacity: (kind == "bloom").then_some(5000),
        window: kind.ends_with("window").then_some(Duration::from_secs(3600)),
        rules: KeyRules { ignore_case: kind == "exact", normalize: kind == "bloom" },
        raw: kind == "exact-window",
    }
}

#[test]
fn files_of_every_format_open_and_can_be_added_to() {
    for file in FILES {
        let kind = file.rsplit_once('-').unwrap().0;
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("set"), at(WRITTEN + 1200, Settings::default()));
        std::fs::copy(path_of(file), &path).unwrap();
        let settings = SetFile::new(&path).open(Access::Read, &options).unwrap().settings();
        assert_eq!((settings, settings.kind()), (settings_of(kind), kind));

        let mut keys = [first_keys(), vec!["later".into(), "5".into()]].concat();
        if kind == "exact" {
            keys.extend((0..1 << 16).map(|low| ((1 << 20) + low).to_string()));
        }
        if kind.starts_with("exact") {
            keys.retain(|key| key != "1001" && key != "007");
            assert!(listed(&path, &options) == keys.iter().cloned().collect());
        }
        assert_eq!(
            apply(&path, Access::Add, &options, &["later", "new", "6"]),
            [false, true, true]
        );
        assert!(!apply(&path, Access::Read, &options, &keys).contains(&true));

        let forgotten = apply(&path, Access::Read, &at(WRITTEN + 4500, settings), &["0", "later"]);
        assert_eq!(forgotten, [kind.ends_with("window"), false]);
    }
}

#[test]
fn a_key_too_long_for_a_leaf_is_read_and_checked() {
    let (folder, options) = (tempfile::tempdir().unwrap(), at(WRITTEN, Settings::default()));
    let keys = ["7".into(), "short".into(), "long".repeat(1 << 18) + "!"];
    assert!(listed(&path_of("long-key-v2"), &options) == keys.iter().cloned().collect());

    let (path, mut bytes) =
        (folder.path().join("set"), std::fs::read(path_of("long-key-v2")).unwrap());
    bytes[700_000] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let set = SetFile::new(&path).open(Access::Read, &options).unwrap();
    assert!(set.contains(&keys[2]).unwrap_err().to_string().contains("damaged"));
}
