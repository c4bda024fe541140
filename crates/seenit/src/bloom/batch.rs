//! A Bloom filter's operations on many keys at once.

use super::Bloom;
use super::layer::Layer;
use crate::cpu::Cpu;
use crate::filter::batch::{SIEVE_KEYS, Sieve, check_lengths, overlap};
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
        let mut done = 0;
        while done < keys.len() {
            let (keys, new) = (&keys[done..], &mut new[done..]);
            let (tried, applied) = if self.older.is_empty() {
                (keys.len(), self.insert_in_one_layer(keys, new))
            } else {
                let len = keys.len().min(SIEVE_KEYS);
                let mut sieve = Sieve::new(&keys[..len], |key| self.hasher.hash(key));
                (len, self.insert_sifted(&mut sieve, &mut new[..len]))
            };
            done += applied;
            if applied < tried {
                self.grow().map_err(|cause| Stopped { done, cause })?;
            }
        }
        Ok(())
    }

    /// Returns how many keys were applied before one found no room.
    fn insert_in_one_layer<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> usize {
        let (hasher, new) = (self.hasher, &mut new[..keys.len()]);
        self.newest.insert_each(
            self.cpu,
            keys.len(),
            #[inline(always)]
            move |index| hasher.hash(&keys[index]),
            #[inline(always)]
            move |index, verdict| new[index] = verdict,
        )
    }

    /// The same for a filter that has grown.
    fn insert_sifted(&mut self, sieve: &mut Sieve, new: &mut [bool]) -> usize {
        self.older.iter().rev().for_each(|layer| layer.sift(self.cpu, sieve));
        new.fill(false);
        let hashes = sieve.hashes();
        let applied = self.newest.insert_each(
            self.cpu,
            hashes.len(),
            #[inline(always)]
            |index| hashes[index],
            #[inline(always)]
            |index, verdict| new[sieve.place(index)] = verdict,
        );
        if applied < hashes.len() { sieve.place(applied) } else { new.len() }
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        if self.older.is_empty() {
            let hasher = self.hasher;
            return self.newest.test_each(
                self.cpu,
                found,
                #[inline(always)]
                move |index| hasher.hash(&keys[index]),
            );
        }
        for (keys, found) in keys.chunks(SIEVE_KEYS).zip(found.chunks_mut(SIEVE_KEYS)) {
            let mut sieve = Sieve::new(keys, |key| self.hasher.hash(key));
            self.all_layers().rev().for_each(|layer| layer.sift(self.cpu, &mut sieve));
            sieve.report_matches(found);
        }
    }
}

impl Layer {
    /// Inserts `hash(index)` for each index below `len`, until a new one finds the layer full.
    /// Returns how many were applied.
    #[inline(always)]
    fn insert_each(
        &mut self,
        cpu: Cpu,
        len: usize,
        hash: impl Fn(usize) -> u64,
        mut report: impl FnMut(usize, bool),
    ) -> usize {
        self.layout.run(
            cpu,
            #[inline(always)]
            move |cpu, layout| {
                let mut room = self.capacity - self.len;
                let applied = overlap(
                    &mut *self.blocks,
                    len,
                    #[inline(always)]
                    |blocks, index| layout.prefetch(blocks, hash(index)),
                    #[inline(always)]
                    |blocks, index, hash| {
                        if room == 0 && !layout.contains(cpu, blocks, hash) {
                            return false;
                        }
                        let new = layout.insert(cpu, blocks, hash);
                        room -= u64::from(new);
                        report(index, new);
                        true
                    },
                );
                self.len = self.capacity - room;
                applied
            },
        )
    }

    #[inline(always)]
    fn test_each(&self, cpu: Cpu, found: &mut [bool], hash: impl Fn(usize) -> u64) {
        self.layout.run(
            cpu,
            #[inline(always)]
            move |cpu, layout| {
                let (blocks, len) = (&*self.blocks, found.len());
                overlap(
                    found,
                    len,
                    #[inline(always)]
                    |_, index| layout.prefetch(blocks, hash(index)),
                    #[inline(always)]
                    |found, index, hash| {
                        found[index] = layout.contains(cpu, blocks, hash);
                        true
                    },
                );
            },
        )
    }

    /// Drops the keys that test present in this layer.
    fn sift(&self, cpu: Cpu, sieve: &mut Sieve) {
        self.layout.run(
            cpu,
            #[inline(always)]
            move |cpu, layout| {
                let blocks = &*self.blocks;
                sieve.drop_matches(
                    #[inline(always)]
                    |hash| layout.prefetch(blocks, hash),
                    #[inline(always)]
                    |hash| layout.contains(cpu, blocks, hash),
                )
            },
        )
    }
}
