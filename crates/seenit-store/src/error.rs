//! What can go wrong.

use std::io;
use std::path::PathBuf;

/// The result of work on a set.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work on a set failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A temporary file could not be made, written or read.
    #[error("temporary file in {}: {cause}", dir.display())]
    Scratch {
        /// The folder for temporary files.
        dir: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The structure in memory refused.
    #[error(transparent)]
    Refused(#[from] seenit::Error),
}
