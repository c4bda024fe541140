//! The interface between the commands and a lasting set, whatever its kind and wherever it lives.

use std::any::Any;
use std::fmt::Display;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use seenit::foreign::Format;
use seenit::{AsKey, Key, KeyBatch, KeyRules};

use crate::{Commit, Error, Ledger, Limits, Result, Settings, Verdict};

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

/// How long verdicts may take once memory has run out. Late ones are much cheaper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// No verdict is ever late.
    #[default]
    Live,
    /// A stream of which nothing shows until it ends. Verdicts may be late unless keys expire.
    Held,
    /// Input that is all there already, and counts as arriving at one moment.
    Finite,
}

impl Pace {
    pub(crate) fn may_be_late(self, settings: &Settings) -> bool {
        self == Pace::Finite || self == Pace::Held && settings.window.is_none()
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

/// How to open a set.
#[derive(Clone)]
pub struct Options {
    /// What a new set is made with, and an old one must agree with.
    pub settings: Settings,
    /// The memory, threads and temporary files to use. By default, 1 GiB.
    pub limits: Limits,
    /// Whether verdicts may be late.
    pub pace: Pace,
    /// Lets another tool's filter, which can't grow, take keys once it is overfull.
    pub overfill: bool,
    /// The time since 1970, for windows.
    pub clock: Arc<dyn Fn() -> Duration + Send + Sync>,
    /// Hears what a user should know and is no error, such as a wait for another writer.
    pub notice: Arc<dyn Fn(String) + Send + Sync>,
}

impl Options {
    /// The default options, but for the limits.
    pub fn within(limits: Limits) -> Self {
        Self {
            settings: Settings::default(),
            limits,
            pace: Pace::default(),
            overfill: false,
            clock: Arc::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            notice: Arc::new(drop),
        }
    }

    pub(crate) fn note_untidy(&self, error: &Error) {
        (self.notice)(format!("{error}; the set is whole, but was not compacted"));
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::within(Limits::new(1 << 30))
    }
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

impl dyn Set {
    /// Stages and confirms keys under the set's key rules, and says for each whether it was absent.
    ///
    /// # Errors
    ///
    /// If the set can't be read or can't take a key, or the rules need UTF-8 and a key isn't.
    ///
    /// # Panics
    ///
    /// If the set was not opened at [`Pace::Live`], and a verdict is late.
    pub fn judge<K: AsKey>(&mut self, keys: &[K]) -> Result<Vec<bool>> {
        self.absent(keys)
    }

    /// Stages every key that `source` visits, as it is, and commits. Returns how many there were.
    ///
    /// # Errors
    ///
    /// If the source fails, or the set can't take the keys.
    pub fn fill_from(
        &self,
        source: impl FnOnce(&mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()>,
    ) -> Result<u64> {
        let (mut keys, mut has_late) = (0, false);
        in_batches(source, |batch| {
            let verdicts = self.stage_all(batch)?;
            has_late |= verdicts.iter().any(|verdict| verdict.is_late());
            keys += batch.len() as u64;
            self.confirm(batch, &verdicts)
        })?;
        if has_late {
            self.settle()?;
            self.confirm_held(u64::MAX)?;
        }
        self.commit(Commit::Last).map(|_| keys)
    }

    fn absent<K: AsKey>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let rules = self.settings().rules;
        let (mut batch, mut absent) = (KeyBatch::default(), Vec::with_capacity(keys.len()));
        for (row, key) in keys.iter().enumerate() {
            key.with_key(|key| push_key(&mut batch, key, rules))?;
            if batch.len() == BATCH_KEYS || batch.bytes.len() >> 18 > 0 || row + 1 == keys.len() {
                absent.extend(judge_batch(self, &batch)?.iter().map(|&is| is == Verdict::NEW));
                batch.clear_keys();
                batch.bytes.clear();
            }
        }
        Ok(absent)
    }

    /// Whether a set opened for reading has a key. A filter's `true` is wrong at its rate.
    ///
    /// # Errors
    ///
    /// As for `judge`.
    ///
    /// # Panics
    ///
    /// If the set was opened for writing.
    pub fn contains(&self, key: impl AsKey) -> Result<bool> {
        assert_eq!(self.access(), Access::Read, "asking would change the set");
        Ok(!self.absent(&[key])?[0])
    }
}

pub(crate) const BATCH_KEYS: usize = 4096;

/// Gives `take` the keys that `source` visits, in batches of which it may keep any.
///
/// # Errors
///
/// The first of `source` or `take`.
pub fn in_batches(
    source: impl FnOnce(&mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()>,
    mut take: impl FnMut(&mut KeyBatch) -> Result<()>,
) -> Result<()> {
    let (mut batch, mut outcome) = (KeyBatch::default(), Ok(()));
    source(&mut |key| {
        batch.push(key);
        if batch.len() >= 4 * BATCH_KEYS || batch.bytes.len() >> 18 > 0 {
            outcome = take(&mut batch);
            batch.clear_keys();
            batch.bytes.clear();
        }
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome.and_then(|()| take(&mut batch))
}

fn push_key(batch: &mut KeyBatch, key: Key, rules: KeyRules) -> seenit::Result<()> {
    use seenit::Error::BadArgument;
    let start = batch.bytes.len() as u32;
    match key {
        Key::Int(int) => batch.push_int(int),
        Key::Bytes(text) => {
            if rules.is_plain() {
                batch.bytes.extend_from_slice(text);
            } else {
                let spelled = rules.append(text, &mut batch.bytes);
                spelled.map_err(|_| BadArgument("the set's key rules need keys in UTF-8"))?;
            }
            let end =
                batch.bytes.len().try_into().map_err(|_| BadArgument("a key is 4 GiB long"))?;
            batch.extend_from_ranges(std::iter::once(start..end));
        }
    }
    Ok(())
}

/// Takes one batch through every step but the commit.
pub(crate) fn judge_batch(set: &dyn Ledger, batch: &KeyBatch) -> Result<Vec<Verdict>> {
    let verdicts = set.stage_all(batch)?;
    assert!(!verdicts.iter().any(|verdict| verdict.is_late()), "the pace must be live");
    set.confirm(batch, &verdicts)?;
    Ok(verdicts)
}

/// Refuses a batch with a key that is too long to save.
pub(crate) fn check_key_lengths(path: &Path, batch: &KeyBatch, longest: usize) -> Result<()> {
    let too_long = |key| match key {
        Key::Bytes(text) if text.len() > longest => Some(Key::Bytes(&text[..40])),
        _ => None,
    };
    if batch.bytes.len() > longest
        && let Some(start) = batch.iter().find_map(too_long)
    {
        let why = format!(
            "a saved key is at most {} MiB, and the one that starts {start:?} is longer",
            longest >> 20
        );
        return Err(Error::unsuited(path, why));
    }
    Ok(())
}

/// Refuses a range that would take hours, which is more likely a slip than a wish.
///
/// # Errors
///
/// Also if the access is not one that adds.
pub fn check_range(path: &Path, access: Access, range: &RangeInclusive<u64>) -> Result<()> {
    if matches!(access, Access::Read | Access::Remove) {
        Err(Error::unsuited(path, "the set was not opened for adding"))
    } else if range.end().saturating_sub(*range.start()) >> 40 > 0 {
        Err(Error::unsuited(path, "a range may have at most 2^40 integers"))
    } else {
        Ok(())
    }
}

/// Refuses a rebuilt set that has lost most of its keys.
///
/// # Errors
///
/// If it has under half.
pub fn check_shrinkage(path: &Path, old_keys: u64, new_keys: u64) -> Result<()> {
    if new_keys >= old_keys.div_ceil(2) {
        return Ok(());
    }
    Err(Error::unsuited(
        path,
        format!(
            "the rebuilt set would have {new_keys} keys, under half of its {old_keys}, so it was \
             left as it was; use --force if the input is complete"
        ),
    ))
}
