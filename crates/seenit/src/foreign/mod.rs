//! Other tools' filters, read, extended and written bit for bit.
//!
//! ```
//! use seenit::foreign::{ClassicBloom, Format, KeyEncoding};
//!
//! // In Java: BloomFilter.create(Funnels.stringFunnel(UTF_8), 1000, 0.01)
//! let format = Format::Guava(KeyEncoding::Utf8);
//! let mut filter = ClassicBloom::new(format, 1000, 0.01)?;
//! assert!(filter.insert("ann@example.com")?);
//!
//! // These are the bytes of Guava's `writeTo` and `readFrom`.
//! let copy = ClassicBloom::from_bytes(format, &filter.to_bytes())?;
//! assert!(copy.may_contain("ann@example.com")? && !copy.may_contain("bob@example.com")?);
//! # Ok::<(), seenit::Error>(())
//! ```

mod batch;
mod classic;
mod format;
mod framing;
mod hash;
mod keys;
mod order;
pub mod redisbloom;
mod scheme;
mod stored;
mod text;

pub use classic::{ClassicBloom, count_ones};
pub use format::{Format, UnknownFormat};
pub use framing::{GoForm, Header};
pub use keys::KeyEncoding;
pub use order::BitOrder;
pub use scheme::{Digest, Scheme, Shape};
#[doc(hidden)]
pub use text::{TEXT_SAMPLE_BYTES, is_text};
