//! Finding set and clear bits.

use super::{ALL_PAGES, Bitmap, PAGE_BITS, words};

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
}
