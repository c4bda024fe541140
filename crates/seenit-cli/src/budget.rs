//! Divides `--memory` between the program, the chunks in flight and the set.

use std::path::PathBuf;
use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};
use seenit_store::{Limits, Scratch};

use crate::flags::ResourceFlags;
use crate::records::MOST_RECORD_BYTES;
use crate::streams::gzip;
use crate::system;

const MIB: usize = 1 << 20;
pub const LEAST_MEMORY: u64 = 64 << 20;
/// Code, stacks and small allocations.
const PROGRAM_BYTES: usize = 7 * MIB;
/// What zstd needs to compress the output of `-o`.
const ZSTD_BYTES: usize = 3 * MIB;
/// One oversized chunk is in flight at a time: its record, and some that came with it.
pub const LONG_RECORD_BYTES: usize = MOST_RECORD_BYTES + 2 * MIB;
/// A chunk needs up to this many times its size: 20 to list a blank line, and half of the 64 that
/// the key, hand and verdicts of a two-byte line take.
const CHUNK_OVERHEAD: usize = 52;
const MOST_THREADS: usize = 16;
/// Up to this much input, a second thread or a larger buffer costs more than it saves.
pub const SOLO_BYTES: usize = 128 << 10;

pub struct Budget {
    cap: usize,
    /// What the inputs' formats need beyond plain lines.
    reserved: usize,
    pub threads: usize,
    /// How many chunks may be in flight.
    pub chunks: usize,
    /// How many bytes a chunk reads.
    pub chunk_bytes: usize,
    pub scratch: Scratch,
}

impl Budget {
    /// `input_bytes` is the size of the input, if that is known.
    pub fn new(flags: &ResourceFlags, input_bytes: Option<u64>) -> Result<Self> {
        let cap = flags.memory.unwrap_or_else(|| (system::memory_allowed() / 2).max(LEAST_MEMORY));
        let cap = usize::try_from(cap).unwrap_or(usize::MAX);
        let small = input_bytes.is_some_and(|bytes| bytes <= SOLO_BYTES as u64);
        let cores = if small { 1 } else { available_parallelism().map_or(1, usize::from) };
        let threads = cores.min(MOST_THREADS).min(cap / (32 * MIB));
        // Spare chunks keep the other threads busy while one grows a table or waits to write.
        let chunks = if threads == 1 { 1 } else { 2 * threads + 2 };
        let chunk_bytes = largest_chunk(cap, chunks).min(if small { 16 << 10 } else { 256 << 10 });
        let scratch = Scratch::new(temp_dir(flags)?, (cap / 4096).min(64 << 10));
        Ok(Self { cap, reserved: 0, threads, chunks, chunk_bytes, scratch })
    }

    /// The most that a rewritten key, a compiled pattern or the like may take.
    pub fn allowance(&self) -> usize {
        self.cap / 64
    }

    /// Takes `bytes` from the set's share while records are being read.
    pub fn reserve(&mut self, bytes: usize) {
        self.reserved += bytes;
    }

    /// Makes room for blank lines that are records, and so have a key for each byte.
    pub fn reserve_for_blank_records(&mut self) {
        self.reserve(self.chunk_overhead());
    }

    /// Makes room for finding keys within records, and building them up to `key_bytes` long.
    pub fn reserve_for_built_keys(&mut self, key_bytes: usize) {
        // Each chunk lists its records twice. A long row has marks of a quarter its size, and its
        // key is copied as it is unquoted, respelled, escaped and handed on.
        self.reserve(self.chunk_overhead() + MOST_RECORD_BYTES / 4 + 4 * key_bytes);
    }

    /// Makes room for [`widen_chunks`](Self::widen_chunks).
    pub fn reserve_for_wide_chunks(&mut self) {
        // Blank records and built keys may each have reserved as much again as the chunks take.
        self.reserve(3 * (self.cap / 20 - self.chunk_overhead()));
    }

    /// Reads up to `scale` times as much at once.
    pub fn widen_chunks(&mut self, scale: usize) {
        self.chunk_bytes = largest_chunk(self.cap, self.chunks).min(scale * self.chunk_bytes);
    }

    /// What is left for a set while records are being read.
    pub fn set_bytes(&self) -> usize {
        let fixed = PROGRAM_BYTES + self.packer_bytes() + LONG_RECORD_BYTES;
        (self.cap - fixed - self.chunk_overhead()).saturating_sub(self.reserved)
    }

    pub fn set_limits(&self) -> Limits {
        Limits {
            staging_bytes: self.set_bytes(),
            // The allocator may keep what the ordinary chunks had.
            settling_bytes: self.cap - PROGRAM_BYTES - self.packer_bytes() - self.chunk_overhead(),
            threads: self.threads,
            scratch: self.scratch.clone(),
        }
    }

    fn packer_bytes(&self) -> usize {
        ZSTD_BYTES.max(self.threads * gzip::BYTES_A_THREAD)
    }

    fn chunk_overhead(&self) -> usize {
        self.chunks * self.chunk_bytes * CHUNK_OVERHEAD
    }
}

/// The chunks in flight take at most a twentieth of the cap.
fn largest_chunk(cap: usize, chunks: usize) -> usize {
    cap / 20 / chunks / CHUNK_OVERHEAD
}

fn temp_dir(flags: &ResourceFlags) -> Result<PathBuf> {
    if let Some(dir) = &flags.temp_dir {
        // Better to hear of a typing slip now than when memory runs out, an hour in.
        let found = dir.metadata().with_context(|| format!("--temp-dir {}", dir.display()))?;
        ensure!(found.is_dir(), "--temp-dir {}: not a folder", dir.display());
        return Ok(dir.clone());
    }
    // /tmp is often held in memory, which would defeat the cap.
    let on_disk = PathBuf::from("/var/tmp");
    let chosen = std::env::var_os("TMPDIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    Ok(chosen.unwrap_or(if on_disk.is_dir() { on_disk } else { "/tmp".into() }))
}
