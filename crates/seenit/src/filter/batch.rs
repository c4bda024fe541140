//! The loop that makes cache misses overlap.

/// How many keys are hashed and prefetched ahead of the one being applied.
const AHEAD: usize = 32;

/// Calls `start` and later `finish` for each index below `len`, both in order.
///
/// `start` hashes a key and prefetches its memory; `finish` gets that hash and returns whether to
/// go on. The result is how many keys were finished, not counting one that returned `false`.
#[inline(always)]
pub(crate) fn overlap<S: ?Sized>(
    state: &mut S,
    len: usize,
    start: impl Fn(&S, usize) -> u64,
    mut finish: impl FnMut(&mut S, usize, u64) -> bool,
) -> usize {
    let mut hashes = [0; AHEAD];
    for (index, hash) in hashes.iter_mut().enumerate().take(len) {
        *hash = start(state, index);
    }
    for index in 0..len {
        let hash = hashes[index % AHEAD];
        if index + AHEAD < len {
            hashes[index % AHEAD] = start(state, index + AHEAD);
        }
        if !finish(state, index, hash) {
            return index;
        }
    }
    len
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

    /// Drops the keys that `matches`. `prefetch` hands back the hash that it is given.
    #[inline(always)]
    pub(crate) fn drop_matches(
        &mut self,
        prefetch: impl Fn(u64) -> u64,
        matches: impl Fn(u64) -> bool,
    ) {
        let (len, mut kept) = (self.len, 0);
        overlap(
            self,
            len,
            #[inline(always)]
            |sieve, index| prefetch(sieve.hashes[index % SIEVE_KEYS]),
            #[inline(always)]
            |sieve, index, hash| {
                // Writing first and counting after leaves no branch to mispredict.
                sieve.hashes[kept % SIEVE_KEYS] = hash;
                sieve.places[kept % SIEVE_KEYS] = sieve.places[index % SIEVE_KEYS];
                kept += usize::from(!matches(hash));
                true
            },
        );
        self.len = kept;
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
