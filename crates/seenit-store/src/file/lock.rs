//! Keeps the writers of one file apart, even while it doesn't exist or is being replaced.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{link_target, open_file};
use crate::{Error, Options, Result};

/// The file that a lock is on.
pub(crate) enum Lock {
    Set(File),
    StandIn(StandIn),
}

/// An empty, hidden file beside a set that doesn't exist yet.
pub(crate) struct StandIn(File, PathBuf);

impl Lock {
    /// Waits for the lock, unless `vet` refuses the file that is there.
    pub fn take(
        path: &Path,
        create: bool,
        options: &Options,
        vet: impl Fn(&File) -> Result<()>,
    ) -> Result<Lock> {
        let mut has_waited = false;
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
                    return Ok(Lock::Set(file));
                }
            } else if create {
                let (file, place) = open_stand_in(&link_target(path)).map_err(Error::file(path))?;
                if lock_at(&file, &place)? {
                    let stand_in = StandIn(file, place);
                    if !path.exists() {
                        return Ok(Lock::StandIn(stand_in));
                    }
                }
            } else {
                return Err(Error::Missing { path: path.into() });
            }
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

pub(crate) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    fs::metadata(path).map(identity).ok() == file.metadata().map(identity).ok()
}
