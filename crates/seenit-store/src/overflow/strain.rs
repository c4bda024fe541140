//! Tells when a set that has no room in memory would do better to give late verdicts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Putting off this many keys costs about as much as one read of the set's file.
const KEYS_PER_READ: u64 = 16;

/// The reads of a set's file that late verdicts would have spared.
#[derive(Default)]
pub(crate) struct Strain(AtomicU64);

impl Strain {
    pub fn reads(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Counts the reads that answering so many keys took.
    pub fn add(&self, reads: u64, keys: usize) {
        if reads > 0 {
            self.0.fetch_add(reads, Relaxed);
        }
        self.forgive(keys as u64 / KEYS_PER_READ);
    }

    /// Reads cost nothing while there is time to spare, and each takes a microsecond or two.
    pub fn rest(&self, idle: Duration) {
        self.forgive(idle.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    fn forgive(&self, reads: u64) {
        let less = |level: u64| (level > 0).then(|| level.saturating_sub(reads));
        let _ = self.0.fetch_update(Relaxed, Relaxed, less);
    }
}
