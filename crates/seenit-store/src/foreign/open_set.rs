//! An open filter or set of integers as a [`Set`].

use std::fs::File;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seenit::{Hand, Key, KeyBatch};

use super::replacer::Replacer;
use super::{ForeignFile, rules};
use crate::checks::{check_range, check_shrinkage};
use crate::parallel::lock;
use crate::{Access, Commit, Error, Info, Ledger, Options, Place, Result, Set, Settings, Verdict};

pub(super) type Visit<'a> = &'a mut dyn FnMut(Key<'_>) -> ControlFlow<()>;

/// What judges the keys of an open set.
pub(super) trait Contents: Send + 'static {
    /// Its kind.
    fn settings(&self) -> Settings;

    /// Says for each key whether it was absent, and does to it what the set was opened for.
    fn judge(&mut self, batch: &KeyBatch, absent: &mut [bool]) -> Result<()>;
}

/// Contents that were opened for reading.
pub(super) trait Readable: Contents {
    fn info(&self) -> Result<Info>;

    fn list(&self, visit: Visit) -> Result<()>;

    fn path(&self) -> &std::path::Path;
}

/// Contents that keys change, and that a commit writes whole.
pub(super) trait Writable: Contents {
    /// Gives the number of new keys.
    fn add_range(&mut self, range: RangeInclusive<u64>) -> Result<u64>;

    /// Writes the whole set, and gives its number of keys.
    fn write(&self, file: &File) -> Result<u64>;
}

fn stage(contents: &mut impl Contents, batch: &KeyBatch, verdicts: &mut [Verdict]) -> Result<()> {
    let mut absent = vec![false; batch.len()];
    contents.judge(batch, &mut absent)?;
    verdicts.iter_mut().zip(absent).for_each(|(verdict, absent)| *verdict = absent.into());
    Ok(())
}

/// `--raw` only says how lines are read, so each run may choose.
fn with_raw(contents: &impl Contents, options: &Options) -> Settings {
    Settings { raw: options.settings.raw, ..contents.settings() }
}

pub(super) struct Reading<S> {
    stored: Mutex<S>,
    settings: Settings,
}

impl<S: Readable> Reading<S> {
    pub fn boxed(stored: S, options: &Options) -> Box<dyn Set> {
        Box::new(Self { settings: with_raw(&stored, options), stored: Mutex::new(stored) })
    }
}

impl<S: Readable> Ledger for Reading<S> {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        stage(&mut *lock(&self.stored), batch, verdicts)
    }
}

impl<S: Readable> Set for Reading<S> {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        Access::Read
    }

    fn info(&self) -> Result<Info> {
        lock(&self.stored).info()
    }

    fn list(&self, visit: Visit) -> Result<()> {
        lock(&self.stored).list(visit)
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        check_range(lock(&self.stored).path(), Access::Read, &range).map(|()| 0)
    }
}

pub(super) struct Writing<C> {
    place: ForeignFile,
    settings: Settings,
    access: Access,
    options: Options,
    state: Mutex<State<C>>,
    wants_pause: AtomicBool,
    /// What a rebuilt set must have half of.
    old_keys: u64,
}

struct State<C> {
    contents: C,
    replacer: Replacer,
    /// Batches that have left their mark on the contents, and whose records may not be out yet.
    /// One that failed half-way stays here, so that it is never committed.
    unconfirmed: usize,
    is_changed: bool,
}

impl<C: Writable> Writing<C> {
    pub fn boxed(
        contents: C,
        replacer: Replacer,
        access: Access,
        options: &Options,
    ) -> Result<Box<dyn Set>> {
        let is_changed = replacer.old()?.is_none() || matches!(access, Access::Rebuild { .. });
        let mut set = Self {
            place: replacer.place.clone(),
            settings: with_raw(&contents, options),
            access,
            options: Options { settings: Settings::default(), ..options.clone() },
            state: Mutex::new(State { contents, replacer, unconfirmed: 0, is_changed }),
            wants_pause: AtomicBool::new(false),
            old_keys: 0,
        };
        if access == (Access::Rebuild { force: false }) {
            set.old_keys = set.info()?.keys;
        }
        Ok(Box::new(set))
    }

    /// The set as last committed, unless it never was.
    fn committed(&self) -> Result<Option<Box<dyn Set>>> {
        match self.place.open(Access::Read, &self.options) {
            Err(Error::Missing { .. }) => Ok(None),
            opened => opened.map(Some),
        }
    }
}

impl<C: Writable> Ledger for Writing<C> {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let state = &mut *lock(&self.state);
        state.unconfirmed += 1;
        stage(&mut state.contents, batch, verdicts)
    }

    fn confirm(&self, _: &KeyBatch, verdicts: &[Verdict]) -> Result<()> {
        let state = &mut *lock(&self.state);
        state.unconfirmed -= 1;
        state.is_changed |= self.access.changing_verdict().is_some_and(|it| verdicts.contains(&it));
        Ok(())
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        let State { contents, replacer, unconfirmed, is_changed } = &mut *lock(&self.state);
        self.wants_pause.store(*is_changed && *unconfirmed > 0, Relaxed);
        if *is_changed && *unconfirmed == 0 {
            let path = &self.place.path;
            replacer.replace(|file| check_shrinkage(path, self.old_keys, contents.write(file)?))?;
            *is_changed = false;
        }
        Ok(!*is_changed)
    }

    fn wants_pause(&self) -> bool {
        self.wants_pause.load(Relaxed)
    }
}

impl<C: Writable> Set for Writing<C> {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        let empty = Info { keys: 0, bytes: 0, current_rate: self.settings.rate.map(|_| 0.0) };
        self.committed()?.map_or(Ok(empty), |set| set.info())
    }

    fn list(&self, visit: Visit) -> Result<()> {
        if self.place.is_filter() {
            return Err(self.place.unsuited(rules::NO_KEYS));
        }
        self.committed()?.map_or(Ok(()), |set| set.list(visit))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        check_range(&self.place.path, self.access, &range)?;
        let state = &mut *lock(&self.state);
        state.unconfirmed += 1;
        let added = state.contents.add_range(range)?;
        state.unconfirmed -= 1;
        state.is_changed |= added > 0;
        Ok(added)
    }
}
