//! A batch's way through one layer.

use std::array;
use std::cell::Cell;
use std::ops::Range;

use super::layer::{MULTIPLIERS, spot_of};
use super::probe::{Block, Stencil, Target};
use super::sizing::Shape;
use crate::bits::{bits_of_first, ones};
use crate::cpu::{self, Cpu};
use crate::filter::batch::{Aligned, Column, LAP, Pass, update_flags};
use crate::filter::hash::{Multiplier, reduce_in};

/// One probe of each key of a lap: its block in the probe's segment, and its pattern.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Spots {
    pub(super) blocks: Column,
    pub(super) patterns: Column,
}

impl Spots {
    /// [`spot_of`] for each hash.
    #[inline(never)]
    fn fill<B>(&mut self, view: &View<'_, B>, probe: usize, hashes: &Column) {
        let View { cpu, segment, salt, .. } = *view;
        let multiplier = Multiplier::new(MULTIPLIERS[probe]);
        (if segment <= u32::MAX as usize { cpu } else { Cpu::PLAIN }).run(
            #[inline(always)]
            move |cpu| {
                let segment =
                    if cpu == Cpu::PLAIN { segment as u64 } else { segment as u32 as u64 };
                for (key, hash) in hashes.iter().enumerate() {
                    let (pattern, place) = multiplier.wide_product(cpu, hash ^ salt);
                    (self.blocks[key], self.patterns[key]) =
                        (reduce_in(cpu, place, segment), pattern);
                }
            },
        );
    }

    /// Visits as many spots as `clear` has bytes. Each is 0 unless a bit of its key was clear.
    #[inline(never)]
    fn visit<B: Target>(&self, cpu: Cpu, segment: &[B], stencil: &Stencil, clear: &mut [u8]) {
        cpu.run(
            #[inline(always)]
            move |cpu| {
                for (clear, key) in clear.iter_mut().zip(0..LAP) {
                    *clear =
                        segment[self.blocks[key] as usize].visit(cpu, stencil, self.patterns[key]);
                }
            },
        );
    }
}

/// A layer's blocks, as `Block`s to test or as `Cell`s to set, and what places a key among them.
pub(super) struct View<'a, B> {
    cpu: Cpu,
    blocks: &'a [B],
    segment: usize,
    probes: usize,
    stencil: &'a Stencil,
    salt: u64,
}

impl<'a, B: Target> View<'a, B> {
    #[inline(always)]
    pub(super) fn new(
        cpu: Cpu,
        blocks: &'a [B],
        shape: Shape,
        stencil: &'a Stencil,
        salt: u64,
    ) -> Self {
        let (segment, probes) = (shape.segment as usize, shape.probes as usize);
        Self { cpu, blocks, segment, probes, stencil, salt }
    }

    /// The blocks of one probe.
    #[inline(always)]
    pub(super) fn segment(&self, probe: usize) -> &[B] {
        &self.blocks[probe * self.segment..][..self.segment]
    }

    /// Visits these probes of one hash, and says whether any bit was clear.
    #[inline(always)]
    pub(super) fn visit_one(&self, probes: Range<usize>, hash: u64) -> bool {
        let mut clear = 0;
        for probe in probes {
            let (block, pattern) = self.spot(hash, probe);
            clear |= self.blocks[block].visit(self.cpu, self.stencil, pattern);
        }
        clear != 0
    }

    #[inline(always)]
    fn spot(&self, hash: u64, probe: usize) -> (usize, u64) {
        let (block, pattern) = spot_of(hash ^ self.salt, self.segment as u64, probe);
        (block as usize, pattern)
    }

    /// Hands `apply` each lap's rows and its spots in `PROBES` probes, from `first` on.
    #[inline(always)]
    pub(super) fn for_each_lap<K, const PROBES: usize>(
        &self,
        first: usize,
        keys: &[K],
        hash: impl Fn(&K) -> u64,
        apply: impl FnMut(Cpu, &[Spots; PROBES], Range<usize>),
    ) {
        self.cpu.run(
            #[inline(always)]
            move |cpu| {
                let starts = array::from_fn(|probe| self.segment(first + probe).as_ptr());
                Laps { cpu, view: self, first, starts, apply }.run(keys, hash);
            },
        );
    }

    /// Visits `PROBES` probes of each key, and gives `answer` its flag and whether a bit was clear.
    #[inline(always)]
    fn visit_probes<K, const PROBES: usize>(
        &self,
        first: usize,
        (keys, flags): (&[K], &mut [bool]),
        hash: impl Fn(&K) -> u64,
        answer: impl Fn(&mut bool, bool),
    ) {
        const { assert!(PROBES <= 2) };
        let clear = &mut [[0; LAP]; PROBES];
        self.for_each_lap::<K, PROBES>(
            first,
            keys,
            hash,
            #[inline(always)]
            |cpu, spots, rows| {
                // Segments are independent, so a lap can go through one after the other.
                for (probe, (spots, clear)) in spots.iter().zip(&mut *clear).enumerate() {
                    let clear = &mut clear[..rows.len()];
                    spots.visit(cpu, self.segment(first + probe), self.stencil, clear);
                }
                let any = |key: usize| clear[0][key] | clear[PROBES - 1][key] != 0;
                update_flags(&mut flags[rows], |key, flag| answer(flag, any(key)));
            },
        );
    }

    /// Visits every probe of each key, and gives `answer` its flag and whether a bit was clear.
    /// A layer of more than two probes calls `hash` and `answer` more than once for a key.
    #[inline(always)]
    fn visit_each<K>(
        &self,
        keys: &[K],
        flags: &mut [bool],
        hash: impl Fn(&K) -> u64 + Copy,
        answer: impl Fn(&mut bool, bool) + Copy,
    ) {
        for first in (0..self.probes).step_by(2) {
            if first + 1 < self.probes {
                self.visit_probes::<K, 2>(first, (keys, flags), hash, answer);
            } else {
                self.visit_probes::<K, 1>(first, (keys, flags), hash, answer);
            }
        }
    }
}

impl View<'_, Cell<Block>> {
    /// Sets each key's bits, and says whether any was clear.
    #[inline(always)]
    pub(super) fn set_each<K>(
        &self,
        keys: &[K],
        new: &mut [bool],
        hash: impl Fn(&K) -> u64 + Copy,
    ) {
        new.fill(false);
        self.visit_each(keys, new, hash, |new, clear| *new |= clear);
    }
}

impl View<'_, Block> {
    /// Says whether each key tests present.
    #[inline(always)]
    pub(super) fn test_each<K>(
        &self,
        keys: &[K],
        found: &mut [bool],
        hash: impl Fn(&K) -> u64 + Copy,
    ) {
        found.fill(true);
        self.visit_each(keys, found, hash, |found, clear| *found &= !clear);
    }

    /// The same for hashes of which most are absent, which the first probe alone shows.
    pub(super) fn test_sparingly(&self, hashes: &[u64], found: &mut [bool]) {
        let first_probe = |found: &mut bool, clear: bool| *found = !clear;
        self.visit_probes::<u64, 1>(0, (hashes, found), |&hash| hash, first_probe);
        if self.probes > 1 {
            // So many that their waits overlap, and so few that their blocks stay in the cache.
            const PIECE: usize = 16 * LAP;
            let pieces = hashes.chunks(PIECE).zip(found.chunks_mut(PIECE));
            pieces.for_each(|(hashes, found)| self.confirm::<PIECE>(hashes, found));
        }
    }

    /// Asks the other probes about the hashes that have passed the first.
    fn confirm<const MOST: usize>(&self, hashes: &[u64], found: &mut [bool]) {
        self.cpu.run(
            #[inline(always)]
            |cpu| {
                let (view, mut suspects, mut len) = (View { cpu, ..*self }, [0u16; MOST], 0);
                for (start, flags) in (0..).step_by(LAP).zip(found.chunks(LAP)) {
                    for row in ones(bits_of_first(flags)).map(|key| start + key) {
                        for probe in 1..view.probes {
                            let block = view.spot(hashes[row], probe).0;
                            cpu::prefetch(view.blocks.as_ptr().wrapping_add(block));
                        }
                        (suspects[len], len) = (row as u16, len + 1);
                    }
                }
                for row in suspects[..len].iter().map(|&row| usize::from(row)) {
                    found[row] = !view.visit_one(1..view.probes, hashes[row]);
                }
            },
        );
    }
}

struct Laps<'a, B, A, const PROBES: usize> {
    cpu: Cpu,
    view: &'a View<'a, B>,
    first: usize,
    /// Each probe's segment, for prefetching.
    starts: [*const B; PROBES],
    apply: A,
}

impl<B, A, const PROBES: usize> Pass for Laps<'_, B, A, PROBES>
where
    A: FnMut(Cpu, &[Spots; PROBES], Range<usize>),
{
    type Hashes = Aligned<Column>;
    type Spots = [Spots; PROBES];

    #[inline(always)]
    fn spots(&self) -> Self::Spots {
        [Spots { blocks: [0; LAP], patterns: [0; LAP] }; PROBES]
    }

    #[inline(always)]
    fn locate(&self, hashes: &mut Self::Hashes, spots: &mut Self::Spots) {
        for (probe, spots) in (self.first..).zip(spots) {
            spots.fill(self.view, probe, &hashes.0);
        }
    }

    #[inline(always)]
    fn prefetch(&self, spots: &Self::Spots, key: usize) {
        for (start, spots) in self.starts.iter().zip(spots) {
            cpu::prefetch(start.wrapping_add(spots.blocks[key] as usize));
        }
    }

    #[inline(always)]
    fn apply(&mut self, spots: &mut Self::Spots, rows: Range<usize>) -> Option<usize> {
        (self.apply)(self.cpu, spots, rows);
        None
    }
}
