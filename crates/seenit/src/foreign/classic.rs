//! The textbook Bloom filter, which all the other tools have.

use super::framing::Framing;
use super::{Digest, Format, KeyEncoding, Shape};
use crate::cpu::{self, Cpu};
use crate::memory::Buffer;
use crate::{AsKey, Error, Memory, Result};

/// A Bloom filter that sets the same bits as another tool's.
///
/// Like the tool's own, it never grows and never refuses a new key: past its capacity, its rate
/// just rises. Use [`Bloom`](crate::Bloom) unless the filter is shared with that tool.
#[derive(Debug)]
pub struct ClassicBloom {
    pub(super) shape: Shape,
    pub(super) keys: KeyEncoding,
    pub(super) framing: Framing,
    /// Bit i is in byte i / 8, under the mask 1 << i % 8.
    pub(super) bytes: Buffer<u8>,
    pub(super) ones: u64,
    pub(super) cpu: Cpu,
}

impl ClassicBloom {
    /// An empty filter, sized as the tool would size it.
    ///
    /// # Errors
    ///
    /// If the format is not a filter's, the tool would refuse these numbers, or there is no memory.
    pub fn new(format: Format, capacity: u64, rate: f64) -> Result<Self> {
        let (scheme, keys) = format.filter()?;
        Self::with_shape(Shape::for_capacity(scheme, capacity, rate)?, keys, &Memory::default())
    }

    /// An empty filter of a given shape, in the host's memory.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`].
    pub fn with_shape(shape: Shape, keys: KeyEncoding, memory: &Memory) -> Result<Self> {
        Self::framed(shape, keys, Framing::new(&shape), memory)
    }

    pub(super) fn framed(
        shape: Shape,
        keys: KeyEncoding,
        framing: Framing,
        memory: &Memory,
    ) -> Result<Self> {
        let words = shape.bits().max(framing.stored_bits).div_ceil(64);
        let bytes = Buffer::zeroed(usize::try_from(8 * words).unwrap_or(usize::MAX), memory)?;
        Ok(Self { shape, keys, framing, bytes, ones: 0, cpu: Cpu::best() })
    }

    /// Adds a key, and says whether it was new: whether any of its bits was clear.
    ///
    /// # Errors
    ///
    /// If the key doesn't suit the filter's [`KeyEncoding`].
    pub fn insert(&mut self, key: impl AsKey) -> Result<bool> {
        Ok(self.insert_digest(self.digest(key)?))
    }

    /// Whether the key may have been added. `false` is certain.
    ///
    /// # Errors
    ///
    /// As for [`insert`](Self::insert).
    pub fn may_contain(&self, key: impl AsKey) -> Result<bool> {
        Ok(self.may_contain_digest(self.digest(key)?))
    }

    fn digest(&self, key: impl AsKey) -> Result<Digest> {
        self.keys.with_bytes(&key, &mut Vec::new(), |bytes| self.shape.scheme().digest(bytes))
    }

    /// [`insert`](Self::insert), for a key that the filter's scheme has hashed.
    #[inline]
    pub(super) fn insert_digest(&mut self, key: Digest) -> bool {
        let (table, mut set) = (&mut *self.bytes, 0);
        for (byte, mask) in self.shape.indexes(key).map(place_of) {
            set += u64::from(table[byte] & mask == 0);
            table[byte] |= mask;
        }
        self.ones += set;
        set > 0
    }

    /// [`may_contain`](Self::may_contain), for a key that the filter's scheme has hashed.
    #[inline]
    pub(super) fn may_contain_digest(&self, key: Digest) -> bool {
        self.shape.indexes(key).all(|index| has_bit(&self.bytes, index))
    }

    /// Starts loading the first `probes` bits of a key that will soon be asked about.
    #[inline]
    pub(super) fn prefetch(&self, key: Digest, probes: usize) {
        self.shape.indexes(key).take(probes).for_each(|index| prefetch_bit(&self.bytes, index));
    }

    /// Adds the keys of another filter, as Guava's `putAll` and Go's `Merge` do.
    ///
    /// # Errors
    ///
    /// [`Error::Incompatible`] unless the two have one shape and one key encoding.
    pub fn union_with(&mut self, other: &Self) -> Result<()> {
        self.ones = self.ones_of_union(other)?;
        self.bytes.iter_mut().zip(&*other.bytes).for_each(|(byte, other)| *byte |= other);
        Ok(())
    }

    /// How many bits would be set after [`union_with`](Self::union_with).
    pub(super) fn ones_of_union(&self, other: &Self) -> Result<u64> {
        if (self.shape, self.keys) != (other.shape, other.keys) {
            return Err(Error::Incompatible("their sizes, hashes or key encodings differ"));
        }
        let [ours, theirs]: [&[u64]; 2] = [self, other].map(|it| bytemuck::cast_slice(&it.bytes));
        Ok(self.cpu.run(
            #[inline(always)]
            |_| {
                let mut ones = self.ones;
                for (ours, theirs) in ours.iter().zip(theirs) {
                    ones += u64::from((theirs & !ours).count_ones());
                }
                ones
            },
        ))
    }

    /// The scheme and the numbers of bits and hashes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// How many bits are set.
    pub fn ones(&self) -> u64 {
        self.ones
    }

    /// About how many keys it holds: Guava's `approximateElementCount`.
    pub fn estimated_len(&self) -> u64 {
        self.shape.estimated_len(self.ones)
    }

    /// The chance of a false positive now: Guava's `expectedFpp`.
    pub fn current_rate(&self) -> f64 {
        self.shape.rate_at(self.ones)
    }

    /// The bytes that it takes from its [`Memory`].
    pub fn memory_bytes(&self) -> usize {
        self.bytes.bytes()
    }

    /// The bits, padded to whole words of 64. Bit i is in byte i / 8, under the mask 1 << i % 8,
    /// which is also RedisBloom's order.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Overwrites a part of [`as_bytes`](Self::as_bytes).
    ///
    /// # Errors
    ///
    /// [`Error::BadArgument`] if the part would reach past the end.
    pub fn write_bytes(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let part = self.bytes.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
        let part = part.ok_or(Error::BadArgument("there are more bits than the filter has"))?;
        self.ones = self.ones - count_ones(part) + count_ones(bytes);
        part.copy_from_slice(bytes);
        Ok(())
    }

    /// A copy in the same memory.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`].
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { bytes: self.bytes.try_clone()?, framing: self.framing.clone(), ..*self })
    }
}

/// A bit's byte, and its mask there.
#[inline(always)]
pub(super) fn place_of(index: u64) -> (usize, u8) {
    ((index / 8) as usize, (1u64 << (index % 8)) as u8)
}

#[inline(always)]
pub(super) fn has_bit(bytes: &[u8], index: u64) -> bool {
    let (byte, mask) = place_of(index);
    bytes[byte] & mask != 0
}

#[inline(always)]
pub(super) fn prefetch_bit(bytes: &[u8], index: u64) {
    cpu::prefetch(bytes.as_ptr().wrapping_add(place_of(index).0));
}

/// How many bits of these bytes are set.
#[doc(hidden)]
pub fn count_ones(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    Cpu::best().run(
        #[inline(always)]
        |_| {
            let words = words.iter().map(|&word| u64::from_ne_bytes(word));
            let all = words.chain(rest.iter().map(|&byte| byte.into()));
            all.map(|word| u64::from(word.count_ones())).sum()
        },
    )
}
