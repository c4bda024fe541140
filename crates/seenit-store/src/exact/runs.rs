//! An exact set as a list of runs.
//!
//! A run holds the keys that one stretch of work added or removed. Only a key that was absent is
//! ever added, and only one that was present removed, so a key is in the set if it is in an odd
//! number of runs. Runs therefore have no order, and any of them can be merged.

use std::ops::ControlFlow;
use std::sync::Arc;

use seenit::Key;
use seenit::encoding::{Fields, put};

use crate::Result;
use crate::file::{Extent, Stored, Volume};
use crate::tree::{Merge, Rule, Side, Tree};
use crate::window::is_live;

/// Runs whose sizes are within a factor of 2^`bits` form a tier, and `most` of them are merged.
#[derive(Clone, Copy)]
pub(super) struct Tiers {
    bits: u32,
    most: usize,
}

impl Tiers {
    /// Leaves a search few runs to go through.
    pub const FEW_RUNS: Tiers = Tiers { bits: 2, most: 2 };
    /// Rewrites a key seldom, while no one searches.
    pub const LITTLE_WORK: Tiers = Tiers { bits: 3, most: 10 };
}

pub(super) struct Run {
    pub slice: u64,
    /// What it adds to the number of keys.
    pub gain: i64,
    /// One for each side.
    pub trees: [Tree; 2],
}

impl Run {
    pub fn bytes(&self) -> u64 {
        self.trees[0].bytes + self.trees[1].bytes
    }
}

#[derive(Clone)]
pub(super) struct Runs {
    pub sides: [Side; 2],
    /// The latest slice that a writer has seen, so that a clock set back revives no key.
    pub latest: u64,
    pub list: Vec<Arc<Run>>,
}

impl Runs {
    pub fn new(seed: u64) -> Self {
        Self { sides: Side::both(seed), latest: 0, list: Vec::new() }
    }

    pub fn read(Stored { volume, header }: &Stored) -> Result<Runs> {
        let (mut runs, mut buffer) = (Runs::new(header.seed), Vec::new());
        let mut fields = Fields::new(volume.read_block(header.root, &mut buffer)?);
        [runs.latest] = fields.words().map_err(|_| volume.inconsistent())?;
        while !fields.is_empty() {
            let words: [u64; 6] = fields.words().map_err(|_| volume.inconsistent())?;
            let tree = |side: usize| {
                let directory = Extent { offset: words[2 + 2 * side], len: words[3 + 2 * side] };
                Tree::open(volume, runs.sides[side], directory)
            };
            let run = Run { slice: words[0], gain: words[1] as i64, trees: [tree(0)?, tree(1)?] };
            runs.list.push(Arc::new(run));
        }
        Ok(runs)
    }

    /// Appends the list, as a root for the header.
    pub fn write(&self, volume: &Volume) -> Result<Extent> {
        let mut bytes = Vec::new();
        put(&mut bytes, [self.latest]);
        for run in &self.list {
            put(&mut bytes, [run.slice, run.gain as u64]);
            run.trees
                .iter()
                .for_each(|tree| put(&mut bytes, [tree.directory.offset, tree.directory.len]));
        }
        volume.append_block(bytes)
    }

    /// The same runs, with nothing of them in memory.
    pub fn uncached(&self) -> Runs {
        let copy =
            |run: &Arc<Run>| Run { trees: run.trees.each_ref().map(Tree::uncached), ..**run };
        Runs { list: self.list.iter().map(copy).map(Arc::new).collect(), ..*self }
    }

    pub fn leaves(&self) -> u64 {
        self.list.iter().flat_map(|run| &run.trees).map(|tree| tree.leaves).sum()
    }

    pub fn live(&self, now: u64) -> impl Iterator<Item = &Arc<Run>> {
        self.list.iter().filter(move |run| is_live(run.slice, now.max(self.latest)))
    }

    pub fn len(&self, now: u64) -> u64 {
        self.live(now).fold(0, |keys, run| keys.wrapping_add_signed(run.gain))
    }

    /// Adds a run, unless it is empty.
    pub fn push(&mut self, run: Run) {
        self.list.extend((run.bytes() > 0).then(|| Arc::new(run)));
    }

    /// Moves on to a slice, if it is later, and drops the runs that are then too old.
    pub fn advance(&mut self, slice: u64) {
        self.latest = self.latest.max(slice);
        self.list.retain(|run| is_live(run.slice, self.latest));
    }

    /// The runs of the lowest tier that has too many, if any does.
    pub fn crowded_tier(&self, tiers: Tiers) -> Vec<Arc<Run>> {
        let tier = |run: &Arc<Run>| ((run.bytes() >> 10).max(1).ilog2() / tiers.bits, run.slice);
        let mut runs = self.list.clone();
        runs.sort_by_key(tier);
        let crowded =
            runs.chunk_by(|a, b| tier(a) == tier(b)).find(|runs| runs.len() >= tiers.most);
        crowded.unwrap_or_default().to_vec()
    }

    /// Merges until no tier is crowded, each time into what `volume` gives.
    pub fn merge_tiers(
        &mut self,
        tiers: Tiers,
        threads: usize,
        volume: impl Fn() -> Result<Arc<Volume>>,
    ) -> Result<()> {
        while let crowded @ [_, ..] = &self.crowded_tier(tiers)[..] {
            let volume = volume()?;
            let end = volume.end();
            let merged =
                self.merged(crowded, &volume, threads).inspect_err(|_| volume.rewind(end))?;
            self.list.retain(|run| !crowded.iter().any(|old| Arc::ptr_eq(old, run)));
            self.push(merged);
        }
        Ok(())
    }

    /// One run in place of some of the same slice.
    pub fn merged(&self, runs: &[Arc<Run>], volume: &Arc<Volume>, threads: usize) -> Result<Run> {
        let merged = self.merge(&[runs], Rule::Either, volume, threads)?;
        let gain = runs.iter().fold(0i64, |gain, run| gain.wrapping_add(run.gain));
        Ok(Run { slice: runs[0].slice, gain, ..merged })
    }

    /// The live runs of each slice.
    pub fn by_slice(&self) -> Vec<Vec<Arc<Run>>> {
        let mut runs: Vec<_> = self.live(self.latest).cloned().collect();
        runs.sort_by_key(|run| run.slice);
        runs.chunk_by(|a, b| a.slice == b.slice).map(<[_]>::to_vec).collect()
    }

    /// Visits the keys of one side.
    pub fn for_each_key(
        &self,
        side: usize,
        now: u64,
        mut visit: impl FnMut(Key) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let live: Vec<_> = self.live(now).cloned().collect();
        let merge = self.merge_of(side, &[&live], Rule::Either);
        let mut flow = ControlFlow::Continue(());
        merge.run(0..=u64::MAX, |item| {
            flow = match (merge.side, item.far()) {
                (Side::Ints, _) => item.for_each_int(|int| visit(Key::Int(int))),
                (_, Some(text)) => visit(Key::Bytes(&text.read()?)),
                (_, None) => visit(Key::Bytes(item.data)),
            };
            Ok(flow.is_continue())
        })?;
        Ok(flow)
    }

    /// Combines sets, each given as its runs, into a new run whose gain is its number of keys.
    pub fn merge(
        &self,
        sets: &[&[Arc<Run>]],
        rule: Rule,
        volume: &Arc<Volume>,
        threads: usize,
    ) -> Result<Run> {
        let write = |side| self.merge_of(side, sets, rule).write(volume, threads);
        let ((ints, int_keys), (texts, text_keys)) = (write(0)?, write(1)?);
        Ok(Run { slice: 0, gain: (int_keys + text_keys) as i64, trees: [ints, texts] })
    }

    pub fn merge_of<'a>(&self, side: usize, sets: &[&'a [Arc<Run>]], rule: Rule) -> Merge<'a> {
        let trees = |runs: &&'a [Arc<Run>]| runs.iter().map(|run| &run.trees[side]).collect();
        Merge {
            side: self.sides[side],
            sets: sets.iter().map(trees).collect(),
            rule,
            within: 0..=u64::MAX,
        }
    }
}
