//! What the approximate structures share: their settings, hashing and batch loop.

pub(crate) mod batch;
pub(crate) mod hash;
mod rate;
mod spec;
pub(crate) mod word_map;

pub use rate::{collision_rate, union_rate};
pub use spec::FilterSpec;
