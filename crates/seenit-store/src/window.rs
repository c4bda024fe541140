//! How a window's time is counted.

use std::time::Duration;

/// Time is cut into slices, this many to the window, and each key belongs to one.
pub const SLICES: u64 = 4;
/// The current slice, and a whole window before it.
pub(crate) const GENERATIONS: u64 = SLICES + 1;

/// The slice that a time falls in. Without a window it is always 0.
pub fn slice_at(window: Option<Duration>, now: Duration) -> u64 {
    let slice = window.map_or(0, |span| now.as_nanos() * u128::from(SLICES) / span.as_nanos());
    slice.try_into().unwrap_or(u64::MAX)
}

/// Whether keys that were new in `slice` are still remembered in slice `now`.
pub(crate) fn is_live(slice: u64, now: u64) -> bool {
    now.saturating_sub(slice) <= SLICES
}
