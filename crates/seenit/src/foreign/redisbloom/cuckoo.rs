//! RedisBloom's cuckoo filter: layers of buckets of one-byte fingerprints.

use std::fmt;

use crate::filter::batch::{ByHash, Pass, check_lengths};
use crate::foreign::hash::murmur64a;
use crate::memory::Buffer;
use crate::{AsKey, Error, Memory, Result, Stopped, cpu};

/// A filter has at most this many layers.
pub(super) const MAX_LAYERS: u64 = 1 << 16;
/// A smaller layer stays in cache, and is not worth a prefetch.
const PREFETCHED_BYTES: usize = 32 << 10;

/// The options of `CF.RESERVE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CuckooSettings {
    /// The slots in a bucket, at least 1.
    pub(super) bucket_size: u8,
    /// How many fingerprints an add may move before the filter grows, at least 1.
    max_iterations: u16,
    /// Each layer has this many times the buckets of the last: a power of two, or 0 for no growth.
    pub(super) expansion: u16,
}

impl CuckooSettings {
    /// `BUCKETSIZE`, `MAXITERATIONS` and `EXPANSION`, if they are in range. The last must be a
    /// power of two, or 0.
    pub fn new([bucket_size, max_iterations, expansion]: [u64; 3]) -> Option<Self> {
        let settings = Self {
            bucket_size: bucket_size.try_into().ok()?,
            max_iterations: max_iterations.try_into().ok()?,
            expansion: expansion.try_into().ok()?,
        };
        (bucket_size > 0 && max_iterations > 0 && expansion.count_ones() <= 1).then_some(settings)
    }

    /// The numbers that [`new`](Self::new) took.
    pub fn numbers(self) -> [u64; 3] {
        [self.bucket_size.into(), self.max_iterations.into(), self.expansion.into()]
    }
}

/// A cuckoo filter in RedisBloom's layout. Its rate is high, and rises with each layer.
pub struct CuckooChain {
    /// Oldest first, and never empty.
    pub(super) layers: Vec<Layer>,
    pub(super) settings: CuckooSettings,
    pub(super) len: u64,
    pub(super) deletes: u64,
}

/// A fingerprint, and a number whose low bits name one of its two buckets in any layer.
#[derive(Clone, Copy)]
struct Probe {
    hash: u64,
    fingerprint: u8,
}

#[inline(always)]
fn hash(key: &impl AsKey) -> u64 {
    key.with_key(|key| key.with_text(|text| murmur64a(text, 0)))
}

impl Probe {
    #[inline(always)]
    fn of(key: &impl AsKey) -> Self {
        Self::new(hash(key))
    }

    #[inline(always)]
    fn new(hash: u64) -> Self {
        Self { hash, fingerprint: (hash % 255) as u8 + 1 }
    }

    #[inline(always)]
    fn other_hash(self) -> u64 {
        self.hash ^ (u64::from(self.fingerprint) * 0x5bd1_e995)
    }
}

pub(super) struct Layer {
    /// The buckets, back to back. A slot of 0 is empty.
    pub(super) slots: Buffer<u8>,
    bucket_size: usize,
    /// The number of buckets, a power of two, less 1.
    mask: u64,
}

impl Layer {
    pub(super) fn new(slots: Buffer<u8>, settings: CuckooSettings) -> Self {
        let bucket_size = usize::from(settings.bucket_size);
        Self { mask: (slots.len() / bucket_size - 1) as u64, bucket_size, slots }
    }

    pub(super) fn buckets(&self) -> u64 {
        self.mask + 1
    }

    #[inline(always)]
    fn start(&self, hash: u64) -> usize {
        (hash & self.mask) as usize * self.bucket_size
    }

    #[inline(always)]
    fn starts(&self, probe: Probe) -> [usize; 2] {
        [self.start(probe.hash), self.start(probe.other_hash())]
    }

    /// The place of `byte` in the bucket at `start`, or the bucket's size or more.
    #[inline(always)]
    fn place(&self, start: usize, byte: u8) -> usize {
        const ONES: u64 = u64::MAX / 255;
        match self.slots[start..].first_chunk() {
            Some(&word) if self.bucket_size <= 8 => {
                // Subtracting borrows first at the lowest byte that is zero.
                let word = u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
                (word.wrapping_sub(ONES) & !word & (ONES << 7)).trailing_zeros() as usize / 8
            }
            _ => memchr::memchr(byte, &self.slots[start..][..self.bucket_size]).unwrap_or(256),
        }
    }

    /// The first slot that holds `byte`, in the first bucket and then in the second.
    #[inline(always)]
    fn find(&self, probe: Probe, byte: u8) -> Option<usize> {
        let [first, second] = self.starts(probe).map(
            #[inline(always)]
            |start| (start, self.place(start, byte)),
        );
        let (start, place) =
            std::hint::select_unpredictable(first.1 < self.bucket_size, first, second);
        (place < self.bucket_size).then_some(start + place)
    }

    /// Moves fingerprints on until one finds room. If none does, all go back.
    fn evict(&mut self, mut carried: Probe, rounds: usize) -> bool {
        for round in 0..rounds {
            self.swap(&mut carried, round);
            carried.hash = carried.other_hash();
            let start = self.start(carried.hash);
            let place = self.place(start, 0);
            if place < self.bucket_size {
                self.slots[start + place] = carried.fingerprint;
                return true;
            }
        }
        for round in (0..rounds).rev() {
            carried.hash = carried.other_hash();
            self.swap(&mut carried, round);
        }
        false
    }

    fn swap(&mut self, carried: &mut Probe, round: usize) {
        let slot = self.start(carried.hash) + round % self.bucket_size;
        std::mem::swap(&mut self.slots[slot], &mut carried.fingerprint);
    }
}

/// Changes the first slot of `layers` that holds `from`, in either of the probe's buckets.
#[inline(always)]
fn replace<'a>(
    layers: impl Iterator<Item = &'a mut Layer>,
    probe: Probe,
    from: u8,
    to: u8,
) -> bool {
    for layer in layers {
        if let Some(slot) = layer.find(probe, from) {
            layer.slots[slot] = to;
            return true;
        }
    }
    false
}

impl CuckooChain {
    /// The filter that `CF.RESERVE` makes.
    pub fn new(capacity: u64, settings: CuckooSettings, memory: &Memory) -> Result<Self> {
        let buckets = (capacity / u64::from(settings.bucket_size)).checked_next_power_of_two();
        let mut filter = Self { layers: Vec::new(), settings, len: 0, deletes: 0 };
        filter.push_layer(buckets.unwrap_or(u64::MAX), memory)?;
        Ok(filter)
    }

    fn push_layer(&mut self, buckets: u64, memory: &Memory) -> Result<()> {
        let bytes = buckets.saturating_mul(self.settings.bucket_size.into());
        let slots = Buffer::zeroed(usize::try_from(bytes).unwrap_or(usize::MAX), memory)?;
        self.layers.push(Layer::new(slots, self.settings));
        Ok(())
    }

    /// Stores one more copy of the key.
    ///
    /// Fails, changing nothing, if the filter is full or can't grow.
    pub fn add(&mut self, key: impl AsKey) -> Result<()> {
        self.add_probe(Probe::of(&key))
    }

    /// Adds the key unless it tests present, and says whether it did.
    pub fn insert(&mut self, key: impl AsKey) -> Result<bool> {
        self.insert_probe(Probe::of(&key))
    }

    #[inline(always)]
    fn insert_probe(&mut self, probe: Probe) -> Result<bool> {
        if self.contains(probe) { Ok(false) } else { self.add_probe(probe).map(|()| true) }
    }

    #[inline(always)]
    fn add_probe(&mut self, probe: Probe) -> Result<()> {
        if !replace(self.layers.iter_mut().rev(), probe, 0, probe.fingerprint) {
            self.add_to_full_buckets(probe)?;
        }
        self.len = self.len.saturating_add(1);
        Ok(())
    }

    fn add_to_full_buckets(&mut self, probe: Probe) -> Result<()> {
        let CuckooSettings { max_iterations, expansion, .. } = self.settings;
        let newest = self.layers.last_mut().expect("there is always a layer");
        if newest.evict(probe, max_iterations.into()) {
            return Ok(());
        }
        let (buckets, memory) = (newest.buckets(), newest.slots.memory().clone());
        if expansion == 0 || self.layers.len() as u64 == MAX_LAYERS {
            let capacity = self.layers.iter().map(|layer| layer.slots.len() as u64).sum();
            return Err(Error::Full { capacity });
        }
        self.push_layer(buckets.saturating_mul(expansion.into()), &memory)?;
        replace(self.layers.iter_mut().rev(), probe, 0, probe.fingerprint);
        Ok(())
    }

    /// [`add`](Self::add) on each key in order.
    pub fn add_many<K: AsKey>(&mut self, keys: &[K]) -> Result<(), Stopped> {
        // An add seldom looks past the newest layer.
        self.write_many(keys, &mut vec![(); keys.len()], 1, Self::add_probe)
    }

    /// [`insert`](Self::insert) on each key in order, with the verdicts in `new`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        self.write_many(keys, new, usize::MAX, Self::insert_probe)
    }

    #[inline(always)]
    fn write_many<K: AsKey, A>(
        &mut self,
        keys: &[K],
        answers: &mut [A],
        layers: usize,
        write: impl Fn(&mut Self, Probe) -> Result<A>,
    ) -> Result<(), Stopped> {
        let mut refusal = None;
        let done = ByHash::new(
            self,
            |filter, hash| filter.prefetch(hash, layers),
            |filter, row, hash| {
                match write(filter, Probe::new(hash)) {
                    Ok(verdict) => answers[row] = verdict,
                    Err(cause) => refusal = Some(cause),
                }
                refusal.is_none()
            },
        )
        .run(keys, hash);
        refusal.map_or(Ok(()), |cause| Err(Stopped { done, cause }))
    }

    /// Starts to load a hash's buckets in the newest `layers`.
    #[inline(always)]
    fn prefetch(&self, hash: u64, layers: usize) {
        let probe = Probe::new(hash);
        let newest = self.layers.iter().rev().take(layers);
        for layer in newest.take_while(|layer| layer.slots.len() >= PREFETCHED_BYTES) {
            for start in layer.starts(probe) {
                cpu::prefetch(layer.slots.as_ptr().wrapping_add(start));
            }
        }
    }

    #[inline(always)]
    fn contains(&self, probe: Probe) -> bool {
        let mut found = false;
        for layer in &self.layers {
            found |= layer.find(probe, probe.fingerprint).is_some();
        }
        found
    }

    /// Whether the key tests present. `false` is certain.
    pub fn may_contain(&self, key: impl AsKey) -> bool {
        self.contains(Probe::of(&key))
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        ByHash::new(
            self,
            |filter, hash| filter.prefetch(hash, usize::MAX),
            |filter, row, hash| {
                found[row] = filter.contains(Probe::new(hash));
                true
            },
        )
        .run(keys, hash);
    }

    /// The slots that match the key. A bucket that is both of the key's counts twice.
    pub fn count(&self, key: impl AsKey) -> u64 {
        let probe = Probe::of(&key);
        let slots = self.layers.iter().flat_map(|layer| {
            layer.starts(probe).map(|start| &layer.slots[start..][..layer.bucket_size])
        });
        slots.flatten().filter(|&&slot| slot == probe.fingerprint).count() as u64
    }

    /// Removes one copy of the key, and says whether there was one. Once the removals pass a tenth
    /// of the keys, this compacts the newest layers.
    pub fn remove(&mut self, key: impl AsKey) -> bool {
        let probe = Probe::of(&key);
        if !replace(self.layers.iter_mut().rev(), probe, probe.fingerprint, 0) {
            return false;
        }
        (self.len, self.deletes) = (self.len.saturating_sub(1), self.deletes.saturating_add(1));
        if self.layers.len() > 1 && self.deletes > self.len / 10 {
            while self.layers.len() > 1 && self.drain_layer(self.layers.len() - 1) {}
            self.deletes = 0;
        }
        true
    }

    /// Moves fingerprints into the empty slots of older layers, and frees the newest if emptied.
    pub fn compact(&mut self) {
        (1..self.layers.len()).rev().for_each(|index| _ = self.drain_layer(index));
        self.deletes = 0;
    }

    /// Says whether the layer was emptied.
    fn drain_layer(&mut self, index: usize) -> bool {
        let (older, [layer, newer @ ..]) = self.layers.split_at_mut(index) else { return false };
        let mut emptied = true;
        for (hash, bucket) in (0..).zip(layer.slots.chunks_exact_mut(layer.bucket_size)) {
            for slot in bucket.iter_mut().filter(|slot| **slot != 0) {
                match replace(older.iter_mut(), Probe { hash, fingerprint: *slot }, 0, *slot) {
                    true => *slot = 0,
                    false => emptied = false,
                }
            }
        }
        if emptied && newer.is_empty() {
            self.layers.pop();
        }
        emptied
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        let layers =
            self.layers.iter().map(|layer| Ok(Layer { slots: layer.slots.try_clone()?, ..*layer }));
        Ok(Self { layers: layers.collect::<Result<_>>()?, ..*self })
    }

    /// The copies held: adds less removals.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether no key is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The removals since the last compaction.
    pub fn deletes(&self) -> u64 {
        self.deletes
    }

    /// The number of layers: 1 until the filter grows.
    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    /// The number of buckets in the first layer.
    pub fn first_buckets(&self) -> u64 {
        self.layers[0].buckets()
    }

    /// The settings that the filter was made with.
    pub fn settings(&self) -> CuckooSettings {
        self.settings
    }

    /// The bytes of the filter's tables.
    pub fn memory_bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.slots.bytes()).sum()
    }
}

impl fmt::Debug for CuckooChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CuckooChain")
            .field("settings", &self.settings)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
