//! Reads, appends and syncs, with errors that name the file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Error, Result};

pub(crate) const CHECKSUM_BYTES: usize = 4;

/// A stretch of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.len)
    }
}

/// A file that threads read anywhere and append to side by side.
pub(crate) struct Volume {
    file: File,
    path: PathBuf,
    end: AtomicU64,
}

/// Makes a block of `bytes[start..]` by appending its checksum.
pub(crate) fn seal(bytes: &mut Vec<u8>, start: usize) {
    bytes.extend(crc32fast::hash(&bytes[start..]).to_le_bytes());
}

/// The contents of a block, if its checksum matches.
pub(super) fn contents(block: &[u8]) -> Option<&[u8]> {
    let (contents, checksum) = block.split_last_chunk::<CHECKSUM_BYTES>()?;
    (crc32fast::hash(contents).to_le_bytes() == *checksum).then_some(contents)
}

impl Volume {
    pub fn new(file: File, path: &Path, end: u64) -> Self {
        Self { file, path: path.into(), end: AtomicU64::new(end) }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the next append goes. Nothing past it is read.
    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub fn damaged(&self, how: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), how }
    }

    /// The error for data that passed its checksum and still makes no sense.
    pub fn inconsistent(&self) -> Error {
        self.damaged("it contradicts itself")
    }

    /// Fills `bytes`, unchecked.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.require_within(Extent { offset, len: bytes.len() as u64 })?;
        self.file.read_exact_at(bytes, offset).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => self.damaged("it is cut off"),
            _ => Error::file(&self.path)(cause),
        })
    }

    /// Reads into the front of `buffer`, unchecked. The buffer never shrinks, so it is zeroed once.
    pub fn read<'a>(&self, extent: Extent, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        self.require_within(extent)?;
        buffer.resize(buffer.len().max(extent.len as usize), 0);
        let bytes = &mut buffer[..extent.len as usize];
        self.read_at(extent.offset, bytes)?;
        Ok(bytes)
    }

    /// Reads and checks a block, and gives its contents.
    pub fn read_block<'a>(&self, block: Extent, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        self.unseal(self.read(block, buffer)?)
    }

    pub fn unseal<'a>(&self, block: &'a [u8]) -> Result<&'a [u8]> {
        contents(block).ok_or_else(|| self.damaged("a checksum does not match"))
    }

    pub fn require_within(&self, extent: Extent) -> Result<()> {
        if extent.end() <= self.end() { Ok(()) } else { Err(self.inconsistent()) }
    }

    /// Moves the end on by `len`, and gives the offset of the room that makes.
    pub fn reserve(&self, len: u64) -> u64 {
        self.end.fetch_add(len, Relaxed)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<Extent> {
        let len = bytes.len() as u64;
        let offset = self.reserve(len);
        self.write_at(offset, bytes).map(|()| Extent { offset, len })
    }

    pub fn append_block(&self, mut contents: Vec<u8>) -> Result<Extent> {
        seal(&mut contents, 0);
        self.append(&contents)
    }

    /// Takes back the appends from `end` on, none of which may have been committed.
    pub fn rewind(&self, end: u64) {
        self.end.store(end, Relaxed);
        // If this fails the bytes stay as a torn tail, which is ignored.
        if self.file.metadata().is_ok_and(|found| found.len() > end) {
            let _ = self.file.set_len(end);
        }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.change(bytes.len(), |len| self.file.write_all_at(&bytes[..len], offset))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.change(0, |_| self.file.sync_data())
    }

    /// Every write and sync passes here, so that the tests can cut it short and fail it.
    pub(super) fn change(
        &self,
        len: usize,
        work: impl FnOnce(usize) -> io::Result<()>,
    ) -> Result<()> {
        #[cfg(test)]
        let work = |len| super::faults::meddle(&self.path, len, work);
        work(len).map_err(Error::file(&self.path))
    }
}
