//! Many text keys at a time, so that the misses for their slots and for their bytes overlap.

use std::ops::Deref;

use super::shard::tag_of;
use super::text_set::{PASS, TextSet};
use crate::cpu::{Cpu, prefetch};
use crate::exact::granted;
use crate::line::same_text;
use crate::{Key, KeyRows, Result, Stopped};

/// A text key of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Pick {
    pub(super) hash: u64,
    /// Its place among the batch's keys.
    pub(super) row: u32,
    /// How many of its bytes are worth prefetching.
    reach: u32,
}

impl Pick {
    #[inline(always)]
    pub(super) fn new(hash: u64, row: usize, text: &[u8]) -> Self {
        Self { hash, row: row as u32, reach: text.len().min(128) as u32 }
    }

    #[inline(always)]
    fn with_text<K: KeyRows + ?Sized, R>(self, keys: &K, read: impl FnOnce(&[u8]) -> R) -> R {
        keys.with_row(
            self.row as usize,
            #[inline(always)]
            |key| match key {
                Key::Bytes(text) => read(text),
                Key::Int(_) => unreachable!("integers are dealt to the integer set"),
            },
        )
    }
}

/// For some of a pass's keys, their place in it and the address of the likeliest stored key.
struct Candidates {
    list: [(usize, u64); PASS],
    count: usize,
}

impl Candidates {
    /// Looks at each key's home line, and starts loading the candidates' bytes.
    #[inline(always)]
    fn fetch(&mut self, cpu: Cpu, set: &TextSet, picks: &[Pick]) {
        let mut count = 0;
        for (i, pick) in picks.iter().enumerate() {
            let Some(shard) = set.shard(pick.hash) else { break };
            let (address, exists) = shard.candidate(cpu, tag_of(pick.hash));
            self.list[count % PASS] = (i, address);
            count += usize::from(exists);
        }
        self.count = count;
        let mut entries = [(std::ptr::null(), 0); PASS];
        for (entry, &(i, address)) in entries.iter_mut().zip(&self.list[..count]) {
            *entry = (set.arena.pointer(address), picks[i].reach as usize);
        }
        for &(entry, reach) in &entries[..count] {
            prefetch(entry);
            // A masked load waits for every line that its vector covers, however short the key.
            prefetch(entry.wrapping_add(64));
            prefetch(entry.wrapping_add(reach));
        }
    }

    /// Which of the pass's keys are their candidate, as most seen keys are.
    #[inline(always)]
    fn confirm<K: KeyRows + ?Sized>(
        &self,
        cpu: Cpu,
        set: &TextSet,
        (picks, keys): (&[Pick], &K),
    ) -> [bool; PASS] {
        let mut found = [false; PASS];
        for &(i, address) in &self.list[..self.count] {
            found[i % PASS] = picks[i].with_text(
                keys,
                #[inline(always)]
                |text| same_text(cpu, set.arena.text(address), text),
            );
        }
        found
    }
}

/// Sets the picked rows of `verdicts` to what `settle` says of their keys, in order. Given a verdict
/// `if_found`, the keys that a first look finds get that instead. A stop is counted in rows.
///
/// Each loop starts the loads for a later one, and seen and new keys branch alike.
#[inline(always)]
fn sweep<S: Deref<Target = TextSet>, K: KeyRows + ?Sized>(
    mut set: S,
    (picks, keys): (&[Pick], &K),
    (verdicts, if_found): (&mut [bool], Option<bool>),
    settle: impl Fn(&mut S, Cpu, u64, &[u8]) -> Result<bool>,
) -> Result<(), Stopped> {
    let mut ahead = picks.chunks(PASS).map(|picks| picks.iter().map(|pick| pick.hash));
    let Some(first) = ahead.next() else { return Ok(()) };
    set.prefetch_lines(first);
    Cpu::best().run(
        #[inline(always)]
        |cpu| {
            let mut candidates = Candidates { list: [(0, 0); PASS], count: 0 };
            let mut others = [Pick::default(); PASS];
            for mut picks in picks.chunks(PASS) {
                candidates.fetch(cpu, &set, picks);
                if let Some(next) = ahead.next() {
                    set.prefetch_lines(next);
                }
                if let Some(if_found) = if_found {
                    let (found, mut count) = (candidates.confirm(cpu, &set, (picks, keys)), 0);
                    for (&pick, found) in picks.iter().zip(found) {
                        verdicts[pick.row as usize] = if_found;
                        others[count % PASS] = pick;
                        count += usize::from(!found);
                    }
                    picks = &others[..count];
                }
                for &pick in picks {
                    let settled = pick.with_text(
                        keys,
                        #[inline(always)]
                        |text| settle(&mut set, cpu, pick.hash, text),
                    );
                    let row = pick.row as usize;
                    verdicts[row] = settled.map_err(|cause| Stopped { done: row, cause })?;
                }
            }
            Ok(())
        },
    )
}

impl TextSet {
    pub(super) fn insert_picks<K: KeyRows + ?Sized>(
        &mut self,
        picked: (&[Pick], &K),
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        sweep(
            self,
            picked,
            (new, Some(false)),
            #[inline(always)]
            |set, cpu, hash, text| set.insert_likely_new(cpu, hash, text),
        )
    }

    pub(super) fn contains_picks<K: KeyRows + ?Sized>(
        &self,
        picked: (&[Pick], &K),
        found: &mut [bool],
    ) {
        granted(sweep(
            self,
            picked,
            (found, Some(true)),
            #[inline(always)]
            |set, cpu, hash, text| Ok(set.contains(cpu, hash, text)),
        ));
    }

    pub(super) fn remove_picks<K: KeyRows + ?Sized>(
        &mut self,
        picked: (&[Pick], &K),
        removed: &mut [bool],
    ) {
        granted(sweep(
            self,
            picked,
            (removed, None),
            #[inline(always)]
            |set, cpu, hash, text| Ok(set.remove(cpu, hash, text)),
        ));
    }
}
