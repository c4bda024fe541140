//! How a set is opened.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::window::slice_at;
use crate::{Error, Limits, Settings};

/// How long verdicts may take once memory has run out. Late ones are much cheaper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// No verdict is ever late.
    #[default]
    Live,
    /// A stream. Verdicts are late only while it comes faster than the set's file can answer, and
    /// the caller [settles](crate::Ledger::settle) within about a second of the first of them.
    Rounds,
    /// A stream of which nothing shows until it ends. Verdicts may be late unless keys expire.
    Held,
    /// Input that is all there already, and counts as arriving at one moment.
    Finite,
}

impl Pace {
    pub(crate) fn may_be_late(self, settings: &Settings) -> bool {
        self == Pace::Finite || self == Pace::Held && settings.window.is_none()
    }
}

/// How to open a set.
#[derive(Clone)]
pub struct Options {
    /// What a new set is made with, and an old one must agree with.
    pub settings: Settings,
    /// The memory, threads and temporary files to use. By default, 1 GiB.
    pub limits: Limits,
    /// Whether verdicts may be late.
    pub pace: Pace,
    /// Lets another tool's filter, which can't grow, take keys once it is overfull.
    pub overfill: bool,
    /// The time since 1970, for windows.
    pub clock: Arc<dyn Fn() -> Duration + Send + Sync>,
    /// Hears what a user should know and is no error, such as a wait for another writer.
    pub notice: Arc<dyn Fn(String) + Send + Sync>,
}

impl Options {
    /// The default options, but for the limits.
    pub fn within(limits: Limits) -> Self {
        Self {
            settings: Settings::default(),
            limits,
            pace: Pace::default(),
            overfill: false,
            clock: Arc::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            notice: Arc::new(drop),
        }
    }

    /// Whether a round of late verdicts may begin now. Time stands still in one, so it must end
    /// within a window's current slice. Without room on disk a stream just goes more slowly.
    pub(crate) fn allows_round(&self, settings: &Settings) -> bool {
        const AMPLE: Duration = Duration::from_secs(5);
        const LEAST_ROOM: u64 = 256 << 20;
        let slice = |later| slice_at(settings.window, (self.clock)() + later);
        self.pace == Pace::Rounds
            && slice(Duration::ZERO) == slice(AMPLE)
            && self.limits.scratch.room() >= LEAST_ROOM
    }

    pub(crate) fn note_untidy(&self, error: &Error) {
        (self.notice)(format!("{error}; the set is whole, but was not compacted"));
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::within(Limits::new(1 << 30))
    }
}
