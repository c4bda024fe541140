//! Texts too long for a leaf. Each lies apart, as a row of small blocks, so that nothing but
//! listing it needs it in memory whole.

use std::cmp::Ordering;

use crate::file::{CHECKSUM_BYTES, Extent, Volume, seal};
use crate::{MOST_KEY_BYTES, Result};

/// The longest text that lies in a leaf.
pub(crate) const LONGEST_NEAR: usize = 1 << 20;
/// In place of a length, this says that a [`Stub`] follows.
pub(super) const FAR: u32 = LONGEST_NEAR as u32 + 1;
const PIECE_BYTES: u64 = 64 << 10;
const STRIDE: u64 = PIECE_BYTES + CHECKSUM_BYTES as u64;

/// What a leaf has of such a text: its place, its offset and its length.
pub(super) type Stub = [u64; 3];

#[derive(Clone, Copy)]
pub(crate) struct FarText<'a> {
    pub volume: &'a Volume,
    pub offset: u64,
    pub len: u64,
}

impl<'a> FarText<'a> {
    pub(super) fn is_sound([_, offset, len]: Stub) -> bool {
        (FAR.into()..=MOST_KEY_BYTES as u64).contains(&len) && offset <= i64::MAX as u64
    }

    pub fn write(volume: &'a Volume, text: &[u8]) -> Result<Self> {
        let (far, mut block) = (Self::reserve(volume, text.len() as u64), Vec::new());
        for (piece, bytes) in far.pieces().zip(text.chunks(PIECE_BYTES as usize)) {
            bytes.clone_into(&mut block);
            seal(&mut block, 0);
            volume.write_at(piece.offset, &block)?;
        }
        Ok(far)
    }

    fn reserve(volume: &'a Volume, len: u64) -> Self {
        let far = Self { volume, offset: 0, len };
        Self { offset: volume.reserve(far.stored_bytes()), ..far }
    }

    /// The room it takes in the file.
    pub fn stored_bytes(self) -> u64 {
        self.len + self.len.div_ceil(PIECE_BYTES) * CHECKSUM_BYTES as u64
    }

    fn pieces(self) -> impl Iterator<Item = Extent> {
        let end = self.offset + self.stored_bytes();
        let offsets = (self.offset..end).step_by(STRIDE as usize);
        offsets.map(move |offset| Extent { offset, len: STRIDE.min(end - offset) })
    }

    /// The same text in a volume, copied if it lies in another.
    pub fn moved_to(self, volume: &'a Volume) -> Result<Self> {
        if std::ptr::eq(self.volume, volume) {
            return Ok(self);
        }
        let (copy, mut buffer) = (Self::reserve(volume, self.len), Vec::new());
        for (from, to) in self.pieces().zip(copy.pieces()) {
            let block = self.volume.read(from, &mut buffer)?;
            self.volume.unseal(block)?;
            volume.write_at(to.offset, block)?;
        }
        Ok(copy)
    }

    pub fn read(self) -> Result<Vec<u8>> {
        let (mut text, mut buffer) = (Vec::with_capacity(self.len as usize), Vec::new());
        for piece in self.pieces() {
            text.extend_from_slice(self.volume.read_block(piece, &mut buffer)?);
        }
        Ok(text)
    }

    pub fn equals(self, text: &[u8]) -> Result<bool> {
        let (mut is_equal, mut buffer) = (self.len == text.len() as u64, Vec::new());
        for (piece, bytes) in self.pieces().zip(text.chunks(PIECE_BYTES as usize)) {
            is_equal = is_equal && self.volume.read_block(piece, &mut buffer)? == bytes;
        }
        Ok(is_equal)
    }

    /// The order of their bytes.
    pub fn compare(self, other: FarText) -> Result<Ordering> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for (a, b) in self.pieces().zip(other.pieces()) {
            let a = self.volume.read_block(a, &mut ours)?;
            match a.cmp(other.volume.read_block(b, &mut theirs)?) {
                Ordering::Equal => {}
                order => return Ok(order),
            }
        }
        Ok(self.len.cmp(&other.len))
    }
}
