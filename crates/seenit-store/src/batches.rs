//! Takes keys that are at hand through a set, a batch at a time.

use std::ops::ControlFlow::{self, Break, Continue};

use seenit::Error::BadArgument;
use seenit::{AsKey, Key, KeyBatch};

use crate::{Access, Commit, Result, Set, Verdict};

pub(crate) const BATCH_KEYS: usize = 4096;
pub(crate) const BATCH_BYTES: usize = 256 << 10;

impl dyn Set {
    /// Stages and confirms keys under the set's key rules, and says for each whether it was absent.
    ///
    /// # Errors
    ///
    /// If the set can't be read or can't take a key, or the rules need UTF-8 and a key isn't.
    ///
    /// # Panics
    ///
    /// If the set was not opened at [`Pace::Live`](crate::Pace::Live), and a verdict is late.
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
            self.settle()?.finish()?;
            self.confirm_held(u64::MAX)?;
        }
        self.commit(Commit::Last).map(|_| keys)
    }

    fn absent<K: AsKey>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let (rules, mut absent) = (self.settings().rules, Vec::with_capacity(keys.len()));
        let respelled = |visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>| {
            let mut spelling = Vec::new();
            let mut visit = |key: Key| match key {
                Key::Bytes(text) if text.len() >> 31 > 0 => Err(BadArgument("a key is 2 GiB long")),
                Key::Bytes(text) if !rules.is_plain() => {
                    spelling.clear();
                    let spelled = rules.append(text, &mut spelling);
                    spelled.map_err(|_| BadArgument("the set's key rules need keys in UTF-8"))?;
                    Ok(visit(Key::new(&spelling)))
                }
                key => Ok(visit(key)),
            };
            for key in keys {
                if key.with_key(&mut visit)?.is_break() {
                    break;
                }
            }
            Ok(())
        };
        in_batches(respelled, |batch| {
            let verdicts = self.stage_all(batch)?;
            assert!(!verdicts.iter().any(|verdict| verdict.is_late()), "the pace must be live");
            absent.extend(verdicts.iter().map(|&verdict| verdict == Verdict::NEW));
            self.confirm(batch, &verdicts)
        })?;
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
        if batch.len() >= 4 * BATCH_KEYS || batch.bytes.len() >= BATCH_BYTES {
            outcome = take(&mut batch);
            batch.clear_keys();
            batch.bytes.clear();
        }
        if outcome.is_ok() { Continue(()) } else { Break(()) }
    })?;
    outcome.and_then(|()| take(&mut batch))
}
