//! The approximate structures, and the wrappers around sets and filters.

mod accuracy;
mod bloom;
mod cuckoo;
mod encoding;
mod seen;
mod top_k;

use rand::SeedableRng;
use rand::rngs::SmallRng;

fn random(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}
