//! The bytes of text keys, packed into pages.
//!
//! An entry is a header and the key. The header is one byte with the length in its low seven bits
//! or, for a longer key, [`LONG`] and then eight bytes of length. Its top bit marks a removed key.

use std::ops::Range;

use crate::cpu::{Cpu, prefetch};
use crate::line::copy_text;
use crate::memory::{Buffer, List, list, list_bytes, reserve};
use crate::{Error, Memory, Result};

/// An entry's address is its page's number and its offset there, in this many bits.
pub(super) const ADDRESS_BITS: u32 = 40;
const OFFSET_BITS: u32 = 18;
const PAGE: usize = 1 << OFFSET_BITS;
const LONG: u8 = 0x7f;
const REMOVED: u8 = 0x80;

pub(super) struct Arena {
    pages: List<Page>,
    /// The page that takes new keys.
    open: usize,
    /// The first released page; each names the next in its `used`.
    released: Option<usize>,
    /// The bytes of all pages.
    bytes: usize,
    /// The bytes of the removed entries in them.
    dead: usize,
    /// Where the search for a page to empty goes on.
    next_to_empty: usize,
    memory: Memory,
}

struct Page {
    bytes: Buffer<u8>,
    used: usize,
    /// The bytes of the entries that are not removed.
    live: usize,
}

/// One key in a page.
pub(super) struct Entry<'a> {
    pub(super) address: u64,
    pub(super) text: &'a [u8],
}

#[inline(always)]
fn entry_size(text_len: usize) -> usize {
    text_len + if text_len < usize::from(LONG) { 1 } else { 9 }
}

#[inline(always)]
fn split(address: u64) -> (usize, usize) {
    ((address >> OFFSET_BITS) as usize, address as usize % PAGE)
}

/// The key of the entry that `bytes` start with, and what follows it.
#[inline(always)]
fn split_entry(bytes: &[u8]) -> (&[u8], &[u8]) {
    let (&header, rest) = bytes.split_first().expect("an entry has a header");
    if header & LONG != LONG {
        return rest.split_at(usize::from(header & LONG));
    }
    let (len, rest) = rest.split_first_chunk().expect("a long entry has a length");
    rest.split_at(u64::from_le_bytes(*len) as usize)
}

impl Page {
    /// The bytes of its entries, or none if they are all removed.
    fn entries(&self) -> &[u8] {
        &self.bytes[..if self.live > 0 { self.used } else { 0 }]
    }

    fn is_mostly_dead(&self) -> bool {
        !self.bytes.is_empty() && self.used - self.live > self.bytes.len() / 2
    }
}

impl Arena {
    pub(super) fn new(memory: &Memory) -> Self {
        let (pages, memory) = (list(memory), memory.clone());
        Self { pages, open: 0, released: None, bytes: 0, dead: 0, next_to_empty: 0, memory }
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.bytes + list_bytes(&self.pages)
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        let mut copy = Self { pages: list(&self.memory), memory: self.memory.clone(), ..*self };
        reserve(&mut copy.pages, self.pages.len())?;
        for page in &self.pages {
            copy.pages.push(Page { bytes: page.bytes.try_clone()?, ..*page });
        }
        Ok(copy)
    }

    #[inline(always)]
    pub(super) fn text(&self, address: u64) -> &[u8] {
        let (page, offset) = split(address);
        split_entry(&self.pages[page].bytes[offset..]).0
    }

    /// Where an entry starts, for prefetching.
    #[inline(always)]
    pub(super) fn pointer(&self, address: u64) -> *const u8 {
        let (page, offset) = split(address);
        self.pages
            .get(page)
            .map_or(std::ptr::null(), |page| page.bytes.as_ptr().wrapping_add(offset))
    }

    /// Stores a key and returns its address.
    #[inline(always)]
    pub(super) fn push(&mut self, cpu: Cpu, text: &[u8]) -> Result<u64> {
        let size = entry_size(text.len());
        let fits =
            self.pages.get(self.open).is_some_and(|page| size <= page.bytes.len() - page.used);
        let number = if fits { self.open } else { self.add_page(size)? };
        let page = &mut self.pages[number];
        let offset = page.used;
        let (header, body) = page.bytes[offset..offset + size].split_at_mut(size - text.len());
        header[0] = text.len().min(LONG.into()) as u8;
        if let [_, len @ ..] = header
            && !len.is_empty()
        {
            len.copy_from_slice(&(text.len() as u64).to_le_bytes());
        }
        copy_text(cpu, body, text);
        // The next lines of the page, so that later copies don't wait for them.
        prefetch(body.as_ptr().wrapping_add(1024));
        page.used += size;
        page.live += size;
        Ok((number << OFFSET_BITS | offset) as u64)
    }

    /// Adds a page with room for `size` bytes. A large key gets one to itself.
    #[cold]
    fn add_page(&mut self, size: usize) -> Result<usize> {
        let shared = size <= PAGE / 16;
        let len = if shared {
            (self.bytes / 2).max(4 * size).next_power_of_two().clamp(128, PAGE)
        } else {
            size
        };
        let page = Page { bytes: Buffer::zeroed(len, &self.memory)?, used: 0, live: 0 };
        let number = self.released.unwrap_or(self.pages.len());
        if let Some(released) = self.pages.get_mut(number) {
            self.released = std::mem::replace(released, page).used.checked_sub(1);
        } else if number >> (ADDRESS_BITS - OFFSET_BITS) == 0 {
            reserve(&mut self.pages, number + 1)?;
            self.pages.push(page);
        } else {
            return Err(Error::OutOfMemory { bytes: len });
        }
        self.bytes += self.pages[number].bytes.bytes();
        if shared {
            self.open = number;
        }
        Ok(number)
    }

    /// Marks an entry as removed. A closed page goes with its last entry.
    #[inline(always)]
    pub(super) fn remove(&mut self, address: u64) {
        let ((number, offset), size) = (split(address), entry_size(self.text(address).len()));
        let page = &mut self.pages[number];
        page.bytes[offset] |= REMOVED;
        page.live -= size;
        self.dead += size;
        if page.live == 0 && number != self.open {
            self.release(number);
        }
    }

    /// Whether over half of the bytes are dead. Until then moving keys isn't worth the time:
    /// many pages will empty on their own.
    #[inline(always)]
    pub(super) fn is_mostly_dead(&self) -> bool {
        self.dead > self.bytes / 2
    }

    /// Picks a page that is mostly dead, and takes no more keys into it, so that its own can move.
    pub(super) fn close_a_page(&mut self) -> Option<usize> {
        let mut numbers = (self.next_to_empty..self.pages.len()).chain(0..self.next_to_empty);
        let number = numbers.find(|&number| self.pages[number].is_mostly_dead())?;
        self.next_to_empty = number;
        if self.open == number {
            self.open = usize::MAX;
        }
        if self.pages[number].live == 0 {
            self.release(number);
        }
        Some(number)
    }

    #[cold]
    fn release(&mut self, number: usize) {
        let next = self.released.replace(number).map_or(0, |next| next + 1);
        let vacant = Page { bytes: Buffer::empty(&self.memory), used: next, live: 0 };
        let page = std::mem::replace(&mut self.pages[number], vacant);
        self.bytes -= page.bytes.bytes();
        self.dead -= page.used;
    }

    pub(super) fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// Whether `other` has the same entries in the page of this number, as a copy does.
    pub(super) fn shares_page(&self, other: &Arena, number: usize) -> bool {
        other.pages.get(number).is_some_and(|page| page.entries() == self.pages[number].entries())
    }

    /// The keys of some pages, in their order of arrival there.
    pub(super) fn entries(&self, numbers: Range<usize>) -> Entries<'_> {
        Entries { pages: &self.pages, numbers, rest: &[], end: 0 }
    }
}

/// The keys of some pages.
#[derive(Clone)]
pub(super) struct Entries<'a> {
    pages: &'a [Page],
    /// The pages not yet begun.
    numbers: Range<usize>,
    /// What is left of the present one, and the address after that.
    rest: &'a [u8],
    end: u64,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            let Some(&header) = self.rest.first() else {
                let number = self.numbers.next()?;
                self.rest = self.pages[number].entries();
                self.end = ((number << OFFSET_BITS) + self.rest.len()) as u64;
                continue;
            };
            // Each length leads to the next, so the processor can't run ahead on its own.
            prefetch(self.rest.as_ptr().wrapping_add(2048));
            let address = self.end - self.rest.len() as u64;
            let text;
            (text, self.rest) = split_entry(self.rest);
            if header & REMOVED == 0 {
                return Some(Entry { address, text });
            }
        }
    }
}
