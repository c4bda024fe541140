//! Keeps look-ups of keys that don't exist away from a cache and its database.

mod rebuild;

use std::mem;
use std::sync::RwLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use rebuild::Rebuild;
use rebuild::{TURN, add_all};

use crate::shared::{read, write};
use crate::{AsKey, Bloom, Error, Result, Seen};

/// A filter in front of a cache and a database, shared between threads and tasks.
///
/// A key that was never stored misses every cache, so each request for one reaches the database.
/// The guard answers nearly all of those itself. It never hides a key that it was told about.
///
/// ```
/// use seenit::{Bloom, Guard};
///
/// let guard = Guard::new(Bloom::new(1000, 1e-6)?);
/// guard.add(7)?;
/// let user = |id| guard.get(id, || Ok::<_, ()>(None), || Ok(Some(format!("user {id}"))));
/// assert_eq!(user(7), Ok(Some("user 7".to_string())));
/// assert_eq!(user(8), Ok(None));
/// assert_eq!(guard.stats().blocked, 1);
/// # Ok::<(), seenit::Error>(())
/// ```
#[derive(Debug)]
pub struct Guard<S = Bloom> {
    state: RwLock<State<S>>,
    blocked: AtomicU64,
    passed: AtomicU64,
    false_positives: AtomicU64,
}

#[derive(Debug)]
struct State<S> {
    live: S,
    /// The live set refused a key, so its "absent" can't be trusted.
    bypassed: bool,
    rebuild: Option<Rebuild<S>>,
}

/// What a [`Guard`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GuardStats {
    /// Look-ups answered by the guard alone.
    pub blocked: u64,
    /// Look-ups let through.
    pub passed: u64,
    /// Those let through that found nothing. Keys deleted since the last rebuild count here too.
    pub false_positives: u64,
}

impl<S: Seen> Guard<S> {
    /// A guard over a set or filter that holds every key in the database.
    pub fn new(keys: S) -> Self {
        let state = RwLock::new(State { live: keys, bypassed: false, rebuild: None });
        Self { state, blocked: 0.into(), passed: 0.into(), false_positives: 0.into() }
    }

    /// Tells the guard of a key. Call it *after* the key is committed to the database: a rebuild
    /// that starts between an earlier call and the commit would learn of the key from neither.
    ///
    /// If the filter has no room, the error is returned and the guard lets every look-up through
    /// until it is rebuilt.
    pub fn add(&self, key: impl AsKey) -> Result<()> {
        self.add_many(&[key])
    }

    /// [`add`](Self::add) on each key.
    pub fn add_many<K: AsKey>(&self, keys: &[K]) -> Result<()> {
        // Short turns with the lock keep look-ups flowing. After a refusal, a rebuild still needs
        // the rest of the keys.
        let turns = keys.chunks(TURN).map(|keys| {
            let mut state = write(&self.state);
            if let Some(rebuild) = &mut state.rebuild {
                // A refusal fails the rebuild, and is reported to whoever runs that.
                let _ = rebuild.add(keys);
            }
            add_all(&mut state.live, keys).inspect_err(|_| state.bypassed = true)
        });
        turns.fold(Ok(()), Result::and)
    }

    /// Whether the key may exist. This is the check that [`get`](Self::get) starts with, and it
    /// counts as blocked or passed.
    pub fn admits(&self, key: impl AsKey) -> bool {
        let admitted = {
            let state = read(&self.state);
            state.bypassed || state.live.may_contain(key)
        };
        (if admitted { &self.passed } else { &self.blocked }).fetch_add(1, Relaxed);
        admitted
    }

    /// Asks the filter, then `cache`, then `database`, and stops at the first that settles it.
    /// No lock is held while they run.
    pub fn get<V, E>(
        &self,
        key: impl AsKey,
        cache: impl FnOnce() -> Result<Option<V>, E>,
        database: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        if !self.admits(key) {
            return Ok(None);
        }
        match cache()? {
            None => Ok(self.counted(database()?)),
            cached => Ok(cached),
        }
    }

    /// [`get`](Self::get) for async code, under any runtime.
    pub async fn get_async<V, E, C, D>(
        &self,
        key: impl AsKey,
        cache: impl FnOnce() -> C,
        database: impl FnOnce() -> D,
    ) -> Result<Option<V>, E>
    where
        C: IntoFuture<Output = Result<Option<V>, E>>,
        D: IntoFuture<Output = Result<Option<V>, E>>,
    {
        if !self.admits(key) {
            return Ok(None);
        }
        if let Some(cached) = cache().await? {
            return Ok(Some(cached));
        }
        Ok(self.counted(database().await?))
    }

    fn counted<V>(&self, found: Option<V>) -> Option<V> {
        if found.is_none() {
            self.false_positives.fetch_add(1, Relaxed);
        }
        found
    }

    /// Starts to replace the filter with `fresh`, which may be larger. The guard goes on serving,
    /// and keys added meanwhile reach both. Read the database only after this returns.
    ///
    /// Fails if another rebuild is under way.
    pub fn rebuild(&self, fresh: S) -> Result<Rebuilding<'_, S>> {
        let mut state = write(&self.state);
        if state.rebuild.is_some() {
            return Err(Error::BadArgument("a rebuild is already under way"));
        }
        state.rebuild = Some(Rebuild::start(fresh));
        Ok(Rebuilding { guard: self })
    }

    /// Whether the filter has refused a key, so that every look-up passes until a rebuild.
    pub fn is_bypassed(&self) -> bool {
        read(&self.state).bypassed
    }

    /// The counters.
    pub fn stats(&self) -> GuardStats {
        GuardStats {
            blocked: self.blocked.load(Relaxed),
            passed: self.passed.load(Relaxed),
            false_positives: self.false_positives.load(Relaxed),
        }
    }
}

/// A [`Guard`]'s rebuild, under way. It holds no lock, so it can be kept across an `await`.
/// Dropping it abandons the rebuild and changes nothing.
#[derive(Debug)]
#[must_use = "the rebuild is abandoned unless it is finished"]
pub struct Rebuilding<'a, S> {
    guard: &'a Guard<S>,
}

impl<S: Seen> Rebuilding<'_, S> {
    /// Adds true keys. After an error the rebuild can only be abandoned.
    pub fn fill<K: AsKey>(&mut self, keys: &[K]) -> Result<()> {
        keys.chunks(TURN).try_for_each(|keys| {
            write(&self.guard.state).rebuild.as_mut().expect("only this handle ends it").add(keys)
        })
    }

    /// Swaps the new filter in at once, and returns the old one.
    pub fn finish(self) -> Result<S> {
        let guard = self.guard;
        // Dropping the handle would end whichever rebuild had begun by then.
        mem::forget(self);
        let mut state = write(&guard.state);
        let fresh = state.rebuild.take().expect("only this handle ends it").finish()?;
        state.bypassed = false;
        Ok(mem::replace(&mut state.live, fresh))
    }
}

impl<S> Drop for Rebuilding<'_, S> {
    fn drop(&mut self) {
        // The lock is let go before the memory is.
        let abandoned = write(&self.guard.state).rebuild.take();
        drop(abandoned);
    }
}
