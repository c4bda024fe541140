//! Many keys at a time, so that their cache misses overlap.
//!
//! A first pass looks at one prefetched line for each key, and takes no branch that depends on
//! it. The few keys that this doesn't settle are done afterwards, in order. That changes no
//! verdict: if a key is unsettled, so is each later copy of it.

use super::IntSet;
use super::leaf::Place;
use crate::Stopped;
use crate::cpu::{Cpu, prefetch};
use crate::line::{Line, ones};

/// Keys in a pass: few enough that their lines are still in cache for the unsettled ones.
const PASS: usize = 2048;
/// Lines are asked for in bursts of this many. A prefetch holds up later instructions until its
/// page walk is done, so walks overlap only if the prefetches stand close together.
const BURST: usize = 64;
/// How many bursts ahead.
const AHEAD: usize = 2;

/// Where a key belongs.
#[derive(Clone, Copy)]
struct Target {
    leaf: usize,
    place: Place,
    line: *const Line,
}

/// Working space for one pass.
#[derive(Default)]
struct Pass {
    targets: Vec<Target>,
    unsettled: Vec<u16>,
}

impl Pass {
    #[inline(always)]
    fn aim(&mut self, set: &IntSet, keys: &[u64]) {
        let (finder, leaves, mixer) = (set.directory.finder(), &set.leaves[..], set.mixer);
        self.targets.resize(
            keys.len(),
            Target { leaf: 0, place: Place::default(), line: std::ptr::null() },
        );
        // Two short loops overlap more keys than one long one.
        for (target, &key) in self.targets.iter_mut().zip(keys) {
            target.leaf = finder.find(key);
        }
        for (target, &key) in self.targets.iter_mut().zip(keys) {
            let leaf = &leaves[target.leaf];
            target.place = leaf.place(&mixer, key);
            target.line = leaf.line(target.place);
        }
    }

    /// Calls `glance` for each key with its verdict, once its line has arrived. Returns the rows
    /// that this didn't settle, with their next lines on the way.
    #[inline(always)]
    fn sweep(
        &mut self,
        verdicts: &mut [bool],
        mut glance: impl FnMut(Target, &mut bool) -> bool,
    ) -> &[u16] {
        let (targets, unsettled) = (&self.targets[..], &mut self.unsettled);
        unsettled.clear();
        let (first, later) = targets.split_at(targets.len().min(AHEAD * BURST));
        first.iter().for_each(|target| prefetch(target.line));
        let mut later = later.chunks(BURST);
        for (burst, (targets, verdicts)) in
            targets.chunks(BURST).zip(verdicts.chunks_mut(BURST)).enumerate()
        {
            later.next().unwrap_or_default().iter().for_each(|target| prefetch(target.line));
            let mut open = 0;
            for (i, (&target, verdict)) in targets.iter().zip(verdicts).enumerate() {
                open |= u64::from(!glance(target, verdict)) << i;
            }
            for i in ones(open) {
                prefetch(targets[i].line.wrapping_add(1));
                prefetch(targets[i].line.wrapping_add(2));
                unsettled.push((burst * BURST + i) as u16);
            }
        }
        unsettled
    }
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
        let mut pass = Pass::default();
        for (number, (keys, new)) in keys.chunks(PASS).zip(new.chunks_mut(PASS)).enumerate() {
            let inserted = Cpu::best().run(
                #[inline(always)]
                |cpu| self.insert_pass(cpu, &mut pass, keys, new),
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
        let mut pass = Pass::default();
        for (keys, found) in keys.chunks(PASS).zip(found.chunks_mut(PASS)) {
            Cpu::best().run(
                #[inline(always)]
                |cpu| self.contains_pass(cpu, &mut pass, keys, found),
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
            for (&key, removed) in keys.iter().zip(removed) {
                *removed = *removed && self.remove(key);
            }
        }
    }

    #[inline(always)]
    fn insert_pass(
        &mut self,
        cpu: Cpu,
        pass: &mut Pass,
        keys: &[u64],
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        pass.aim(self, keys);
        let leaves = &mut self.leaves[..];
        let unsettled = pass.sweep(
            new,
            #[inline(always)]
            |target, new| {
                let glance = leaves[target.leaf].glance_and_add(cpu, target.place);
                *new = glance.settled & !glance.found;
                glance.settled
            },
        );
        self.len += u64::from(new.iter().map(|&new| u16::from(new)).sum::<u16>());
        for row in unsettled.iter().map(|&row| usize::from(row)) {
            new[row] =
                self.insert_with(cpu, keys[row]).map_err(|cause| Stopped { done: row, cause })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn contains_pass(&self, cpu: Cpu, pass: &mut Pass, keys: &[u64], found: &mut [bool]) {
        pass.aim(self, keys);
        let leaves = &self.leaves[..];
        let unsettled = pass.sweep(
            found,
            #[inline(always)]
            |target, found| {
                let glance = leaves[target.leaf].glance(cpu, target.place);
                *found = glance.found;
                glance.settled
            },
        );
        for row in unsettled.iter().map(|&row| usize::from(row)) {
            let leaf = &leaves[self.directory.find(keys[row])];
            found[row] = leaf.contains(cpu, leaf.place(&self.mixer, keys[row]));
        }
    }
}
