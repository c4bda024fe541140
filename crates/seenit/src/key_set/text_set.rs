//! The keys that aren't plain decimals: their bytes in an arena, and tables that point into it.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_micro_inline};

use super::arena::{Arena, Entries};
use super::shard::{Shard, Slot, TAG_BITS, tag_of};
use crate::cpu::{Cpu, prefetch};
use crate::line::same_text;
use crate::memory::{List, list, list_bytes, reserve};
use crate::{Memory, Result};

/// A set of any size has this many tables, so that growing one is a short step.
const SHARDS: usize = 1024;
/// A set has one table until it holds this many keys, or this many bytes of them.
const FEW_KEYS: u64 = 12_000;
const FEW_BYTES: usize = 4 << 20;
/// One table is quicker. It stays this many times longer where no one scans or minds a short stall.
const PATIENCE: u8 = 7;
/// Keys in a pass of a batch: enough to keep memory busy, and few enough to stay in cache.
pub(super) const PASS: usize = 256;

/// Hashes text under a secret seed.
#[derive(Clone, Copy)]
pub(crate) struct TextHasher(RapidSecrets);

impl TextHasher {
    pub(crate) fn new(seed: u64) -> Self {
        Self(RapidSecrets::seed(seed))
    }

    /// The top 24 bits make the tag, the next 10 pick the shard, and the lowest pick a part.
    #[inline(always)]
    pub(crate) fn hash(&self, text: &[u8]) -> u64 {
        rapidhash_v3_micro_inline::<true, false>(text, &self.0)
    }
}

pub(super) struct TextSet {
    /// None, one or [`SHARDS`].
    shards: List<Shard>,
    pub(super) arena: Arena,
    pub(super) hasher: TextHasher,
    pub(super) len: u64,
    /// The `len` from which another table may grow. The tables fill at one pace, and without a
    /// pause between them one small batch could pay for the growth of several.
    next_growth: u64,
    /// Whether the set has [`PATIENCE`].
    pub(super) is_patient: bool,
}

#[inline(always)]
fn shard_of(hash: u64, shards: usize) -> usize {
    (hash >> 30) as usize & shards.wrapping_sub(1)
}

impl TextSet {
    pub(super) fn new(hasher: TextHasher, memory: &Memory) -> Self {
        Self {
            shards: list(memory),
            arena: Arena::new(memory),
            hasher,
            len: 0,
            next_growth: 0,
            is_patient: false,
        }
    }

    pub(super) fn memory(&self) -> &Memory {
        self.arena.memory()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let tables: usize = self.shards.iter().map(Shard::memory_bytes).sum();
        tables + list_bytes(&self.shards) + self.arena.memory_bytes()
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        let mut copy = Self {
            arena: self.arena.try_clone()?,
            len: self.len,
            ..Self::new(self.hasher, self.memory())
        };
        reserve(&mut copy.shards, self.shards.len())?;
        for shard in &self.shards {
            copy.shards.push(shard.try_clone()?);
        }
        Ok(copy)
    }

    #[inline(always)]
    pub(super) fn shard(&self, hash: u64) -> Option<&Shard> {
        self.shards.get(shard_of(hash, self.shards.len()))
    }

    #[inline(always)]
    fn search(&self, cpu: Cpu, hash: u64, text: &[u8]) -> Slot {
        let Some(shard) = self.shard(hash) else { return Slot::Vacant(0) };
        shard.search(
            cpu,
            tag_of(hash),
            #[inline(always)]
            |address| same_text(cpu, self.arena.text(address), text),
        )
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, hash: u64, text: &[u8]) -> bool {
        matches!(self.search(cpu, hash, text), Slot::Found(_))
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, cpu: Cpu, hash: u64, text: &[u8]) -> Result<bool> {
        loop {
            let Slot::Vacant(slot) = self.search(cpu, hash, text) else { return Ok(false) };
            let index = shard_of(hash, self.shards.len());
            match self.shards.get_mut(index) {
                Some(shard)
                    if !shard.is_full() || (self.len < self.next_growth && shard.can_wait()) =>
                {
                    shard.set(slot, tag_of(hash), self.arena.push(cpu, text)?);
                    self.len += 1;
                    return Ok(true);
                }
                _ => self.grow(index)?,
            }
        }
    }

    /// The same for a key that is probably new, with less code on that path.
    #[inline(always)]
    pub(super) fn insert_likely_new(&mut self, cpu: Cpu, hash: u64, text: &[u8]) -> Result<bool> {
        let index = shard_of(hash, self.shards.len());
        if let Some(shard) = self.shards.get_mut(index)
            && let Some(slot) = shard.sure_vacancy(cpu, tag_of(hash))
        {
            shard.set(slot, tag_of(hash), self.arena.push(cpu, text)?);
            self.len += 1;
            return Ok(true);
        }
        self.insert_out_of_line(cpu, hash, text)
    }

    #[inline(never)]
    fn insert_out_of_line(&mut self, cpu: Cpu, hash: u64, text: &[u8]) -> Result<bool> {
        cpu.run(
            #[inline(always)]
            |cpu| self.insert(cpu, hash, text),
        )
    }

    #[cold]
    fn grow(&mut self, index: usize) -> Result<()> {
        let times = if self.is_patient { PATIENCE } else { 1 };
        let few = self.len < FEW_KEYS * u64::from(times)
            && self.arena.memory_bytes() < FEW_BYTES * usize::from(times);
        let count = match self.shards.len() {
            0 => 1,
            1 if !few => SHARDS,
            _ => {
                // All the tables get their turn while the set grows by 3%.
                self.next_growth = self.len + self.len / (32 * SHARDS as u64);
                return self.shards[index].grow();
            }
        };
        let mut shards = list(self.memory());
        reserve(&mut shards, count)?;
        for _ in 0..count {
            shards.push(Shard::with_room(self.len as usize / count, self.memory())?);
        }
        for entry in self.entries() {
            let hash = self.hasher.hash(entry.text);
            shards[shard_of(hash, count)].append(tag_of(hash), entry.address)?;
        }
        self.shards = shards;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, cpu: Cpu, hash: u64, text: &[u8]) -> bool {
        let Slot::Found(slot) = self.search(cpu, hash, text) else { return false };
        let index = shard_of(hash, self.shards.len());
        self.arena.remove(self.shards[index].address(slot));
        self.shards[index].remove(cpu, slot);
        self.len -= 1;
        if self.len == 0 || self.arena.is_mostly_dead() {
            // Without the memory to move keys, their page stays until the next removal.
            let _ = self.give_back();
        }
        true
    }

    /// Frees a page by moving its remaining keys out, or everything once no key is left.
    #[cold]
    fn give_back(&mut self) -> Result<()> {
        if self.len == 0 {
            *self = Self::new(self.hasher, self.memory());
        }
        let Some(page) = self.arena.close_a_page() else { return Ok(()) };
        let entries = self.arena.entries(page..page + 1);
        let moves =
            Vec::from_iter(entries.map(|entry| (self.hasher.hash(entry.text), entry.address)));
        let mut text = Vec::new();
        for moves in moves.chunks(PASS) {
            self.prefetch_lines(moves.iter().map(|&(hash, _)| hash));
            for &(hash, old) in moves {
                self.arena.text(old).clone_into(&mut text);
                let new = self.arena.push(Cpu::PLAIN, &text)?;
                let index = shard_of(hash, self.shards.len());
                let shard = &mut self.shards[index];
                let Slot::Found(slot) =
                    shard.search(Cpu::PLAIN, tag_of(hash), |address| address == old)
                else {
                    unreachable!("every stored key has a slot")
                };
                shard.set(slot, tag_of(hash), new);
                self.arena.remove(old);
            }
        }
        Ok(())
    }

    /// Starts loading the home lines of up to [`PASS`] hashes.
    #[inline(always)]
    pub(super) fn prefetch_lines(&self, hashes: impl ExactSizeIterator<Item = u64>) {
        let (mut lines, count) = ([std::ptr::null(); PASS], hashes.len());
        for (line, hash) in lines.iter_mut().zip(hashes) {
            let Some(shard) = self.shard(hash) else { return };
            *line = shard.home_pointer(tag_of(hash));
        }
        // Page walks overlap only if the prefetches stand close together.
        lines[..count].iter().for_each(|&line| prefetch(line));
    }

    /// The keys with their addresses, page by page.
    pub(super) fn entries(&self) -> Entries<'_> {
        self.arena.entries(0..self.arena.page_count())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.entries().map(|entry| entry.text)
    }

    /// The keys, without those that `other` is seen to have at a glance.
    pub(super) fn iter_unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a [u8]> {
        let pages = 0..self.arena.page_count();
        let pages = pages.filter(|&page| !self.arena.shares_page(&other.arena, page));
        pages.flat_map(|page| self.arena.entries(page..page + 1)).map(|entry| entry.text)
    }

    /// Visits about `count` keys from `position`, a shard's number above a tag, and returns the
    /// next position. Growth moves no key across a position.
    pub(super) fn scan(
        &self,
        position: u64,
        count: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Option<u64> {
        if self.shards.len() < SHARDS {
            self.iter().for_each(visit);
            return None;
        }
        let (index, tag) = (position >> TAG_BITS, position % (1 << TAG_BITS));
        let mut addresses = Vec::new();
        let end = self.shards.get(index as usize)?.scan(tag, count, |found| addresses.push(found));
        for addresses in addresses.chunks(PASS) {
            for entry in addresses.iter().map(|&address| self.arena.pointer(address)) {
                prefetch(entry);
                prefetch(entry.wrapping_add(48));
            }
            addresses.iter().for_each(|&address| visit(self.arena.text(address)));
        }
        Some((index << TAG_BITS) + end).filter(|next| next >> TAG_BITS < SHARDS as u64)
    }
}
