//! Items, and how they lie in a leaf.
//!
//! - A text is its length in LEB128 and its bytes. Its place is its hash.
//! - The integers that share their top 48 bits, which are their place, make one container: the
//!   distance from the leaf's previous place and the count less one, both in LEB128, then the data.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_inline};
use seenit::Key;
use seenit::encoding::{Fields, put_varint};

use super::container::{self, FULL};
use super::{LeafEntry, Segment, Tree};
use crate::file::Extent;
use crate::{MOST_SAVED_KEY_BYTES, Result};

/// Which keys a tree holds.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Ints,
    Texts(RapidSecrets),
}

/// One text, or one container of integers.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub place: u64,
    /// The number of keys.
    pub count: u32,
    pub data: &'a [u8],
}

/// An item within bytes that have been read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub place: u64,
    pub start: u32,
    /// A text's length, or a container's count.
    pub size: u32,
}

impl Side {
    /// The sides of a set, in the order that its keys are listed.
    pub fn both(seed: u64) -> [Side; 2] {
        [Side::Ints, Side::Texts(RapidSecrets::seed(seed))]
    }

    /// Which of [`both`](Self::both) holds a key.
    #[inline(always)]
    pub fn of(key: Key) -> usize {
        usize::from(matches!(key, Key::Bytes(_)))
    }

    /// The place of a key of this side.
    #[inline(always)]
    pub fn place(&self, key: Key) -> u64 {
        match (self, key) {
            (_, Key::Int(int)) => int >> 16,
            (Side::Texts(secrets), Key::Bytes(text)) => {
                rapidhash_v3_inline::<true, false, false>(text, secrets)
            }
            (Side::Ints, Key::Bytes(_)) => unreachable!("a text is on the side of the texts"),
        }
    }

    pub fn last_place(&self) -> u64 {
        if self.is_ints() { u64::MAX >> 16 } else { u64::MAX }
    }

    #[inline(always)]
    pub fn is_ints(&self) -> bool {
        matches!(self, Side::Ints)
    }

    #[inline(always)]
    pub(super) fn item<'a>(&self, entry: Entry, bytes: &'a [u8]) -> Item<'a> {
        let (count, len) = match self {
            Side::Ints => (entry.size, container::data_len(entry.size)),
            Side::Texts(_) => (1, entry.size as usize),
        };
        Item { place: entry.place, count, data: &bytes[entry.start as usize..][..len] }
    }

    /// Whether the entries, which start at the key's place or after it, have the key.
    #[inline(always)]
    pub(super) fn holds(&self, entries: &[Entry], bytes: &[u8], place: u64, key: Key) -> bool {
        for &entry in entries.iter().take_while(|entry| entry.place == place) {
            let item = self.item(entry, bytes);
            match key {
                Key::Int(int) => return container::contains(item, int as u16),
                Key::Bytes(text) if item.data == text => return true,
                Key::Bytes(_) => {}
            }
        }
        false
    }

    /// Appends an item to a leaf whose last place is `previous`, or 0 if it is empty.
    #[inline(always)]
    pub(super) fn write(&self, item: Item, previous: u64, leaf: &mut Vec<u8>) {
        if self.is_ints() {
            put_varint(leaf, item.place - previous);
            put_varint(leaf, u64::from(item.count) - 1);
        } else {
            put_varint(leaf, item.data.len() as u64);
        }
        leaf.extend_from_slice(item.data);
    }

    #[inline(always)]
    fn read<'a>(
        &self,
        leaf: &mut Fields<'a>,
        previous: Option<u64>,
    ) -> Option<(u64, u32, &'a [u8])> {
        let number = leaf.varint().ok()?;
        if self.is_ints() {
            let place =
                previous.unwrap_or(0).checked_add(number).filter(|&at| Some(at) > previous)?;
            let count = leaf.varint().ok().filter(|&less| less < FULL.into())? as u32 + 1;
            Some((place, count, leaf.bytes(container::data_len(count) as u64).ok()?))
        } else {
            let text = leaf.bytes(number).ok().filter(|text| text.len() <= MOST_SAVED_KEY_BYTES)?;
            let place = Some(self.place(Key::Bytes(text))).filter(|&at| Some(at) >= previous)?;
            Some((place, text.len() as u32, text))
        }
    }
}

/// Neighbouring leaves of one segment.
pub(super) struct Leaves<'a> {
    pub segment: &'a Segment,
    pub index: &'a [LeafEntry],
    pub numbers: Range<usize>,
}

impl Leaves<'_> {
    fn start_of(&self, number: usize) -> usize {
        number.checked_sub(1).map_or(0, |before| self.index[before].end as usize)
    }

    pub fn extent(&self) -> Extent {
        let (start, end) = (self.start_of(self.numbers.start), self.start_of(self.numbers.end));
        Extent { offset: self.segment.offset + start as u64, len: (end - start) as u64 }
    }

    /// Checks the bytes of the extent, and visits their entries, whose places never fall.
    #[inline]
    pub fn parse(&self, tree: &Tree, bytes: &[u8], mut visit: impl FnMut(Entry)) -> Result<()> {
        let base = self.start_of(self.numbers.start);
        for number in self.numbers.clone() {
            let block = &bytes[self.start_of(number) - base..self.start_of(number + 1) - base];
            let mut leaf = Fields::new(tree.volume.unseal(block)?);
            let first = self.index[number].first;
            let next = self.index.get(number + 1);
            let last = next.map_or(u64::MAX, |next| next.first - 1).min(self.segment.last);
            let mut previous = None;
            while previous.is_none() || !leaf.is_empty() {
                let read = tree.side.read(&mut leaf, previous);
                let fits = |place| place <= last && (previous.is_some() || place == first);
                let Some((place, size, data)) = read.filter(|&(place, ..)| fits(place)) else {
                    return Err(tree.volume.inconsistent());
                };
                visit(Entry {
                    place,
                    start: (data.as_ptr().addr() - bytes.as_ptr().addr()) as u32,
                    size,
                });
                previous = Some(place);
            }
        }
        Ok(())
    }
}

/// A few leaves, read and parsed. The buffers serve again.
#[derive(Default)]
pub(super) struct Piece {
    pub bytes: Vec<u8>,
    pub entries: Vec<Entry>,
}

impl Piece {
    pub fn load(&mut self, tree: &Tree, leaves: &Leaves) -> Result<()> {
        self.entries.clear();
        let bytes = tree.volume.read(leaves.extent(), &mut self.bytes)?;
        leaves.parse(tree, bytes, |entry| self.entries.push(entry))
    }
}
