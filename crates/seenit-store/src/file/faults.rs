//! Fails each write and sync of a run in turn, and checks what is left.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::{Access, Commit, Options, Place, Result, SetFile, Settings};

#[derive(Clone, Copy)]
struct Plan {
    /// How many steps succeed first.
    spared: usize,
    /// Whether every later step fails too, as on a full disk or after a crash.
    lasting: bool,
    /// Whether the failing step happens in full, or only half of it.
    takes_effect: bool,
    struck: bool,
}

static PLANS: Mutex<BTreeMap<PathBuf, Plan>> = Mutex::new(BTreeMap::new());

pub(super) fn meddle(
    path: &Path,
    len: usize,
    work: impl FnOnce(usize) -> io::Result<()>,
) -> io::Result<()> {
    let mut plans = PLANS.lock().unwrap();
    let Some(plan) = plans.get_mut(path).filter(|plan| plan.lasting || !plan.struck) else {
        drop(plans);
        return work(len);
    };
    if plan.spared > 0 {
        plan.spared -= 1;
        return work(len);
    }
    if !std::mem::replace(&mut plan.struck, true) && (plan.takes_effect || len > 0) {
        // Half of a header would be all of its fields.
        work(if plan.takes_effect { len } else { (len / 2).min(40) })?;
    }
    Err(io::ErrorKind::StorageFull.into())
}

fn key(number: u32) -> String {
    if number.is_multiple_of(2) { (number * 999).to_string() } else { format!("key {number}") }
}

fn write(file: &SetFile, access: Access, settings: Settings, keys: &[String]) -> Result<()> {
    let mut set = file.open(access, &Options { settings, ..Options::default() })?;
    set.judge(keys)?;
    let outcome = set.commit(Commit::Last).map(drop);
    assert!(outcome.is_ok() || set.commit(Commit::Last).is_err(), "a failed commit is final");
    outcome
}

fn held(file: &SetFile, candidates: &[String]) -> BTreeSet<String> {
    let absent = match file.open(Access::Read, &Options::default()) {
        Err(crate::Error::Missing { .. }) => return BTreeSet::new(),
        set => set.unwrap().judge(candidates).unwrap(),
    };
    candidates
        .iter()
        .zip(absent)
        .filter(|(_, absent)| !absent)
        .map(|(key, _)| key.clone())
        .collect()
}

#[test]
fn a_failed_write_or_sync_leaves_the_old_set_or_the_new() {
    let all: Vec<String> = (0..1200).map(key).collect();
    let exact = Settings::default();
    let bloom = Settings { rate: Some(1e-9), capacity: Some(5000), ..exact };
    // Its keys stay as marks.
    let roomy = Settings { capacity: Some(1 << 30), ..bloom };
    // Creating, appending, compacting, removing and rebuilding.
    let cases = [
        (exact, 0, Access::Add, 0..600, 0..600),
        (exact, 600, Access::Add, 590..610, 0..610),
        (exact, 600, Access::Add, 0..1200, 0..1200),
        (exact, 600, Access::Remove, 500..700, 0..500),
        (exact, 600, Access::Rebuild { force: false }, 300..900, 300..900),
        (roomy, 600, Access::Add, 590..900, 0..900),
        (bloom, 600, Access::Rebuild { force: false }, 300..900, 300..900),
        (bloom, 0, Access::Add, 0..600, 0..600),
        (bloom, 600, Access::Add, 590..610, 0..610),
        (bloom, 600, Access::Add, 0..1200, 0..1200),
    ];
    for (settings, before, access, given, after) in cases {
        let folder = tempfile::tempdir().unwrap();
        let (path, original) = (folder.path().join("set"), folder.path().join("original"));
        write(&SetFile::new(&original), Access::Add, settings, &all[..before]).unwrap();
        let file = SetFile::new(&path);
        let [old, new] = [0..before, after].map(|keys| BTreeSet::from_iter(all[keys].to_vec()));
        for (lasting, takes_effect) in [(true, false), (false, false), (true, true)] {
            for spared in 0.. {
                let _ = std::fs::remove_file(&path);
                if before > 0 {
                    std::fs::copy(&original, &path).unwrap();
                }
                let plan = Plan { spared, lasting, takes_effect, struck: false };
                PLANS.lock().unwrap().insert(path.clone(), plan);
                let outcome = write(&file, access, settings, &all[given.clone()]);
                let plan = PLANS.lock().unwrap().remove(&path).unwrap();

                let left = held(&file, &all);
                assert!(left == new || left == old && outcome.is_err(), "{access:?} {spared}");
                assert!(folder.path().read_dir().unwrap().count() <= 2);
                if !plan.struck {
                    assert!(outcome.is_ok() && spared >= 3);
                    break;
                }
                if let Err(error) = outcome {
                    assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}");
                    write(&file, access, settings, &all[given.clone()]).unwrap();
                    assert!(held(&file, &all) == new);
                }
            }
        }
    }
}
