//! The files that a run reads, and standard input.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How soon a read that waits on a silent pipe notices that the run is over.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// One input, known to exist but not yet open.
pub struct Input {
    /// What messages call it.
    pub name: String,
    /// `None` for standard input.
    path: Option<PathBuf>,
    found: Metadata,
}

/// What the readers share with the rest of a run.
#[derive(Default)]
pub struct Feed {
    pub bytes_read: AtomicU64,
    /// Ends the reading, even of an input that is silent.
    pub stopped: AtomicBool,
}

impl Input {
    /// Checks every path before any work is done. None, or `-`, is standard input.
    pub fn list(paths: &[PathBuf]) -> Result<Vec<Input>> {
        let stdin = paths.is_empty().then_some(None);
        let paths =
            paths.iter().map(|path| Some(path.clone()).filter(|path| path.as_os_str() != "-"));
        paths.chain(stdin).map(Input::find).collect()
    }

    fn find(path: Option<PathBuf>) -> Result<Input> {
        let (name, found) = match &path {
            Some(path) => (path.display().to_string(), fs::metadata(path)),
            None => ("standard input".into(), stdin().and_then(|stdin| stdin.metadata())),
        };
        let found = found.with_context(|| name.clone())?;
        ensure!(!found.is_dir(), "{name}: is a directory");
        Ok(Input { name, path, found })
    }

    /// The size, unless this is a stream.
    pub fn size(&self) -> Option<u64> {
        self.found.is_file().then_some(self.found.len())
    }

    /// The first bytes of a named file. Those of a stream can't be seen without taking them.
    pub fn peek(&self) -> Option<[u8; 4]> {
        let mut start = [0; 4];
        let file = File::open(self.path.as_ref().filter(|_| self.found.is_file())?).ok()?;
        file.read_at(&mut start, 0).ok().map(|_| start)
    }

    pub fn is_same_file(&self, other: &Metadata) -> bool {
        other.is_file() && (self.found.dev(), self.found.ino()) == (other.dev(), other.ino())
    }

    /// A read returns as soon as there are any bytes, which keeps a slow pipe live.
    pub fn open(&self, feed: &Arc<Feed>) -> io::Result<Box<dyn Read + Send>> {
        let file = self.path.as_ref().map_or_else(stdin, File::open)?;
        let is_stream = !self.found.is_file();
        if is_stream {
            widen_pipe(&file);
        }
        Ok(Box::new(Source { file, is_stream, feed: feed.clone() }))
    }
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Asks for a 1 MiB pipe, so that its two ends seldom wait for each other.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn widen_pipe(file: &File) {
    // It may not be a pipe, or the user may be at their limit. Either way it works as it is.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
}

struct Source {
    file: File,
    is_stream: bool,
    feed: Arc<Feed>,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.feed.stopped.load(Relaxed) {
                return Err(io::Error::other("the run was stopped"));
            }
            let mut waiting = [PollFd::new(&self.file, PollFlags::IN)];
            if !self.is_stream || poll(&mut waiting, Some(&PATIENCE))? > 0 {
                break;
            }
        }
        let len = self.file.read(buffer)?;
        self.feed.bytes_read.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}
