//! Keeps a set from saving anything after a failure.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::parallel::lock;
use crate::{Error, Result};

/// A writer's state, which a reader lacks. One failure ends all work on it, so that nothing
/// half-done is ever committed.
pub(crate) struct Writing<T> {
    path: PathBuf,
    /// With whether it has failed.
    state: Option<Mutex<(T, bool)>>,
}

impl<T> Writing<T> {
    pub fn new(path: &Path, state: Option<T>) -> Self {
        Self { path: path.into(), state: state.map(|state| Mutex::new((state, false))) }
    }

    /// Does nothing for a reader.
    pub fn with(&self, work: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let Some(state) = &self.state else { return Ok(()) };
        let (state, failed) = &mut *lock(state);
        if *failed {
            return Err(Error::unsuited(
                &self.path,
                "nothing more is saved after an earlier error",
            ));
        }
        work(state).inspect_err(|_| *failed = true)
    }
}
