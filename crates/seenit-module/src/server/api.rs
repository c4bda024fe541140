//! The server's C interface: its functions, structures and constants.
//!
//! Redis and Valkey hand a module one function, which looks up the others by name. Valkey answers
//! to the `RedisModule_` names too.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
opaque!(Ctx, Str, Key, Type, Io, Digest, Command, Info);

pub const OK: c_int = 0;
pub const ERR: c_int = 1;

pub const OPEN_READ: c_int = 1;
pub const OPEN_WRITE: c_int = 1 << 1;
pub const KEY_EMPTY: c_int = 0;
pub const KEY_HASH: c_int = 3;

pub const HASH_CFIELDS: c_int = 1 << 2;
pub const HASH_EXISTS: c_int = 1 << 3;

pub const FLAG_REPLICA: c_int = 1 << 3;
pub const FLAG_EVICT: c_int = 1 << 9;
pub const FLAG_REPLICATED: c_int = 1 << 12;
pub const FLAG_LOADING: c_int = 1 << 13;
pub const FLAG_RESP3: c_int = 1 << 22;
pub const FLAG_ASYNC_LOADING: c_int = 1 << 23;

pub const NOTIFY_MODULE: c_int = 1 << 13;

pub const OPTION_HANDLE_IO_ERRORS: c_int = 1;
pub const OPTION_HANDLE_ASYNC_LOAD: c_int = 1 << 2;

pub const CONFIG_MEMORY: c_uint = 1 << 7;
/// Redis 8 alone. Valkey gives this bit another meaning.
pub const CONFIG_UNPREFIXED: c_uint = 1 << 9;

pub type CommandFn = unsafe extern "C" fn(*mut c_void, *const *mut c_void, c_int) -> c_int;
type GetConfig<T> = unsafe extern "C" fn(*const c_char, *mut c_void) -> T;
type SetConfig<T> = unsafe extern "C" fn(*const c_char, T, *mut c_void, *mut *mut Str) -> c_int;
type Unused = *const c_void;

/// Version 3 of `RedisModuleTypeMethods`.
#[repr(C)]
pub struct TypeMethods {
    pub version: u64,
    pub rdb_load: unsafe extern "C" fn(*mut Io, c_int) -> *mut c_void,
    pub rdb_save: unsafe extern "C" fn(*mut Io, *mut c_void),
    pub aof_rewrite: unsafe extern "C" fn(*mut Io, *mut Str, *mut c_void),
    pub mem_usage: unsafe extern "C" fn(*mut c_void) -> usize,
    pub digest: unsafe extern "C" fn(*mut Digest, *mut c_void),
    pub free: unsafe extern "C" fn(*mut c_void),
    pub aux_load: Unused,
    pub aux_save: Unused,
    pub aux_save_triggers: c_int,
    pub free_effort: unsafe extern "C" fn(*mut Str, *mut c_void) -> usize,
    pub unlink: Unused,
    pub copy: unsafe extern "C" fn(*mut Str, *mut Str, *mut c_void) -> *mut c_void,
    pub defrag: Unused,
}

#[repr(C)]
pub struct InfoVersion {
    pub version: c_int,
    pub history_entry_size: usize,
    pub key_spec_size: usize,
    pub arg_size: usize,
}

#[repr(C)]
pub struct CommandInfo {
    pub version: *const InfoVersion,
    pub summary: *const c_char,
    pub complexity: *const c_char,
    pub since: *const c_char,
    pub history: Unused,
    pub tips: Unused,
    pub arity: c_int,
    pub key_specs: *const KeySpec,
    pub args: *const CommandArg,
}

/// A key specification that starts at an index and takes a range. All zeros end a list.
#[repr(C)]
#[derive(Default)]
pub struct KeySpec {
    pub notes: usize,
    pub flags: u64,
    pub begin_search_type: c_int,
    /// A union of 16 bytes, aligned as a pointer, starts here.
    pub union_alignment: [usize; 0],
    pub index: c_int,
    pub union_rest: [c_int; 3],
    pub find_keys_type: c_int,
    pub last_key: c_int,
    pub key_step: c_int,
    pub limit: c_int,
}

/// All zeros end a list.
#[repr(C)]
#[derive(Default)]
pub struct CommandArg {
    pub name: *const c_char,
    pub kind: c_int,
    pub key_spec_index: c_int,
    pub token: *const c_char,
    pub summary: *const c_char,
    pub since: *const c_char,
    pub flags: c_int,
    pub deprecated_since: *const c_char,
    pub subargs: *const CommandArg,
}

macro_rules! functions {
    (
        always { $($name:ident $params:tt $(-> $result:ty)?;)* }
        newer { $($newer:ident $newer_params:tt -> $newer_result:ty;)* }
    ) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn $params $(-> $result)?,)*
            $(pub $newer: Option<unsafe extern "C" fn $newer_params -> $newer_result>,)*
        }

        impl Api {
            /// # Safety
            ///
            /// `find` must give the server's function of that name, or null.
            #[allow(clippy::missing_transmute_annotations)]
            unsafe fn from(find: impl Fn(&str) -> *mut c_void) -> Option<Self> {
                // SAFETY: each signature below is the one that `redismodule.h` declares, and an
                // `Option` of a function pointer is `None` for null.
                unsafe {
                    Some(Self {
                        $($name: std::mem::transmute::<_, Option<_>>(find(symbol!($name)))?,)*
                        $($newer: std::mem::transmute(find(symbol!($newer))),)*
                    })
                }
            }
        }
    };
}

macro_rules! symbol {
    ($name:ident) => {
        concat!("RedisModule_", stringify!($name), "\0")
    };
}

functions! {
    always {
        SetModuleAttribs(*mut Ctx, *const c_char, c_int, c_int);
        IsModuleNameBusy(*const c_char) -> c_int;
        SetModuleOptions(*mut Ctx, c_int);
        Log(*mut Ctx, *const c_char, *const c_char, ...);
        GetContextFlags(*mut Ctx) -> c_int;
        Milliseconds() -> i64;

        TryAlloc(usize) -> *mut u8;
        Free(*mut u8);
        GetUsedMemoryRatio() -> f32;
        GetServerInfo(*mut Ctx, *const c_char) -> *mut Info;
        ServerInfoGetFieldUnsigned(*mut Info, *const c_char, *mut c_int) -> u64;
        FreeServerInfo(*mut Ctx, *mut Info);

        CreateCommand(*mut Ctx, *const c_char, CommandFn, *const c_char, c_int, c_int, c_int) -> c_int;
        GetCommand(*mut Ctx, *const c_char) -> *mut Command;
        SetCommandInfo(*mut Command, *const CommandInfo) -> c_int;
        RegisterNumericConfig(
            *mut Ctx, *const c_char, i64, c_uint, i64, i64,
            GetConfig<i64>, SetConfig<i64>, Unused, *mut c_void
        ) -> c_int;
        RegisterStringConfig(
            *mut Ctx, *const c_char, *const c_char, c_uint,
            GetConfig<*mut Str>, SetConfig<*mut Str>, Unused, *mut c_void
        ) -> c_int;
        LoadConfigs(*mut Ctx) -> c_int;

        CreateString(*mut Ctx, *const u8, usize) -> *mut Str;
        FreeString(*mut Ctx, *mut Str);
        StringPtrLen(*const Str, *mut usize) -> *const u8;
        StringToLongLong(*const Str, *mut i64) -> c_int;
        StringToDouble(*const Str, *mut f64) -> c_int;

        WrongArity(*mut Ctx) -> c_int;
        ReplyWithError(*mut Ctx, *const c_char) -> c_int;
        ReplyWithSimpleString(*mut Ctx, *const c_char) -> c_int;
        ReplyWithLongLong(*mut Ctx, i64) -> c_int;
        ReplyWithBool(*mut Ctx, c_int) -> c_int;
        ReplyWithDouble(*mut Ctx, f64) -> c_int;
        ReplyWithStringBuffer(*mut Ctx, *const u8, usize) -> c_int;
        ReplyWithNull(*mut Ctx) -> c_int;
        ReplyWithArray(*mut Ctx, c_long) -> c_int;
        ReplyWithMap(*mut Ctx, c_long) -> c_int;

        OpenKey(*mut Ctx, *mut Str, c_int) -> *mut Key;
        CloseKey(*mut Key);
        KeyType(*mut Key) -> c_int;
        HashGet(*mut Key, c_int, ...) -> c_int;
        UnlinkKey(*mut Key) -> c_int;
        GetAbsExpire(*mut Key) -> i64;
        SetAbsExpire(*mut Key, i64) -> c_int;
        ModuleTypeGetType(*mut Key) -> *mut Type;
        ModuleTypeGetValue(*mut Key) -> *mut c_void;
        ModuleTypeSetValue(*mut Key, *mut Type, *mut c_void) -> c_int;
        Replicate(*mut Ctx, *const c_char, *const c_char, ...) -> c_int;
        ReplicateVerbatim(*mut Ctx) -> c_int;
        NotifyKeyspaceEvent(*mut Ctx, c_int, *const c_char, *mut Str) -> c_int;

        CreateDataType(*mut Ctx, *const c_char, c_int, *const TypeMethods) -> *mut Type;
        SaveStringBuffer(*mut Io, *const u8, usize);
        SaveUnsigned(*mut Io, u64);
        SaveDouble(*mut Io, f64);
        LoadUnsigned(*mut Io) -> u64;
        LoadDouble(*mut Io) -> f64;
        IsIOError(*mut Io) -> c_int;
        LoadStringBuffer(*mut Io, *mut usize) -> *mut u8;
        EmitAOF(*mut Io, *const c_char, *const c_char, ...);
        DigestAddStringBuffer(*mut Digest, *const u8, usize);
        DigestEndSequence(*mut Digest);
    }
    newer {
        AddACLCategory(*mut Ctx, *const c_char) -> c_int;
        SetCommandACLCategories(*mut Command, *const c_char) -> c_int;
        LoadDefaultConfigs(*mut Ctx) -> c_int;
        MustObeyClient(*mut Ctx) -> c_int;
    }
}

static API: OnceLock<Api> = OnceLock::new();

/// The server's functions.
#[inline(always)]
pub fn api() -> &'static Api {
    // A panic would allocate, which needs this very table.
    API.get().unwrap_or_else(|| std::process::abort())
}

/// Looks the functions up, without allocating. False if the server lacks one.
///
/// # Safety
///
/// `ctx` must be the context that the server passed to `RedisModule_OnLoad`.
pub unsafe fn resolve(ctx: *mut Ctx) -> bool {
    type GetApi = unsafe extern "C" fn(*const c_char, *mut *mut c_void) -> c_int;
    // SAFETY: every context begins with the look-up function, which takes a C string and writes
    // the pointer only if it knows the name.
    let found = unsafe {
        let get_api = ctx.cast::<GetApi>().read();
        Api::from(|name| {
            let mut function = ptr::null_mut();
            get_api(name.as_ptr().cast(), &mut function);
            function
        })
    };
    found.map(|api| API.get_or_init(|| api)).is_some()
}

/// Writes a line to the server's log. `level` is `notice` or `warning`.
pub fn log(level: &CStr, message: &str) {
    let length = c_int::try_from(message.len()).unwrap_or(c_int::MAX);
    // SAFETY: the context may be null, and the format takes a length and that many bytes.
    unsafe {
        let format = c"seenit: %.*s".as_ptr();
        (api().Log)(ptr::null_mut(), level.as_ptr(), format, length, message.as_ptr());
    }
}
