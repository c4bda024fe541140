//! Finding set and clear bits, and iterating.

use std::iter::FusedIterator;
use std::ops::RangeBounds;

use super::ranges::first_and_last;
use super::{ALL_PAGES, Bitmap, PAGE_BITS, locate, words};

/// The first bit of a page, from `from` on, that differs from those of `blank`.
#[inline]
fn forward(blank: u64, page: &[u64], from: u64) -> Option<u64> {
    let at = (from / 64) as usize;
    let (at, bits) = match (page.get(at)? ^ blank) & (!0 << (from % 64)) {
        0 => {
            let at = at + 1 + words::first_other_than(blank, &page[at + 1..])?;
            (at, page[at] ^ blank)
        }
        bits => (at, bits),
    };
    Some(at as u64 * 64 + u64::from(bits.trailing_zeros()))
}

/// The last bit of a page, up to `from`, that differs from those of `blank`.
#[inline]
fn backward(blank: u64, page: &[u64], from: u64) -> Option<u64> {
    let from = from.min((page.len() as u64 * 64).checked_sub(1)?);
    let at = (from / 64) as usize;
    let (at, bits) = match (page[at] ^ blank) & (!0 >> (63 - from % 64)) {
        0 => words::last_other_than(blank, &page[..at]).map(|at| (at, page[at] ^ blank))?,
        bits => (at, bits),
    };
    Some(at as u64 * 64 + u64::from(bits.ilog2()))
}

impl Bitmap {
    /// The lowest set bit.
    pub fn first(&self) -> Option<u64> {
        self.next_set(0)
    }

    /// The highest set bit.
    pub fn last(&self) -> Option<u64> {
        self.previous_set(u64::MAX)
    }

    /// The first set bit at or after `from`.
    #[inline]
    #[doc(alias = "nextSetBit")]
    pub fn next_set(&self, from: u64) -> Option<u64> {
        let search = |(number, page): (u64, &[u64])| {
            let base = number * PAGE_BITS;
            forward(0, page, from.saturating_sub(base)).map(|bit| base + bit)
        };
        let number = from / PAGE_BITS;
        search((number, self.pages.get(number)))
            .or_else(|| self.pages.range(number + 1..=*ALL_PAGES.end()).find_map(search))
    }

    /// The last set bit at or before `from`.
    #[doc(alias = "previousSetBit")]
    pub fn previous_set(&self, from: u64) -> Option<u64> {
        self.pages.range(0..=from / PAGE_BITS).rev().find_map(|(number, page)| {
            let base = number * PAGE_BITS;
            backward(0, page, from - base).map(|bit| base + bit)
        })
    }

    /// The first clear bit at or after `from`. There is one unless all to `u64::MAX` are set.
    #[doc(alias = "nextClearBit")]
    pub fn next_clear(&self, mut from: u64) -> Option<u64> {
        while self.contains(from) {
            let (page, base) = (self.pages.get(from / PAGE_BITS), from - from % PAGE_BITS);
            let offset = forward(!0, page, from - base).unwrap_or(page.len() as u64 * 64);
            from = base.checked_add(offset)?;
        }
        Some(from)
    }

    /// The last clear bit at or before `from`.
    #[doc(alias = "previousClearBit")]
    pub fn previous_clear(&self, mut from: u64) -> Option<u64> {
        while self.contains(from) {
            let (page, base) = (self.pages.get(from / PAGE_BITS), from - from % PAGE_BITS);
            from = backward(!0, page, from - base).map(|bit| base + bit).or(base.checked_sub(1))?;
        }
        Some(from)
    }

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
    /// Bits loaded from the front and not yet given, and the index of their word's lowest bit.
    loaded: u64,
    base: u64,
    /// The first and last index not yet loaded.
    rest: Option<(u64, u64)>,
}

impl Cursor {
    fn new(range: impl RangeBounds<u64>) -> Self {
        Self { loaded: 0, base: 0, rest: first_and_last(range) }
    }

    #[inline]
    fn next(&mut self, bitmap: &Bitmap) -> Option<u64> {
        while self.loaded == 0 {
            self.load(bitmap)?;
        }
        let index = self.base + u64::from(self.loaded.trailing_zeros());
        self.loaded &= self.loaded - 1;
        Some(index)
    }

    /// Loads the next word that has a set bit.
    #[inline]
    fn load(&mut self, bitmap: &Bitmap) -> Option<()> {
        let (first, last) = self.rest.take()?;
        let (page, at) = locate(first);
        let near = bitmap.pages.get(page).get(at..).unwrap_or_default();
        // A word close by is quicker to find without the set-up of a vector search.
        let (index, word) = match near.iter().take(16).position(|&word| word != 0) {
            Some(skipped) => (first.max((first & !63) + 64 * skipped as u64), near[skipped]),
            None => bitmap.next_set(first).and_then(|index| Some((index, *bitmap.word(index)?)))?,
        };
        if index > last {
            return None;
        }
        let end = last.min(index | 63);
        self.base = index & !63;
        self.loaded = word & (!0 << (index % 64)) & (!0 >> (63 - end % 64));
        self.rest = (end < last).then(|| (end + 1, last));
        Some(())
    }

    fn next_back(&mut self, bitmap: &Bitmap) -> Option<u64> {
        if let Some((first, last)) = self.rest.take()
            && let Some(index) = bitmap.previous_set(last).filter(|&index| index >= first)
        {
            self.rest = first_and_last(first..index);
            return Some(index);
        }
        let highest = self.loaded.checked_ilog2()?;
        self.loaded ^= 1 << highest;
        Some(self.base + u64::from(highest))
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
