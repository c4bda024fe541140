//! Answers "have I seen this key before?" for billions of keys in little memory.

pub mod bitmap;
pub mod cpu;
mod error;
mod key;
pub mod memory;

pub use bitmap::Bitmap;
pub use error::{Error, Result, Stopped};
pub use key::{AsKey, Key};
pub use memory::Memory;
