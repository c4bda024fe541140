//! seenit's sets on disk.
//!
//! [`SetFile`] opens the files that the `seenit` command makes:
//!
//! ```
//! use seenit_store::{Access, Commit, Options, Place, SetFile};
//!
//! # let folder = tempfile::tempdir()?;
//! let file = SetFile::new(folder.path().join("urls.seen"));
//! let mut writer = file.open(Access::Add, &Options::default())?;
//! assert_eq!(writer.judge(&["a", "b", "a"])?, [true, true, false]);
//! writer.commit(Commit::Last)?;
//!
//! let reader = file.open(Access::Read, &Options::default())?;
//! assert!(reader.contains("a")? && !reader.contains("c")?);
//! assert_eq!(reader.info()?.keys, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Ledger`] is the interface that a stream of records runs against, and [`Set`] adds what a
//! lasting set can do. [`CappedSet`] is the exact ledger for a single pass: it works in memory up
//! to a cap, and through temporary files beyond it.
//!
//! Items that are hidden from this reference serve the command, and may change in any version.

#![forbid(unsafe_code)]

mod algebra;
mod batches;
mod checks;
mod error;
mod exact;
mod file;
mod filter;
pub mod foreign;
mod ledger;
mod options;
mod overflow;
mod parallel;
mod set;
mod set_file;
mod settings;
mod tree;
mod window;
mod writing;

#[doc(hidden)]
pub use batches::in_batches;
#[doc(hidden)]
pub use checks::{check_range, check_shrinkage};
pub use error::{Error, Result};
pub use exact::CappedWindow;
#[doc(hidden)]
pub use file::link_target;
pub use foreign::ForeignFile;
pub use ledger::{Commit, Ledger, Verdict};
pub use options::{Options, Pace};
pub use overflow::capped::{CappedSet, Limits, MOST_KEY_BYTES};
pub use overflow::late::Late;
pub use overflow::tape::Scratch;
#[doc(hidden)]
pub use overflow::tape::{TapeReader, TapeWriter};
pub use set::{Access, Info, Operation, Place, Set};
pub use set_file::SetFile;
pub use settings::Settings;
#[doc(hidden)]
pub use window::{SLICES, slice_at};
