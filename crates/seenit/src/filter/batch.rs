//! The loop that makes cache misses overlap.

use std::mem::MaybeUninit;

/// Keys are hashed and prefetched this many at a time, one lap ahead of those being applied.
/// Page walks overlap only if the prefetches stand close together.
const AHEAD: usize = 64;

/// Calls `start` and later `finish` for each of `keys`, both in order.
///
/// `start` hashes a key and prefetches its memory. `finish` gets the key's index, its answer to fill
/// in and what `start` found, and returns whether to go on. The result is the index where it
/// didn't, or else the length.
#[inline(always)]
pub(crate) fn overlap<S, K, A, T: Copy>(
    state: &mut S,
    (keys, answers): (&[K], &mut [A]),
    start: impl Fn(&S, &K) -> T,
    mut finish: impl FnMut(&mut S, usize, &mut A, T) -> bool,
) -> usize {
    let mut rings = [[MaybeUninit::uninit(); AHEAD]; 2];
    let mut ahead = keys.chunks(AHEAD);
    for (slot, key) in rings[0].iter_mut().zip(ahead.next().unwrap_or_default()) {
        slot.write(start(state, key));
    }
    for (lap, answers) in answers[..keys.len()].chunks_mut(AHEAD).enumerate() {
        for (slot, key) in rings[(lap + 1) % 2].iter_mut().zip(ahead.next().unwrap_or_default()) {
            slot.write(start(state, key));
        }
        for (at, (slot, answer)) in rings[lap % 2].iter().zip(answers).enumerate() {
            // SAFETY: the lap before filled one slot for each of these answers.
            if !finish(state, lap * AHEAD + at, answer, unsafe { slot.assume_init() }) {
                return lap * AHEAD + at;
            }
        }
    }
    keys.len()
}

/// The most keys in a [`Sieve`].
pub(crate) const SIEVE_KEYS: usize = 256;

/// The keys of a short batch that no layer has matched yet, in order.
pub(crate) struct Sieve {
    hashes: [u64; SIEVE_KEYS],
    places: [u8; SIEVE_KEYS],
    len: usize,
}

impl Sieve {
    #[inline(always)]
    pub(crate) fn new<K>(keys: &[K], hash: impl Fn(&K) -> u64) -> Self {
        let places = std::array::from_fn(|place| place as u8);
        let mut sieve = Self { hashes: [0; SIEVE_KEYS], places, len: keys.len() };
        for (slot, key) in sieve.hashes[..keys.len()].iter_mut().zip(keys) {
            *slot = hash(key);
        }
        sieve
    }

    /// Keeps the keys whose flag is `wanted`. `test` gets the hashes and sets their flags.
    #[inline(always)]
    pub(crate) fn keep(&mut self, wanted: bool, test: impl FnOnce(&[u64], &mut [bool])) {
        let flags = &mut [false; SIEVE_KEYS][..self.len];
        test(self.hashes(), flags);
        if flags.iter().fold(true, |all, &flag| all & (flag == wanted)) {
            return;
        }
        self.len = 0;
        for (index, &flag) in flags.iter().enumerate() {
            // Writing first and counting after leaves no branch to mispredict.
            self.hashes[self.len % SIEVE_KEYS] = self.hashes[index];
            self.places[self.len % SIEVE_KEYS] = self.places[index];
            self.len += usize::from(flag == wanted);
        }
    }

    /// The hashes of the keys left.
    #[inline(always)]
    pub(crate) fn hashes(&self) -> &[u64] {
        &self.hashes[..self.len]
    }

    /// Where in the batch the `index`th key left stands.
    #[inline(always)]
    pub(crate) fn place(&self, index: usize) -> usize {
        self.places[index % SIEVE_KEYS].into()
    }

    /// Marks which keys of the batch were dropped.
    #[inline(always)]
    pub(crate) fn report_matches(&self, matched: &mut [bool]) {
        matched.fill(true);
        (0..self.len).for_each(|index| matched[self.place(index)] = false);
    }
}

/// Panics unless a batch has one answer for each key.
#[inline(always)]
#[track_caller]
pub(crate) fn check_lengths<K, A>(keys: &[K], answers: &[A]) {
    assert_eq!(keys.len(), answers.len(), "a batch needs one answer for each key");
}
