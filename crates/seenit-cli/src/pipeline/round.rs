//! How long a stream's records may be held.
//!
//! A saved set that has outgrown the cap answers a stream from its file, key by key. While the
//! stream comes faster than that, the set gives late verdicts, and settles them a *round* at a time.

use std::time::{Duration, Instant};

/// The longer a round, the more keys share each reading of the set.
const LONGEST: Duration = Duration::from_secs(1);
/// A silence of this length ends a round at once.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Round {
    began: Instant,
    last_chunk: Instant,
}

impl Round {
    /// The round that a chunk has just joined, or begun if it `has_late` verdicts.
    pub fn after_chunk(round: Option<Round>, has_late: bool) -> Option<Round> {
        let began = round.map(|round| round.began).or_else(|| has_late.then(Instant::now))?;
        Some(Round { began, last_chunk: Instant::now() })
    }

    /// How much longer it may take more records. It `is_waiting` if no chunk is in flight.
    pub fn time_left(self, is_waiting: bool) -> Duration {
        let left = LONGEST.saturating_sub(self.began.elapsed());
        if is_waiting { left.min(PAUSE.saturating_sub(self.last_chunk.elapsed())) } else { left }
    }
}
