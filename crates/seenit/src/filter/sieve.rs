//! Takes a batch through one layer after another, without the keys that have matched.

use super::batch::{LAP, count_true};
use crate::cpu::Cpu;

/// The most keys in a [`Sieve`]. Each layer starts with a wait for memory, which they share.
pub(crate) const SIEVE_KEYS: usize = 1024;

/// The keys of a short batch that no layer has matched yet, in order.
pub(crate) struct Sieve {
    hashes: [u64; SIEVE_KEYS],
    rows: [u16; SIEVE_KEYS],
    /// Keys that have matched stay until they are enough to be worth moving the others.
    matched: [bool; SIEVE_KEYS],
    len: usize,
}

impl Sieve {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { hashes: [0; _], rows: [0; _], matched: [false; _], len: 0 }
    }

    /// Starts again with these keys.
    #[inline(always)]
    pub(crate) fn fill<K>(&mut self, keys: &[K], hash: impl Fn(&K) -> u64) {
        for (slot, key) in self.hashes[..keys.len()].iter_mut().zip(keys) {
            *slot = hash(key);
        }
        self.len = keys.len();
        self.rows[..self.len].iter_mut().zip(0..SIEVE_KEYS).for_each(|(row, at)| *row = at as u16);
    }

    /// Drops the keys that are in any of `layers`. `test` sets a flag for each hash that one holds.
    pub(crate) fn sift<L>(
        &mut self,
        layers: impl Iterator<Item = L>,
        test: impl Fn(L, &[u64], &mut [bool]),
    ) {
        let (found, mut matches) = (&mut [false; SIEVE_KEYS], 0);
        for layer in layers {
            if self.len == 0 {
                return;
            }
            let matched = &mut self.matched[..self.len.next_multiple_of(LAP)];
            found[self.len..matched.len()].fill(false);
            test(layer, &self.hashes[..self.len], &mut found[..self.len]);
            matches = Cpu::best().run(
                #[inline(always)]
                |_| merge_flags(matched, found),
            );
            if matches > self.len / 8 {
                self.drop_matches();
                matches = 0;
            }
        }
        if matches > 0 {
            self.drop_matches();
        }
    }

    fn drop_matches(&mut self) {
        let (len, mut kept) = (self.len.min(SIEVE_KEYS), 0);
        for at in 0..len {
            // Writing first and counting after leaves no branch to mispredict.
            self.hashes[kept % SIEVE_KEYS] = self.hashes[at];
            self.rows[kept % SIEVE_KEYS] = self.rows[at];
            kept += usize::from(!self.matched[at]);
        }
        self.matched[..len].fill(false);
        self.len = kept;
    }

    /// The hashes of the keys left.
    #[inline(always)]
    pub(crate) fn hashes(&self) -> &[u64] {
        &self.hashes[..self.len]
    }

    /// Where in the batch the `index`th key left stands.
    #[inline(always)]
    pub(crate) fn row(&self, index: usize) -> usize {
        self.rows[index % SIEVE_KEYS].into()
    }

    /// Sets the batch's flags: `new` for the keys left, in order, and `false` for the others.
    pub(crate) fn report_new(&self, new: &[bool], by_row: &mut [bool]) {
        by_row.fill(false);
        self.rows[..self.len].iter().zip(new).for_each(|(&row, &new)| by_row[row as usize] = new);
    }

    /// Marks which keys of the batch were dropped.
    pub(crate) fn report_matches(&self, matched: &mut [bool]) {
        matched.fill(true);
        self.rows[..self.len].iter().for_each(|&row| matched[usize::from(row)] = false);
    }
}

/// Sets the `flags` that `others` has, in whole laps, and says how many are then set.
#[inline(always)]
fn merge_flags(flags: &mut [bool], others: &[bool]) -> usize {
    let mut count = 0;
    for (flags, others) in
        flags.as_chunks_mut::<LAP>().0.iter_mut().zip(others.as_chunks::<LAP>().0)
    {
        for key in 0..LAP {
            flags[key] |= others[key];
        }
        count += count_true(flags);
    }
    count
}
