//! The sets that a command can run against: in memory for one run, in a file, or on a server.

pub mod counts;
pub mod saved;
pub mod server;
pub mod transient;
