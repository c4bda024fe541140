//! A bit for every `u64` index.

mod algebra;
mod batch;
mod iter;
mod pages;
mod ranges;
mod search;
#[cfg(test)]
mod tests;
mod traits;
mod words;

pub use iter::{IntoIter, Iter};
use pages::{ALL_PAGES, PAGE_BITS, PAGE_WORDS, Pages};

use crate::cpu::Cpu;
use crate::exact::granted;
use crate::{Memory, Result};

/// A set of `u64` indexes, held as one bit each: `java.util.BitSet` without the 2^31 limit.
///
/// Memory comes in pages of 64 KiB, each for 2^19 neighbouring indexes, and only where a bit was
/// set. The first page starts at 64 bytes. For scattered numbers, a set of integers is far smaller.
///
/// A method that may need memory panics when it is refused. Its `try_` twin returns an error and
/// leaves every bit as it was.
///
/// ```
/// use seenit::Bitmap;
///
/// let mut monday = Bitmap::from_iter([3, 5, 13_800_138_000]);
/// assert!(!monday.insert(5));
/// let mut tuesday = Bitmap::new();
/// tuesday.insert_range(4..10);
///
/// assert_eq!((&monday & &tuesday).count(), 1);
/// assert_eq!(monday.next_set(6), Some(13_800_138_000));
/// assert_eq!(tuesday.next_clear(4), Some(10));
/// ```
///
/// | `BitSet` | `Bitmap` |
/// | --- | --- |
/// | `get(i)`, `set(i)`, `clear(i)`, `flip(i)`, `set(i, on)` | [`contains`](Self::contains), [`insert`](Self::insert), [`remove`](Self::remove), [`flip`](Self::flip), [`set`](Self::set) |
/// | `get(a, b)`, `set(a, b)`, `clear(a, b)`, `flip(a, b)` | [`slice`](Self::slice), [`insert_range`](Self::insert_range), [`remove_range`](Self::remove_range), [`flip_range`](Self::flip_range) |
/// | `cardinality`, `isEmpty`, `length`, `size` | [`count`](Self::count), [`is_empty`](Self::is_empty), [`last`](Self::last) + 1, [`memory_bytes`](Self::memory_bytes) × 8 |
/// | `nextSetBit`, `nextClearBit` | [`next_set`](Self::next_set), [`next_clear`](Self::next_clear) |
/// | `previousSetBit`, `previousClearBit` | [`previous_set`](Self::previous_set), [`previous_clear`](Self::previous_clear) |
/// | `and`, `or`, `xor`, `andNot`, `intersects` | `&=`, `\|=`, `^=`, `-=`, [`intersects`](Self::intersects) |
/// | `stream`, `valueOf` | [`iter`](Self::iter), [`from_words`](Self::from_words), [`from_bytes`](Self::from_bytes) |
/// | `toLongArray`, `toByteArray` | [`to_words`](Self::to_words), [`to_bytes`](Self::to_bytes) |
pub struct Bitmap {
    pages: Pages,
}

/// The page of a bit, and its word there.
#[inline(always)]
fn locate(index: u64) -> (u64, usize) {
    (index / PAGE_BITS, (index / 64) as usize % PAGE_WORDS)
}

#[inline(always)]
fn bit(index: u64) -> u64 {
    1 << (index % 64)
}

impl Bitmap {
    /// An empty bitmap, which allocates nothing.
    pub fn new() -> Self {
        Self::new_in(&Memory::default())
    }

    /// An empty bitmap that takes its pages from `memory`. The list of pages, 0.05% of a dense
    /// bitmap and at most 256 KiB plus an eighth of a scattered one, is on the global heap.
    pub fn new_in(memory: &Memory) -> Self {
        Self { pages: Pages::new(memory) }
    }

    #[inline(always)]
    fn word(&self, index: u64) -> Option<&u64> {
        let (page, word) = locate(index);
        self.pages.get(page).get(word)
    }

    /// Changes the word that holds `index`, making room for it, and says if that bit was set.
    #[inline(always)]
    fn update(&mut self, index: u64, change: impl FnOnce(u64, u64) -> u64) -> Result<bool> {
        let (page, at) = locate(index);
        let word = match self.pages.get_mut(page).get_mut(at) {
            Some(word) => word,
            None => self.grow_to(index)?,
        };
        let old = *word;
        *word = change(old, bit(index));
        Ok(old & bit(index) != 0)
    }

    #[cold]
    fn grow_to(&mut self, index: u64) -> Result<&mut u64> {
        let (page, at) = locate(index);
        self.pages.reserve(page, at + 1)?;
        Ok(&mut self.pages.get_mut(page)[at])
    }

    /// Is the bit set?
    #[inline]
    #[doc(alias = "get")]
    pub fn contains(&self, index: u64) -> bool {
        self.word(index).is_some_and(|word| word & bit(index) != 0)
    }

    /// Sets the bit, and says whether it was clear.
    #[inline(always)]
    pub fn insert(&mut self, index: u64) -> bool {
        granted(self.try_insert(index))
    }

    /// [`insert`](Self::insert), or an error if memory is refused.
    #[inline(always)]
    pub fn try_insert(&mut self, index: u64) -> Result<bool> {
        self.update(index, |word, bit| word | bit).map(|was_set| !was_set)
    }

    /// Clears the bit, and says whether it was set.
    #[inline]
    pub fn remove(&mut self, index: u64) -> bool {
        let (page, at) = locate(index);
        let word = self.pages.get_mut(page).get_mut(at);
        word.is_some_and(|word| std::mem::replace(word, *word & !bit(index)) & bit(index) != 0)
    }

    /// Gives the bit a value, and returns the old one.
    #[inline]
    pub fn set(&mut self, index: u64, value: bool) -> bool {
        granted(self.try_set(index, value))
    }

    /// [`set`](Self::set), or an error if memory is refused.
    #[inline]
    pub fn try_set(&mut self, index: u64, value: bool) -> Result<bool> {
        if value { self.try_insert(index).map(|new| !new) } else { Ok(self.remove(index)) }
    }

    /// Inverts the bit, and returns its new value.
    #[inline]
    pub fn flip(&mut self, index: u64) -> bool {
        granted(self.try_flip(index))
    }

    /// [`flip`](Self::flip), or an error if memory is refused.
    #[inline]
    pub fn try_flip(&mut self, index: u64) -> Result<bool> {
        self.update(index, |word, bit| word ^ bit).map(|was_set| !was_set)
    }

    /// How many bits are set. This reads every page.
    #[doc(alias = "cardinality", alias = "len")]
    pub fn count(&self) -> u64 {
        self.pages.range(ALL_PAGES).map(|(_, page)| words::count(Cpu::best(), page)).sum()
    }

    /// Is every bit clear?
    pub fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    /// Clears every bit and gives all memory back.
    pub fn clear(&mut self) {
        *self = Self::new_in(self.pages.memory());
    }

    /// The memory held.
    pub fn memory_bytes(&self) -> usize {
        self.pages.bytes()
    }

    /// Gives back the pages whose bits are all clear.
    pub fn shrink_to_fit(&mut self) {
        self.pages.release_zeros();
    }

    /// Gives each listed page that many words, or takes no memory at all.
    fn reserve(&mut self, mut pages: impl Iterator<Item = (u64, usize)>) -> Result<()> {
        let reserved = pages.try_for_each(|(page, words)| self.pages.reserve(page, words));
        reserved.inspect_err(|_| self.shrink_to_fit())
    }
}
