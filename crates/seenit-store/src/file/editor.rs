//! The one writer of a set's file.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;

use super::header::{COPY_BYTES, FORMAT};
use super::{Extent, HEADER_BYTES, Header, Lock, Stored, Volume};
use crate::{Error, Options, Result, Settings};

/// Holds the lock. Dropping it discards what was not committed.
pub(crate) struct Editor {
    /// What messages call the set.
    path: PathBuf,
    lock: Lock,
    /// The file that readers find, as of its last commit.
    stored: Option<Stored>,
    /// The file that will take the set's place at the next commit.
    draft: Option<Draft>,
    settings: Settings,
    seed: u64,
    /// Set while a commit is under way, and so for good once one has failed.
    in_doubt: bool,
}

/// A file with no name yet.
pub(crate) struct Draft {
    pub volume: Arc<Volume>,
    replacement: AtomicWriteFile,
    locked: File,
}

impl Editor {
    /// Waits for the lock. Unless the set is [stored](Self::stored), [`start_afresh`] must follow.
    ///
    /// [`start_afresh`]: Self::start_afresh
    pub fn lock(path: &Path, create: bool, options: &Options) -> Result<Editor> {
        // Something that isn't a set is refused at once, whoever may have it locked.
        let vet = |file: &File| Header::read(file, path).map(drop);
        let lock = Lock::take(path, create, options, vet)?;
        let file = lock.file().map(File::try_clone).transpose().map_err(Error::file(path))?;
        let stored = file.map(|file| Stored::read(file, path)).transpose()?;
        let (settings, seed) = match &stored {
            Some(Stored { volume, header }) => {
                volume.rewind(header.end);
                (header.settings, header.seed)
            }
            None => (Settings::default(), RandomState::new().hash_one(0)),
        };
        Ok(Editor { path: path.into(), lock, stored, draft: None, settings, seed, in_doubt: false })
    }

    /// The set as last committed, unless it never was.
    pub fn stored(&self) -> Option<&Stored> {
        self.stored.as_ref()
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// What is being appended to.
    pub fn volume(&self) -> &Arc<Volume> {
        let draft = self.draft.as_ref().map(|draft| &draft.volume);
        draft.or(self.stored().map(|stored| &stored.volume)).expect("a new set has a draft")
    }

    /// Whether no reader can see the volume yet.
    pub fn is_unpublished(&self) -> bool {
        self.draft.is_some()
    }

    /// Goes on in an empty volume, for a new set.
    pub fn start_afresh(&mut self, settings: Settings, seed: Option<u64>) -> Result<()> {
        (self.settings, self.seed) = (settings, seed.unwrap_or(self.seed));
        self.draft = Some(self.new_draft()?);
        Ok(())
    }

    /// An empty volume beside the set, which has no effect unless it is [adopted](Self::adopt).
    pub fn new_draft(&self) -> Result<Draft> {
        let make = || {
            let (replacement, locked) = self.lock.draft()?;
            let volume = Arc::new(Volume::new(locked.try_clone()?, &self.path, HEADER_BYTES));
            Ok(Draft { volume, replacement, locked })
        };
        make().map_err(Error::file(&self.path))
    }

    pub fn adopt(&mut self, draft: Draft) {
        self.draft = Some(draft);
    }

    /// Publishes everything appended so far, once it is on disk. After a failure there is no
    /// telling what is, so the editor must be dropped.
    pub fn commit(&mut self, root: Extent) -> Result<()> {
        let (volume, old) = (self.volume().clone(), self.stored().map(|stored| stored.header));
        if !self.lock.is_in_place() {
            let why = "something else has moved the file or put one there, so nothing was saved";
            return Err(Error::unsuited(&self.path, why));
        }
        let commits = old.map_or(0, |old| old.commits) + 1;
        let header = Header {
            format: FORMAT,
            settings: self.settings,
            seed: self.seed,
            commits,
            end: volume.end(),
            root,
        };
        let copy = header.to_bytes();
        self.in_doubt = true;
        if let Some(Draft { replacement, locked, .. }) = self.draft.take() {
            volume.write_at(0, &copy.repeat(2))?;
            volume.sync()?;
            volume.change(0, |_| replacement.commit())?;
            self.lock.move_to(locked);
        } else {
            // A crash or a flipped byte may have left the second copy behind, and it is about to
            // be the only one.
            volume.write_at(COPY_BYTES as u64, &old.expect("a new set has a draft").to_bytes())?;
            volume.sync()?;
            volume.write_at(0, &copy)?;
            volume.sync()?;
            volume.write_at(COPY_BYTES as u64, &copy)?;
        }
        (self.stored, self.in_doubt) = (Some(Stored { volume, header }), false);
        Ok(())
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if let Some(Stored { volume, header }) = self.stored() {
            // A failed commit may have got as far as the header, so that is what decides.
            let header =
                if self.in_doubt { Header::read(volume.file(), &self.path) } else { Ok(*header) };
            if let Ok(header) = header {
                volume.rewind(header.end);
            }
        }
    }
}
