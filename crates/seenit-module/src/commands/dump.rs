//! `SCANDUMP` and `LOADCHUNK`, in all three families.
//!
//! Iterator 0 gives a header that only names the kind. Each later call gives up to 16 MiB of the
//! library's chunks, so a value under that size is read in one step however busy it is. For a
//! larger one the iterator carries a stamp, and the dump fails if the value changed meanwhile.
//!
//! A filter in RedisBloom's layout has its pieces in `BF.*` and `CF.*`: see [`import`].

use std::ffi::CStr;

use seenit::Error;
use seenit::encoding::Kind;
use seenit::foreign::redisbloom::BadPiece;

use super::{NOT_FOUND, import, refusal};
use crate::server::{Arg, Call, Outcome, Refusal, Reply, Stored, Word, WrongType};
use crate::value::{Family, Loading, Value};

/// No more chunks join a piece of this size.
const PIECE_BYTES: usize = 15 << 20;
/// The iterator that comes with the last piece. It has no stamp, so it names nothing.
const LAST: u128 = 2;
const LOADED: &CStr = c"seen.loadchunk";

/// The next iterator and the data, or `None` at the end. Iterators have a cursor in their low
/// `cursor_bits`, under a stamp of 13 bits.
fn piece(
    stored: &Stored,
    iterator: u128,
    cursor_bits: u32,
) -> Result<Option<(u128, Vec<u8>)>, Refusal> {
    let (stamp, mut data) = (1 + u128::from(stored.stamp()) % 8191, Vec::new());
    let write = |cursor, data: &mut Vec<u8>| {
        stored.value.write_chunk(cursor, data).map_err(|error| refusal(&error))
    };
    let mut cursor =
        match iterator {
            0 => {
                write(0, &mut data)?;
                let kind = Kind::of(&data).map_err(|error| refusal(&error))?;
                return Ok(Some((1, kind.prefix().into())));
            }
            1 => 0,
            _ if iterator >> cursor_bits == 0 => return Ok(None),
            _ if iterator >> cursor_bits == stamp => (iterator % (1 << cursor_bits)) as u64,
            _ => return Err(
                c"ERR the key changed during the dump: start again, or COPY it and dump the copy"
                    .into(),
            ),
        };
    while data.len() < PIECE_BYTES {
        let Some(next) = write(cursor, &mut data)? else { return Ok(Some((LAST, data))) };
        cursor = next;
    }
    if u128::from(cursor) >> cursor_bits != 0 {
        return Err(c"ERR the filter is over 1 TiB: use SEEN.SCANDUMP".into());
    }
    Ok(Some((stamp << cursor_bits | u128::from(cursor), data)))
}

/// The reply of `BF.SCANDUMP` or `CF.SCANDUMP`. Iterators stay below 2^53, for JavaScript's sake.
pub fn filter_piece(stored: &Stored, iterator: u64) -> Result<Option<Vec<Reply>>, Refusal> {
    match (stored.value.bloom_chain(), stored.value.cuckoo_chain()) {
        (Some(chain), _) => return Ok(import::piece(chain, iterator)),
        (_, Some(chain)) => return Ok(import::piece(chain, iterator)),
        _ => {}
    }
    let piece = piece(stored, iterator.into(), 40)?;
    Ok(piece.map(|(next, data)| vec![Reply::count(next), Reply::Bulk(data)]))
}

fn long_iterator(arg: &Arg) -> Result<u128, Refusal> {
    Ok(arg.parse().ok_or(c"ERR invalid iterator")?)
}

/// `SEEN.SCANDUMP`. Sets and windows have 64-bit cursors, so the iterator is a string.
pub fn scan_any(call: &mut Call, args: &[Arg]) -> Outcome {
    let iterator = long_iterator(&args[1])?;
    let key = call.read(&args[0]);
    let (next, data) = piece(key.stored()?.ok_or(NOT_FOUND)?, iterator, 64)?.unwrap_or_default();
    Ok(Reply::Array(vec![Reply::Bulk(next.to_string().into()), Reply::Bulk(data)]))
}

/// `SEEN.LOADCHUNK`.
pub fn load_any(call: &mut Call, args: &[Arg]) -> Outcome {
    // Our chunks say where they belong, so the iterator only tells the header.
    let iterator = if long_iterator(&args[1])? == 1 { 1 } else { LAST as u64 };
    load(call, &args[0], (iterator, args[2].bytes()), None, |fault| match fault {
        Fault::Exists => c"ERR item exists".into(),
        Fault::BadHeader | Fault::BadPiece(_) => {
            c"ERR the data is not the header of a dump that this version reads".into()
        }
        Fault::BadChunk(error) => refusal(&error),
    })
}

/// Why data was not loaded. Each family words these in its own way.
pub enum Fault {
    /// A header came for a key that is whole.
    Exists,
    BadHeader,
    /// One of RedisBloom's.
    BadPiece(BadPiece),
    BadChunk(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::BadChunk(error)
    }
}

/// Loads one piece, with its iterator, into a value of `family`. Without a family, the piece is ours.
pub fn load(
    call: &mut Call,
    name: &Arg,
    (iterator, data): (u64, &[u8]),
    family: Option<Family>,
    word: impl Fn(Fault) -> Refusal,
) -> Outcome {
    let mut key = call.write(name);
    let loaded = match key.value()? {
        Some(value) if family.is_some_and(|wanted| wanted != value.family()) => {
            return Err(WrongType.into());
        }
        // A header for a half-loaded key starts it again.
        None | Some(Value::Loading(_)) if iterator == 1 => {
            start(data, family).map(|value| key.set(value))
        }
        None => return Err(NOT_FOUND.into()),
        Some(_) if iterator == 1 => Err(Fault::Exists),
        Some(Value::Loading(loading)) => match push(loading, (iterator, data), family) {
            Ok(()) if loading.is_whole() => {
                let (header, whole) = (loading.kind.prefix(), loading.finish());
                if whole.is_err() {
                    key.replicate(LOADED, c"SEEN.LOADCHUNK", &[Word::Int(1), Word::Bytes(&header)]);
                }
                whole.map(|value| key.set(value)).map_err(Fault::from)
            }
            pushed => pushed,
        },
        Some(value) => match family.map(|_| import::overwrite(value, iterator, data)) {
            None | Some(Ok(false)) => {
                Err(Error::BadArgument("the key is whole, and takes no more chunks").into())
            }
            Some(written) => written.map(drop),
        },
    };
    loaded.map_err(|fault| match fault {
        Fault::BadChunk(error @ Error::OutOfMemory { .. }) => refusal(&error),
        _ => word(fault),
    })?;
    key.replicate_verbatim(LOADED);
    Ok(Reply::OK)
}

fn start(header: &[u8], family: Option<Family>) -> Result<Value, Fault> {
    let Some(kind) = Kind::of(header).ok().filter(|kind| kind.prefix() == header) else {
        return import::start(family.ok_or(Fault::BadHeader)?, header);
    };
    let fits = |loading: &Loading| family.is_none_or(|wanted| wanted == loading.family());
    Loading::new(kind).ok().filter(fits).map(Box::new).map(Value::Loading).ok_or(Fault::BadHeader)
}

fn push(
    loading: &mut Loading,
    (iterator, data): (u64, &[u8]),
    family: Option<Family>,
) -> Result<(), Fault> {
    let converted =
        if family.is_some() { import::to_chunk(loading, iterator, data)? } else { None };
    Ok(loading.push(converted.as_deref().unwrap_or(data))?)
}
