//! One fixed-size Bloom filter, working on hashes.

use std::array;
use std::cell::Cell;

use super::probe::{BLOCK_BITS, Block, LANES, Stencil, Target, Wide};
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

    /// The chance that a random hash is all set, if block `i` were `block(i)`.
    pub(super) fn rate_of(&self, block: impl Fn(usize) -> Block) -> f64 {
        let (segment, bits) = (self.shape.segment as usize, self.shape.bits as usize);
        let block_rate = |at| {
            let fill = block(at).0.map(|lane| f64::from(lane.count_ones()) / 64.0);
            let from =
                |first| (first..first + bits).map(|lane| fill[lane % LANES]).product::<f64>();
            (0..LANES).map(from).sum::<f64>() / LANES as f64
        };
        let segment_rate = |probe| (probe * segment..).take(segment).map(block_rate).sum::<f64>();
        (0..self.shape.probes as usize).map(|probe| segment_rate(probe) / segment as f64).product()
    }

    /// How many distinct keys would most likely leave this many bits set.
    pub(super) fn estimated_len(&self) -> f64 {
        let lanes: &[u64] = bytemuck::cast_slice(&self.blocks);
        let clear: u64 = lanes.iter().map(|lane| u64::from(lane.count_zeros())).sum();
        let clear_share = clear.max(1) as f64 / (lanes.len() as f64 * 64.0);
        let hit = f64::from(self.shape.bits) / (self.shape.segment * BLOCK_BITS) as f64;
        libm::log(clear_share) / libm::log1p(-hit)
    }
}
