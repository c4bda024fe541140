//! What can go wrong.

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
