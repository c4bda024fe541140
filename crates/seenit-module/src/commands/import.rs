//! Takes RedisBloom's `SCANDUMP` pieces, and the commands in its replication stream and AOF.
//!
//! RedisBloom passes commands on as they came. Only a filter in its layout is sure to take and
//! refuse the same items, so that is what such a command creates. Our own stream never leaves a
//! creation to an add, and has its own spelling for each reserve, which tells the two apart.

use std::ffi::CStr;

use seenit::encoding::Parts;
use seenit::foreign::redisbloom::{BloomChain, CuckooChain, Dump};

use super::dump::Fault;
use crate::server::{self, Arg, Call, Reply, Word, WriteKey};
use crate::value::{AnyBloom, AnyCuckoo, Family, Loading, Value};

/// Which of `names` a word is. RedisBloom goes by the first letters, so its stream may have less.
pub fn option<'a>(call: &Call, word: &Arg, names: &[&'a str]) -> Option<&'a str> {
    let shared = |name: &&str| {
        name.bytes().zip(word.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
    };
    let names = names.iter().copied();
    let nearest = || names.clone().max_by_key(shared).filter(|name| shared(name) > 0);
    names.clone().find(|name| word.is(name)).or_else(|| nearest().filter(|_| call.must_obey()))
}

/// Stores a filter that RedisBloom's stream has created. Its header alone makes it again.
pub fn create(key: &mut WriteKey<'_>, event: &'static CStr, value: Value) {
    let (command, header) = match (value.bloom_chain(), value.cuckoo_chain()) {
        (Some(chain), _) => (c"BF.LOADCHUNK", chain.header()),
        (_, chain) => (c"CF.LOADCHUNK", chain.map(Dump::header).unwrap_or_default()),
    };
    key.set(value);
    key.replicate(event, command, &[Word::Int(1), Word::Bytes(&header)]);
}

/// The reply of `SCANDUMP`, as RedisBloom gives it.
pub fn piece(filter: &impl Dump, iterator: u64) -> Option<Vec<Reply>> {
    let (next, data) = match iterator {
        0 => (1, filter.header()),
        _ => filter.piece_after(iterator).map(|(next, data)| (next, data.to_vec()))?,
    };
    Some(vec![Reply::count(next), Reply::Bulk(data)])
}

/// The value that RedisBloom's header starts.
pub fn start(family: Family, header: &[u8]) -> Result<Value, Fault> {
    fn start_as<T: Dump>(header: &[u8], whole: fn(T) -> Value) -> Result<Value, Fault> {
        let chunk = T::to_chunk(header, 1, header).map_err(|_| Fault::BadHeader)?;
        if let Some(filter) = T::from_header_alone(header, server::memory())? {
            return Ok(whole(filter));
        }
        let mut loading = Loading::new(T::KIND)?;
        loading.push(&chunk)?;
        Ok(Value::Loading(loading.into()))
    }
    match family {
        Family::Bloom => start_as(header, |chain| Value::bloom(AnyBloom::Imported(chain))),
        _ => start_as(header, |chain| Value::cuckoo(AnyCuckoo::Imported(chain))),
    }
}

/// The piece as one of our chunks, if RedisBloom's header began this load.
pub fn to_chunk(loading: &Loading, iterator: u64, piece: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
    let convert = match loading.kind {
        BloomChain::KIND => BloomChain::to_chunk,
        CuckooChain::KIND => CuckooChain::to_chunk,
        _ => return Ok(None),
    };
    let chunk = loading.head().map(|header| convert(header, iterator, piece));
    chunk.transpose().map_err(Fault::BadPiece)
}

/// Writes a piece into a filter that is in service. RedisBloom's are from their header on, so its
/// RDB may have one whose other pieces are still to come in the stream. False if it is ours.
pub fn overwrite(value: &mut Value, iterator: u64, piece: &[u8]) -> Result<bool, Fault> {
    let written = match value {
        Value::Bloom(live) => match &mut live.set {
            AnyBloom::Imported(chain) => chain.overwrite(iterator, piece),
            AnyBloom::Own(_) => return Ok(false),
        },
        Value::Cuckoo(filter) => match &mut **filter {
            AnyCuckoo::Imported(chain) => chain.overwrite(iterator, piece),
            AnyCuckoo::Own(_) => return Ok(false),
        },
        _ => return Ok(false),
    };
    written.map(|()| true).map_err(Fault::BadPiece)
}
