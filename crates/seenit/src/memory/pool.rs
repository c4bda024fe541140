//! A best-fit allocator over huge pages, with a limit on what it maps.
//!
//! The limit counts whole mappings, so it bounds resident memory however the blocks fragment.
//! Freed blocks are reused because touching a fresh page costs far more than zeroing a used one.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapRaw};

use super::Source;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// The first region is too small for a huge page, so that a small job stays small.
const SMALLEST_REGION: usize = 1 << 20;
const LARGEST_SHARED_REGION: usize = 64 << 20;
/// A block this large gets a mapping to itself, which goes back to the system with it.
const OWN_REGION: usize = 8 << 20;

pub(super) struct Pool {
    limit: usize,
    state: Mutex<State>,
}

struct State {
    mapped: usize,
    /// By first usable address.
    regions: BTreeMap<usize, Region>,
    /// Free stretches as address to length, and again as (length, address). None spans regions.
    gaps: BTreeMap<usize, usize>,
    gaps_by_size: BTreeSet<(usize, usize)>,
}

struct Region {
    _mapping: MmapRaw,
    len: usize,
    /// From this address on nothing was ever handed out, so the system's zeros still stand.
    untouched: usize,
}

impl Pool {
    pub(super) const fn new(limit: usize) -> Self {
        let state = State {
            mapped: 0,
            regions: BTreeMap::new(),
            gaps: BTreeMap::new(),
            gaps_by_size: BTreeSet::new(),
        };
        Self { limit, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn add_gap(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.gaps.insert(start, len);
            self.gaps_by_size.insert((len, start));
        }
    }

    fn take_gap(&mut self, start: usize) -> usize {
        let len = self.gaps.remove(&start).unwrap_or(0);
        self.gaps_by_size.remove(&(len, start));
        len
    }

    fn region_of(&mut self, address: usize) -> (usize, &mut Region) {
        let found = self.regions.range_mut(..=address).next_back();
        found.map(|(&start, region)| (start, region)).expect("every block lies in a region")
    }

    fn unmap_if_unused(&mut self, start: usize) {
        let len = self.regions[&start].len;
        if self.gaps.get(&start) == Some(&len) {
            self.take_gap(start);
            self.regions.remove(&start);
            self.mapped -= len;
        }
    }

    /// Maps a region with room for `bytes`, as one gap, and returns its address.
    fn map(&mut self, bytes: usize, limit: usize) -> Option<usize> {
        let needed = bytes.checked_next_multiple_of(PAGE)?;
        if needed > limit - self.mapped {
            let starts: Vec<usize> = self.regions.keys().copied().collect();
            starts.into_iter().for_each(|start| self.unmap_if_unused(start));
        }
        let roomy = match self.mapped.max(needed) {
            _ if needed >= OWN_REGION => needed,
            ..SMALLEST_REGION => SMALLEST_REGION,
            so_far => so_far.min(LARGEST_SHARED_REGION).next_multiple_of(HUGE_PAGE),
        };
        let len = roomy.min((limit - self.mapped) / PAGE * PAGE);
        if len < needed {
            return None;
        }
        // The slack for alignment is never touched, so it takes no memory.
        let mapping = MmapRaw::from(MmapMut::map_anon(len.checked_add(HUGE_PAGE)?).ok()?);
        let first = mapping.as_mut_ptr().expose_provenance();
        let start = first.next_multiple_of(HUGE_PAGE);
        #[cfg(target_os = "linux")]
        {
            use memmap2::Advice;
            // Only advice: a kernel without huge pages gives small ones. A huge page must not
            // reach into the slack, which the limit doesn't count.
            let _ = mapping.advise(Advice::NoHugePage);
            let _ = mapping.advise_range(Advice::HugePage, start - first, len);
        }
        self.regions.insert(start, Region { _mapping: mapping, len, untouched: start });
        self.mapped += len;
        self.add_gap(start, len);
        Some(start)
    }
}

// SAFETY: a block is cut from a gap, so it overlaps no other. Regions start on a page and sizes
// are whole lines, which keeps blocks aligned. What was used before is zeroed again.
unsafe impl Source for Pool {
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        let mut state = self.state();
        let start = match state.gaps_by_size.range((bytes, 0)..).next() {
            Some(&(_, start)) => start,
            None => state.map(bytes, self.limit)?,
        };
        let gap = state.take_gap(start);
        state.add_gap(start + bytes, gap - bytes);
        let (_, region) = state.region_of(start);
        let used_before = region.untouched.saturating_sub(start).min(bytes);
        region.untouched = region.untouched.max(start + bytes);
        drop(state);

        let block = ptr::with_exposed_provenance_mut::<u8>(start);
        // SAFETY: these bytes are mapped, and no longer in any gap, so no one else has them.
        unsafe { block.write_bytes(0, used_before) };
        NonNull::new(block)
    }

    unsafe fn release(&self, block: NonNull<u8>, bytes: usize) {
        let mut state = self.state();
        let (mut start, mut end) = (block.addr().get(), block.addr().get() + bytes);
        let (region_start, &mut Region { len: region_len, .. }) = state.region_of(start);
        if end < region_start + region_len {
            end += state.take_gap(end);
        }
        if let Some((&before, &len)) = state.gaps.range(region_start..start).next_back()
            && before + len == start
        {
            state.take_gap(before);
            start = before;
        }
        state.add_gap(start, end - start);
        // The smallest region stays, or a short-lived small set would map and unmap each time.
        if region_len > SMALLEST_REGION {
            state.unmap_if_unused(region_start);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use crate::memory::{Buffer, Memory};

    #[test]
    fn blocks_are_zeroed_apart_and_within_the_limit() {
        const LIMIT: usize = 12 << 20;
        let memory = Memory::capped(LIMIT);
        let mut random = SmallRng::seed_from_u64(1);
        let mut held: Vec<Buffer<u8>> = Vec::new();
        for round in 0..2000 {
            let len = random.random_range(1..=64usize) << random.random_range(0..14);
            if let Ok(mut buffer) = Buffer::<u8>::zeroed(len, &memory) {
                assert!(buffer.iter().all(|&byte| byte == 0));
                assert_eq!(buffer.as_ptr().addr() % 64, 0);
                buffer.fill(round as u8 | 1);
                held.push(buffer);
                assert!(held.iter().map(Buffer::bytes).sum::<usize>() <= LIMIT);
            }
            if random.random_bool(0.6) && !held.is_empty() {
                let buffer = held.swap_remove(random.random_range(0..held.len()));
                assert!(buffer.iter().all(|&byte| byte == buffer[0] && byte != 0));
            }
        }
        held.clear();
        assert!(Buffer::<u8>::zeroed(LIMIT + 1, &memory).is_err());
        assert!(Buffer::<u8>::zeroed(LIMIT, &memory).is_ok(), "everything came back");
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [usize::MAX, usize::MAX / 8, 1 << 58] {
            assert!(Buffer::<u64>::zeroed(len, &Memory::default()).is_err());
        }
    }
}
