//! Keys that lie in one buffer, as a reader of records finds them.

use std::ops::Range;

use crate::cpu::Cpu;
use crate::decimal::{eight_plain_decimals, plain_decimal_at};
use crate::{AsKey, Key};

/// Keys that can be read by row: a slice of keys, or a [`KeyBatch`].
pub trait KeyRows {
    /// The number of keys.
    fn rows(&self) -> usize;

    /// Calls `read` with the key of a row.
    fn with_row<R>(&self, row: usize, read: impl FnOnce(Key<'_>) -> R) -> R;

    /// The keys of some rows as a slice, if they are all integers and are held so.
    /// Only speed depends on it.
    fn ints_in(&self, _rows: Range<usize>) -> Option<&[u64]> {
        None
    }

    /// [`ints_in`](Self::ints_in) every row.
    fn as_ints(&self) -> Option<&[u64]> {
        self.ints_in(0..self.rows())
    }
}

impl<K: AsKey> KeyRows for [K] {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn with_row<R>(&self, row: usize, read: impl FnOnce(Key<'_>) -> R) -> R {
        self[row].with_key(read)
    }
}

/// A buffer of under 4 GiB and the keys in it. It borrows nothing, so threads can pass it on.
///
/// ```
/// use seenit::{Key, KeyBatch};
///
/// let mut batch = KeyBatch::default();
/// batch.bytes.extend_from_slice(b"7,007");
/// batch.extend_from_ranges([0..1, 2..5]);
/// assert!(batch.iter().eq([Key::Int(7), Key::Bytes(b"007")]));
/// ```
#[derive(Default)]
pub struct KeyBatch {
    /// What the text keys point into. Once they are listed it may only be added to.
    pub bytes: Vec<u8>,
    /// An integer key, or a text key's start above its end.
    values: Vec<u64>,
    is_int: Vec<bool>,
}

impl KeyBatch {
    /// The number of keys.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Forgets the keys and keeps the bytes.
    pub fn clear_keys(&mut self) {
        self.values.clear();
        self.is_int.clear();
    }

    /// Adds an integer key.
    #[inline]
    pub fn push_int(&mut self, int: u64) {
        self.values.push(int);
        self.is_int.push(true);
    }

    /// Adds a key, copying its text to the end of [`bytes`](Self::bytes).
    #[inline]
    pub fn push(&mut self, key: Key<'_>) {
        let text = match key {
            Key::Int(int) => return self.push_int(int),
            Key::Bytes(text) => text,
        };
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(text);
        self.extend_from_ranges(std::iter::once(start..self.bytes.len() as u32));
    }

    /// Adds the keys spelled by these ranges of [`bytes`](Self::bytes).
    /// Plain decimals are read with vector instructions, so pass many ranges at once.
    ///
    /// # Panics
    ///
    /// If a range is not within the bytes.
    #[inline]
    pub fn extend_from_ranges(&mut self, ranges: impl IntoIterator<Item = Range<u32>>) {
        let first = self.len();
        self.values.extend(
            ranges.into_iter().map(|range| u64::from(range.start) << 32 | u64::from(range.end)),
        );
        self.is_int.resize(self.len(), false);
        self.read_decimals(first);
    }

    fn read_decimals(&mut self, first: usize) {
        let (bytes, values, is_int) =
            (&self.bytes[..], &mut self.values[first..], &mut self.is_int[first..]);
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for (values, is_int) in values.chunks_mut(8).zip(is_int.chunks_mut(8)) {
                    if let (Some(values), Some(is_int)) =
                        (values.first_chunk_mut(), is_int.first_chunk_mut())
                        && let Some(plain) = eight_plain_decimals(cpu, bytes, values)
                    {
                        *is_int = std::array::from_fn::<_, 8, _>(|i| plain >> i & 1 == 1);
                        continue;
                    }
                    for (value, is_int) in values.iter_mut().zip(is_int) {
                        let int = plain_decimal_at(cpu, bytes, range_of(*value));
                        (*value, *is_int) = (int.unwrap_or(*value), int.is_some());
                    }
                }
            },
        );
    }

    /// The key of a row.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[inline(always)]
    pub fn key(&self, row: usize) -> Key<'_> {
        let value = self.values[row];
        if self.is_int[row] { Key::Int(value) } else { Key::Bytes(&self.bytes[range_of(value)]) }
    }

    /// The keys, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Key<'_>> {
        (0..self.len()).map(|row| self.key(row))
    }
}

impl<K: AsKey> FromIterator<K> for KeyBatch {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut batch = Self::default();
        keys.into_iter().for_each(|key| key.with_key(|key| batch.push(key)));
        batch
    }
}

#[inline(always)]
fn range_of(value: u64) -> Range<usize> {
    (value >> 32) as usize..value as u32 as usize
}

impl KeyRows for KeyBatch {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn with_row<R>(&self, row: usize, read: impl FnOnce(Key<'_>) -> R) -> R {
        read(self.key(row))
    }

    #[inline(always)]
    fn ints_in(&self, rows: Range<usize>) -> Option<&[u64]> {
        // Without an early exit this compiles to vectors.
        self.is_int[rows.clone()]
            .iter()
            .fold(true, |all, &is_int| all & is_int)
            .then_some(&self.values[rows])
    }
}
