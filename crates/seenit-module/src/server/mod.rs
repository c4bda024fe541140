//! The server's side of the module, and all of its `unsafe`. The rest sees only safe wrappers.

mod allocator;
mod api;
mod budget;
mod call;
#[macro_use]
mod command;
mod data_type;
mod key;
mod reaper;
mod redisbloom_types;
mod replication;
mod reply;
mod setting;

use std::ffi::{CStr, c_int};
use std::hash::{BuildHasher, RandomState};
use std::panic::{self, AssertUnwindSafe};

pub use allocator::{memory, memory_allowed};
use api::api;
pub use budget::{Limit, last_limit, with_credit};
pub use call::{Arg, Call, dispatch};
pub use command::{Access, Command};
pub use key::{ReadKey, Stored, WriteKey, WrongType};
pub use replication::{Item, Word};
pub use reply::{Outcome, Refusal, Reply};
pub use setting::{Rate, Setting};

#[cfg(panic = "abort")]
compile_error!("the module needs unwinding, to turn a panic into an error reply");

const NAME: &CStr = c"seenit";

/// The server while it loads the module, when commands, types and settings can be registered.
pub struct Loader(*mut api::Ctx);

/// The module's entry point, in Redis and in Valkey.
///
/// # Safety
///
/// Only the server may call this, with its context and the `loadmodule` arguments.
#[unsafe(no_mangle)]
unsafe extern "C" fn RedisModule_OnLoad(
    ctx: *mut api::Ctx,
    argv: *const *mut api::Str,
    argc: c_int,
) -> c_int {
    // SAFETY: the arguments are the server's, and nothing allocates before `resolve`.
    let args = unsafe {
        if !api::resolve(ctx) || (api().IsModuleNameBusy)(NAME.as_ptr()) != 0 {
            return api::ERR;
        }
        (api().SetModuleAttribs)(ctx, NAME.as_ptr(), version(), 1);
        (api().SetModuleOptions)(ctx, api::OPTION_HANDLE_IO_ERRORS | api::OPTION_HANDLE_ASYNC_LOAD);
        Arg::slice(argv, argc)
    };
    panic::set_hook(Box::new(|panic| warn(&panic.to_string())));
    match caught(|| crate::load(&Loader(ctx), args)) {
        Some(Ok(())) => return api::OK,
        Some(Err(cause)) => warn(&cause),
        None => {}
    }
    api::ERR
}

/// The version as `MODULE LIST` shows it: 10203 for 1.2.3.
fn version() -> c_int {
    let parts = env!("CARGO_PKG_VERSION").split(['.', '-']).take(3);
    parts.fold(0, |version, part| version * 100 + part.parse().unwrap_or(0))
}

/// Runs `work`, and gives `None` if it panics. A panic that reached the server would abort it.
#[inline(always)]
fn caught<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

pub fn notice(message: &str) {
    api::log(c"notice", message);
}

pub fn warn(message: &str) {
    api::log(c"warning", message);
}

/// The server's clock, in milliseconds since 1970.
pub fn now() -> u64 {
    // SAFETY: the call only reads the clock.
    unsafe { (api().Milliseconds)() }.max(0) as u64
}

/// An unpredictable number that fits a command's integer argument.
pub fn random() -> u64 {
    RandomState::new().hash_one(0) >> 1
}
