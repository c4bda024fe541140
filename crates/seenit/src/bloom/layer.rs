//! One fixed-size Bloom filter, working on hashes.

use super::probe::{self, BLOCK_BITS, Block, LANES, LaneChoices};
use super::sizing::{MAX_PROBES, Shape};
use crate::cpu::{self, Cpu};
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

/// Where a layer keeps each hash. It is small and `Copy`, so a batch loop holds it in registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    probes: usize,
    segment: usize,
    /// Makes the layers' false positives independent.
    salt: u64,
    choices: &'static LaneChoices,
}

impl Layout {
    /// Runs `work` with the number of probes as a constant, where that number is a common one.
    #[inline(always)]
    fn unrolled<R>(self, work: impl FnOnce(Layout) -> R) -> R {
        match self.probes {
            1 => work(Self { probes: 1, ..self }),
            2 => work(Self { probes: 2, ..self }),
            probes => work(Self { probes: probes.min(MAX_PROBES), ..self }),
        }
    }

    /// Runs a batch loop, compiled for this processor and this number of probes.
    #[inline(always)]
    pub(super) fn run<R>(self, cpu: Cpu, work: impl FnOnce(Cpu, Layout) -> R) -> R {
        cpu.run(
            #[inline(always)]
            move |cpu| {
                self.unrolled(
                    #[inline(always)]
                    move |layout| work(cpu, layout),
                )
            },
        )
    }

    /// The block and the pattern of one probe.
    #[inline(always)]
    fn locate(self, hash: u64, probe: usize) -> (usize, u64) {
        let (pattern, place) = wide_product(hash ^ self.salt, MULTIPLIERS[probe]);
        (probe * self.segment + reduce(place, self.segment), pattern)
    }

    /// Starts loading the hash's blocks, and hands the hash back.
    #[inline(always)]
    pub(super) fn prefetch(self, blocks: &[Block], hash: u64) -> u64 {
        for probe in 0..self.probes {
            cpu::prefetch(blocks.as_ptr().wrapping_add(self.locate(hash, probe).0));
        }
        hash
    }

    #[inline(always)]
    pub(super) fn contains(self, cpu: Cpu, blocks: &[Block], hash: u64) -> bool {
        let mut found = true;
        for probe in 0..self.probes {
            let (at, pattern) = self.locate(hash, probe);
            found &= probe::test(cpu, &blocks[at], self.choices, pattern);
        }
        found
    }

    /// Sets the hash's bits, and says whether any was clear.
    #[inline(always)]
    pub(super) fn insert(self, cpu: Cpu, blocks: &mut [Block], hash: u64) -> bool {
        let mut found = true;
        for probe in 0..self.probes {
            let (at, pattern) = self.locate(hash, probe);
            found &= probe::test_and_set(cpu, &mut blocks[at], self.choices, pattern);
        }
        !found
    }
}

#[derive(Debug)]
pub(super) struct Layer {
    pub(super) blocks: Buffer<Block>,
    pub(super) layout: Layout,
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
        let layout = Layout {
            probes: shape.probes as usize,
            segment: shape.segment as usize,
            salt: mix(index as u64),
            choices: probe::lane_choices(shape.bits),
        };
        Self { blocks, layout, len: 0, capacity, shape }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self { blocks: self.blocks.try_clone()?, ..*self })
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, hash: u64) -> bool {
        self.layout.unrolled(
            #[inline(always)]
            |layout| layout.contains(cpu, &self.blocks, hash),
        )
    }

    /// Whether the hash was new, or `None` if it is new and the layer is full.
    #[inline(always)]
    pub(super) fn insert(&mut self, cpu: Cpu, hash: u64) -> Option<bool> {
        if self.len >= self.capacity {
            std::hint::cold_path();
            return self.contains(cpu, hash).then_some(false);
        }
        let new = self.layout.unrolled(
            #[inline(always)]
            |layout| layout.insert(cpu, &mut self.blocks, hash),
        );
        self.len += u64::from(new);
        Some(new)
    }

    /// The chance that a random hash is all set, if block `i` were `block(i)`.
    pub(super) fn rate_of(&self, block: impl Fn(usize) -> Block) -> f64 {
        let (segment, bits) = (self.layout.segment, self.shape.bits as usize);
        let block_rate = |at| {
            let fill = block(at).0.map(|lane| f64::from(lane.count_ones()) / 64.0);
            let from =
                |first| (first..first + bits).map(|lane| fill[lane % LANES]).product::<f64>();
            (0..LANES).map(from).sum::<f64>() / LANES as f64
        };
        let segment_rate = |probe| (probe * segment..).take(segment).map(block_rate).sum::<f64>();
        (0..self.layout.probes).map(|probe| segment_rate(probe) / segment as f64).product()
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
