//! What the files of all kinds of set share: the header, checked blocks, the lock and the commit.
//!
//! Committed bytes never change. A writer appends, syncs, and then moves the header's end, or it
//! puts a whole new file in place. So a reader needs no lock.

mod editor;
#[cfg(test)]
mod faults;
mod header;
mod lock;
mod volume;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use editor::Editor;
pub(crate) use header::{HEADER_BYTES, Header};
pub(crate) use lock::Lock;
pub use lock::link_target;
pub(crate) use volume::{CHECKSUM_BYTES, Extent, Volume, seal};

use crate::{Error, Result};

/// Housekeeping on more bytes than this comes after the commit, so as not to delay it.
pub(crate) const QUICK_BYTES: u64 = 8 << 20;

/// A set's file as of one commit.
#[derive(Clone)]
pub(crate) struct Stored {
    pub volume: Arc<Volume>,
    pub header: Header,
}

impl Stored {
    pub fn open(path: &Path) -> Result<Stored> {
        Stored::read(
            open_file(path, false)?.ok_or_else(|| Error::Missing { path: path.into() })?,
            path,
        )
    }

    fn read(file: File, path: &Path) -> Result<Stored> {
        let header = Header::read(&file, path)?;
        let volume = Arc::new(Volume::new(file, path, header.end));
        if volume.file().metadata().map_err(Error::file(path))?.len() < header.end {
            return Err(volume.damaged("it is cut off"));
        }
        Ok(Stored { volume, header })
    }
}

/// Opens a regular file, or gives `None` if there is nothing at the path.
pub(crate) fn open_file(path: &Path, write: bool) -> Result<Option<File>> {
    // Opening a named pipe would wait for its other end.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(Error::NotASet { path: path.into() });
    }
    match File::options().read(true).write(write).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(Error::file(path)),
    }
}

/// Reads a file from an offset on, whatever its other readers do.
pub(crate) struct ReadFrom<'a>(pub &'a File, pub u64);

impl Read for ReadFrom<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(bytes, self.1).inspect(|&len| self.1 += len as u64)
    }
}
