//! How the server saves, loads, copies, measures and frees our values.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{iter, ptr, slice};

use seenit::Error;
use seenit::foreign::redisbloom::RdbReader;

use super::api::{Digest, Io, Str, Type, TypeMethods, api};
use super::budget::Budget;
use super::{Loader, Stored, caught, redisbloom_types, warn};
use crate::value::{self, Value};

/// What `TYPE` answers for each [`Family`](value::Family).
const NAMES: [&CStr; 5] = [c"seenit-bf", c"seenit-cf", c"seenit-tk", c"seenit-ks", c"seenit-wn"];
/// The version of the way that chunks are laid out in an RDB. Each chunk has a version of its own.
pub(super) const VERSION: c_int = 1;

static TYPES: [AtomicPtr<Type>; 5] = [const { AtomicPtr::new(ptr::null_mut()) }; 5];

pub(super) const METHODS: TypeMethods = TypeMethods {
    version: 3,
    rdb_load,
    rdb_save,
    aof_rewrite,
    mem_usage,
    digest,
    free,
    aux_load: ptr::null(),
    aux_save: ptr::null(),
    aux_save_triggers: 0,
    free_effort,
    unlink: ptr::null(),
    copy,
    defrag: ptr::null(),
};

pub(super) fn of(value: &Value) -> *mut Type {
    redisbloom_types::of(value).unwrap_or_else(|| TYPES[value.family() as usize].load(Relaxed))
}

#[inline]
pub(super) fn is_ours(data_type: *mut Type) -> bool {
    TYPES.iter().any(|ours| ours.load(Relaxed) == data_type)
        || redisbloom_types::includes(data_type)
}

impl Loader {
    pub fn add_data_types(&self) -> Result<(), String> {
        for (name, slot) in NAMES.iter().zip(&TYPES) {
            slot.store(self.add_type(name, VERSION, &METHODS)?, Relaxed);
        }
        Ok(())
    }

    pub(super) fn add_type(
        &self,
        name: &CStr,
        version: c_int,
        methods: &TypeMethods,
    ) -> Result<*mut Type, String> {
        // SAFETY: the context is loading the module, and the server copies the methods.
        let created = unsafe { (api().CreateDataType)(self.0, name.as_ptr(), version, methods) };
        if created.is_null() {
            Err(format!("the server refused the type {name:?}"))
        } else {
            Ok(created)
        }
    }
}

/// # Safety
///
/// `value` must be one that we gave the server, and not be written meanwhile.
pub(super) unsafe fn stored<'a>(value: *mut c_void) -> &'a Stored {
    // SAFETY: the caller's promise.
    unsafe { &*value.cast() }
}

/// Makes a value for the server within the memory limits. Null, and a log line, if that fails.
///
/// # Safety
///
/// This must be the main thread.
pub(super) unsafe fn make(
    task: &str,
    build: impl FnOnce() -> seenit::Result<Value>,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    let budget = unsafe { Budget::open(ptr::null_mut(), 0) };
    match caught(build) {
        Some(Ok(value)) => return Stored::into_raw(value, budget.held()).cast(),
        Some(Err(error)) => warn(&format!("could not {task}: {}", crate::cause(&error))),
        None => {}
    }
    ptr::null_mut()
}

/// A string that was read from an RDB.
struct Loaded(*mut u8, usize);

impl Deref for Loaded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the string has that many bytes, and is ours.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the server allocated the string and left it to us.
        unsafe { (api().Free)(self.0) }
    }
}

/// The fields of the value that is being loaded. A failed read is no crash, as we handle I/O errors.
pub(super) struct Reader(*mut Io);

impl Reader {
    /// # Safety
    ///
    /// `io` must be the one that the server passed to a load which outlasts the reader.
    pub(super) unsafe fn new(io: *mut Io) -> Self {
        Self(io)
    }

    fn check(&self) -> seenit::Result<()> {
        // SAFETY: `new` vouches for `io`.
        match unsafe { (api().IsIOError)(self.0) } {
            0 => Ok(()),
            _ => Err(Error::Undecodable("the data is cut off, or has other fields than its type")),
        }
    }
}

impl RdbReader for Reader {
    fn unsigned(&mut self) -> seenit::Result<u64> {
        // SAFETY: `new` vouches for `io`.
        let number = unsafe { (api().LoadUnsigned)(self.0) };
        self.check().map(|()| number)
    }

    fn double(&mut self) -> seenit::Result<f64> {
        // SAFETY: as above.
        let number = unsafe { (api().LoadDouble)(self.0) };
        self.check().map(|()| number)
    }

    fn string(&mut self) -> seenit::Result<impl Deref<Target = [u8]> + use<>> {
        let mut len = 0;
        // SAFETY: as above. Only a failed read gives null.
        let start = unsafe { (api().LoadStringBuffer)(self.0, &mut len) };
        let string = (!start.is_null()).then(|| Loaded(start, len));
        self.check().and(string.ok_or(Error::Undecodable("the data is cut off")))
    }
}

unsafe extern "C" fn rdb_load(io: *mut Io, version: c_int) -> *mut c_void {
    // SAFETY: `io` is the server's, and it loads on its main thread.
    unsafe {
        make("load a value", || {
            if version != VERSION {
                return Err(Error::Undecodable("it is from a later version"));
            }
            let mut reader = Reader::new(io);
            // The length is not known, so the memory limits bound what a head may claim.
            value::read(iter::from_fn(|| reader.string().ok()), u64::MAX)
        })
    }
}

// A panic in the next two aborts the process that is saving, which keeps the previous file.

unsafe extern "C" fn rdb_save(io: *mut Io, value: *mut c_void) {
    // SAFETY: the arguments are the server's, and it copies the bytes.
    unsafe {
        stored(value).value.save(|bytes| (api().SaveStringBuffer)(io, bytes.as_ptr(), bytes.len()))
    }
}

unsafe extern "C" fn aof_rewrite(io: *mut Io, key: *mut Str, value: *mut c_void) {
    let (command, format) = (c"SEEN.LOADCHUNK".as_ptr(), c"slb".as_ptr());
    // SAFETY: the arguments are the server's. `slb` is a string, a long long and a buffer.
    unsafe {
        stored(value).value.dump(|iterator: i64, bytes| {
            (api().EmitAOF)(io, command, format, key, iterator, bytes.as_ptr(), bytes.len());
        });
    }
}

unsafe extern "C" fn mem_usage(value: *mut c_void) -> usize {
    // SAFETY: the value is ours.
    unsafe { stored(value) }.value.memory_bytes()
}

unsafe extern "C" fn digest(digest: *mut Digest, value: *mut c_void) {
    // SAFETY: the arguments are the server's. It mixes sequences in an order-free way.
    caught(|| unsafe {
        stored(value).value.digest(&mut |sequence| {
            sequence
                .iter()
                .for_each(|part| (api().DigestAddStringBuffer)(digest, part.as_ptr(), part.len()));
            (api().DigestEndSequence)(digest);
        });
    });
}

unsafe extern "C" fn free(value: *mut c_void) {
    // SAFETY: the server hands back, once, the box that we gave it.
    caught(|| drop(unsafe { Box::from_raw(value.cast::<Stored>()) }));
}

/// The server frees in the background from an effort of 65, which this reaches at 256 KiB.
unsafe extern "C" fn free_effort(_: *mut Str, value: *mut c_void) -> usize {
    // SAFETY: the value is ours.
    1 + unsafe { stored(value) }.held / 4096
}

unsafe extern "C" fn copy(_: *mut Str, _: *mut Str, value: *mut c_void) -> *mut c_void {
    // SAFETY: the value is ours, and COPY runs on the main thread.
    unsafe { make("copy a value", || stored(value).value.try_clone()) }
}
