//! One range of the integers, held as a bitmap or as a table.

use std::ops::ControlFlow;

use super::mixer::Mixer;
use super::table::{Offer, Shape};
use crate::cpu::{Cpu, prefetch};
use crate::line::{Line, ones};
use crate::memory::Buffer;
use crate::{Memory, Result};

/// Ranges start on a multiple of this, the bits in a line, so that all bitmaps' words align.
pub(super) const ALIGN: u64 = 512;
/// How many keys a leaf hands out at a time.
pub(super) const BLOCK: usize = 512;

#[repr(align(64))]
pub(super) struct Leaf {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) lines: Buffer<Line>,
    pub(super) len: u32,
    /// A table is rebuilt when `len` reaches this. Removals lower both, so that a table under
    /// churn is also rebuilt in time, and sheds its overflow marks.
    limit: u32,
    /// `None` for a bitmap.
    shape: Option<Shape>,
}

/// Where in its leaf a key belongs. Stale once the leaf is rebuilt.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    line: usize,
    /// The hash in a table; the bit's number in a bitmap.
    code: u64,
}

impl Leaf {
    /// An empty leaf for about `keys` keys, in whichever form is smaller.
    pub(super) fn new(
        first: u64,
        last: u64,
        keys: usize,
        fewest_lines: usize,
        memory: &Memory,
    ) -> Result<Leaf> {
        let (shape, table_lines) = Shape::plan(last - first, keys, fewest_lines);
        let (shape, lines, limit) = if Leaf::bitmap_fits(last - first, table_lines) {
            (None, ((last - first) / ALIGN + 1) as usize, 0)
        } else {
            (Some(shape), table_lines, shape.capacity(table_lines) as u32)
        };
        Ok(Leaf { first, last, lines: Buffer::zeroed(lines, memory)?, len: 0, limit, shape })
    }

    /// Whether a bitmap of the numbers up to `largest` takes at most `lines` lines.
    pub(super) fn bitmap_fits(largest: u64, lines: usize) -> bool {
        largest / ALIGN < lines as u64
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.len >= self.limit
    }

    /// A leaf with no keys and no memory.
    pub(super) fn vacant(first: u64, last: u64, memory: &Memory) -> Leaf {
        Leaf::new(first, last, 0, 0, memory).expect("no keys need no memory")
    }

    pub(super) fn try_clone(&self) -> Result<Leaf> {
        Ok(Leaf { lines: self.lines.try_clone()?, ..*self })
    }

    /// The bitmap's words, unless this is a table.
    pub(super) fn words(&self) -> Option<&[u64]> {
        self.shape.is_none().then(|| self.lines.as_flattened())
    }

    #[inline(always)]
    pub(super) fn place(&self, mixer: &Mixer, key: u64) -> Place {
        let offset = key - self.first;
        match self.shape {
            None => Place { line: (offset / ALIGN) as usize, code: offset % ALIGN },
            Some(shape) => {
                let hash = mixer.mix(offset, shape.spare());
                Place { line: shape.home(hash, self.lines.len()), code: hash }
            }
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, place: Place) {
        prefetch(self.lines.as_ptr().wrapping_add(place.line));
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, Place { line, code }: Place) -> bool {
        match self.shape {
            None => self.lines[line][word_of(code)] >> (code % 64) & 1 == 1,
            Some(shape) => shape.contains(cpu, &self.lines, line, code),
        }
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, cpu: Cpu, place: Place) -> Offer {
        let Place { line, code } = place;
        let offer = match self.shape {
            None => {
                let word = &mut self.lines[line][word_of(code)];
                let new = *word >> (code % 64) & 1 == 0;
                *word |= 1 << (code % 64);
                Offer::Taken { new }
            }
            Some(shape) if self.len < self.limit => shape.offer(cpu, &mut self.lines, line, code),
            Some(_) if self.contains(cpu, place) => Offer::Taken { new: false },
            Some(_) => Offer::NoRoom,
        };
        self.len += u32::from(offer == Offer::Taken { new: true });
        offer
    }

    /// Adds a key known to be absent, while building. False if the table has no room near it.
    #[inline(always)]
    pub(super) fn append(&mut self, Place { line, code }: Place) -> bool {
        self.len += 1;
        match self.shape {
            None => self.lines[line][word_of(code)] |= 1 << (code % 64),
            Some(shape) => return shape.append(&mut self.lines, line, code),
        }
        true
    }

    pub(super) fn remove(&mut self, Place { line, code }: Place) -> bool {
        let removed = match self.shape {
            None => {
                let word = &mut self.lines[line][word_of(code)];
                std::mem::replace(word, *word & !(1 << (code % 64))) != *word
            }
            Some(shape) => shape.remove(&mut self.lines, line, code),
        };
        self.len -= u32::from(removed);
        self.limit = self.limit.saturating_sub(removed.into());
        removed
    }

    /// Fills this empty leaf with the keys of another over the same range.
    /// False if the table had no room near one of them.
    #[inline(always)]
    pub(super) fn copy_from(&mut self, old: &Leaf, mixer: &Mixer) -> bool {
        let (Some(shape), Some(old_shape)) = (self.shape, old.shape) else {
            let mut all =
                |keys: &[u64]| keys.iter().all(|&key| self.append(self.place(mixer, key)));
            return old
                .blocks(mixer, |keys| {
                    if all(keys) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })
                .is_continue();
        };
        // Hashes don't depend on a table's size, so growing reads and writes in order.
        let (mut hashes, mut bucket) = ([0; BLOCK], 0);
        let lines = &mut self.lines[..];
        while bucket < old.lines.len() {
            let count;
            (count, bucket) = old_shape.hashes(&old.lines, bucket, &mut hashes);
            for &hash in &hashes[..count] {
                if !shape.append(lines, shape.home(hash, lines.len()), hash) {
                    return false;
                }
            }
        }
        self.len = old.len;
        true
    }

    /// Calls `visit` with the keys, a block at a time: rising from a bitmap, shuffled from a table.
    #[inline(always)]
    pub(super) fn blocks<B>(
        &self,
        mixer: &Mixer,
        mut visit: impl FnMut(&[u64]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (mut keys, mut line) = ([0; BLOCK], 0);
        while line < self.lines.len() {
            let mut count = 0;
            if let Some(shape) = self.shape {
                (count, line) = shape.hashes(&self.lines, line, &mut keys);
                for key in &mut keys[..count] {
                    *key = self.first + mixer.unmix(*key, shape.spare());
                }
            } else {
                for key in keys_of_words(self.first + line as u64 * ALIGN, &self.lines[line]) {
                    keys[count] = key;
                    count += 1;
                }
                line += 1;
            }
            visit(&keys[..count])?;
        }
        ControlFlow::Continue(())
    }

    /// Appends the keys that are `from` or more, in no order.
    pub(super) fn keys_from(&self, mixer: &Mixer, from: u64, out: &mut Vec<u64>) {
        let _ = self.blocks::<()>(mixer, |keys| {
            out.extend(keys.iter().filter(|&&key| key >= from));
            ControlFlow::Continue(())
        });
    }
}

#[inline(always)]
fn word_of(bit: u64) -> usize {
    (bit / 64 % 8) as usize
}

/// The keys of a bitmap whose lowest bit stands for `first`.
#[inline(always)]
pub(super) fn keys_of_words(first: u64, words: &[u64]) -> impl Iterator<Item = u64> {
    let words = words.iter().enumerate();
    words.flat_map(move |(i, &word)| ones(word).map(move |bit| first + (i * 64 + bit) as u64))
}
