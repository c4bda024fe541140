//! What the approximate structures share: their settings, rates, hashing and batch loops.

pub(crate) mod batch;
pub(crate) mod hash;
mod rate;
pub(crate) mod sieve;
mod spec;
pub(crate) mod word_map;

pub use rate::{collision_rate, union_rate};
pub use spec::FilterSpec;
