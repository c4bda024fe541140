//! Refills a set from the true keys while the old one goes on serving.

use crate::{AsKey, Error, Result, Seen};

/// A replacement for a live set, under construction.
///
/// Start it, and only then read the source of truth. [`add`](Self::add) every true key, and also
/// every key that is added to the live set meanwhile, *new there or not*. Then
/// [`finish`](Self::finish) gives a set with no key missing. Dropping it changes nothing.
///
/// ```
/// use seenit::{KeySet, Rebuild};
///
/// let mut live = KeySet::from(["deleted", "kept"]);
/// let mut rebuild = Rebuild::start(KeySet::new());
/// rebuild.add(&["kept"])?;
/// live.insert("late");
/// rebuild.add(&["late"])?;
/// live = rebuild.finish()?;
/// assert_eq!(live, KeySet::from(["kept", "late"]));
/// # Ok::<(), seenit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rebuild<S> {
    /// The replacement, or why it refused a key and was given up.
    fresh: Result<S>,
}

impl<S: Seen> Rebuild<S> {
    /// Starts to fill `fresh`, whose settings may differ from the live set's.
    pub fn start(fresh: S) -> Self {
        Self { fresh: Ok(fresh) }
    }

    /// Adds keys. If one is refused the replacement would lack it, so the rebuild has failed:
    /// its memory is freed, and this and [`finish`](Self::finish) return that error from then on.
    pub fn add<K: AsKey>(&mut self, keys: &[K]) -> Result<()> {
        let fresh = self.fresh.as_mut().map_err(|cause| cause.clone())?;
        add_all(fresh, keys).inspect_err(|cause| self.fresh = Err(cause.clone()))
    }

    /// The replacement so far, or why the rebuild failed.
    pub fn fresh(&self) -> Result<&S, &Error> {
        self.fresh.as_ref()
    }

    /// The set to serve from now on, or why the old one must stay.
    pub fn finish(self) -> Result<S> {
        self.fresh
    }
}

/// The most keys that are added under one turn with a guard's lock.
pub(super) const TURN: usize = 2048;

/// Inserts keys whose verdicts nobody needs.
pub(super) fn add_all<K: AsKey>(set: &mut impl Seen, keys: &[K]) -> Result<()> {
    if let [key] = keys {
        return set.try_insert(key).map(drop);
    }
    let new = &mut [false; TURN];
    Ok(keys.chunks(TURN).try_for_each(|keys| set.try_insert_many(keys, &mut new[..keys.len()]))?)
}
