//! Keeps the writers of one file apart, even while it doesn't exist or is being replaced.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::open_file;
use crate::{Error, Options, Result};

/// The right to write a file, and to put another in its place.
pub(crate) struct Lock {
    /// Where the file is, past any symbolic links.
    target: PathBuf,
    held: Held,
}

/// The file that a lock is on.
enum Held {
    Set(File),
    StandIn { _file: StandIn },
}

/// An empty, hidden file beside a set that doesn't exist yet.
struct StandIn(File, PathBuf);

impl Lock {
    /// Waits for the lock, unless `vet` refuses the file that is there.
    pub fn take(
        path: &Path,
        create: bool,
        options: &Options,
        vet: impl Fn(&File) -> Result<()>,
    ) -> Result<Lock> {
        let mut has_waited = false;
        let holding = |held| {
            let target = std::path::absolute(link_target(path)).map_err(Error::file(path))?;
            Ok(Lock { target, held })
        };
        // The last writer may have put another file in the place of the one waited for.
        let mut lock_at = |file: &File, place: &Path| {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    if !std::mem::replace(&mut has_waited, true) {
                        (options.notice)(format!("{}: waiting for another writer", path.display()));
                    }
                    file.lock()
                }
                locked => locked.map_err(io::Error::from),
            }
            .map(|()| is_at(file, place))
            .map_err(Error::file(path))
        };
        loop {
            if let Some(file) = open_file(path, true)? {
                vet(&file)?;
                if lock_at(&file, path)? {
                    return holding(Held::Set(file));
                }
            } else if create {
                let (file, place) = open_stand_in(&link_target(path)).map_err(Error::file(path))?;
                if lock_at(&file, &place)? {
                    let stand_in = StandIn(file, place);
                    if !path.exists() {
                        return holding(Held::StandIn { _file: stand_in });
                    }
                }
            } else {
                return Err(Error::Missing { path: path.into() });
            }
        }
    }

    /// The file that is there now, if any.
    pub fn file(&self) -> Option<&File> {
        match &self.held {
            Held::Set(file) => Some(file),
            Held::StandIn { .. } => None,
        }
    }

    /// Whether nothing else has moved the file, or put one there.
    pub fn is_in_place(&self) -> bool {
        self.file().map_or_else(|| !self.target.exists(), |file| is_at(file, &self.target))
    }

    /// An empty file with no name, which takes the place when it is committed, and a handle that
    /// has it locked.
    pub fn draft(&self) -> io::Result<(AtomicWriteFile, File)> {
        let draft = AtomicWriteFile::options().read(true).open(&self.target)?;
        let file = draft.as_file().try_clone()?;
        file.lock().map(|()| (draft, file))
    }

    /// Goes on with a draft that has been committed. Whoever waits for the old file moves on too.
    pub fn move_to(&mut self, draft: File) {
        self.held = Held::Set(draft);
    }
}

impl Drop for Held {
    /// Closing would not do, since searches may still have the file open.
    fn drop(&mut self) {
        if let Held::Set(file) = self {
            let _ = file.unlock();
        }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // One that a crash leaves behind serves the next writer.
        let _ = (fs::remove_file(&self.1), self.0.unlock());
    }
}

fn open_stand_in(target: &Path) -> io::Result<(File, PathBuf)> {
    let mut name = OsString::from(".");
    name.extend([target.file_name().ok_or(ErrorKind::IsADirectory)?, ".seenit-lock".as_ref()]);
    let place = std::path::absolute(target.with_file_name(name))?;
    Ok((File::options().append(true).create(true).open(&place)?, place))
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    fs::metadata(path).map(identity).ok() == file.metadata().map(identity).ok()
}

/// Where a chain of symbolic links ends, whether or not a file is there yet. It must not loop.
pub fn link_target(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    while let Ok(target) = fs::read_link(&path) {
        path.pop();
        path.push(target);
    }
    path
}
