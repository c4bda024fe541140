//! What the two exact sets have in common.

use std::fmt::Display;

/// Unwraps the result of a call whose only failure is a refusal of memory.
#[inline]
#[track_caller]
pub(crate) fn granted<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Feeds a stream of keys to a batch call, with room for its verdicts, until `batch` fails.
pub(crate) fn in_blocks<K, E>(
    keys: impl IntoIterator<Item = K>,
    mut batch: impl FnMut(&[K], &mut [bool]) -> Result<(), E>,
) -> Result<(), E> {
    const BLOCK: usize = 2048;
    let (mut keys, mut block) = (keys.into_iter().fuse(), Vec::new());
    loop {
        block.clear();
        block.extend(keys.by_ref().take(BLOCK));
        if block.is_empty() {
            return Ok(());
        }
        batch(&block, &mut [false; BLOCK][..block.len()])?;
    }
}

/// The methods, traits and operators that follow from a set's own core.
macro_rules! exact_set_basics {
    ($set:ident) => {
        impl $set {
            /// An empty set, which allocates nothing.
            pub fn new() -> Self {
                Self::new_in(&$crate::Memory::default())
            }

            /// An empty set in a host's memory.
            pub fn new_in(memory: &$crate::Memory) -> Self {
                Self::with_seed_in($crate::seed::random(), memory)
            }

            /// Whether the set holds no key.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The keys in either set, in this set's memory.
            ///
            /// # Errors
            ///
            /// If memory runs out.
            pub fn union(&self, other: &Self) -> $crate::Result<Self> {
                let mut union = self.try_clone()?;
                union.add_all(other)?;
                Ok(union)
            }
        }

        impl Default for $set {
            fn default() -> Self {
                Self::new()
            }
        }

        impl Clone for $set {
            fn clone(&self) -> Self {
                $crate::exact::granted(self.try_clone())
            }
        }

        impl PartialEq for $set {
            fn eq(&self, other: &Self) -> bool {
                self.len() == other.len() && self.is_subset(other)
            }
        }

        impl Eq for $set {}

        impl std::fmt::Debug for $set {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                const SHOWN: usize = 100;
                let mut set = f.debug_set();
                set.entries(self.iter().take(SHOWN));
                if self.len() > SHOWN as u64 { set.finish_non_exhaustive() } else { set.finish() }
            }
        }

        impl<K> FromIterator<K> for $set
        where
            Self: Extend<K>,
        {
            fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
                let mut set = Self::new();
                set.extend(keys);
                set
            }
        }

        impl<K, const N: usize> From<[K; N]> for $set
        where
            Self: Extend<K>,
        {
            fn from(keys: [K; N]) -> Self {
                Self::from_iter(keys)
            }
        }

        impl std::ops::BitOrAssign<&$set> for $set {
            fn bitor_assign(&mut self, other: &$set) {
                $crate::exact::granted(self.add_all(other));
            }
        }

        exact_set_basics!(@operator $set, BitOr bitor union);
        exact_set_basics!(@operator $set, BitAnd bitand intersection, BitAndAssign bitand_assign);
        exact_set_basics!(@operator $set, Sub sub difference, SubAssign sub_assign);
    };
    (@operator $set:ident, $op:ident $call:ident $method:ident $(, $assign:ident $assign_call:ident)?) => {
        impl std::ops::$op<&$set> for &$set {
            type Output = $set;

            fn $call(self, other: &$set) -> $set {
                $crate::exact::granted(self.$method(other))
            }
        }

        $(impl std::ops::$assign<&$set> for $set {
            fn $assign_call(&mut self, other: &$set) {
                *self = $crate::exact::granted(self.$method(other));
            }
        })?
    };
}
pub(crate) use exact_set_basics;
