//! Bytes in and out: files, pipes, compression and encodings.

pub mod gzip;
pub mod input;
pub mod output;
pub mod pack;
pub mod unpack;
