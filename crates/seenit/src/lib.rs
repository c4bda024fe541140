//! Answers "have I seen this key before?" for billions of keys in little memory.

pub mod bitmap;
pub mod cpu;
mod error;
mod exact;
mod int_set;
mod key;
mod key_set;
mod line;
pub mod memory;
mod rules;
mod seed;

pub use bitmap::Bitmap;
pub use error::{Error, Result, Stopped};
pub use int_set::{IntIter, IntSet};
pub use key::{AsKey, Key};
pub use key_set::{Hand, KeyIter, KeySet, Splitter};
pub use memory::Memory;
pub use rules::{KeyRules, append_key_part, compound_key};
