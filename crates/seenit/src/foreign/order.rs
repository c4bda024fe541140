//! The orders in which tools lay bits out in bytes.

/// Where bit i of an array is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitOrder {
    /// In byte i / 8, under the mask 1 << i % 8: `BitSet.toByteArray`, and little-endian words.
    LowFirst,
    /// In byte i / 8, under the mask 0x80 >> i % 8: Redis's `SETBIT`.
    HighFirst,
    /// Under the mask 1 << i % 64 of the big-endian word i / 64: Guava and Go.
    BigEndianWords,
}

impl BitOrder {
    /// The offset of a bit's byte, and its mask.
    pub fn place(self, index: u64) -> (u64, u8) {
        let index = match self {
            Self::LowFirst => index,
            Self::HighFirst => index ^ 7,
            Self::BigEndianWords => index ^ 56,
        };
        (index / 8, 1 << (index % 8))
    }

    /// Turns bytes in this order into [`LowFirst`](Self::LowFirst), or back. Words must be whole.
    pub fn rearrange(self, bytes: &mut [u8]) {
        match self {
            Self::LowFirst => {}
            Self::HighFirst => bytes.iter_mut().for_each(|byte| *byte = byte.reverse_bits()),
            Self::BigEndianWords => {
                for word in bytes.as_chunks_mut().0 {
                    *word = u64::from_be_bytes(*word).to_le_bytes();
                }
            }
        }
    }
}
