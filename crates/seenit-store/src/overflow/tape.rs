//! Any number of write-once, read-once byte streams in a few nameless temporary files.
//!
//! A tape is a chain of equal extents, each starting with the offset of the next, so it takes one
//! buffer of memory however long it gets.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustix::fs::fstatvfs;
use rustix::process::{Resource, getrlimit};

use crate::file::Volume;
use crate::parallel::lock;
use crate::{Error, Result};

const LINK: usize = size_of::<u64>();
/// Writes to one file take turns, so tapes are spread over several.
const SHELVES: usize = 16;

/// Room for temporary files. Each is made on first use and never has a name, so it vanishes when
/// its work is done, or however the process ends.
#[derive(Clone)]
pub struct Scratch(Arc<Shared>);

struct Shared {
    dir: PathBuf,
    extent: usize,
    shelves: [Mutex<Weak<Shelf>>; SHELVES],
    tapes: AtomicUsize,
}

/// A file that some tapes share.
struct Shelf {
    scratch: Scratch,
    file: OnceLock<File>,
    end: AtomicU64,
}

impl Scratch {
    /// Room in `dir`. Each of over a hundred streams to it holds `buffer` bytes of memory.
    pub fn new(dir: PathBuf, buffer: usize) -> Self {
        let (extent, tapes) = (buffer.max(1).next_multiple_of(4096), AtomicUsize::new(0));
        Self(Arc::new(Shared { dir, extent, shelves: Default::default(), tapes }))
    }

    /// The folder for temporary files.
    pub fn dir(&self) -> &std::path::Path {
        &self.0.dir
    }

    /// How many more bytes the folder would take, as far as the system tells.
    pub fn room(&self) -> u64 {
        let disk = tempfile::tempfile_in(self.dir()).ok().and_then(|file| fstatvfs(file).ok());
        let free = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        free.min(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX))
    }

    /// An empty tape.
    #[doc(hidden)]
    pub fn tape(&self) -> TapeWriter {
        self.tape_of(self.0.extent)
    }

    /// An empty tape that holds 256 KiB of memory, for a long one that stands alone. The system
    /// takes large writes for much less.
    #[doc(hidden)]
    pub fn wide_tape(&self) -> TapeWriter {
        self.tape_of(256 << 10)
    }

    fn tape_of(&self, extent: usize) -> TapeWriter {
        let number = self.0.tapes.fetch_add(1, Ordering::Relaxed) % SHELVES;
        let mut in_use = lock(&self.0.shelves[number]);
        let shelf = in_use.upgrade().unwrap_or_else(|| {
            Arc::new(Shelf { scratch: self.clone(), file: OnceLock::new(), end: AtomicU64::new(0) })
        });
        *in_use = Arc::downgrade(&shelf);
        let (first, buffer) = (shelf.claim(extent), vec![0; extent]);
        TapeWriter { shelf, first, at: first, buffer, used: LINK, written: 0 }
    }

    /// Another nameless file in the same folder, for sorted runs.
    pub(crate) fn volume(&self) -> Result<Volume> {
        let file = tempfile::tempfile_in(self.dir()).map_err(|cause| self.failure(cause))?;
        Ok(Volume::new(file, self.dir(), 0))
    }

    /// The memory that one tape holds.
    pub(crate) fn buffer_bytes(&self) -> usize {
        self.0.extent
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::Scratch { dir: self.dir().into(), cause }
    }
}

impl Shelf {
    /// Gives the offset of a new extent, on a multiple of its size.
    fn claim(&self, extent: usize) -> u64 {
        let start = |end: u64| end.next_multiple_of(extent as u64);
        let after = |end| Some(start(end) + extent as u64);
        let end = self.end.fetch_update(Ordering::Relaxed, Ordering::Relaxed, after);
        start(end.expect("the update always goes ahead"))
    }

    fn with_file(&self, work: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let file = match self.file.get() {
            Some(file) => Ok(file),
            None => {
                tempfile::tempfile_in(self.scratch.dir()).map(|made| self.file.get_or_init(|| made))
            }
        };
        file.and_then(work).map_err(|cause| self.scratch.failure(cause))
    }
}

/// A tape being written.
pub struct TapeWriter {
    shelf: Arc<Shelf>,
    first: u64,
    /// Where the buffer will go.
    at: u64,
    buffer: Vec<u8>,
    used: usize,
    /// The bytes in the extents before this one.
    written: u64,
}

impl TapeWriter {
    /// Adds bytes to the end.
    ///
    /// # Errors
    ///
    /// If the file can't be made or written.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(room) = self.buffer.get_mut(self.used..self.used + bytes.len()) else {
            return self.write_across(bytes);
        };
        room.copy_from_slice(bytes);
        self.used += bytes.len();
        Ok(())
    }

    /// Starts loading the lines that the next short write will touch.
    #[inline(always)]
    pub(crate) fn prefetch_room(&self) {
        let room = self.buffer.as_ptr().wrapping_add(self.used);
        [64, 128].into_iter().for_each(|ahead| seenit::cpu::prefetch(room.wrapping_add(ahead)));
    }

    #[cold]
    fn write_across(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fits, rest)) = bytes.split_at_checked(self.buffer.len() - self.used) {
            self.write(fits)?;
            self.flush(self.shelf.claim(self.buffer.len()))?;
            bytes = rest;
        }
        self.write(bytes)
    }

    fn flush(&mut self, next: u64) -> Result<()> {
        self.buffer[..LINK].copy_from_slice(&next.to_le_bytes());
        if self.used > LINK {
            self.shelf.with_file(|file| file.write_all_at(&self.buffer[..self.used], self.at))?;
        }
        self.written += (self.used - LINK) as u64;
        (self.at, self.used) = (next, LINK);
        Ok(())
    }

    /// Ends the tape. The reader holds no memory until its first read.
    ///
    /// # Errors
    ///
    /// If the file can't be made or written.
    pub fn rewind(mut self) -> Result<TapeReader> {
        self.flush(0)?;
        Ok(TapeReader {
            shelf: self.shelf,
            extent: self.buffer.len(),
            next: self.first,
            unread: self.written,
            buffer: Vec::new(),
            taken: 0,
        })
    }
}

/// A tape being read. A clone reads the rest again.
#[derive(Clone)]
pub struct TapeReader {
    shelf: Arc<Shelf>,
    extent: usize,
    next: u64,
    /// The bytes in the extents after this one.
    unread: u64,
    buffer: Vec<u8>,
    taken: usize,
}

impl TapeReader {
    /// Whether every byte has been read.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.taken == self.buffer.len() && self.unread == 0
    }

    /// The next `N` bytes.
    ///
    /// # Errors
    ///
    /// If the file can't be read, or the tape ends first.
    #[inline]
    pub fn read<const N: usize>(&mut self) -> Result<[u8; N]> {
        if let Some(&bytes) = self.buffer[self.taken..].first_chunk() {
            self.taken += N;
            return Ok(bytes);
        }
        let mut bytes = [0; N];
        self.read_into(&mut bytes).map(|()| bytes)
    }

    /// Appends the next `len` bytes to `out`.
    ///
    /// # Errors
    ///
    /// If the file can't be read, or the tape ends first.
    #[inline]
    pub fn read_onto(&mut self, mut len: usize, out: &mut Vec<u8>) -> Result<()> {
        loop {
            let part = len.min(self.buffer.len() - self.taken);
            out.extend_from_slice(&self.buffer[self.taken..self.taken + part]);
            self.taken += part;
            len -= part;
            if len == 0 {
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// Fills `bytes` with the next so many.
    pub(crate) fn read_into(&mut self, mut bytes: &mut [u8]) -> Result<()> {
        loop {
            let part = bytes.len().min(self.buffer.len() - self.taken);
            let own = bytes.split_off_mut(..part).expect("that many are left");
            own.copy_from_slice(&self.buffer[self.taken..][..part]);
            self.taken += part;
            if bytes.is_empty() {
                return Ok(());
            }
            self.refill()?;
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        let len = self.unread.min((self.extent - LINK) as u64);
        self.buffer.resize(LINK + len as usize, 0);
        self.shelf.with_file(|file| match len {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => file.read_exact_at(&mut self.buffer, self.next),
        })?;
        self.next = u64::from_le_bytes(*self.buffer.first_chunk().expect("an extent has a link"));
        self.unread -= len;
        self.taken = LINK;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_tapes_read_back_apart() {
        let dir = tempfile::tempdir().unwrap();
        let scratch = Scratch::new(dir.path().into(), 4096);
        let lens = [0, 1, 4087, 4088, 4089, 2 * 4088, 50_000];
        let mut tapes =
            lens.map(|len| if len == 4089 { scratch.wide_tape() } else { scratch.tape() });
        let byte = |len: usize, at: usize| (len + at * 7) as u8;
        for at in 0..50_000 {
            for (tape, len) in tapes.iter_mut().zip(lens).filter(|&(_, len)| at < len) {
                tape.write(&[byte(len, at)]).unwrap();
            }
        }
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
        for (tape, len) in tapes.into_iter().zip(lens) {
            let (mut tape, mut read) = (tape.rewind().unwrap(), Vec::new());
            tape.read_onto(len, &mut read).unwrap();
            assert!(read.into_iter().eq((0..len).map(|at| byte(len, at))));
            assert!(tape.is_at_end() && tape.read::<1>().is_err());
        }
    }

    #[test]
    fn an_endless_run_of_short_lived_tapes_takes_no_more_and_more_disk() {
        let scratch = Scratch::new(std::env::temp_dir(), 4096);
        for _ in 0..4 * SHELVES {
            let mut tape = scratch.tape();
            tape.write(&[1; 5000]).unwrap();
            assert_eq!(tape.shelf.file.get().unwrap().metadata().unwrap().len(), 4096);
        }
    }
}
