//! A Bloom filter's operations on many keys at once.

use super::Bloom;
use super::layer::Layer;
use crate::cpu::Cpu;
use crate::filter::batch::{SHORTEST_BATCH, check_lengths, count_true};
use crate::filter::sieve::{SIEVE_KEYS, Sieve};
use crate::{AsKey, Result, Stopped};

impl Bloom {
    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`.
    /// On a large filter this is several times faster, since the cache misses overlap.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        let (hasher, mut done) = (self.hasher, 0);
        while self.older.is_empty()
            && let len = (keys.len() - done).min(self.newest.room())
            && len >= (keys.len() - done).clamp(SHORTEST_BATCH, SIEVE_KEYS)
        {
            let (keys, new) = (&keys[done..][..len], &mut new[done..][..len]);
            self.newest.insert_each(
                self.cpu,
                keys,
                new,
                #[inline(always)]
                move |key| hasher.rough_hash(key),
            );
            done += len;
        }
        if keys.len() - done < SHORTEST_BATCH {
            for done in done..keys.len() {
                let verdict = self.insert_hash(hasher.rough_hash(&keys[done]));
                new[done] = verdict.map_err(|cause| Stopped { done, cause })?;
            }
            return Ok(());
        }
        let sieve = &mut Sieve::new();
        for (keys, new) in keys[done..].chunks(SIEVE_KEYS).zip(new[done..].chunks_mut(SIEVE_KEYS)) {
            sieve.fill(keys, |key| hasher.rough_hash(key));
            self.insert_sifted(sieve, new).map_err(|stop| stop.after(done))?;
            done += keys.len();
        }
        Ok(())
    }

    /// Inserts a short batch into a filter that has grown, or is nearly full.
    fn insert_sifted(&mut self, sieve: &mut Sieve, new: &mut [bool]) -> Result<(), Stopped> {
        let full = (sieve.hashes().len() > self.newest.room()).then_some(&self.newest);
        sift(self.cpu, self.older.iter().chain(full), sieve);
        let verdicts = &mut [false; SIEVE_KEYS][..sieve.hashes().len()];
        let fitting = verdicts.len().min(self.newest.room());
        let hashes = &sieve.hashes()[..fitting];
        self.newest.insert_each(self.cpu, hashes, &mut verdicts[..fitting], |&hash| hash);
        sieve.report_new(verdicts, new);
        for (index, &hash) in sieve.hashes().iter().enumerate().skip(fitting) {
            let done = sieve.row(index);
            new[done] = self.insert_hash(hash).map_err(|cause| Stopped { done, cause })?;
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
            for (key, found) in keys.iter().zip(found) {
                *found = self.contains_hash(hasher.rough_hash(key));
            }
        } else if self.older.is_empty() {
            self.newest.view(self.cpu).test_each(
                keys,
                found,
                #[inline(always)]
                move |key| hasher.rough_hash(key),
            );
        } else {
            let sieve = &mut Sieve::new();
            for (keys, found) in keys.chunks(SIEVE_KEYS).zip(found.chunks_mut(SIEVE_KEYS)) {
                sieve.fill(keys, |key| hasher.rough_hash(key));
                sift(self.cpu, self.all_layers(), sieve);
                sieve.report_matches(found);
            }
        }
    }
}

/// Drops the keys that test present in any of the layers. The newest hold most, so they go first.
fn sift<'a>(cpu: Cpu, layers: impl DoubleEndedIterator<Item = &'a Layer>, sieve: &mut Sieve) {
    sieve.sift(layers.rev(), |layer, hashes, found| layer.view(cpu).test_sparingly(hashes, found));
}

impl Layer {
    fn room(&self) -> usize {
        usize::try_from(self.capacity - self.len).unwrap_or(usize::MAX)
    }

    /// Inserts keys that all have room.
    #[inline(always)]
    fn insert_each<K>(
        &mut self,
        cpu: Cpu,
        keys: &[K],
        new: &mut [bool],
        hash: impl Fn(&K) -> u64 + Copy,
    ) {
        self.view_mut(cpu).set_each(keys, new, hash);
        self.len += count_true(new) as u64;
    }
}
