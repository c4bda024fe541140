//! The keys in rising order.

use std::iter::FusedIterator;

use super::IntSet;
use super::leaf::{ALIGN, keys_of_words};

/// A scan takes at least this share of a table at a time, since each call reads all of it.
const SCAN_SHARE: usize = 32;

/// The keys of an [`IntSet`], rising. It holds one range's keys at a time, 4 MiB at most.
#[derive(Clone)]
pub struct IntIter<'a> {
    set: &'a IntSet,
    /// The smallest key not yet considered, or `None` past the end.
    from: Option<u64>,
    ready: Vec<u64>,
    taken: usize,
    left: u64,
}

impl IntSet {
    /// The keys, rising.
    pub fn iter(&self) -> IntIter<'_> {
        IntIter { set: self, from: Some(0), ready: Vec::new(), taken: 0, left: self.len }
    }

    /// Replaces `out` with about `count` of the next keys of one leaf, in no order.
    /// `from` is a multiple of [`ALIGN`], and so is the returned place to go on from.
    pub(crate) fn scan(&self, from: u64, count: usize, out: &mut Vec<u64>) -> Option<u64> {
        out.clear();
        let leaf = self.leaves.get(self.directory.find(from))?;
        let mut last = leaf.last;
        if let Some(words) = leaf.words() {
            let skipped = ((from - leaf.first) / 64) as usize;
            for (i, line) in words[skipped..].chunks(8).enumerate() {
                let first = from + i as u64 * ALIGN;
                out.extend(keys_of_words(first, line));
                if out.len() >= count.min(1 << 12) {
                    last = first + (ALIGN - 1);
                    break;
                }
            }
        } else {
            let mut blocks = leaf.blocks(&self.mixer);
            while let Some(keys) = blocks.next() {
                out.extend(keys.iter().filter(|&&key| key >= from));
            }
            let count = count.max(leaf.len as usize / SCAN_SHARE);
            if count < out.len() {
                last = *out.select_nth_unstable(count).1 | (ALIGN - 1);
                out.retain(|&key| key <= last);
            }
        }
        last.checked_add(1)
    }
}

impl Iterator for IntIter<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        while self.taken == self.ready.len() {
            self.from = self.set.scan(self.from?, usize::MAX, &mut self.ready);
            self.ready.sort_unstable();
            self.taken = 0;
        }
        self.taken += 1;
        self.left -= 1;
        Some(self.ready[self.taken - 1])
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
