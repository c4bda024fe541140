//! Union, intersection and difference: word by word where both sides are bitmaps, and by batched
//! look-ups elsewhere.

use super::IntSet;
use super::leaf::{BLOCK, Leaf, keys_of_words};
use crate::Result;
use crate::cpu::Cpu;

impl IntSet {
    /// Adds every key of `other`.
    ///
    /// # Errors
    ///
    /// If memory runs out. The set then has its own keys and some of `other`'s.
    pub fn add_all(&mut self, other: &IntSet) -> Result<()> {
        other.leaves.iter().try_for_each(|leaf| match leaf.words() {
            Some(words) => self.insert_words(leaf.first, words),
            None => other.try_blocks(leaf, |keys| self.insert_block(keys)),
        })
    }

    /// Whether `other` holds every key of this set.
    pub fn is_subset(&self, other: &IntSet) -> bool {
        let is_held = |leaf: &Leaf| {
            if let [theirs] = other.overlapping(leaf) {
                if self.mixer == other.mixer && leaf.is_twin_of(theirs) {
                    return true;
                }
                if let (Some(words), Some(their_words)) = (leaf.words(), theirs.words()) {
                    let their_words = &their_words[((leaf.first - theirs.first) / 64) as usize..];
                    return words.iter().zip(their_words).all(|(ours, theirs)| ours & !theirs == 0);
                }
            }
            let (mut blocks, mut found) = (leaf.blocks(&self.mixer), [false; BLOCK]);
            while let Some(keys) = blocks.next() {
                other.contains_many(keys, &mut found[..keys.len()]);
                if found[..keys.len()].contains(&false) {
                    return false;
                }
            }
            true
        };
        self.len <= other.len && self.leaves.iter().all(is_held)
    }

    /// The keys in both sets, in this set's memory.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn intersection(&self, other: &IntSet) -> Result<IntSet> {
        let (small, large) = if self.len <= other.len { (self, other) } else { (other, self) };
        let mut both = small.sieve(large, true, IntSet::new_in(&self.memory))?;
        for table in large.tables_under_bitmaps(small) {
            both.insert_sieved(large, table, small, true)?;
        }
        Ok(both)
    }

    /// The keys that are not in `other`, in this set's memory.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn difference(&self, other: &IntSet) -> Result<IntSet> {
        let mut rest = self.sieve(other, false, IntSet::new_in(&self.memory))?;
        for table in other.tables_under_bitmaps(self) {
            other.try_blocks(table, |keys| {
                rest.remove_many(keys, &mut [false; BLOCK][..keys.len()]);
                Ok(())
            })?;
        }
        Ok(rest)
    }

    /// Adds to `out` our keys whose presence in `other` is `wanted`. Under our bitmaps, `other`'s
    /// tables count as empty: it is quicker for the caller to go through their keys than our bits.
    fn sieve(&self, other: &IntSet, wanted: bool, mut out: IntSet) -> Result<IntSet> {
        let mut kept = Vec::new();
        for leaf in &self.leaves {
            let Some(words) = leaf.words() else {
                out.insert_sieved(self, leaf, other, wanted)?;
                continue;
            };
            kept.clear();
            kept.resize(words.len(), 0);
            for theirs in other.overlapping(leaf) {
                let Some(their_words) = theirs.words() else { continue };
                let first = leaf.first.max(theirs.first);
                let their_words = &their_words[((first - theirs.first) / 64) as usize..];
                let kept = &mut kept[((first - leaf.first) / 64) as usize..];
                kept.iter_mut().zip(their_words).for_each(|(kept, &word)| *kept = word);
            }
            let flip = if wanted { 0 } else { u64::MAX };
            kept.iter_mut().zip(words).for_each(|(kept, &word)| *kept = word & (*kept ^ flip));
            out.insert_words(leaf.first, &kept)?;
        }
        Ok(out)
    }

    /// Adds the keys of `owner`'s `leaf` whose presence in `sieve` is `wanted`.
    fn insert_sieved(
        &mut self,
        owner: &IntSet,
        leaf: &Leaf,
        sieve: &IntSet,
        wanted: bool,
    ) -> Result<()> {
        owner.try_blocks(leaf, |keys| {
            let (mut found, mut kept, mut count) = ([false; BLOCK], [0; BLOCK], 0);
            sieve.contains_many(keys, &mut found[..keys.len()]);
            for (&key, found) in keys.iter().zip(found) {
                kept[count] = key;
                count += usize::from(found == wanted);
            }
            self.insert_block(&kept[..count])
        })
    }

    /// Adds the keys of a bitmap of whole lines whose lowest bit stands for `first`.
    pub(super) fn insert_words(&mut self, first: u64, words: &[u64]) -> Result<()> {
        let (mut done, mut keys) = (0, Vec::new());
        while done < words.len() {
            let from = first + done as u64 * 64;
            let leaf = self.leaves.get_mut(self.directory.find(from));
            let Some(leaf) = leaf.filter(|leaf| leaf.words().is_some()) else {
                keys.clear();
                keys.extend(keys_of_words(from, &words[done..done + 8]));
                self.insert_block(&keys)?;
                done += 8;
                continue;
            };
            let ours = &mut leaf.lines.as_flattened_mut()[((from - leaf.first) / 64) as usize..];
            let added = Cpu::best().run(
                #[inline(always)]
                |_| {
                    let mut added = 0;
                    for (ours, &word) in ours.iter_mut().zip(&words[done..]) {
                        added += (word & !*ours).count_ones();
                        *ours |= word;
                    }
                    added
                },
            );
            done += ours.len();
            leaf.len += added;
            self.len += u64::from(added);
        }
        Ok(())
    }

    fn insert_block(&mut self, keys: &[u64]) -> Result<()> {
        Ok(self.try_insert_many(keys, &mut [false; BLOCK][..keys.len()])?)
    }

    fn try_blocks(&self, leaf: &Leaf, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        let mut blocks = leaf.blocks(&self.mixer);
        while let Some(keys) = blocks.next() {
            visit(keys)?;
        }
        Ok(())
    }

    fn overlapping(&self, range: &Leaf) -> &[Leaf] {
        let leaves = self.directory.find(range.first)..=self.directory.find(range.last);
        self.leaves.get(leaves).unwrap_or_default()
    }

    /// Our tables whose range meets one of `other`'s bitmaps.
    fn tables_under_bitmaps<'a>(&'a self, other: &'a IntSet) -> impl Iterator<Item = &'a Leaf> {
        let is_bitmap = |leaf: &Leaf| leaf.words().is_some();
        self.leaves
            .iter()
            .filter(move |leaf| !is_bitmap(leaf) && other.overlapping(leaf).iter().any(is_bitmap))
    }
}
