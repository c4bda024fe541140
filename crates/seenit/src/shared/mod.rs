//! Sets and filters that many threads use through `&self`.
//!
//! Each key belongs to one of several parts, and each part has a lock. So of several threads adding
//! the same new key exactly one is told that it was new, and a batch takes each lock just once.

mod encode;
mod filter;
mod set;

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use filter::SharedFilter;
pub use set::SharedSet;

use crate::{Error, Seen};

/// The most parts: enough that threads seldom meet, and few enough that a batch gives each a
/// run of keys worth prefetching.
const MOST_PARTS: usize = 16;
/// The most keys of a batch that are dealt at once, which bounds how long a lock is held.
const BLOCK: usize = 8192;

/// A shared batch in which some keys found no room.
///
/// The parts fill independently, so all other keys were applied and have their verdicts.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{} keys were refused: {cause}", rows.len())]
pub struct Refused {
    /// Where the keys that changed nothing stand in the batch, rising. Their verdicts are `false`.
    pub rows: Vec<usize>,
    /// Why one of them was refused.
    pub cause: Error,
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.cause
    }
}

/// Gathers the refusals of a batch.
#[derive(Default)]
struct Refusals(Option<Refused>);

impl Refusals {
    fn note(&mut self, cause: Error, rows: impl Iterator<Item = usize>) {
        self.0.get_or_insert(Refused { rows: Vec::new(), cause }).rows.extend(rows);
    }

    fn report(self, new: &mut [bool]) -> Result<(), Refused> {
        let Some(mut refused) = self.0 else { return Ok(()) };
        refused.rows.sort_unstable();
        refused.rows.iter().for_each(|&row| new[row] = false);
        Err(refused)
    }
}

// Only a caller's `AsKey` can panic under a lock, and that leaves the structure usable.
pub(crate) fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Aligned so that no two locks share a pair of cache lines.
#[derive(Debug)]
#[repr(align(128))]
struct Part<S>(RwLock<S>);

#[derive(Debug)]
struct Locked<S>(Box<[Part<S>]>);

impl<S> FromIterator<S> for Locked<S> {
    fn from_iter<I: IntoIterator<Item = S>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| Part(RwLock::new(part))).collect())
    }
}

impl<S: Seen> Locked<S> {
    fn read(&self, part: usize) -> RwLockReadGuard<'_, S> {
        read(&self.0[part].0)
    }

    fn write(&self, part: usize) -> RwLockWriteGuard<'_, S> {
        write(&self.0[part].0)
    }

    /// Locks each part in turn for reading.
    fn each(&self) -> impl Iterator<Item = RwLockReadGuard<'_, S>> {
        self.0.iter().map(|part| read(&part.0))
    }

    /// Visits each `wanted` part, locked for writing. A busy part is put off while others are free.
    fn write_each(&self, wanted: impl Fn(usize) -> bool, mut visit: impl FnMut(usize, &mut S)) {
        let mut left: Vec<usize> = (0..self.0.len()).filter(|&part| wanted(part)).collect();
        while !left.is_empty() {
            let before = left.len();
            left.retain(|&part| {
                self.0[part].0.try_write().map(|mut set| visit(part, &mut set)).is_err()
            });
            if left.len() == before {
                let part = left.remove(0);
                visit(part, &mut self.write(part));
            }
        }
    }

    fn len(&self) -> u64 {
        self.each().fold(0, |sum, part| sum.saturating_add(part.len()))
    }

    fn memory_bytes(&self) -> usize {
        self.each().map(|part| part.memory_bytes()).sum()
    }

    fn clear(&self) {
        self.write_each(|_| true, |_, part| part.clear());
    }
}
