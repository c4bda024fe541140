//! `libseenit_module.so`: exact sets, time windows and RedisBloom's commands in Redis or Valkey.
//!
//! `server` wraps the C interface, `value` is what a key holds, and `commands` has one file
//! for each family of commands. The structures themselves are the `seenit` library's.

#[macro_use]
mod server;

mod commands;
mod config;
mod value;

use server::{Arg, Limit, Loader};

fn load(loader: &Loader, args: &[Arg]) -> Result<(), String> {
    let redisbloom = commands::register(loader)?;
    config::register(loader, args, redisbloom)?;
    // Last, since a server that has our types would call into a module that failed to load.
    if redisbloom {
        loader.add_redisbloom_types()?;
    }
    loader.add_data_types()
}

/// An error's text. For refused memory, it names the limit.
fn cause(error: &seenit::Error) -> String {
    let seenit::Error::OutOfMemory { bytes } = error else { return error.to_string() };
    let limit = match server::last_limit() {
        Limit::KeySize => "would take the key past seenit.max-key-size",
        Limit::MaxMemory => "would take the server past maxmemory",
        Limit::System => "could not be allocated",
    };
    format!("{bytes} more bytes {limit}")
}
