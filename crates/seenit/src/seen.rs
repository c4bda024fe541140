//! The operations that exact sets and filters have in common.

use crate::filter::batch::check_lengths;
use crate::{
    AsKey, Bloom, Cuckoo, Encode, Error, FilterSpec, IntSet, Key, KeySet, Memory, Result, Stopped,
};

/// A set or a filter: something that can say whether it has seen a key.
///
/// None has false negatives. A filter may take a new key for a seen one, at its stated rate.
pub trait Seen: Sized {
    /// Adds the key unless it tests present, and says whether it was new.
    fn try_insert(&mut self, key: impl AsKey) -> Result<bool>;

    /// [`try_insert`](Self::try_insert) on each key in order, with the verdicts in `new`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped>;

    /// Whether the key tests present. `false` is always certain; so is `true` from an exact set.
    fn may_contain(&self, key: impl AsKey) -> bool;

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]);

    /// The number of keys held.
    fn len(&self) -> u64;

    /// Whether no key is held.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of memory in use.
    fn memory_bytes(&self) -> usize;

    /// Forgets every key.
    fn clear(&mut self);

    /// An empty structure with the same settings, in the same memory.
    fn empty_like(&self) -> Result<Self>;
}

/// A structure that is made from a [`FilterSpec`]: [`Bloom`] or [`Cuckoo`].
pub trait Filter: Seen + Encode {
    /// An empty filter with these settings, in the host's memory.
    fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self>;

    /// The settings that the filter was made with.
    fn spec(&self) -> FilterSpec;

    /// The chance of a false positive now.
    fn current_rate(&self) -> f64;
}

macro_rules! filters {
    ($($filter:ty),*) => {$(
        impl Filter for $filter {
            fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self> {
                Self::from_spec(spec, memory)
            }

            fn spec(&self) -> FilterSpec {
                self.spec()
            }

            fn current_rate(&self) -> f64 {
                self.current_rate()
            }
        }
    )*};
}
filters!(Bloom, Cuckoo);

/// Implements the methods that every type has under the same name.
macro_rules! same_basics {
    () => {
        fn len(&self) -> u64 {
            self.len()
        }

        fn memory_bytes(&self) -> usize {
            self.memory_bytes()
        }

        fn clear(&mut self) {
            self.clear()
        }
    };
}

/// Implements the trait from a type's own methods: two that insert, two that query.
macro_rules! seen_by {
    ($type:ty: $insert:ident, $insert_many:ident, $query:ident, $query_many:ident, $empty:expr) => {
        impl Seen for $type {
            same_basics!();

            #[inline(always)]
            fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
                self.$insert(key)
            }

            fn try_insert_many<K: AsKey>(
                &mut self,
                keys: &[K],
                new: &mut [bool],
            ) -> Result<(), Stopped> {
                self.$insert_many(keys, new)
            }

            #[inline(always)]
            fn may_contain(&self, key: impl AsKey) -> bool {
                self.$query(key)
            }

            fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
                self.$query_many(keys, found)
            }

            fn empty_like(&self) -> Result<Self> {
                $empty(self)
            }
        }
    };
}

seen_by!(Bloom: insert, insert_many, may_contain, may_contain_many,
    |like: &Bloom| Bloom::from_spec(like.spec(), like.memory()));
seen_by!(Cuckoo: insert, insert_many, may_contain, may_contain_many,
    |like: &Cuckoo| Cuckoo::from_spec(like.spec(), like.memory()));
seen_by!(KeySet: try_insert, try_insert_many, contains, contains_many,
    |like: &KeySet| Ok(KeySet::with_seed_in(like.seed(), like.ints().memory())));

const NOT_AN_INTEGER: Error =
    Error::BadArgument("an IntSet holds only plain decimals; use a KeySet");
const BLOCK: usize = 2048;

fn integer(key: &impl AsKey) -> Option<u64> {
    key.with_key(|key| if let Key::Int(number) = key { Some(number) } else { None })
}

/// A key that is not a plain decimal is absent, and inserting it is an error.
impl Seen for IntSet {
    same_basics!();

    fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
        self.try_insert(integer(&key).ok_or(NOT_AN_INTEGER)?)
    }

    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        check_lengths(keys, new);
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            let numbers: Vec<u64> = keys.iter().map_while(integer).collect();
            let (earlier, done) = (block * BLOCK, numbers.len());
            self.try_insert_many(&numbers, &mut new[..done]).map_err(|stop| stop.after(earlier))?;
            if done < keys.len() {
                return Err(Stopped { done, cause: NOT_AN_INTEGER }.after(earlier));
            }
        }
        Ok(())
    }

    fn may_contain(&self, key: impl AsKey) -> bool {
        integer(&key).is_some_and(|number| self.contains(number))
    }

    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            let numbers: Vec<u64> = keys.iter().map(|key| integer(key).unwrap_or(0)).collect();
            self.contains_many(&numbers, found);
            found.iter_mut().zip(keys).for_each(|(found, key)| *found &= integer(key).is_some());
        }
    }

    fn empty_like(&self) -> Result<Self> {
        Ok(self.emptied())
    }
}
