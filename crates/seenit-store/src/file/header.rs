//! The commit record, of which a file starts with two copies.
//!
//! A commit writes one, syncs, and writes the other. So a torn write spoils at most one, and at
//! rest both say the same: a flipped byte can't bring back an older state.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use seenit::encoding::{Fields, put};

use super::volume::{CHECKSUM_BYTES, Extent, contents, seal};
use crate::{Error, Result, Settings};

/// The first byte is not text, and the line ends show a copy made in text mode.
const MAGIC: &[u8; 16] = b"\x89seenit set\r\n\x1a\n\0";
/// What commits write. Every earlier format is still read.
pub(super) const FORMAT: u64 = 2;
/// Each copy has a disk sector to itself.
pub(super) const COPY_BYTES: usize = 512;
pub(crate) const HEADER_BYTES: u64 = 2 * COPY_BYTES as u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    pub format: u64,
    pub settings: Settings,
    /// Decides the order of an exact set's text keys.
    pub seed: u64,
    /// How many commits there have been.
    pub commits: u64,
    /// The committed length. A shorter file is cut off, and the rest of a longer one is ignored.
    pub end: u64,
    /// An exact set's list of runs, or a filter's list of layers.
    pub root: Extent,
}

impl Header {
    /// One copy.
    pub(super) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        put(
            &mut bytes,
            [self.format, self.commits, self.end, self.root.offset, self.root.len, self.seed],
        );
        put(&mut bytes, self.settings.to_words());
        bytes.resize(COPY_BYTES - CHECKSUM_BYTES, 0);
        seal(&mut bytes, 0);
        bytes
    }

    /// The newer of the copies that are whole.
    pub(super) fn read(file: &File, path: &Path) -> Result<Header> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES as usize);
        // A read that is held up half-way can meet a write in each copy.
        for _ in 0..3 {
            bytes.clear();
            let read =
                { file }.rewind().and_then(|()| file.take(HEADER_BYTES).read_to_end(&mut bytes));
            read.map_err(Error::file(path))?;
            let copies = bytes.chunks_exact(COPY_BYTES).filter_map(contents);
            let copies = copies.filter_map(|copy| copy.strip_prefix(MAGIC));
            let copies =
                copies.map(|copy| Header::parse(copy, path)).collect::<Result<Vec<_>>>()?;
            if let Some(newest) = copies.into_iter().max_by_key(|copy| copy.commits) {
                return Ok(newest);
            }
        }
        let how = match bytes.chunks(COPY_BYTES).any(|copy| copy.starts_with(&MAGIC[..11])) {
            false => return Err(Error::NotASet { path: path.into() }),
            true if bytes.len() < HEADER_BYTES as usize => "it is cut off",
            true => "its header is unreadable",
        };
        Err(Error::Damaged { path: path.into(), how })
    }

    fn parse(copy: &[u8], path: &Path) -> Result<Header> {
        let mut fields = Fields::new(copy);
        let [format, commits, end, offset, len, seed] = fields.words()?;
        if format > FORMAT {
            let why = format!("the set has format {format}, and needs a later version of seenit");
            return Err(Error::unsuited(path, why));
        }
        let root = Extent { offset, len };
        let sound = format > 0 && end >= HEADER_BYTES.max(root.end()) && commits < u64::MAX;
        let settings = Settings::from_words(fields.words()?).filter(|_| sound);
        let damaged = || Error::Damaged { path: path.into(), how: "its header makes no sense" };
        Ok(Header { format, settings: settings.ok_or_else(damaged)?, seed, commits, end, root })
    }
}
