//! The keys in rising order.

use std::iter::FusedIterator;

use super::IntSet;
use super::leaf::ALIGN;
use crate::bits::append_ones;
use crate::cpu::Cpu;
use crate::sort::sort;

/// A scan takes at least this share of a table at a time, since each call reads all of it.
const SCAN_SHARE: usize = 32;
/// A scan stops listing a bitmap at about this many keys, which stay in cache.
const MOST_LISTED: usize = 2048;

/// The keys of an [`IntSet`], rising. It holds one range's keys at a time, in 6 MiB at most.
#[derive(Clone)]
pub struct IntIter<'a> {
    set: &'a IntSet,
    /// The smallest key not yet considered, or `None` past the end.
    from: Option<u64>,
    ready: Vec<u64>,
    /// Room for sorting.
    spare: Vec<u64>,
    taken: usize,
    left: u64,
}

impl IntSet {
    /// The keys, rising.
    pub fn iter(&self) -> IntIter<'_> {
        let (ready, spare) = (Vec::new(), Vec::new());
        IntIter { set: self, from: Some(0), ready, spare, taken: 0, left: self.len }
    }

    /// Replaces `out` with about `count` of the next keys of one leaf, in no order.
    /// `from` is a multiple of [`ALIGN`], and so is the returned place to go on from.
    pub(crate) fn scan(&self, from: u64, count: usize, out: &mut Vec<u64>) -> Option<u64> {
        out.clear();
        let leaf = self.leaves.get(self.directory.find(from))?;
        let mut last = leaf.last;
        if let Some(words) = leaf.words() {
            let (words, mut offsets) = (&words[((from - leaf.first) / 64) as usize..], Vec::new());
            let (count, mut listed) = (count.min(MOST_LISTED), 0);
            // Whole lines, and few enough that even full ones don't go far past the count.
            for lines in words.chunks(8 * count.div_ceil(ALIGN as usize).max(1)) {
                append_ones(Cpu::best(), lines, listed, &mut offsets);
                listed += 64 * lines.len() as u32;
                if offsets.len() >= count {
                    last = from + u64::from(listed - 1);
                    break;
                }
            }
            out.extend(offsets.iter().map(|&offset| from + u64::from(offset)));
        } else {
            let mut blocks = leaf.blocks(&self.mixer);
            while let Some(keys) = blocks.next() {
                out.extend_from_slice(keys);
            }
            if from > leaf.first {
                out.retain(|&key| key >= from);
            }
            let count = count.max(leaf.len as usize / SCAN_SHARE);
            if count < out.len() {
                last = *out.select_nth_unstable(count).1 | (ALIGN - 1);
                out.retain(|&key| key <= last);
            }
        }
        last.checked_add(1)
    }

    /// Like [`scan`](Self::scan), with as many keys as come easily, rising.
    pub(super) fn scan_rising(
        &self,
        from: u64,
        out: &mut Vec<u64>,
        spare: &mut Vec<u64>,
    ) -> Option<u64> {
        let next = self.scan(from, usize::MAX, out);
        if self.leaves.get(self.directory.find(from))?.words().is_none() {
            spare.resize(spare.len().max(out.len()), 0);
            let spare = &mut spare[..out.len()];
            sort(out, spare);
        }
        next
    }
}

impl Iterator for IntIter<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        while self.taken == self.ready.len() {
            self.from = self.set.scan_rising(self.from?, &mut self.ready, &mut self.spare);
            self.taken = 0;
        }
        self.taken += 1;
        self.left -= 1;
        Some(self.ready[self.taken - 1])
    }

    #[inline]
    fn fold<B, F: FnMut(B, u64) -> B>(mut self, mut sum: B, mut add: F) -> B {
        loop {
            sum = self.ready[self.taken..].iter().copied().fold(sum, &mut add);
            let Some(from) = self.from else { return sum };
            self.from = self.set.scan_rising(from, &mut self.ready, &mut self.spare);
            self.taken = 0;
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for IntIter<'_> {}
impl FusedIterator for IntIter<'_> {}

impl<'a> IntoIterator for &'a IntSet {
    type Item = u64;
    type IntoIter = IntIter<'a>;

    fn into_iter(self) -> IntIter<'a> {
        self.iter()
    }
}
