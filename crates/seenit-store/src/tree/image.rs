//! A segment in memory, as it lies in the file, with a table that leads straight to each item.

use seenit::cpu::prefetch;
use seenit::memory::Buffer;
use seenit::{Key, Memory};

use super::leaf::{Entry, Leaves};
use super::{Segment, Tree, container};
use crate::Result;

pub(super) struct Image {
    bytes: Buffer<u8>,
    entries: Buffer<Entry>,
    /// For each stretch of 2^`shift` places from `first`, the entries before it; then all of them.
    buckets: Buffer<u32>,
    first: u64,
    shift: u32,
}

impl Image {
    /// `None` if the memory has no room.
    pub fn load(tree: &Tree, segment: &Segment, memory: &Memory) -> Result<Option<Image>> {
        let span = segment.last - segment.first;
        let shift =
            (span / (2 * u64::from(segment.items))).checked_ilog2().map_or(0, |bits| bits + 1);
        let (Ok(mut bytes), Ok(mut entries), Ok(mut buckets)) = (
            Buffer::zeroed(segment.leaf_bytes as usize, memory),
            Buffer::<Entry>::zeroed(segment.items as usize, memory),
            Buffer::<u32>::zeroed((span >> shift) as usize + 2, memory),
        ) else {
            return Ok(None);
        };
        let index = tree.read_index(segment, &mut Vec::new())?;
        tree.volume.read_at(segment.offset, &mut bytes)?;
        let mut count = 0;
        Leaves { segment, index: &index, numbers: 0..index.len() }.parse(
            tree,
            &bytes,
            |entry| {
                if let Some(slot) = entries.get_mut(count) {
                    *slot = entry;
                }
                count += 1;
                buckets[((entry.place - segment.first) >> shift) as usize + 1] = count as u32;
            },
        )?;
        if count != entries.len() {
            return Err(tree.volume.inconsistent());
        }
        let mut before = 0;
        for bucket in buckets.iter_mut() {
            before = before.max(*bucket);
            *bucket = before;
        }
        Ok(Some(Image { bytes, entries, buckets, first: segment.first, shift }))
    }

    // A search takes four steps. Each starts the load that the next one needs.

    /// The bucket of a place within the segment.
    #[inline(always)]
    pub fn find_bucket(&self, place: u64) -> usize {
        let bucket = ((place - self.first) >> self.shift) as usize;
        prefetch(self.buckets.as_ptr().wrapping_add(bucket));
        bucket
    }

    #[inline(always)]
    pub fn read_bucket(&self, bucket: usize) -> &[Entry] {
        let entries =
            &self.entries[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize];
        prefetch(entries.as_ptr());
        prefetch(entries.as_ptr_range().end.wrapping_sub(1));
        entries
    }

    /// The bucket's entries from the key's place on, or `None` if none is at that place.
    #[inline(always)]
    pub fn narrow<'a>(&self, bucket: &'a [Entry], place: u64, key: Key) -> Option<&'a [Entry]> {
        let entries = &bucket[bucket.partition_point(|entry| entry.place < place)..];
        let entry = entries.first().filter(|entry| entry.place == place)?;
        let (skipped, len) = match key {
            Key::Int(int) => {
                (container::likely_byte(entry.size, int as u16), 2 * entry.size as usize)
            }
            Key::Bytes(text) => (0, text.len()),
        };
        let data = self.bytes.as_ptr().wrapping_add(entry.start as usize + skipped);
        for ahead in [0, len.min(64), len.min(127)] {
            prefetch(data.wrapping_add(ahead));
        }
        Some(entries)
    }

    #[inline(always)]
    pub fn holds(&self, tree: &Tree, entries: &[Entry], place: u64, key: Key) -> bool {
        tree.holds(entries, &self.bytes, place, key)
    }
}
