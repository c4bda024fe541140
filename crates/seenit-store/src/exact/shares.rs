//! Divides an exact set's memory.

use super::runs::Runs;
use crate::{Access, Limits, Options, Pace};

/// What a thread needs to search the file, or to merge runs and build a segment.
const THREAD_BYTES: usize = 2 << 20;

/// What is left of `bytes` once each thread has its own.
pub(super) fn beside_threads(bytes: usize, limits: &Limits) -> usize {
    bytes.saturating_sub(limits.threads * THREAD_BYTES).max(bytes / 2)
}

#[derive(Clone, Copy)]
pub(super) struct Shares {
    /// For segments of the saved runs.
    pub images: usize,
    /// For the lanes' changed keys.
    pub changed: usize,
    pub journal: usize,
}

impl Shares {
    pub fn new(options: &Options, access: Access, may_be_late: bool, saved: &Runs) -> Self {
        let (limits, has_piles) = (&options.limits, may_be_late || options.pace == Pace::Rounds);
        let all = if has_piles { limits.bytes_beside_piles() } else { limits.staging_bytes };
        let all = beside_threads(all, limits);
        let saved_bytes: u64 = saved.list.iter().map(|run| run.bytes()).sum();
        // An image is up to eight times its segment, for the sparsest integers, and memory comes in
        // whole pages.
        let ample = saved_bytes.saturating_mul(10).saturating_add(1 << 20) as usize;
        let useful = if may_be_late { ample } else { usize::MAX };
        match access {
            Access::Read => Self { images: useful.min(all), changed: 0, journal: 0 },
            _ => {
                let (images, journal) = (useful.min(all / 8 * 3), all / 4);
                Self { images, changed: all - images - journal, journal }
            }
        }
    }
}
