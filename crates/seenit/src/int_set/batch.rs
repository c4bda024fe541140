//! Many keys at a time, so that their cache misses overlap.
//!
//! A first pass looks at one prefetched line for each key, and takes no branch that depends on
//! it. The few keys that this doesn't settle are done afterwards, in order. That changes no
//! verdict: if a key is unsettled, so is each later copy of it.

use super::IntSet;
use super::burst::{BURST, Burst};
use super::directory::Finder;
use super::leaf::Leaf;
use super::mixer::Mixer;
use super::outline::{Form, Place};
use super::table::Glance;
use crate::Stopped;
use crate::bits::{bits_of, bits_of_first, ones};
use crate::cpu::{Cpu, prefetch};

/// Keys in a pass: few enough that their lines are still in cache for the unsettled ones.
const PASS: usize = 2048;

/// Calls `glance` with each key's leaf, its form if all share one, and its place, once its line has
/// arrived. A verdict is whether that settles the key as `wanted`, found or not. Returns the
/// unsettled rows, with their next lines on the way.
#[inline(always)]
fn sweep<L: std::ops::Deref<Target = [Leaf]>>(
    (mut leaves, finder, mixer): (L, Finder, Mixer),
    keys: &[u64],
    (verdicts, wanted): (&mut [bool], bool),
    glance: impl Fn(&mut L, usize, Option<Form>, Place) -> Glance,
) -> Vec<usize> {
    let (mut bursts, mut unsettled) = ([Burst::EMPTY; 2], Vec::new());
    let mut keys = keys.chunks(BURST);
    bursts[0].fetch(&leaves, finder, mixer, keys.next().unwrap_or_default());
    for (number, verdicts) in verdicts.chunks_mut(BURST).enumerate() {
        bursts[(number + 1) % 2].fetch(&leaves, finder, mixer, keys.next().unwrap_or_default());
        let (burst, mut found, mut settled) = (&bursts[number % 2], [false; BURST], [true; BURST]);
        Form::specialize(
            burst.form,
            #[inline(always)]
            |form| {
                for i in 0..verdicts.len().min(BURST) {
                    let seen = glance(&mut leaves, burst.leaves[i], form, burst.place(i));
                    (found[i], settled[i]) = (seen.found, seen.settled);
                }
            },
        );
        let answers: [bool; BURST] = std::array::from_fn(|i| settled[i] & (found[i] == wanted));
        verdicts.copy_from_slice(&answers[..verdicts.len()]);
        for i in ones(!bits_of(&settled)) {
            prefetch(burst.line(i).wrapping_add(1));
            prefetch(burst.line(i).wrapping_add(2));
            unsettled.push(number * BURST + i);
        }
    }
    unsettled
}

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
        if self.leaves.is_empty() && !keys.is_empty() {
            self.grow(0).map_err(|cause| Stopped { done: 0, cause })?;
        }
        for (number, (keys, new)) in keys.chunks(PASS).zip(new.chunks_mut(PASS)).enumerate() {
            let inserted = Cpu::best().run(
                #[inline(always)]
                |cpu| self.insert_pass(cpu, keys, new),
            );
            if let Err(stop) = inserted {
                // The settled keys ran ahead. Those after the refused key must not count.
                for (&key, _) in keys.iter().zip(new).skip(stop.done).filter(|(_, new)| **new) {
                    self.remove(key);
                }
                return Err(stop.after(number * PASS));
            }
        }
        Ok(())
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
        for (keys, found) in keys.chunks(PASS).zip(found.chunks_mut(PASS)) {
            Cpu::best().run(
                #[inline(always)]
                |cpu| self.contains_pass(cpu, keys, found),
            );
        }
    }

    /// Removes the keys in order, and sets `removed[i]` to whether `keys[i]` was there.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn remove_many(&mut self, keys: &[u64], removed: &mut [bool]) {
        assert_eq!(keys.len(), removed.len(), "one verdict for each key");
        for (keys, removed) in keys.chunks(PASS).zip(removed.chunks_mut(PASS)) {
            // The look-up also brings in the lines that the removals need.
            self.contains_many(keys, removed);
            Cpu::best().run(
                #[inline(always)]
                |cpu| {
                    for (keys, removed) in keys.chunks(64).zip(removed.chunks_mut(64)) {
                        for at in ones(bits_of_first(removed)) {
                            removed[at] = self.remove_with(cpu, keys[at]);
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn insert_pass(&mut self, cpu: Cpu, keys: &[u64], new: &mut [bool]) -> Result<(), Stopped> {
        let set = (&mut self.leaves[..], self.directory.finder(), self.mixer);
        // An empty set has no room that a glance could fill.
        let unsettled = if self.len == 0 {
            new.fill(false);
            Vec::from_iter(0..keys.len())
        } else {
            sweep(
                set,
                keys,
                (new, false),
                #[inline(always)]
                |leaves, leaf, form, place| leaves[leaf].glance_and_add(cpu, form, place),
            )
        };
        self.len += u64::from(new.iter().map(|&new| u16::from(new)).sum::<u16>());
        for row in unsettled {
            new[row] =
                self.insert_with(cpu, keys[row]).map_err(|cause| Stopped { done: row, cause })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn contains_pass(&self, cpu: Cpu, keys: &[u64], found: &mut [bool]) {
        let set = (&self.leaves[..], self.directory.finder(), self.mixer);
        let unsettled = sweep(
            set,
            keys,
            (found, true),
            #[inline(always)]
            |leaves, leaf, form, place| leaves[leaf].glance(cpu, form, place),
        );
        for row in unsettled {
            let leaf = &self.leaves[self.directory.find(keys[row])];
            found[row] = leaf.contains(cpu, leaf.place(&self.mixer, keys[row]));
        }
    }
}
