//! How long a stream's records may be held.
//!
//! A saved set that has outgrown the cap answers a stream from its file, key by key. While the
//! stream comes faster than that, the set gives late verdicts, and settles them a *round* at a time.

use std::time::{Duration, Instant};

use seenit_store::Scratch;

use super::chunk::Chunk;

/// The longer a round, the more keys share each reading of the set.
const LONGEST: Duration = Duration::from_secs(1);
/// A silence of this length ends a round at once.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Round {
    began: Instant,
    last_chunk: Instant,
    /// What its records may yet take on disk.
    room: u64,
}

impl Round {
    /// The round that a chunk has just joined, or begun if it has late verdicts.
    pub fn after_chunk(round: Option<Round>, chunk: &Chunk, scratch: &Scratch) -> Option<Round> {
        let now = Instant::now();
        let first = || Round { began: now, last_chunk: now, room: scratch.room() / 2 };
        let round = round.or_else(|| chunk.has_late.then(first))?;
        // A record and its key are each written, with a few bytes of their own.
        let bytes = 2 * chunk.records.len() + 16 * chunk.verdicts.len();
        Some(Round { last_chunk: now, room: round.room.saturating_sub(bytes as u64), ..round })
    }

    /// How much longer it may take more records. It `is_waiting` if no chunk is in flight.
    pub fn time_left(self, is_waiting: bool) -> Duration {
        let longest = if self.room > 0 { LONGEST } else { Duration::ZERO };
        let left = longest.saturating_sub(self.began.elapsed());
        if is_waiting { left.min(PAUSE.saturating_sub(self.last_chunk.elapsed())) } else { left }
    }
}
