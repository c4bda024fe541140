//! Converts RedisBloom's top-k list.
//!
//! The list has its keys, so it moves to a [`TopK`]. The sketch has only fingerprints, which our
//! hash can't place. Its counts wait in a map until their keys come again.

use super::RdbReader;
use crate::encoding::{self, Fields, require};
use crate::filter::word_map::WordMap;
use crate::foreign::hash::murmur32;
use crate::{AsKey, Memory, Result, TopK, TopKSpec};

const CELL_BYTES: u64 = 8;
const ENTRY_BYTES: usize = 24;

/// What [`read_top_k`] gives.
#[derive(Debug)]
pub struct ConvertedTopK {
    /// The listed keys, with their counts.
    pub list: TopK,
    /// The counts of the other keys.
    pub inherited: InheritedCounts,
    /// The width that the list was reserved with.
    pub width: u64,
    /// The depth that it was reserved with.
    pub depth: u64,
}

/// Reads the RDB values of RedisBloom's top-k list, which has only encoding version 0.
pub fn read_top_k(reader: &mut impl RdbReader, memory: &Memory) -> Result<ConvertedTopK> {
    let [k, width, depth] = reader.numbers()?;
    let (decay, cells) = (reader.double()?, reader.string()?);
    require([k, width, depth].iter().all(|size| (1..=u32::MAX.into()).contains(size)))?;
    require((width * depth).checked_mul(CELL_BYTES) == Some(cells.len() as u64))?;
    let mut inherited = InheritedCounts::from_cells(&cells, width, memory)?;
    drop(cells);

    let heap = reader.string()?;
    require(heap.len() as u64 == k * ENTRY_BYTES as u64)?;
    let spec = TopKSpec { cells: width * depth, decay, ..TopKSpec::new(k as u32) };
    let mut list = TopK::from_spec(spec, memory)?;
    for entry in heap.as_chunks::<ENTRY_BYTES>().0 {
        let [_, _, _, _, count, _]: [u32; 6] = bytemuck::pod_read_unaligned(entry);
        let name = reader.string()?;
        require(name.last() == Some(&0))?;
        // An unused entry has the name of the empty key, and a count of 0.
        let name = &name[..name.len() - 1];
        // Two names are equal if RedisBloom cut them at a zero byte.
        if count > 0 && !list.contains(name) {
            list.add_by(name, count.into())?;
            inherited.forget(name);
        }
    }
    Ok(ConvertedTopK { list, inherited, width, depth })
}

/// The counts in RedisBloom's sketch that no key has claimed yet.
#[derive(Debug)]
pub struct InheritedCounts {
    /// From a fingerprint to its largest count, below the number of the cell that had it.
    counts: WordMap,
    width: u64,
}

#[inline(always)]
fn fingerprint(text: &[u8]) -> u64 {
    murmur32(text, 1919).into()
}

impl InheritedCounts {
    fn from_cells(cells: &[u8], width: u64, memory: &Memory) -> Result<Self> {
        let mut counts = WordMap::new(memory);
        // A cell's number shares a word with its count.
        require(cells.len() as u64 / CELL_BYTES <= 1 << 32)?;
        for (number, cell) in (0u64..).zip(cells.as_chunks::<{ CELL_BYTES as usize }>().0) {
            let [fingerprint, count]: [u32; 2] = bytemuck::pod_read_unaligned(cell);
            if count > counts.get(fingerprint.into()) as u32 {
                counts.set(fingerprint.into(), number << 32 | u64::from(count))?;
            }
        }
        Ok(Self { counts, width })
    }

    /// The key's unclaimed count, or 0.
    #[inline]
    pub fn count(&self, key: impl AsKey) -> u64 {
        key.with_key(|key| {
            key.with_text(|text| {
                let found = self.counts.get(fingerprint(text));
                let (cell, count) = (found >> 32, u64::from(found as u32));
                let is_own = || {
                    u64::from(murmur32(text, (cell / self.width) as u32)) % self.width
                        == cell % self.width
                };
                if count > 0 && is_own() { count } else { 0 }
            })
        })
    }

    /// Drops the count of a key that has claimed it.
    pub fn forget(&mut self, key: impl AsKey) {
        key.with_key(|key| key.with_text(|text| self.counts.remove(fingerprint(text))));
    }

    /// Appends the sketch's width, the number of counts, and each fingerprint with its cell and count.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut entries: Vec<_> =
            self.counts.entries().map(|slot| [slot.key, slot.value]).collect();
        entries.sort_unstable();
        encoding::put(out, [self.width, entries.len() as u64]);
        out.extend_from_slice(bytemuck::cast_slice(&entries));
    }

    /// Reads what [`write`](Self::write) appended.
    pub fn read(fields: &mut Fields<'_>, memory: &Memory) -> Result<Self> {
        let ([width, len], mut counts) = (fields.words()?, WordMap::new(memory));
        for _ in 0..len {
            let [fingerprint, found] = fields.words()?;
            require(found != 0)?;
            counts.set(fingerprint, found)?;
        }
        require(width > 0).map(|()| Self { counts, width })
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { counts: self.counts.try_clone()?, width: self.width })
    }

    /// The bytes of the map.
    pub fn memory_bytes(&self) -> usize {
        self.counts.slots.bytes()
    }
}
