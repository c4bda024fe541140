//! Writers and readers of one file at the same time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;

use seenit_store::{Access, Commit, Error, Options, Place, SetFile};

use crate::{apply, listed, try_list};

#[test]
fn a_second_writer_waits_and_says_so_while_readers_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), Options::default());
    apply(&path, Access::Add, &options, &["old"]);
    let mut first = SetFile::new(&path).open(Access::Rebuild { force: false }, &options).unwrap();
    first.judge(&["first"]).unwrap();

    let (tell, hear) = mpsc::channel();
    let telling =
        Options { notice: Arc::new(move |text| tell.send(text).unwrap()), ..Options::default() };
    thread::scope(|scope| {
        let second = scope.spawn(|| apply(&path, Access::Add, &telling, &["first", "second"]));
        assert!(hear.recv().unwrap().ends_with("waiting for another writer"));
        let mut reader = SetFile::new(&path).open(Access::Read, &options).unwrap();
        first.commit(Commit::Last).unwrap();
        assert_eq!(reader.judge(&["old", "first"]).unwrap(), [false, true]);
        drop(first);
        assert_eq!(second.join().unwrap(), [false, true]);
    });
    assert!(listed(&path, &options).iter().eq(["first", "second"]));
}

#[test]
fn racing_writers_each_win_a_key_once_and_readers_see_whole_batches() {
    const BATCH: usize = 50;
    let folder = tempfile::tempdir().unwrap();
    let (path, options, done) =
        (folder.path().join("set"), Options::default(), AtomicBool::new(false));
    let write = || {
        let batches =
            (0..25).map(|batch| Vec::from_iter((0..BATCH).map(|key| format!("{batch}-{key}"))));
        batches
            .flat_map(|keys| apply(&path, Access::Add, &options, &keys))
            .filter(|&new| new)
            .count()
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                match try_list(&path, &options) {
                    Err(Error::Missing { .. }) => {}
                    keys => assert!(matches!(keys.unwrap().len(), len @ 1.. if len % BATCH == 0)),
                }
                thread::yield_now();
            }
        });
        let won = [(); 3].map(|()| scope.spawn(write)).map(|writer| writer.join());
        done.store(true, Relaxed);
        assert_eq!(won.into_iter().map(Result::unwrap).sum::<usize>(), 25 * BATCH);
    });
}

#[test]
fn a_set_that_was_never_committed_does_not_exist() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), Options::default());
    let mut writer = SetFile::new(&path).open(Access::Add, &options).unwrap();
    writer.judge(&["lost"]).unwrap();
    assert!(!path.exists());
    drop(writer);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_put_in_the_place_of_an_open_set_is_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("set"), Options::default());
    for existed in [false, true] {
        if existed {
            apply(&path, Access::Add, &options, &["old"]);
        }
        let mut writer = SetFile::new(&path).open(Access::Add, &options).unwrap();
        writer.judge(&["new"]).unwrap();
        let _ = std::fs::remove_file(&path);
        std::fs::write(&path, "precious").unwrap();
        assert!(writer.commit(Commit::Last).is_err());
        assert_eq!(std::fs::read(&path).unwrap(), b"precious");
        std::fs::remove_file(&path).unwrap();
    }
}

#[test]
fn a_link_and_the_permissions_outlast_a_rewrite() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (link, path, options) =
        (folder.path().join("link"), folder.path().join("set"), Options::default());
    symlink("set", &link).unwrap();
    apply(&link, Access::Add, &options, &["a"]);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    apply(&link, Access::Rebuild { force: false }, &options, &["b"]);
    assert!(link.is_symlink() && listed(&path, &options).iter().eq(["b"]));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
