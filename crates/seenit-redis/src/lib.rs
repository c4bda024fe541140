//! seenit's sets on Redis, Valkey and their clusters, shared by many workers.
//!
//! A [`RedisSet`] is a [`Seen`](seenit::Seen), so code written for a local set takes it as it is:
//!
//! ```no_run
//! use seenit::Seen;
//! use seenit_redis::{SetKey, Spec};
//!
//! let key = SetKey::connect(&"redis://localhost:6379/0#urls".parse()?)?;
//! let mut urls = key.create(&Spec::default())?;
//! if urls.try_insert("https://example.com/")? {
//!     println!("no other worker was told that it is new");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Journal`] keeps a worker's claims through its death, a [`Conveyor`] overlaps its batches,
//! and a [`Rebuild`] replaces a set while it serves.
//! [`Server`] is the connection beneath them, for commands of one's own.

#![forbid(unsafe_code)]

mod address;
mod batch;
mod conveyor;
mod error;
mod journal;
mod layout;
mod manifest;
mod parts;
mod read;
mod rebuild;
mod redisson;
mod scan;
mod seen;
mod server;
mod set;
mod set_key;
mod swap;

pub use address::Address;
pub use conveyor::Conveyor;
pub use error::{Error, Result};
pub use journal::{Journal, Trust};
pub use layout::{Layout, Spec, Store};
pub use parts::{MOST_PARTS, key_of, part_of};
pub use read::Size;
pub use rebuild::Rebuild;
pub use redis;
pub use redisson::{RedissonConfig, RedissonFilter};
use server::Request;
pub use server::Server;
pub use set::{Action, Answer, RedisSet};
pub use set_key::SetKey;
