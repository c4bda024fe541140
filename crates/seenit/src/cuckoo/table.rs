//! One fixed-size cuckoo table, working on hashes.

use super::bucket::{Packing, Word};
use super::geometry::Class;
use super::sizing::{SLOTS, Shape};
use crate::cpu::Cpu;
use crate::filter::word_map::WordMap;
use crate::memory::Buffer;
use crate::{Memory, Result};

/// The most copies of one class that take slots. Any more are only counted.
const COPIES_IN_SLOTS: u32 = 2;
/// The most buckets that the search for a gap looks beyond.
const SEARCH_BUCKETS: usize = 500;

/// Calls a method that is generic over [`Word`] with the narrowest word that fits the table.
macro_rules! with_word {
    ($table:ident.$method:ident($($argument:expr),*)) => {
        if $table.shape.is_narrow() {
            $table.$method::<u64>($($argument),*)
        } else {
            $table.$method::<u128>($($argument),*)
        }
    };
}

/// What an add does with a key that tests present.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Present {
    AddCopy,
    Skip,
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) bytes: Buffer<u8>,
    /// By class, the copies beyond those in slots. Each such class has a slot too.
    pub(super) extra_copies: WordMap,
    /// The slots in use.
    pub(super) used: u64,
    pub(super) shape: Shape,
    pub(super) packing: &'static Packing<u128>,
}

impl Table {
    pub(super) fn new(shape: Shape, memory: &Memory) -> Result<Self> {
        let bytes = Buffer::zeroed(usize::try_from(shape.bytes()).unwrap_or(usize::MAX), memory)?;
        Ok(Self::from_buffers(shape, bytes, WordMap::new(memory)))
    }

    pub(super) fn from_buffers(shape: Shape, bytes: Buffer<u8>, extra_copies: WordMap) -> Self {
        Self { bytes, extra_copies, used: 0, shape, packing: Packing::of(shape.bits) }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            bytes: self.bytes.try_clone()?,
            extra_copies: self.extra_copies.try_clone()?,
            ..*self
        })
    }

    /// How many slots hold the class.
    #[inline(always)]
    fn slots_of<W: Word>(&self, class: Class) -> u32 {
        let packing = self.packing.narrowed::<W>();
        let [first, second] = packing.read_both(&self.bytes, class);
        packing.matches(first, class.fingerprint).ones()
            + packing.matches(second, class.fingerprint).ones()
    }

    #[inline(always)]
    fn holds<W: Word>(&self, class: Class) -> bool {
        let packing = self.packing.narrowed::<W>();
        packing.holds(packing.read_both(&self.bytes, class), class.fingerprint)
    }

    #[inline(always)]
    pub(super) fn contains(&self, class: Class) -> bool {
        with_word!(self.holds(class))
    }

    #[inline(always)]
    pub(super) fn count(&self, class: Class) -> u64 {
        match with_word!(self.slots_of(class)) {
            0 => 0,
            slots => u64::from(slots).saturating_add(self.extra_copies.get(class.id())),
        }
    }

    /// Stores a copy if that is as simple as filling a gap. Says whether it did, or gives `None`
    /// if [`add_slowly`](Self::add_slowly) must.
    #[inline(always)]
    pub(super) fn add_quickly<W: Word>(
        &mut self,
        packing: Packing<W>,
        class: Class,
        present: Present,
    ) -> Option<bool> {
        let fields = packing.read_both(&self.bytes, class);
        if packing.holds(fields, class.fingerprint) {
            return (present == Present::Skip).then_some(false);
        }
        let added =
            self.used < self.shape.capacity && packing.fill_gap(&mut self.bytes, class, fields);
        self.used += u64::from(added);
        added.then_some(true)
    }

    /// [`add_quickly`](Self::add_quickly), with the narrowest word.
    #[inline(always)]
    pub(super) fn add_one_quickly(&mut self, class: Class, present: Present) -> Option<bool> {
        match self.shape.is_narrow() {
            true => self.add_quickly::<u64>(self.packing.narrowed(), class, present),
            false => self.add_quickly::<u128>(*self.packing, class, present),
        }
    }

    /// Stores one more copy, or returns `false`, changing nothing, if there is no room.
    #[inline(never)]
    pub(super) fn add_slowly(&mut self, class: Class) -> Result<bool> {
        Cpu::best().run(
            #[inline(always)]
            |_| self.add(class),
        )
    }

    #[inline(always)]
    fn add(&mut self, class: Class) -> Result<bool> {
        let slots = with_word!(self.slots_of(class));
        if slots < COPIES_IN_SLOTS
            && self.used < self.shape.capacity
            && with_word!(self.place(class))
        {
            self.used += 1;
            return Ok(true);
        }
        if slots > 0 {
            return self.add_extra_copy(class).map(|()| true);
        }
        if self.used < self.shape.capacity { self.replace_second_copy(class) } else { Ok(false) }
    }

    /// Pairs of copies can jam a nearly full table. This moves one out of the class's way.
    #[cold]
    fn replace_second_copy(&mut self, class: Class) -> Result<bool> {
        for bucket in class.buckets {
            for slot in 0..SLOTS as u32 {
                let fingerprint = self.packing.field(self.packing.read(&self.bytes, bucket), slot);
                let other = Class {
                    fingerprint,
                    buckets: [bucket, self.shape.partner(bucket, fingerprint)],
                };
                if self.slots_of::<u128>(other) > 1 {
                    self.add_extra_copy(other)?;
                    return Ok(self.swap_first::<u128>(bucket, fingerprint, class.fingerprint));
                }
            }
        }
        Ok(false)
    }

    fn add_extra_copy(&mut self, class: Class) -> Result<()> {
        self.extra_copies.set(class.id(), self.extra_copies.get(class.id()).saturating_add(1))
    }

    #[inline(always)]
    fn place<W: Word>(&mut self, class: Class) -> bool {
        let packing = self.packing.narrowed::<W>();
        let fields = packing.read_both(&self.bytes, class);
        packing.fill_gap(&mut self.bytes, class, fields) || self.place_by_moving::<W>(class)
    }

    /// Searches breadth first for a chain of moves that ends in a gap. Nothing moves until one is
    /// found, so a failure needs no undoing.
    #[inline(never)]
    fn place_by_moving<W: Word>(&mut self, class: Class) -> bool {
        // Most searches are short, and a short queue is quicker to set up.
        self.search_and_move::<W, 10>(class) || self.search_and_move::<W, SEARCH_BUCKETS>(class)
    }

    fn search_and_move<W: Word, const QUEUE: usize>(&mut self, class: Class) -> bool {
        let packing = self.packing.narrowed::<W>();
        // The four slots of the bucket at `queue[i]` lead to `queue[4i + 2..4i + 6]`.
        let mut queue = [0; QUEUE];
        queue[..2].copy_from_slice(&class.buckets);
        for visited in 0..QUEUE {
            let fields = packing.read(&self.bytes, queue[visited]);
            let (mut partners, mut gaps) = ([0; SLOTS as usize], [W::from(0); SLOTS as usize]);
            // All four loads start before any is tested, so their cache misses overlap.
            for slot in 0..SLOTS as usize {
                partners[slot] =
                    self.shape.partner(queue[visited], packing.field(fields, slot as u32));
                gaps[slot] = packing.matches(packing.read(&self.bytes, partners[slot]), 0);
            }
            let first_child = SLOTS as usize * visited + 2;
            let Some(slot) = gaps.iter().position(|&gaps| gaps != 0.into()) else {
                queue.iter_mut().skip(first_child).zip(partners).for_each(|(at, next)| *at = next);
                continue;
            };
            // The chain is a shortest one, so it passes no bucket twice.
            let (mut child, mut free) = (first_child + slot, partners[slot]);
            while child >= 2 {
                let (parent, slot) = ((child - 2) / SLOTS as usize, (child - 2) % SLOTS as usize);
                let moved = packing.field(packing.read(&self.bytes, queue[parent]), slot as u32);
                self.swap_first::<W>(free, 0, moved);
                self.swap_first::<W>(queue[parent], moved, 0);
                (child, free) = (parent, queue[parent]);
            }
            self.swap_first::<W>(free, 0, class.fingerprint);
            return true;
        }
        false
    }

    /// Replaces the bucket's first `old` with `new`, if it has one.
    #[inline(always)]
    fn swap_first<W: Word>(&mut self, bucket: usize, old: u32, new: u32) -> bool {
        let packing = self.packing.narrowed::<W>();
        let marked = packing.matches(packing.read(&self.bytes, bucket), old);
        if marked != 0.into() {
            packing.toggle(&mut self.bytes, bucket, marked, old ^ new);
        }
        marked != 0.into()
    }

    /// Removes one copy, if there is one.
    #[inline(always)]
    pub(super) fn remove(&mut self, class: Class) -> bool {
        if !self.contains(class) {
            return false;
        }
        match self.extra_copies.get(class.id()) {
            0 => {
                let [first, second] = class.buckets;
                if !with_word!(self.swap_first(first, class.fingerprint, 0)) {
                    with_word!(self.swap_first(second, class.fingerprint, 0));
                }
                self.used -= 1;
            }
            1 => self.extra_copies.remove(class.id()),
            copies => self.extra_copies.set(class.id(), copies - 1).expect("the key is not new"),
        }
        true
    }

    /// The slots in use, counted afresh.
    pub(super) fn count_used(&self) -> u64 {
        Cpu::best().run(
            #[inline(always)]
            |_| self.shape.buckets() * SLOTS - with_word!(self.count_gaps()),
        )
    }

    #[inline(always)]
    fn count_gaps<W: Word>(&self) -> u64 {
        let (packing, mut gaps) = (self.packing.narrowed::<W>(), 0);
        for bucket in 0..self.shape.buckets() as usize {
            gaps += u64::from(packing.matches(packing.read(&self.bytes, bucket), 0).ones());
        }
        gaps
    }
}
