//! A Bloom filter's operations on many keys at once.

use std::ops::Range;

use super::Bloom;
use super::layer::{Layer, Locator, cells};
use super::probe::{Block, Stencil, Target};
use crate::cpu::{self, Cpu};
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
        let (hasher, mut done) = (self.hasher, 0);
        while done < keys.len() {
            let (keys, new) = (&keys[done..], &mut new[done..]);
            let fitting = keys.len().min(self.newest.room());
            if self.older.is_empty() && fitting >= keys.len().min(SIEVE_KEYS) {
                let (keys, new) = (&keys[..fitting], &mut new[..fitting]);
                self.newest.insert_each(
                    self.cpu,
                    keys,
                    new,
                    #[inline(always)]
                    move |key| hasher.rough_hash(key),
                );
                done += fitting;
            } else {
                let len = keys.len().min(SIEVE_KEYS);
                let sieve = &mut Sieve::new(&keys[..len], |key| hasher.rough_hash(key));
                self.insert_sifted(sieve, &mut new[..len]).map_err(|stop| stop.after(done))?;
                done += len;
            }
        }
        Ok(())
    }

    /// Inserts a short batch into a filter that has grown, or is nearly full.
    fn insert_sifted(&mut self, sieve: &mut Sieve, new: &mut [bool]) -> Result<(), Stopped> {
        new.fill(false);
        self.older.iter().rev().for_each(|layer| layer.sift(self.cpu, sieve));
        if sieve.hashes().len() > self.newest.room() {
            self.newest.sift(self.cpu, sieve);
            for (index, &hash) in sieve.hashes().iter().enumerate() {
                let done = sieve.place(index);
                new[done] = self.insert_hash(hash).map_err(|cause| Stopped { done, cause })?;
            }
            return Ok(());
        }
        let (verdicts, salt) = (&mut [false; SIEVE_KEYS][..sieve.hashes().len()], self.newest.salt);
        self.newest.insert_each(self.cpu, sieve.hashes(), verdicts, |hash| hash ^ salt);
        verdicts.iter().enumerate().for_each(|(index, &verdict)| new[sieve.place(index)] = verdict);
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
        if self.older.is_empty() {
            let probes = 0..self.newest.shape.probes as usize;
            return self.newest.pass().test_each(
                self.cpu,
                probes,
                keys,
                found,
                #[inline(always)]
                move |key| hasher.rough_hash(key),
            );
        }
        for (keys, found) in keys.chunks(SIEVE_KEYS).zip(found.chunks_mut(SIEVE_KEYS)) {
            let mut sieve = Sieve::new(keys, |key| hasher.rough_hash(key));
            self.all_layers().rev().for_each(|layer| layer.sift(self.cpu, &mut sieve));
            sieve.report_matches(found);
        }
    }
}

impl Layer {
    fn room(&self) -> usize {
        usize::try_from(self.capacity - self.len).unwrap_or(usize::MAX)
    }

    /// Inserts keys that all have room. `salted` gives a key's hash, xor the layer's salt.
    #[inline(always)]
    fn insert_each<K>(
        &mut self,
        cpu: Cpu,
        keys: &[K],
        new: &mut [bool],
        salted: impl Fn(&K) -> u64 + Copy,
    ) {
        let cells = cells(&mut self.blocks);
        let pass =
            Pass { blocks: cells, segment: self.shape.segment as usize, stencil: self.stencil };
        pass.run(cpu, 0..self.shape.probes as usize, keys, new, salted);
        self.len += new
            .chunks(255)
            .map(|new| u64::from(new.iter().map(|&new| u8::from(new)).sum::<u8>()))
            .sum::<u64>();
    }

    /// Drops the keys that test present in this layer.
    fn sift(&self, cpu: Cpu, sieve: &mut Sieve) {
        let (pass, probes) = (self.pass(), self.shape.probes as usize);
        sieve.keep(false, |hashes, found| {
            pass.test_sparingly(cpu, probes, self.salt, hashes, found)
        });
    }

    #[inline(always)]
    fn pass(&self) -> Pass<'_, Block> {
        Pass { blocks: &self.blocks, segment: self.shape.segment as usize, stencil: self.stencil }
    }
}

/// A batch's way through one layer.
pub(super) struct Pass<'a, B> {
    pub(super) blocks: &'a [B],
    pub(super) segment: usize,
    pub(super) stencil: &'a Stencil,
}

impl Pass<'_, Block> {
    /// Whether each key has all the bits of these probes set.
    #[inline(always)]
    fn test_each<K>(
        &self,
        cpu: Cpu,
        probes: Range<usize>,
        keys: &[K],
        found: &mut [bool],
        salted: impl Fn(&K) -> u64 + Copy,
    ) {
        self.run(cpu, probes, keys, found, salted);
        found.iter_mut().for_each(|found| *found = !*found);
    }

    /// Whether each hash tests present. Most keys are not in any one layer, and the first probe
    /// alone shows that. With more probes than one, there are at most [`SIEVE_KEYS`] hashes.
    pub(super) fn test_sparingly(
        &self,
        cpu: Cpu,
        probes: usize,
        salt: u64,
        hashes: &[u64],
        found: &mut [bool],
    ) {
        let test = |probes, hashes: &[u64], found: &mut [bool]| {
            self.test_each(cpu, probes, hashes, found, move |hash| hash ^ salt)
        };
        test(0..1, hashes, found);
        if probes == 1 {
            return;
        }
        let (mut suspects, mut places, mut len) = ([0; SIEVE_KEYS], [0u8; SIEVE_KEYS], 0);
        for place in memchr::memchr_iter(1, bytemuck::cast_slice(found)) {
            (suspects[len], places[len], len) = (hashes[place], place as u8, len + 1);
        }
        let confirmed = &mut [false; SIEVE_KEYS][..len];
        test(1..probes, &suspects[..len], confirmed);
        places
            .iter()
            .zip(confirmed)
            .for_each(|(&place, confirmed)| found[usize::from(place)] = *confirmed);
    }
}

impl<B: Target> Pass<'_, B> {
    /// Sets `clear[i]` to whether any bit of `keys[i]` was clear. Segments are independent, so the
    /// batch can go through them two at a time.
    #[inline(always)]
    fn run<K>(
        &self,
        cpu: Cpu,
        probes: Range<usize>,
        keys: &[K],
        clear: &mut [bool],
        salted: impl Fn(&K) -> u64 + Copy,
    ) {
        clear.fill(false);
        for first in probes.clone().step_by(2) {
            if first + 1 < probes.end {
                self.run_from::<K, 2>(cpu, first, keys, clear, salted);
            } else {
                self.run_from::<K, 1>(cpu, first, keys, clear, salted);
            }
        }
    }

    #[inline(always)]
    fn run_from<K, const PROBES: usize>(
        &self,
        cpu: Cpu,
        first: usize,
        keys: &[K],
        clear: &mut [bool],
        salted: impl Fn(&K) -> u64,
    ) {
        cpu.run(
            #[inline(always)]
            move |cpu| {
                let (locator, stencil) =
                    (Locator::<B, PROBES>::new(self.blocks, self.segment, first), self.stencil);
                overlap(
                    &mut (),
                    (keys, clear),
                    #[inline(always)]
                    move |_, key| {
                        let spots = locator.spots(salted(key));
                        spots.iter().for_each(|&(block, _)| cpu::prefetch(block));
                        spots
                    },
                    #[inline(always)]
                    move |_, _, clear, spots| {
                        let mut any = false;
                        for (block, pattern) in spots {
                            any |= block.visit(cpu, stencil, pattern);
                        }
                        *clear |= any;
                        true
                    },
                );
            },
        )
    }
}
