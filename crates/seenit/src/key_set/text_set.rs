//! The keys that aren't plain decimals: their bytes in an arena, and tables that point into it.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_micro_inline};

use super::arena::Arena;
use super::shard::{Shard, Slot, TAG_BITS, tag_of};
use crate::cpu::{Cpu, prefetch};
use crate::line::same_text;
use crate::memory::{List, list, list_bytes, reserve};
use crate::{Key, KeyRows, Memory, Result, Stopped};

/// A set of any size has this many tables, so that growing one is a short step.
const SHARDS: usize = 1024;
/// A set has one table until it holds this many keys, or this many bytes of them.
const FEW_KEYS: u64 = 12_000;
const FEW_BYTES: usize = 4 << 20;
/// Keys in a pass of a batch: enough to keep memory busy, and few enough to stay in cache.
const PASS: usize = 256;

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

/// A text key of a batch: its hash, and its place among the batch's keys.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub(crate) hash: u64,
    pub(crate) row: usize,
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
    pub(super) memory: Memory,
}

#[inline(always)]
fn shard_of(hash: u64, shards: usize) -> usize {
    (hash >> 30) as usize & shards.wrapping_sub(1)
}

#[inline(always)]
fn with_text<K: KeyRows + ?Sized, R>(keys: &K, row: usize, read: impl FnOnce(&[u8]) -> R) -> R {
    keys.with_row(
        row,
        #[inline(always)]
        |key| match key {
            Key::Bytes(text) => read(text),
            Key::Int(_) => unreachable!("integers are dealt to the integer set"),
        },
    )
}

impl TextSet {
    pub(super) fn new(hasher: TextHasher, memory: &Memory) -> Self {
        Self {
            shards: list(memory),
            arena: Arena::new(memory),
            hasher,
            len: 0,
            next_growth: 0,
            memory: memory.clone(),
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let tables: usize = self.shards.iter().map(Shard::memory_bytes).sum();
        tables + list_bytes(&self.shards) + self.arena.memory_bytes()
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        let mut copy = Self {
            arena: self.arena.try_clone()?,
            len: self.len,
            ..Self::new(self.hasher, &self.memory)
        };
        reserve(&mut copy.shards, self.shards.len())?;
        for shard in &self.shards {
            copy.shards.push(shard.try_clone()?);
        }
        Ok(copy)
    }

    #[inline(always)]
    fn shard(&self, hash: u64) -> Option<&Shard> {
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

    #[cold]
    fn grow(&mut self, index: usize) -> Result<()> {
        let few = self.len < FEW_KEYS && self.arena.memory_bytes() < FEW_BYTES;
        let count = match self.shards.len() {
            0 => 1,
            1 if !few => SHARDS,
            _ => {
                // All the tables get their turn while the set grows by 3%.
                self.next_growth = self.len + self.len / (32 * SHARDS as u64);
                return self.shards[index].grow();
            }
        };
        let mut shards = list(&self.memory);
        reserve(&mut shards, count)?;
        shards.resize_with(count, || Shard::new(&self.memory));
        for page in 0..self.arena.page_count() {
            let mut offset = 0;
            while let Some(entry) = self.arena.next_entry(page, &mut offset) {
                let hash = self.hasher.hash(entry.text);
                shards[shard_of(hash, count)].append(tag_of(hash), entry.address)?;
            }
        }
        self.shards = shards;
        Ok(())
    }

    pub(super) fn remove(&mut self, text: &[u8]) -> bool {
        let hash = self.hasher.hash(text);
        let Slot::Found(slot) = self.search(Cpu::PLAIN, hash, text) else { return false };
        let index = shard_of(hash, self.shards.len());
        let address = self.shards[index].address(slot);
        self.shards[index].remove(slot);
        self.len -= 1;
        if let Some(page) = self.arena.remove(address) {
            // Without the memory to move its keys, the page stays until the next removal.
            let _ = self.empty_page(page);
        }
        true
    }

    /// Moves the remaining keys out of a page, and frees it.
    fn empty_page(&mut self, page: usize) -> Result<()> {
        self.arena.close(page);
        let (mut offset, mut text, mut moves) = (0, Vec::new(), Vec::new());
        while let Some(entry) = self.arena.next_entry(page, &mut offset) {
            moves.push(Pick { hash: self.hasher.hash(entry.text), row: entry.address as usize });
        }
        for moves in moves.chunks(PASS) {
            self.prefetch_lines(moves);
            for &Pick { hash, row } in moves {
                let old = row as u64;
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
        self.arena.release(page);
        Ok(())
    }

    /// Finds which of a pass's keys are the likeliest candidate in their home line, as most seen
    /// keys are. Each loop starts the loads for the next, and seen and new keys branch alike.
    #[inline(always)]
    fn glance<K: KeyRows + ?Sized>(
        &self,
        cpu: Cpu,
        picks: &[Pick],
        next: &[Pick],
        keys: &K,
    ) -> [bool; PASS] {
        let (mut candidates, mut count) = ([(0, 0); PASS], 0);
        for (i, pick) in picks.iter().enumerate() {
            let Some(shard) = self.shard(pick.hash) else { break };
            let (address, exists) = shard.candidate(cpu, tag_of(pick.hash));
            candidates[count % PASS] = (i, address);
            count += usize::from(exists);
        }
        let mut entries = [(std::ptr::null(), 0); PASS];
        for (entry, &(i, address)) in entries.iter_mut().zip(&candidates[..count]) {
            *entry = (self.arena.pointer(address), with_text(keys, picks[i].row, <[u8]>::len));
        }
        for &(entry, len) in &entries[..count] {
            prefetch(entry);
            // A masked load waits for every line that its vector covers, however short the key.
            prefetch(entry.wrapping_add(64));
            prefetch(entry.wrapping_add(len.min(128)));
        }
        self.prefetch_lines(next);
        let mut found = [false; PASS];
        for &(i, address) in &candidates[..count] {
            found[i] = with_text(
                keys,
                picks[i].row,
                #[inline(always)]
                |text| same_text(cpu, self.arena.text(address), text),
            );
        }
        found
    }

    #[inline(always)]
    fn prefetch_lines(&self, picks: &[Pick]) {
        let mut lines = [std::ptr::null(); PASS];
        for (line, pick) in lines.iter_mut().zip(picks) {
            let Some(shard) = self.shard(pick.hash) else { return };
            *line = shard.home_pointer(tag_of(pick.hash));
        }
        // Page walks overlap only if the prefetches stand close together.
        lines[..picks.len()].iter().for_each(|&line| prefetch(line));
    }

    /// Inserts the picked keys, and sets their rows of `new`. A stop is counted in rows.
    pub(super) fn insert_picks<K: KeyRows + ?Sized>(
        &mut self,
        picks: &[Pick],
        keys: &K,
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        self.prefetch_lines(&picks[..picks.len().min(PASS)]);
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for (picks, next) in passes(picks) {
                    let (rest, count) =
                        others(picks, self.glance(cpu, picks, next, keys), new, false);
                    for &Pick { hash, row } in &rest[..count] {
                        let inserted = with_text(
                            keys,
                            row,
                            #[inline(always)]
                            |text| self.insert(cpu, hash, text),
                        );
                        new[row] = inserted.map_err(|cause| Stopped { done: row, cause })?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Looks up the picked keys, and sets their rows of `found`.
    pub(super) fn contains_picks<K: KeyRows + ?Sized>(
        &self,
        picks: &[Pick],
        keys: &K,
        found: &mut [bool],
    ) {
        self.prefetch_lines(&picks[..picks.len().min(PASS)]);
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for (picks, next) in passes(picks) {
                    let (rest, count) =
                        others(picks, self.glance(cpu, picks, next, keys), found, true);
                    for &Pick { hash, row } in &rest[..count] {
                        found[row] = with_text(
                            keys,
                            row,
                            #[inline(always)]
                            |text| self.contains(cpu, hash, text),
                        );
                    }
                }
            },
        );
    }

    pub(super) fn iter(&self) -> Texts<'_> {
        Texts { arena: &self.arena, page: 0, offset: 0 }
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

/// Each pass of a batch, with the next.
#[inline(always)]
fn passes(picks: &[Pick]) -> impl Iterator<Item = (&[Pick], &[Pick])> {
    picks.chunks(PASS).zip(picks.chunks(PASS).skip(1).chain([&[][..]]))
}

/// Gives every pick the verdict of a found key, and lists those that have yet to be found.
#[inline(always)]
fn others(
    picks: &[Pick],
    found: [bool; PASS],
    verdicts: &mut [bool],
    if_found: bool,
) -> ([Pick; PASS], usize) {
    let (mut rest, mut count) = ([Pick { hash: 0, row: 0 }; PASS], 0);
    for (&pick, found) in picks.iter().zip(found) {
        verdicts[pick.row] = if_found;
        rest[count % PASS] = pick;
        count += usize::from(!found);
    }
    (rest, count)
}

/// The text keys, page by page.
#[derive(Clone)]
pub(super) struct Texts<'a> {
    arena: &'a Arena,
    page: usize,
    offset: usize,
}

impl<'a> Iterator for Texts<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        while self.page < self.arena.page_count() {
            if let Some(entry) = self.arena.next_entry(self.page, &mut self.offset) {
                return Some(entry.text);
            }
            (self.page, self.offset) = (self.page + 1, 0);
        }
        None
    }
}
