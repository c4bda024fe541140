//! The keys that lead, with their counts.

use bytemuck::{Pod, Zeroable};

use crate::filter::word_map::WordMap;
use crate::memory::Buffer;
use crate::{Memory, Result};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub(super) hash: u64,
    pub(super) count: u64,
    /// Where the key's text lies.
    start: usize,
    len: usize,
}

/// An entry's place, and its count when the heap last looked. Ties go by place, so the true
/// minimum doesn't depend on how stale the heap is.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Pod, Zeroable)]
#[repr(C)]
struct Rank {
    count: u64,
    place: u64,
}

/// Counting a listed key touches only its entry. The heap catches up when the minimum is needed.
#[derive(Debug)]
pub(super) struct List {
    k: usize,
    len: usize,
    entries: Buffer<Entry>,
    heap: Buffer<Rank>,
    /// From a hash to its entry's place plus 1.
    places: WordMap,
    /// The keys' texts, among those of keys that have left, up to `texts_end`.
    texts: Buffer<u8>,
    texts_end: usize,
}

impl List {
    pub(super) fn new(k: usize, memory: &Memory) -> Self {
        let (entries, heap, texts) =
            (Buffer::empty(memory), Buffer::empty(memory), Buffer::empty(memory));
        Self { k, len: 0, entries, heap, places: WordMap::new(memory), texts, texts_end: 0 }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            entries: self.entries.try_clone()?,
            heap: self.heap.try_clone()?,
            places: self.places.try_clone()?,
            texts: self.texts.try_clone()?,
            ..*self
        })
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries[..self.len]
    }

    pub(super) fn text(&self, entry: &Entry) -> &[u8] {
        &self.texts[entry.start..][..entry.len]
    }

    pub(super) fn is_full(&self) -> bool {
        self.len == self.k
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.entries.bytes() + self.heap.bytes() + self.places.slots.bytes() + self.texts.bytes()
    }

    #[inline(always)]
    pub(super) fn place_of(&self, hash: u64) -> Option<usize> {
        (self.places.get(hash) as usize).checked_sub(1)
    }

    #[inline(always)]
    pub(super) fn raise(&mut self, place: usize, times: u64) {
        let count = &mut self.entries[place].count;
        *count = count.saturating_add(times);
    }

    /// A count below which no key can join.
    #[inline(always)]
    pub(super) fn bar(&self) -> u64 {
        if self.is_full() { self.heap[0].count } else { 1 }
    }

    /// Brings [`bar`](Self::bar) up to the smallest count on a full list.
    pub(super) fn settle(&mut self) {
        while self.is_full() {
            let count = self.entries[self.heap[0].place as usize].count;
            if count == self.heap[0].count {
                break;
            }
            self.heap[0].count = count;
            self.sift_down(0);
        }
    }

    fn sift_down(&mut self, mut at: usize) {
        let heap = &mut self.heap[..self.len];
        while 2 * at + 1 < heap.len() {
            let left = 2 * at + 1;
            let child =
                left + usize::from(heap.get(left + 1).is_some_and(|right| *right < heap[left]));
            if heap[at] <= heap[child] {
                break;
            }
            heap.swap(at, child);
            at = child;
        }
    }

    /// Makes room for one more entry, with a text of `len` bytes.
    fn reserve(&mut self, len: usize) -> Result<()> {
        let memory = self.texts.memory().clone();
        if !self.is_full() && self.len == self.entries.len() {
            let room = (2 * self.len).max(4).min(self.k);
            let (mut entries, heap) =
                (Buffer::zeroed(room, &memory)?, Buffer::zeroed(room, &memory)?);
            // A sparse map makes the search for an unlisted key end at the first slot.
            self.places.reserve(4 * room)?;
            entries[..self.len].copy_from_slice(self.entries());
            (self.entries, self.heap) = (entries, heap);
        }
        if len > self.texts.len() - self.texts_end {
            let live: usize = self.entries().iter().map(|entry| entry.len).sum();
            let mut texts = Buffer::zeroed((2 * (live + len)).max(64), &memory)?;
            self.texts_end = 0;
            for entry in &mut self.entries[..self.len] {
                texts[self.texts_end..][..entry.len]
                    .copy_from_slice(&self.texts[entry.start..][..entry.len]);
                entry.start = self.texts_end;
                self.texts_end += entry.len;
            }
            self.texts = texts;
        }
        Ok(())
    }

    /// Lists a key. A full list, which must be settled, gives up its smallest entry, whose text
    /// stays readable until the next call.
    pub(super) fn admit(&mut self, hash: u64, count: u64, text: &[u8]) -> Result<Option<Entry>> {
        self.reserve(text.len())?;
        let entry = Entry { hash, count, start: self.texts_end, len: text.len() };
        self.texts[entry.start..][..entry.len].copy_from_slice(text);
        self.texts_end += entry.len;
        let (place, expelled) = if self.is_full() {
            let place = self.heap[0].place as usize;
            self.places.remove(self.entries[place].hash);
            self.heap[0].count = count;
            self.sift_down(0);
            (place, Some(self.entries[place]))
        } else {
            self.len += 1;
            (self.len - 1, None)
        };
        self.entries[place] = entry;
        self.places.set(hash, place as u64 + 1).expect("the map has room for every entry");
        if expelled.is_none() && self.is_full() {
            for (place, (rank, entry)) in self.heap.iter_mut().zip(self.entries.iter()).enumerate()
            {
                *rank = Rank { count: entry.count, place: place as u64 };
            }
            (0..self.len / 2).rev().for_each(|at| self.sift_down(at));
        }
        Ok(expelled)
    }
}
