//! RedisBloom's values, for a server that takes over from it.
//!
//! A [`BloomChain`] or a [`CuckooChain`] keeps RedisBloom's layout: it gives the same answers, and
//! the same calls leave the same bytes. Both are read and written as RedisBloom's `SCANDUMP` pieces
//! ([`Dump`]) and as its RDB values ([`Rdb`]). A top-k list is converted: see [`read_top_k`].

mod bloom;
mod cuckoo;
mod dump;
mod rdb;
mod stored;
mod suspects;
mod top_k;

pub use bloom::BloomChain;
pub use cuckoo::{CuckooChain, CuckooSettings};
pub use dump::{BadPiece, Dump};
pub use rdb::{Rdb, RdbReader, RdbValue};
pub use top_k::{ConvertedTopK, InheritedCounts, read_top_k};
