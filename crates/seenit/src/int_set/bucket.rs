//! The layouts of a table's bucket, which is one cache line.
//!
//! Slots are filled from the first, and the line's last byte is the bucket's state. A slot of an
//! odd width is cut into fields, and each field of all the slots lies together, for vectors.

use bytemuck::{cast_mut, cast_ref};

use crate::cpu::Cpu;
use crate::line::{Line, match_high, match_last_u8, match_last_u16, match_u32};

pub(super) trait Bucket {
    /// How many low bits of a hash a slot keeps.
    const BITS: u32;
    const SLOTS: usize = 63 * 8 / Self::BITS as usize;

    /// A bit for each slot, in use or not, that holds `hash`. Higher bits mean nothing.
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32;
    /// Past the last slot this reads noise.
    fn read(line: &Line, slot: usize) -> u64;
    fn write(line: &mut Line, slot: usize, hash: u64);
}

/// Fifteen 32-bit slots.
pub(super) type Narrow = Fields<32>;
/// Ten 48-bit slots.
pub(super) type Middle = Fields<48>;
/// Nine 56-bit slots.
pub(super) type Broad = Fields<56>;

/// Each slot's low 32 bits, then the next 16 and the next 8, as far as `BITS` reach.
pub(super) struct Fields<const BITS: u32>;

impl<const BITS: u32> Fields<BITS> {
    /// Where the 16-bit fields start, counted in such fields.
    const SECOND: usize = 2 * Self::SLOTS;
    /// Where the 8-bit fields start.
    const THIRD: usize = 6 * Self::SLOTS;
}

impl<const BITS: u32> Bucket for Fields<BITS> {
    const BITS: u32 = BITS;

    #[inline(always)]
    fn matches(cpu: Cpu, line: &Line, hash: u64) -> u32 {
        let mut matches = match_u32(cpu, line, hash as u32);
        if BITS > 32 {
            matches &= match_last_u16(cpu, line, (hash >> 32) as u16) >> (Self::SECOND - 16);
        }
        if BITS > 48 {
            matches &= match_last_u8(line, (hash >> 48) as u8) >> ((Self::THIRD - 48) % 16);
        }
        matches
    }

    #[inline(always)]
    fn read(line: &Line, slot: usize) -> u64 {
        let mut hash = cast_ref::<Line, [u32; 16]>(line)[slot % 16].into();
        if BITS > 32 {
            hash |= u64::from(cast_ref::<Line, [u16; 32]>(line)[(Self::SECOND + slot) % 32]) << 32;
        }
        if BITS > 48 {
            hash |= u64::from(cast_ref::<Line, [u8; 64]>(line)[(Self::THIRD + slot) % 64]) << 48;
        }
        hash
    }

    #[inline(always)]
    fn write(line: &mut Line, slot: usize, hash: u64) {
        cast_mut::<Line, [u32; 16]>(line)[slot % 16] = hash as u32;
        if BITS > 32 {
            cast_mut::<Line, [u16; 32]>(line)[(Self::SECOND + slot) % 32] = (hash >> 32) as u16;
        }
        if BITS > 48 {
            cast_mut::<Line, [u8; 64]>(line)[(Self::THIRD + slot) % 64] = (hash >> 48) as u8;
        }
    }
}

/// Seven 64-bit slots.
pub(super) struct Wide;

impl Bucket for Wide {
    const BITS: u32 = 64;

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
