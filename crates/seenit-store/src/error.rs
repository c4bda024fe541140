//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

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
    /// A set's file could not be made, read, written or synced.
    #[error("{}: {cause}", path.display())]
    File {
        /// The set.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// There is no set at the path.
    #[error("{}: there is no such set; add, rebuild and dedup --set create one", path.display())]
    Missing {
        /// Where the set was looked for.
        path: PathBuf,
    },
    /// The file is something else. It was left as it was.
    #[error("{}: this is not a seenit set, and was left untouched; name another tool's format with --as", path.display())]
    NotASet {
        /// The file.
        path: PathBuf,
    },
    /// Bytes of the set were changed or lost. Restore a copy, or delete it and build it again.
    #[error("{}: the set is damaged: {how}", path.display())]
    Damaged {
        /// The set.
        path: PathBuf,
        /// Which check failed.
        how: &'static str,
    },
    /// The request doesn't suit this set. Nothing was changed.
    #[error("{}: {why}", path.display())]
    Unsuited {
        /// The set.
        path: PathBuf,
        /// The reason, and what would work.
        why: String,
    },
    /// The structure in memory refused.
    #[error(transparent)]
    Refused(#[from] seenit::Error),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::File { path: path.into(), cause }
    }

    pub(crate) fn unsuited(path: &Path, why: impl ToString) -> Error {
        Error::Unsuited { path: path.into(), why: why.to_string() }
    }
}
