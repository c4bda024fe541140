//! Sorted keys in a file, written once and searched where they lie.
//!
//! A tree holds integers or texts. Either way it is a list of *items* in the order of their
//! *places*. Items fill checked leaves of about 4 KiB, leaves and their index fill segments of
//! about 1 MiB, and a directory lists the segments. A key is thus two small reads away.

mod builder;
mod container;
mod cursor;
mod far;
mod image;
mod leaf;
mod lookup;
mod merge;
mod sketch;

use std::sync::Arc;

pub(crate) use builder::Builder;
use bytemuck::{Pod, Zeroable};
pub(crate) use container::Container;
pub(crate) use far::{FarText, LONGEST_NEAR};
pub(crate) use leaf::{Item, Side};
use lookup::Cached;
pub(crate) use lookup::{Finder, Query};
pub(crate) use merge::{Merge, Rule};

use crate::Result;
use crate::file::{CHECKSUM_BYTES, Extent, Volume};

/// No segment that was written is this long.
const MOST_SEGMENT_BYTES: u32 = 8 << 20;

/// An entry of the directory.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Segment {
    /// The places of its first and last items.
    first: u64,
    last: u64,
    offset: u64,
    /// The length of its leaves, which the index follows.
    leaf_bytes: u32,
    leaves: u32,
    items: u32,
    /// The room of its far texts, each rounded up.
    far_kib: u32,
}

/// An entry of a segment's index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct LeafEntry {
    first: u64,
    /// Where the leaf ends, from the segment's start.
    end: u32,
}

impl Segment {
    fn index(&self) -> Extent {
        let len = self.leaves as usize * size_of::<LeafEntry>() + CHECKSUM_BYTES;
        Extent { offset: self.offset.saturating_add(self.leaf_bytes.into()), len: len as u64 }
    }

    fn is_sound(&self, side: &Side) -> bool {
        (self.first..=side.last_place()).contains(&self.last)
            && self.leaf_bytes <= MOST_SEGMENT_BYTES
            && (1..=self.items).contains(&self.leaves)
            && self.items <= self.leaf_bytes
    }
}

pub(crate) struct Tree {
    volume: Arc<Volume>,
    pub side: Side,
    /// Empty for a tree with no keys.
    pub directory: Extent,
    segments: Vec<Segment>,
    /// One for each segment.
    cache: Vec<Cached>,
    /// The room it takes in the file.
    pub bytes: u64,
    pub leaves: u64,
    pub items: u64,
}

impl Tree {
    pub fn open(volume: &Arc<Volume>, side: Side, directory: Extent) -> Result<Tree> {
        let mut segments: Vec<Segment> = Vec::new();
        if directory.len > 0 {
            let mut buffer = Vec::new();
            let (entries, rest) = volume.read_block(directory, &mut buffer)?.as_chunks::<40>();
            segments.extend(entries.iter().map(|&entry| bytemuck::cast::<_, Segment>(entry)));
            let sound = |segment: &Segment| segment.is_sound(&side);
            let rising = segments.is_sorted_by(|earlier, later| earlier.last < later.first);
            if !(rest.is_empty() && rising && segments.iter().all(sound)) {
                return Err(volume.inconsistent());
            }
        }
        Ok(Tree::new(volume, side, directory, segments))
    }

    /// Appends the directory of segments that builders wrote.
    pub fn write(volume: &Arc<Volume>, side: Side, segments: Vec<Segment>) -> Result<Tree> {
        let directory = match &segments[..] {
            [] => Extent::default(),
            segments => volume.append_block(bytemuck::cast_slice(segments).to_vec())?,
        };
        Ok(Tree::new(volume, side, directory, segments))
    }

    fn new(volume: &Arc<Volume>, side: Side, directory: Extent, segments: Vec<Segment>) -> Tree {
        let size = |segment: &Segment| {
            u64::from(segment.leaf_bytes) + segment.index().len + (u64::from(segment.far_kib) << 10)
        };
        Tree {
            volume: volume.clone(),
            side,
            directory,
            cache: segments.iter().map(|_| Cached::default()).collect(),
            bytes: directory.len + segments.iter().map(size).sum::<u64>(),
            leaves: segments.iter().map(|segment| u64::from(segment.leaves)).sum(),
            items: segments.iter().map(|segment| u64::from(segment.items)).sum(),
            segments,
        }
    }

    /// The same tree, with nothing of it in memory.
    pub fn uncached(&self) -> Tree {
        Tree::new(&self.volume, self.side, self.directory, self.segments.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Rising places that cut the tree into at most `parts` of about equal size.
    pub fn cuts(&self, parts: usize) -> Vec<u64> {
        let parts = parts.min(self.segments.len());
        (1..parts).map(|part| self.segments[part * self.segments.len() / parts].first).collect()
    }

    /// Reads a segment's index, whose leaves then lie in order within the segment.
    fn read_index(&self, segment: &Segment, buffer: &mut Vec<u8>) -> Result<Vec<LeafEntry>> {
        let bytes = self.volume.read_block(segment.index(), buffer)?;
        let index: &[LeafEntry] = bytemuck::cast_slice(bytes);
        let sound = index.is_sorted_by(|a, b| { a.first } < { b.first } && { a.end } < { b.end })
            && { index[0].first } == segment.first
            && { index[index.len() - 1].end } == segment.leaf_bytes;
        if sound { Ok(index.to_vec()) } else { Err(self.volume.inconsistent()) }
    }
}
