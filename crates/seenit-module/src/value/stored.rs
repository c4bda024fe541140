//! A value's stored form, in an RDB, a `DUMP` payload, a rewritten AOF and `SCANDUMP` alike.
//!
//! It is a run of the library's chunks, whose kind says what the value is. During a rebuild it is
//! four such runs: the rebuild's token, the live set, the replacement and the removed keys.
//!
//! In an RDB each chunk is a string. A half-loaded value is the eight bytes that name its kind,
//! then its chunks so far, then an empty string.

use std::convert::Infallible;
use std::iter::Peekable;
use std::marker::PhantomData;
use std::ops::Deref;

use seenit::encoding::{self, Allowance, Decoder, Fields, Kind, Part, Parts};
use seenit::foreign::redisbloom::{BloomChain, CuckooChain};
use seenit::{Bloom, Encode, Error, KeySet, Result, Window};

use super::live::{Member, Pending};
use super::{AnyBloom, AnyCuckoo, AnySet, CuckooFilter, Family, Live, Loading, TopList, Value};
use crate::server;

const CUT_OFF: Error = Error::Undecodable("the data is cut off");
const FOREIGN: Error = Error::Undecodable("it holds a structure that the module does not serve");

/// The family of the value that starts with a chunk of this kind, and how many runs it has.
pub(super) fn layout(kind: Kind) -> Result<(Family, usize)> {
    match kind {
        Bloom::KIND | BloomChain::KIND => Ok((Family::Bloom, 1)),
        KeySet::KIND => Ok((Family::Set, 1)),
        AnyBloom::REBUILDING => Ok((Family::Bloom, 4)),
        AnySet::REBUILDING => Ok((Family::Set, 4)),
        Window::<Bloom>::KIND | Window::<KeySet>::KIND => Ok((Family::Window, 1)),
        CuckooFilter::KIND | CuckooChain::KIND => Ok((Family::Cuckoo, 1)),
        TopList::KIND => Ok((Family::TopK, 1)),
        _ => Err(FOREIGN),
    }
}

/// Reads a value of at most `len` bytes, and takes no string beyond its end.
pub fn read(strings: impl Iterator<Item: Deref<Target = [u8]>>, len: u64) -> Result<Value> {
    let mut source = Source { strings: strings.peekable(), len };
    let first = source.strings.peek().ok_or(CUT_OFF)?;
    let kind = Kind::of(first)?;
    if **first == kind.prefix() {
        return source.loading(kind).map(Box::new).map(Value::Loading);
    }
    Ok(match kind {
        Bloom::KIND | BloomChain::KIND => Value::bloom(source.bloom()?),
        KeySet::KIND => Value::set(source.set()?),
        AnyBloom::REBUILDING => Value::Bloom(Box::new(source.rebuilding(Source::bloom)?)),
        AnySet::REBUILDING => Value::Set(Box::new(source.rebuilding(Source::set)?)),
        Window::<Bloom>::KIND => Value::BloomWindow(Box::new(source.decode()?)),
        Window::<KeySet>::KIND => Value::SetWindow(Box::new(source.decode()?)),
        CuckooFilter::KIND => Value::cuckoo(AnyCuckoo::Own(source.decode()?)),
        CuckooChain::KIND => Value::cuckoo(AnyCuckoo::Imported(source.decode()?)),
        TopList::KIND => Value::TopK(Box::new(source.decode()?)),
        _ => return Err(FOREIGN),
    })
}

struct Source<I: Iterator> {
    strings: Peekable<I>,
    len: u64,
}

impl<I: Iterator<Item: Deref<Target = [u8]>>> Source<I> {
    fn decode<T: Parts>(&mut self) -> Result<T> {
        let mut decoder = Decoder::new(self.len, server::memory());
        loop {
            if let Some(whole) = decoder.push(&self.strings.next().ok_or(CUT_OFF)?)? {
                return Ok(whole);
            }
        }
    }

    fn set(&mut self) -> Result<AnySet> {
        self.decode::<KeySet>().map(AnySet::from)
    }

    fn bloom(&mut self) -> Result<AnyBloom> {
        match Kind::of(self.strings.peek().ok_or(CUT_OFF)?)? {
            BloomChain::KIND => self.decode().map(AnyBloom::Imported),
            _ => self.decode().map(AnyBloom::Own),
        }
    }

    fn rebuilding<S: Member>(&mut self, member: fn(&mut Self) -> Result<S>) -> Result<Live<S>> {
        let Token::<S>(token, _) = self.decode()?;
        let set = member(self)?;
        Ok(Live { set, rebuild: Some(Pending::new(token, member(self)?, self.decode()?)) })
    }

    fn loading(&mut self, kind: Kind) -> Result<Loading> {
        let mut loading = Loading::new(kind)?;
        for string in self.strings.by_ref().skip(1) {
            if string.is_empty() {
                return encoding::require(!loading.is_whole()).map(|()| loading);
            }
            loading.push(&string)?;
        }
        Err(CUT_OFF)
    }
}

pub(super) fn each_chunk(structure: &impl Encode, mut take: impl FnMut(&[u8])) {
    let Ok(()) = structure.for_each_chunk(|chunk| {
        take(chunk);
        Ok::<_, Infallible>(())
    });
}

fn save_live<S: Member>(live: &Live<S>, mut take: impl FnMut(&[u8])) {
    let Some((pending, replacement)) = live.pending() else { return live.set.save(take) };
    each_chunk(&Token::<S>(pending.token, PhantomData), &mut take);
    live.set.save(&mut take);
    replacement.save(&mut take);
    each_chunk(&pending.removed, take);
}

impl Value {
    /// Gives the strings that [`read`] takes.
    pub fn save(&self, mut take: impl FnMut(&[u8])) {
        match self {
            Self::Bloom(live) => save_live(live, take),
            Self::Set(live) => save_live(live, take),
            Self::BloomWindow(window) => each_chunk(&**window, take),
            Self::SetWindow(window) => each_chunk(&**window, take),
            Self::Cuckoo(filter) => filter.save(take),
            Self::TopK(list) => each_chunk(&**list, take),
            Self::Loading(loading) => {
                take(&loading.kind.prefix());
                loading.chunks().for_each(&mut take);
                take(&[]);
            }
        }
    }

    /// Gives the iterators and data of the `SEEN.LOADCHUNK` commands that make this value.
    pub fn dump(&self, mut take: impl FnMut(i64, &[u8])) {
        let mut started = false;
        self.save(|string| {
            let (prefix, rest) = string.split_at(string.len().min(size_of::<u64>()));
            if !std::mem::replace(&mut started, true) {
                take(1, prefix);
            }
            if !rest.is_empty() {
                take(2, string);
            }
        });
    }

    /// Appends the chunk at `cursor`, and returns the next cursor. A rebuild is left out.
    pub fn write_chunk(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        match self {
            Self::Bloom(live) => live.set.write_chunk(cursor, out),
            Self::Set(live) => live.set.keys()?.write_chunk(cursor, out),
            Self::BloomWindow(window) => window.write_chunk(cursor, out),
            Self::SetWindow(window) => window.write_chunk(cursor, out),
            Self::Cuckoo(filter) => filter.write_chunk(cursor, out),
            Self::TopK(list) => list.write_chunk(cursor, out),
            Self::Loading(_) => Err(Error::BadArgument("the key is only partly loaded")),
        }
    }
}

/// The token of a rebuild of an `S`, as a single chunk.
struct Token<S>(u64, PhantomData<S>);

impl<S: Member> Parts for Token<S> {
    const KIND: Kind = S::REBUILDING;
    type Partial = Self;

    fn write_part(&self, _: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        encoding::put(out, [self.0]);
        Ok(None)
    }

    fn read_head(head: &mut Fields<'_>, _: &mut Allowance) -> Result<Self> {
        let [token] = head.words()?;
        // Commands carry it as a signed integer.
        encoding::require(i64::try_from(token).is_ok()).map(|()| Self(token, PhantomData))
    }

    fn read_part(_: &mut Self, _: Part<'_>, _: &mut Allowance) -> Result<()> {
        encoding::require(false)
    }

    fn finish(token: Self) -> Result<Self> {
        Ok(token)
    }
}
