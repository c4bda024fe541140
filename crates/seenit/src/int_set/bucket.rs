//! The three layouts of a table's bucket, which is one cache line.
//!
//! Slots are filled from the first. Each layout has one slot's worth of room past its last, where
//! the bucket's state lives. So an insert may write the next slot before it knows whether there is
//! one, provided that it writes the state afterwards.

use bytemuck::{cast_mut, cast_ref};

use crate::cpu::Cpu;
use crate::line::{Line, match_high, match_last_u16, match_u32};

pub(super) trait Bucket {
    /// How many low bits of a hash a slot keeps.
    const BITS: u32;
    const SLOTS: usize;
    /// Which 32-bit number of the line is the state.
    const STATE: usize;

    /// A bit for each slot, in use or not, that holds `hash`. Higher bits mean nothing.
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32;
    fn read(line: &Line, slot: usize) -> u64;
    fn write(line: &mut Line, slot: usize, hash: u64);
}

/// Fifteen 32-bit slots.
pub(super) struct Narrow;

impl Bucket for Narrow {
    const BITS: u32 = 32;
    const SLOTS: usize = 15;
    const STATE: usize = 15;

    #[inline(always)]
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32 {
        match_u32(cpu, line, hash as u32)
    }

    #[inline(always)]
    fn read(line: &Line, slot: usize) -> u64 {
        cast_ref::<Line, [u32; 16]>(line)[slot % 16].into()
    }

    #[inline(always)]
    fn write(line: &mut Line, slot: usize, hash: u64) {
        cast_mut::<Line, [u32; 16]>(line)[slot % 16] = hash as u32;
    }
}

/// Ten 48-bit slots: their low 32 bits, the state, then their high 16 bits.
pub(super) struct Middle;

impl Middle {
    /// Where a slot's high bits are, in 16-bit numbers. Those of the slot past the last go to
    /// the state.
    #[inline(always)]
    fn high(slot: usize) -> usize {
        if slot < Self::SLOTS { 22 + slot } else { 2 * Self::STATE }
    }
}

impl Bucket for Middle {
    const BITS: u32 = 48;
    const SLOTS: usize = 10;
    const STATE: usize = 10;

    #[inline(always)]
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32 {
        Narrow::matches(cpu, line, hash)
            & match_last_u16(cpu, line, (hash >> 32) as u16) >> (Self::high(0) - 16)
    }

    #[inline(always)]
    fn read(line: &Line, slot: usize) -> u64 {
        Narrow::read(line, slot)
            | u64::from(cast_ref::<Line, [u16; 32]>(line)[Self::high(slot)]) << 32
    }

    #[inline(always)]
    fn write(line: &mut Line, slot: usize, hash: u64) {
        Narrow::write(line, slot, hash);
        cast_mut::<Line, [u16; 32]>(line)[Self::high(slot)] = (hash >> 32) as u16;
    }
}

/// Seven 64-bit slots.
pub(super) struct Wide;

impl Bucket for Wide {
    const BITS: u32 = 64;
    const SLOTS: usize = 7;
    const STATE: usize = 14;

    #[inline(always)]
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32 {
        match_high::<0>(cpu, line, hash)
    }

    #[inline(always)]
    fn read(line: &Line, slot: usize) -> u64 {
        line[slot % 8]
    }

    #[inline(always)]
    fn write(line: &mut Line, slot: usize, hash: u64) {
        line[slot % 8] = hash;
    }
}
