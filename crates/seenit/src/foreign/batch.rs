//! A classic filter's operations on many keys at once.
//!
//! A group of keys is held column by column, so that the last steps of the hash and the reduction
//! of each probe to the filter's size run on eight keys at a time.

use super::classic::{bit_onward, set_bit};
use super::hash::Unfinished;
use super::scheme::LEAST_FLOAT_BITS;
use super::{ClassicBloom, Digest, KeyEncoding, Scheme, Shape};
use crate::cpu::{self, Cpu, Level};
use crate::filter::batch::check_lengths;
use crate::{AsKey, Result, Stopped};

const GROUP: usize = 64;

/// One number for each key of a group.
type Column = [u64; GROUP];

impl KeyEncoding {
    #[inline(always)]
    pub(super) fn start_hash(
        self,
        scheme: Scheme,
        key: &impl AsKey,
        spare: &mut Vec<u8>,
    ) -> Result<Unfinished> {
        key.with_key(
            #[inline(always)]
            |key| {
                let bytes = match self.unchanged(key) {
                    Some(bytes) => bytes,
                    None => {
                        spare.clear();
                        self.append(key, spare)?;
                        spare
                    }
                };
                Ok(scheme.start(bytes))
            },
        )
    }
}

/// The hashes of up to [`GROUP`] keys.
#[repr(align(64))]
struct Group([Column; 5]);

impl Group {
    #[inline(always)]
    fn finish_hashes(&mut self, scheme: Scheme) {
        for key in 0..GROUP {
            let [a, b, c, d, len] = &mut self.0;
            Digest([a[key], b[key], c[key], d[key]]) =
                scheme.finish([a[key], b[key], c[key], d[key], len[key]]);
        }
    }

    /// Works out one probe of every key.
    #[inline(always)]
    fn locate(&self, cpu: Cpu, scheme: Scheme, shape: Shape, probe: u32, indexes: &mut Column) {
        let [a, b, c, d, _] = &self.0;
        let spread = |key: usize| scheme.spread(Digest([a[key], b[key], c[key], d[key]]), probe);
        if cpu.level() == Level::Avx512 && shape.bits() >= LEAST_FLOAT_BITS {
            (0..GROUP).for_each(|key| indexes[key] = shape.reduce_by_floats(spread(key)));
        } else {
            (0..GROUP).for_each(|key| indexes[key] = shape.reduce(spread(key)));
        }
    }

    /// Finishes the hashes, and fills a column for each probe.
    fn locate_all(&mut self, cpu: Cpu, shape: Shape, probes: &mut [Column]) {
        cpu.run(
            #[inline(always)]
            |cpu| {
                shape.scheme().specialize(
                    #[inline(always)]
                    |scheme| {
                        self.finish_hashes(scheme);
                        for (probe, indexes) in (0..).zip(probes) {
                            self.locate(cpu, scheme, shape, probe, indexes);
                        }
                    },
                );
            },
        );
    }
}

/// What a batch needs of a filter, apart from its bits.
#[derive(Clone, Copy)]
struct Pass {
    cpu: Cpu,
    shape: Shape,
    encoding: KeyEncoding,
    /// Only for prefetching.
    bits: *const u8,
}

impl Pass {
    #[inline(always)]
    fn prefetch(self, index: u64) {
        cpu::prefetch(self.bits.wrapping_add((index / 8) as usize));
    }

    /// Starts the hashes of one group, while the bits of the group before it are fetched.
    #[inline(always)]
    fn start_hashes<K: AsKey>(
        self,
        (keys, next): (&[K], &[K]),
        group: &mut Group,
        earlier: &[Column],
        spare: &mut Vec<u8>,
    ) -> Result<(), Stopped> {
        self.cpu.run(
            #[inline(always)]
            |_| {
                for (done, key) in (0..GROUP).zip(keys) {
                    earlier.iter().for_each(|indexes| self.prefetch(indexes[done]));
                    // The keys themselves may be out of cache, and hold their text elsewhere.
                    cpu::prefetch(next.as_ptr().wrapping_add(GROUP + done));
                    next.get(done).into_iter().for_each(AsKey::prefetch_text);
                    let started = self.encoding.start_hash(self.shape.scheme(), key, spare);
                    let started = started.map_err(|cause| Stopped { done, cause })?;
                    (0..5).for_each(|part| group.0[part][done] = started[part]);
                }
                Ok(())
            },
        )
    }

    /// Hands `apply` the bit indexes of one group of keys after another, with their answers.
    #[inline(always)]
    fn run<K: AsKey>(
        self,
        keys: &[K],
        answers: &mut [bool],
        mut apply: impl FnMut(&[Column], &mut [bool]),
    ) -> Result<(), Stopped> {
        check_lengths(keys, answers);
        let (group, spare) = (&mut Group([[0; GROUP]; 5]), &mut Vec::new());
        let probes = &mut vec![[0; GROUP]; self.shape.hashes() as usize];
        let (mut waiting, mut outcome) = (0..0, Ok(()));
        let mut next = keys;
        while !next.is_empty() {
            let keys;
            (keys, next) = next.split_at(next.len().min(GROUP));
            outcome = self.start_hashes((keys, next), group, probes, spare);
            apply(probes, &mut answers[waiting.clone()]);
            group.locate_all(self.cpu, self.shape, probes);
            let len = outcome.as_ref().map_or_else(|stop| stop.done, |()| keys.len());
            waiting = waiting.end..waiting.end + len;
            if outcome.is_err() {
                break;
            }
        }
        for indexes in probes.iter() {
            indexes[..waiting.len()].iter().for_each(|&index| self.prefetch(index));
        }
        apply(probes, &mut answers[waiting.clone()]);
        outcome.map_err(|stop| stop.after(waiting.start))
    }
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
        self.pass().run(keys, new, |probes, new| self.insert_group(probes, new))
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
        self.pass().run(keys, found, |probes, found| self.test_group(probes, found))
    }

    fn pass(&self) -> Pass {
        Pass { cpu: self.cpu, shape: self.shape, encoding: self.keys, bits: self.bytes.as_ptr() }
    }

    #[inline(never)]
    fn insert_group(&mut self, probes: &[Column], new: &mut [bool]) {
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut self.bytes);
        self.ones += self.cpu.run(
            #[inline(always)]
            |_| {
                let mut ones = 0;
                for (key, new) in (0..GROUP).zip(new) {
                    let before = ones;
                    probes.iter().for_each(|indexes| ones += set_bit(words, indexes[key]));
                    *new = ones > before;
                }
                ones
            },
        );
    }

    #[inline(never)]
    fn test_group(&self, probes: &[Column], found: &mut [bool]) {
        let words: &[u64] = bytemuck::cast_slice(&self.bytes);
        self.cpu.run(
            #[inline(always)]
            |_| {
                for (key, found) in (0..GROUP).zip(found) {
                    let mut all = 1;
                    for indexes in probes {
                        all &= bit_onward(words, indexes[key]);
                    }
                    *found = all == 1;
                }
            },
        );
    }
}
