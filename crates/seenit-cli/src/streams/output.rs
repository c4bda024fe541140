//! Standard output, or the file of `-o`, which appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::{error, fmt};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use rustix::event::{PollFd, PollFlags, poll};
use seenit_store::link_target;

use crate::streams::input::widen_pipe;
use crate::streams::pack::Packer;

/// Whoever read the output has had enough, as `head` does. The run ends quietly.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the output was closed")
    }
}

impl error::Error for ClosedPipe {}

pub struct Output {
    name: String,
    sink: Sink,
    packer: Option<Packer>,
    /// How many threads may compress.
    pub threads: usize,
    /// The bytes given to it so far.
    pub written: u64,
}

enum Sink {
    /// Standard output, a device or a named pipe.
    Stream(Patient),
    /// A file with no name until it is complete.
    Replacement(AtomicWriteFile),
}

/// Waits for a slow reader even if a parent process has made the stream non-blocking.
struct Patient(File);

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?
                }
                written => return written,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Sink::Stream(stream) => stream,
            Sink::Replacement(file) => file,
        }
    }
}

impl Output {
    /// Opens `path`, or standard output if there is none or it names that.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (name, sink) = match path.filter(|&path| !names_stdout(path)) {
            Some(path) => (path.display().to_string(), open_file(path)),
            None => {
                let stdout = io::stdout().as_fd().try_clone_to_owned();
                ("standard output".into(), stdout.map(|fd| Sink::Stream(Patient(fd.into()))))
            }
        };
        let sink = sink.with_context(|| name.clone())?;
        if let Sink::Stream(Patient(stream)) = &sink {
            widen_pipe(stream);
        }
        let packer = path.and_then(Packer::for_name).transpose().with_context(|| name.clone())?;
        Ok(Self { name, sink, packer, threads: 1, written: 0 })
    }

    /// What is written to as the run goes, unless it is a replacement.
    pub fn stream_metadata(&self) -> Option<Metadata> {
        match &self.sink {
            Sink::Stream(Patient(stream)) => stream.metadata().ok(),
            Sink::Replacement(_) => None,
        }
    }

    /// A handle to sync, if records are written to a file as the run goes.
    pub fn file_to_sync(&self) -> Result<Option<File>> {
        match &self.sink {
            Sink::Stream(Patient(stream))
                if self.stream_metadata().is_some_and(|found| found.is_file()) =>
            {
                stream.try_clone().map(Some).with_context(|| self.name.clone())
            }
            _ => Ok(None),
        }
    }

    /// Another handle, if this is a pipe.
    pub fn pipe(&self) -> Option<File> {
        let Sink::Stream(Patient(stream)) = &self.sink else { return None };
        stream.metadata().ok().filter(|found| found.file_type().is_fifo())?;
        stream.try_clone().ok()
    }

    /// Whether the records may show up on the screen, at once or through a pipe.
    pub fn may_reach_terminal(&self) -> bool {
        let piped = self.stream_metadata().is_some_and(|found| found.file_type().is_fifo());
        piped || matches!(&self.sink, Sink::Stream(Patient(stream)) if stream.is_terminal())
    }

    /// Writes at once, unless the output is compressed: there is no buffer to flush.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        let written = match &mut self.packer {
            Some(packer) => packer.write(bytes, self.threads, self.sink.writer()),
            None => self.sink.writer().write_all(bytes),
        };
        self.explain(written)
    }

    fn explain(&self, written: io::Result<()>) -> Result<()> {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            written => written.with_context(|| self.name.clone()),
        }
    }

    /// Syncs a file and puts it in place. Dropping an output instead leaves the target untouched.
    pub fn finish(mut self) -> Result<()> {
        if let Some(packer) = self.packer.take() {
            let written = packer.finish(self.sink.writer());
            self.explain(written)?;
        }
        match self.sink {
            Sink::Stream(_) => Ok(()),
            Sink::Replacement(file) => file.commit().context(self.name),
        }
    }
}

/// Replacing the file behind `/dev/stdout` would lose what `>>` was meant to keep.
pub fn names_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|&name| path == name)
}

fn open_file(path: &Path) -> io::Result<Sink> {
    match fs::metadata(path) {
        // A rename would replace the device or pipe itself. Opening also refuses a folder.
        Ok(found) if !found.is_file() => {
            File::options().write(true).open(path).map(Patient).map(Sink::Stream)
        }
        // Someone holds this file open, and would be left with the old one.
        Ok(_) if ["/dev/fd", "/dev/stderr", "/proc"].iter().any(|name| path.starts_with(name)) => {
            File::options().append(true).open(path).map(Patient).map(Sink::Stream)
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => AtomicWriteFile::open(link_target(path)).map(Sink::Replacement),
    }
}
