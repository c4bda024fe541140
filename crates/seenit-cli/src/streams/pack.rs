//! Compresses an output whose name asks for it.

use std::io::{self, Write};
use std::path::Path;

use crate::streams::gzip::Gzip;

/// Compressed bytes are passed on after each piece of this size, so that few are held.
const PIECE: usize = 256 << 10;

/// One stream from start to end: some readers stop after a first gzip member.
pub enum Packer {
    Gzip(Gzip),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Packer {
    /// The packer for a name that ends in `.gz` or `.zst`.
    pub fn for_name(path: &Path) -> Option<io::Result<Self>> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Ok(Self::Gzip(Gzip::default()))),
            "zst" => Some(Self::zstd()),
            _ => None,
        }
    }

    fn zstd() -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        // A window of 1 MiB keeps the encoder within its share of `--memory`.
        encoder.window_log(20)?;
        Ok(Self::Zstd(encoder))
    }

    pub fn write(&mut self, bytes: &[u8], threads: usize, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Gzip(gzip) => gzip.write(bytes, threads, out),
            Self::Zstd(encoder) => bytes.chunks(PIECE).try_for_each(|piece| {
                encoder.write_all(piece)?;
                out.write_all(encoder.get_mut().drain(..).as_slice())
            }),
        }
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Gzip(gzip) => gzip.finish(out),
            Self::Zstd(encoder) => out.write_all(&encoder.finish()?),
        }
    }
}
