//! Asks the layers of a RedisBloom Bloom filter about a group of keys.

use super::bloom::Layer;
use crate::bits::ones;
use crate::cpu::Cpu;
use crate::foreign::classic::prefetch_bit;
use crate::foreign::{ClassicBloom, Digest};

/// The keys of a batch whose cache misses overlap.
pub(super) const GROUP: usize = 128;
/// A smaller layer stays in cache, and is not worth a prefetch.
const PREFETCHED_BYTES: usize = 256 << 10;
const MOST_PROBES: usize = 8;

type Column = [u64; GROUP];

/// Some keys of a group.
#[repr(align(64))]
struct Suspects {
    /// Each one's first probe, and the step to the next.
    probes: Column,
    steps: Column,
    /// Where each stands in the list that it was taken from.
    rows: [u8; GROUP],
    len: usize,
}

/// A bit for each of some suspects.
type Flags = [u64; GROUP / 64];

/// Marks the keys that any of the layers holds.
pub(super) fn mark(layers: &[Layer], keys: &[Digest], found: &mut [bool]) {
    let [open, left] = &mut [const {
        Suspects { probes: [0; GROUP], steps: [0; GROUP], rows: [0; GROUP], len: 0 }
    }; 2];
    for (row, &Digest([probe, step, ..])) in keys.iter().enumerate() {
        open.push((probe, step, row as u8));
    }
    let indexes = &mut [[0; GROUP]; MOST_PROBES];
    Cpu::best().run(
        #[inline(always)]
        |cpu| {
            for Layer { filter, .. } in layers.iter().rev() {
                // About half the bits are clear, so few but members are left after five. Each
                // round waits for memory, so those are asked for many bits at a time.
                left.len = 0;
                for at in places(open.test::<2>(cpu, filter, 0, indexes)) {
                    left.push((open.probes[at], open.steps[at], at as u8));
                }
                left.keep(left.test::<3>(cpu, filter, 2, indexes));
                for first in (5..filter.shape().hashes()).step_by(MOST_PROBES) {
                    left.keep(left.test::<MOST_PROBES>(cpu, filter, first, indexes));
                }
                // The last first, so that a removal moves none of the others.
                for &at in left.rows[..left.len].iter().rev() {
                    found[usize::from(open.swap_remove(at.into()))] = true;
                }
            }
        },
    );
}

#[inline(always)]
fn places([low, high]: Flags) -> impl Iterator<Item = usize> {
    ones(low).chain(ones(high).map(|at| at + 64)).map(|at| at % GROUP)
}

impl Suspects {
    #[inline(always)]
    fn get(&self, at: usize) -> (u64, u64, u8) {
        (self.probes[at], self.steps[at], self.rows[at])
    }

    #[inline(always)]
    fn set(&mut self, at: usize, key: (u64, u64, u8)) {
        (self.probes[at], self.steps[at], self.rows[at]) = key;
    }

    #[inline(always)]
    fn push(&mut self, key: (u64, u64, u8)) {
        self.set(self.len, key);
        self.len += 1;
    }

    /// Gives the key's row.
    #[inline(always)]
    fn swap_remove(&mut self, at: usize) -> u8 {
        let row = self.rows[at];
        self.len -= 1;
        self.set(at, self.get(self.len));
        row
    }

    #[inline(always)]
    fn keep(&mut self, flags: Flags) {
        self.len = 0;
        for at in places(flags) {
            self.push(self.get(at));
        }
    }

    /// Which keys have their bits set for `PROBES` probes from `first` on, or as many as there are.
    #[inline(always)]
    fn test<const PROBES: usize>(
        &self,
        cpu: Cpu,
        filter: &ClassicBloom,
        first: u32,
        indexes: &mut [Column; MOST_PROBES],
    ) -> Flags {
        let (shape, bytes, len) = (filter.shape(), filter.as_bytes(), self.len.min(GROUP));
        for (probe, indexes) in (first..).zip(&mut indexes[..PROBES]) {
            let probe = u64::from(probe.min(shape.hashes() - 1));
            // Whole vectors, though the last few keys may be stale.
            let keys = 0..len.next_multiple_of(8).min(GROUP);
            let spread =
                |at: usize| self.probes[at].wrapping_add(self.steps[at].wrapping_mul(probe));
            shape.reduce_each(cpu, keys, spread, |at, index| indexes[at] = index);
        }
        if bytes.len() >= PREFETCHED_BYTES {
            for indexes in &indexes[..PROBES] {
                indexes[..len].iter().for_each(|&index| prefetch_bit(bytes, index));
            }
        }
        let (words, mut flags): (&[u64], _) =
            (bytemuck::cast_slice(&filter.bytes), Flags::default());
        let bit = |index: u64| u64::from_le(words[(index / 64) as usize]) >> (index % 64);
        for (start, flags) in (0..len).step_by(64).zip(&mut flags) {
            for at in (start..len.min(start + 64)).rev() {
                *flags =
                    2 * *flags + (0..PROBES).fold(1, |all, probe| all & bit(indexes[probe][at]));
            }
        }
        flags
    }
}
