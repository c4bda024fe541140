//! One fixed-size Bloom filter, working on hashes.

use std::cell::Cell;
use std::hint::cold_path;
use std::num::NonZeroUsize;

use super::layers::{Census, Plan};
use super::pass::View;
use super::probe::{Block, Stencil, Target};
use super::sizing::{MAX_PROBES, Shape};
use super::wide::Wide;
use crate::cpu::Cpu;
use crate::filter::hash::wide_product;
use crate::memory::Buffer;
use crate::{Memory, Result};

/// One for each probe: arbitrary odd numbers with the top bit set.
pub(super) const MULTIPLIERS: [u64; MAX_PROBES] = [
    0xf135_7aea_2e62_a9c5,
    0xd134_2543_de82_ef95,
    0xbf58_476d_1ce4_e5b9,
    0x94d0_49bb_1331_11eb,
    0xff51_afd7_ed55_8ccd,
    0xc4ce_b9fe_1a85_ec53,
    0xe703_7ed1_a0b4_28db,
    0xa076_1d64_78bd_642f,
];

/// The number of the block that one probe touches, and its pattern there. `salted` is the key's
/// hash, xor the layer's salt.
#[inline(always)]
pub(super) fn spot_of(salted: u64, segment: u64, probe: usize) -> (u64, u64) {
    let (pattern, place) = wide_product(salted, MULTIPLIERS[probe]);
    (probe as u64 * segment + wide_product(place, segment).0, pattern)
}

#[inline(always)]
pub(super) fn cells(blocks: &mut [Block]) -> &[Cell<Block>] {
    Cell::from_mut(blocks).as_slice_of_cells()
}

/// The way for single keys through a first layer of one or two probes, short enough to inline.
/// Fewer instructions also let the processor overlap the cache misses of more calls.
#[derive(Clone, Copy, Debug, Default)]
struct Shortcut {
    /// The blocks in a segment, if there is just one.
    one_probe: Option<(NonZeroUsize, Wide)>,
    two_probes: Option<(NonZeroUsize, Wide)>,
}

impl Shortcut {
    fn new(probes: u32, blocks: usize) -> Self {
        let with = |wanted: u32| {
            let segment = NonZeroUsize::new(blocks / wanted as usize).filter(|_| probes == wanted);
            segment.zip(Wide::new(Cpu::best()))
        };
        Self { one_probe: with(1), two_probes: with(2) }
    }

    /// Whether any of the hash's bits was clear, if there is a shortcut.
    ///
    /// # Safety
    ///
    /// There must be as many `blocks` as the shortcut was made for.
    #[inline(always)]
    unsafe fn visit<B: Target>(&self, blocks: &[B], stencil: &Stencil, hash: u64) -> Option<bool> {
        let visit = |(segment, wide): (NonZeroUsize, Wide), probe: usize| {
            let (pattern, place) = wide.product(hash, MULTIPLIERS[probe]);
            let block =
                probe * segment.get() + wide.product(place, segment.get() as u64).0 as usize;
            // SAFETY: the high half of a product is less than a factor that isn't 0, and each
            // probe has a whole segment.
            unsafe { blocks.get_unchecked(block) }.visit_wide(wide, stencil, pattern)
        };
        if let Some(segment) = self.one_probe {
            return Some(visit(segment, 0));
        }
        self.two_probes.map(|segment| visit(segment, 0) | visit(segment, 1))
    }
}

#[derive(Debug)]
pub(super) struct Layer {
    /// One segment for each probe.
    blocks: Buffer<Block>,
    shortcut: Shortcut,
    stencil: &'static Stencil,
    /// Makes the layers' false positives independent. It is 0 for the first.
    salt: u64,
    /// The inserts that were new. Never over `capacity`.
    pub(super) len: u64,
    pub(super) capacity: u64,
    pub(super) shape: Shape,
}

impl Layer {
    pub(super) fn new(index: usize, shape: Shape, capacity: u64, memory: &Memory) -> Result<Self> {
        let blocks = Buffer::zeroed(usize::try_from(shape.blocks()).unwrap_or(usize::MAX), memory)?;
        Ok(Self::from_plan(index, Plan::new(index, shape, capacity), blocks))
    }

    pub(super) fn from_plan(index: usize, plan: Plan, blocks: Buffer<Block>) -> Self {
        let Plan { shape, salt, capacity, len } = plan;
        let shortcut = Shortcut::new(if index == 0 { shape.probes } else { 0 }, blocks.len());
        Self { blocks, shortcut, stencil: Stencil::of(shape.bits), salt, len, capacity, shape }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self { blocks: self.blocks.try_clone()?, ..*self })
    }

    pub(super) fn blocks(&self) -> &Buffer<Block> {
        &self.blocks
    }

    pub(super) fn blocks_mut(&mut self) -> &mut [Block] {
        &mut self.blocks
    }

    #[inline(always)]
    pub(super) fn view(&self, cpu: Cpu) -> View<'_, Block> {
        View::new(cpu, &self.blocks, self.shape, self.stencil, self.salt)
    }

    #[inline(always)]
    pub(super) fn view_mut(&mut self, cpu: Cpu) -> View<'_, Cell<Block>> {
        View::new(cpu, cells(&mut self.blocks), self.shape, self.stencil, self.salt)
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, hash: u64) -> bool {
        !self.view(cpu).visit_one(0..self.shape.probes as usize, hash)
    }

    /// Whether the hash was new, or `None` if it is new and the layer is full.
    #[inline(always)]
    pub(super) fn insert(&mut self, cpu: Cpu, hash: u64) -> Option<bool> {
        if self.len >= self.capacity {
            return self.contains(cpu, hash).then_some(false);
        }
        let probes = 0..self.shape.probes as usize;
        let new = self.view_mut(cpu).visit_one(probes, hash);
        self.len += u64::from(new);
        Some(new)
    }

    /// [`contains`](Self::contains), if this is a first layer with a [`Shortcut`].
    #[inline(always)]
    pub(super) fn quickly_contains(&self, hash: u64) -> Option<bool> {
        // SAFETY: the shortcut was made for these blocks, whose number never changes.
        unsafe { self.shortcut.visit(&self.blocks, self.stencil, hash) }.map(|clear| !clear)
    }

    /// [`insert`](Self::insert), if this is a first layer with a [`Shortcut`] and with room.
    #[inline(always)]
    pub(super) fn quickly_insert(&mut self, hash: u64) -> Option<bool> {
        let before = self.len;
        if before >= self.capacity {
            cold_path();
            return None;
        }
        // SAFETY: as in `quickly_contains`.
        let new = unsafe { self.shortcut.visit(cells(&mut self.blocks), self.stencil, hash) }?;
        self.len = before + u64::from(new);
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
