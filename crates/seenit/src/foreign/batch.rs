//! A classic filter's operations on many keys at once.
//!
//! Most of the hash, and the reduction of each probe to the filter's size, run on eight keys at a
//! time.

use std::array;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::classic::place_of;
use super::hash::{absorb, start_murmur3_leaving, words};
use super::{ClassicBloom, Digest, KeyEncoding, Scheme, Shape};
use crate::cpu::{self, Cpu, Level};
use crate::filter::batch::{Column, LAP, Pass, check_lengths, count_true, update_flags};
use crate::{AsKey, Result, Stopped};

/// The most blocks of one key that wait to be hashed in vectors.
const WAITING_BLOCKS: usize = 8;

/// The hashes of a lap's keys.
#[repr(C, align(64))]
struct Hashes {
    /// Each key's `Unfinished` hash, and later its [`Digest`].
    parts: [Column; 5],
    /// The last blocks of each key, which its hash has yet to take in.
    waiting: [[Column; 2]; WAITING_BLOCKS],
    most_waiting: usize,
}

impl Hashes {
    #[inline(always)]
    fn start(&mut self, cpu: Cpu, scheme: Scheme, key: usize, bytes: &[u8]) {
        // Only AVX-512 multiplies whole words.
        let started = if cpu.level() == Level::Avx512 && scheme.uses_murmur3() {
            let (started, blocks) = start_murmur3_leaving(bytes, WAITING_BLOCKS);
            // With a fixed bound, the loop unrolls to plain copies.
            for (index, [lows, highs]) in self.waiting.iter_mut().enumerate() {
                let Some(&block) = blocks.get(index) else { break };
                [lows[key], highs[key]] = words(block);
            }
            self.most_waiting = self.most_waiting.max(blocks.len());
            started
        } else {
            scheme.start(bytes)
        };
        (0..5).for_each(|part| self.parts[part][key] = started[part]);
    }

    #[inline(always)]
    fn finish(&mut self, scheme: Scheme) {
        let [a, b, c, d, lens] = &mut self.parts;
        for (index, [lows, highs]) in (0..).zip(&self.waiting[..self.most_waiting]) {
            for key in 0..LAP {
                let (old, has_block) = ([a[key], b[key]], lens[key] / 16 > index);
                let new = absorb(old, [lows[key], highs[key]]);
                a[key] = select_unpredictable(has_block, new[0], old[0]);
                b[key] = select_unpredictable(has_block, new[1], old[1]);
            }
        }
        self.most_waiting = 0;
        for key in 0..LAP {
            Digest([a[key], b[key], c[key], d[key]]) =
                scheme.finish([a[key], b[key], c[key], d[key], lens[key]]);
        }
    }

    /// Works out one probe of each key, once the hashes are finished.
    #[inline(always)]
    fn locate(&self, cpu: Cpu, (scheme, shape): (Scheme, Shape), probe: u32, bits: &mut Bits) {
        let [a, b, c, d, _] = &self.parts;
        shape.reduce_each(
            cpu,
            0..LAP,
            #[inline(always)]
            |key| scheme.spread(Digest([a[key], b[key], c[key], d[key]]), probe),
            #[inline(always)]
            |key, index| (bits.bytes[key], bits.masks[key]) = place_of(index),
        );
    }
}

/// One probe of each key of a lap.
#[derive(Clone)]
#[repr(C, align(64))]
struct Bits {
    bytes: [usize; LAP],
    masks: [u8; LAP],
    /// The bytes as they were found. Copying them out lets the tests run in vectors.
    held: [u8; LAP],
}

impl Bits {
    /// A byte for each key, which is 0 unless its bit was clear.
    #[inline(always)]
    fn clear(&self) -> [u8; LAP] {
        array::from_fn(|key| self.masks[key] & !self.held[key])
    }
}

/// Whether each key had a clear bit.
#[inline(always)]
fn any_clear(probes: &[Bits]) -> [bool; LAP] {
    let mut any = [0; LAP];
    for clear in probes.iter().map(Bits::clear) {
        (0..LAP).for_each(|key| any[key] |= clear[key]);
    }
    array::from_fn(|key| any[key] != 0)
}

/// A batch's way through a filter. `apply` gets each lap's probes and rows.
struct Laps<A> {
    cpu: Cpu,
    shape: Shape,
    /// Only for prefetching.
    table: *const u8,
    apply: A,
}

impl<A: FnMut(&mut [Bits], Range<usize>)> Pass for Laps<A> {
    type Hashes = Hashes;
    type Spots = Vec<Bits>;

    fn spots(&self) -> Vec<Bits> {
        vec![
            Bits { bytes: [0; LAP], masks: [0; LAP], held: [0; LAP] };
            self.shape.hashes() as usize
        ]
    }

    #[inline(always)]
    fn locate(&self, hashes: &mut Hashes, probes: &mut Vec<Bits>) {
        locate(self.cpu, self.shape, hashes, probes);
    }

    /// Each of eight neighbouring keys fetches every eighth probe for them all, in a fixed loop.
    #[inline(always)]
    fn prefetch(&self, probes: &Vec<Bits>, key: usize) {
        let mut probe = key % 8;
        while let Some(bits) = probes.get(probe) {
            for &byte in &bits.bytes.as_chunks::<8>().0[key / 8] {
                cpu::prefetch(self.table.wrapping_add(byte));
            }
            probe += 8;
        }
    }

    #[inline(always)]
    fn apply(&mut self, probes: &mut Vec<Bits>, rows: Range<usize>) -> Option<usize> {
        (self.apply)(probes, rows);
        None
    }
}

impl<A: FnMut(&mut [Bits], Range<usize>)> Laps<A> {
    fn run_encoded<K: AsKey>(mut self, encoding: KeyEncoding, keys: &[K]) -> Result<(), Stopped> {
        let hashes =
            &mut Hashes { parts: [[0; LAP]; _], waiting: [[[0; LAP]; 2]; _], most_waiting: 0 };
        let (scheme, spare, mut refusal) = (self.shape.scheme(), &mut Vec::new(), None);
        let mut ahead = keys.get(LAP..).unwrap_or_default().iter();
        let done = self.cpu.run(
            #[inline(always)]
            |cpu| {
                self.run_with(
                    keys,
                    hashes,
                    #[inline(always)]
                    |hashes, at, key| {
                        // The keys themselves may be out of cache, and hold their text elsewhere.
                        cpu::prefetch(ahead.as_slice().as_ptr().wrapping_add(LAP));
                        ahead.next().into_iter().for_each(AsKey::prefetch_text);
                        let started = encoding.with_bytes(
                            key,
                            spare,
                            #[inline(always)]
                            |bytes| hashes.start(cpu, scheme, at, bytes),
                        );
                        started.map_err(|cause| refusal = Some(cause)).is_ok()
                    },
                )
            },
        );
        refusal.map_or(Ok(()), |cause| Err(Stopped { done, cause }))
    }
}

/// Finishes a lap's hashes, and fills in each probe.
#[inline(never)]
fn locate(cpu: Cpu, shape: Shape, hashes: &mut Hashes, probes: &mut [Bits]) {
    cpu.run(
        #[inline(always)]
        move |cpu| {
            shape.scheme().specialize(
                #[inline(always)]
                |scheme| {
                    hashes.finish(scheme);
                    for (probe, bits) in (0..).zip(probes) {
                        hashes.locate(cpu, (scheme, shape), probe, bits);
                    }
                },
            );
        },
    );
}

impl ClassicBloom {
    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`. This is several
    /// times faster, since the keys are hashed together and their cache misses overlap.
    ///
    /// # Errors
    ///
    /// At the first key that doesn't suit the filter's [`KeyEncoding`].
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        let (cpu, shape, encoding, table) = (self.cpu, self.shape, self.keys, self.bytes.as_ptr());
        let apply = |probes: &mut [Bits], rows| self.insert_lap(probes, &mut new[rows]);
        Laps { cpu, shape, table, apply }.run_encoded(encoding, keys)
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Errors
    ///
    /// As for [`insert_many`](Self::insert_many).
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(
        &self,
        keys: &[K],
        found: &mut [bool],
    ) -> Result<(), Stopped> {
        check_lengths(keys, found);
        let (cpu, shape, table) = (self.cpu, self.shape, self.bytes.as_ptr());
        let apply = |probes: &mut [Bits], rows| self.test_lap(probes, &mut found[rows]);
        Laps { cpu, shape, table, apply }.run_encoded(self.keys, keys)
    }

    /// Key by key, since a verdict depends on every bit of the keys before.
    #[inline(never)]
    fn insert_lap(&mut self, probes: &mut [Bits], new: &mut [bool]) {
        let (table, len) = (&mut *self.bytes, new.len().min(LAP));
        for key in 0..len {
            for bits in &mut *probes {
                let byte = &mut table[bits.bytes[key]];
                bits.held[key] = *byte;
                *byte |= bits.masks[key];
            }
        }
        for clear in probes.iter().map(Bits::clear) {
            self.ones += count_true(&clear.map(|clear| clear != 0)[..len]) as u64;
        }
        let any = any_clear(probes);
        update_flags(new, |key, new| *new = any[key]);
    }

    #[inline(never)]
    fn test_lap(&self, probes: &mut [Bits], found: &mut [bool]) {
        let table = &*self.bytes;
        for Bits { bytes, held, .. } in &mut *probes {
            let eights = held.as_chunks_mut::<8>().0.iter_mut().zip(bytes.as_chunks::<8>().0);
            for (held, bytes) in eights.take(found.len().div_ceil(8)) {
                (0..8).for_each(|key| held[key] = table[bytes[key]]);
            }
        }
        let any = any_clear(probes);
        update_flags(found, |key, found| *found = !any[key]);
    }
}
