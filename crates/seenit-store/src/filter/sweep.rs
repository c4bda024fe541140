//! Judges a batch of millions of keys in one pass over a layer that is not in memory.
//!
//! Each probe of each key is dealt to the slab that it falls in. Threads then take the slabs in
//! turn, each of which fits in cache.

use std::ops::Range;

use bytemuck::Zeroable;
use seenit::Memory;
use seenit::cpu::Cpu;
use seenit::layers::{Block, Plan};
use seenit::memory::Buffer;

use super::layer::Layer;
use super::pages::Table;
use super::scan::{PAGE_BLOCKS, SLAB_BLOCKS};
use crate::Result;
use crate::parallel::in_parallel;

/// A visit has the number of a key above that of its probe.
const PROBE_BITS: u32 = 3;
pub(super) const MOST_SWEPT_KEYS: usize = 1 << 28;

/// Some keys' visits, by slab and then in the order of the keys.
struct Visits {
    list: Buffer<u32>,
    /// Where each slab's visits end.
    ends: Vec<u32>,
}

impl Visits {
    fn new(plan: &Plan, hashes: &[u64], keys: Range<usize>) -> Result<Self> {
        let slab_of = |key: usize, probe| (plan.spot(hashes[key], probe).0 / SLAB_BLOCKS) as usize;
        let mut list = Buffer::zeroed(keys.len() * plan.probes(), &Memory::default())?;
        let mut ends = vec![0u32; plan.blocks().div_ceil(SLAB_BLOCKS) as usize];
        for probe in 0..plan.probes() {
            keys.clone().for_each(|key| ends[slab_of(key, probe)] += 1);
        }
        let mut before = 0;
        ends.iter_mut().for_each(|count| before += std::mem::replace(count, before));
        // No two probes share a block, so only the keys' order within a probe matters.
        for probe in 0..plan.probes() {
            for key in keys.clone() {
                let slot = &mut ends[slab_of(key, probe)];
                list[*slot as usize] = (key << PROBE_BITS | probe) as u32;
                *slot += 1;
            }
        }
        Ok(Self { list, ends })
    }

    fn of_slab(&self, slab: usize) -> &[u32] {
        let start = slab.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.list[start as usize..self.ends[slab] as usize]
    }
}

/// Says whether each hash lacks a bit in the layer. With a `target`, the keys set their bits in
/// order, and the whole layer is written there. That may be the layer's own pages.
pub(super) fn sweep(
    layer: &Layer,
    hashes: &[u64],
    target: Option<&Table>,
    threads: usize,
    lacking: &mut [bool],
) -> Result<()> {
    let (plan, threads) = (&layer.plan, threads.max(1));
    let dealt = in_parallel(threads, shares(hashes.len(), threads), |keys| {
        Visits::new(plan, hashes, keys)
    })?;
    let slabs = shares(plan.blocks().div_ceil(SLAB_BLOCKS) as usize, threads);
    let flags = in_parallel(threads, slabs, |slabs| {
        let (mut scan, mut flags) =
            (layer.scan_with_staged(u64::MAX), vec![0; hashes.len() / 64 + 1]);
        let (mut room, mut sealed) = (vec![Block::zeroed(); SLAB_BLOCKS as usize], Vec::new());
        for slab in slabs {
            let first = slab as u64 * SLAB_BLOCKS;
            let blocks = &mut room[..SLAB_BLOCKS.min(plan.blocks() - first) as usize];
            scan.fill(first, blocks)?;
            for visits in &dealt {
                visit(plan, hashes, visits.of_slab(slab), target.is_some(), blocks, &mut flags);
            }
            if let Some(table) = target {
                table.write(first / PAGE_BLOCKS, bytemuck::cast_slice(blocks), &mut sealed)?;
            }
        }
        Ok(flags)
    })?;
    for (word, lacking) in lacking.chunks_mut(64).enumerate() {
        let word = flags.iter().fold(0, |any, flags| any | flags[word]);
        lacking.iter_mut().enumerate().for_each(|(bit, lacks)| *lacks = word >> bit & 1 == 1);
    }
    Ok(())
}

/// Cuts `0..len` into at most so many parts.
fn shares(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let share = len.div_ceil(parts).max(1);
    (0..len).step_by(share).map(move |first| first..len.min(first + share))
}

/// Flags the keys that lack a bit in one slab. If they `add_up`, each sets its bits.
fn visit(
    plan: &Plan,
    hashes: &[u64],
    visits: &[u32],
    add_up: bool,
    slab: &mut [Block],
    flags: &mut [u64],
) {
    const GROUP: usize = 256;
    Cpu::best().run(
        #[inline(always)]
        |cpu| {
            for visits in visits.chunks(GROUP) {
                // In a pass of their own, the cache misses on the hashes overlap.
                let mut own = [0; GROUP];
                for (hash, visit) in own.iter_mut().zip(visits) {
                    *hash = hashes[(visit >> PROBE_BITS) as usize];
                }
                for (&hash, &visit) in own.iter().zip(visits) {
                    let (key, probe) = (visit as usize >> PROBE_BITS, visit % (1 << PROBE_BITS));
                    let (number, pattern) = plan.spot(hash, probe as usize);
                    let block = &mut slab[(number % SLAB_BLOCKS) as usize];
                    let target = if add_up { block } else { &mut { *block } };
                    let lacks = plan.set(cpu, number, target, pattern).is_some();
                    flags[key / 64] |= u64::from(lacks) << (key % 64);
                }
            }
        },
    );
}
