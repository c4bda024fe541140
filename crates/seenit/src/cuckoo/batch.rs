//! A cuckoo filter's operations on many keys at once.

use super::Cuckoo;
use super::bucket::{Packing, Word};
use super::geometry::Class;
use super::sizing::Shape;
use super::table::Table;
use crate::cpu::{self, Cpu};
use crate::filter::batch::{SIEVE_KEYS, Sieve, check_lengths, overlap};
use crate::{AsKey, Result, Stopped};

/// What an add does with a key that tests present.
#[derive(Clone, Copy, PartialEq)]
enum Present {
    AddCopy,
    Skip,
}

impl Cuckoo {
    /// [`add`](Self::add) on each key in order.
    pub fn add_many<K: AsKey>(&mut self, keys: &[K]) -> Result<(), Stopped> {
        keys.chunks(SIEVE_KEYS).enumerate().try_for_each(|(block, keys)| {
            let sieve = Sieve::new(keys, |key| self.hasher.hash(key));
            let added = self.add_sifted(&sieve, Present::AddCopy, &mut [false; SIEVE_KEYS]);
            added.map_err(|stop| stop.after(block * SIEVE_KEYS))
        })
    }

    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        new.fill(false);
        let mut blocks = keys.chunks(SIEVE_KEYS).zip(new.chunks_mut(SIEVE_KEYS)).enumerate();
        blocks.try_for_each(|(block, (keys, new))| {
            let mut sieve = Sieve::new(keys, |key| self.hasher.hash(key));
            self.older.iter().rev().for_each(|table| table.sift(&mut sieve));
            let added = &mut [false; SIEVE_KEYS][..sieve.hashes().len()];
            let outcome = self.add_sifted(&sieve, Present::Skip, added);
            added.iter().enumerate().for_each(|(index, &added)| new[sieve.place(index)] = added);
            outcome.map_err(|stop| stop.after(block * SIEVE_KEYS))
        })
    }

    fn add_sifted(
        &mut self,
        sieve: &Sieve,
        present: Present,
        added: &mut [bool],
    ) -> Result<(), Stopped> {
        let applied = self.newest.add_each(sieve.hashes(), present, added);
        self.len =
            self.len.saturating_add(added[..applied].iter().filter(|&&added| added).count() as u64);
        // Once the newest table refuses, the rest of the block takes the long way.
        for (index, &hash) in sieve.hashes().iter().enumerate().skip(applied) {
            added[index] = present == Present::AddCopy || !self.contains_hash(hash);
            if added[index] {
                self.add_hash(hash).map_err(|cause| Stopped { done: sieve.place(index), cause })?;
            }
        }
        Ok(())
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        for (keys, found) in keys.chunks(SIEVE_KEYS).zip(found.chunks_mut(SIEVE_KEYS)) {
            let mut sieve = Sieve::new(keys, |key| self.hasher.hash(key));
            if self.older.is_empty() {
                self.newest.test_each(sieve.hashes(), found);
            } else {
                self.tables().rev().for_each(|table| table.sift(&mut sieve));
                sieve.report_matches(found);
            }
        }
    }
}

/// Evaluates `$body`, compiled for this processor, this word and whether the table is a first one.
/// `$shape` and `$packing` are copies, which a loop can keep in registers.
macro_rules! specialised {
    ($table:ident, |$shape:ident, $packing:ident| $body:expr) => {{
        let shape = $table.shape;
        match (shape.bits <= 16, shape == as_first(shape)) {
            (true, true) => specialised!(@ $table, u64, $shape = as_first(shape), $packing, $body),
            (true, false) => specialised!(@ $table, u64, $shape = shape, $packing, $body),
            (false, true) => specialised!(@ $table, u128, $shape = as_first(shape), $packing, $body),
            (false, false) => specialised!(@ $table, u128, $shape = shape, $packing, $body),
        }
    }};
    (@ $table:ident, $word:ty, $shape:ident = $value:expr, $packing:ident, $body:expr) => {
        Cpu::best().run(
            #[inline(always)]
            |_| {
                let ($shape, $packing) = ($value, $table.packing.narrowed::<$word>());
                $body
            },
        )
    };
}

/// The shape, with the fields that a first table has as constants.
#[inline(always)]
fn as_first(shape: Shape) -> Shape {
    Shape { doublings: 0, first_bits: shape.bits, ..shape }
}

impl Table {
    /// Adds hashes until one is refused, and returns how many were applied.
    fn add_each(&mut self, hashes: &[u64], present: Present, added: &mut [bool]) -> usize {
        specialised!(self, |shape, packing| overlap(
            self,
            (hashes, added),
            #[inline(always)]
            |table, &hash| prefetch(&table.bytes, packing, shape.class(hash)),
            #[inline(always)]
            |table, _, added, class| {
                let fields = packing.read_both(&table.bytes, class);
                let absent = !packing.holds(fields, class.fingerprint);
                *added = absent || present == Present::AddCopy;
                if absent
                    && table.used < shape.capacity
                    && packing.fill_gap(&mut table.bytes, class, fields)
                {
                    table.used += 1;
                    return true;
                }
                !*added || table.add_class(class) == Ok(true)
            },
        ))
    }

    fn test_each(&self, hashes: &[u64], found: &mut [bool]) {
        let bytes = &*self.bytes;
        specialised!(self, |shape, packing| overlap(
            &mut (),
            (hashes, found),
            #[inline(always)]
            |(), &hash| prefetch(bytes, packing, shape.class(hash)),
            #[inline(always)]
            |(), _, found, class| {
                *found = packing.holds(packing.read_both(bytes, class), class.fingerprint);
                true
            },
        ));
    }

    /// Drops the keys that test present in this table.
    fn sift(&self, sieve: &mut Sieve) {
        sieve.keep(false, |hashes, found| self.test_each(hashes, found));
    }
}

/// Starts loading the class's buckets, and hands the class back.
#[inline(always)]
fn prefetch<W: Word>(table: &[u8], packing: Packing<W>, class: Class) -> Class {
    for bucket in class.buckets {
        let start = table.as_ptr().wrapping_add(packing.start(bucket).0);
        // A bucket can straddle two cache lines.
        cpu::prefetch(start);
        cpu::prefetch(start.wrapping_add(size_of::<W>() - 1));
    }
    class
}
