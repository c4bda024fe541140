//! Many keys at a time, so that their cache misses overlap.

use super::IntSet;
use super::leaf::Place;
use super::table::Offer;
use crate::Stopped;
use crate::cpu::Cpu;

/// How many keys ahead a line is asked for: enough to cover a miss that also walks page tables.
const AHEAD: usize = 32;

/// The leaves and places of the keys whose lines are on their way.
type Ring = [(usize, Place); AHEAD];

impl IntSet {
    /// Adds the keys in order, and sets `new[i]` to whether `keys[i]` was new.
    ///
    /// # Errors
    ///
    /// Stops at the first key that the set's memory has no room for.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn try_insert_many(&mut self, keys: &[u64], new: &mut [bool]) -> Result<(), Stopped> {
        assert_eq!(keys.len(), new.len(), "one verdict for each key");
        let mut done = 0;
        loop {
            if !self.leaves.is_empty() {
                let (keys, new) = (&keys[done..], &mut new[done..]);
                done += Cpu::best().run(
                    #[inline(always)]
                    |cpu| self.insert_while_room(cpu, keys, new),
                );
            }
            let Some(&key) = keys.get(done) else { return Ok(()) };
            self.grow(self.directory.find(key)).map_err(|cause| Stopped { done, cause })?;
        }
    }

    /// Sets `found[i]` to whether the set holds `keys[i]`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn contains_many(&self, keys: &[u64], found: &mut [bool]) {
        assert_eq!(keys.len(), found.len(), "one verdict for each key");
        if self.leaves.is_empty() {
            return found.fill(false);
        }
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                let mut ring = self.start(keys);
                for (i, found) in found.iter_mut().enumerate() {
                    let (leaf, place) = self.advance(&mut ring, keys, i);
                    *found = self.leaves[leaf].contains(cpu, place);
                }
            },
        );
    }

    /// Removes the keys in order, and sets `removed[i]` to whether `keys[i]` was there.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn remove_many(&mut self, keys: &[u64], removed: &mut [bool]) {
        assert_eq!(keys.len(), removed.len(), "one verdict for each key");
        for (keys, removed) in keys.chunks(8 * AHEAD).zip(removed.chunks_mut(8 * AHEAD)) {
            // The look-up also brings in the lines that the removals need.
            self.contains_many(keys, removed);
            for (&key, removed) in keys.iter().zip(removed) {
                *removed = *removed && self.remove(key);
            }
        }
    }

    /// Inserts keys until one needs its leaf to grow. Returns how many it got through.
    #[inline(always)]
    fn insert_while_room(&mut self, cpu: Cpu, keys: &[u64], new: &mut [bool]) -> usize {
        let mut ring = self.start(keys);
        let (mut done, mut added) = (0, 0);
        for verdict in new {
            let (leaf, place) = self.advance(&mut ring, keys, done);
            let Offer::Taken { new } = self.leaves[leaf].offer(cpu, place) else { break };
            *verdict = new;
            added += u64::from(new);
            done += 1;
        }
        self.len += added;
        done
    }

    #[inline(always)]
    fn start(&self, keys: &[u64]) -> Ring {
        let mut ring = Ring::default();
        for (entry, &key) in ring.iter_mut().zip(keys) {
            *entry = self.fetch(key);
        }
        ring
    }

    /// Takes the place of key `i` from the ring, and puts a later key's in.
    #[inline(always)]
    fn advance(&self, ring: &mut Ring, keys: &[u64], i: usize) -> (usize, Place) {
        let due = ring[i % AHEAD];
        if let Some(&later) = keys.get(i + AHEAD) {
            ring[i % AHEAD] = self.fetch(later);
        }
        due
    }

    #[inline(always)]
    fn fetch(&self, key: u64) -> (usize, Place) {
        let index = self.directory.find(key);
        let leaf = &self.leaves[index];
        let place = leaf.place(&self.mixer, key);
        leaf.prefetch(place);
        (index, place)
    }
}
