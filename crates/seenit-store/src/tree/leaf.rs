//! Items, and how they lie in a leaf.
//!
//! - A text is its length in LEB128 and its bytes. Its place is its hash. A very long one lies
//!   [elsewhere](super::far).
//! - The integers that share their top 48 bits, which are their place, make one container: the
//!   distance from the leaf's previous place and the count less one, both in LEB128, then the data.

use std::cmp::Ordering;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_inline};
use seenit::Key;
use seenit::encoding::{Fields, put_varint};

use super::container::{self, FULL};
use super::far::{FAR, FarText, Stub};
use super::{LeafEntry, Segment, Tree};
use crate::Result;
use crate::file::{Extent, Volume};

const PIECE_LEAVES: usize = 16;
/// A piece ends with the leaf that takes it past this.
const PIECE_BYTES: u32 = 96 << 10;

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
    /// Where a far text lies. The data is then its stub.
    pub home: Option<&'a Volume>,
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn far(self) -> Option<FarText<'a>> {
        let volume = self.home?;
        let [_, offset, len]: Stub = bytemuck::pod_read_unaligned(self.data);
        Some(FarText { volume, offset, len })
    }

    /// The order of two texts of one place. Far ones come last.
    #[inline(always)]
    pub(super) fn compare(self, other: Item) -> Result<Ordering> {
        match (self.far(), other.far()) {
            (None, None) => Ok(self.data.cmp(other.data)),
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            (ours, theirs) => Ok(ours.is_some().cmp(&theirs.is_some())),
        }
    }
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
    pub(super) fn item<'a>(&self, entry: Entry, bytes: &'a [u8], volume: &'a Volume) -> Item<'a> {
        let (count, len, home) = match (self, entry.size) {
            (Side::Ints, count) => (count, container::data_len(count), None),
            (Side::Texts(_), FAR) => (1, size_of::<Stub>(), Some(volume)),
            (Side::Texts(_), len) => (1, len as usize, None),
        };
        Item { place: entry.place, count, data: &bytes[entry.start as usize..][..len], home }
    }

    /// Appends an item to a leaf whose last place is `previous`, or 0 if it is empty.
    #[inline(always)]
    pub(super) fn write(&self, item: Item, previous: u64, leaf: &mut Vec<u8>) {
        if self.is_ints() {
            put_varint(leaf, item.place - previous);
            put_varint(leaf, u64::from(item.count) - 1);
        } else {
            put_varint(leaf, item.home.map_or(item.data.len() as u64, |_| FAR.into()));
        }
        leaf.extend_from_slice(item.data);
    }

    #[inline(always)]
    fn read<'a>(
        &self,
        leaf: &mut Fields<'a>,
        previous: Option<u64>,
    ) -> Option<(u64, u32, &'a [u8])> {
        if self.is_ints() {
            let distance = leaf.varint().ok()?;
            let place =
                previous.unwrap_or(0).checked_add(distance).filter(|&at| Some(at) > previous)?;
            let count = leaf.varint().ok().filter(|&less| less < FULL.into())? as u32 + 1;
            Some((place, count, leaf.bytes(container::data_len(count) as u64).ok()?))
        } else {
            let (size, data) = read_text(leaf)?;
            let place = match size {
                FAR => bytemuck::pod_read_unaligned::<Stub>(data)[0],
                _ => self.place(Key::Bytes(data)),
            };
            (Some(place) >= previous).then_some((place, size, data))
        }
    }
}

/// The length and the bytes of a text, or [`FAR`] and its stub.
#[inline(always)]
fn read_text<'a>(leaf: &mut Fields<'a>) -> Option<(u32, &'a [u8])> {
    match u32::try_from(leaf.varint().ok()?).ok()? {
        len @ ..FAR => Some((len, leaf.bytes(len.into()).ok()?)),
        FAR => {
            let stub = leaf.bytes(size_of::<Stub>() as u64).ok()?;
            FarText::is_sound(bytemuck::pod_read_unaligned(stub)).then_some((FAR, stub))
        }
        _ => None,
    }
}

impl Tree {
    /// Whether the entries, which start at the key's place or after it, have a key that is not far.
    #[inline(always)]
    pub(super) fn holds(&self, entries: &[Entry], bytes: &[u8], place: u64, key: Key) -> bool {
        for &entry in entries.iter().take_while(|entry| entry.place == place) {
            let item = self.side.item(entry, bytes, &self.volume);
            match key {
                Key::Int(int) => return container::contains(item, int as u16),
                Key::Bytes(text) if item.data == text && item.home.is_none() => return true,
                Key::Bytes(_) => {}
            }
        }
        false
    }

    /// Whether the contents of a leaf have a key. For a few keys this costs less than parsing it.
    pub(super) fn seek(&self, leaf: &[u8], place: u64, key: Key) -> Result<bool> {
        let (mut leaf, mut previous) = (Fields::new(leaf), None);
        let inconsistent = || self.volume.inconsistent();
        while !leaf.is_empty() {
            match key {
                Key::Int(int) => {
                    let read = Side::Ints.read(&mut leaf, previous);
                    let (own, count, data) = read.ok_or_else(inconsistent)?;
                    if own >= place {
                        let item = Item { place, count, data, home: None };
                        return Ok(own == place && container::contains(item, int as u16));
                    }
                    previous = Some(own);
                }
                Key::Bytes(text) => {
                    let is_equal = match read_text(&mut leaf).ok_or_else(inconsistent)? {
                        (FAR, stub) => {
                            let [own, offset, len] = bytemuck::pod_read_unaligned::<Stub>(stub);
                            own == place
                                && FarText { volume: &self.volume, offset, len }.equals(text)?
                        }
                        // Keys often start alike.
                        (_, own) => own.last_chunk::<8>() == text.last_chunk() && own == text,
                    };
                    if is_equal {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }
}

/// Neighbouring leaves of one segment.
pub(super) struct Leaves<'a> {
    pub segment: &'a Segment,
    pub index: &'a [LeafEntry],
    pub numbers: Range<usize>,
}

impl<'a> Leaves<'a> {
    /// As many as are worth reading at once, from the `first` on.
    pub fn piece(segment: &'a Segment, index: &'a [LeafEntry], first: usize) -> Self {
        let ahead = &index[first..index.len().min(first + PIECE_LEAVES)];
        let count = ahead.partition_point(|leaf| leaf.end - ahead[0].end < PIECE_BYTES);
        Self { segment, index, numbers: first..first + count }
    }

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
