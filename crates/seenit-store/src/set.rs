//! The interface between the commands and a lasting set, whatever its kind and wherever it lives.

use std::any::Any;
use std::fmt::Display;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use seenit::Key;
use seenit::foreign::Format;

use crate::{Ledger, Options, Result, Settings, Verdict};

/// What staging a key does to a set. The verdict is always [`Verdict::NEW`] if the key was absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing. The set is seen as it was when opened, and no lock is taken.
    Read,
    /// Adds it. A missing set is created.
    Add,
    /// Removes it.
    Remove,
    /// Adds it to an empty set, which takes the old one's place at the commit.
    Rebuild {
        /// Allows other settings, and a result under half the old size.
        force: bool,
    },
}

impl Access {
    /// The verdict of a key that staging changes, if any is changed.
    pub(crate) fn changing_verdict(self) -> Option<Verdict> {
        match self {
            Access::Read => None,
            Access::Remove => Some(Verdict::SEEN),
            Access::Add | Access::Rebuild { .. } => Some(Verdict::NEW),
        }
    }

    pub(crate) fn adds(self) -> bool {
        self.changing_verdict() == Some(Verdict::NEW)
    }
}

/// A way to combine sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The keys in any.
    Union,
    /// The keys in all.
    Intersect,
    /// The keys of the first that are in no other.
    Diff,
}

/// The state of a set.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Info {
    /// The keys it holds. A filter counts those that were new to it.
    pub keys: u64,
    /// The room it takes where it is stored.
    pub bytes: u64,
    /// A filter's chance of a false positive now.
    pub current_rate: Option<f64>,
}

impl Info {
    /// The state of a set that another crate keeps.
    pub fn new(keys: u64, bytes: u64, current_rate: Option<f64>) -> Self {
        Self { keys, bytes, current_rate }
    }
}

/// Where a set lives. It shows as messages should name it.
pub trait Place: Any + Display + Send + Sync {
    /// Opens the set. Any access but [`Access::Read`] waits until no one else is writing.
    ///
    /// # Errors
    ///
    /// If the set is missing or damaged, or doesn't suit the access or the settings.
    fn open(&self, access: Access, options: &Options) -> Result<Box<dyn Set>>;

    /// The set's kind and key rules, or `None` if it doesn't exist. Never waits.
    ///
    /// # Errors
    ///
    /// If what is there is not a set.
    fn settings(&self) -> Result<Option<Settings>>;

    /// Combines this set with others, puts the result in place of `target` if there is one, and
    /// returns its number of keys. The target may be one of the sets.
    ///
    /// # Errors
    ///
    /// If a set is missing or damaged, or their kinds or key rules don't go together.
    fn combine(
        &self,
        operation: Operation,
        others: &[&dyn Place],
        target: Option<&dyn Place>,
        options: &Options,
    ) -> Result<u64>;

    /// The file, if the set is one.
    fn path(&self) -> Option<&Path>;

    /// The format, if it is another tool's.
    fn format(&self) -> Option<Format> {
        None
    }
}

/// An open set. Dropping it discards whatever was not [committed](Ledger::commit).
pub trait Set: Ledger + Send {
    /// Its kind and key rules.
    fn settings(&self) -> Settings;

    /// What it was opened for.
    fn access(&self) -> Access;

    /// Its size, as opened or last committed.
    ///
    /// # Errors
    ///
    /// If the set can't be read.
    fn info(&self) -> Result<Info>;

    /// Visits the keys as opened or last committed: the integers, rising, and then the others.
    ///
    /// # Errors
    ///
    /// If the set is a filter, or can't be read.
    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()>;

    /// As [`list`](Self::list), but in whatever order is quickest, and a key may come twice.
    ///
    /// # Errors
    ///
    /// As for `list`.
    fn scan(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        self.list(visit)
    }

    /// Stages and confirms a range of integers, and returns how many were new. No batch may be
    /// in flight.
    ///
    /// # Errors
    ///
    /// If the set was not opened for adding, or can't take the keys.
    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64>;
}
