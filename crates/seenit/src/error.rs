//! What can go wrong.

use std::io;

/// The result of an operation on a set or a filter.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was refused. A refused operation loses no key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The structure's [`Memory`](crate::Memory) had no room.
    #[error("out of memory: {bytes} more bytes were refused")]
    OutOfMemory {
        /// The size of the refused request.
        bytes: usize,
    },
    /// A false-positive rate that is not strictly between 0 and 1.
    #[error("the false-positive rate must be above 0 and below 1, not {rate}")]
    BadRate {
        /// The rate asked for.
        rate: f64,
    },
    /// A rate lower than the filter's hashes can give for so many keys.
    #[error("this filter can't keep a rate of {rate:e} for {keys} keys; use an exact set")]
    RateTooLow {
        /// The rate asked for.
        rate: f64,
        /// The keys it would have to hold.
        keys: u64,
    },
    /// An argument out of range. The text says which, and what is allowed.
    #[error("{0}")]
    BadArgument(&'static str),
    /// A fixed filter holds all the keys that it can at its rate.
    #[error("the filter is full: it was made for {capacity} keys")]
    Full {
        /// The capacity it was made with.
        capacity: u64,
    },
    /// Two filters whose bits don't line up.
    #[error("the filters can't be merged: {0}")]
    Incompatible(&'static str),
    /// A union that would break the promised rate.
    #[error("the merged filter's rate would be {would_be:.2e}, over the {allowed:.2e} allowed")]
    PastRate {
        /// The rate of the union.
        would_be: f64,
        /// The most that the filter allows.
        allowed: f64,
    },
    /// Bytes that are not a whole, undamaged encoding of the type asked for.
    #[error("can't decode: {0}")]
    Undecodable(&'static str),
    /// A set that lives elsewhere, as on a server, failed. The text says where and why.
    #[error("{0}")]
    Remote(Box<str>),
}

impl Error {
    /// The same refusal from a function that reads.
    pub(crate) fn into_io(self) -> io::Error {
        match self {
            Error::OutOfMemory { .. } => io::Error::new(io::ErrorKind::OutOfMemory, self),
            _ => io::Error::new(io::ErrorKind::InvalidData, self),
        }
    }
}

/// A batch that ended early.
///
/// The first `done` keys were applied and have their verdicts. The others changed nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("stopped after {done} keys: {cause}")]
pub struct Stopped {
    /// How many keys were applied.
    pub done: usize,
    /// Why the next key was refused.
    pub cause: Error,
}

impl Stopped {
    /// The same stop, counted in a longer batch that had `earlier` keys before this one.
    pub(crate) fn after(self, earlier: usize) -> Self {
        Self { done: self.done + earlier, ..self }
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        stopped.cause
    }
}
