//! Keys that a command has open.

use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::api::{self, Ctx, api};
use super::budget::{self, Budget};
use super::replication::replicate;
use super::{Arg, Refusal, Word, data_type};
use crate::value::Value;

/// What the server holds for one of our keys.
pub struct Stored {
    pub value: Value,
    /// The bytes charged to the key.
    pub(super) held: usize,
    /// Odd once a dump has asked for it, and even again after the next write.
    stamp: Cell<u32>,
}

impl Stored {
    pub(super) fn into_raw(value: Value, held: usize) -> *mut Self {
        // Starts differ, so that a dump also notices a key that was replaced.
        static FRESH: AtomicU32 = AtomicU32::new(0);
        Box::into_raw(Box::new(Self { value, held, stamp: FRESH.fetch_add(1000, Relaxed).into() }))
    }

    /// A number that is the same at the next call only if nothing was written in between.
    pub fn stamp(&self) -> u32 {
        self.stamp.update(|stamp| stamp | 1);
        self.stamp.get()
    }
}

/// The key holds a value that the command is not for.
pub struct WrongType;

impl From<WrongType> for Refusal {
    fn from(_: WrongType) -> Self {
        c"WRONGTYPE Operation against a key holding the wrong kind of value".into()
    }
}

/// Our value under a key: null if the key is missing.
///
/// # Safety
///
/// `key` must be open, or null.
#[inline]
unsafe fn find(key: *mut api::Key) -> Result<*mut Stored, WrongType> {
    // SAFETY: the caller's promise. These calls take a null key for a missing one.
    unsafe {
        if data_type::is_ours((api().ModuleTypeGetType)(key)) {
            Ok((api().ModuleTypeGetValue)(key).cast())
        } else if (api().KeyType)(key) == api::KEY_EMPTY {
            Ok(ptr::null_mut())
        } else {
            Err(WrongType)
        }
    }
}

/// A key open for reading.
pub struct ReadKey<'a>(*mut api::Key, PhantomData<&'a Stored>);

impl ReadKey<'_> {
    /// # Safety
    ///
    /// `ctx` must outlive the key, and no key may be open for writing meanwhile.
    #[inline]
    pub(super) unsafe fn open(ctx: *mut Ctx, name: &Arg) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { (api().OpenKey)(ctx, name.0, api::OPEN_READ) }, PhantomData)
    }

    #[inline]
    pub fn stored(&self) -> Result<Option<&Stored>, WrongType> {
        // SAFETY: the server keeps the value while the key is open, and nobody writes it.
        unsafe { Ok(find(self.0)?.as_ref()) }
    }

    /// The value, or `None` if the key is missing.
    #[inline]
    pub fn value(&self) -> Result<Option<&Value>, WrongType> {
        Ok(self.stored()?.map(|stored| &stored.value))
    }

    /// Whether this is the hash that stands for a set in parts, whose items are in other keys.
    #[cold]
    pub fn lists_parts(&self) -> bool {
        let (flags, mut exists) = (api::HASH_CFIELDS | api::HASH_EXISTS, 0 as std::ffi::c_int);
        // SAFETY: the key is open. With these flags a C string and an int go in pairs, until null.
        unsafe {
            if (api().KeyType)(self.0) == api::KEY_HASH {
                let end = ptr::null::<u8>();
                (api().HashGet)(self.0, flags, c"seenit".as_ptr(), &raw mut exists, end);
            }
        }
        exists != 0
    }
}

impl Drop for ReadKey<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is closed once.
        unsafe { (api().CloseKey)(self.0) }
    }
}

/// A key open for writing. What is allocated meanwhile is charged to it.
pub struct WriteKey<'a> {
    ctx: *mut Ctx,
    name: &'a Arg,
    key: *mut api::Key,
    /// Null if the key is missing or foreign.
    stored: *mut Stored,
    foreign: bool,
    budget: Option<Budget>,
    event: Option<&'static CStr>,
}

impl<'a> WriteKey<'a> {
    /// # Safety
    ///
    /// `ctx` must be the running command's and outlive the key, which must be the only one open.
    #[inline]
    pub(super) unsafe fn open(ctx: *mut Ctx, name: &'a Arg) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let key = (api().OpenKey)(ctx, name.0, api::OPEN_READ | api::OPEN_WRITE);
            let found = find(key);
            let (foreign, stored) = (found.is_err(), found.unwrap_or(ptr::null_mut()));
            let budget = Some(Budget::open(ctx, stored.as_ref().map_or(0, |stored| stored.held)));
            Self { ctx, name, key, stored, foreign, budget, event: None }
        }
    }

    pub fn exists(&self) -> bool {
        self.foreign || !self.stored.is_null()
    }

    /// The value, or `None` if the key is missing.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&mut Value>, WrongType> {
        // SAFETY: the server keeps the value while the key is open, and only `self` reaches it.
        let stored = unsafe { self.stored.as_mut() };
        if self.foreign { Err(WrongType) } else { Ok(stored.map(|stored| &mut stored.value)) }
    }

    /// Stores a value that was made while the key was open. The key keeps its deadline.
    pub fn set(&mut self, value: Value) {
        let data_type = data_type::of(&value);
        // SAFETY: as in `value`. The key is open for writing, and the type's `free` takes the box
        // back. The server frees the old value within these calls, and nothing reaches it again.
        unsafe {
            if let Some(stored) = self.stored.as_mut() {
                if (api().ModuleTypeGetType)(self.key) == data_type {
                    return stored.value = value;
                }
                // The server might free it on another thread, where the budget would not notice.
                stored.value = Value::nothing();
            }
            // Redis 8 crashes if it is asked about a missing key.
            let deadline = if self.stored.is_null() { -1 } else { (api().GetAbsExpire)(self.key) };
            (self.stored, self.foreign) = (Stored::into_raw(value, 0), false);
            (api().ModuleTypeSetValue)(self.key, data_type, self.stored.cast());
            if deadline >= 0 {
                (api().SetAbsExpire)(self.key, deadline);
            }
        }
    }

    /// Gives the key the type that suits its value now. See [`redisbloom_types`].
    ///
    /// [`redisbloom_types`]: super::redisbloom_types
    pub fn retype(&mut self) {
        if let Ok(Some(value)) = self.value() {
            let value = std::mem::replace(value, Value::nothing());
            self.set(value);
        }
    }

    /// Replaces whatever the key holds, and its deadline, with the result of [`Call::build`].
    ///
    /// [`Call::build`]: super::Call::build
    pub fn overwrite(&mut self, (value, held): (Value, usize)) {
        (self.budget, self.stored) = (None, ptr::null_mut());
        // SAFETY: as in `set` and `open`. Unlinking frees a large value in the background.
        unsafe {
            (api().UnlinkKey)(self.key);
            self.budget = Some(Budget::open(self.ctx, held));
        }
        self.set(value);
    }

    /// Whether the command comes from a primary or a file, and so must not be refused.
    pub fn must_obey(&self) -> bool {
        // SAFETY: the context is live.
        unsafe { budget::must_obey(self.ctx) }
    }

    /// Has replicas delete the key, ahead of a command that creates it.
    pub fn replicate_deletion(&mut self) {
        // SAFETY: the context is the running command's.
        unsafe { replicate(self.ctx, c"UNLINK", self.name, &[]) }
    }

    /// Records a change that replicas get by running the command as it came.
    #[inline]
    pub fn replicate_verbatim(&mut self, event: &'static CStr) {
        self.event = Some(event);
        // SAFETY: the context is the running command's.
        unsafe { (api().ReplicateVerbatim)(self.ctx) };
    }

    /// Records a change that replicas get by running `command key words...`.
    pub fn replicate(&mut self, event: &'static CStr, command: &CStr, words: &[Word<'_>]) {
        self.event = Some(event);
        // SAFETY: the context is the running command's.
        unsafe { replicate(self.ctx, command, self.name, words) }
    }
}

impl Drop for WriteKey<'_> {
    #[inline]
    fn drop(&mut self) {
        let held = self.budget.take().map_or(0, |budget| budget.held());
        let event = self.event;
        // SAFETY: the value is still the key's, and the key is closed once. Other modules hear
        // the event only after that, as they may write to the key.
        unsafe {
            if let Some(stored) = self.stored.as_mut() {
                stored.held = held;
                stored.stamp.update(|stamp| stamp.wrapping_add(stamp & u32::from(event.is_some())));
            }
            (api().CloseKey)(self.key);
            if let Some(event) = event {
                (api().NotifyKeyspaceEvent)(
                    self.ctx,
                    api::NOTIFY_MODULE,
                    event.as_ptr(),
                    self.name.0,
                );
            }
        }
    }
}
