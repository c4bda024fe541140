//! Where a bitmap's words live: a two-level directory of pages.

use std::ops::{Range, RangeInclusive};

use crate::memory::Buffer;
use crate::{Error, Memory, Result};

/// A page takes 64 KiB.
pub(super) const PAGE_WORDS: usize = 1 << 13;
pub(super) const PAGE_BITS: u64 = PAGE_WORDS as u64 * 64;
pub(super) const ALL_PAGES: RangeInclusive<u64> = 0..=u64::MAX / PAGE_BITS;
/// A full list of this many pages takes an eighth of a page, which bounds the directory's share.
const GROUP_PAGES: u64 = 256;
/// The pages of indexes below 2^32 share one group, so that the usual case takes one look-up.
const LOW_PAGES: u64 = (1 << 32) / PAGE_BITS;

/// The first page of the group that `page` belongs to.
#[inline(always)]
fn group_base(page: u64) -> u64 {
    if page < LOW_PAGES { 0 } else { page - page % GROUP_PAGES }
}

/// Pages by number. A page may be short or empty, and the words that it lacks are zeros.
pub(super) struct Pages {
    /// In ascending order.
    groups: Vec<Group>,
    memory: Memory,
}

struct Group {
    base: u64,
    pages: Vec<Buffer<u64>>,
}

impl Group {
    /// The numbers in `pages` that this group lists.
    fn among(&self, pages: &RangeInclusive<u64>) -> Range<u64> {
        self.base.max(*pages.start())..(self.base + self.pages.len() as u64).min(pages.end() + 1)
    }
}

impl Pages {
    pub(super) fn new(memory: &Memory) -> Self {
        Self { groups: Vec::new(), memory: memory.clone() }
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(super) fn bytes(&self) -> usize {
        let group_bytes = |group: &Group| {
            group.pages.capacity() * size_of::<Buffer<u64>>()
                + group.pages.iter().map(Buffer::bytes).sum::<usize>()
        };
        self.groups.capacity() * size_of::<Group>()
            + self.groups.iter().map(group_bytes).sum::<usize>()
    }

    /// Where the group of `page` is, or belongs.
    #[inline]
    fn find_group(&self, page: u64) -> Result<usize, usize> {
        let base = group_base(page);
        // Groups without gaps between them need no search.
        let from_last = self.groups.last().ok_or(0usize)?.base.wrapping_sub(base) / GROUP_PAGES;
        let guess = (self.groups.len() - 1).wrapping_sub(from_last as usize);
        match self.groups.get(guess) {
            Some(group) if group.base == base => Ok(guess),
            _ => self.groups.binary_search_by_key(&base, |group| group.base),
        }
    }

    /// The places of a page's group and of the page in it, which may lie past the group's end.
    #[inline(never)]
    fn find(&self, page: u64) -> Option<(usize, usize)> {
        Some((self.find_group(page).ok()?, (page - group_base(page)) as usize))
    }

    /// The page's place in the first group, which as a rule is the only one.
    #[inline(always)]
    fn find_in_first(&self, page: u64) -> Option<usize> {
        let group = self.groups.first()?;
        let slot = page.wrapping_sub(group.base);
        (slot < group.pages.len() as u64).then_some(slot as usize)
    }

    #[inline(always)]
    pub(super) fn buffer(&self, page: u64) -> Option<&Buffer<u64>> {
        if let Some(slot) = self.find_in_first(page) {
            return Some(&self.groups[0].pages[slot]);
        }
        std::hint::cold_path();
        self.find(page).and_then(|(at, slot)| self.groups[at].pages.get(slot))
    }

    #[inline(always)]
    pub(super) fn get(&self, page: u64) -> &[u64] {
        self.buffer(page).map_or(&[], |page| page)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, page: u64) -> &mut [u64] {
        if let Some(slot) = self.find_in_first(page) {
            return &mut self.groups[0].pages[slot];
        }
        std::hint::cold_path();
        let found = self.find(page).and_then(|(at, slot)| self.groups[at].pages.get_mut(slot));
        found.map_or(&mut [], |page| page)
    }

    /// Makes `page` at least `words` long.
    pub(super) fn reserve(&mut self, page: u64, words: usize) -> Result<()> {
        let old = self.get(page);
        if old.len() >= words {
            return Ok(());
        }
        // Only the first page grows by steps, so that a small bitmap is small.
        let len = if page == 0 { words.next_power_of_two().max(8) } else { PAGE_WORDS };
        let mut grown = Buffer::zeroed(len, &self.memory)?;
        grown[..old.len()].copy_from_slice(old);

        let at = match self.find_group(page) {
            Ok(at) => at,
            Err(at) => {
                make_room(&mut self.groups, 1)?;
                self.groups.insert(at, Group { base: group_base(page), pages: Vec::new() });
                at
            }
        };
        let (pages, slot) = (&mut self.groups[at].pages, (page - group_base(page)) as usize);
        if slot >= pages.len() {
            let len = (slot + 1).next_power_of_two();
            make_room(pages, len - pages.len())?;
            pages.resize_with(len, || Buffer::empty(&self.memory));
        }
        pages[slot] = grown;
        Ok(())
    }

    /// The places of the groups that hold any of `pages`.
    fn groups_of(&self, pages: &RangeInclusive<u64>) -> Range<usize> {
        let start = self.find_group(*pages.start()).unwrap_or_else(|at| at);
        start..self.find_group(*pages.end()).map_or_else(|at| at, |at| at + 1).max(start)
    }

    /// The pages among `numbers` that have words, in order.
    pub(super) fn range(
        &self,
        numbers: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, &[u64])> {
        let pages = self.groups[self.groups_of(&numbers)].iter().flat_map(move |group| {
            group.among(&numbers).map(|page| (page, &*group.pages[(page - group.base) as usize]))
        });
        pages.filter(|(_, words)| !words.is_empty())
    }

    /// Lends out the pages among `numbers`, some of which may be empty.
    pub(super) fn for_each_mut(
        &mut self,
        numbers: RangeInclusive<u64>,
        mut change: impl FnMut(u64, &mut [u64]),
    ) {
        for at in self.groups_of(&numbers) {
            let group = &mut self.groups[at];
            for page in group.among(&numbers) {
                change(page, &mut group.pages[(page - group.base) as usize]);
            }
        }
    }

    /// Gives back the pages that hold only zeros.
    pub(super) fn release_zeros(&mut self) {
        self.groups.retain_mut(|group| {
            for page in group.pages.iter_mut().filter(|page| super::words::are_zero(page)) {
                *page = Buffer::empty(&self.memory);
            }
            group.pages.iter().any(|page| !page.is_empty())
        });
        self.groups.shrink_to_fit();
    }
}

fn make_room<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    list.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes: more * size_of::<T>() })
}
