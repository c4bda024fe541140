//! Grows, cuts and shrinks leaves. Each step touches one leaf, and leaves it whole if it fails.

use super::IntSet;
use super::cuts::{self, Neighbour, Plan, Survey};
use super::leaf::{BLOCK, Leaf};
use super::outline::Place;
use crate::Result;
use crate::cpu::{Cpu, prefetch};
use crate::memory::reserve;

/// A table of this many keys is cut up rather than grown, which bounds a step at about 1 ms.
const MOST_KEYS: usize = 1 << 17;
/// A smaller table is not searched for dense stretches.
const FEWEST_KEYS_TO_CUT: usize = 1024;

impl IntSet {
    /// Makes room for one more key in the leaf at `index`, which may become several.
    #[cold]
    pub(super) fn grow(&mut self, index: usize) -> Result<()> {
        if self.leaves.is_empty() {
            reserve(&mut self.leaves, 1)?;
            self.leaves.push(Leaf::vacant(0, u64::MAX, &self.memory));
        }
        let plan = self.plan(index);
        if !plan.cuts.is_empty() {
            return self.cut(index, &plan);
        }
        let leaf = &self.leaves[index];
        // A table under its limit got here by a long run of full buckets, so it needs more lines.
        let fewest_lines = if leaf.is_at_limit() { 0 } else { leaf.lines.len() * 5 / 4 + 1 };
        self.leaves[index] = self.rebuilt(leaf, room_for(leaf.len as usize + 1), fewest_lines)?;
        Ok(())
    }

    /// Gives back the memory of a leaf that removals have left mostly empty.
    #[cold]
    pub(super) fn shrink(&mut self, index: usize) {
        let leaf = &self.leaves[index];
        let keys = leaf.len as usize;
        if keys == 0 {
            let vacant = |i: &usize| self.leaves.get(*i).is_some_and(|leaf| leaf.len == 0);
            let low = index.checked_sub(1).filter(vacant).unwrap_or(index);
            let high = Some(index + 1).filter(vacant).unwrap_or(index);
            self.leaves[low] =
                Leaf::vacant(self.leaves[low].first, self.leaves[high].last, &self.memory);
            if low < high {
                self.leaves.drain(low + 1..=high);
                self.directory.index(&self.leaves);
            }
        } else if let Ok(smaller) = self.rebuilt(leaf, keys, 0) {
            // Without the memory for a smaller leaf, the large one serves.
            self.leaves[index] = smaller;
        }
    }

    fn rebuilt(&self, old: &Leaf, keys: usize, mut fewest_lines: usize) -> Result<Leaf> {
        loop {
            let mut leaf = Leaf::new(old.first, old.last, keys, fewest_lines, &self.memory)?;
            if Cpu::best().run(
                #[inline(always)]
                |_| leaf.copy_from(old, &self.mixer),
            ) {
                return Ok(leaf);
            }
            fewest_lines = leaf.lines.len() * 2;
        }
    }

    fn plan(&self, index: usize) -> Plan {
        let leaf = &self.leaves[index];
        let keys = leaf.len as usize;
        let too_large = keys >= MOST_KEYS;
        // A cut reindexes every leaf, so it waits for enough keys to pay for that.
        let too_small = keys < FEWEST_KEYS_TO_CUT.max(self.leaves.len());
        if too_small && !too_large {
            return Plan::default();
        }
        if leaf.is_dense() {
            return cuts::evenly(leaf.first, leaf.last).into();
        }
        // A table's first keys are a random sample, since it is ordered by hash.
        let wanted = if too_large { 1024 } else { 64 };
        let (mut sample, mut blocks) = (Vec::new(), leaf.blocks(&self.mixer));
        while sample.len() < wanted
            && let Some(keys) = blocks.next()
        {
            sample.extend(keys.iter().take(wanted - sample.len()));
        }
        sample.sort_unstable();
        let neighbour = |i: usize| match self.leaves.get(i) {
            Some(leaf) => Neighbour { is_bitmap: leaf.words().is_some(), keys: leaf.len as usize },
            None => Neighbour::default(),
        };
        Survey {
            first: leaf.first,
            last: leaf.last,
            sample: &sample,
            weight: (keys / wanted) as u64,
            too_large,
            below: neighbour(index.wrapping_sub(1)),
            above: neighbour(index + 1),
        }
        .plan()
    }

    fn cut(&mut self, index: usize, plan: &Plan) -> Result<()> {
        let leaves = self.leaves.len() + plan.cuts.len();
        reserve(&mut self.leaves, leaves)?;
        self.directory.reserve(leaves)?;
        let pieces = Cpu::best().run(
            #[inline(always)]
            |_| self.pieces(&self.leaves[index], plan),
        )?;
        self.leaves.splice(index..=index, pieces);
        self.directory.index(&self.leaves);
        Ok(())
    }

    #[inline(always)]
    fn pieces(&self, old: &Leaf, Plan { cuts, front }: &Plan) -> Result<Vec<Leaf>> {
        let mut counts = vec![0; cuts.len() + 1];
        let mut blocks = old.blocks(&self.mixer);
        while let Some(keys) = blocks.next() {
            for &piece in &pieces_of(keys, cuts)[..keys.len()] {
                counts[piece as usize] += 1;
            }
        }
        if let &Some((piece, keys)) = front {
            counts[piece] = keys;
        }
        'attempt: loop {
            let firsts = [old.first].into_iter().chain(cuts.iter().copied());
            let lasts = cuts.iter().map(|cut| cut - 1).chain([old.last]);
            let mut pieces = (firsts.zip(lasts).zip(&counts))
                .map(|((first, last), &keys)| Leaf::new(first, last, keys, 0, &self.memory))
                .collect::<Result<Vec<Leaf>>>()?;
            let mut blocks = old.blocks(&self.mixer);
            while let Some(keys) = blocks.next() {
                let (numbers, mut places) = (pieces_of(keys, cuts), [Place::NONE; BLOCK]);
                for ((&key, &number), place) in keys.iter().zip(&numbers).zip(&mut places) {
                    let piece = &pieces[number as usize];
                    *place = piece.place(&self.mixer, key);
                    prefetch(piece.line(*place));
                }
                for (&place, &number) in places[..keys.len()].iter().zip(&numbers) {
                    if !pieces[number as usize].append(place) {
                        counts[number as usize] *= 2;
                        continue 'attempt;
                    }
                }
            }
            return Ok(pieces);
        }
    }
}

/// How many cuts are at or below each key. Trying them all on vectors of keys beats a search.
#[inline(always)]
fn pieces_of(keys: &[u64], cuts: &[u64]) -> [u64; BLOCK] {
    let mut pieces = [0; BLOCK];
    for (pieces, keys) in pieces.as_chunks_mut::<32>().0.iter_mut().zip(keys.chunks(32)) {
        let mut padded = [0; 32];
        padded[..keys.len()].copy_from_slice(keys);
        for &cut in cuts {
            *pieces = std::array::from_fn(|i| pieces[i] + u64::from(cut <= padded[i]));
        }
    }
    pieces
}

/// Small tables double: their bytes don't matter, and each step has a fixed cost.
fn room_for(keys: usize) -> usize {
    if keys < 256 { keys * 2 } else { keys }
}
