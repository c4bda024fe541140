//! A file that is read anywhere, with errors that name it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use seenit::foreign::Format;

use super::identify::identify;
use crate::file::{ReadFrom, open_file};
use crate::{Error, Result};

pub(super) struct Source {
    file: File,
    pub path: PathBuf,
    pub len: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_file(path, false).map_err(reworded)?;
        Self::new(&file.ok_or_else(|| Error::Missing { path: path.into() })?, path)
    }

    pub fn new(file: &File, path: &Path) -> Result<Self> {
        let open =
            || Ok(Self { file: file.try_clone()?, path: path.into(), len: file.metadata()?.len() });
        open().map_err(Error::file(path))
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|cause| self.failure(cause))
    }

    /// Up to `most` bytes from the start.
    pub fn start(&self, most: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(most as u64) as usize];
        self.read_at(0, &mut bytes).map(|()| bytes)
    }

    /// A view that reads at least `least` bytes at a time.
    pub fn window(&self, least: usize) -> Window<'_> {
        Window { source: self, least, offset: 0, bytes: Vec::new() }
    }

    pub fn reader(&self) -> impl Read {
        ReadFrom(&self.file, 0)
    }

    pub fn failure(&self, cause: io::Error) -> Error {
        match cause.kind() {
            ErrorKind::UnexpectedEof => self.damaged("it is cut off"),
            _ => Error::file(&self.path)(cause),
        }
    }

    pub fn damaged(&self, how: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), how }
    }

    /// The error for a file that isn't in this format. It says which it is in, if that shows.
    pub fn refusal(&self, format: Format, why: impl Display) -> Error {
        let why = match identify(self, format) {
            Some(what) => format!("this is not a {} file, but {what}", format.name()),
            None if self.len == 0 => format!("this is not a {} file: it is empty", format.name()),
            None => format!("this is not a whole {} file: {why}", format.name()),
        };
        Error::unsuited(&self.path, why)
    }
}

/// What opens seenit's own files says that anything but a regular file isn't one of them.
pub(super) fn reworded(error: Error) -> Error {
    match error {
        Error::NotASet { path } => Error::unsuited(&path, "this is not a regular file"),
        other => other,
    }
}

/// The part of a file that was read last.
pub(super) struct Window<'a> {
    pub source: &'a Source,
    least: usize,
    offset: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    /// Nothing is allocated for bytes that the file doesn't have.
    #[inline]
    pub fn get(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        if offset < self.offset || offset + len as u64 > self.offset + self.bytes.len() as u64 {
            let left = self.source.len.saturating_sub(offset);
            if left < len as u64 {
                return Err(self.source.damaged("it is cut off"));
            }
            self.bytes.resize(left.min(len.max(self.least) as u64) as usize, 0);
            self.offset = offset;
            self.source.read_at(offset, &mut self.bytes).inspect_err(|_| self.bytes.clear())?;
        }
        Ok(&self.bytes[(offset - self.offset) as usize..][..len])
    }

    #[inline]
    pub fn array<const N: usize>(&mut self, offset: u64) -> Result<[u8; N]> {
        Ok(*self.get(offset, N)?.first_chunk().expect("that many were read"))
    }

    /// How many bits are set from `offset` to the end.
    pub fn count_ones(&mut self, offset: u64) -> Result<u64> {
        let (end, piece) = (self.source.len, self.least);
        let count = |at: u64| {
            self.get(at, (end - at).min(piece as u64) as usize).map(seenit::foreign::count_ones)
        };
        (offset..end).step_by(piece).map(count).sum()
    }
}
