//! An exact set of 64-bit integers.
//!
//! The integers are cut into ranges, the *leaves*, and each is a bitmap or a compact table,
//! as their density calls for. A set starts as one table. A table that must grow first looks at a
//! sample of its keys, and gives dense stretches a leaf of their own; a large one is cut up.

mod algebra;
mod batch;
mod bucket;
mod burst;
mod cuts;
mod directory;
mod encode;
mod iter;
mod leaf;
mod mixer;
mod outline;
mod resize;
mod table;

use directory::Directory;
pub use iter::IntIter;
use leaf::Leaf;
use mixer::Mixer;

use crate::cpu::Cpu;
use crate::exact::{exact_set_basics, granted, in_blocks};
use crate::memory::{List, list, list_bytes, reserve};
use crate::{Memory, Result};

/// An exact set of `u64`: one bit a number where keys are dense, and 5 to 16 bytes a key where
/// they are sparse, with no hint needed.
///
/// ```
/// let mut phones = seenit::IntSet::new();
/// assert!(phones.insert(13_800_138_000));
/// assert!(!phones.insert(13_800_138_000));
/// assert!(phones.memory_bytes() < 500);
///
/// let mut new = [false; 3];
/// phones.insert_many(&[7, 8, 7], &mut new);
/// assert_eq!(new, [true, true, false]);
/// ```
pub struct IntSet {
    /// None at first; then ranges that cover all of `u64`, rising.
    leaves: List<Leaf>,
    directory: Directory,
    mixer: Mixer,
    len: u64,
    memory: Memory,
}

impl IntSet {
    /// An empty set in a host's memory, whose layout `seed` decides.
    ///
    /// Answers never depend on the seed. Keep it from whoever chooses the keys.
    pub fn with_seed_in(seed: u64, memory: &Memory) -> Self {
        let (leaves, directory) = (list(memory), Directory::new(memory));
        Self { leaves, directory, mixer: Mixer::new(seed), len: 0, memory: memory.clone() }
    }

    /// The memory that the set lives in.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// How many keys the set holds.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The bytes that the set has taken from its memory.
    pub fn memory_bytes(&self) -> usize {
        let keys: usize = self.leaves.iter().map(|leaf| leaf.lines.bytes()).sum();
        keys + list_bytes(&self.leaves) + self.directory.memory_bytes()
    }

    /// Adds a key, and says whether it was new.
    ///
    /// # Panics
    ///
    /// If the set's memory has no room. [`try_insert`](Self::try_insert) returns that as an error.
    pub fn insert(&mut self, key: u64) -> bool {
        granted(self.try_insert(key))
    }

    /// Adds a key, and says whether it was new.
    ///
    /// # Errors
    ///
    /// If the key is new and the set's memory has no room for it.
    pub fn try_insert(&mut self, key: u64) -> Result<bool> {
        Cpu::best().run(
            #[inline(always)]
            |cpu| self.insert_with(cpu, key),
        )
    }

    #[inline(always)]
    fn insert_with(&mut self, cpu: Cpu, key: u64) -> Result<bool> {
        loop {
            let index = self.directory.find(key);
            if let Some(leaf) = self.leaves.get_mut(index) {
                let place = leaf.place(&self.mixer, key);
                let glance = leaf.glance_and_add(cpu, None, place);
                let new =
                    if glance.settled { Some(!glance.found) } else { leaf.overflow(cpu, place) };
                if let Some(new) = new {
                    self.len += u64::from(new);
                    return Ok(new);
                }
            }
            self.grow(index)?;
        }
    }

    /// Adds the keys in order, and sets `new[i]` to whether `keys[i]` was new.
    /// On a large set this is several times faster than a loop over [`insert`](Self::insert).
    ///
    /// # Panics
    ///
    /// If the slices differ in length, or the set's memory has no room.
    pub fn insert_many(&mut self, keys: &[u64], new: &mut [bool]) {
        granted(self.try_insert_many(keys, new));
    }

    /// Whether the set holds a key.
    pub fn contains(&self, key: u64) -> bool {
        self.leaves.get(self.directory.find(key)).is_some_and(|leaf| {
            Cpu::best().run(
                #[inline(always)]
                |cpu| leaf.contains(cpu, leaf.place(&self.mixer, key)),
            )
        })
    }

    /// Removes a key, and says whether it was there.
    pub fn remove(&mut self, key: u64) -> bool {
        Cpu::best().run(
            #[inline(always)]
            |cpu| self.remove_with(cpu, key),
        )
    }

    #[inline(always)]
    fn remove_with(&mut self, cpu: Cpu, key: u64) -> bool {
        let index = self.directory.find(key);
        let Some(leaf) = self.leaves.get_mut(index) else { return false };
        let removed = leaf.remove(cpu, leaf.place(&self.mixer, key));
        self.len -= u64::from(removed);
        if leaf.is_mostly_empty() && removed {
            self.shrink(index);
        }
        removed
    }

    /// Removes every key, and gives the memory back.
    pub fn clear(&mut self) {
        *self = self.emptied();
    }

    /// A copy in the same memory.
    ///
    /// # Errors
    ///
    /// If that memory has no room.
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = self.emptied();
        reserve(&mut copy.leaves, self.leaves.len())?;
        copy.directory.reserve(self.leaves.len())?;
        for leaf in &self.leaves {
            copy.leaves.push(leaf.try_clone()?);
        }
        copy.directory.index(&copy.leaves);
        copy.len = self.len;
        Ok(copy)
    }

    pub(crate) fn emptied(&self) -> Self {
        Self { mixer: self.mixer, ..Self::with_seed_in(0, &self.memory) }
    }
}

exact_set_basics!(IntSet);

impl Extend<u64> for IntSet {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, keys: I) {
        granted(in_blocks(keys, |keys, new| self.try_insert_many(keys, new)));
    }
}

impl<'a> Extend<&'a u64> for IntSet {
    fn extend<I: IntoIterator<Item = &'a u64>>(&mut self, keys: I) {
        self.extend(keys.into_iter().copied());
    }
}
