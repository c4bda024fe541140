//! What each structure would cost for a workload, before any of it is run.
//!
//! Filters are sized by the code that builds them. Exact sets adapt to their keys, so a small real
//! one is filled with keys of the same kind, and its size is scaled up.
//!
//! ```
//! use seenit::plan::{Structure, Workload};
//!
//! let ids = Workload { max_key: Some(u32::MAX.into()), memory: Some(1 << 30), ..Workload::new(4_000_000_000) };
//! let best = ids.plan()?.best().cloned().unwrap();
//! assert_eq!((best.structure, best.bytes, best.rate), (Structure::Bitmap, 512 << 20, 0.0));
//! # Ok::<(), seenit::Error>(())
//! ```

use std::fmt;

use crate::exact::in_blocks;
use crate::filter::hash::{mix, reduce};
use crate::{Bloom, Cuckoo, Error, FilterSpec, IntSet, KeySet, Memory, Result};

/// The facts about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    /// The number of distinct keys.
    pub keys: u64,
    /// If the keys are integers, the largest. They are taken to be spread evenly from 0.
    pub max_key: Option<u64>,
    /// If the keys are text, their mean length in bytes.
    pub key_bytes: u64,
    /// The bytes that the structure may have.
    pub memory: Option<u64>,
    /// The false-positive rate that is acceptable. Without it, filters are planned at the lowest
    /// rate that fits `memory`, or at 1% if there is no limit or none fits.
    pub rate: Option<f64>,
    /// The keys that a growing filter has room for at first.
    pub first_capacity: u64,
    /// Its [`FilterSpec::growth`].
    pub growth: u32,
}

/// A way to hold the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// An exact set of dense integers, which holds one bit for each number.
    Bitmap,
    /// An exact set of sparse integers.
    IntTable,
    /// An exact set of text keys.
    TextSet,
    /// A Bloom filter made with the number of keys as its capacity.
    FixedBloom,
    /// A Bloom filter that starts small and grows.
    GrowingBloom,
    /// A cuckoo filter made with the number of keys as its capacity.
    Cuckoo,
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Structure::Bitmap => "exact set, as a bitmap",
            Structure::IntTable => "exact set of integers",
            Structure::TextSet => "exact set of text",
            Structure::FixedBloom => "fixed Bloom filter",
            Structure::GrowingBloom => "growing Bloom filter",
            Structure::Cuckoo => "cuckoo filter",
        })
    }
}

/// One structure's cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// Which structure.
    pub structure: Structure,
    /// Its size once it holds all the keys. For an exact set this is an estimate, good to about a third.
    pub bytes: u64,
    /// Its false-positive rate at most: 0 for an exact set.
    pub rate: f64,
    /// Whether it is within the workload's memory.
    pub fits: bool,
}

/// The costs of the structures that can do a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The exact set, and then the filters that can keep the rate.
    pub choices: Vec<Choice>,
    approximate: bool,
}

impl Plan {
    /// The one to use, if any fits. That is the exact set, unless it doesn't fit, or a rate was
    /// given and a Bloom filter is smaller. A cuckoo filter is for those who must remove keys.
    pub fn best(&self) -> Option<&Choice> {
        let choices = self.choices.iter();
        let mut fitting =
            choices.filter(|choice| choice.fits && choice.structure != Structure::Cuckoo);
        if self.approximate { fitting.min_by_key(|choice| choice.bytes) } else { fitting.next() }
    }
}

/// The most keys in the model of an exact set.
const MODEL_KEYS: u64 = 1 << 19;

impl Workload {
    /// So many distinct keys of 64 bytes, such as URLs, with no limit on memory.
    pub fn new(keys: u64) -> Self {
        let FilterSpec { capacity: first_capacity, growth, .. } = FilterSpec::growing(0.01);
        Self {
            keys,
            max_key: None,
            key_bytes: 64,
            memory: None,
            rate: None,
            first_capacity,
            growth,
        }
    }

    /// Works out each structure's cost. It takes a few hundredths of a second.
    pub fn plan(&self) -> Result<Plan> {
        if self.keys == 0 {
            return Err(Error::BadArgument("a plan needs at least 1 key"));
        }
        if self.max_key.is_some_and(|max_key| max_key < self.keys - 1) {
            return Err(Error::BadArgument(
                "there aren't that many integers up to the largest key",
            ));
        }
        let choice = |structure, bytes, rate| Choice {
            structure,
            bytes,
            rate,
            fits: self.memory.is_none_or(|memory| bytes <= memory),
        };
        let (structure, bytes) = self.exact()?;
        let mut choices = vec![choice(structure, bytes, 0.0)];

        let rate = self.rate.or_else(|| self.lowest_rate(self.memory?)).unwrap_or(0.01);
        let fixed = FilterSpec::fixed(self.keys, rate);
        let growing =
            FilterSpec { growth: self.growth, ..FilterSpec::fixed(self.first_capacity, rate) };
        fixed.check().and(growing.check())?;
        let filters = [
            (Structure::FixedBloom, Bloom::bytes_for(fixed, self.keys)),
            (Structure::GrowingBloom, Bloom::bytes_for(growing, self.keys)),
            (Structure::Cuckoo, Cuckoo::bytes_for(fixed, self.keys)),
        ];
        choices.extend(
            filters
                .into_iter()
                .filter_map(|(structure, bytes)| Some(choice(structure, bytes.ok()?, rate))),
        );
        Ok(Plan { choices, approximate: self.rate.is_some() })
    }

    /// The lowest rate of two digits, from 1e-9 to 0.1, at which a fixed Bloom filter fits.
    fn lowest_rate(&self, memory: u64) -> Option<f64> {
        let rates = (2..=10).rev().flat_map(|zeros| {
            (10..100).map(move |digits| f64::from(digits) / 10u64.pow(zeros) as f64)
        });
        let rates: Vec<f64> = rates.take_while(|&rate| rate <= 0.1).collect();
        let size = |rate| Bloom::bytes_for(FilterSpec::fixed(self.keys, rate), self.keys);
        let too_large =
            rates.partition_point(|&rate| !size(rate).is_ok_and(|bytes| bytes <= memory));
        rates.get(too_large).copied()
    }

    fn exact(&self) -> Result<(Structure, u64)> {
        // Tables grow by doubling, so a model with a power of two fewer keys is about as full.
        let scale = self.keys.div_ceil(MODEL_KEYS).next_power_of_two();
        let (keys, memory) = (self.keys / scale, Memory::default());
        let Some(max_key) = self.max_key else {
            // Every further byte of a key costs just that byte.
            let len = self.key_bytes.clamp(4, 24);
            let mut model = KeySet::with_seed_in(0, &memory);
            let texts = (0..keys as u32)
                .map(|n| [&(!n).to_be_bytes(), &[0; 20][..len as usize - 4]].concat());
            in_blocks(texts, |keys, new| model.try_insert_many(keys, new))?;
            let longer = self.key_bytes.saturating_sub(len).saturating_mul(self.keys);
            return Ok((
                Structure::TextSet,
                (model.memory_bytes() as u64).saturating_mul(scale).saturating_add(longer),
            ));
        };
        // One key in each stretch, in scattered order, makes the model as dense as the real set.
        let stretch = (max_key / self.keys).max(1);
        let mut numbers: Vec<u64> =
            (0..keys).map(|n| n * stretch + reduce(mix(n), stretch as usize) as u64).collect();
        numbers.sort_unstable_by_key(|&number| mix(number));
        let mut model = IntSet::with_seed_in(0, &memory);
        in_blocks(numbers, |keys, new| model.try_insert_many(keys, new))?;
        let (table, bitmap) =
            ((model.memory_bytes() as u64).saturating_mul(scale), max_key / 8 + 1);
        // A model within a few percent of the bitmap's size, or over it, has become one.
        let dense = max_key / self.keys < 16 || bitmap <= table.saturating_add(table / 16);
        Ok(if dense { (Structure::Bitmap, bitmap) } else { (Structure::IntTable, table) })
    }
}
