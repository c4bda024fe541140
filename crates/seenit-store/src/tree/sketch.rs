//! What is kept of a segment when its image has no room: its index, and a small Bloom filter of
//! its keys. Most absent keys then cost no read, and any other key one.

use std::ops::ControlFlow::Continue;

use seenit::memory::Buffer;
use seenit::{Key, Memory, mix};

use super::leaf::Leaves;
use super::{LeafEntry, Segment, Tree};
use crate::Result;

/// With this many bits for each key, one absent key in a hundred is read.
pub(super) const MOST_BITS: f64 = 12.0;

pub(super) struct Sketch {
    pub index: Buffer<LeafEntry>,
    /// A key sets its bits in one word. Empty if there is too little room to be of use.
    words: Buffer<u64>,
    bits_set: u32,
}

impl Sketch {
    /// A sketch with so many `bits` for each key, or `None` if the memory has no room.
    pub fn load(
        tree: &Tree,
        segment: &Segment,
        bits: f64,
        memory: &Memory,
    ) -> Result<Option<Self>> {
        let Ok(mut index) = Buffer::zeroed(segment.leaves as usize, memory) else {
            return Ok(None);
        };
        let mut buffer = Vec::new();
        index.copy_from_slice(&tree.read_index(segment, &mut buffer)?);
        let bits_set = (bits * 0.5).round().clamp(1.0, 5.0) as u32;
        let mut sketch = Sketch { index, words: Buffer::empty(memory), bits_set };
        if bits < 1.5 {
            return Ok(Some(sketch));
        }
        let index = sketch.index.to_vec();
        let leaves = Leaves { segment, index: &index, numbers: 0..index.len() };
        let (bytes, side) = (tree.volume.read(leaves.extent(), &mut buffer)?, &tree.side);
        let mut keys = u64::from(segment.items);
        if side.is_ints() {
            keys = 0;
            leaves.parse(tree, bytes, |entry| keys += u64::from(entry.size))?;
        }
        // Dense integers take less room as they are.
        let words =
            Some((keys as f64 * bits / 64.0).ceil() as usize).filter(|&n| n * 8 < bytes.len());
        let Some(Ok(words)) = words.map(|words| Buffer::zeroed(words, memory)) else {
            return Ok(Some(sketch));
        };
        sketch.words = words;
        let mut insert = |value| {
            let (word, mask) = sketch.spot(value);
            sketch.words[word] |= mask;
            Continue(())
        };
        leaves.parse(tree, bytes, |entry| {
            _ = match side.is_ints() {
                true => side.item(entry, bytes, &tree.volume).for_each_int(&mut insert),
                false => insert(entry.place),
            }
        })?;
        Ok(Some(sketch))
    }

    #[inline(always)]
    fn spot(&self, value: u64) -> (usize, u64) {
        let hash = mix(value);
        let mask = (0..self.bits_set).fold(0, |mask, bit| mask | 1 << ((hash >> (6 * bit)) % 64));
        ((((hash >> 32) * self.words.len() as u64) >> 32) as usize, mask)
    }

    #[inline(always)]
    pub fn may_hold(&self, place: u64, key: Key) -> bool {
        let (word, mask) = self.spot(if let Key::Int(int) = key { int } else { place });
        self.words.get(word).is_none_or(|word| word & mask == mask)
    }
}
