//! One fixed-size Bloom filter, working on hashes.

use std::array;
use std::cell::Cell;

use super::layers::{Census, Plan};
use super::probe::{Block, Stencil, Target, Wide};
use super::sizing::{MAX_PROBES, Shape};
use crate::cpu::Cpu;
use crate::filter::hash::{mix, reduce, wide_product};
use crate::memory::Buffer;
use crate::{Memory, Result};

/// One for each probe: arbitrary odd numbers with the top bit set.
const MULTIPLIERS: [u64; MAX_PROBES] = [
    0xf135_7aea_2e62_a9c5,
    0xd134_2543_de82_ef95,
    0xbf58_476d_1ce4_e5b9,
    0x94d0_49bb_1331_11eb,
    0xff51_afd7_ed55_8ccd,
    0xc4ce_b9fe_1a85_ec53,
    0xe703_7ed1_a0b4_28db,
    0xa076_1d64_78bd_642f,
];

/// A probe's block, as a `Block` or a `Cell` of one, and its pattern.
pub(super) type Spot<'a, B> = (&'a B, u64);

/// Finds the spots of some of a layer's probes. It is `Copy`, so a batch loop holds it in registers.
#[derive(Debug)]
pub(super) struct Locator<'a, B, const PROBES: usize> {
    segments: [&'a [B]; PROBES],
    multipliers: [u64; PROBES],
}

impl<'a, B, const PROBES: usize> Locator<'a, B, PROBES> {
    /// For the probes from `first` on. `blocks` are the whole layer's.
    #[inline(always)]
    pub(super) fn new(blocks: &'a [B], segment: usize, first: usize) -> Self {
        assert!(segment > 0);
        Self {
            segments: array::from_fn(|probe| &blocks[(first + probe) * segment..][..segment]),
            multipliers: array::from_fn(|probe| MULTIPLIERS[first + probe]),
        }
    }

    /// `salted` is the key's hash, xor the layer's salt.
    #[inline(always)]
    pub(super) fn spots(&self, salted: u64) -> [Spot<'a, B>; PROBES] {
        array::from_fn(
            #[inline(always)]
            |probe| {
                let (pattern, place) = wide_product(salted, self.multipliers[probe]);
                let segment = self.segments[probe];
                // SAFETY: `reduce` gives less than a length that isn't 0, as `new` has checked.
                (unsafe { segment.get_unchecked(reduce(place, segment.len())) }, pattern)
            },
        )
    }
}

/// The number of the block that a [`Locator`] finds, and the pattern.
#[inline(always)]
pub(super) fn spot_of(salted: u64, segment: u64, probe: usize) -> (u64, u64) {
    let (pattern, place) = wide_product(salted, MULTIPLIERS[probe]);
    (probe as u64 * segment + wide_product(place, segment).0, pattern)
}

#[inline(always)]
pub(super) fn cells(blocks: &mut [Block]) -> &[Cell<Block>] {
    Cell::from_mut(blocks).as_slice_of_cells()
}

/// Visits each of a hash's spots, and says whether any bit was clear.
#[inline(always)]
fn visit<B: Target>(cpu: Cpu, blocks: &[B], shape: Shape, stencil: &Stencil, salted: u64) -> bool {
    let mut clear = false;
    for probe in 0..shape.probes as usize {
        let [(block, pattern)] = Locator::new(blocks, shape.segment as usize, probe).spots(salted);
        clear |= block.visit(cpu, stencil, pattern);
    }
    clear
}

/// The way for single keys through a filter of one layer, short enough to inline. Fewer
/// instructions also let the processor overlap the cache misses of more calls.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shortcut {
    OneProbe(Wide),
    TwoProbes(Wide),
    None,
}

impl Shortcut {
    pub(super) fn new(cpu: Cpu, older: &[Layer], newest: &Layer) -> Self {
        match (Wide::new(cpu), older, newest.shape.probes) {
            (Some(wide), [], 1) => Self::OneProbe(wide),
            (Some(wide), [], 2) => Self::TwoProbes(wide),
            _ => Self::None,
        }
    }

    /// What [`visit`] gives, if there is a shortcut.
    #[inline(always)]
    pub(super) fn visit<B: Target>(
        self,
        blocks: &[B],
        stencil: &Stencil,
        hash: u64,
    ) -> Option<bool> {
        if let Self::OneProbe(wide) = self {
            let [(block, pattern)] = Locator::new(blocks, blocks.len(), 0).spots(hash);
            return Some(block.visit_wide(wide, stencil, pattern));
        }
        let Self::TwoProbes(wide) = self else { return None };
        let [first, second] = Locator::new(blocks, blocks.len() / 2, 0).spots(hash);
        Some(
            first.0.visit_wide(wide, stencil, first.1)
                | second.0.visit_wide(wide, stencil, second.1),
        )
    }
}

#[derive(Debug)]
pub(super) struct Layer {
    /// One segment for each probe.
    pub(super) blocks: Buffer<Block>,
    pub(super) stencil: &'static Stencil,
    /// Makes the layers' false positives independent. It is 0 for the first.
    pub(super) salt: u64,
    /// The inserts that were new. Never over `capacity`.
    pub(super) len: u64,
    pub(super) capacity: u64,
    pub(super) shape: Shape,
}

impl Layer {
    pub(super) fn new(index: usize, shape: Shape, capacity: u64, memory: &Memory) -> Result<Self> {
        let blocks = Buffer::zeroed(usize::try_from(shape.blocks()).unwrap_or(usize::MAX), memory)?;
        Ok(Self::from_blocks(index, shape, capacity, blocks))
    }

    pub(super) fn from_blocks(
        index: usize,
        shape: Shape,
        capacity: u64,
        blocks: Buffer<Block>,
    ) -> Self {
        Self {
            blocks,
            stencil: Stencil::of(shape.bits),
            salt: mix(index as u64),
            len: 0,
            capacity,
            shape,
        }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self { blocks: self.blocks.try_clone()?, ..*self })
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, hash: u64) -> bool {
        !visit(cpu, &self.blocks, self.shape, self.stencil, hash ^ self.salt)
    }

    /// Whether the hash was new, or `None` if it is new and the layer is full.
    #[inline(always)]
    pub(super) fn insert(&mut self, cpu: Cpu, hash: u64) -> Option<bool> {
        if self.len >= self.capacity {
            return self.contains(cpu, hash).then_some(false);
        }
        let new = visit(cpu, cells(&mut self.blocks), self.shape, self.stencil, hash ^ self.salt);
        self.len += u64::from(new);
        Some(new)
    }

    pub(super) fn plan(&self) -> Plan {
        Plan { shape: self.shape, salt: self.salt, capacity: self.capacity, len: self.len }
    }

    /// A census of up to `most` blocks in each segment. Keys fall evenly, so the first will do.
    pub(super) fn census(&self, most: usize) -> Census {
        let (mut census, segment) = (Census::new(&self.plan()), self.shape.segment as usize);
        for (first, blocks) in (0..).step_by(segment).zip(self.blocks.chunks(segment)) {
            census.count(first, blocks.iter().take(most).copied());
        }
        census
    }
}
