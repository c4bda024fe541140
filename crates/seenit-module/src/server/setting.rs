//! Values that `CONFIG GET` and `CONFIG SET` reach.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::api::{self, Str, api};
use super::{Arg, Loader};

/// A whole number.
pub struct Setting {
    pub name: &'static CStr,
    pub range: RangeInclusive<u64>,
    /// Checks a new value against the other settings.
    check: fn(u64) -> Result<(), &'static str>,
    value: AtomicU64,
}

impl Setting {
    pub const fn new(name: &'static CStr, default: u64, range: RangeInclusive<u64>) -> Self {
        Self { name, range, check: |_| Ok(()), value: AtomicU64::new(default) }
    }

    pub const fn checked(mut self, check: fn(u64) -> Result<(), &'static str>) -> Self {
        self.check = check;
        self
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.value.store(value, Relaxed);
    }
}

/// A false-positive rate. The server has no settings of a float type, so it sees a string.
pub struct Rate {
    pub name: &'static CStr,
    /// A higher rate is lowered to this.
    ceiling: f64,
    bits: AtomicU64,
}

impl Rate {
    pub const fn new(name: &'static CStr, default: f64, ceiling: f64) -> Self {
        Self { name, ceiling, bits: AtomicU64::new(default.to_bits()) }
    }

    pub fn get(&self) -> f64 {
        f64::from_bits(self.bits.load(Relaxed))
    }

    pub fn set(&self, text: &Arg) -> Result<(), &'static str> {
        let rate = text.float().filter(|&rate| rate > 0.0 && rate < 1.0);
        let rate = rate.ok_or("the rate must be above 0 and below 1")?;
        self.bits.store(rate.min(self.ceiling).to_bits(), Relaxed);
        Ok(())
    }
}

impl Loader {
    /// Registers one of RedisBloom's numbers. Its present value becomes the default.
    pub fn add_setting(&self, setting: &'static Setting) -> Result<(), String> {
        self.add_number(setting, bare_name())
    }

    /// Registers a number of our own, which is always named `seenit.*`.
    pub fn add_own_setting(&self, setting: &'static Setting) -> Result<(), String> {
        self.add_number(setting, 0)
    }

    /// Registers a size of our own, which may be written as `512mb`.
    pub fn add_size(&self, setting: &'static Setting) -> Result<(), String> {
        self.add_number(setting, api::CONFIG_MEMORY)
    }

    fn add_number(&self, setting: &'static Setting, flags: c_uint) -> Result<(), String> {
        unsafe extern "C" fn get(_: *const c_char, setting: *mut c_void) -> i64 {
            // SAFETY: the server hands back the pointer that was registered.
            unsafe { &*setting.cast::<Setting>() }.get() as i64
        }
        unsafe extern "C" fn set(
            _: *const c_char,
            value: i64,
            setting: *mut c_void,
            error: *mut *mut Str,
        ) -> c_int {
            // SAFETY: as in `get`; `error` is the server's place for a message.
            unsafe {
                let setting = &*setting.cast::<Setting>();
                // A file gives settings one by one, and they need only agree in the end.
                let checked = if LOADED.get() { (setting.check)(value as u64) } else { Ok(()) };
                report(checked.map(|()| setting.set(value as u64)), error)
            }
        }
        let [default, min, max] =
            [setting.get(), *setting.range.start(), *setting.range.end()].map(|n| n as i64);
        let (name, data) = (setting.name, ptr::from_ref(setting).cast_mut().cast());
        // SAFETY: the context is loading the module, and the setting is static.
        registered(name, unsafe {
            (api().RegisterNumericConfig)(
                self.0,
                name.as_ptr(),
                default,
                flags,
                min,
                max,
                get,
                set,
                ptr::null(),
                data,
            )
        })
    }

    /// Registers RedisBloom's rate. Its present value becomes the default.
    pub fn add_rate(&self, rate: &'static Rate) -> Result<(), String> {
        thread_local!(static SHOWN: Cell<*mut Str> = const { Cell::new(ptr::null_mut()) });
        unsafe extern "C" fn get(_: *const c_char, rate: *mut c_void) -> *mut Str {
            // SAFETY: the server hands back the pointer that was registered. It copies the string
            // that we return, so that one can be freed by the next call.
            unsafe {
                let text = (*rate.cast::<Rate>()).get().to_string();
                let previous =
                    SHOWN.replace((api().CreateString)(ptr::null_mut(), text.as_ptr(), text.len()));
                if !previous.is_null() {
                    (api().FreeString)(ptr::null_mut(), previous);
                }
                SHOWN.get()
            }
        }
        unsafe extern "C" fn set(
            _: *const c_char,
            text: *mut Str,
            rate: *mut c_void,
            error: *mut *mut Str,
        ) -> c_int {
            // SAFETY: as in `get`; `error` is the server's place for a message.
            unsafe { report((*rate.cast::<Rate>()).set(&Arg(text)), error) }
        }
        let default = CString::new(rate.get().to_string()).unwrap_or_default();
        let (name, data) = (rate.name, ptr::from_ref(rate).cast_mut().cast());
        // SAFETY: the context is loading the module, the rate is static, and the default is copied.
        registered(name, unsafe {
            (api().RegisterStringConfig)(
                self.0,
                name.as_ptr(),
                default.as_ptr(),
                bare_name(),
                get,
                set,
                ptr::null(),
                data,
            )
        })
    }

    /// Applies the values that the configuration file or `MODULE LOADEX` gave.
    pub fn load_settings(&self, settings: &[&Setting]) -> Result<(), String> {
        // SAFETY: the context is loading the module.
        if unsafe { (api().LoadConfigs)(self.0) } != api::OK {
            return Err("a setting has a bad value".into());
        }
        LOADED.set(true);
        Ok(settings.iter().try_for_each(|setting| (setting.check)(setting.get()))?)
    }
}

thread_local!(static LOADED: Cell<bool> = const { Cell::new(false) });

/// The flag that drops the `seenit.` prefix, on Redis 8, which alone has `LoadDefaultConfigs`.
fn bare_name() -> c_uint {
    if api().LoadDefaultConfigs.is_some() { api::CONFIG_UNPREFIXED } else { 0 }
}

fn registered(name: &CStr, status: c_int) -> Result<(), String> {
    if status == api::OK { Ok(()) } else { Err(format!("the server refused the setting {name:?}")) }
}

/// # Safety
///
/// `error` must be the place that the server gave a setter for its message.
unsafe fn report(outcome: Result<(), &str>, error: *mut *mut Str) -> c_int {
    let Err(cause) = outcome else { return api::OK };
    // SAFETY: the caller's promise. The server frees the string.
    unsafe { error.write((api().CreateString)(ptr::null_mut(), cause.as_ptr(), cause.len())) };
    api::ERR
}
