//! A cuckoo filter's operations on many keys at once.

use super::Cuckoo;
use super::table::{Present, Table};
use crate::filter::batch::{SHORTEST_BATCH, check_lengths, count_true};
use crate::filter::sieve::{SIEVE_KEYS, Sieve};
use crate::{AsKey, Result, Stopped};

impl Cuckoo {
    /// [`add`](Self::add) on each key in order.
    pub fn add_many<K: AsKey>(&mut self, keys: &[K]) -> Result<(), Stopped> {
        // Each block starts with a wait for memory, which its keys share.
        const BLOCK: usize = 4096;
        let (hasher, added) = (self.hasher, &mut [false; BLOCK]);
        keys.chunks(BLOCK).enumerate().try_for_each(|(block, keys)| {
            let added = &mut added[..keys.len()];
            let outcome = self.add_each(
                keys,
                Present::AddCopy,
                added,
                #[inline(always)]
                |key| hasher.hash(key),
            );
            outcome.map_err(|stop| stop.after(block * BLOCK))
        })
    }

    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        let hasher = self.hasher;
        let has_room = self.newest.shape.capacity - self.newest.used >= keys.len() as u64;
        if (self.older.is_empty() && has_room) || keys.len() < SHORTEST_BATCH {
            return self.add_each(
                keys,
                Present::Skip,
                new,
                #[inline(always)]
                |key| hasher.hash(key),
            );
        }
        let (sieve, added) = (&mut Sieve::new(), &mut [false; SIEVE_KEYS]);
        let mut blocks = keys.chunks(SIEVE_KEYS).zip(new.chunks_mut(SIEVE_KEYS)).enumerate();
        blocks.try_for_each(|(block, (keys, new))| {
            sieve.fill(keys, |key| hasher.hash(key));
            sift(self.older.iter(), sieve);
            let added = &mut added[..sieve.hashes().len()];
            let outcome = self.add_each(sieve.hashes(), Present::Skip, added, |&hash| hash);
            sieve.report_new(added, new);
            outcome
                .map_err(|stop| Stopped { done: block * SIEVE_KEYS + sieve.row(stop.done), ..stop })
        })
    }

    /// Adds keys to the newest table, and grows if need be. With [`Present::Skip`], a long batch
    /// must have none of the keys of the older tables.
    #[inline(always)]
    fn add_each<K>(
        &mut self,
        keys: &[K],
        present: Present,
        added: &mut [bool],
        hash: impl Fn(&K) -> u64 + Copy,
    ) -> Result<(), Stopped> {
        added.fill(false);
        let mut applied = 0;
        if keys.len() >= SHORTEST_BATCH {
            applied = self.newest.add_each(keys, present, added, hash);
            self.len = self.len.saturating_add(count_true(&added[..applied]) as u64);
        }
        // Once the newest table refuses, the rest take the long way.
        for (done, key) in keys.iter().enumerate().skip(applied) {
            added[done] =
                self.add_hash(hash(key), present).map_err(|cause| Stopped { done, cause })?;
        }
        Ok(())
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        let hasher = self.hasher;
        if keys.len() < SHORTEST_BATCH {
            keys.iter().zip(found).for_each(|(key, found)| *found = self.may_contain(key));
        } else if self.older.is_empty() {
            self.newest.test_each(
                keys,
                found,
                #[inline(always)]
                |key| hasher.hash(key),
            );
        } else {
            let sieve = &mut Sieve::new();
            for (keys, found) in keys.chunks(SIEVE_KEYS).zip(found.chunks_mut(SIEVE_KEYS)) {
                sieve.fill(keys, |key| hasher.hash(key));
                sift(self.tables(), sieve);
                sieve.report_matches(found);
            }
        }
    }
}

/// Drops the keys that test present in any of the tables. The newest hold most, so they go first.
fn sift<'a>(tables: impl DoubleEndedIterator<Item = &'a Table>, sieve: &mut Sieve) {
    sieve.sift(tables.rev(), |table, hashes, found| table.test_each(hashes, found, |&hash| hash));
}
