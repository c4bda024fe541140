//! Sets and filters that forget.

mod encode;

use std::time::Duration;

use crate::filter::batch::check_lengths;
use crate::{AsKey, Error, Filter, FilterSpec, Memory, Result, Seen, Stopped};

/// Time is cut into slices, this many to a window. Each slice's new keys form a generation.
const SLICES: u64 = 4;
/// The current slice's generation, and a whole window before it.
const GENERATIONS: usize = SLICES as usize + 1;
/// The most keys of a batch that are sifted at once.
const BLOCK: usize = 2048;

/// A set or filter that forgets each key between 1 and 1.25 windows after it was new.
///
/// Repeats don't extend that. Memory follows the keys of the last 1.25 windows, however long the
/// stream runs. The caller supplies the time, as a [`Duration`] since any fixed moment. A time
/// earlier than one already given counts as that later one, so a clock that steps back loses nothing.
///
/// ```
/// use std::time::Duration;
/// use seenit::{KeySet, Window};
///
/// let minutes = |n: u64| Duration::from_secs(60 * n);
/// let mut alerts = Window::new(KeySet::new(), minutes(60))?;
/// assert!(alerts.insert("disk full", minutes(0))?);
/// assert!(!alerts.insert("disk full", minutes(59))?);
/// assert!(alerts.insert("disk full", minutes(75))?);
/// # Ok::<(), seenit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Window<S> {
    /// Never empty. Oldest first, with rising slices.
    generations: Vec<Generation<S>>,
    /// The latest slice that a time has fallen in.
    latest: u64,
    span: Duration,
}

#[derive(Clone, Debug)]
struct Generation<S> {
    slice: u64,
    keys: S,
}

impl<S> Generation<S> {
    fn is_live(&self, now: u64) -> bool {
        now - self.slice <= SLICES
    }
}

impl<F: Filter> Window<F> {
    /// A window over filters whose rates add up to `spec.rate`.
    ///
    /// A fixed filter's capacity bounds the new keys in each quarter of a window.
    pub fn approximate(spec: FilterSpec, span: Duration, memory: &Memory) -> Result<Self> {
        spec.check()?;
        let spec = FilterSpec { rate: spec.rate / GENERATIONS as f64, ..spec };
        Self::new(F::from_spec(spec, memory)?, span)
    }

    /// The settings of the whole window, as [`approximate`](Self::approximate) takes them.
    pub fn spec(&self) -> FilterSpec {
        let spec = self.generations[0].keys.spec();
        FilterSpec { rate: spec.rate * GENERATIONS as f64, ..spec }
    }
}

impl<S: Seen> Window<S> {
    /// A window of length `span` over sets like `empty`, which is cleared.
    ///
    /// Five filters are asked about each key, so their rates add up:
    /// [`approximate`](Self::approximate) allows for that.
    pub fn new(mut empty: S, span: Duration) -> Result<Self> {
        if span.is_zero() {
            return Err(Error::BadArgument("a window must be longer than 0"));
        }
        if !empty.is_empty() {
            empty.clear();
        }
        Ok(Self { generations: vec![Generation { slice: 0, keys: empty }], latest: 0, span })
    }

    fn slice_at(&self, now: Duration) -> u64 {
        let slice = now.as_nanos() * u128::from(SLICES) / self.span.as_nanos();
        u64::try_from(slice).unwrap_or(u64::MAX).max(self.latest)
    }

    /// Moves the clock on, and gives back the memory of forgotten keys. Inserts do this too.
    pub fn advance(&mut self, now: Duration) {
        let slice = self.slice_at(now);
        if slice > self.latest {
            self.move_to(slice);
        }
    }

    #[cold]
    fn move_to(&mut self, slice: u64) {
        self.latest = slice;
        let expired = self.generations.partition_point(|old| !old.is_live(self.latest));
        // One generation stays, as the pattern for the next.
        self.generations.drain(..expired.min(self.generations.len() - 1));
        if let [only] = &mut self.generations[..]
            && !only.is_live(self.latest)
        {
            // Fresh memory is zeroed as it is touched, where clearing a large filter would stall.
            match only.keys.empty_like() {
                Ok(empty) => only.keys = empty,
                Err(_) => only.keys.clear(),
            }
            only.slice = self.latest;
        }
    }

    /// The generation that takes new keys, made if need be. Call `advance` first.
    fn current(&mut self) -> Result<&mut S> {
        let newest = self.generations.last_mut().expect("there is always a generation");
        if newest.keys.is_empty() {
            newest.slice = self.latest;
        } else if newest.slice < self.latest {
            let keys = newest.keys.empty_like()?;
            self.generations.push(Generation { slice: self.latest, keys });
        }
        Ok(&mut self.generations.last_mut().expect("there is always a generation").keys)
    }

    /// The generations before the current slice's. Call `advance` first.
    fn closed(&self) -> impl Iterator<Item = &S> {
        self.generations.iter().filter(|old| old.slice < self.latest).map(|old| &old.keys)
    }

    /// The sets that hold the keys remembered at `now`, oldest first. An exact key is in just one.
    pub fn generations(&self, now: Duration) -> impl Iterator<Item = &S> {
        let now = self.slice_at(now);
        self.generations.iter().filter(move |old| old.is_live(now)).map(|old| &old.keys)
    }

    /// Every set held, expired or not, oldest first, with the number of its quarter of a window.
    pub fn numbered_generations(&self) -> impl Iterator<Item = (u64, &S)> {
        self.generations.iter().map(|generation| (generation.slice, &generation.keys))
    }

    /// The number of the latest quarter of a window that the clock has been moved to.
    pub fn latest_quarter(&self) -> u64 {
        self.latest
    }

    /// Every set held, expired or not, for operations of their own such as removing a key.
    pub fn generations_mut(&mut self) -> impl Iterator<Item = &mut S> {
        self.generations.iter_mut().map(|generation| &mut generation.keys)
    }

    /// Adds the key unless it is remembered at `now`, and says whether it was new.
    pub fn insert(&mut self, key: impl AsKey, now: Duration) -> Result<bool> {
        self.advance(now);
        if self.closed().any(|old| old.may_contain(&key)) {
            return Ok(false);
        }
        self.current()?.try_insert(key)
    }

    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(
        &mut self,
        keys: &[K],
        new: &mut [bool],
        now: Duration,
    ) -> Result<(), Stopped> {
        check_lengths(keys, new);
        self.advance(now);
        if self.closed().next().is_none() {
            let current = self.current().map_err(|cause| Stopped { done: 0, cause })?;
            return current.try_insert_many(keys, new);
        }
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            let (rows, unseen) = sift(self.closed(), keys);
            new.fill(false);
            if unseen.is_empty() {
                continue;
            }
            let verdicts = &mut [false; BLOCK][..unseen.len()];
            let outcome = match self.current() {
                Ok(current) => current.try_insert_many(&unseen, verdicts),
                Err(cause) => Err(Stopped { done: 0, cause }),
            };
            rows.iter().zip(verdicts).for_each(|(&row, verdict)| new[row] = *verdict);
            outcome.map_err(|stop| Stopped { done: block * BLOCK + rows[stop.done], ..stop })?;
        }
        Ok(())
    }

    /// Whether the key is remembered at `now`. For an exact set the answer is certain.
    pub fn may_contain(&self, key: impl AsKey, now: Duration) -> bool {
        self.generations(now).any(|keys| keys.may_contain(&key))
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool], now: Duration) {
        check_lengths(keys, found);
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            found.fill(true);
            sift(self.generations(now), keys).0.into_iter().for_each(|row| found[row] = false);
        }
    }

    /// How many keys are remembered at `now`.
    pub fn len(&self, now: Duration) -> u64 {
        self.generations(now).fold(0, |sum, keys| sum.saturating_add(keys.len()))
    }

    /// The window's length.
    pub fn span(&self) -> Duration {
        self.span
    }

    /// The bytes of all generations.
    pub fn memory_bytes(&self) -> usize {
        self.generations.iter().map(|generation| generation.keys.memory_bytes()).sum()
    }

    /// Forgets every key.
    pub fn clear(&mut self) {
        self.generations.truncate(1);
        self.generations[0].keys.clear();
    }

    /// A window with the same clock, whose generations `copy` makes from these.
    pub fn try_clone_with(&self, copy: impl Fn(&S) -> Result<S>) -> Result<Self> {
        let copies = self
            .generations
            .iter()
            .map(|old| Ok(Generation { slice: old.slice, keys: copy(&old.keys)? }));
        Ok(Self { generations: copies.collect::<Result<_>>()?, ..*self })
    }
}

/// The keys that are in none of `sets`, with their rows.
fn sift<'a, 'k, S: Seen + 'a, K: AsKey>(
    sets: impl Iterator<Item = &'a S>,
    keys: &'k [K],
) -> (Vec<usize>, Vec<&'k K>) {
    let (mut rows, mut left): (Vec<_>, Vec<_>) = keys.iter().enumerate().unzip();
    for set in sets {
        let found = &mut [false; BLOCK][..left.len()];
        set.may_contain_many(&left, found);
        let mut kept = 0;
        for (at, found) in found.iter().enumerate() {
            (rows[kept], left[kept]) = (rows[at], left[at]);
            kept += usize::from(!found);
        }
        rows.truncate(kept);
        left.truncate(kept);
    }
    (rows, left)
}
