//! Work on runs of neighbouring bits, and conversion to and from flat arrays.

use std::ops::{Bound, RangeBounds};

use super::{ALL_PAGES, Bitmap, PAGE_BITS, PAGE_WORDS, granted, locate, words};
use crate::cpu::Cpu;
use crate::{Error, Result};

/// The ends of `range`, unless it is empty.
pub(super) fn first_and_last(range: impl RangeBounds<u64>) -> Option<(u64, u64)> {
    let first = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let last = match range.end_bound() {
        Bound::Included(&last) => last,
        Bound::Excluded(after) => after.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (first <= last).then_some((first, last))
}

/// The part of a range that lies in one page.
struct Span {
    words: std::ops::RangeInclusive<usize>,
    /// The bits of the first and of the last word that are outside the range.
    before: u64,
    after: u64,
}

impl Span {
    fn new((first, last): (u64, u64), page: u64, page_words: usize) -> Option<Self> {
        let base = page * PAGE_BITS;
        let first = first.saturating_sub(base);
        let last = (last - base).min((page_words as u64 * 64).checked_sub(1)?);
        (first <= last).then(|| Self {
            words: (first / 64) as usize..=(last / 64) as usize,
            before: !(!0 << (first % 64)),
            after: !1 << (last % 64),
        })
    }

    fn change(self, page: &mut [u64], change: impl Fn(u64) -> u64) {
        let edges = [(*self.words.start(), self.before), (*self.words.end(), self.after)];
        let saved = edges.map(|(at, outside)| (at, outside, page[at] & outside));
        page[self.words].iter_mut().for_each(|word| *word = change(*word));
        for (at, outside, bits) in saved {
            page[at] = page[at] & !outside | bits;
        }
    }

    fn count(self, page: &[u64]) -> u64 {
        let outside = (page[*self.words.start()] & self.before).count_ones()
            + (page[*self.words.end()] & self.after).count_ones();
        words::count(Cpu::best(), &page[self.words]) - u64::from(outside)
    }
}

impl Bitmap {
    /// The most bits that one call may set, flip or flatten: 128 GiB of them. More is refused at
    /// once as out of memory, where a system that overcommits would agree and then kill the process.
    pub const LONGEST_RANGE: u64 = 1 << 40;

    fn check_length(first: u64, last: u64) -> Result<()> {
        let bytes = usize::try_from((last - first) / 8 + 1).unwrap_or(usize::MAX);
        if last - first < Self::LONGEST_RANGE { Ok(()) } else { Err(Error::OutOfMemory { bytes }) }
    }

    /// Sets every bit in `range`.
    pub fn insert_range(&mut self, range: impl RangeBounds<u64>) {
        granted(self.try_insert_range(range));
    }

    /// [`insert_range`](Self::insert_range), or an error if memory is refused.
    pub fn try_insert_range(&mut self, range: impl RangeBounds<u64>) -> Result<()> {
        self.grow_and_change(range, |_| !0)
    }

    /// Inverts every bit in `range`.
    pub fn flip_range(&mut self, range: impl RangeBounds<u64>) {
        granted(self.try_flip_range(range));
    }

    /// [`flip_range`](Self::flip_range), or an error if memory is refused.
    pub fn try_flip_range(&mut self, range: impl RangeBounds<u64>) -> Result<()> {
        self.grow_and_change(range, |word| !word)
    }

    /// Clears every bit in `range`.
    pub fn remove_range(&mut self, range: impl RangeBounds<u64>) {
        if let Some(ends) = first_and_last(range) {
            self.change(ends, |_| 0);
        }
    }

    fn grow_and_change(
        &mut self,
        range: impl RangeBounds<u64>,
        change: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let Some((first, last)) = first_and_last(range) else { return Ok(()) };
        Self::check_length(first, last)?;
        let (last_page, last_word) = locate(last);
        let whole = (first / PAGE_BITS..last_page).map(|page| (page, PAGE_WORDS));
        self.reserve(whole.chain([(last_page, last_word + 1)]))?;
        self.change((first, last), change);
        Ok(())
    }

    /// Changes the words of a range that exist.
    fn change(&mut self, ends: (u64, u64), change: impl Fn(u64) -> u64) {
        self.pages.for_each_mut(ends.0 / PAGE_BITS..=ends.1 / PAGE_BITS, |number, page| {
            if let Some(span) = Span::new(ends, number, page.len()) {
                span.change(page, &change);
            }
        });
    }

    /// How many bits in `range` are set.
    pub fn count_range(&self, range: impl RangeBounds<u64>) -> u64 {
        let Some(ends) = first_and_last(range) else { return 0 };
        let pages = self.pages.range(ends.0 / PAGE_BITS..=ends.1 / PAGE_BITS);
        pages.filter_map(|(at, page)| Some(Span::new(ends, at, page.len())?.count(page))).sum()
    }

    /// The bits in `range`, moved down so that its first is bit 0.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Self {
        granted(self.try_slice(range))
    }

    /// [`slice`](Self::slice), or an error if memory is refused.
    pub fn try_slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let mut slice = Self::new_in(self.pages.memory());
        let Some((first, last)) = first_and_last(range) else { return Ok(slice) };
        let word_at = |index: Option<u64>| index.and_then(|i| self.word(i)).copied().unwrap_or(0);
        let mut from = Some(first);
        while let Some(index) = from.and_then(|from| self.next_set(from)).filter(|&i| i <= last) {
            let start = index - (index - first) % 64;
            from = start.checked_add(64);
            let pair = u128::from(word_at(from)) << 64 | u128::from(word_at(Some(start)));
            let bits = (pair >> (start % 64)) as u64 & !0 >> 63u64.saturating_sub(last - start);
            slice.update(start - first, |_, _| bits)?;
        }
        Ok(slice)
    }

    /// The bitmap whose bit `i` is bit `i % 64` of `words[i / 64]`.
    pub fn from_words(words: &[u64]) -> Self {
        let mut bitmap = Self::new();
        for (number, words) in (0..).zip(words.chunks(PAGE_WORDS).map(words::trimmed)) {
            granted(bitmap.pages.reserve(number, words.len()));
            bitmap.pages.get_mut(number)[..words.len()].copy_from_slice(words);
        }
        bitmap
    }

    /// The bitmap whose bit `i` is bit `i % 8` of `bytes[i / 8]`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut bitmap = Self::new();
        for (index, bytes) in (0..).step_by(64).zip(bytes.chunks(8)) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            if word != [0; 8] {
                granted(bitmap.update(index, |_, _| u64::from_le_bytes(word)));
            }
        }
        bitmap
    }

    /// What [`from_words`](Self::from_words) reads, up to the last set bit, or an error if so
    /// long an array can't be had.
    pub fn to_words(&self) -> Result<Vec<u64>> {
        self.flatten(|word| [word])
    }

    /// What [`from_bytes`](Self::from_bytes) reads, up to the last set bit, or an error if so
    /// long an array can't be had.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.flatten(u64::to_le_bytes)
    }

    fn flatten<T: Clone + Default, const N: usize>(
        &self,
        split: impl Fn(u64) -> [T; N],
    ) -> Result<Vec<T>> {
        let mut flat = Vec::new();
        let Some(last) = self.last() else { return Ok(flat) };
        Self::check_length(0, last)?;
        let len = usize::try_from(last / (64 / N as u64) + 1).unwrap_or(usize::MAX);
        let refused = Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) };
        flat.try_reserve_exact(len.saturating_add(N)).map_err(|_| refused)?;
        for (number, page) in self.used_pages() {
            flat.resize(number as usize * PAGE_WORDS * N, T::default());
            flat.extend(page.iter().flat_map(|&word| split(word)));
        }
        flat.truncate(len);
        Ok(flat)
    }

    /// The pages that have a set bit, each cut after its last such word. Equal bitmaps give the same.
    pub(super) fn used_pages(&self) -> impl Iterator<Item = (u64, &[u64])> {
        let pages =
            self.pages.range(ALL_PAGES).map(|(number, page)| (number, words::trimmed(page)));
        pages.filter(|(_, page)| !page.is_empty())
    }
}
