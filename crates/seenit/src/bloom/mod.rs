//! Bloom filters, fixed and growing.

mod batch;
mod encode;
mod layer;
pub mod layers;
mod pass;
mod probe;
mod sizing;
mod wide;

use std::hint::cold_path;
use std::{fmt, iter, mem};

use crate::bits::ones;
use crate::cpu::{Cpu, Level};
use crate::filter::hash::Hasher;
use crate::{AsKey, Error, FilterSpec, Memory, Result, collision_rate, union_rate};
use layer::Layer;
use layers::{Census, Outline};
use sizing::Shape;

/// A Bloom filter: any key in a byte or two, at the price of a few false positives.
///
/// The rate asked for holds at every size. A fixed filter refuses new keys once it is full; a
/// growing one adds a layer.
///
/// ```
/// let mut visited = seenit::Bloom::new(1_000_000, 1e-6)?;
/// assert!(visited.insert("https://example.com/")?);
/// assert!(!visited.insert("https://example.com/")?);
/// assert!(!visited.may_contain("https://example.org/"));
/// # Ok::<(), seenit::Error>(())
/// ```
pub struct Bloom {
    /// The layer that takes new keys.
    newest: Layer,
    /// The layers that take no more keys, oldest first.
    older: Vec<Layer>,
    hasher: Hasher,
    cpu: Cpu,
    spec: FilterSpec,
}

impl Bloom {
    /// A fixed filter for `capacity` keys, with false positives at `rate` or less.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::fixed(capacity, rate), &Memory::default())
    }

    /// A filter for any number of keys, with false positives at `rate` or less.
    pub fn growing(rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::growing(rate), &Memory::default())
    }

    /// The fixed filter that holds the most keys at `rate` in at most `bytes`.
    pub fn with_bytes(bytes: u64, rate: f64) -> Result<Self> {
        Self::new(Self::capacity_for(bytes, rate)?, rate)
    }

    /// A filter with every setting given, in the host's memory.
    pub fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self> {
        spec.check()?;
        let shape = Shape::of_layer(&spec, 0, spec.capacity, 0)?;
        Ok(Self::from_layers(spec, Vec::new(), Layer::new(0, shape, spec.capacity, memory)?))
    }

    fn from_layers(spec: FilterSpec, older: Vec<Layer>, newest: Layer) -> Self {
        Self { newest, older, hasher: Hasher::new(spec.seed), cpu: Cpu::best(), spec }
    }

    /// The bytes of the tables that a filter of this `spec` has once it holds `keys` keys.
    /// Over 65,536 layers are an error.
    pub fn bytes_for(spec: FilterSpec, keys: u64) -> Result<u64> {
        spec.check()?;
        if spec.growth == 1 && keys / spec.capacity > 1 << 16 {
            return Err(Error::BadArgument("a growth of 1 would need over 65,536 layers"));
        }
        let (mut capacity, mut held, mut bytes) = (spec.capacity, 0u64, 0u64);
        for index in 0.. {
            bytes = bytes.saturating_add(Shape::of_layer(&spec, index, capacity, held)?.bytes());
            held = held.saturating_add(capacity);
            if held >= keys {
                break;
            }
            capacity = next_capacity(&spec, index + 1, capacity)?;
        }
        Ok(bytes)
    }

    /// The most keys that a fixed filter of at most `bytes` holds at `rate`.
    pub fn capacity_for(bytes: u64, rate: f64) -> Result<u64> {
        let size = |capacity| Self::bytes_for(FilterSpec::fixed(capacity, rate), capacity);
        if size(1)? > bytes {
            return Err(Error::BadArgument("too few bytes for even one key at this rate"));
        }
        let (mut fits, mut too_many) = (1, u64::MAX);
        while too_many - fits > 1 {
            let middle = fits.midpoint(too_many);
            *(if size(middle).is_ok_and(|size| size <= bytes) {
                &mut fits
            } else {
                &mut too_many
            }) = middle;
        }
        Ok(fits)
    }

    /// Adds the key, and says whether it was new. `false` is wrong at the filter's rate.
    ///
    /// Fails, changing nothing, if the key is new and the filter is full or can't grow.
    #[inline(always)]
    pub fn insert(&mut self, key: impl AsKey) -> Result<bool> {
        let hash = self.hasher.rough_hash(&key);
        if let Some(new) = self.newest.quickly_insert(hash) {
            return Ok(new);
        }
        cold_path();
        if self.is_one_call()
            && let newest = &mut self.newest
            && let Some(new) = self.cpu.run(
                #[inline(always)]
                move |cpu| newest.insert(cpu, hash),
            )
        {
            return Ok(new);
        }
        self.insert_hash(hash)
    }

    /// Whether a single key can go straight to the AVX2 code of the only layer.
    #[inline(always)]
    fn is_one_call(&self) -> bool {
        self.cpu.level() == Level::Avx2 && self.older.is_empty()
    }

    #[inline(never)]
    fn insert_hash(&mut self, hash: u64) -> Result<bool> {
        let verdict = self.cpu.run(
            #[inline(always)]
            |cpu| {
                if any_contains(cpu, &self.older, hash) {
                    Some(false)
                } else {
                    self.newest.insert(cpu, hash)
                }
            },
        );
        verdict.map_or_else(|| self.grow().and_then(|()| self.insert_hash(hash)), Ok)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        self.grow_by(next_capacity(&self.spec, self.layers(), self.newest.capacity)?)
    }

    /// Adds a layer for `capacity` keys now, which takes all new keys from here on.
    /// When the usual next layer is refused for its size, a smaller one may still fit.
    pub fn grow_by(&mut self, capacity: u64) -> Result<()> {
        if !self.spec.grows() || capacity == 0 {
            return Err(Error::BadArgument(
                "only a growing filter takes a layer, of at least 1 key",
            ));
        }
        let index = self.layers();
        let shape = Shape::of_layer(&self.spec, index, capacity, self.len())?;
        let layer = Layer::new(index, shape, capacity, self.memory())?;
        self.older.push(mem::replace(&mut self.newest, layer));
        Ok(())
    }

    /// Whether the key tests present. `false` is certain; `true` is wrong at the filter's rate.
    #[inline(always)]
    pub fn may_contain(&self, key: impl AsKey) -> bool {
        let hash = self.hasher.rough_hash(&key);
        if let Some(found) = self.newest.quickly_contains(hash) {
            return found;
        }
        cold_path();
        if !self.is_one_call() {
            return self.contains_hash(hash);
        }
        self.cpu.run(
            #[inline(always)]
            move |cpu| self.newest.contains(cpu, hash),
        )
    }

    #[inline(never)]
    fn contains_hash(&self, hash: u64) -> bool {
        self.cpu.run(
            #[inline(always)]
            move |cpu| self.newest.contains(cpu, hash) | any_contains(cpu, &self.older, hash),
        )
    }

    /// Adds every key of `other`, which must have been made with the same settings.
    ///
    /// Fails, changing nothing, if either has grown or the result would pass the rate.
    /// Afterwards [`len`](Self::len) is an estimate.
    pub fn union_with(&mut self, other: &Bloom) -> Result<()> {
        self.newest.len = self.len_of_union(other)?;
        for (block, other) in self.newest.blocks_mut().iter_mut().zip(other.newest.blocks().iter())
        {
            *block = block.union(other);
        }
        Ok(())
    }

    /// Says why [`union_with`](Self::union_with) would fail, if it would.
    pub fn check_union(&self, other: &Bloom) -> Result<()> {
        self.len_of_union(other).map(drop)
    }

    fn len_of_union(&self, other: &Bloom) -> Result<u64> {
        let (outline, mut union) = (self.outline(), Census::new(&self.newest.plan()));
        outline.check_alike(&other.outline())?;
        let pairs = self.newest.blocks().iter().zip(other.newest.blocks().iter());
        union.count(0, pairs.map(|(ours, theirs)| ours.union(theirs)));
        outline.len_of_union(&[other.len()], &union)
    }

    fn outline(&self) -> Outline {
        Outline { spec: self.spec, layers: self.all_layers().map(Layer::plan).collect() }
    }

    /// Forgets every key, and gives back the layers added by growth.
    pub fn clear(&mut self) {
        if let Some(first) = mem::take(&mut self.older).into_iter().next() {
            self.newest = first;
        }
        bytemuck::fill_zeroes(self.newest.blocks_mut());
        self.newest.len = 0;
    }

    /// A copy in the same memory.
    pub fn try_clone(&self) -> Result<Self> {
        let older = self.older.iter().map(Layer::try_clone).collect::<Result<_>>()?;
        Ok(Self { newest: self.newest.try_clone()?, older, ..*self })
    }

    /// How many inserts were new. It falls short of the distinct keys by the false positives.
    pub fn len(&self) -> u64 {
        self.all_layers().fold(0, |sum, layer| sum.saturating_add(layer.len))
    }

    /// Whether no key has been added.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The distinct keys added, estimated from the bits set. Reads the whole filter.
    pub fn estimated_len(&self) -> u64 {
        self.all_layers().map(|layer| layer.census(usize::MAX).keys()).sum::<f64>().round() as u64
    }

    /// The chance of a false positive now, worked out from the bits set. Reads the whole filter.
    pub fn current_rate(&self) -> f64 {
        self.rate_from(usize::MAX)
    }

    /// [`current_rate`](Self::current_rate) from a sample of each layer, in bounded time. For a
    /// well-filled filter it is within a few percent.
    pub fn sampled_rate(&self) -> f64 {
        self.rate_from(4096)
    }

    fn rate_from(&self, blocks: usize) -> f64 {
        let rates = self.all_layers().map(|layer| layer.census(blocks).rate());
        union_rate(rates.chain([collision_rate(self.len())]))
    }

    /// How many keys fit before the filter is full or grows again.
    pub fn capacity(&self) -> u64 {
        self.older.iter().fold(self.newest.capacity, |sum, layer| sum.saturating_add(layer.len))
    }

    /// The number of layers: 1 until the filter grows.
    pub fn layers(&self) -> usize {
        self.older.len() + 1
    }

    /// The settings that the filter was made with.
    pub fn spec(&self) -> FilterSpec {
        self.spec
    }

    /// The bytes of the filter's tables.
    pub fn memory_bytes(&self) -> usize {
        self.all_layers().map(|layer| layer.blocks().bytes()).sum()
    }

    /// The memory that the filter lives in.
    pub fn memory(&self) -> &Memory {
        self.newest.blocks().memory()
    }

    fn all_layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.older.iter().chain(iter::once(&self.newest))
    }
}

/// Whether any of a filter's older layers holds the hash.
#[inline(always)]
fn any_contains(cpu: Cpu, layers: &[Layer], hash: u64) -> bool {
    // A branch on each first probe would keep their cache misses from overlapping.
    for layers in layers.rchunks(u64::BITS as usize) {
        let mut suspects = 0;
        for layer in layers.iter().rev() {
            suspects = suspects << 1 | u64::from(!layer.view(cpu).visit_one(0..1, hash));
        }
        for layer in ones(suspects).map(|index| &layers[index]) {
            if layer.contains(cpu, hash) {
                return true;
            }
        }
    }
    false
}

/// The capacity of layer `index`, which follows one of `capacity` keys.
fn next_capacity(spec: &FilterSpec, index: usize, capacity: u64) -> Result<u64> {
    match spec.growth_of(index) {
        0 => Err(Error::Full { capacity }),
        growth => Ok(capacity.saturating_mul(growth)),
    }
}

/// Panics if memory is refused; [`Bloom::try_clone`] doesn't.
impl Clone for Bloom {
    fn clone(&self) -> Self {
        self.try_clone().expect("no memory for a copy of the filter")
    }
}

impl fmt::Debug for Bloom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bloom")
            .field("spec", &self.spec)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Encode;

    #[test]
    fn every_instruction_set_gives_the_same_answers_and_bytes() {
        let keys: Vec<u64> = (0..6000).map(|n| n % 5000).collect();
        for rate in [0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 5e-3, 1e-3, 1e-5, 1e-9] {
            for spec in [FilterSpec::fixed(3000, rate), FilterSpec::growing(rate)] {
                let outcome = |cpu| {
                    let mut filter =
                        Bloom { cpu, ..Bloom::from_spec(spec, &Memory::default()).unwrap() };
                    let (mut new, mut found) = (vec![false; keys.len()], vec![false; keys.len()]);
                    let result = filter.insert_many(&keys, &mut new);
                    filter.may_contain_many(&keys, &mut found);
                    (result, new, found, filter.to_bytes())
                };
                assert!(Cpu::all().all(|cpu| outcome(cpu) == outcome(Cpu::PLAIN)), "{spec:?}");
            }
        }
    }
}
