//! Reads an exact set's keys. One thread keeps the server busy while the caller's takes them.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{panic, thread};

use redis::{Cmd, Value};
use seenit::encoding::unpack_keys;
use seenit::{Key, KeyBatch};

use crate::layout::MARKER;
use crate::parts::key_of;
use crate::{Error, RedisSet, Request, Result, Server, Store};

/// The module reads a whole table of integers to give any of them, so it is asked for many. It
/// gives fewer of long texts.
const MODULE_KEYS: usize = 65_536;
const PLAIN_KEYS: usize = 4096;
/// The size of a bitmap's page, of a batch's texts, and about that of a plain set's page.
const PAGE_BYTES: usize = 256 << 10;
/// Parts are scanned side by side, as far as their pages come to about this much.
const ROUND_BYTES: usize = 2 << 20;
const MOST_PAGES: usize = 8;
const BATCH_KEYS: usize = 16_384;

/// What a part gave at one step of its scan.
struct Page {
    part: usize,
    members: Members,
}

enum Members {
    /// A bitmap's bytes, from this one on.
    Bits(u64, Vec<u8>),
    Packed(Vec<u8>),
    Plain(Vec<Vec<u8>>),
}

impl Members {
    /// Reads the reply to a step from `cursor`, with the next cursor. That is 0 at the end.
    fn read(store: Store, cursor: u64, reply: Value) -> Result<(u64, Self)> {
        Ok(match store {
            Store::Bitmap => {
                let bits: Vec<u8> = redis::from_redis_value(reply)?;
                let next = if bits.len() == PAGE_BYTES { cursor + PAGE_BYTES as u64 } else { 0 };
                (next, Self::Bits(cursor, bits))
            }
            Store::Module => {
                redis::from_redis_value(reply).map(|(next, packed)| (next, Self::Packed(packed)))?
            }
            _ => redis::from_redis_value(reply)
                .map(|(next, members)| (next, Self::Plain(members)))?,
        })
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Bits(_, bytes) | Self::Packed(bytes) => bytes.len(),
            Self::Plain(members) => members.iter().map(Vec::len).sum(),
        }
    }

    /// Visits each but the marker.
    fn visit(
        &self,
        is_marked: bool,
        visit: impl FnMut(Key<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let members = match self {
            Self::Bits(start, bits) => {
                let members =
                    ones(*start, bits).filter_map(|bit| bit.checked_sub(is_marked.into()));
                return Ok(members.map(Key::Int).try_for_each(visit));
            }
            Self::Packed(packed) => unpack_keys(packed).map_err(|_| Error::StrangeReply)?,
            Self::Plain(members) => members.iter().map(|member| Key::new(member)).collect(),
        };
        let members = members.into_iter();
        Ok(members.filter(|&member| !is_marked || member != Key::Int(MARKER)).try_for_each(visit))
    }
}

/// The offsets of the bits that are set in a string's bytes from `start` on. The highest is first.
fn ones(start: u64, bits: &[u8]) -> impl Iterator<Item = u64> {
    let (words, rest) = bits.as_chunks();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    let words = words.iter().copied().chain([last]).map(u64::from_be_bytes);
    (8 * start..).step_by(64).zip(words).flat_map(|(first, mut word)| {
        std::iter::from_fn(move || {
            let highest = word.checked_ilog2()?;
            word ^= 1 << highest;
            Some(first + 63 - u64::from(highest))
        })
    })
}

/// Keys on their way into a batch, which takes its texts fastest all at once.
#[derive(Default)]
struct Gathered {
    batch: KeyBatch,
    texts: Vec<Range<u32>>,
}

impl Gathered {
    #[inline]
    fn push(&mut self, key: Key<'_>) {
        let Key::Bytes(text) = key else { return self.batch.push(key) };
        let start = self.batch.bytes.len() as u32;
        self.batch.bytes.extend_from_slice(text);
        self.texts.push(start..self.batch.bytes.len() as u32);
    }

    fn is_full(&self) -> bool {
        self.batch.len() + self.texts.len() >= BATCH_KEYS || self.batch.bytes.len() >= PAGE_BYTES
    }

    fn hand_to(&mut self, visit: impl FnOnce(&KeyBatch) -> ControlFlow<()>) -> ControlFlow<()> {
        self.batch.extend_from_ranges(self.texts.drain(..));
        let flow = visit(&self.batch);
        self.batch.clear_keys();
        self.batch.bytes.clear();
        flow
    }
}

impl RedisSet {
    /// Visits an exact set's keys in batches, in no order. A key that is there throughout comes at
    /// least once, and others may work on the set meanwhile.
    ///
    /// # Errors
    ///
    /// If the set is a filter, the server fails, or a part is gone. That may show only at the end.
    pub fn scan(&self, mut visit: impl FnMut(&KeyBatch) -> ControlFlow<()>) -> Result<()> {
        let (layout, mut gathered) = (self.layout(), Gathered::default());
        if layout.rate.is_some() {
            return Err(Error::unsuited(
                "a Bloom filter doesn't hold its keys, so they can't be listed; pass candidates to \
                 `seenit filter`, or use an exact set",
            ));
        }
        thread::scope(|scope| {
            let (outbox, inbox) = sync_channel(0);
            let fetch = move || self.key.with_server(|server| self.fetch_pages(server, &outbox));
            let fetcher =
                thread::Builder::new().spawn_scoped(scope, fetch).map_err(Error::no_thread)?;
            for Page { part, members } in inbox.into_iter().flatten() {
                let flow = members.visit(layout.is_marked(), |member| {
                    key_of(member, part, layout.parts)
                        .into_iter()
                        .for_each(|key| gathered.push(key));
                    if gathered.is_full() {
                        gathered.hand_to(&mut visit)
                    } else {
                        ControlFlow::Continue(())
                    }
                })?;
                if flow.is_break() {
                    return Ok(());
                }
            }
            fetcher.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            let _ = gathered.hand_to(visit);
            Ok(())
        })
    }

    /// Sends the pages of each round trip, until there are no more or nobody takes them.
    fn fetch_pages(&self, server: &mut Server, outbox: &SyncSender<Vec<Page>>) -> Result<()> {
        let (store, changes) = (self.layout().store, server.breaks() + server.redirections);
        let mut scans = Vec::from_iter((0..self.layout().parts).rev().map(|part| (part, 0)));
        // Both start low, since the length of the keys is not known yet.
        let (mut width, mut plain_keys) = (1, 1);
        while !scans.is_empty() {
            let round = scans.split_off(scans.len().saturating_sub(width));
            let requests =
                round.iter().map(|&(part, cursor)| self.scan_request(part, cursor, plain_keys));
            let (replies, mut pages) = (server.ask_all(requests)?, Vec::new());
            for ((part, cursor), reply) in round.into_iter().zip(replies) {
                let (next, members) = Members::read(store, cursor, reply)?;
                scans.extend((next != 0).then_some((part, next)));
                pages.push(Page { part, members });
            }
            let largest = pages.iter().map(|page| page.members.bytes()).fold(1, usize::max);
            width = (ROUND_BYTES / largest).clamp(1, MOST_PAGES.min(width + 1));
            plain_keys =
                (plain_keys * PAGE_BYTES / largest).clamp(1, PLAIN_KEYS.min(4 * plain_keys));
            if outbox.send(pages).is_err() {
                return Ok(());
            }
        }
        self.check(server)?;
        // An SSCAN cursor means nothing to another process, which hashes with its own seed.
        if store != Store::Bitmap && server.breaks() + server.redirections > changes {
            return Err(Error::unsuited(
                "a connection broke or a part moved while the set was read; try again",
            ));
        }
        Ok(())
    }

    fn scan_request(&self, part: usize, cursor: u64, plain_keys: usize) -> Request {
        let key = &self.part_names()[part];
        let mut command = Cmd::new();
        match self.layout().store {
            Store::Bitmap => command.arg(("GETRANGE", key, cursor, cursor + PAGE_BYTES as u64 - 1)),
            Store::Module => {
                command.arg(("SEEN.SCAN", key, cursor, "COUNT", MODULE_KEYS, "PACKED"))
            }
            _ => command.arg(("SSCAN", key, cursor, "COUNT", plain_keys)),
        };
        Request::new(key, &command)
    }
}
