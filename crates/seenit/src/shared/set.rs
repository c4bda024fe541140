//! The exact set that threads share.

use std::fmt;

use super::{BLOCK, Locked, MOST_PARTS, Refusals, Refused};
use crate::exact::{granted, in_blocks};
use crate::filter::batch::check_lengths;
use crate::{AsKey, KeySet, Memory, Result, Splitter};

/// An exact set of any keys that threads share. It is as compact as a [`KeySet`].
///
/// ```
/// let seen = seenit::SharedSet::new();
/// let winners = std::thread::scope(|scope| {
///     let racers = [(); 4].map(|()| scope.spawn(|| seen.insert("order 7")));
///     racers.map(|racer| racer.join().unwrap())
/// });
/// assert_eq!(winners.iter().filter(|&&won| won).count(), 1);
/// ```
pub struct SharedSet {
    parts: Locked<KeySet>,
    splitter: Splitter,
    memory: Memory,
}

impl SharedSet {
    /// An empty set.
    pub fn new() -> Self {
        Self::new_in(&Memory::default())
    }

    /// An empty set in a host's memory.
    pub fn new_in(memory: &Memory) -> Self {
        let splitter = Splitter::new(MOST_PARTS.ilog2());
        let parts = (0..MOST_PARTS).map(|_| splitter.new_part(memory)).collect();
        Self { parts, splitter, memory: memory.clone() }
    }

    /// Adds a key, and says whether it was new. Of threads that race, exactly one is told so.
    ///
    /// # Panics
    ///
    /// If the set's memory has no room. [`try_insert`](Self::try_insert) returns that as an error.
    pub fn insert(&self, key: impl AsKey) -> bool {
        granted(self.try_insert(key))
    }

    /// Like [`insert`](Self::insert), but fails if the key is new and memory has no room for it.
    pub fn try_insert(&self, key: impl AsKey) -> Result<bool> {
        key.with_key(|key| {
            let (part, held) = self.splitter.split(key);
            self.parts.write(part).try_insert(held)
        })
    }

    /// Adds the keys, and sets `new[i]` to whether `keys[i]` was new.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn try_insert_many<K: AsKey>(&self, keys: &[K], new: &mut [bool]) -> Result<(), Refused> {
        check_lengths(keys, new);
        let (mut hands, mut refusals) = (Vec::new(), Refusals::default());
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            self.splitter.deal(keys, &mut hands);
            self.parts.write_each(
                |part| !hands[part].is_empty(),
                |part, set| {
                    if let Err(stop) = set.try_insert_hand(&hands[part], keys, new) {
                        let in_part = |&row: &usize| {
                            keys[row].with_key(|key| self.splitter.split(key).0) == part
                        };
                        let rows = (stop.done..keys.len()).filter(in_part);
                        refusals.note(stop.cause, rows.map(|row| block * BLOCK + row));
                    }
                },
            );
        }
        refusals.report(new)
    }

    /// Whether the set holds a key.
    pub fn contains(&self, key: impl AsKey) -> bool {
        key.with_key(|key| {
            let (part, held) = self.splitter.split(key);
            self.parts.read(part).contains(held)
        })
    }

    /// Sets `found[i]` to whether the set holds `keys[i]`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn contains_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        let mut hands = Vec::new();
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            self.splitter.deal(keys, &mut hands);
            for (part, hand) in hands.iter().enumerate().filter(|(_, hand)| !hand.is_empty()) {
                self.parts.read(part).contains_hand(hand, keys, found);
            }
        }
    }

    /// Removes a key, and says whether it was there.
    pub fn remove(&self, key: impl AsKey) -> bool {
        key.with_key(|key| {
            let (part, held) = self.splitter.split(key);
            self.parts.write(part).remove(held)
        })
    }

    /// How many keys the set holds.
    pub fn len(&self) -> u64 {
        self.parts.len()
    }

    /// Whether the set holds no key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the set has taken from its memory.
    pub fn memory_bytes(&self) -> usize {
        self.parts.memory_bytes()
    }

    /// Removes every key.
    pub fn clear(&self) {
        self.parts.clear();
    }

    /// A plain copy, to list, combine or store. It has every key that was there throughout the call.
    pub fn to_set(&self) -> Result<KeySet> {
        let mut copy = KeySet::new_in(&self.memory);
        for (part, set) in self.parts.each().enumerate() {
            let keys = set.iter().map(|held| self.splitter.join(part, held));
            in_blocks(keys, |keys, new| copy.try_insert_many(keys, new))?;
        }
        Ok(copy)
    }
}

impl Default for SharedSet {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SharedSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSet").field("len", &self.len()).finish_non_exhaustive()
    }
}
