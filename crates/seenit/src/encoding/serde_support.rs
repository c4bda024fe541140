//! Serde support: a structure is one byte string, its encoding.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::ByteBuf;

use crate::{Bloom, Cuckoo, Encode, Filter, IntSet, KeySet, Seen, SharedFilter, TopK, Window};

macro_rules! serde_as_encoding {
    ($([$($bounds:tt)*] $type:ty),*) => {$(
        impl<$($bounds)*> Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(&self.to_bytes())
            }
        }

        impl<'de, $($bounds)*> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_bytes(&ByteBuf::deserialize(deserializer)?).map_err(de::Error::custom)
            }
        }
    )*};
}
serde_as_encoding!(
    [] IntSet, [] KeySet, [] Bloom, [] Cuckoo, [] TopK, [T: Seen + Encode] Window<T>, [F: Filter] SharedFilter<F>
);
