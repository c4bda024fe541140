//! Sets of integers as streams of pages, so that none has to be in memory whole.

use std::iter;
use std::ops::RangeInclusive;

use roaring::RoaringBitmap;

use crate::{Operation, Result};

pub(super) const PAGE_KEYS: u64 = 1 << 16;

/// The integers that share all but their low 16 bits: one Roaring container.
pub(super) struct Page {
    /// A multiple of [`PAGE_KEYS`].
    pub start: u64,
    /// Never empty.
    pub lows: RoaringBitmap,
}

impl Page {
    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.lows.iter().map(|low| self.start + u64::from(low))
    }
}

/// Pages in rising order.
pub(super) type Pages<'a> = Box<dyn Iterator<Item = Result<Page>> + 'a>;

/// The stream of whatever `next` gives.
pub(super) fn from_fn<'a>(mut next: impl FnMut() -> Result<Option<Page>> + 'a) -> Pages<'a> {
    Box::new(iter::from_fn(move || next().transpose()))
}

pub(super) fn of_rising<'a>(keys: impl Iterator<Item = u64> + 'a) -> Pages<'a> {
    let mut keys = keys.peekable();
    from_fn(move || {
        let Some(start) = keys.peek().map(|first| first - first % PAGE_KEYS) else {
            return Ok(None);
        };
        let lows = iter::from_fn(|| keys.next_if(|key| key - start < PAGE_KEYS));
        let lows = RoaringBitmap::from_sorted_iter(lows.map(|key| (key - start) as u32));
        Ok(Some(Page { start, lows: lows.expect("the keys rise") }))
    })
}

/// The range must not be empty.
pub(super) fn of_range(range: RangeInclusive<u64>) -> Pages<'static> {
    let (first, last) = range.into_inner();
    Box::new((first / PAGE_KEYS..=last / PAGE_KEYS).map(move |number| {
        let (start, mut lows) = (number * PAGE_KEYS, RoaringBitmap::new());
        lows.insert_range(
            first.saturating_sub(start) as u32..=(last - start).min(PAGE_KEYS - 1) as u32,
        );
        Ok(Page { start, lows })
    }))
}

pub(super) fn combine<'a>(operation: Operation, left: Pages<'a>, right: Pages<'a>) -> Pages<'a> {
    let mut sides = [left.peekable(), right.peekable()];
    // An error comes before every page.
    let start_of = |page: &Result<Page>| page.as_ref().ok().map(|page| page.start);
    from_fn(move || {
        while let Some(next) = sides.iter_mut().filter_map(|side| side.peek().map(start_of)).min() {
            let [left, right] = sides.each_mut().map(|side| {
                let page = side.next_if(|page| start_of(page) == next).transpose();
                page.map(|page| page.map(|page| page.lows))
            });
            let lows = match (operation, left?, right?) {
                (Operation::Union, Some(left), Some(right)) => left | right,
                (Operation::Intersect, Some(left), Some(right)) => left & right,
                (Operation::Diff, Some(left), Some(right)) => left - right,
                (Operation::Union | Operation::Diff, Some(only), None)
                | (Operation::Union, None, Some(only)) => only,
                _ => continue,
            };
            if let Some(start) = next.filter(|_| !lows.is_empty()) {
                return Ok(Some(Page { start, lows }));
            }
        }
        Ok(None)
    })
}
