//! A Bloom or cuckoo filter, in our layout or in the one that it had under RedisBloom.

use seenit::foreign::redisbloom::{BloomChain, CuckooChain};
use seenit::{AsKey, Bloom, Encode, Error, FilterSpec, Result, Seen, Stopped};

use super::described::{CuckooFilter, CuckooNotes};
use super::stored::each_chunk;
use crate::server::Arg;

pub enum AnyBloom {
    Own(Bloom),
    Imported(BloomChain),
}

/// Evaluates `$body` with the filter of either layout. `$inner` leads from ours to its filter.
macro_rules! either {
    ($value:expr, $filter:ident $(.$inner:ident)? => $body:expr) => {
        match $value {
            Self::Own($filter) => {
                $(let CuckooFilter { $inner: $filter, .. } = $filter;)?
                $body
            }
            Self::Imported($filter) => $body,
        }
    };
}

impl AnyBloom {
    pub fn spec(&self) -> FilterSpec {
        either!(self, filter => filter.spec())
    }

    /// It never reads the whole of a large filter, which would stall the server.
    pub fn current_rate(&self) -> f64 {
        match self {
            Self::Own(filter) => filter.sampled_rate(),
            Self::Imported(filter) => filter.current_rate(),
        }
    }

    pub fn capacity(&self) -> u64 {
        either!(self, filter => filter.capacity())
    }

    pub fn layers(&self) -> usize {
        either!(self, filter => filter.layers())
    }

    pub fn try_clone(&self) -> Result<Self> {
        match self {
            Self::Own(filter) => filter.try_clone().map(Self::Own),
            Self::Imported(filter) => filter.try_clone().map(Self::Imported),
        }
    }

    /// A failure may leave `self` changed.
    pub fn union_with(&mut self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Own(ours), Self::Own(theirs)) => ours.union_with(theirs),
            (Self::Imported(ours), Self::Imported(theirs)) => ours.union_with(theirs),
            _ => Err(Error::Incompatible("only one of them came from RedisBloom")),
        }
    }

    pub(super) fn save(&self, take: impl FnMut(&[u8])) {
        either!(self, filter => each_chunk(filter, take))
    }

    pub(super) fn write_chunk(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        either!(self, filter => filter.write_chunk(cursor, out))
    }
}

impl Seen for AnyBloom {
    #[inline(always)]
    fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
        either!(self, filter => filter.try_insert(key))
    }

    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        either!(self, filter => filter.try_insert_many(keys, new))
    }

    #[inline(always)]
    fn may_contain(&self, key: impl AsKey) -> bool {
        either!(self, filter => filter.may_contain(key))
    }

    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        either!(self, filter => filter.may_contain_many(keys, found))
    }

    fn len(&self) -> u64 {
        either!(self, filter => filter.len())
    }

    fn memory_bytes(&self) -> usize {
        either!(self, filter => filter.memory_bytes())
    }

    fn clear(&mut self) {
        either!(self, filter => filter.clear())
    }

    fn empty_like(&self) -> Result<Self> {
        match self {
            Self::Own(filter) => filter.empty_like().map(Self::Own),
            Self::Imported(filter) => filter.empty_like().map(Self::Imported),
        }
    }
}

pub enum AnyCuckoo {
    Own(CuckooFilter),
    Imported(CuckooChain),
}

impl AnyCuckoo {
    pub fn add(&mut self, item: &Arg) -> Result<()> {
        either!(self, filter.inner => filter.add(item))
    }

    pub fn insert(&mut self, item: &Arg) -> Result<bool> {
        either!(self, filter.inner => filter.insert(item))
    }

    pub fn add_many(&mut self, items: &[Arg]) -> Result<(), Stopped> {
        either!(self, filter.inner => filter.add_many(items))
    }

    pub fn insert_many(&mut self, items: &[Arg], new: &mut [bool]) -> Result<(), Stopped> {
        either!(self, filter.inner => filter.insert_many(items, new))
    }

    pub fn may_contain(&self, item: &Arg) -> bool {
        either!(self, filter.inner => filter.may_contain(item))
    }

    pub fn may_contain_many(&self, items: &[Arg], found: &mut [bool]) {
        either!(self, filter.inner => filter.may_contain_many(items, found))
    }

    pub fn count(&self, item: &Arg) -> u64 {
        either!(self, filter.inner => filter.count(item))
    }

    pub fn remove(&mut self, item: &Arg) -> bool {
        match self {
            Self::Own(CuckooFilter { inner, notes }) => {
                let removed = inner.remove(item);
                notes.deletes = notes.deletes.saturating_add(removed.into());
                removed
            }
            Self::Imported(filter) => filter.remove(item),
        }
    }

    pub fn compact(&mut self) {
        match self {
            Self::Own(CuckooFilter { inner, notes }) => {
                inner.shrink_to_fit();
                notes.deletes = 0;
            }
            Self::Imported(filter) => filter.compact(),
        }
    }

    pub fn len(&self) -> u64 {
        either!(self, filter.inner => filter.len())
    }

    pub fn layers(&self) -> usize {
        either!(self, filter.inner => filter.layers())
    }

    pub fn first_buckets(&self) -> u64 {
        either!(self, filter.inner => filter.first_buckets())
    }

    pub fn notes(&self) -> CuckooNotes {
        match self {
            Self::Own(filter) => filter.notes,
            Self::Imported(filter) => {
                let [bucket_size, max_iterations, expansion] = filter.settings().numbers();
                CuckooNotes { bucket_size, max_iterations, expansion, deletes: filter.deletes() }
            }
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        either!(self, filter.inner => filter.memory_bytes())
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Own(filter) => {
                Self::Own(CuckooFilter { inner: filter.inner.try_clone()?, ..*filter })
            }
            Self::Imported(filter) => Self::Imported(filter.try_clone()?),
        })
    }

    pub(super) fn save(&self, take: impl FnMut(&[u8])) {
        either!(self, filter => each_chunk(filter, take))
    }

    pub(super) fn write_chunk(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        either!(self, filter => filter.write_chunk(cursor, out))
    }
}
