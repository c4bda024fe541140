//! A batch's way through one table.

use std::borrow::Borrow;
use std::ops::Range;

use super::bucket::Word;
use super::geometry::Class;
use super::sizing::SLOTS;
use super::table::{Present, Table};
use crate::bits::{bits_of, ones};
use crate::cpu::{self, Cpu};
use crate::filter::batch::{Aligned, Column, LAP, Pass, update_flags};

/// A smaller table is in the cache, so its searches for a gap need no head start.
const CACHED_BYTES: usize = 1 << 20;

/// The classes of a lap's keys.
#[repr(align(64))]
struct Spots {
    fingerprints: Column,
    buckets: [Column; 2],
    /// The byte where each bucket starts.
    starts: [Column; 2],
}

impl Spots {
    #[inline(never)]
    fn fill(&mut self, table: &Table, hashes: &Column) {
        let (shape, packing) = (table.shape, table.packing.narrowed::<u64>());
        Cpu::best().run(
            #[inline(always)]
            move |cpu| {
                for (key, &hash) in hashes.iter().enumerate() {
                    let Class { fingerprint, buckets } = shape.class_in(cpu, hash);
                    self.fingerprints[key] = fingerprint.into();
                    for (side, bucket) in buckets.into_iter().enumerate() {
                        self.buckets[side][key] = bucket as u64;
                        self.starts[side][key] = packing.start(bucket).0 as u64;
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn class(&self, key: usize) -> Class {
        let buckets = [self.buckets[0][key] as usize, self.buckets[1][key] as usize];
        Class { fingerprint: self.fingerprints[key] as u32, buckets }
    }

    /// Sets a flag for each key whose buckets hold `wanted(key)`.
    ///
    /// The buckets are first copied out, so that the comparisons can run in vectors.
    #[inline(always)]
    fn search(&self, table: &Table, found: &mut [bool], wanted: impl Fn(usize) -> u32) {
        let (bytes, bits, len) = (&*table.bytes, table.shape.bits, found.len().min(LAP));
        let (whole, halves) = (table.packing.narrowed::<u64>(), table.packing.halved());
        let Aligned([lows, highs, matches]) = &mut Aligned([[0; LAP]; 3]);
        for (buckets, starts) in self.buckets.iter().zip(&self.starts) {
            let word = |start: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[start..start + 8]);
            let shift = |key: usize| whole.start(buckets[key] as usize).1;
            // A table has at most 2^32 buckets of 16 bytes, so the mask spares an overflow check.
            let start = |key: usize| (starts[key] & (u64::MAX >> 1)) as usize;
            if table.shape.is_narrow() {
                for (key, low) in lows[..len].iter_mut().enumerate() {
                    *low = word(start(key));
                }
                for key in 0..LAP {
                    matches[key] |= whole.matches(lows[key] >> shift(key), wanted(key));
                }
                continue;
            }
            for key in 0..len {
                (highs[key], lows[key]) = (word(start(key) + 8), word(start(key)));
            }
            for key in 0..LAP {
                let low = lows[key] >> shift(key) | highs[key] << 1 << (63 - shift(key));
                let high = low >> 1 >> (2 * bits - 1) | highs[key] >> shift(key) << (64 - 2 * bits);
                matches[key] |=
                    halves.matches(low, wanted(key)) | halves.matches(high, wanted(key));
            }
        }
        update_flags(found, |key, found| *found = matches[key] != 0);
    }

    #[inline(never)]
    fn test(&self, table: &Table, found: &mut [bool]) {
        Cpu::best().run(
            #[inline(always)]
            |_| self.search(table, found, |key| self.fingerprints[key] as u32),
        );
    }

    /// Starts loading where a key's first bucket leads, if both its buckets are full. Otherwise
    /// each search for a gap would wait for memory on its own.
    #[inline(always)]
    fn prefetch_moves<W: Word>(&self, table: &Table, len: usize) {
        let (has_gap, packing) = (&mut [true; LAP], table.packing.narrowed::<W>());
        self.search(table, &mut has_gap[..len], |_| 0);
        for bucket in ones(!bits_of(has_gap)).map(|key| self.buckets[0][key] as usize) {
            let fields = packing.read(&table.bytes, bucket);
            for slot in 0..SLOTS as u32 {
                let partner = table.shape.partner(bucket, packing.field(fields, slot));
                prefetch_bucket(table.bytes.as_ptr(), packing.start(partner).0, size_of::<W>());
            }
        }
    }

    /// Adds keys until one is refused, and gives that one.
    #[inline(never)]
    fn add<W: Word>(
        &self,
        table: &mut Table,
        present: Present,
        added: &mut [bool],
    ) -> Option<usize> {
        let packing = table.packing.narrowed::<W>();
        Cpu::best().run(
            #[inline(always)]
            move |_| {
                if table.bytes.len() > CACHED_BYTES && table.used > table.shape.buckets() * 5 / 2 {
                    self.prefetch_moves::<W>(table, added.len());
                }
                for (key, added) in (0..LAP).zip(added) {
                    let class = self.class(key);
                    *added = match table.add_quickly(packing, class, present) {
                        Some(added) => added,
                        None if table.add_slowly(class) == Ok(true) => true,
                        None => return Some(key),
                    };
                }
                None
            },
        )
    }
}

/// A bucket can straddle two cache lines.
#[inline(always)]
fn prefetch_bucket(table: *const u8, start: usize, len: usize) {
    cpu::prefetch(table.wrapping_add(start));
    cpu::prefetch(table.wrapping_add(start).wrapping_add(len - 1));
}

/// `T` is a reference to the table, of the kind that `apply` needs.
struct Laps<T, A> {
    table: T,
    /// The table's bytes, and how many of them a read of a bucket takes. For prefetching.
    reach: (*const u8, usize),
    apply: A,
}

impl<T: Borrow<Table>, A: FnMut(&mut T, &Spots, Range<usize>) -> Option<usize>> Laps<T, A> {
    #[inline(always)]
    fn run_on<K>(table: T, keys: &[K], hash: impl Fn(&K) -> u64, apply: A) -> usize {
        let Table { bytes, shape, .. } = table.borrow();
        let reach = (bytes.as_ptr(), if shape.is_narrow() { 8 } else { 16 });
        Cpu::best().run(
            #[inline(always)]
            move |_| Self { table, reach, apply }.run(keys, hash),
        )
    }
}

impl<T: Borrow<Table>, A: FnMut(&mut T, &Spots, Range<usize>) -> Option<usize>> Pass
    for Laps<T, A>
{
    type Hashes = Aligned<Column>;
    type Spots = Spots;

    #[inline(always)]
    fn spots(&self) -> Spots {
        Spots { fingerprints: [0; LAP], buckets: [[0; LAP]; 2], starts: [[0; LAP]; 2] }
    }

    #[inline(always)]
    fn locate(&self, hashes: &mut Self::Hashes, spots: &mut Spots) {
        spots.fill(self.table.borrow(), &hashes.0);
    }

    #[inline(always)]
    fn prefetch(&self, spots: &Spots, key: usize) {
        for starts in &spots.starts {
            prefetch_bucket(self.reach.0, starts[key] as usize, self.reach.1);
        }
    }

    #[inline(always)]
    fn apply(&mut self, spots: &mut Spots, rows: Range<usize>) -> Option<usize> {
        (self.apply)(&mut self.table, spots, rows)
    }
}

impl Table {
    /// Adds keys until one is refused, and returns how many were applied. `added` starts as `false`.
    #[inline(always)]
    pub(super) fn add_each<K>(
        &mut self,
        keys: &[K],
        present: Present,
        added: &mut [bool],
        hash: impl Fn(&K) -> u64,
    ) -> usize {
        Laps::run_on(self, keys, hash, |table, spots, rows| {
            let add = if table.shape.is_narrow() { Spots::add::<u64> } else { Spots::add::<u128> };
            add(spots, table, present, &mut added[rows.clone()]).map(|key| rows.start + key)
        })
    }

    /// Says whether each key tests present.
    #[inline(always)]
    pub(super) fn test_each<K>(&self, keys: &[K], found: &mut [bool], hash: impl Fn(&K) -> u64) {
        Laps::run_on(self, keys, hash, |table, spots, rows| {
            spots.test(table, &mut found[rows]);
            None
        });
    }
}
