//! Other tools' filters and bitmaps, read, extended and written bit for bit.

mod format;
mod keys;

pub use format::{Format, UnknownFormat};
pub use keys::KeyEncoding;
