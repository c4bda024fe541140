//! An exact set of any keys.

mod arena;
mod batch;
mod encode;
mod picks;
mod select;
mod shard;
mod splitter;
mod text_set;

use std::iter::FusedIterator;

use arena::Entries;
pub use splitter::{Hand, Splitter};
use text_set::{TextHasher, TextSet};

use crate::cpu::Cpu;
use crate::exact::{exact_set_basics, granted, in_blocks};
use crate::{AsKey, IntIter, IntSet, Key, Memory, Result};

/// Scan cursors from here up are places among the text keys. Those below are integers over 512.
const TEXT_CURSORS: u64 = 1 << 55;

/// An exact set of strings, bytes and integers.
///
/// Plain decimals are held in an [`IntSet`]. Any other key is stored whole and compared whole,
/// for its length plus 13 to 25 bytes, and 8 more from 127 bytes on.
///
/// ```
/// let mut seen = seenit::KeySet::new();
/// assert!(seen.insert("https://example.com/"));
/// assert!(seen.insert(7));
/// assert!(!seen.insert("7"));
/// assert!(seen.insert("007"));
/// assert_eq!(seen.len(), 3);
/// ```
pub struct KeySet {
    ints: IntSet,
    texts: TextSet,
    seed: u64,
}

impl KeySet {
    /// An empty set in a host's memory, whose layout `seed` decides.
    ///
    /// Answers never depend on the seed. Keep it from whoever chooses the keys.
    pub fn with_seed_in(seed: u64, memory: &Memory) -> Self {
        Self {
            ints: IntSet::with_seed_in(seed, memory),
            texts: TextSet::new(TextHasher::new(seed), memory),
            seed,
        }
    }

    /// The seed that decides the layout, and so the meaning of a [`scan`](Self::scan) cursor.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How many keys the set holds.
    pub fn len(&self) -> u64 {
        self.ints.len() + self.texts.len
    }

    /// The keys that are plain decimals.
    pub fn ints(&self) -> &IntSet {
        &self.ints
    }

    /// The bytes that the set has taken from its memory.
    pub fn memory_bytes(&self) -> usize {
        self.ints.memory_bytes() + self.texts.memory_bytes()
    }

    /// Adds a key, and says whether it was new.
    ///
    /// # Panics
    ///
    /// If the set's memory has no room. [`try_insert`](Self::try_insert) returns that as an error.
    pub fn insert(&mut self, key: impl AsKey) -> bool {
        granted(self.try_insert(key))
    }

    /// Adds a key, and says whether it was new.
    ///
    /// # Errors
    ///
    /// If the key is new and the set's memory has no room for it.
    pub fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
        key.with_key(|key| match key {
            Key::Int(int) => self.ints.try_insert(int),
            Key::Bytes(text) => Cpu::best().run(
                #[inline(always)]
                |cpu| self.texts.insert(cpu, self.texts.hasher.hash(text), text),
            ),
        })
    }

    /// Whether the set holds a key.
    pub fn contains(&self, key: impl AsKey) -> bool {
        key.with_key(|key| match key {
            Key::Int(int) => self.ints.contains(int),
            Key::Bytes(text) => Cpu::best().run(
                #[inline(always)]
                |cpu| self.texts.contains(cpu, self.texts.hasher.hash(text), text),
            ),
        })
    }

    /// Removes a key, and says whether it was there.
    pub fn remove(&mut self, key: impl AsKey) -> bool {
        key.with_key(|key| match key {
            Key::Int(int) => self.ints.remove(int),
            Key::Bytes(text) => Cpu::best().run(
                #[inline(always)]
                |cpu| self.texts.remove(cpu, self.texts.hasher.hash(text), text),
            ),
        })
    }

    /// Removes every key, and gives the memory back.
    pub fn clear(&mut self) {
        *self = Self::with_seed_in(self.seed, self.texts.memory());
    }

    /// A copy in the same memory.
    ///
    /// # Errors
    ///
    /// If that memory has no room.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { ints: self.ints.try_clone()?, texts: self.texts.try_clone()?, seed: self.seed })
    }

    /// The keys: the integers, rising, and then the others in no promised order.
    pub fn iter(&self) -> KeyIter<'_> {
        KeyIter {
            ints: self.ints.iter(),
            texts: self.texts.entries(),
            texts_left: self.texts.len as usize,
        }
    }

    /// Visits some keys, about `count` as a rule and possibly none, and returns the next cursor.
    ///
    /// Start with cursor 0 and go on until 0 comes back. The set may change between calls: a key
    /// that is there throughout is visited exactly once. Cursors are below 2^56.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(Key<'_>)) -> u64 {
        if cursor < TEXT_CURSORS && !self.ints.is_empty() {
            let mut ints = Vec::new();
            let next = self.ints.scan(cursor << 9, count, &mut ints);
            ints.into_iter().map(Key::Int).for_each(&mut visit);
            return next
                .map_or(if self.texts.len == 0 { 0 } else { TEXT_CURSORS }, |next| next >> 9);
        }
        let position = cursor.saturating_sub(TEXT_CURSORS);
        self.texts
            .scan(position, count, |text| visit(Key::Bytes(text)))
            .map_or(0, |next| TEXT_CURSORS + next)
    }

    /// Adds every key of `other`.
    ///
    /// # Errors
    ///
    /// If memory runs out. The set then has its own keys and some of `other`'s.
    pub fn add_all(&mut self, other: &Self) -> Result<()> {
        self.ints.add_all(&other.ints)?;
        Ok(in_blocks(other.texts.iter(), |keys, new| self.try_insert_many(keys, new))?)
    }

    /// Whether `other` holds every key of this set.
    pub fn is_subset(&self, other: &Self) -> bool {
        let all_found = |keys: &[&[u8]], found: &mut [bool]| {
            other.contains_many(keys, found);
            if found.contains(&false) { Err(()) } else { Ok(()) }
        };
        self.texts.len <= other.texts.len
            && self.ints.is_subset(&other.ints)
            && in_blocks(self.texts.iter_unshared(&other.texts), all_found).is_ok()
    }

    /// The keys in both sets, in this set's memory.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn intersection(&self, other: &Self) -> Result<Self> {
        let (small, large) =
            if self.texts.len <= other.texts.len { (self, other) } else { (other, self) };
        self.with_ints(self.ints.intersection(&other.ints)?).with_texts(small, large, true)
    }

    /// The keys that are not in `other`, in this set's memory.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn difference(&self, other: &Self) -> Result<Self> {
        self.with_ints(self.ints.difference(&other.ints)?).with_texts(self, other, false)
    }

    fn with_ints(&self, ints: IntSet) -> Self {
        Self { ints, ..Self::with_seed_in(self.seed, self.texts.memory()) }
    }

    /// Adds the text keys of `from` whose presence in `sieve` is `wanted`.
    fn with_texts(mut self, from: &Self, sieve: &Self, wanted: bool) -> Result<Self> {
        in_blocks(from.texts.iter(), |keys, verdicts| {
            sieve.contains_many(keys, verdicts);
            let kept = keys.iter().zip(&*verdicts).filter(|&(_, &found)| found == wanted);
            let kept: Vec<&[u8]> = kept.map(|(&key, _)| key).collect();
            self.try_insert_many(&kept, &mut verdicts[..kept.len()])
        })?;
        Ok(self)
    }
}

exact_set_basics!(KeySet);

impl<K: AsKey> Extend<K> for KeySet {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        granted(in_blocks(keys, |keys, new| self.try_insert_many(keys, new)));
    }
}

/// The keys of a [`KeySet`].
#[derive(Clone)]
pub struct KeyIter<'a> {
    ints: IntIter<'a>,
    texts: Entries<'a>,
    texts_left: usize,
}

impl<'a> Iterator for KeyIter<'a> {
    type Item = Key<'a>;

    #[inline]
    fn next(&mut self) -> Option<Key<'a>> {
        self.ints.next().map(Key::Int).or_else(|| {
            self.texts_left = self.texts_left.checked_sub(1)?;
            self.texts.next().map(|entry| Key::Bytes(entry.text))
        })
    }

    #[inline]
    fn fold<B, F: FnMut(B, Key<'a>) -> B>(self, first: B, add: F) -> B {
        let texts = self.texts.map(|entry| Key::Bytes(entry.text));
        self.ints.map(Key::Int).chain(texts).fold(first, add)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.ints.len() + self.texts_left;
        (left, Some(left))
    }
}

impl ExactSizeIterator for KeyIter<'_> {}
impl FusedIterator for KeyIter<'_> {}

impl<'a> IntoIterator for &'a KeySet {
    type Item = Key<'a>;
    type IntoIter = KeyIter<'a>;

    fn into_iter(self) -> KeyIter<'a> {
        self.iter()
    }
}
