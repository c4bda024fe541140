//! The compact table that holds a sparse range.
//!
//! It stores invertible hashes. The top of a hash picks a bucket of one cache line, so a slot
//! keeps only the low 4 to 8 bytes. A bucket is laid out as
//!
//! ```text
//! | 16-bit tag of each slot | the rest of each slot | ... | state |
//! ```
//!
//! and the state byte counts the slots in use. A full bucket overflows into the next.

use std::hint::select_unpredictable;

use bytemuck::{cast_mut, cast_ref};

use crate::cpu::Cpu;
use crate::line::{Line, match_u16, ones};

/// A slot keeps this many bits that its bucket implies, to tell apart neighbouring homes.
const OVERLAP_BITS: u32 = 6;
/// How many buckets a key may lie in, starting from its home: under 2^OVERLAP_BITS.
const REACH: usize = 62;
const STATE: usize = 63;
/// Set in the state once a key has gone past the bucket. It stays until the table is rebuilt.
const OVERFLOWED: u8 = 0x80;

/// A new table aims at this many bytes a key...
const BYTES_A_KEY: f64 = 9.6;
/// ...unless wide slots would then start so full that it must soon grow again.
const MOST_FIRST_LOAD: f64 = 0.62;
/// Beyond this load, runs of full buckets grow long.
const FULL_LOAD: f64 = 0.84;

/// How a table cuts up its hashes and its lines.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The leading bits that are zero in every hash.
    spare: u8,
    /// Slots in a bucket.
    slots: u8,
    /// Bytes of a slot after its tag: 2 to 6.
    rest: u8,
}

/// The outcome of offering a hash to a table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offer {
    Taken {
        new: bool,
    },
    /// The key is absent and the table must grow first.
    NoRoom,
}

impl Shape {
    /// The narrowest shape, and the number of lines, for `keys` numbers of at most `largest`.
    pub(super) fn plan(largest: u64, keys: usize, fewest_lines: usize) -> (Shape, usize) {
        let spare = (largest | 1).leading_zeros();
        let mut plans = (2..=6).map(|rest| {
            let slots = STATE as u8 / (2 + rest);
            let keys_a_line = (64.0 / BYTES_A_KEY).min(f64::from(slots) * MOST_FIRST_LOAD);
            let lines = ((keys as f64 / keys_a_line).ceil() as usize).max(fewest_lines);
            (Shape { spare: spare as u8, slots, rest }, lines)
        });
        let fits = |&(shape, lines): &(Shape, usize)| {
            let implied = lines.max(1).ilog2().saturating_sub(OVERLAP_BITS);
            64 - spare - implied.min(64 - spare) <= 16 + 8 * u32::from(shape.rest)
        };
        plans.find(fits).expect("eight bytes hold any hash")
    }

    /// How many keys `lines` buckets take before they grow.
    pub(super) fn capacity(self, lines: usize) -> usize {
        (lines as f64 * f64::from(self.slots) * FULL_LOAD).ceil() as usize
    }

    #[inline(always)]
    pub(super) fn spare(self) -> u32 {
        u32::from(self.spare)
    }

    /// The first bucket that `hash` may lie in. It rises with the hash.
    #[inline(always)]
    pub(super) fn home(self, hash: u64, lines: usize) -> usize {
        ((u128::from(hash << self.spare) * lines as u128) >> 64) as usize
    }

    #[inline(always)]
    fn slot_mask(self) -> u64 {
        u64::MAX >> (48 - 8 * self.rest)
    }

    #[inline(always)]
    fn rest_at(self, slot: usize) -> usize {
        2 * usize::from(self.slots) + slot * usize::from(self.rest)
    }

    /// The stored bits above the tag.
    #[inline(always)]
    fn read_rest(self, line: &Line, slot: usize) -> u64 {
        // The eight bytes that end with the slot never leave the line.
        let start = (self.rest_at(slot + 1) - 8).min(56);
        let bytes = cast_ref::<Line, [u8; 64]>(line)[start..].first_chunk().expect("start <= 56");
        u64::from_le_bytes(*bytes) >> (64 - 8 * self.rest)
    }

    #[inline(always)]
    fn read(self, line: &Line, slot: usize) -> u64 {
        self.read_rest(line, slot) << 16 | u64::from(cast_ref::<Line, [u16; 32]>(line)[slot % 32])
    }

    #[inline(always)]
    fn write(self, line: &mut Line, slot: usize, hash: u64) {
        cast_mut::<Line, [u16; 32]>(line)[slot % 32] = hash as u16;
        // Three overlapping pairs cover 2 to 6 bytes with no branch and no load.
        let last = usize::from(self.rest) - 2;
        for offset in [0, last / 2, last] {
            let at = (self.rest_at(slot) + offset).min(62);
            let pair = (hash >> (16 + 8 * offset)) as u16;
            cast_mut::<Line, [u8; 64]>(line)[at..at + 2].copy_from_slice(&pair.to_le_bytes());
        }
    }

    /// The slots in use whose tag is that of `hash`.
    #[inline(always)]
    fn candidates(self, cpu: Cpu, line: &Line, hash: u64) -> u32 {
        match_u16(cpu, line, hash as u16) & ((1 << used(line)) - 1)
    }

    #[inline(always)]
    fn holds(self, line: &Line, slot: usize, hash: u64) -> bool {
        self.read_rest(line, slot) == (hash & self.slot_mask()) >> 16
    }

    /// Whether the home bucket holds `hash`, and where, if one compare can tell.
    ///
    /// New and seen keys take the same branches, since no predictor can foresee their order.
    #[inline(always)]
    fn glance(self, cpu: Cpu, line: &Line, hash: u64) -> Option<(bool, usize)> {
        let candidates = self.candidates(cpu, line, hash);
        let state = cast_ref::<Line, [u8; 64]>(line)[STATE];
        let slot = select_unpredictable(candidates != 0, candidates.trailing_zeros(), state.into())
            as usize;
        let found = (candidates != 0) & self.holds(line, slot, hash);
        let settled = select_unpredictable(candidates != 0, found, state < self.slots);
        settled.then_some((found, slot))
    }

    /// The bucket and slot of `hash`.
    #[inline(always)]
    fn find(self, cpu: Cpu, lines: &[Line], home: usize, hash: u64) -> Option<(usize, usize)> {
        let mut bucket = home;
        for _ in 0..REACH {
            let line = lines.get(bucket)?;
            for slot in ones(self.candidates(cpu, line, hash).into()) {
                if self.holds(line, slot, hash) {
                    return Some((bucket, slot));
                }
            }
            if cast_ref::<Line, [u8; 64]>(line)[STATE] & OVERFLOWED == 0 {
                break;
            }
            bucket = next(bucket, lines.len());
        }
        None
    }

    #[inline(always)]
    pub(super) fn contains(self, cpu: Cpu, lines: &[Line], home: usize, hash: u64) -> bool {
        match lines.get(home).map(|line| self.glance(cpu, line, hash)) {
            Some(Some((found, _))) => found,
            _ => self.find(cpu, lines, home, hash).is_some(),
        }
    }

    /// Adds `hash` unless it is there. The table must have lines.
    #[inline(always)]
    pub(super) fn offer(self, cpu: Cpu, lines: &mut [Line], home: usize, hash: u64) -> Offer {
        let line = &mut lines[home];
        if let Some((found, slot)) = self.glance(cpu, line, hash) {
            // A seen key overwrites itself.
            self.write(line, slot, hash);
            cast_mut::<Line, [u8; 64]>(line)[STATE] += u8::from(!found);
            Offer::Taken { new: !found }
        } else if self.find(cpu, lines, home, hash).is_some() {
            Offer::Taken { new: false }
        } else if self.append(lines, home, hash) {
            Offer::Taken { new: true }
        } else {
            Offer::NoRoom
        }
    }

    /// Adds a hash known to be absent. False if no bucket within reach has room.
    #[inline(always)]
    pub(super) fn append(self, lines: &mut [Line], home: usize, hash: u64) -> bool {
        let (mut bucket, count) = (home, lines.len());
        for _ in 0..REACH {
            let line = &mut lines[bucket];
            let slot = used(line);
            if slot < usize::from(self.slots) {
                cast_mut::<Line, [u8; 64]>(line)[STATE] += 1;
                self.write(line, slot, hash);
                return true;
            }
            cast_mut::<Line, [u8; 64]>(line)[STATE] |= OVERFLOWED;
            bucket = next(bucket, count);
        }
        false
    }

    pub(super) fn remove(self, lines: &mut [Line], home: usize, hash: u64) -> bool {
        let Some((bucket, slot)) = self.find(Cpu::PLAIN, lines, home, hash) else { return false };
        let line = &mut lines[bucket];
        let last = self.read(line, used(line) - 1);
        self.write(line, slot, last);
        cast_mut::<Line, [u8; 64]>(line)[STATE] -= 1;
        true
    }

    /// Writes the hashes of `lines[first..]`, nearly in rising order, until `out` is almost full.
    /// Returns how many hashes it wrote and the first bucket that it didn't read.
    #[inline(always)]
    pub(super) fn hashes(self, lines: &[Line], first: usize, out: &mut [u64]) -> (usize, usize) {
        let step = u128::from(u64::MAX / lines.len().max(1) as u64) + 1;
        let (mut count, mut bucket) = (0, first);
        while let (Some(line), Some(room)) =
            (lines.get(bucket), out[count..].first_chunk_mut::<16>())
        {
            // The bucket's hashes lie at or below this one, by less than a slot can count.
            let ceiling = ((step * (bucket as u128 + 1)) >> self.spare) as u64;
            for (slot, hash) in room[..usize::from(self.slots)].iter_mut().enumerate() {
                let below = ceiling.wrapping_sub(self.read(line, slot)) & self.slot_mask();
                *hash = ceiling.wrapping_sub(below) & (u64::MAX >> self.spare);
            }
            count += used(line);
            bucket += 1;
        }
        (count, bucket)
    }
}

#[inline(always)]
fn used(line: &Line) -> usize {
    usize::from(cast_ref::<Line, [u8; 64]>(line)[STATE] & 0x0f)
}

#[inline(always)]
fn next(bucket: usize, lines: usize) -> usize {
    if bucket + 1 == lines { 0 } else { bucket + 1 }
}
