//! The bytes of text keys, packed into pages.
//!
//! An entry is a header and the key. The header is one byte with the length in its low seven bits
//! or, for a longer key, [`LONG`] and then eight bytes of length. Its top bit marks a removed key.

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

impl Page {
    #[inline(always)]
    fn text(&self, offset: usize) -> &[u8] {
        let (&header, rest) = self.bytes[offset..].split_first().expect("an entry has a header");
        if header & LONG != LONG {
            return &rest[..usize::from(header & LONG)];
        }
        let (len, rest) = rest.split_first_chunk().expect("a long entry has a length");
        &rest[..u64::from_le_bytes(*len) as usize]
    }
}

impl Arena {
    pub(super) fn new(memory: &Memory) -> Self {
        Self { pages: list(memory), open: 0, released: None, bytes: 0, memory: memory.clone() }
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
        self.pages[page].text(offset)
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

    /// Marks an entry as removed. Returns its page if that is now worth emptying.
    pub(super) fn remove(&mut self, address: u64) -> Option<usize> {
        let (number, offset) = split(address);
        let page = &mut self.pages[number];
        page.live -= entry_size(page.text(offset).len());
        page.bytes[offset] |= REMOVED;
        (page.live < page.used / 2 + 1).then_some(number)
    }

    /// Takes no more keys into a page, so that its own can move out.
    pub(super) fn close(&mut self, number: usize) {
        if self.open == number {
            self.open = usize::MAX;
        }
    }

    /// Frees a closed page whose entries are all removed.
    pub(super) fn release(&mut self, number: usize) {
        let next = self.released.replace(number).map_or(0, |next| next + 1);
        let vacant = Page { bytes: Buffer::empty(&self.memory), used: next, live: 0 };
        self.bytes -= std::mem::replace(&mut self.pages[number], vacant).bytes.bytes();
    }

    pub(super) fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The first key at or after `offset` in a page. Moves `offset` past it.
    pub(super) fn next_entry(&self, number: usize, offset: &mut usize) -> Option<Entry<'_>> {
        let page = &self.pages[number];
        while page.live > 0 && *offset < page.used {
            let (start, text) = (*offset, page.text(*offset));
            *offset += entry_size(text.len());
            if page.bytes[start] & REMOVED == 0 {
                return Some(Entry { address: (number << OFFSET_BITS | start) as u64, text });
            }
        }
        None
    }
}
