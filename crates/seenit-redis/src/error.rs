//! What can go wrong.

use std::io;
use std::path::PathBuf;

/// The result of work on a server.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work on a server failed. No message holds a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not an address. It is not quoted, since it may hold a password.
    #[error("bad server address: {0}")]
    BadAddress(String),
    /// A node is down, silent or not serving, or it turned the connection away.
    #[error("no service from {node}: {cause}")]
    Unavailable {
        /// Its host and port.
        node: String,
        /// What happened at the last try.
        cause: String,
    },
    /// The server answered with an error.
    #[error("{}: {code} {detail}", meaning(code))]
    Refused {
        /// The reply's first word, such as `OOM`, `READONLY` or `NOPERM`.
        code: String,
        /// The rest of it.
        detail: String,
    },
    /// The server answered with something that no Redis would.
    #[error("the server's reply is not understood")]
    StrangeReply,
    /// There is no set of that name.
    #[error("there is no such set; add, rebuild and dedup --set create one")]
    Missing,
    /// One of the set's keys is gone, so no answer would be true.
    #[error(
        "the set is incomplete: its key {key} has been evicted or deleted; rebuild the set, or \
         delete what is left of it"
    )]
    Incomplete {
        /// The key that is gone.
        key: String,
    },
    /// Another tool's filter has over 60% of its bits set, and can't grow.
    #[error("the filter is overfull")]
    Overfull {
        /// About how many are set.
        ones: u64,
    },
    /// Another tool's filter has no bytes for a key.
    #[error("{cause}")]
    UnfitKey {
        /// The key's place in its batch.
        row: usize,
        /// What its encoding said.
        cause: seenit::Error,
    },
    /// A rebuild was given up, for this reason. The set is as it was.
    #[error("the set was left as it was, because {0}; try again")]
    Abandoned(&'static str),
    /// The request doesn't suit this set or this server. The text says what would work.
    #[error("{0}")]
    Unsuited(String),
    /// A journal could not be made, read or written.
    #[error("the journal {}: {cause}", path.display())]
    Journal {
        /// Its file or folder.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
}

fn meaning(code: &str) -> &'static str {
    match code {
        "OOM" => "the server is out of memory",
        "READONLY" => "the server is read-only",
        "NOAUTH" => "the server wants a password, in the address or in REDISCLI_AUTH",
        _ => "the server refused",
    }
}

impl Error {
    /// The first word of the server's reply, if that is what this is.
    pub fn code(&self) -> Option<&str> {
        if let Error::Refused { code, .. } = self { Some(code) } else { None }
    }

    pub(crate) fn unsuited(why: impl ToString) -> Error {
        Error::Unsuited(why.to_string())
    }

    pub(crate) fn no_thread(cause: io::Error) -> Error {
        Error::Unsuited(format!("no thread: {cause}"))
    }

    pub(crate) fn journal(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Journal { path: path.into(), cause: cause.to_string() }
    }
}

impl From<redis::ServerError> for Error {
    fn from(reply: redis::ServerError) -> Self {
        Error::Refused { code: reply.code().into(), detail: reply.details().unwrap_or("").into() }
    }
}

impl From<redis::ParsingError> for Error {
    fn from(_: redis::ParsingError) -> Self {
        Error::StrangeReply
    }
}

impl From<seenit::Error> for Error {
    fn from(cause: seenit::Error) -> Self {
        Error::unsuited(cause)
    }
}
