//! Answers "have I seen this key before?" for billions of keys in little memory.

pub mod bitmap;
mod bloom;
pub mod cpu;
mod cuckoo;
pub mod encoding;
mod error;
mod exact;
mod filter;
mod int_set;
mod key;
mod key_set;
mod line;
pub mod memory;
mod rules;
mod seed;
mod seen;
mod top_k;

pub use bitmap::Bitmap;
pub use bloom::Bloom;
pub use cuckoo::Cuckoo;
pub use encoding::Encode;
pub use error::{Error, Result, Stopped};
pub use filter::FilterSpec;
pub use int_set::{IntIter, IntSet};
pub use key::{AsKey, Key};
pub use key_set::{Hand, KeyIter, KeySet, Splitter};
pub use memory::Memory;
pub use rules::{KeyRules, append_key_part, compound_key};
pub use seen::Seen;
pub use top_k::{TopK, TopKSpec};
