//! Secret seeds for the exact sets, so that chosen keys can't crowd one bucket.

use std::hash::{BuildHasher, RandomState};

/// A seed that no one outside the process can predict.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// The `index`th of a stream of unrelated numbers that `seed` stands for.
pub(crate) fn derive(seed: u64, index: u64) -> u64 {
    rapidhash::v3::rapidhash_v3(bytemuck::bytes_of(&[seed.to_le(), index.to_le()]))
}
