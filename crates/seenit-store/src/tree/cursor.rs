//! Reads a tree's items in order, a few leaves at a time.

use super::leaf::{Leaves, Piece};
use super::{Item, LeafEntry, Tree};
use crate::Result;

pub(super) struct Cursor<'a> {
    tree: &'a Tree,
    /// The segment after the one whose index this is.
    next_segment: usize,
    index: Vec<LeafEntry>,
    next_leaf: usize,
    piece: Piece,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor on the first item whose place is `from` or more.
    pub fn new(tree: &'a Tree, from: u64) -> Result<Self> {
        let next_segment = tree.segments.partition_point(|segment| segment.last < from);
        let mut cursor = Self {
            tree,
            next_segment,
            index: Vec::new(),
            next_leaf: 0,
            piece: Piece::default(),
            at: 0,
        };
        cursor.refill(from)?;
        while cursor.place().is_some_and(|place| place < from) {
            cursor.advance()?;
        }
        Ok(cursor)
    }

    /// The current item's place, or `None` at the end.
    #[inline(always)]
    pub fn place(&self) -> Option<u64> {
        self.piece.entries.get(self.at).map(|entry| entry.place)
    }

    #[inline(always)]
    pub fn item(&self) -> Item<'_> {
        self.tree.side.item(self.piece.entries[self.at], &self.piece.bytes, &self.tree.volume)
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        self.at += 1;
        if self.at < self.piece.entries.len() { Ok(()) } else { self.refill(0) }
    }

    /// In a new segment, skips the leaves that end before `from`.
    fn refill(&mut self, from: u64) -> Result<()> {
        if self.next_leaf == self.index.len() {
            let Some(segment) = self.tree.segments.get(self.next_segment) else { return Ok(()) };
            self.index = self.tree.read_index(segment, &mut self.piece.bytes)?;
            self.next_leaf =
                self.index.partition_point(|leaf| leaf.first <= from).saturating_sub(1);
            self.next_segment += 1;
        }
        let segment = &self.tree.segments[self.next_segment - 1];
        let leaves = Leaves::piece(segment, &self.index, self.next_leaf);
        (self.next_leaf, self.at) = (leaves.numbers.end, 0);
        self.piece.load(self.tree, &leaves)
    }
}
