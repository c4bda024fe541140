//! A hash table of arena addresses.
//!
//! A slot is a 24-bit tag from the key's hash above its address, or zero. The tag also picks the
//! home line, so a table grows without reading a key. Probing is linear from that line's start.

use super::arena::ADDRESS_BITS;
use crate::bits::ones;
use crate::cpu::{Cpu, prefetch};
use crate::line::{Line, match_high};
use crate::memory::Buffer;
use crate::{Memory, Result};

pub(super) const TAG_BITS: u32 = 64 - ADDRESS_BITS;

/// A table is full at this many halves of a slot for each line of eight.
const FULL_HALF_SLOTS: usize = 11;

pub(super) struct Shard {
    lines: Buffer<Line>,
    len: usize,
}

/// The outcome of a search.
pub(super) enum Slot {
    Found(usize),
    /// Where the key would go, if the table has room.
    Vacant(usize),
}

/// Never zero, which marks an empty slot.
#[inline(always)]
pub(super) fn tag_of(hash: u64) -> u64 {
    (hash >> ADDRESS_BITS).max(1)
}

#[inline(always)]
fn address_in(slot: u64) -> u64 {
    slot & ((1 << ADDRESS_BITS) - 1)
}

/// A line is filled from its first slot.
#[inline(always)]
fn used_slots(cpu: Cpu, line: &Line) -> usize {
    (match_high::<ADDRESS_BITS>(cpu, line, 0) | 1 << 8).trailing_zeros() as usize
}

impl Shard {
    /// An empty table that takes `keys` keys before it grows.
    pub(super) fn with_room(keys: usize, memory: &Memory) -> Result<Self> {
        let lines = (2 * keys / FULL_HALF_SLOTS + 1).next_power_of_two();
        Ok(Self { lines: Buffer::zeroed(lines, memory)?, len: 0 })
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self { lines: self.lines.try_clone()?, len: self.len })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.lines.bytes()
    }

    #[inline(always)]
    fn home(&self, tag: u64) -> usize {
        (tag as usize * self.lines.len()) >> TAG_BITS
    }

    /// The number of lines is a power of two.
    #[inline(always)]
    fn after(&self, line: usize) -> usize {
        (line + 1) & (self.lines.len() - 1)
    }

    #[inline(always)]
    pub(super) fn home_pointer(&self, tag: u64) -> *const Line {
        self.lines.as_ptr().wrapping_add(self.home(tag))
    }

    /// The address of the first key with this tag in its home line, if there is one, and
    /// whether there is. Free of branches.
    #[inline(always)]
    pub(super) fn candidate(&self, cpu: Cpu, tag: u64) -> (u64, bool) {
        let Some(line) = self.lines.get(self.home(tag)) else { return (0, false) };
        let matches = match_high::<ADDRESS_BITS>(cpu, line, tag);
        // If the line is full and lacks the tag, a search will go on to the next.
        let goes_on = (matches == 0) & (line[7] != 0);
        prefetch(std::ptr::from_ref(line).wrapping_add(goes_on.into()));
        (address_in(line[matches.trailing_zeros() as usize % 8]), matches != 0)
    }

    /// Looks for a slot with this tag whose address passes `is_key`.
    #[inline(always)]
    pub(super) fn search(&self, cpu: Cpu, tag: u64, is_key: impl Fn(u64) -> bool) -> Slot {
        let mut number = self.home(tag);
        while let Some(line) = self.lines.get(number) {
            for slot in ones(match_high::<ADDRESS_BITS>(cpu, line, tag).into()) {
                if is_key(address_in(line[slot % 8])) {
                    return Slot::Found(number * 8 + slot);
                }
            }
            match used_slots(cpu, line) {
                8 => number = self.after(number),
                used => return Slot::Vacant(number * 8 + used),
            }
        }
        Slot::Vacant(0)
    }

    /// Where a key would go, if no slot on its way has its tag and the table has room.
    #[inline(always)]
    pub(super) fn sure_vacancy(&self, cpu: Cpu, tag: u64) -> Option<usize> {
        let mut number = self.home(tag);
        loop {
            let line = self.lines.get(number)?;
            if self.is_full() || match_high::<ADDRESS_BITS>(cpu, line, tag) != 0 {
                return None;
            }
            match used_slots(cpu, line) {
                8 => number = self.after(number),
                used => return Some(number * 8 + used),
            }
        }
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.len >= self.lines.len() * FULL_HALF_SLOTS / 2
    }

    /// Whether a full table can take more keys while it waits for its turn to grow.
    pub(super) fn can_wait(&self) -> bool {
        self.len < self.lines.len() * 6
    }

    #[inline(always)]
    pub(super) fn set(&mut self, slot: usize, tag: u64, address: u64) {
        let slot = &mut self.lines.as_flattened_mut()[slot];
        self.len += usize::from(*slot == 0);
        *slot = tag << ADDRESS_BITS | address;
    }

    pub(super) fn address(&self, slot: usize) -> u64 {
        address_in(self.lines.as_flattened()[slot])
    }

    /// Adds a key known to be absent.
    pub(super) fn append(&mut self, tag: u64, address: u64) -> Result<()> {
        if self.is_full() {
            self.grow()?;
        }
        let (Slot::Vacant(slot) | Slot::Found(slot)) = self.search(Cpu::PLAIN, tag, |_| false);
        self.set(slot, tag, address);
        Ok(())
    }

    #[cold]
    pub(super) fn grow(&mut self) -> Result<()> {
        self.resize(self.lines.len() * 2)
    }

    fn resize(&mut self, lines: usize) -> Result<()> {
        let mut resized =
            Shard { lines: Buffer::zeroed(lines, self.lines.memory())?, len: self.len };
        Cpu::best().run(
            #[inline(always)]
            |cpu| resized.fill_from(cpu, &self.lines),
        );
        *self = resized;
        Ok(())
    }

    /// Places the slots of another table in this empty one.
    #[inline(always)]
    fn fill_from(&mut self, cpu: Cpu, old: &[Line]) {
        // Counting aside spares a vector load of a line that was just written, which stalls.
        let (mut used, mut slots) = (vec![0u8; self.lines.len()], [0; 256]);
        for old in old.chunks(slots.len() / 8) {
            // Side by side, the slots need no branch on how many a line has.
            let mut count = 0;
            for line in old {
                slots[count..count + 8].copy_from_slice(line);
                count += used_slots(cpu, line);
            }
            for &slot in &slots[..count] {
                let mut number = self.home(slot >> ADDRESS_BITS);
                while used[number] == 8 {
                    number = self.after(number);
                }
                self.lines[number][usize::from(used[number]) % 8] = slot;
                used[number] += 1;
            }
        }
    }

    /// Empties a slot, and moves keys back so that no search stops short of them.
    #[inline(always)]
    pub(super) fn remove(&mut self, cpu: Cpu, mut hole: usize) {
        while let Some(later) = self.passer_of(hole / 8) {
            let slots = self.lines.as_flattened_mut();
            slots[hole] = slots[later];
            hole = later;
        }
        let line = &mut self.lines[hole / 8];
        let last = (used_slots(cpu, line) - 1) % 8;
        line[hole % 8] = line[last];
        line[last] = 0;
        self.len -= 1;
        if self.len < self.lines.len() / 2 {
            // Without the memory for a smaller table, the large one serves.
            let _ = self.resize((self.lines.len() / 4).max(1));
        }
    }

    /// The slot of a key that went past a line because it was full.
    #[inline(always)]
    fn passer_of(&self, passed: usize) -> Option<usize> {
        let (mask, mut number) = (self.lines.len() - 1, passed);
        while self.lines[number][7] != 0 {
            number = self.after(number);
            let distance_from = |line: usize| number.wrapping_sub(line) & mask;
            let came_past = |&slot: &u64| {
                slot != 0 && distance_from(self.home(slot >> ADDRESS_BITS)) >= distance_from(passed)
            };
            if let Some(slot) = self.lines[number].iter().position(came_past) {
                return Some(number * 8 + slot);
            }
        }
        None
    }

    /// Visits the addresses of about `count` keys with tags from `first` up.
    /// Returns the tag to go on from, which is 2^24 at the end.
    pub(super) fn scan(&self, first: u64, count: usize, mut visit: impl FnMut(u64)) -> u64 {
        let width = (count as u64).saturating_mul(1 << TAG_BITS) / self.len.max(1) as u64;
        let end = first.saturating_add(width.max(1)).min(1 << TAG_BITS);
        let (first_line, last_line) = (self.home(first), self.home(end - 1));
        for number in first_line..first_line + self.lines.len() {
            let line = &self.lines[number % self.lines.len()];
            let wanted = |slot: &&u64| (first.max(1)..end).contains(&(*slot >> ADDRESS_BITS));
            line.iter().filter(wanted).for_each(|&slot| visit(address_in(slot)));
            if number >= last_line && line[7] == 0 {
                break;
            }
        }
        end
    }
}
