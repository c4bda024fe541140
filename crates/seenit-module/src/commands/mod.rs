//! The commands, and what their families share.

mod add;
mod bf;
mod cf;
mod combine;
mod dump;
mod import;
mod packed;
mod rebuild;
mod scan;
mod seen;
mod topk;

use std::ffi::CStr;

use seenit::Error;

use crate::server::{self, Arg, Call, Loader, ReadKey, Refusal};
use crate::value::{Family, Value};

const NOT_FOUND: &CStr = c"ERR not found";
const UNKNOWN_ARGUMENT: &CStr = c"Unknown argument received";
const SYNTAX: &CStr = c"ERR syntax error";

/// Registers the commands, and says whether RedisBloom's are among them.
pub fn register(loader: &Loader) -> Result<bool, String> {
    let families = [
        (seen::COMMANDS, c"seen"),
        (bf::COMMANDS, c"bloom"),
        (cf::COMMANDS, c"cuckoo"),
        (topk::COMMANDS, c"topk"),
    ];
    for (commands, category) in families {
        for command in commands {
            if loader.add_command(command, category)? {
                continue;
            }
            if command.name != bf::COMMANDS[0].name {
                return Err(format!("another module has the command {:?}", command.name));
            }
            server::notice(
                "another module has BF.*, so only SEEN.* is served: no BF.*, CF.* or TOPK.*",
            );
            return Ok(false);
        }
    }
    Ok(true)
}

/// The library's error as a reply. Clients know `OOM` from the server's own refusals.
fn refusal(error: &Error) -> Refusal {
    let code = if matches!(error, Error::OutOfMemory { .. }) { "OOM" } else { "ERR" };
    format!("{code} {}", crate::cause(error)).into()
}

/// RedisBloom's reply when a filter can't be made.
fn not_created(error: &Error) -> Refusal {
    match error {
        Error::OutOfMemory { .. } => c"ERR Insufficient memory to create filter".into(),
        _ => format!("ERR could not create filter: {error}").into(),
    }
}

/// The key's value, or the error `missing`.
fn found<'a>(key: &'a ReadKey<'_>, missing: &'static CStr) -> Result<&'a Value, Refusal> {
    Ok(key.value()?.ok_or(missing)?)
}

/// Asks the filter that `pick` finds. As in RedisBloom, a key of another type holds nothing. That
/// leaves out values which RedisBloom lacks and which may well hold the item.
#[inline]
fn read_or_absent<F, T: Default>(
    call: &Call,
    name: &Arg,
    pick: impl FnOnce(&Value) -> Option<&F>,
    ask: impl FnOnce(&F) -> T,
) -> Result<T, Refusal> {
    let key = call.read(name);
    let Ok(Some(value)) = key.value() else {
        return if key.lists_parts() { Err(server::WrongType.into()) } else { Ok(T::default()) };
    };
    match pick(value) {
        Some(filter) => Ok(ask(filter)),
        None if matches!(value, Value::Loading(_))
            || matches!(value.family(), Family::Set | Family::Window) =>
        {
            Err(value.mismatch())
        }
        None => Ok(T::default()),
    }
}
