//! A small hash map from words to words, in the host's memory.

use bytemuck::{Pod, Zeroable};

use super::hash::{mix, reduce};
use crate::bits::ones;
use crate::memory::Buffer;
use crate::{Memory, Result};

/// An entry, or a gap if `value` is 0.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slot {
    pub(crate) key: u64,
    pub(crate) value: u64,
}

/// Linear probing, at most half full. A missing key has the value 0.
/// The same operations always leave the same slots, so the table can be stored as it is.
#[derive(Debug)]
pub(crate) struct WordMap {
    pub(crate) slots: Buffer<Slot>,
    len: usize,
}

impl WordMap {
    pub(crate) fn new(memory: &Memory) -> Self {
        Self::unfilled(Buffer::empty(memory))
    }

    /// A map whose slots are yet to be loaded and then checked by [`recount`](Self::recount).
    pub(crate) fn unfilled(slots: Buffer<Slot>) -> Self {
        Self { slots, len: 0 }
    }

    /// Counts loaded slots, and says whether they are few enough for every search to end.
    pub(crate) fn recount(&mut self) -> bool {
        self.len = self.entries().count();
        self.len <= self.slots.len() / 2
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(Self { slots: self.slots.try_clone()?, len: self.len })
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.value != 0)
    }

    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        reduce(mix(key), self.slots.len())
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// The key's slot, or the gap where it would go.
    #[inline(always)]
    fn find(&self, key: u64) -> usize {
        let mut at = self.home(key);
        while (self.slots[at].key != key) & (self.slots[at].value != 0) {
            at = self.after(at);
        }
        at
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: u64) -> u64 {
        if self.len == 0 { 0 } else { self.slots[self.find(key)].value }
    }

    /// Where a search for `key` starts, for prefetching.
    #[inline(always)]
    pub(crate) fn home_pointer(&self, key: u64) -> *const Slot {
        self.slots.as_ptr().wrapping_add(self.home(key))
    }

    /// Adds 1 to the key's value, and says whether it was missing. Only such a key can fail.
    #[inline(always)]
    pub(crate) fn count(&mut self, key: u64) -> Result<bool> {
        if self.len >= self.slots.len() / 2 && self.get(key) == 0 {
            self.reserve(self.len + 1)?;
        }
        let at = self.find(key);
        let value = self.slots[at].value;
        self.slots[at] = Slot { key, value: value + 1 };
        self.len += usize::from(value == 0);
        Ok(value == 0)
    }

    /// Adds 1 to the key's value, unless it is missing. Says which.
    #[inline(always)]
    pub(crate) fn raise(&mut self, key: u64) -> bool {
        self.len > 0 && {
            let at = self.find(key);
            let value = &mut self.slots[at].value;
            *value += u64::from(*value != 0);
            *value != 0
        }
    }

    /// Makes room for `len` entries in all.
    pub(crate) fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.slots.len() / 2 {
            let slots = len.saturating_mul(2).max(self.slots.len() * 2).max(4);
            let mut larger = Self::unfilled(Buffer::zeroed(slots, self.slots.memory())?);
            // Listing the entries first spares a branch on each slot, half of which are gaps.
            for slots in self.slots.chunks(64) {
                let used =
                    slots.iter().rev().fold(0, |used, slot| used << 1 | u64::from(slot.value != 0));
                for slot in ones(used).map(|at| slots[at]) {
                    let at = larger.find(slot.key);
                    larger.slots[at] = slot;
                }
            }
            self.slots = larger.slots;
        }
        Ok(())
    }

    /// Sets a value other than 0. Only a new key can fail.
    pub(crate) fn set(&mut self, key: u64, value: u64) -> Result<()> {
        if self.get(key) == 0 {
            self.reserve(self.len + 1)?;
            self.len += 1;
        }
        let at = self.find(key);
        self.slots[at] = Slot { key, value };
        Ok(())
    }

    pub(crate) fn remove(&mut self, key: u64) {
        if self.get(key) == 0 {
            return;
        }
        let mut gap = self.find(key);
        let mut at = self.after(gap);
        // Later entries of the run move back, unless that would put them before their home.
        while self.slots[at].value != 0 {
            let behind =
                |place: usize| if place <= at { at - place } else { at + self.slots.len() - place };
            if behind(self.home(self.slots[at].key)) >= behind(gap) {
                self.slots[gap] = self.slots[at];
                gap = at;
            }
            at = self.after(at);
        }
        self.slots[gap] = Slot::zeroed();
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn behaves_as_an_array() {
        let mut random = SmallRng::seed_from_u64(1);
        let (mut map, mut model) = (WordMap::new(&Memory::default()), [0; 100]);
        for _ in 0..5000 {
            let (key, value) = (random.random_range(0..100), random.random_range(0..3));
            model[key as usize] = value;
            if value == 0 {
                map.remove(key)
            } else {
                map.set(key, value).unwrap()
            }
            assert!((0..100).all(|key| map.get(key) == model[key as usize]));
        }
    }
}
