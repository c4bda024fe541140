//! Answers "have I seen this key before?" for billions of keys in little memory.
//!
//! ```
//! let mut seen = seenit::KeySet::new();
//! assert!(seen.insert("https://example.com/")); // new
//! assert!(!seen.insert("https://example.com/")); // seen before
//! ```
//!
//! | For | Use |
//! | --- | --- |
//! | Exact answers | [`KeySet`], [`IntSet`], [`Bitmap`] |
//! | Less memory, at a promised rate of false positives | [`Bloom`], or [`Cuckoo`] to remove keys |
//! | Forgetting after a time | [`Window`] |
//! | Several threads | [`SharedSet`], [`SharedFilter`] |
//! | The most frequent keys | [`Counter`], [`TopK`] |
//! | Sparing a database | [`Guard`] |
//! | Storing a set or a filter | [`Encode`] |
//! | Other tools' filters | [`foreign`] |
//!
//! On a large set, the `_many` calls are several times faster than a loop. Items that are hidden
//! from this reference serve seenit's other crates, and may change in any version.

pub mod bitmap;
#[doc(hidden)]
pub mod bits;
mod bloom;
mod counter;
#[doc(hidden)]
pub mod cpu;
mod cuckoo;
mod decimal;
pub mod encoding;
mod error;
mod exact;
mod filter;
pub mod foreign;
mod guard;
mod int_set;
mod key;
mod key_batch;
mod key_set;
mod line;
pub mod memory;
pub mod plan;
mod rules;
mod seed;
mod seen;
mod shared;
#[doc(hidden)]
pub mod sort;
mod top_k;
mod window;

pub use bitmap::Bitmap;
pub use bloom::Bloom;
#[doc(hidden)]
pub use bloom::layers;
pub use counter::Counter;
pub use cuckoo::Cuckoo;
pub use encoding::Encode;
pub use error::{Error, Result, Stopped};
pub use filter::FilterSpec;
#[doc(hidden)]
pub use filter::{collision_rate, hash::mix, union_rate};
pub use guard::{Guard, GuardStats, Rebuild, Rebuilding};
pub use int_set::{IntIter, IntSet};
pub use key::{AsKey, Key};
pub use key_batch::KeyBatch;
#[doc(hidden)]
pub use key_batch::KeyRows;
#[doc(hidden)]
pub use key_set::{Hand, Splitter};
pub use key_set::{KeyIter, KeySet};
pub use memory::Memory;
#[doc(hidden)]
pub use rules::{BYTE_ORDER_MARK, without_mark};
pub use rules::{KeyRules, append_key_part, compound_key};
pub use seen::{Filter, Seen};
pub use shared::{Refused, SharedFilter, SharedSet};
pub use top_k::{TopK, TopKSpec};
pub use window::Window;
