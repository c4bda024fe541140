//! Compresses an output whose name asks for it.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

/// Compressed bytes are passed on after each piece of this size, so that few are held.
const PIECE: usize = 256 << 10;

/// One stream from start to end: some readers stop after a first gzip member.
pub enum Packer {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Packer {
    /// The packer for a name that ends in `.gz` or `.zst`.
    pub fn for_name(path: &Path) -> Option<io::Result<Self>> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Ok(Self::Gzip(GzEncoder::new(Vec::new(), Compression::default()).into()))),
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

    pub fn write(&mut self, bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
        for piece in bytes.chunks(PIECE) {
            let packed = match self {
                Self::Gzip(encoder) => encoder.write_all(piece).map(|()| encoder.get_mut())?,
                Self::Zstd(encoder) => encoder.write_all(piece).map(|()| encoder.get_mut())?,
            };
            out.write_all(packed)?;
            packed.clear();
        }
        Ok(())
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&match self {
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Zstd(encoder) => encoder.finish()?,
        })
    }
}
