//! Bloom filters, fixed and growing.

mod batch;
mod encode;
mod layer;
pub mod layers;
mod probe;
mod sizing;

use std::{fmt, iter, mem};

use crate::cpu::Cpu;
use crate::filter::hash::Hasher;
use crate::{AsKey, Error, FilterSpec, Memory, Result, collision_rate, union_rate};
use layer::{Layer, Shortcut, cells};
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
    shortcut: Shortcut,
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
        let cpu = Cpu::best();
        let shortcut = Shortcut::new(cpu, &older, &newest);
        Self { newest, older, hasher: Hasher::new(spec.seed), cpu, shortcut, spec }
    }

    /// The bytes of the tables that a filter of this `spec` has once it holds `keys` keys.
    pub fn bytes_for(spec: FilterSpec, keys: u64) -> Result<u64> {
        spec.check()?;
        let (mut capacity, mut held, mut bytes) = (spec.capacity, 0u64, 0u64);
        for index in 0.. {
            bytes = bytes.saturating_add(Shape::of_layer(&spec, index, capacity, held)?.bytes());
            held = held.saturating_add(capacity);
            if held >= keys {
                break;
            }
            capacity = next_capacity(&spec, capacity)?;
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
        let Layer { blocks, stencil, len, capacity, .. } = &mut self.newest;
        let before = *len;
        if before < *capacity
            && let Some(new) = self.shortcut.visit(cells(blocks), stencil, hash)
        {
            *len = before + u64::from(new);
            return Ok(new);
        }
        self.insert_hash(hash)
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
        self.grow_by(next_capacity(&self.spec, self.newest.capacity)?)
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
        self.shortcut = Shortcut::None;
        Ok(())
    }

    /// Whether the key tests present. `false` is certain; `true` is wrong at the filter's rate.
    #[inline(always)]
    pub fn may_contain(&self, key: impl AsKey) -> bool {
        let hash = self.hasher.rough_hash(&key);
        match self.shortcut.visit(&self.newest.blocks, self.newest.stencil, hash) {
            Some(clear) => !clear,
            None => self.contains_hash(hash),
        }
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
        for (block, other) in self.newest.blocks.iter_mut().zip(other.newest.blocks.iter()) {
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
        let pairs = self.newest.blocks.iter().zip(other.newest.blocks.iter());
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
            self.shortcut = Shortcut::new(self.cpu, &[], &self.newest);
        }
        bytemuck::fill_zeroes(&mut self.newest.blocks);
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
        self.all_layers().map(|layer| layer.blocks.bytes()).sum()
    }

    /// The memory that the filter lives in.
    pub fn memory(&self) -> &Memory {
        self.newest.blocks.memory()
    }

    fn all_layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.older.iter().chain(iter::once(&self.newest))
    }
}

/// Asks every layer, so that their cache misses overlap.
#[inline(always)]
fn any_contains(cpu: Cpu, layers: &[Layer], hash: u64) -> bool {
    let mut found = false;
    for layer in layers {
        found |= layer.contains(cpu, hash);
    }
    found
}

fn next_capacity(spec: &FilterSpec, capacity: u64) -> Result<u64> {
    match spec.growth {
        0 => Err(Error::Full { capacity }),
        growth => Ok(capacity.saturating_mul(growth.into())),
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
                    let mut filter = Bloom {
                        cpu,
                        shortcut: Shortcut::None,
                        ..Bloom::from_spec(spec, &Memory::default()).unwrap()
                    };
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
