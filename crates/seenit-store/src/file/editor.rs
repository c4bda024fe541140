//! The one writer of a set's file.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;

use super::header::COPY_BYTES;
use super::{Extent, HEADER_BYTES, Header, Stored, Volume, open_file};
use crate::{Error, Options, Result, Settings};

/// Holds the lock, which is on the file itself. Dropping it discards what was not committed.
pub(crate) struct Editor {
    /// Where the file is, past any symbolic links.
    target: PathBuf,
    /// The file that readers find, and its last commit.
    published: Stored,
    /// The file that will take its place at the next commit.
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
}

impl Editor {
    /// Waits for the lock. With `create`, a missing set gets a placeholder to hold it.
    pub fn lock(path: &Path, create: bool, options: &Options) -> Result<Editor> {
        let missing = || Error::Missing { path: path.into() };
        let mut has_waited = false;
        loop {
            let Some(file) = open_file(path, true)? else {
                if !create {
                    return Err(missing());
                }
                make_placeholder(&link_target(path)).map_err(Error::file(path))?;
                continue;
            };
            // Something that isn't a set is refused at once, whoever may have it locked.
            Header::read(&file, path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    if !std::mem::replace(&mut has_waited, true) {
                        (options.notice)(format!("{}: waiting for another writer", path.display()));
                    }
                    file.lock()
                }
                locked => locked.map_err(io::Error::from),
            }
            .map_err(Error::file(path))?;
            // The last writer may have put another file in its place.
            if !is_at(&file, path) {
                continue;
            }
            let published = Stored::read(file, path)?;
            let Header { settings, seed, end, .. } = published.header;
            if published.header.is_placeholder() && !create {
                return Err(missing());
            }
            published.volume.rewind(end);
            let target = fs::canonicalize(path).map_err(Error::file(path))?;
            return Ok(Editor { target, published, draft: None, settings, seed, in_doubt: false });
        }
    }

    /// The set as last committed, unless it never was.
    pub fn stored(&self) -> Option<Stored> {
        (!self.published.header.is_placeholder()).then(|| self.published.clone())
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// What is being appended to.
    pub fn volume(&self) -> &Arc<Volume> {
        self.draft.as_ref().map_or(&self.published.volume, |draft| &draft.volume)
    }

    /// Whether no reader can see the volume yet.
    pub fn is_unpublished(&self) -> bool {
        self.draft.is_some() || self.published.header.is_placeholder()
    }

    /// Goes on in an empty volume, for a new set.
    pub fn start_afresh(&mut self, settings: Settings, seed: Option<u64>) -> Result<()> {
        (self.settings, self.seed) = (settings, seed.unwrap_or(self.seed));
        if !self.published.header.is_placeholder() {
            self.draft = Some(self.new_draft()?);
        }
        Ok(())
    }

    /// An empty volume beside the set, which has no effect unless it is [adopted](Self::adopt).
    pub fn new_draft(&self) -> Result<Draft> {
        let path = self.published.volume.path();
        let make = || {
            let replacement = AtomicWriteFile::options().read(true).open(&self.target)?;
            let file = replacement.as_file().try_clone()?;
            file.lock()?;
            Ok(Draft { volume: Arc::new(Volume::new(file, path, HEADER_BYTES)), replacement })
        };
        make().map_err(Error::file(path))
    }

    pub fn adopt(&mut self, draft: Draft) {
        self.draft = Some(draft);
    }

    /// Publishes everything appended so far, once it is on disk. After a failure there is no
    /// telling what is, so the editor must be dropped.
    pub fn commit(&mut self, root: Extent) -> Result<()> {
        let volume = self.volume().clone();
        self.in_doubt = true;
        let commits = self.published.header.commits + 1;
        let header =
            Header { settings: self.settings, seed: self.seed, commits, end: volume.end(), root };
        let copy = header.to_bytes();
        if let Some(Draft { replacement, .. }) = self.draft.take() {
            volume.write_at(0, &copy.repeat(2))?;
            volume.sync()?;
            // Whoever waits on the old file's lock moves on to this one's.
            volume.change(0, |_| replacement.commit())?;
            let _ = self.published.volume.file().unlock();
        } else {
            // A crash or a flipped byte may have left the second copy behind, and it is about to
            // be the only one.
            volume.write_at(COPY_BYTES as u64, &self.published.header.to_bytes())?;
            volume.sync()?;
            volume.write_at(0, &copy)?;
            volume.sync()?;
            volume.write_at(COPY_BYTES as u64, &copy)?;
            if self.published.header.is_placeholder() {
                volume.change(0, |_| File::open(folder_of(&self.target))?.sync_all())?;
            }
        }
        (self.published, self.in_doubt) = (Stored { volume, header }, false);
        Ok(())
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let Stored { volume, header } = &self.published;
        // A failed commit may have got as far as the header, so that is what decides.
        let header =
            if self.in_doubt { Header::read(volume.file(), volume.path()) } else { Ok(*header) };
        match header {
            Ok(header) if !header.is_placeholder() => volume.rewind(header.end),
            // One that stays behind counts as a missing set.
            Ok(_) if is_at(volume.file(), &self.target) => _ = fs::remove_file(&self.target),
            _ => {}
        }
        let _ = volume.file().unlock();
    }
}

/// Puts a whole placeholder at the path, unless someone else is quicker.
fn make_placeholder(path: &Path) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .prefix(".seenit-")
        .make_in(folder_of(path), |name| File::create_new(name))?;
    file.write_all(&Header::placeholder().to_bytes().repeat(2))?;
    file.as_file().sync_data()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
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
