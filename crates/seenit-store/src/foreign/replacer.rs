//! The one writer of another tool's file.

use std::fs::File;
use std::time::SystemTime;

use super::ForeignFile;
use super::source::{Source, reworded};
use crate::file::Lock;
use crate::{Error, Options, Result};

/// Holds the lock, and puts whole new files in place.
pub(super) struct Replacer {
    pub place: ForeignFile,
    lock: Lock,
    /// The other tool knows nothing of the lock, so this is how its writes show.
    stamp: Option<(u64, SystemTime)>,
}

impl Replacer {
    pub fn lock(place: &ForeignFile, create: bool, options: &Options) -> Result<Self> {
        let lock = Lock::take(&place.path, create, options, |_| Ok(())).map_err(reworded)?;
        Ok(Self { place: place.clone(), stamp: stamp(&lock), lock })
    }

    /// The file that is there now.
    pub fn old(&self) -> Result<Option<Source>> {
        self.lock.file().map(|file| Source::new(file, &self.place.path)).transpose()
    }

    /// Puts what `write` writes in the file's place, once it is on disk.
    pub fn replace<T>(&mut self, write: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let failed = || Error::file(&self.place.path);
        let (draft, file) = self.lock.draft().map_err(failed())?;
        let written = write(&file)?;
        // Syncing takes a while, which would otherwise lie between the check and the swap.
        file.sync_all().map_err(failed())?;
        if !self.lock.is_in_place() || stamp(&self.lock) != self.stamp {
            let why = "another program has changed the file meanwhile, so nothing was saved";
            return Err(self.place.unsuited(why));
        }
        draft.commit().map_err(failed())?;
        self.lock.move_to(file);
        self.stamp = stamp(&self.lock);
        Ok(written)
    }
}

fn stamp(lock: &Lock) -> Option<(u64, SystemTime)> {
    let found = lock.file()?.metadata().ok()?;
    Some((found.len(), found.modified().ok()?))
}
