//! `SCANDUMP` and `LOADCHUNK`, in all three families.
//!
//! Iterator 0 gives a header that only names the kind. Each later call gives up to 16 MiB of the
//! library's chunks, so a value under that size is read in one step however busy it is. For a
//! larger one the iterator carries a stamp, and the dump fails if the value changed meanwhile.

use seenit::Error;
use seenit::encoding::Kind;

use super::{NOT_FOUND, refusal};
use crate::server::{Arg, Call, Outcome, Refusal, Reply, Stored, Word, WrongType};
use crate::value::{Family, Loading, Value};

/// No more chunks join a piece of this size.
const PIECE_BYTES: usize = 15 << 20;
/// The iterator that comes with the last piece. It has no stamp, so it names nothing.
const LAST: u128 = 2;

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
    let is_header = long_iterator(&args[1])? == 1;
    load(call, &args[0], is_header, args[2].bytes(), None, |fault| match fault {
        Fault::Exists => c"ERR item exists".into(),
        Fault::BadHeader => {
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
    BadChunk(Error),
}

/// Loads one piece into a value of `family`, or of any family.
pub fn load(
    call: &mut Call,
    name: &Arg,
    is_header: bool,
    data: &[u8],
    family: Option<Family>,
    word: impl Fn(Fault) -> Refusal,
) -> Outcome {
    let fits = |found| family.is_none_or(|wanted| wanted == found);
    let mut key = call.write(name);
    let value = key.value()?;
    if value.as_ref().is_some_and(|value| !fits(value.family())) {
        return Err(WrongType.into());
    }
    if is_header {
        if value.as_ref().is_some_and(|value| !matches!(value, Value::Loading(_))) {
            return Err(word(Fault::Exists));
        }
        let kind = Kind::of(data).ok().filter(|kind| kind.prefix() == data);
        let loading =
            kind.and_then(|kind| Loading::new(kind).ok()).filter(|loading| fits(loading.family()));
        // A header for a half-loaded key starts it again.
        key.set(Value::Loading(loading.ok_or_else(|| word(Fault::BadHeader))?));
        key.replicate_verbatim(c"seen.loadchunk");
        return Ok(Reply::OK);
    }

    let bad_chunk = |error| match error {
        Error::OutOfMemory { .. } => refusal(&error),
        _ => word(Fault::BadChunk(error)),
    };
    let value = value.ok_or(NOT_FOUND)?;
    let Value::Loading(loading) = value else {
        return Err(bad_chunk(Error::BadArgument("the key is whole, and takes no more chunks")));
    };
    loading.push(data).map_err(bad_chunk)?;
    if loading.is_whole() {
        match loading.finish() {
            Ok(whole) => *value = whole,
            Err(error) => {
                let header = loading.kind.prefix();
                key.replicate(
                    c"seen.loadchunk",
                    c"SEEN.LOADCHUNK",
                    &[Word::Int(1), Word::Bytes(&header)],
                );
                return Err(bad_chunk(error));
            }
        }
    }
    key.replicate_verbatim(c"seen.loadchunk");
    Ok(Reply::OK)
}
