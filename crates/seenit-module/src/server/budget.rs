//! How much the key being written may grow.
//!
//! The structures allocate through one shared source, which asks here. A [`Budget`] is open while
//! a key is written; without one, nothing is counted or refused.

use std::cell::Cell;
use std::ptr;

use super::api::{self, Ctx, api};
use super::reaper;
use crate::config;

/// The limit that refused a block.
#[derive(Clone, Copy)]
pub enum Limit {
    KeySize,
    MaxMemory,
    /// The allocator itself.
    System,
}

#[derive(Clone, Copy)]
struct Account {
    /// The command that is writing. Null for `RESTORE`, `COPY` and loading.
    ctx: *mut Ctx,
    held: usize,
    freed: usize,
}

thread_local! {
    // Lazy free drops values on another thread, where no account is ever open.
    static ACCOUNT: Cell<Option<Account>> = const { Cell::new(None) };
    static CREDIT: Cell<usize> = const { Cell::new(0) };
    static LAST_LIMIT: Cell<Limit> = const { Cell::new(Limit::System) };
}

/// Counts and limits one key's blocks until it is dropped.
pub struct Budget(());

impl Budget {
    /// Opens the account of a key that already holds `held` bytes.
    ///
    /// # Safety
    ///
    /// This must be the server's main thread, and `ctx` null or valid while the budget lives.
    #[inline]
    pub(super) unsafe fn open(ctx: *mut Ctx, held: usize) -> Self {
        ACCOUNT.set(Some(Account { ctx, held, freed: 0 }));
        Self(())
    }

    /// The bytes that the key holds now.
    #[inline]
    pub fn held(&self) -> usize {
        ACCOUNT.get().map_or(0, |account| account.held)
    }
}

impl Drop for Budget {
    #[inline]
    fn drop(&mut self) {
        ACCOUNT.set(None);
    }
}

/// Runs `work`, whose first `bytes` are granted whatever the limits, as it frees as many.
pub fn with_credit<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    struct Withdraw;
    impl Drop for Withdraw {
        fn drop(&mut self) {
            CREDIT.set(0);
        }
    }
    CREDIT.set(bytes);
    let _withdraw = Withdraw;
    work()
}

/// What refused the latest block that was refused.
pub fn last_limit() -> Limit {
    LAST_LIMIT.get()
}

/// Whether the key may hold `bytes` more.
pub(super) fn key_has_room(bytes: usize) -> bool {
    let Some(Account { ctx, held, .. }) = ACCOUNT.get() else { return true };
    let limit = config::MAX_KEY_SIZE.get() as usize;
    let within = limit == 0 || bytes <= CREDIT.get() || held.saturating_add(bytes) <= limit;
    // SAFETY: `Budget::open` vouches for the context.
    let fits = within || unsafe { must_obey(ctx) };
    LAST_LIMIT.set(if fits { Limit::System } else { Limit::KeySize });
    fits
}

/// Charges the key for a block that was just allocated, unless that broke `maxmemory`.
pub(super) fn charge(bytes: usize) -> bool {
    let Some(account) = ACCOUNT.get() else { return true };
    let held = account.held + bytes;
    if let Some(left) = CREDIT.get().checked_sub(bytes) {
        CREDIT.set(left);
    // SAFETY: `Budget::open` vouches for the context and the thread.
    } else if !unsafe { server_has_room(account.ctx, held) } {
        LAST_LIMIT.set(Limit::MaxMemory);
        return false;
    }
    ACCOUNT.set(Some(Account { held, ..account }));
    true
}

/// Whether the server can keep what is allocated now, `held` bytes of it in one key.
///
/// # Safety
///
/// This must be the main thread, and `ctx` null or valid.
unsafe fn server_has_room(ctx: *mut Ctx, held: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let is_within = || (api().GetUsedMemoryRatio)() <= 1.0;
        if is_within() || must_obey(ctx) {
            return true;
        }
        reaper::finish();
        is_within()
            || ((api().GetContextFlags)(ctx) & api::FLAG_EVICT != 0 && fits_an_empty_server(held))
    }
}

/// Takes a block off the key's account. Returns all that has been taken off since it was opened.
pub(super) fn refund(bytes: usize) -> usize {
    let Some(Account { ctx, held, freed }) = ACCOUNT.get() else { return 0 };
    ACCOUNT.set(Some(Account { ctx, held: held.saturating_sub(bytes), freed: freed + bytes }));
    freed + bytes
}

/// Whether the write comes from a primary or a file, where it has already happened.
///
/// # Safety
///
/// `ctx` must be null or valid.
pub(super) unsafe fn must_obey(ctx: *mut Ctx) -> bool {
    // With no command to ask about, any write on a replica is taken to be its primary's.
    let sender = if ctx.is_null() { api::FLAG_REPLICA } else { api::FLAG_REPLICATED };
    // SAFETY: the caller's promise. Only `GetContextFlags` is known to take null.
    unsafe {
        (api().GetContextFlags)(ctx) & (sender | api::FLAG_LOADING | api::FLAG_ASYNC_LOADING) != 0
            || (!ctx.is_null() && api().MustObeyClient.is_some_and(|obeys| obeys(ctx) != 0))
    }
}

/// Whether evicting every other key would make room for one of this size.
fn fits_an_empty_server(bytes: usize) -> bool {
    // Reading INFO takes far longer than creating a small key, and no server is that small.
    if bytes <= 256 << 10 {
        return true;
    }
    // SAFETY: the report is read, then freed once. A missing field reads as 0.
    unsafe {
        let info = (api().GetServerInfo)(ptr::null_mut(), c"memory".as_ptr());
        let [limit, startup] = [c"maxmemory", c"used_memory_startup"]
            .map(|name| (api().ServerInfoGetFieldUnsigned)(info, name.as_ptr(), ptr::null_mut()));
        (api().FreeServerInfo)(ptr::null_mut(), info);
        bytes as u64 + startup <= limit
    }
}
