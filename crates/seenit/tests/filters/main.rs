//! The approximate structures, and the wrappers around sets and filters.

mod accuracy;
mod bloom;
mod cuckoo;
mod encoding;
mod guard;
mod plan;
mod seen;
mod shared;
mod top_k;
mod window;

use rand::SeedableRng;
use rand::rngs::SmallRng;

fn random(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}
