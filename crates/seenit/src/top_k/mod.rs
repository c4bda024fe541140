//! The most frequent keys of a stream, in fixed memory.

mod encode;
mod list;
mod sketch;

use std::cmp::Reverse;
use std::fmt;

use crate::cpu::Cpu;
use crate::filter::batch::{ByHash, Pass};
use crate::filter::hash::Hasher;
use crate::memory::Buffer;
use crate::{AsKey, Error, Key, Memory, Result, Stopped};
use list::{Entry, List};
use sketch::{CELLS, Sketch};

/// The settings of a [`TopK`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopKSpec {
    /// How many keys are listed, at least 1.
    pub k: u32,
    /// The counters for unlisted keys, of 8 bytes each. More give better estimates.
    /// In other HeavyKeepers this is width times depth.
    pub cells: u64,
    /// A rival wears a count of `n` down with chance `decay^n`. Above 0, and at most 1.
    pub decay: f64,
    /// Varies the hash.
    pub seed: u64,
}

impl TopKSpec {
    /// Settings that suit a list of `k` keys.
    pub fn new(k: u32) -> Self {
        Self { k, cells: (64 * u64::from(k)).max(1024), decay: 0.9, seed: 0 }
    }

    fn check(&self) -> Result<()> {
        if self.k == 0 || self.cells == 0 {
            return Err(Error::BadArgument("a top-k list needs at least 1 key and 1 cell"));
        }
        if !(self.decay > 0.0 && self.decay <= 1.0) {
            return Err(Error::BadArgument("the decay must be above 0 and at most 1"));
        }
        Ok(())
    }

    fn buckets(&self) -> u64 {
        self.cells.div_ceil(CELLS as u64)
    }
}

/// The `k` most frequent keys of a stream, by the HeavyKeeper method.
///
/// A key is counted exactly while it is listed. Before that its count is estimated, and can only
/// be low, bar a collision of 32-bit fingerprints. Equal states and equal input give equal results.
///
/// ```
/// let mut pages = seenit::TopK::new(2)?;
/// for page in ["/", "/about", "/", "/shop", "/shop", "/"] {
///     pages.add(page)?;
/// }
/// let leaders: Vec<_> = pages.list().iter().map(|(page, n)| format!("{page} {n}")).collect();
/// assert_eq!(leaders, ["/ 3", "/shop 2"]);
/// # Ok::<(), seenit::Error>(())
/// ```
pub struct TopK {
    list: List,
    sketch: Sketch,
    hasher: Hasher,
    spec: TopKSpec,
}

impl TopK {
    /// A list of the `k` most frequent keys, with the default settings.
    pub fn new(k: u32) -> Result<Self> {
        Self::from_spec(TopKSpec::new(k), &Memory::default())
    }

    /// A list with every setting given, in the host's memory.
    pub fn from_spec(spec: TopKSpec, memory: &Memory) -> Result<Self> {
        spec.check()?;
        let buckets =
            Buffer::zeroed(usize::try_from(spec.buckets()).unwrap_or(usize::MAX), memory)?;
        Ok(Self::from_sketch(spec, Sketch::new(buckets, spec.decay, 0)))
    }

    fn from_sketch(spec: TopKSpec, sketch: Sketch) -> Self {
        let list = List::new(spec.k as usize, sketch.buckets.memory());
        Self { list, sketch, hasher: Hasher::new(spec.seed), spec }
    }

    /// Counts the key once, and returns the key that it pushed off the list, if any.
    ///
    /// Fails, changing nothing, if there is no memory for the key's text.
    #[inline]
    pub fn add(&mut self, key: impl AsKey) -> Result<Option<Key<'_>>> {
        self.add_by(key, 1)
    }

    /// Like [`add`](Self::add), for `times` occurrences at once. An unlisted key's count stops at
    /// 2^32 - 1 between calls.
    #[inline]
    pub fn add_by(&mut self, key: impl AsKey, times: u64) -> Result<Option<Key<'_>>> {
        let hash = self.hasher.hash(&key);
        let expelled = Cpu::best().run(
            #[inline(always)]
            |cpu| self.add_hash(cpu, &key, hash, times),
        )?;
        Ok(expelled.map(|entry| Key::new(self.list.text(&entry))))
    }

    /// [`add`](Self::add) on each key in order. When one pushes a key off the list, `expelled` gets
    /// its index and that key.
    pub fn add_many<K: AsKey>(
        &mut self,
        keys: &[K],
        mut expelled: impl FnMut(usize, Key<'_>),
    ) -> Result<(), Stopped> {
        let (hasher, mut refusal) = (self.hasher, None);
        let done = Cpu::best().run(
            #[inline(always)]
            |cpu| {
                let mut pass = ByHash::new(
                    self,
                    #[inline(always)]
                    |top, hash| top.sketch.prefetch(hash),
                    #[inline(always)]
                    |top, index, hash| {
                        match top.add_hash(cpu, &keys[index], hash, 1) {
                            Ok(None) => {}
                            Ok(Some(entry)) => expelled(index, Key::new(top.list.text(&entry))),
                            Err(cause) => refusal = Some(cause),
                        }
                        refusal.is_none()
                    },
                );
                pass.run(
                    keys,
                    #[inline(always)]
                    |key| hasher.hash_word(key),
                )
            },
        );
        refusal.map_or(Ok(()), |cause| Err(Stopped { done, cause }))
    }

    #[inline(always)]
    fn add_hash(
        &mut self,
        cpu: Cpu,
        key: &impl AsKey,
        hash: u64,
        times: u64,
    ) -> Result<Option<Entry>> {
        if let Some(place) = self.list.place_of(hash) {
            self.list.raise(place, times);
            return Ok(None);
        }
        let before = self.sketch.snapshot(hash);
        let estimate =
            if times == 1 { self.sketch.add_one(cpu, hash) } else { self.sketch.add(hash, times) };
        if estimate < self.list.bar() {
            return Ok(None);
        }
        let admitted = key.with_key(|key| self.admit(key, hash, estimate));
        admitted.inspect_err(|_| self.sketch.roll_back(hash, before))
    }

    /// Lists the key if its estimate reaches the smallest count there.
    #[cold]
    fn admit(&mut self, key: Key<'_>, hash: u64, estimate: u64) -> Result<Option<Entry>> {
        self.list.settle();
        if estimate < self.list.bar() {
            return Ok(None);
        }
        let expelled = key.with_text(|text| self.list.admit(hash, estimate, text))?;
        self.sketch.forget(hash);
        if let Some(entry) = expelled {
            self.sketch.restore(entry.hash, entry.count);
        }
        Ok(expelled)
    }

    /// Whether the key is on the list.
    pub fn contains(&self, key: impl AsKey) -> bool {
        self.list.place_of(self.hasher.hash(&key)).is_some()
    }

    /// The key's estimated count, on the list or not.
    pub fn count(&self, key: impl AsKey) -> u64 {
        let hash = self.hasher.hash(&key);
        match self.list.place_of(hash) {
            Some(place) => self.list.entries()[place].count,
            None => self.sketch.count(hash),
        }
    }

    /// The listed keys and their counts, highest first. Equal counts are in the order of [`Key`].
    pub fn list(&self) -> Vec<(Key<'_>, u64)> {
        let entries = self.list.entries().iter();
        let mut list: Vec<_> =
            entries.map(|entry| (Key::new(self.list.text(entry)), entry.count)).collect();
        list.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        list
    }

    /// Forgets every count.
    pub fn clear(&mut self) {
        bytemuck::fill_zeroes(&mut self.sketch.buckets);
        self.sketch.draws = 0;
        self.list = List::new(self.spec.k as usize, self.sketch.buckets.memory());
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        let sketch =
            Sketch::new(self.sketch.buckets.try_clone()?, self.spec.decay, self.sketch.draws);
        Ok(Self { list: self.list.try_clone()?, sketch, ..*self })
    }

    /// The settings that the list was made with.
    pub fn spec(&self) -> TopKSpec {
        self.spec
    }

    /// The bytes of the sketch and the list.
    pub fn memory_bytes(&self) -> usize {
        self.sketch.buckets.bytes() + self.list.memory_bytes()
    }
}

/// Panics if memory is refused; [`TopK::try_clone`] doesn't.
impl Clone for TopK {
    fn clone(&self) -> Self {
        self.try_clone().expect("no memory for a copy of the list")
    }
}

impl fmt::Debug for TopK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopK").field("spec", &self.spec).finish_non_exhaustive()
    }
}
