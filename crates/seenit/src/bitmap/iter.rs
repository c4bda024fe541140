//! The set bits in order, listed a stretch at a time.

use std::iter::FusedIterator;
use std::ops::RangeBounds;

use super::ranges::first_and_last;
use super::{Bitmap, locate};
use crate::bits::append_ones;
use crate::cpu::Cpu;

/// Stretches double up to this many words, so that a short iteration lists little in vain.
const MOST_WORDS: usize = 128;

impl Bitmap {
    /// The set bits, ascending.
    pub fn iter(&self) -> Iter<'_> {
        self.range(..)
    }

    /// The set bits within `range`, ascending.
    pub fn range(&self, range: impl RangeBounds<u64>) -> Iter<'_> {
        Iter { bitmap: self, cursor: Cursor::new(range) }
    }
}

/// A place in an iteration, apart from the bitmap so that it may be owned or borrowed.
#[derive(Clone, Debug)]
struct Cursor {
    /// Set bits from the front, as distances from `base`. The first `taken` have been given.
    listed: Vec<u32>,
    taken: usize,
    base: u64,
    /// The first and last index not yet listed.
    rest: Option<(u64, u64)>,
    /// How many words the next stretch has.
    words: usize,
}

impl Cursor {
    fn new(range: impl RangeBounds<u64>) -> Self {
        Self { listed: Vec::new(), taken: 0, base: 0, rest: first_and_last(range), words: 1 }
    }

    #[inline]
    fn next(&mut self, bitmap: &Bitmap) -> Option<u64> {
        if self.taken == self.listed.len() {
            self.list(bitmap)?;
        }
        self.taken += 1;
        Some(self.base + u64::from(self.listed[self.taken - 1]))
    }

    #[inline]
    fn fold<B>(mut self, bitmap: &Bitmap, mut sum: B, mut add: impl FnMut(B, u64) -> B) -> B {
        loop {
            let (base, listed) = (self.base, &self.listed[self.taken..]);
            sum = listed.iter().map(|&offset| base + u64::from(offset)).fold(sum, &mut add);
            if self.list(bitmap).is_none() {
                return sum;
            }
        }
    }

    /// Lists the stretch that starts with the next set bit.
    fn list(&mut self, bitmap: &Bitmap) -> Option<()> {
        let (from, last) = self.rest.take()?;
        let first = bitmap.next_set(from).filter(|&first| first <= last)?;
        let (page, at) = locate(first);
        let words = &bitmap.pages.get(page)[at..];
        let words = &words[..words.len().min(self.words)];
        self.words = MOST_WORDS.min(2 * self.words);
        self.base = first & !63;
        let end = last.min(self.base + (64 * words.len() as u64 - 1));
        self.rest = (end < last).then(|| (end + 1, last));

        self.listed.clear();
        append_ones(Cpu::best(), words, 0, &mut self.listed);
        self.taken = (words[0] & !(!0 << (first % 64))).count_ones() as usize;
        while self.listed.pop_if(|offset| u64::from(*offset) > end - self.base).is_some() {}
        Some(())
    }

    fn next_back(&mut self, bitmap: &Bitmap) -> Option<u64> {
        if let Some((first, last)) = self.rest.take()
            && let Some(index) = bitmap.previous_set(last).filter(|&index| index >= first)
        {
            self.rest = first_and_last(first..index);
            return Some(index);
        }
        let any_left = self.taken < self.listed.len();
        self.listed.pop_if(|_| any_left).map(|offset| self.base + u64::from(offset))
    }
}

/// The set bits of a borrowed [`Bitmap`].
#[derive(Clone, Debug)]
pub struct Iter<'a> {
    bitmap: &'a Bitmap,
    cursor: Cursor,
}

/// The set bits of an owned [`Bitmap`].
#[derive(Clone, Debug)]
pub struct IntoIter {
    bitmap: Bitmap,
    cursor: Cursor,
}

macro_rules! iterators {
    ($($iterator:ty),*) => {$(
        impl Iterator for $iterator {
            type Item = u64;

            #[inline]
            fn next(&mut self) -> Option<u64> {
                self.cursor.next(&self.bitmap)
            }

            #[inline]
            fn fold<B, F: FnMut(B, u64) -> B>(self, first: B, add: F) -> B {
                self.cursor.fold(&self.bitmap, first, add)
            }
        }

        impl DoubleEndedIterator for $iterator {
            fn next_back(&mut self) -> Option<u64> {
                self.cursor.next_back(&self.bitmap)
            }
        }

        impl FusedIterator for $iterator {}
    )*};
}
iterators!(Iter<'_>, IntoIter);

impl<'a> IntoIterator for &'a Bitmap {
    type Item = u64;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl IntoIterator for Bitmap {
    type Item = u64;
    type IntoIter = IntoIter;

    fn into_iter(self) -> IntoIter {
        IntoIter { bitmap: self, cursor: Cursor::new(..) }
    }
}
