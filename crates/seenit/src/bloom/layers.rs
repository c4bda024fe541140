//! A [`Bloom`](crate::Bloom) filter taken apart, for a host that keeps the blocks elsewhere, such
//! as in a file. Used in the same order, the pieces set the very bits that the filter would.

use std::iter;

use bytemuck::{Pod, Zeroable};

use super::layer::{cells, spot_of};
use super::pass::View;
pub use super::probe::Block;
use super::probe::{BLOCK_BITS, LANES, Stencil, plain_mask, set_lanes};
use super::sizing::{MAX_PROBES, Shape};
use crate::cpu::Cpu;
use crate::encoding::{self, Fields, require};
use crate::filter::batch::{LAP, check_lengths};
use crate::filter::hash::{Hasher, mix};
use crate::{Error, FilterSpec, KeyBatch, KeyRows, Result};

/// A pattern has no use for its top byte, so a mark lists its lanes there.
const LANES_SHIFT: u32 = 56;

/// Replaces `hashes` with those that the layers of a filter of this `spec` take for the keys.
pub fn hash_keys(spec: &FilterSpec, keys: &KeyBatch, hashes: &mut Vec<u64>) {
    let hasher = Hasher::new(spec.seed);
    hashes.clear();
    match keys.as_ints() {
        Some(ints) => hashes.extend(ints.iter().map(|int| hasher.rough_hash(int))),
        None => hashes.extend(keys.iter().map(|key| hasher.rough_hash(&key))),
    }
}

/// The bits that one key found clear in one block, and set. No two marks share a bit, so they can
/// be set, or taken back, in any order.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Mark {
    /// The number of the block in its layer.
    pub block: u64,
    bits: u64,
}

impl Mark {
    #[inline(always)]
    fn new(block: u64, pattern: u64, lanes: u8) -> Self {
        Self { block, bits: (pattern % (1 << LANES_SHIFT)) | (u64::from(lanes) << LANES_SHIFT) }
    }

    /// Flips the mark's bits, which sets them in a block that lacks the mark and takes them back
    /// in one that has it.
    #[inline(always)]
    pub fn flip(self, block: &mut Block) {
        let lanes =
            Block(std::array::from_fn(|lane| self.bits >> (LANES_SHIFT as usize + lane) & 1));
        block
            .0
            .iter_mut()
            .zip(plain_mask(&lanes, self.bits))
            .for_each(|(lane, mask)| *lane ^= mask);
    }
}

/// All of a layer but its blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub(super) shape: Shape,
    pub(super) salt: u64,
    /// The most keys that it takes.
    pub capacity: u64,
    /// The keys that were new to it. Counting them is the host's job.
    pub len: u64,
}

impl Plan {
    /// An empty layer that has `index` others before it.
    pub(super) fn new(index: usize, shape: Shape, capacity: u64) -> Self {
        Self { shape, salt: mix(index as u64), capacity, len: 0 }
    }

    /// The number of blocks.
    pub fn blocks(&self) -> u64 {
        self.shape.blocks()
    }

    /// How many blocks a key touches: one in each of as many equal segments.
    pub fn probes(&self) -> usize {
        self.shape.probes as usize
    }

    /// The block that one of a hash's probes touches, and its pattern there.
    #[inline(always)]
    pub fn spot(&self, hash: u64, probe: usize) -> (u64, u64) {
        spot_of(hash ^ self.salt, self.shape.segment, probe)
    }

    /// Sets a pattern in the block of that `number`. Gives a mark unless it was all set.
    #[inline(always)]
    pub fn set(&self, cpu: Cpu, number: u64, block: &mut Block, pattern: u64) -> Option<Mark> {
        let lanes = set_lanes(cpu, std::cell::Cell::from_mut(block), self.stencil(), pattern);
        (lanes != 0).then(|| Mark::new(number, pattern, lanes))
    }

    /// Says whether each hash tests present in the layer's `blocks`.
    ///
    /// # Panics
    ///
    /// If the blocks are too few, or the other slices differ in length.
    pub fn test_many(&self, blocks: &[Block], hashes: &[u64], found: &mut [bool]) {
        check_lengths(hashes, found);
        View::new(Cpu::best(), blocks, self.shape, self.stencil(), self.salt)
            .test_sparingly(hashes, found);
    }

    /// Inserts each hash in order, says whether it was new, and appends the marks.
    ///
    /// # Panics
    ///
    /// If the blocks are too few, or the other slices differ in length.
    pub fn insert_many(
        &self,
        blocks: &mut [Block],
        hashes: &[u64],
        new: &mut [bool],
        marks: &mut Vec<Mark>,
    ) {
        check_lengths(hashes, new);
        new.fill(false);
        let (cpu, stencil) = (Cpu::best(), self.stencil());
        let view = View::new(cpu, cells(blocks), self.shape, stencil, self.salt);
        let made = &mut [Mark::zeroed(); LAP];
        for probe in 0..self.probes() {
            let (segment, first) = (view.segment(probe), probe as u64 * self.shape.segment);
            view.for_each_lap(
                probe,
                hashes,
                |&hash| hash,
                #[inline(always)]
                |cpu, [spots], rows| {
                    let mut count = 0;
                    for (new, key) in new[rows].iter_mut().zip(0..LAP) {
                        let (block, pattern) = (spots.blocks[key], spots.patterns[key]);
                        let lanes = set_lanes(cpu, &segment[block as usize], stencil, pattern);
                        made[count % LAP] = Mark::new(first + block, pattern, lanes);
                        count += usize::from(lanes != 0);
                        *new |= lanes != 0;
                    }
                    marks.extend_from_slice(&made[..count]);
                },
            );
        }
    }

    #[inline(always)]
    fn stencil(&self) -> &'static Stencil {
        Stencil::of(self.shape.bits)
    }
}

/// All of a filter but its blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// The settings that it was made with.
    pub spec: FilterSpec,
    /// Oldest first.
    pub layers: Vec<Plan>,
}

impl Outline {
    /// The layer that comes after these, or why there is none.
    pub fn next_layer(&self) -> Result<Plan> {
        self.spec.check()?;
        let capacity = match self.layers.last() {
            None => self.spec.capacity,
            Some(last) => super::next_capacity(&self.spec, self.layers.len(), last.capacity)?,
        };
        let (index, earlier) = (self.layers.len(), self.layers.iter().map(|layer| layer.len));
        let shape =
            Shape::of_layer(&self.spec, index, capacity, earlier.fold(0, u64::saturating_add))?;
        Ok(Plan::new(index, shape, capacity))
    }

    /// Appends the head of the filter's encoding.
    pub fn write(&self, out: &mut Vec<u8>) {
        self.spec.write(out);
        for &Plan { shape, capacity, len, .. } in &self.layers {
            let Shape { probes, bits, segment } = shape;
            encoding::put(out, [probes.into(), bits.into(), segment, capacity, len]);
        }
    }

    /// Reads a whole head, which has at least one layer.
    pub fn read(head: &mut Fields<'_>) -> Result<Self> {
        let (spec, mut layers) = (FilterSpec::read(head)?, Vec::new());
        while layers.is_empty() || !head.is_empty() {
            let [probes, bits, segment, capacity, len] = head.words()?;
            require((1..=MAX_PROBES as u64).contains(&probes))?;
            require((1..=LANES as u64).contains(&bits))?;
            require(segment > 0 && capacity > 0 && len <= capacity)?;
            require(layers.is_empty() || spec.grows())?;
            let shape = Shape { probes: probes as u32, bits: bits as u32, segment };
            layers.push(Plan { len, ..Plan::new(layers.len(), shape, capacity) });
        }
        Ok(Self { spec, layers })
    }

    /// Says why the two filters' blocks don't line up for a union, if they don't.
    pub fn check_alike(&self, other: &Outline) -> Result<()> {
        let why = match (&self.layers[..], &other.layers[..]) {
            ([_], [_]) if self.spec.seed != other.spec.seed => "their seeds differ",
            ([ours], [theirs]) if ours.shape == theirs.shape => return Ok(()),
            ([_], [_]) => "their shapes differ; give both the same capacity, rate and growth",
            _ => "one has grown; make both with enough capacity",
        };
        Err(Error::Incompatible(why))
    }

    /// The number of keys in the union of this filter with others of these lengths, given a census
    /// of all its blocks. Fails if the union would pass the rate.
    pub fn len_of_union(&self, others: &[u64], union: &Census) -> Result<u64> {
        let (would_be, allowed) = (union.rate(), self.spec.layer_rate(0));
        if would_be > allowed {
            return Err(Error::PastRate { would_be, allowed });
        }
        let lens = iter::once(self.layers[0].len).chain(others.iter().copied());
        let (least, most) = (lens.clone().fold(0, u64::max), lens.fold(0, u64::saturating_add));
        Ok((union.keys().round() as u64).clamp(least, most).min(self.layers[0].capacity))
    }
}

/// What some or all of a layer's blocks say about the whole.
#[derive(Clone, Debug)]
pub struct Census {
    shape: Shape,
    /// For each segment, the blocks counted and the sum of their rates.
    segments: [(u64, f64); MAX_PROBES],
    clear_bits: u64,
}

impl Census {
    /// A census of no blocks yet.
    pub fn new(plan: &Plan) -> Self {
        Self { shape: plan.shape, segments: [(0, 0.0); MAX_PROBES], clear_bits: 0 }
    }

    /// Counts neighbouring blocks, from number `first` on.
    pub fn count(&mut self, first: u64, mut blocks: impl ExactSizeIterator<Item = Block>) {
        let (Shape { segment, bits, .. }, end) = (self.shape, first + blocks.len() as u64);
        for probe in first / segment..end.div_ceil(segment) {
            let count = end.min((probe + 1) * segment) - first.max(probe * segment);
            let blocks = blocks.by_ref().take(count as usize);
            let (chances, ones) = Cpu::best().run(
                #[inline(always)]
                |_| {
                    let (mut chances, mut ones) = ([0.0; LANES], [0u64; LANES]);
                    for block in blocks {
                        let set = block.0.map(u64::count_ones);
                        let fill = set.map(|set| f64::from(set) / 64.0);
                        // The chance that a pattern is all set, for each first lane.
                        let mut chance = fill;
                        for step in 1..LANES {
                            if step < bits as usize {
                                (0..LANES).for_each(|at| chance[at] *= fill[(at + step) % LANES]);
                            }
                        }
                        for at in 0..LANES {
                            chances[at] += chance[at];
                            ones[at] += u64::from(set[at]);
                        }
                    }
                    (chances, ones)
                },
            );
            let (counted, rates) = &mut self.segments[probe as usize];
            (*counted, *rates) = (*counted + count, *rates + chances.iter().sum::<f64>() / 8.0);
            self.clear_bits += count * BLOCK_BITS - ones.iter().sum::<u64>();
        }
    }

    /// The chance that a random hash tests present. Each segment must have had a block counted.
    pub fn rate(&self) -> f64 {
        let segments = &self.segments[..self.shape.probes as usize];
        segments.iter().map(|&(counted, rates)| rates / counted as f64).product()
    }

    /// How many distinct keys would most likely leave this share of the bits set.
    pub fn keys(&self) -> f64 {
        let blocks: u64 = self.segments.iter().map(|&(counted, _)| counted).sum();
        let clear_share = self.clear_bits.max(1) as f64 / (blocks * BLOCK_BITS) as f64;
        let hit = f64::from(self.shape.bits) / (self.shape.segment * BLOCK_BITS) as f64;
        libm::log(clear_share) / libm::log1p(-hit)
    }
}
