//! Many indexes at a time, so that their cache misses overlap.

use std::ptr::NonNull;

use super::{Bitmap, bit, locate};
use crate::Stopped;
use crate::cpu::{Cpu, prefetch};
use crate::exact::granted;

/// How many indexes ahead a batch asks for its cache lines.
const AHEAD: usize = 64;

impl Bitmap {
    /// [`contains`](Self::contains) for each index, with the cache misses overlapped.
    ///
    /// Like every batch method, it panics unless both slices are equally long.
    pub fn contains_many(&self, indexes: &[u64], found: &mut [bool]) {
        self.for_each_word(
            (indexes, found),
            #[inline(always)]
            // SAFETY: the word is in one of our pages, which `&self` lets us read.
            |word, bit| Some(word.is_some_and(|word| unsafe { word.read() } & bit != 0)),
        );
    }

    /// [`insert`](Self::insert) for each index in turn, with the cache misses overlapped.
    pub fn insert_many(&mut self, indexes: &[u64], new: &mut [bool]) {
        granted(self.try_insert_many(indexes, new));
    }

    /// [`insert_many`](Self::insert_many), which stops at the first index refused memory.
    pub fn try_insert_many(&mut self, indexes: &[u64], new: &mut [bool]) -> Result<(), Stopped> {
        assert_eq!(indexes.len(), new.len(), "one verdict for each index");
        let mut done = 0;
        loop {
            done += self.for_each_word(
                (&indexes[done..], &mut new[done..]),
                #[inline(always)]
                // SAFETY: the word is in one of our pages, which `&mut self` lets us change.
                |word, bit| word.map(|word| unsafe { word.replace(word.read() | bit) } & bit == 0),
            );
            let Some(&index) = indexes.get(done) else { return Ok(()) };
            self.grow_to(index).map_err(|cause| Stopped { done, cause })?;
        }
    }

    /// [`remove`](Self::remove) for each index in turn, with the cache misses overlapped.
    pub fn remove_many(&mut self, indexes: &[u64], removed: &mut [bool]) {
        self.for_each_word(
            (indexes, removed),
            #[inline(always)]
            |word, bit| {
                // SAFETY: the word is in one of our pages, which `&mut self` lets us change.
                Some(
                    word.is_some_and(|word| unsafe { word.replace(word.read() & !bit) } & bit != 0),
                )
            },
        );
    }

    /// Gives `judge` each index's word, if it has one, and its bit there, until that has no
    /// verdict. Says how many verdicts there were.
    #[inline(always)]
    fn for_each_word(
        &self,
        (indexes, verdicts): (&[u64], &mut [bool]),
        judge: impl Fn(Option<NonNull<u64>>, u64) -> Option<bool>,
    ) -> usize {
        assert_eq!(indexes.len(), verdicts.len(), "one verdict for each index");
        let fetch = |index: u64| {
            let (page, at) = locate(index);
            let word = self.pages.buffer(page)?.pointer(at)?;
            prefetch(word.as_ptr());
            Some(word)
        };
        Cpu::best().run(
            #[inline(always)]
            |_| {
                let mut words = [None; AHEAD];
                words.iter_mut().zip(indexes).for_each(|(word, &index)| *word = fetch(index));
                for (at, (&index, verdict)) in indexes.iter().zip(verdicts).enumerate() {
                    let Some(judged) = judge(words[at % AHEAD], bit(index)) else { return at };
                    *verdict = judged;
                    if let Some(later) = indexes.get(at + AHEAD) {
                        prefetch(std::ptr::from_ref(later).wrapping_add(4 * AHEAD));
                        words[at % AHEAD] = fetch(*later);
                    }
                }
                indexes.len()
            },
        )
    }
}
