//! What a command answers. The server spells it in RESP2 or RESP3.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_long};

use super::api::{self, Ctx, api};

pub type Outcome = Result<Reply, Refusal>;

/// An error reply.
#[derive(Clone)]
pub enum Refusal {
    /// The server's own "wrong number of arguments".
    Arity,
    /// The whole line. It never quotes a client's bytes.
    Text(Cow<'static, CStr>),
}

impl From<&'static CStr> for Refusal {
    fn from(text: &'static CStr) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self::Text(CString::new(text).unwrap_or_default().into())
    }
}

pub enum Reply {
    Simple(&'static CStr),
    Error(Refusal),
    Null,
    Int(i64),
    /// 1 or 0 in RESP2, a boolean in RESP3.
    Flag(bool),
    Double(f64),
    Bulk(Vec<u8>),
    Array(Vec<Reply>),
    /// An array of flags, without an enum for each.
    Flags(Vec<bool>),
    /// An array of 1 and 0, in both protocols.
    Bits(Vec<bool>),
    /// A flat array in RESP2, a map in RESP3.
    Pairs(Vec<(&'static CStr, Reply)>),
    /// The first for a RESP2 client, the second for a RESP3 one.
    ByProtocol(Box<[Reply; 2]>),
}

impl Reply {
    pub const OK: Self = Self::Simple(c"OK");

    /// A count or a size.
    pub fn count(count: impl TryInto<i64>) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    /// # Safety
    ///
    /// `ctx` must be the running command's.
    pub(super) unsafe fn send(&self, ctx: *mut Ctx) {
        let api = api();
        // SAFETY: the caller's promise. The server copies what it is given.
        unsafe {
            let array = |len: usize| (api.ReplyWithArray)(ctx, len as c_long);
            match self {
                Self::Simple(text) => _ = (api.ReplyWithSimpleString)(ctx, text.as_ptr()),
                Self::Error(Refusal::Arity) => _ = (api.WrongArity)(ctx),
                Self::Error(Refusal::Text(text)) => _ = (api.ReplyWithError)(ctx, text.as_ptr()),
                Self::Null => _ = (api.ReplyWithNull)(ctx),
                Self::Int(number) => _ = (api.ReplyWithLongLong)(ctx, *number),
                Self::Flag(flag) => _ = (api.ReplyWithBool)(ctx, (*flag).into()),
                Self::Double(number) => _ = (api.ReplyWithDouble)(ctx, *number),
                Self::Bulk(bytes) => {
                    _ = (api.ReplyWithStringBuffer)(ctx, bytes.as_ptr(), bytes.len())
                }
                Self::Array(items) => {
                    array(items.len());
                    items.iter().for_each(|item| item.send(ctx));
                }
                Self::Flags(flags) => {
                    array(flags.len());
                    flags.iter().for_each(|&flag| _ = (api.ReplyWithBool)(ctx, flag.into()));
                }
                Self::Bits(bits) => {
                    array(bits.len());
                    bits.iter().for_each(|&bit| _ = (api.ReplyWithLongLong)(ctx, bit.into()));
                }
                Self::Pairs(pairs) => {
                    (api.ReplyWithMap)(ctx, pairs.len() as c_long);
                    for (label, value) in pairs {
                        Self::Simple(label).send(ctx);
                        value.send(ctx);
                    }
                }
                Self::ByProtocol(replies) => {
                    let resp3 = (api.GetContextFlags)(ctx) & api::FLAG_RESP3 != 0;
                    replies[usize::from(resp3)].send(ctx);
                }
            }
        }
    }
}
