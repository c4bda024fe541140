//! The compact table that holds a sparse range.
//!
//! It stores invertible hashes. The top of a hash picks a bucket, so a slot need keep only the
//! low bits. A full bucket overflows into the next.

use bytemuck::{cast_mut, cast_ref};

use super::bucket::Bucket;
use crate::cpu::Cpu;
use crate::line::Line;

/// A slot keeps this many bits that its bucket implies, to tell apart neighbouring homes.
const OVERLAP_BITS: u32 = 6;
/// How many buckets a key may lie in, starting from its home: under 2^OVERLAP_BITS.
const REACH: usize = 62;
/// A bucket's state counts its slots in these bits.
const USED: u32 = 0x0f;
/// Set in the state once a key has gone past the bucket. It stays until the table is rebuilt.
const OVERFLOWED: u32 = 0x80;

/// A new table aims at this many bytes a key...
const BYTES_A_KEY: f64 = 9.6;
/// ...unless wide slots would then start so full that it must soon grow again.
const MOST_FIRST_LOAD: f64 = 0.58;
/// Beyond this load, runs of full buckets grow long.
const FULL_LOAD: f64 = 0.78;

/// What a look at a key's home bucket alone has shown.
#[derive(Clone, Copy)]
pub(super) struct Glance {
    pub(super) found: bool,
    /// False if the key may lie, or belong, further on.
    pub(super) settled: bool,
}

/// How many lines a new table for `keys` keys has, if its slots can hold hashes of `bits` bits.
pub(super) fn plan<B: Bucket>(bits: u32, keys: usize, fewest_lines: usize) -> Option<usize> {
    let keys_a_line = (64.0 / BYTES_A_KEY).min(B::SLOTS as f64 * MOST_FIRST_LOAD);
    let lines = ((keys as f64 / keys_a_line).ceil() as usize).max(fewest_lines);
    let implied = lines.max(1).ilog2().saturating_sub(OVERLAP_BITS);
    (bits <= B::BITS + implied).then_some(lines)
}

/// How many keys `lines` buckets should take before they grow.
pub(super) fn capacity<B: Bucket>(lines: usize) -> usize {
    ((lines * B::SLOTS) as f64 * FULL_LOAD).ceil() as usize
}

/// The first bucket that a hash, whose top `spare` bits are zero, may lie in. It rises with the hash.
#[inline(always)]
pub(super) fn home(hash: u64, spare: u32, lines: usize) -> usize {
    // Vectors have no product wider than this.
    (((hash << spare >> 32) * lines as u64) >> 32) as usize
}

#[inline(always)]
fn state(line: &Line) -> u32 {
    cast_ref::<Line, [u8; 64]>(line)[63].into()
}

#[inline(always)]
fn set_state(line: &mut Line, state: u32) {
    cast_mut::<Line, [u8; 64]>(line)[63] = state as u8;
}

/// A bit for the slot in use that holds `hash`, if there is one.
#[inline(always)]
fn holders<B: Bucket>(cpu: Cpu, line: &Line, hash: u64) -> u32 {
    B::matches(cpu, line, hash) & ((1 << (state(line) & USED)) - 1)
}

#[inline(always)]
pub(super) fn glance<B: Bucket>(cpu: Cpu, line: &Line, hash: u64) -> Glance {
    let found = holders::<B>(cpu, line, hash) != 0;
    Glance { found, settled: found | (state(line) < OVERFLOWED) }
}

/// Adds `hash` if its home bucket can settle that. No branch depends on the answer, since no
/// predictor could foresee it.
#[inline(always)]
pub(super) fn glance_and_add<B: Bucket>(cpu: Cpu, line: &mut Line, hash: u64) -> Glance {
    let (found, state) = (holders::<B>(cpu, line, hash) != 0, state(line));
    let open = state < B::SLOTS as u32;
    // Other keys write elsewhere: a seen one's line stays clean, and its next repeat doesn't wait.
    let mut elsewhere = Line::default();
    let line = std::hint::select_unpredictable(open & !found, line, &mut elsewhere);
    B::write(line, (state & USED) as usize, hash);
    set_state(line, state + 1);
    Glance { found, settled: found | open }
}

/// The bucket and slot of `hash`.
#[inline(always)]
pub(super) fn find<B: Bucket>(
    cpu: Cpu,
    lines: &[Line],
    home: usize,
    hash: u64,
) -> Option<(usize, usize)> {
    let mut bucket = home;
    for _ in 0..REACH {
        let line = lines.get(bucket)?;
        let holders = holders::<B>(cpu, line, hash);
        if holders != 0 {
            return Some((bucket, holders.trailing_zeros() as usize));
        }
        if state(line) < OVERFLOWED {
            break;
        }
        bucket = next(bucket, lines.len());
    }
    None
}

/// Adds a hash known to be absent. False if no bucket within reach has room.
#[inline(always)]
pub(super) fn append<B: Bucket>(lines: &mut [Line], home: usize, hash: u64) -> bool {
    let (mut bucket, count) = (home, lines.len());
    for _ in 0..REACH {
        let line = &mut lines[bucket];
        let state = state(line);
        let slot = (state & USED) as usize;
        if slot < B::SLOTS {
            B::write(line, slot, hash);
            set_state(line, state + 1);
            return true;
        }
        set_state(line, state | OVERFLOWED);
        bucket = next(bucket, count);
    }
    false
}

#[inline(always)]
pub(super) fn remove<B: Bucket>(cpu: Cpu, lines: &mut [Line], home: usize, hash: u64) -> bool {
    let Some((bucket, slot)) = find::<B>(cpu, lines, home, hash) else { return false };
    let line = &mut lines[bucket];
    let state = state(line) - 1;
    B::write(line, slot, B::read(line, (state & USED) as usize));
    set_state(line, state);
    true
}

/// Writes the hashes of `lines[first..]`, nearly in rising order, until `out` is almost full.
/// Returns how many hashes it wrote and the first bucket that it didn't read.
#[inline(always)]
pub(super) fn hashes<B: Bucket>(
    lines: &[Line],
    spare: u32,
    first: usize,
    out: &mut [u64],
) -> (usize, usize) {
    let step = u128::from(u64::MAX / lines.len().max(1) as u64) + 1;
    let (mut count, mut bucket) = (0, first);
    while let (Some(line), Some(room)) = (lines.get(bucket), out[count..].first_chunk_mut::<16>()) {
        // The bucket's hashes lie at or below this one, by less than a slot can count.
        // `home` ignores 32 bits, so they may lie that far past the bucket's share.
        let ceiling = ((step * (bucket as u128 + 1) + (1 << 32)) >> spare) as u64;
        // A whole number of vectors, though the last few are not slots.
        for (slot, hash) in room[..B::SLOTS.next_multiple_of(4)].iter_mut().enumerate() {
            let below = ceiling.wrapping_sub(B::read(line, slot)) & u64::MAX >> (64 - B::BITS);
            *hash = ceiling.wrapping_sub(below) & u64::MAX >> spare;
        }
        count += (state(line) & USED) as usize;
        bucket += 1;
    }
    (count, bucket)
}

#[inline(always)]
fn next(bucket: usize, lines: usize) -> usize {
    if bucket + 1 == lines { 0 } else { bucket + 1 }
}
