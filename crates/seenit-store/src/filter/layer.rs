//! One layer of a filter, in a file or in memory.
//!
//! Its bits are those of its pages, its runs, its held marks and its staged marks together. An
//! image, if it has one, has all of them, and is the only thing asked.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Zeroable;
use seenit::Memory;
use seenit::cpu::Cpu;
use seenit::layers::{Block, Census, Mark, Plan};
use seenit::memory::Buffer;
use seenit::sort::sort;

use super::marks::{MARK_BYTES, Run, Source};
use super::pages::{PAGES_PER_CALL, Table};
use super::scan::{BLOCK_BYTES, PAGE_BLOCKS, SLAB_BLOCKS, Scan, write_pages};
use super::sieve::Means;
use super::sweep::sweep;
use crate::file::Volume;
use crate::{Result, Scratch};

/// A search sorts words that have a block's number above a key's.
const KEY_BITS: u32 = 22;
pub(super) const MOST_KEYS: usize = 1 << KEY_BITS;
pub(super) const MOST_BLOCKS: u64 = 1 << (64 - KEY_BITS);
/// Marks are folded into the pages once they take this fraction of their room.
const MARK_SHARE: u64 = 8;

/// What a layer has in files.
#[derive(Clone, Default)]
pub(super) struct Body {
    /// Absent if no bit is set.
    pub pages: Option<Table>,
    /// Largest first.
    pub runs: Vec<Run>,
}

impl Body {
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.pages.iter().chain(self.runs.iter().map(|run| &run.table))
    }
}

/// What one batch did to the layer.
struct Staged {
    batch: u64,
    keys: u64,
    /// In order, unless there is an image.
    marks: Vec<Mark>,
}

pub(super) struct Layer {
    pub slice: u64,
    /// Its length counts staged keys too.
    pub plan: Plan,
    pub body: Body,
    /// Confirmed marks that are in no run yet. Each list is in order.
    held: Vec<Vec<Mark>>,
    staged: VecDeque<Staged>,
    /// Emptied lists of marks, to use again.
    spare: Vec<Vec<Mark>>,
    image: Option<Buffer<Block>>,
    /// Whether there were too many marks to keep, so that only the image has the bits.
    outdated: bool,
    /// Whether its pages are temporary and its alone, so that they can be written over.
    owns_pages: bool,
    /// The marks confirmed since the last commit.
    unsaved: u64,
    /// The keys that it has been asked about.
    visits: u64,
}

impl Layer {
    pub fn new(slice: u64, plan: Plan, body: Body) -> Self {
        let (held, staged) = (Vec::new(), VecDeque::new());
        Self {
            slice,
            plan,
            body,
            held,
            staged,
            spare: Vec::new(),
            image: None,
            outdated: false,
            owns_pages: false,
            unsaved: 0,
            visits: 0,
        }
    }

    /// A layer whose blocks `fill` gives, a slab at a time. They go to memory if there is room.
    pub fn filled(
        (slice, plan): (u64, Plan),
        memory: &Memory,
        scratch: &Scratch,
        mut fill: impl FnMut(&mut [Block]) -> Result<()>,
    ) -> Result<Self> {
        let mut layer = Layer::new(slice, plan, Body::default());
        if let Ok(mut image) = Buffer::zeroed(plan.blocks() as usize, memory) {
            image.chunks_mut(SLAB_BLOCKS as usize).try_for_each(fill)?;
            (layer.image, layer.outdated) = (Some(image), true);
        } else {
            let volume = Arc::new(scratch.volume()?);
            layer.body.pages = Some(write_pages(&plan, &volume, |_, slab| fill(slab))?);
        }
        Ok(layer)
    }

    pub fn page_count(plan: &Plan) -> u64 {
        plan.blocks().div_ceil(PAGE_BLOCKS)
    }

    /// The size of its blocks.
    pub fn bytes(&self) -> u64 {
        self.plan.blocks() * BLOCK_BYTES
    }

    pub fn room(&self) -> u64 {
        self.plan.capacity - self.plan.len
    }

    /// The plan without the staged keys.
    pub fn confirmed_plan(&self) -> Plan {
        let mut plan = self.plan;
        plan.len -= self.staged.iter().map(|staged| staged.keys).sum::<u64>();
        plan
    }

    pub fn held_bytes(&self) -> u64 {
        self.held.iter().map(|marks| marks.len() as u64).sum::<u64>() * MARK_BYTES
    }

    /// The size of the confirmed marks that are not in its pages.
    pub fn mark_bytes(&self) -> u64 {
        self.held_bytes() + self.body.runs.iter().map(|run| run.marks * MARK_BYTES).sum::<u64>()
    }

    /// Whether its marks have grown enough to pay for new pages.
    pub fn is_ripe(&self) -> bool {
        self.mark_bytes() > self.bytes() / MARK_SHARE
    }

    /// Whether so many more keys are better written as new pages than as marks.
    pub fn would_ripen(&self, keys: u64) -> bool {
        let more = keys.saturating_mul(self.plan.probes() as u64 * MARK_BYTES);
        self.owns_pages || self.mark_bytes().saturating_add(more) > self.bytes() / MARK_SHARE
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated
    }

    pub fn is_changed(&self) -> bool {
        self.unsaved > 0
    }

    /// Expects so many more keys, and loads the image once reading single pages has cost as much.
    /// Says whether it wanted to, and had no room.
    pub fn expect(&mut self, keys: usize, memory: &Memory) -> Result<bool> {
        self.visits += keys as u64;
        if self.image.is_some() || self.visits * PAGES_PER_CALL < Layer::page_count(&self.plan) {
            return Ok(false);
        }
        let Ok(mut image) = Buffer::zeroed(self.plan.blocks() as usize, memory) else {
            return Ok(true);
        };
        let mut scan = self.scan_with_staged(u64::MAX);
        for (slab, blocks) in image.chunks_mut(SLAB_BLOCKS as usize).enumerate() {
            scan.fill_zeroed(slab as u64 * SLAB_BLOCKS, blocks)?;
        }
        drop(scan);
        self.image = Some(image);
        Ok(false)
    }

    /// Says whether each hash tests present.
    pub fn test(&self, hashes: &[u64], found: &mut [bool], means: &Means) -> Result<()> {
        if let Some(image) = &self.image {
            self.plan.test_many(image, hashes, found);
            return Ok(());
        }
        let visits = (hashes.len() * self.plan.probes()) as u64;
        if means.is_bulk(hashes.len()) && visits * PAGES_PER_CALL >= Layer::page_count(&self.plan) {
            sweep(self, hashes, None, means.threads, found)?;
            found.iter_mut().for_each(|lacks| *lacks = !*lacks);
            return Ok(());
        }
        found.fill(true);
        let piece = means.bulk_from.unwrap_or(MOST_KEYS);
        for (hashes, found) in hashes.chunks(piece).zip(found.chunks_mut(piece)) {
            for probe in 0..self.plan.probes() {
                let suspects = (0..hashes.len()).filter(|&key| found[key]);
                let spots = self.spots(hashes, probe, suspects);
                self.visit(hashes, probe, &spots, false, |key, mark| found[key] = mark.is_none())?;
            }
        }
        Ok(())
    }

    /// Stages hashes that all have room, and says whether each was new.
    pub fn insert(
        &mut self,
        batch: u64,
        hashes: &[u64],
        new: &mut [bool],
        means: &Means,
    ) -> Result<()> {
        let mut marks = self.spare.pop().unwrap_or_default();
        if let Some(image) = &mut self.image {
            self.plan.insert_many(image, hashes, new, &mut marks);
        } else if means.is_bulk(hashes.len()) {
            self.insert_in_bulk(hashes, new, means)?;
        } else {
            new.fill(false);
            marks.reserve_exact(hashes.len() * self.plan.probes());
            for probe in 0..self.plan.probes() {
                let spots = self.spots(hashes, probe, 0..hashes.len());
                self.visit(hashes, probe, &spots, true, |key, mark| {
                    new[key] |= mark.is_some();
                    marks.extend(mark);
                })?;
            }
        }
        let keys = new.iter().map(|&new| u32::from(new)).sum::<u32>().into();
        self.plan.len += keys;
        self.staged.push_back(Staged { batch, keys, marks });
        Ok(())
    }

    /// Writes these bits and all others to temporary pages, from which none can be taken back.
    fn insert_in_bulk(&mut self, hashes: &[u64], new: &mut [bool], means: &Means) -> Result<()> {
        let pages = match self.body.pages.clone().filter(|_| self.owns_pages) {
            Some(pages) => pages,
            None => Table::reserve(means.scratch.volume()?, Layer::page_count(&self.plan)),
        };
        sweep(self, hashes, Some(&pages), means.threads, new)?;
        if self.owns_pages || new.contains(&true) {
            self.adopt(Body { pages: Some(pages), runs: Vec::new() });
            self.staged.iter_mut().for_each(|staged| staged.marks.clear());
            (self.owns_pages, self.unsaved) = (true, self.unsaved + hashes.len() as u64);
        }
        Ok(())
    }

    /// Some keys' blocks for one probe, each above the key's number, in order.
    fn spots(&self, hashes: &[u64], probe: usize, keys: impl Iterator<Item = usize>) -> Vec<u64> {
        let mut spots = Vec::with_capacity(hashes.len());
        spots.extend(keys.map(|key| self.plan.spot(hashes[key], probe).0 << KEY_BITS | key as u64));
        let mut spare = vec![0; spots.len()];
        sort(&mut spots, &mut spare);
        spots
    }

    /// Gives the mark that each spot would make. If they `add_up`, a key meets earlier keys' bits.
    #[inline(always)]
    fn visit(
        &self,
        hashes: &[u64],
        probe: usize,
        spots: &[u64],
        add_up: bool,
        mut take: impl FnMut(usize, Option<Mark>),
    ) -> Result<()> {
        let mut scan = self.scan_with_staged((spots.len() * self.plan.probes()) as u64);
        let key_of = |spot: u64| spot as usize % MOST_KEYS;
        // In a pass of their own, the cache misses on the hashes overlap.
        let mut patterns = Vec::new();
        let (mut current, mut block) = (u64::MAX, [Block::zeroed()]);
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for spots in spots.chunks(256) {
                    patterns.clear();
                    let pattern = |&spot: &u64| self.plan.spot(hashes[key_of(spot)], probe).1;
                    patterns.extend(spots.iter().map(pattern));
                    for (&spot, &pattern) in spots.iter().zip(&patterns) {
                        if spot >> KEY_BITS != current {
                            (current, block) = (spot >> KEY_BITS, [Block::zeroed()]);
                            scan.fill_zeroed(current, &mut block)?;
                        }
                        let target = if add_up { &mut block[0] } else { &mut { block[0] } };
                        take(key_of(spot), self.plan.set(cpu, current, target, pattern));
                    }
                }
                Ok(())
            },
        )
    }

    /// Hears that the keys of the batches up to this one are to be kept.
    pub fn confirm(&mut self, batch: u64) {
        while let Some(Staged { mut marks, .. }) =
            self.staged.pop_front_if(|own| own.batch <= batch)
        {
            self.unsaved += marks.len() as u64;
            if self.image.is_some() && self.unsaved * MARK_BYTES > self.bytes() / MARK_SHARE {
                (self.outdated, self.body, self.held) = (true, Body::default(), Vec::new());
            }
            if self.outdated || marks.is_empty() {
                marks.clear();
                self.spare.push(marks);
                if self.room() == 0 {
                    self.spare.clear();
                }
                continue;
            }
            marks.shrink_to_fit();
            while let Some(mut older) = self.held.pop_if(|older| older.len() < 3 * marks.len()) {
                older.reserve_exact(marks.len());
                older.append(&mut marks);
                marks = older;
            }
            marks.sort_by_key(|mark| mark.block);
            self.held.push(marks);
        }
    }

    /// Reads the confirmed bits, at about so many places.
    pub fn scan(&self, visits: u64) -> Scan<'_> {
        if let Some(image) = &self.image {
            let mut staged: Vec<_> = self.staged.iter().flat_map(|own| own.marks.clone()).collect();
            staged.sort_unstable_by_key(|mark| std::cmp::Reverse(mark.block));
            return Scan { image: Some((image, staged)), pages: None, marks: Vec::new() };
        }
        let pages = self.body.pages.as_ref().map(|table| table.reader(visits));
        Scan { image: None, pages, marks: self.marks_from(0, visits) }
    }

    /// The same with the staged bits, for a layer without an image.
    pub fn scan_with_staged(&self, visits: u64) -> Scan<'_> {
        let mut scan = self.scan(visits);
        scan.marks.extend(self.staged.iter().map(|own| Source::Memory(&own.marks)));
        scan
    }

    /// The held marks, and those of the runs from the `first` on.
    fn marks_from(&self, first: usize, visits: u64) -> Vec<Source<'_>> {
        let runs = self.body.runs[first..].iter().map(|run| run.source(visits, self.plan.blocks()));
        runs.chain(self.held.iter().map(|marks| Source::Memory(marks))).collect()
    }

    /// Writes the confirmed bits as new pages.
    pub fn folded(&self, volume: &Arc<Volume>) -> Result<Body> {
        let mut scan = self.scan(u64::MAX);
        let pages = write_pages(&self.plan, volume, |first, slab| scan.fill(first, slab))?;
        Ok(Body { pages: Some(pages), runs: Vec::new() })
    }

    /// Writes one run of the held marks, the runs from the `first` on, and any others so small
    /// that searching them apart would cost more.
    pub fn with_run(&self, mut first: usize, volume: &Arc<Volume>) -> Result<Body> {
        let Body { pages, runs } = &self.body;
        let mut marks = self.held_bytes() / MARK_BYTES;
        marks += runs[first..].iter().map(|run| run.marks).sum::<u64>();
        while first > 0 && runs[first - 1].marks < 3 * marks {
            first -= 1;
            marks += runs[first].marks;
        }
        let mut body = Body { pages: pages.clone(), runs: runs[..first].to_vec() };
        if marks > 0 {
            let sources = &mut self.marks_from(first, u64::MAX);
            body.runs.push(Run::merge(sources, marks, self.plan.blocks(), volume)?);
        }
        Ok(body)
    }

    /// Takes a body that has all the confirmed bits.
    pub fn adopt(&mut self, body: Body) {
        (self.body, self.held) = (body, Vec::new());
        (self.outdated, self.owns_pages) = (false, false);
    }

    pub fn note_commit(&mut self) {
        self.unsaved = 0;
    }

    /// Moves the held marks to a temporary file.
    pub fn spill(&mut self, scratch: &Scratch) -> Result<()> {
        if !self.held.is_empty() {
            let volume = Arc::new(scratch.volume()?);
            // Temporary room is cheaper than a set's, so the marks may grow further.
            self.adopt(match self.mark_bytes() > self.bytes() / 3 {
                true => self.folded(&volume)?,
                false => self.with_run(self.body.runs.len(), &volume)?,
            });
        }
        Ok(())
    }

    /// Gives up its memory, and returns a copy that shares its files. Nothing may be staged.
    pub fn fork(&mut self, scratch: &Scratch) -> Result<Layer> {
        if self.outdated {
            self.adopt(self.folded(&Arc::new(scratch.volume()?))?);
        }
        self.spill(scratch)?;
        (self.image, self.spare, self.owns_pages) = (None, Vec::new(), false);
        let Layer { unsaved, visits, .. } = *self;
        Ok(Layer { unsaved, visits, ..Layer::new(self.slice, self.plan, self.body.clone()) })
    }

    /// The chance of a false positive. Of a large layer, 1 MiB from each segment tells it.
    pub fn rate(&self) -> Result<f64> {
        const STRETCHES: u64 = 16;
        let segment = self.plan.blocks() / self.plan.probes() as u64;
        let (mut scan, mut census) = (self.scan(u64::MAX), Census::new(&self.plan));
        let step = segment.div_ceil(STRETCHES);
        for probe in 0..self.plan.probes() as u64 {
            for start in (0..segment).step_by(step as usize) {
                let mut blocks =
                    vec![Block::zeroed(); step.min(segment - start).min(1024) as usize];
                scan.fill_zeroed(probe * segment + start, &mut blocks)?;
                census.count(probe * segment + start, blocks.into_iter());
            }
        }
        Ok(census.rate())
    }
}
