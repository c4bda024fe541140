//! RedisBloom's Bloom filter: a chain of classic ones, each larger and stricter than the last.

use super::suspects::{GROUP, mark};
use crate::filter::batch::check_lengths;
use crate::foreign::{ClassicBloom, Digest, KeyEncoding, Scheme, Shape};
use crate::{AsKey, Error, FilterSpec, Memory, Result, Seen, Stopped, union_rate};

/// The option bits. The other two concern only the sizing of a first layer.
const EXACT_SIZES: u32 = 1;
const WIDE_HASHES: u32 = 4;
const FIXED: u32 = 8;

/// A Bloom filter in RedisBloom's layout. [`Seen`] has its operations on keys.
///
/// Small ones miss their rate, and a key costs a cache miss for each bit. Use
/// [`Bloom`](crate::Bloom) for new filters.
#[derive(Debug)]
pub struct BloomChain {
    /// Oldest first, and never empty.
    pub(super) layers: Vec<Layer>,
    pub(super) options: u32,
    pub(super) expansion: u32,
    pub(super) memory: Memory,
}

#[derive(Debug)]
pub(super) struct Layer {
    pub(super) filter: ClassicBloom,
    pub(super) record: LayerRecord,
}

/// What RedisBloom stores about a layer.
#[derive(Clone, Copy, Debug)]
pub struct LayerRecord {
    pub(super) bytes: u64,
    pub(super) bits: u64,
    /// The adds that were new.
    pub(super) len: u64,
    pub(super) rate: f64,
    pub(super) bits_per_key: f64,
    pub(super) hashes: u32,
    pub(super) capacity: u64,
    /// Unless it is 0, only the first 2 to this power of the bits are used.
    pub(super) exponent: u8,
}

pub(super) fn scheme(options: u32) -> Scheme {
    if options & WIDE_HASHES == 0 { Scheme::RedisBloom32 } else { Scheme::RedisBloom }
}

impl Layer {
    pub(super) fn zeroed(shape: Shape, record: LayerRecord, memory: &Memory) -> Result<Self> {
        Ok(Self { filter: ClassicBloom::with_shape(shape, KeyEncoding::Raw, memory)?, record })
    }

    pub(super) fn table(&self) -> &[u8] {
        &self.filter.as_bytes()[..self.record.bytes as usize]
    }

    fn room(&self) -> u64 {
        self.record.capacity.saturating_sub(self.record.len)
    }

    #[inline(always)]
    fn insert(&mut self, key: Digest) -> bool {
        let new = self.filter.insert_digest(key);
        self.record.len += u64::from(new);
        new
    }
}

impl BloomChain {
    /// The filter that `BF.RESERVE` makes. It has no seed.
    pub fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self> {
        spec.check()?;
        // RedisBloom leaves its default expansion in a filter that has no use for one.
        let (fixed, expansion, rate) = match spec.growth {
            0 => (FIXED, 2, spec.rate),
            growth => (0, growth, spec.rate / 2.0),
        };
        let options = EXACT_SIZES | WIDE_HASHES | fixed;
        let mut chain = Self { layers: Vec::new(), options, expansion, memory: memory.clone() };
        chain.push_layer(spec.capacity, rate).map(|()| chain)
    }

    fn push_layer(&mut self, capacity: u64, rate: f64) -> Result<()> {
        let shape = Shape::for_capacity(scheme(self.options), capacity, rate)?;
        let record = LayerRecord {
            bytes: shape.bits() / 8,
            bits: shape.bits(),
            len: 0,
            rate,
            // The C library's logarithm, as RedisBloom's is. `libm`'s can differ in the last bit.
            bits_per_key: -rate.ln() / 0.480_453_013_918_201,
            hashes: shape.hashes(),
            capacity,
            exponent: 0,
        };
        self.layers.push(Layer::zeroed(shape, record, &self.memory)?);
        Ok(())
    }

    #[inline(always)]
    fn digest(&self, key: &impl AsKey) -> Digest {
        key.with_key(|key| key.with_text(|text| scheme(self.options).digest(text)))
    }

    #[inline(always)]
    fn digests<K: AsKey>(&self, keys: &[K], digests: &mut [Digest; GROUP]) {
        digests.iter_mut().zip(keys).for_each(|(digest, key)| *digest = self.digest(key));
    }

    fn split(&mut self) -> (&mut Layer, &mut [Layer]) {
        self.layers.split_last_mut().expect("there is always a layer")
    }

    fn insert_digest(&mut self, key: Digest) -> Result<bool> {
        let (growth, (newest, older)) = (self.spec().growth, self.split());
        newest.filter.prefetch(key, usize::MAX);
        if any_contains(older, key) {
            return Ok(false);
        }
        if newest.room() == 0 {
            let LayerRecord { capacity, rate, .. } = newest.record;
            if newest.filter.may_contain_digest(key) {
                return Ok(false);
            } else if growth == 0 {
                return Err(Error::Full { capacity });
            }
            self.push_layer(capacity.saturating_mul(growth.into()), rate / 2.0)?;
        }
        Ok(self.split().0.insert(key))
    }

    fn insert_group(&mut self, keys: &[Digest], new: &mut [bool]) -> Result<(), Stopped> {
        let (newest, older) = self.split();
        if newest.room() < keys.len() as u64 {
            for (done, (&key, new)) in keys.iter().zip(new).enumerate() {
                *new = self.insert_digest(key).map_err(|cause| Stopped { done, cause })?;
            }
            return Ok(());
        }
        let found = &mut [false; GROUP][..keys.len()];
        mark(older, keys, found);
        for (&key, _) in keys.iter().zip(&*found).filter(|(_, found)| !**found) {
            newest.filter.prefetch(key, usize::MAX);
        }
        for ((&key, found), new) in keys.iter().zip(found).zip(new) {
            *new = !*found && newest.insert(key);
        }
        Ok(())
    }

    /// Adds every key of `other`, which must have been reserved alike.
    ///
    /// Fails, changing nothing, if either has grown or the result would be over its capacity.
    /// Afterwards [`len`](Seen::len) is an estimate.
    pub fn union_with(&mut self, other: &Self) -> Result<()> {
        let ([ours], [theirs]) = (&mut self.layers[..], &other.layers[..]) else {
            return Err(Error::Incompatible("one has grown; make both with enough capacity"));
        };
        let (shape, ones) = (ours.filter.shape(), ours.filter.ones_of_union(&theirs.filter)?);
        let [a, b] = [ours.record.len, theirs.record.len];
        let len = shape.estimated_len(ones).clamp(a.max(b), a.saturating_add(b));
        if len > ours.record.capacity {
            return Err(Error::PastRate {
                would_be: shape.rate_at(ones),
                allowed: ours.record.rate,
            });
        }
        ours.record.len = len;
        ours.filter.union_with(&theirs.filter)
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        let layers = self
            .layers
            .iter()
            .map(|layer| Ok(Layer { filter: layer.filter.try_clone()?, ..*layer }));
        Ok(Self { layers: layers.collect::<Result<_>>()?, memory: self.memory.clone(), ..*self })
    }

    /// The settings that the filter was reserved with.
    pub fn spec(&self) -> FilterSpec {
        let LayerRecord { capacity, rate, .. } = self.layers[0].record;
        match self.options & FIXED != 0 || self.expansion == 0 {
            true => FilterSpec::fixed(capacity, rate),
            false => {
                FilterSpec { growth: self.expansion, ..FilterSpec::fixed(capacity, 2.0 * rate) }
            }
        }
    }

    /// The chance of a false positive now, if the hashes were ideal.
    pub fn current_rate(&self) -> f64 {
        union_rate(self.layers.iter().map(|layer| layer.filter.current_rate()))
    }

    /// How many keys fit before the filter is full or grows again.
    pub fn capacity(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.record.capacity))
    }

    /// The number of layers: 1 until the filter grows.
    pub fn layers(&self) -> usize {
        self.layers.len()
    }
}

#[inline(always)]
fn any_contains(layers: &[Layer], key: Digest) -> bool {
    layers.iter().for_each(|layer| layer.filter.prefetch(key, 2));
    layers.iter().rev().any(|layer| layer.filter.may_contain_digest(key))
}

impl Seen for BloomChain {
    fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
        self.insert_digest(self.digest(&key))
    }

    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        let digests = &mut [Digest::default(); GROUP];
        for (lap, (keys, new)) in keys.chunks(GROUP).zip(new.chunks_mut(GROUP)).enumerate() {
            self.digests(keys, digests);
            self.insert_group(&digests[..keys.len()], new)
                .map_err(|stop| stop.after(lap * GROUP))?;
        }
        Ok(())
    }

    fn may_contain(&self, key: impl AsKey) -> bool {
        any_contains(&self.layers, self.digest(&key))
    }

    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        found.fill(false);
        let digests = &mut [Digest::default(); GROUP];
        for (keys, found) in keys.chunks(GROUP).zip(found.chunks_mut(GROUP)) {
            self.digests(keys, digests);
            mark(&self.layers, &digests[..keys.len()], found);
        }
    }

    fn len(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.record.len))
    }

    fn memory_bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.filter.memory_bytes()).sum()
    }

    fn clear(&mut self) {
        self.layers.truncate(1);
        let first = &mut self.layers[0];
        first.filter.bytes.fill(0);
        (first.filter.ones, first.record.len) = (0, 0);
    }

    fn empty_like(&self) -> Result<Self> {
        let Layer { filter, record } = &self.layers[0];
        let first = Layer::zeroed(filter.shape(), LayerRecord { len: 0, ..*record }, &self.memory)?;
        Ok(Self { layers: vec![first], memory: self.memory.clone(), ..*self })
    }
}
