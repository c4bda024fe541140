//! One command as a client sent it.

use std::ffi::c_int;
use std::slice;

use seenit::{AsKey, Key};

use super::api::{self, Ctx, Str, api};
use super::budget::{self, Budget};
use super::key::{ReadKey, WriteKey};
use super::{Outcome, Refusal, caught};
use crate::value::Value;

/// An argument. It is only ever lent, for as long as its command runs.
#[repr(transparent)]
pub struct Arg(pub(super) *mut Str);

impl Arg {
    /// # Safety
    ///
    /// `argv` must hold `argc` of the server's strings, which outlive `'a`.
    pub(super) unsafe fn slice<'a>(argv: *const *mut Str, argc: c_int) -> &'a [Arg] {
        // SAFETY: the caller's promise; an `Arg` is laid out as the pointer it wraps.
        if argc > 0 { unsafe { slice::from_raw_parts(argv.cast(), argc as usize) } } else { &[] }
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string lives as long as `self`, and nothing changes it.
        unsafe {
            let start = (api().StringPtrLen)(self.0, &mut len);
            slice::from_raw_parts(start, len)
        }
    }

    /// Whether this is `word`, in any case.
    pub fn is(&self, word: &str) -> bool {
        self.bytes().eq_ignore_ascii_case(word.as_bytes())
    }

    /// The argument as an integer, by the server's own strict rules.
    pub fn int(&self) -> Option<i64> {
        let mut number = 0;
        // SAFETY: the string is live.
        (unsafe { (api().StringToLongLong)(self.0, &mut number) } == api::OK).then_some(number)
    }

    /// The argument as an integer within `range`.
    pub fn int_in(&self, range: impl std::ops::RangeBounds<u64>) -> Option<u64> {
        u64::try_from(self.int()?).ok().filter(|number| range.contains(number))
    }

    /// The argument as a number too large for [`int`](Self::int), such as a cursor.
    pub fn parse<T: std::str::FromStr>(&self) -> Option<T> {
        str::from_utf8(self.bytes()).ok()?.parse().ok()
    }

    /// The argument as a float, which is never NaN.
    pub fn float(&self) -> Option<f64> {
        let mut number = 0.0;
        // SAFETY: the string is live.
        (unsafe { (api().StringToDouble)(self.0, &mut number) } == api::OK).then_some(number)
    }
}

impl AsKey for Arg {
    #[inline(always)]
    fn with_key<R>(&self, read: impl FnOnce(Key<'_>) -> R) -> R {
        read(Key::new(self.bytes()))
    }
}

/// The running command. Writing borrows it exclusively, so no value is ever open twice.
pub struct Call(*mut Ctx);

impl Call {
    /// Opens a key for reading.
    #[inline]
    pub fn read(&self, name: &Arg) -> ReadKey<'_> {
        // SAFETY: the context is live while `self` is borrowed, and no key is open for writing.
        unsafe { ReadKey::open(self.0, name) }
    }

    /// Opens a key for writing, within the memory limits.
    #[inline]
    pub fn write<'a>(&'a mut self, name: &'a Arg) -> WriteKey<'a> {
        // SAFETY: the context is live while `self` is borrowed, and no other key is open.
        unsafe { WriteKey::open(self.0, name) }
    }

    /// Builds a value from other keys, within the memory limits, and gives the bytes it holds.
    pub fn build(
        &mut self,
        build: impl FnOnce(&Self) -> Result<Value, Refusal>,
    ) -> Result<(Value, usize), Refusal> {
        // SAFETY: commands run on the main thread, and the budget ends within this one.
        let budget = unsafe { Budget::open(self.0, 0) };
        Ok((build(self)?, budget.held()))
    }

    /// Whether the command comes from a primary or a file, and so must not be refused.
    pub fn must_obey(&self) -> bool {
        // SAFETY: the context is live.
        unsafe { budget::must_obey(self.0) }
    }
}

/// Runs a command's handler on the arguments after its name, and sends what it answers.
///
/// # Safety
///
/// The first three arguments must be those with which the server called the command.
#[inline(always)]
pub unsafe fn dispatch(
    ctx: *mut std::ffi::c_void,
    argv: *const *mut std::ffi::c_void,
    argc: c_int,
    handler: impl FnOnce(&mut Call, &[Arg]) -> Outcome,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let args = Arg::slice(argv.cast(), argc);
        answer(|| handler(&mut Call(ctx.cast()), &args[1..])).send(ctx.cast());
    }
    api::OK
}

/// The whole reply is made before any of it is sent, so a panic can't leave half of one.
#[inline(always)]
fn answer(handler: impl FnOnce() -> Outcome) -> super::Reply {
    let panicked = || Err(c"ERR internal error in the seenit module: see the server's log".into());
    caught(handler).unwrap_or_else(panicked).unwrap_or_else(super::Reply::Error)
}

#[cfg(test)]
mod tests {
    use super::super::Reply;
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_reply() {
        let Reply::Error(Refusal::Text(text)) = answer(|| panic!("a bug")) else {
            panic!("expected an error reply");
        };
        assert!(text.to_bytes().starts_with(b"ERR internal error"));
    }
}
