//! Cuckoo filters, fixed and growing.

mod batch;
mod bucket;
mod encode;
mod geometry;
mod pass;
mod sizing;
mod table;

use std::{fmt, iter, mem};

use crate::cpu::Cpu;
use crate::filter::hash::Hasher;
use crate::filter::word_map::WordMap;
use crate::{AsKey, Error, FilterSpec, Memory, Result};
use geometry::Class;
use sizing::Shape;
use table::{Present, Table};

/// A cuckoo filter: like a Bloom filter, but keys can be counted and removed.
///
/// Each [`add`](Self::add) stores a copy of the key and each [`remove`](Self::remove) takes one
/// away. Remove only copies that you added: removing a false positive takes another key's copy.
/// Many copies of one key cost no more memory than three.
///
/// ```
/// let mut sessions = seenit::Cuckoo::growing(1e-4)?;
/// sessions.add("user:7")?;
/// sessions.add("user:7")?;
/// assert_eq!(sessions.count("user:7"), 2);
/// assert!(sessions.remove("user:7") && sessions.remove("user:7"));
/// assert!(!sessions.may_contain("user:7"));
/// # Ok::<(), seenit::Error>(())
/// ```
pub struct Cuckoo {
    newest: Table,
    /// Oldest first.
    older: Vec<Table>,
    /// The copies held.
    len: u64,
    hasher: Hasher,
    spec: FilterSpec,
}

impl Cuckoo {
    /// A fixed filter for `capacity` keys, with false positives at `rate` or less.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::fixed(capacity, rate), &Memory::default())
    }

    /// A filter for any number of keys, with false positives at `rate` or less.
    pub fn growing(rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::growing(rate), &Memory::default())
    }

    /// A filter with every setting given, in the host's memory.
    /// Growth is rounded up to a power of two, and is at least 2.
    pub fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self> {
        spec.check()?;
        Ok(Self::from_tables(spec, Vec::new(), Table::new(Shape::first(&spec)?, memory)?))
    }

    fn from_tables(spec: FilterSpec, older: Vec<Table>, newest: Table) -> Self {
        Self { newest, older, len: 0, hasher: Hasher::new(spec.seed), spec }
    }

    /// The bytes of the tables that a filter of this `spec` has once it holds `keys` keys.
    pub fn bytes_for(spec: FilterSpec, keys: u64) -> Result<u64> {
        spec.check()?;
        let (mut shape, mut held, mut bytes) = (Shape::first(&spec)?, 0, 0);
        for index in 1.. {
            bytes += shape.bytes().next_multiple_of(crate::memory::LINE as u64);
            held += shape.capacity;
            if held >= keys {
                break;
            }
            shape = shape.next(&spec, index)?;
        }
        Ok(bytes)
    }

    /// Stores one more copy of the key.
    ///
    /// Fails, changing nothing, if the filter is full or can't grow.
    #[inline]
    pub fn add(&mut self, key: impl AsKey) -> Result<()> {
        self.add_hash(self.hasher.hash(&key), Present::AddCopy).map(drop)
    }

    /// Adds the key unless it tests present, and says whether it did.
    /// Remove a key only as often as this returned `true` for it.
    #[inline]
    pub fn insert(&mut self, key: impl AsKey) -> Result<bool> {
        self.add_hash(self.hasher.hash(&key), Present::Skip)
    }

    #[inline]
    fn add_hash(&mut self, hash: u64, present: Present) -> Result<bool> {
        let verdict = Cpu::best().run(
            #[inline(always)]
            |_| {
                let class = self.newest.shape.class(hash);
                if present == Present::Skip && self.older_contain(class) {
                    return Some(false);
                }
                self.newest.add_one_quickly(class, present)
            },
        );
        let added = verdict.map_or_else(|| self.add_anywhere(hash).map(|()| true), Ok)?;
        self.len = self.len.saturating_add(added.into());
        Ok(added)
    }

    /// Makes room in the newest table, or uses what removals left in older ones, or else grows.
    fn add_anywhere(&mut self, hash: u64) -> Result<()> {
        for table in iter::once(&mut self.newest).chain(self.older.iter_mut().rev()) {
            if table.add_slowly(table.shape.class(hash))? {
                return Ok(());
            }
        }
        let mut table =
            Table::new(self.newest.shape.next(&self.spec, self.layers())?, self.memory())?;
        if !table.add_slowly(table.shape.class(hash))? {
            return Err(Error::Full { capacity: self.capacity() });
        }
        self.older.push(mem::replace(&mut self.newest, table));
        Ok(())
    }

    /// Whether the key tests present. `false` is certain; `true` is wrong at the filter's rate.
    #[inline]
    pub fn may_contain(&self, key: impl AsKey) -> bool {
        self.contains_hash(self.hasher.hash(&key))
    }

    #[inline]
    fn contains_hash(&self, hash: u64) -> bool {
        Cpu::best().run(
            #[inline(always)]
            move |_| {
                let class = self.newest.shape.class(hash);
                self.newest.contains(class) | self.older_contain(class)
            },
        )
    }

    /// Asks every older table about a class of the newest, so that their cache misses overlap.
    #[inline(always)]
    fn older_contain(&self, class: Class) -> bool {
        let mut found = false;
        for table in self.older.iter().rev() {
            found |= table.contains(table.shape.class_from(&self.newest.shape, class));
        }
        found
    }

    /// How many copies of the key are held. It is too high at the filter's rate, and never too low.
    pub fn count(&self, key: impl AsKey) -> u64 {
        let (hash, newest) = (self.hasher.hash(&key), &self.newest.shape);
        Cpu::best().run(
            #[inline(always)]
            move |_| {
                let class = newest.class(hash);
                let mut count = self.newest.count(class);
                for table in self.older.iter().rev() {
                    count =
                        count.saturating_add(table.count(table.shape.class_from(newest, class)));
                }
                count
            },
        )
    }

    /// Removes one copy of the key, and says whether there was one.
    pub fn remove(&mut self, key: impl AsKey) -> bool {
        let (hash, newest) = (self.hasher.hash(&key), self.newest.shape);
        let removed = Cpu::best().run(
            #[inline(always)]
            |_| {
                let class = newest.class(hash);
                // Newest first, or another key could be lost: see `geometry`.
                for table in iter::once(&mut self.newest).chain(self.older.iter_mut().rev()) {
                    if table.remove(table.shape.class_from(&newest, class)) {
                        return true;
                    }
                }
                false
            },
        );
        self.len = self.len.saturating_sub(removed.into());
        removed
    }

    /// Gives back the newest layers, as far as removals have emptied them.
    pub fn shrink_to_fit(&mut self) {
        while self.newest.used == 0
            && let Some(table) = self.older.pop()
        {
            self.newest = table;
        }
    }

    /// Forgets every key, and gives back the layers added by growth.
    pub fn clear(&mut self) {
        if let Some(first) = mem::take(&mut self.older).into_iter().next() {
            self.newest = first;
        }
        self.newest.bytes.fill(0);
        self.newest.extra_copies = WordMap::new(self.memory());
        (self.newest.used, self.len) = (0, 0);
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        let older = self.older.iter().map(Table::try_clone).collect::<Result<_>>()?;
        Ok(Self { newest: self.newest.try_clone()?, older, ..*self })
    }

    /// The copies held: adds less removals.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether no key is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The chance of a false positive now, at most.
    pub fn current_rate(&self) -> f64 {
        self.tables().map(|table| table.shape.rate(table.used)).sum()
    }

    /// How many keys fit before the filter is full or grows again.
    /// A key's second copy counts against this, and its later ones don't.
    pub fn capacity(&self) -> u64 {
        self.tables().map(|table| table.shape.capacity).sum()
    }

    /// The number of layers: 1 until the filter grows.
    pub fn layers(&self) -> usize {
        self.older.len() + 1
    }

    /// The number of four-slot buckets in the first layer.
    pub fn first_buckets(&self) -> u64 {
        self.newest.shape.first_buckets
    }

    /// The settings that the filter was made with.
    pub fn spec(&self) -> FilterSpec {
        self.spec
    }

    /// The bytes of the filter's tables.
    pub fn memory_bytes(&self) -> usize {
        self.tables().map(|table| table.bytes.bytes() + table.extra_copies.slots.bytes()).sum()
    }

    /// The memory that the filter lives in.
    pub fn memory(&self) -> &Memory {
        self.newest.bytes.memory()
    }

    fn tables(&self) -> impl DoubleEndedIterator<Item = &Table> {
        self.older.iter().chain(iter::once(&self.newest))
    }
}

/// Panics if memory is refused; [`Cuckoo::try_clone`] doesn't.
impl Clone for Cuckoo {
    fn clone(&self) -> Self {
        self.try_clone().expect("no memory for a copy of the filter")
    }
}

impl fmt::Debug for Cuckoo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cuckoo")
            .field("spec", &self.spec)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
