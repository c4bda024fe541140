//! RedisBloom's three types, which we register so that its RDB files and payloads load.
//!
//! The server saves a key under the type that it was loaded as. A filter is saved in RedisBloom's
//! encoding again, so RedisBloom can take it back. A top-k list has been converted, so it is saved
//! as our chunks, under an encoding version that RedisBloom refuses.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use seenit::foreign::redisbloom::{self, BloomChain, CuckooChain, Rdb, RdbValue};

use super::api::{Io, Type, TypeMethods, api};
use super::data_type::{self, Reader, make, stored};
use super::{Loader, memory};
use crate::value::{AnyBloom, AnyCuckoo, Value};

/// Added to our own version, for a converted top-k list. An RDB has room for versions up to 1023.
const CONVERTED: c_int = 512;

const NAMES: [&CStr; 3] = [c"MBbloom--", c"MBbloomCF", c"TopK-TYPE"];
/// Null if RedisBloom's commands are another module's.
static TYPES: [AtomicPtr<Type>; 3] = [const { AtomicPtr::new(ptr::null_mut()) }; 3];

/// RedisBloom's type for a value that its encoding holds in full.
pub(super) fn of(value: &Value) -> Option<*mut Type> {
    let slot = match value {
        Value::Bloom(live) if value.bloom_chain().is_some() && live.rebuild.is_none() => &TYPES[0],
        _ if value.cuckoo_chain().is_some() => &TYPES[1],
        _ => return None,
    };
    Some(slot.load(Relaxed)).filter(|registered| !registered.is_null())
}

pub(super) fn includes(data_type: *mut Type) -> bool {
    !data_type.is_null() && TYPES.iter().any(|known| known.load(Relaxed) == data_type)
}

impl Loader {
    pub fn add_redisbloom_types(&self) -> Result<(), String> {
        let own = data_type::METHODS;
        let types = [
            (BloomChain::VERSION as c_int, TypeMethods { rdb_load: load_bloom, rdb_save, ..own }),
            (CuckooChain::VERSION as c_int, TypeMethods { rdb_load: load_cuckoo, rdb_save, ..own }),
            (CONVERTED + data_type::VERSION, TypeMethods { rdb_load: load_top_k, ..own }),
        ];
        for ((name, slot), (version, methods)) in NAMES.iter().zip(&TYPES).zip(types) {
            slot.store(self.add_type(name, version, &methods)?, Relaxed);
        }
        Ok(())
    }
}

unsafe extern "C" fn load_bloom(io: *mut Io, version: c_int) -> *mut c_void {
    // SAFETY: `io` is the server's, and it loads on its main thread.
    unsafe {
        make("load RedisBloom's Bloom filter", || {
            let chain = BloomChain::read_rdb(&mut Reader::new(io), version as u32, memory())?;
            Ok(Value::bloom(AnyBloom::Imported(chain)))
        })
    }
}

unsafe extern "C" fn load_cuckoo(io: *mut Io, version: c_int) -> *mut c_void {
    // SAFETY: as in `load_bloom`.
    unsafe {
        make("load RedisBloom's cuckoo filter", || {
            let chain = CuckooChain::read_rdb(&mut Reader::new(io), version as u32, memory())?;
            Ok(Value::cuckoo(AnyCuckoo::Imported(chain)))
        })
    }
}

unsafe extern "C" fn load_top_k(io: *mut Io, version: c_int) -> *mut c_void {
    // SAFETY: as in `load_bloom`.
    unsafe {
        if version != 0 {
            return (data_type::METHODS.rdb_load)(io, version - CONVERTED);
        }
        make("load RedisBloom's top-k list", || {
            let converted = redisbloom::read_top_k(&mut Reader::new(io), memory())?;
            Ok(Value::TopK(Box::new(converted.into())))
        })
    }
}

unsafe extern "C" fn rdb_save(io: *mut Io, value: *mut c_void) {
    // SAFETY: `io` is the server's, and it copies the bytes.
    let write = |field: RdbValue<'_>| unsafe {
        match field {
            RdbValue::Unsigned(number) => (api().SaveUnsigned)(io, number),
            RdbValue::Double(number) => (api().SaveDouble)(io, number),
            RdbValue::String(bytes) => (api().SaveStringBuffer)(io, bytes.as_ptr(), bytes.len()),
        }
    };
    // SAFETY: the value is ours.
    let value = &unsafe { stored(value) }.value;
    match (value.bloom_chain(), value.cuckoo_chain()) {
        (Some(chain), _) => chain.write_rdb(write),
        (_, Some(chain)) => chain.write_rdb(write),
        _ => unreachable!("a key changes its type along with its layout"),
    }
}
