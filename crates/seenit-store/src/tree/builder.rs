//! Writes items as segments. Builders of separate ranges can share a volume.

use super::far::{FarText, Stub};
use super::{Item, LeafEntry, Segment, Side};
use crate::Result;
use crate::file::{Volume, seal};

const LEAF_BYTES: usize = 4 << 10;
const SEGMENT_BYTES: usize = 1 << 20;

pub(crate) struct Builder<'a> {
    volume: &'a Volume,
    side: Side,
    /// The open segment: its leaves, their index, and its entry so far.
    bytes: Vec<u8>,
    index: Vec<LeafEntry>,
    segment: Segment,
    /// The open leaf.
    leaf_start: usize,
    leaf_first: u64,
    leaf_items: usize,
    written: Vec<Segment>,
}

impl<'a> Builder<'a> {
    pub fn new(volume: &'a Volume, side: Side) -> Self {
        Self {
            volume,
            side,
            bytes: Vec::new(),
            index: Vec::new(),
            segment: Segment::default(),
            leaf_start: 0,
            leaf_first: 0,
            leaf_items: 0,
            written: Vec::new(),
        }
    }

    /// Takes the next item, which has keys.
    #[inline(always)]
    pub fn push(&mut self, item: Item) -> Result<()> {
        match item.far() {
            None => self.push_as_is(item),
            Some(text) => self.push_far(item.place, text),
        }
    }

    #[cold]
    pub fn push_far(&mut self, place: u64, text: FarText) -> Result<()> {
        let text = text.moved_to(self.volume)?;
        let stub: Stub = [place, text.offset, text.len];
        let data = bytemuck::cast_slice(&stub);
        self.push_as_is(Item { place, count: 1, data, home: Some(self.volume) })?;
        self.segment.far_kib += text.stored_bytes().div_ceil(1 << 10) as u32;
        Ok(())
    }

    #[inline(always)]
    fn push_as_is(&mut self, item: Item) -> Result<()> {
        // Two bitmaps share a leaf's overhead, which keeps all of 2^32 within 513 MiB.
        // Texts of one hash share a leaf, so that a search reads only one.
        if self.bytes.len() - self.leaf_start >= LEAF_BYTES
            && self.leaf_items > usize::from(self.side.is_ints())
            && item.place != self.segment.last
        {
            self.close_leaf(SEGMENT_BYTES)?;
        }
        if self.leaf_items == 0 {
            (self.leaf_first, self.segment.last) = (item.place, 0);
        }
        self.side.write(item, self.segment.last, &mut self.bytes);
        self.segment.last = item.place;
        self.segment.items += 1;
        self.leaf_items += 1;
        Ok(())
    }

    /// Also writes the segment, if it has `enough` bytes.
    fn close_leaf(&mut self, enough: usize) -> Result<()> {
        seal(&mut self.bytes, self.leaf_start);
        let end = self.bytes.len();
        self.index.push(LeafEntry { first: self.leaf_first, end: end as u32 });
        if end >= enough {
            self.bytes.extend_from_slice(bytemuck::cast_slice(&self.index));
            seal(&mut self.bytes, end);
            self.written.push(Segment {
                first: self.index[0].first,
                offset: self.volume.append(&self.bytes)?.offset,
                leaf_bytes: end as u32,
                leaves: self.index.len() as u32,
                ..std::mem::take(&mut self.segment)
            });
            self.bytes.clear();
            self.index.clear();
        }
        (self.leaf_start, self.leaf_items) = (self.bytes.len(), 0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Segment>> {
        if self.leaf_items > 0 {
            self.close_leaf(0)?;
        }
        Ok(self.written)
    }
}
