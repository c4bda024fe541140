//! The one writer of another tool's file.

use std::fs::File;
use std::path::PathBuf;
use std::time::SystemTime;

use atomic_write_file::AtomicWriteFile;

use super::ForeignFile;
use super::source::{Source, reworded};
use crate::file::{Lock, is_at, link_target};
use crate::{Error, Options, Result};

/// Holds the lock, and puts whole new files in place.
pub(super) struct Replacer {
    pub place: ForeignFile,
    /// Where the file is, past any symbolic links.
    target: PathBuf,
    lock: Lock,
    /// The other tool knows nothing of the lock, so this is how its writes show.
    stamp: Option<(u64, SystemTime)>,
}

impl Replacer {
    pub fn lock(place: &ForeignFile, create: bool, options: &Options) -> Result<Self> {
        let lock = Lock::take(&place.path, create, options, |_| Ok(())).map_err(reworded)?;
        let target =
            std::path::absolute(link_target(&place.path)).map_err(Error::file(&place.path))?;
        Ok(Self { place: place.clone(), target, stamp: stamp(&lock), lock })
    }

    /// The file that is there now.
    pub fn old(&self) -> Result<Option<Source>> {
        match &self.lock {
            Lock::Set(file) => Source::new(file, &self.place.path).map(Some),
            Lock::StandIn(_) => Ok(None),
        }
    }

    /// Puts what `write` writes in the file's place, once it is on disk.
    pub fn replace<T>(&mut self, write: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let failed = || Error::file(&self.place.path);
        let draft = AtomicWriteFile::options().read(true).open(&self.target).map_err(failed())?;
        let file = draft.as_file().try_clone().map_err(failed())?;
        file.lock().map_err(failed())?;
        let written = write(&file)?;
        // Syncing takes a while, which would otherwise lie between the check and the swap.
        file.sync_all().map_err(failed())?;
        let is_in_place = match &self.lock {
            Lock::Set(old) => is_at(old, &self.target),
            Lock::StandIn(_) => !self.target.exists(),
        };
        if !is_in_place || stamp(&self.lock) != self.stamp {
            let why = "another program has changed the file meanwhile, so nothing was saved";
            return Err(self.place.unsuited(why));
        }
        draft.commit().map_err(failed())?;
        // Whoever waits for the old lock moves on to the new file's.
        self.release();
        self.lock = Lock::Set(file);
        self.stamp = stamp(&self.lock);
        Ok(written)
    }

    /// Closing would not do, since the old file may still be open for look-ups.
    fn release(&self) {
        if let Lock::Set(file) = &self.lock {
            let _ = file.unlock();
        }
    }
}

impl Drop for Replacer {
    fn drop(&mut self) {
        self.release();
    }
}

fn stamp(lock: &Lock) -> Option<(u64, SystemTime)> {
    let Lock::Set(file) = lock else { return None };
    let found = file.metadata().ok()?;
    Some((found.len(), found.modified().ok()?))
}
