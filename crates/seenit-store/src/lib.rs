//! seenit's sets on disk.
//!
//! [`Ledger`] is the interface that a stream of records runs against. [`CappedSet`] is the exact
//! one: it works in memory up to a cap, and through temporary files beyond it.

#![forbid(unsafe_code)]

mod capped;
mod error;
mod late;
mod ledger;
mod pile;
mod tape;

pub use capped::{CappedSet, Limits, MOST_KEY_BYTES};
pub use error::{Error, Result};
pub use late::Late;
pub use ledger::{Ledger, Verdict};
pub use tape::{Scratch, TapeReader, TapeWriter};
