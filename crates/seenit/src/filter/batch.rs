//! The loop that makes cache misses overlap.
//!
//! Keys go through it a *lap* at a time. While one lap is hashed, the memory of the lap before is
//! fetched, and then the lap before that is applied. A lap is held column by column, so that the
//! step from hashes to places compiles to vector code.

use std::mem;
use std::ops::Range;

/// The keys of a lap. With fewer, memory has not arrived by the time it is needed.
pub(crate) const LAP: usize = 64;

/// A shorter batch is quicker key by key.
pub(crate) const SHORTEST_BATCH: usize = 4;

/// One number for each key of a lap.
pub(crate) type Column = [u64; LAP];

/// A batch's way through a structure.
pub(crate) trait Pass {
    /// What is read from the keys of a lap.
    type Hashes;
    /// Where they go.
    type Spots;

    /// Room for a lap's spots.
    fn spots(&self) -> Self::Spots;

    /// Works out the spots of a whole lap, stale hashes too: a loop of fixed length needs no
    /// scalar end.
    fn locate(&self, hashes: &mut Self::Hashes, spots: &mut Self::Spots);

    /// Starts loading the memory of one key. Its spot may be stale.
    fn prefetch(&self, spots: &Self::Spots, key: usize);

    /// Applies a lap, which is these rows of the batch. Gives the row where it stopped, if it did.
    fn apply(&mut self, spots: &mut Self::Spots, rows: Range<usize>) -> Option<usize>;

    /// Takes the keys through in order, and says how many were applied. `read` puts a key in its
    /// place among a lap's `hashes`, or returns `false` to end the batch before that key.
    #[inline(always)]
    fn run_with<K>(
        &mut self,
        keys: &[K],
        hashes: &mut Self::Hashes,
        mut read: impl FnMut(&mut Self::Hashes, usize, &K) -> bool,
    ) -> usize {
        let (mut ready, mut coming) = (&mut self.spots(), &mut self.spots());
        let (mut applied, mut fetched, mut located, mut end) = (0, 0, 0, keys.len());
        while applied < end {
            let lap = &keys[located..end];
            let mut len = lap.len().min(LAP);
            // Among the hashing, prefetches cost next to nothing. In a burst they would queue.
            for (at, key) in (0..len).zip(lap) {
                self.prefetch(coming, at);
                if !read(hashes, at, key) {
                    (len, end) = (at, located + at);
                    break;
                }
            }
            (len..(located - fetched).min(LAP)).for_each(|at| self.prefetch(coming, at));
            if applied < fetched
                && let Some(row) = self.apply(ready, applied..fetched)
            {
                return row;
            }
            if len > 0 {
                self.locate(hashes, ready);
            }
            mem::swap(&mut ready, &mut coming);
            (applied, fetched, located) = (fetched, located, located + len);
        }
        end
    }

    /// [`run_with`](Self::run_with), where a key's hash is one word.
    #[inline(always)]
    fn run<K>(&mut self, keys: &[K], hash: impl Fn(&K) -> u64) -> usize
    where
        Self: Pass<Hashes = Aligned<Column>>,
    {
        self.run_with(
            keys,
            &mut Aligned([0; LAP]),
            #[inline(always)]
            |hashes, at, key| {
                hashes.0[at] = hash(key);
                true
            },
        )
    }
}

/// Starts on a cache line, so that no vector straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Aligned<T>(pub(crate) T);

/// Calls `update` with the number of each key of a lap, and its flag.
#[inline(always)]
pub(crate) fn update_flags(flags: &mut [bool], update: impl Fn(usize, &mut bool)) {
    // Only a loop of known length becomes a single vector operation.
    if let Some(flags) = flags.first_chunk_mut::<LAP>() {
        for (key, flag) in flags.iter_mut().enumerate() {
            update(key, flag);
        }
    } else {
        flags.iter_mut().enumerate().for_each(|(key, flag)| update(key, flag));
    }
}

/// A [`Pass`] that takes hashes one at a time. `apply` gets a key's row and hash, and says
/// whether to go on.
pub(crate) struct ByHash<S, P, A> {
    state: S,
    prefetch: P,
    apply: A,
}

impl<S, P: Fn(&S, u64), A: FnMut(&mut S, usize, u64) -> bool> ByHash<S, P, A> {
    #[inline(always)]
    pub(crate) fn new(state: S, prefetch: P, apply: A) -> Self {
        Self { state, prefetch, apply }
    }
}

impl<S, P: Fn(&S, u64), A: FnMut(&mut S, usize, u64) -> bool> Pass for ByHash<S, P, A> {
    type Hashes = Aligned<Column>;
    type Spots = Aligned<Column>;

    #[inline(always)]
    fn spots(&self) -> Self::Spots {
        Aligned([0; LAP])
    }

    #[inline(always)]
    fn locate(&self, hashes: &mut Self::Hashes, spots: &mut Self::Spots) {
        *spots = *hashes;
    }

    #[inline(always)]
    fn prefetch(&self, spots: &Self::Spots, key: usize) {
        (self.prefetch)(&self.state, spots.0[key]);
    }

    #[inline(always)]
    fn apply(&mut self, spots: &mut Self::Spots, rows: Range<usize>) -> Option<usize> {
        for (row, &hash) in rows.zip(&spots.0) {
            if !(self.apply)(&mut self.state, row, hash) {
                return Some(row);
            }
        }
        None
    }
}

/// How many flags are set.
#[inline(always)]
pub(crate) fn count_true(flags: &[bool]) -> usize {
    // Sums of bytes fill a vector's lanes, where sums of words would waste them.
    let sum = |flags: &[bool]| flags.iter().fold(0u8, |sum, &flag| sum.wrapping_add(flag.into()));
    let (laps, rest) = flags.as_chunks::<LAP>();
    laps.iter().fold(sum(rest).into(), |count, lap| count + usize::from(sum(lap)))
}

/// Panics unless a batch has one answer for each key.
#[inline(always)]
#[track_caller]
pub(crate) fn check_lengths<K, A>(keys: &[K], answers: &[A]) {
    assert_eq!(keys.len(), answers.len(), "a batch needs one answer for each key");
}
