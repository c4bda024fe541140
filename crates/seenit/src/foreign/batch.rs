//! A classic filter's operations on many keys at once.
//!
//! A group of keys is held column by column, so that the last steps of the hash and the reduction
//! of each probe to the filter's size run on eight keys at a time.

use super::classic::{has_bit, prefetch_bit, set_bit};
use super::hash::Unfinished;
use super::scheme::LEAST_FLOAT_BITS;
use super::{ClassicBloom, Digest, KeyEncoding, Scheme, Shape};
use crate::cpu::{Cpu, Level};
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

/// Hands `apply` the bit indexes of one group of keys after another, with their answers.
#[inline(always)]
fn for_each_group<K: AsKey>(
    (cpu, shape, encoding): (Cpu, Shape, KeyEncoding),
    keys: &[K],
    answers: &mut [bool],
    mut apply: impl FnMut(&[Column], &mut [bool]),
) -> Result<(), Stopped> {
    check_lengths(keys, answers);
    let (group, spare) = (&mut Group([[0; GROUP]; 5]), &mut Vec::new());
    let probes = &mut vec![[0; GROUP]; shape.hashes() as usize];
    for (lap, (keys, answers)) in keys.chunks(GROUP).zip(answers.chunks_mut(GROUP)).enumerate() {
        let hashed = cpu.run(
            #[inline(always)]
            |_| {
                for (done, key) in (0..GROUP).zip(keys) {
                    let started = encoding.start_hash(shape.scheme(), key, spare);
                    let started = started.map_err(|cause| Stopped { done, cause })?;
                    (0..5).for_each(|part| group.0[part][done] = started[part]);
                }
                Ok(())
            },
        );
        let len = hashed.as_ref().map_or_else(|stop: &Stopped| stop.done, |()| keys.len());
        group.locate_all(cpu, shape, probes);
        apply(probes, &mut answers[..len]);
        hashed.map_err(|stop| stop.after(lap * GROUP))?;
    }
    Ok(())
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
        let setup = (self.cpu, self.shape, self.keys);
        for_each_group(setup, keys, new, |probes, new| self.insert_group(probes, new))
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
        let setup = (self.cpu, self.shape, self.keys);
        for_each_group(setup, keys, found, |probes, found| self.test_group(probes, found))
    }

    fn insert_group(&mut self, probes: &[Column], new: &mut [bool]) {
        let bytes = &mut *self.bytes;
        for indexes in probes {
            indexes[..new.len()].iter().for_each(|&index| prefetch_bit(bytes, index));
        }
        for (key, new) in (0..GROUP).zip(new) {
            let set: u64 = probes.iter().map(|indexes| set_bit(bytes, indexes[key])).sum();
            (*new, self.ones) = (set > 0, self.ones + set);
        }
    }

    fn test_group(&self, probes: &[Column], found: &mut [bool]) {
        let bytes = &*self.bytes;
        found.fill(true);
        for indexes in probes {
            indexes[..found.len()].iter().for_each(|&index| prefetch_bit(bytes, index));
        }
        for indexes in probes {
            found.iter_mut().zip(indexes).for_each(|(all, &index)| *all &= has_bit(bytes, index));
        }
    }
}
