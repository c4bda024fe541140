//! Reads a whole set: its size, its keys, or its encoding.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use redis::{Cmd, Value, cmd};
use seenit::encoding::unpack_keys;
use seenit::{Key, KeyBatch};

use crate::layout::{MARKER, Report};
use crate::parts::key_of;
use crate::set_key::check_parts;
use crate::{Error, RedisSet, Request, Result, Server, Store};

const SCAN_KEYS: usize = 4096;
const SCAN_BYTES: u64 = 256 << 10;
/// How many parts are scanned side by side.
const SCAN_PARTS: usize = 8;
const VISIT_KEYS: usize = 16_384;

/// How large a set is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Size {
    /// The keys it holds. A filter counts those that were new to it.
    pub keys: u64,
    /// The memory that its parts take on the servers, or 0 if they don't tell.
    pub bytes: u64,
    /// A filter's chance of a false positive now, if the server tells.
    pub current_rate: Option<f64>,
}

impl RedisSet {
    /// A missing part reads as an empty one, so this follows every reading.
    pub(crate) fn check(&self, server: &mut Server) -> Result<()> {
        if self.must_exist.load(Relaxed) { check_parts(server, &self.shape) } else { Ok(()) }
    }

    /// The size of all parts together.
    ///
    /// # Errors
    ///
    /// If the server fails, or a part is gone.
    pub fn size(&self) -> Result<Size> {
        let (layout, parts) = (self.layout(), self.part_names());
        let each = |words: &'static [&str]| {
            parts.iter().map(move |key| Request::new(key, Cmd::new().arg(words).arg(key)))
        };
        let sum = |server: &mut Server, words| {
            server.ask_all::<Option<u64>>(each(words)).map(|all| all.into_iter().flatten().sum())
        };
        let reported = |server: &mut Server, words, keys, bytes| {
            let reports: Vec<Report> = server.ask_all(each(words))?;
            let sum = |field| reports.iter().filter_map(|report| report.get::<u64>(field)).sum();
            // A key meets one part, so the rate is their mean.
            let rates = reports.iter().map(|report| report.get::<f64>("current_rate"));
            let current_rate = rates.sum::<Option<f64>>().map(|sum| sum / parts.len() as f64);
            Ok(Size { keys: sum(keys), bytes: sum(bytes), current_rate })
        };
        let counted = |server: &mut Server, keys, bytes| -> Result<Size> {
            // Some managed servers deny MEMORY.
            let bytes =
                sum(server, bytes).or_else(|error: Error| error.code().map(|_| 0).ok_or(error))?;
            Ok(Size { keys: sum(server, keys)?, bytes, current_rate: None })
        };
        self.key.with_server(|server| {
            let size = match layout.store {
                Store::Module => reported(server, &["SEEN.INFO"], "keys", "bytes"),
                Store::Bf => reported(server, &["BF.INFO"], "Number of items inserted", "Size"),
                Store::Set => counted(server, &["SCARD"], &["MEMORY", "USAGE"]),
                Store::Bitmap => counted(server, &["BITCOUNT"], &["STRLEN"]),
            };
            let size = self.check(server).and(size)?;
            let markers = if layout.is_marked() { parts.len() as u64 } else { 0 };
            Ok(Size { keys: size.keys.saturating_sub(markers), ..size })
        })
    }

    /// Visits an exact set's keys in batches, in no order. A key that is there throughout comes at
    /// least once, and others may work on the set meanwhile.
    ///
    /// # Errors
    ///
    /// If the set is a filter, the server fails, or a part is gone. That may show only at the end.
    pub fn scan(&self, mut visit: impl FnMut(&KeyBatch) -> ControlFlow<()>) -> Result<()> {
        if self.layout().rate.is_some() {
            return Err(Error::unsuited(
                "a Bloom filter doesn't hold its keys, so they can't be listed; pass candidates to \
                 `seenit filter`, or use an exact set",
            ));
        }
        self.key.with_server(|server| {
            let (mut waiting, mut scans) = (0..self.layout().parts, Vec::new());
            let (mut batch, mut is_stopped) = (KeyBatch::default(), false);
            let mut hand_over = |batch: &mut KeyBatch| {
                is_stopped = is_stopped || visit(batch).is_break();
                batch.clear_keys();
                batch.bytes.clear();
                is_stopped
            };
            // SSCAN limits a reply's keys and not its bytes, so their length is found out first.
            let mut count = if self.layout().store == Store::Set { 1 } else { SCAN_KEYS };
            let changes = server.breaks() + server.redirections;
            loop {
                scans.extend(waiting.by_ref().take(SCAN_PARTS - scans.len()).map(|part| (part, 0)));
                if scans.is_empty() {
                    break;
                }
                let requests =
                    scans.iter().map(|&(part, cursor)| self.scan_request(part, cursor, count));
                let replies = server.ask_all(requests)?;
                let (mut members, mut bytes) = (0, 0);
                for ((part, cursor), reply) in scans.iter_mut().zip(replies) {
                    let mut has_stopped = false;
                    *cursor = self.read_scan(*cursor, reply, |member| {
                        members += 1;
                        if let Key::Bytes(text) = member {
                            bytes += text.len();
                        }
                        key_of(member, *part, self.layout().parts)
                            .into_iter()
                            .for_each(|key| batch.push(key));
                        if batch.len() >= VISIT_KEYS || batch.bytes.len() >> 18 > 0 {
                            has_stopped = hand_over(&mut batch);
                        }
                    })?;
                    if has_stopped {
                        return Ok(());
                    }
                }
                let fitting = (SCAN_BYTES as usize * members).checked_div(bytes);
                count = fitting.unwrap_or(SCAN_KEYS).clamp(1, SCAN_KEYS.min(4 * count));
                scans.retain(|&(_, cursor)| cursor != 0);
            }
            self.check(server)?;
            // An SSCAN cursor means nothing to another process, which hashes with its own seed.
            if self.layout().store != Store::Bitmap
                && server.breaks() + server.redirections > changes
            {
                return Err(Error::unsuited(
                    "a connection broke or a part moved while the set was read; try again",
                ));
            }
            hand_over(&mut batch);
            Ok(())
        })
    }

    fn scan_request(&self, part: usize, cursor: u64, count: usize) -> Request {
        let key = &self.part_names()[part];
        let mut command = Cmd::new();
        match self.layout().store {
            Store::Bitmap => command.arg(("GETRANGE", key, cursor, cursor + SCAN_BYTES - 1)),
            Store::Module => command.arg(("SEEN.SCAN", key, cursor, "COUNT", SCAN_KEYS, "PACKED")),
            _ => command.arg(("SSCAN", key, cursor, "COUNT", count)),
        };
        Request::new(key, &command)
    }

    /// Visits the members in a reply, but not the marker, and returns the next cursor.
    fn read_scan(&self, cursor: u64, reply: Value, mut visit: impl FnMut(Key<'_>)) -> Result<u64> {
        let is_marked = self.layout().is_marked();
        if let Value::BulkString(bits) = &reply {
            let (words, rest) = bits.as_chunks();
            let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
            for (start, &word) in (8 * cursor..).step_by(64).zip(words.iter().chain([&last])) {
                let mut word = u64::from_be_bytes(word);
                while word != 0 {
                    let offset = start + u64::from(word.leading_zeros());
                    word ^= 1 << word.ilog2();
                    if let Some(int) = offset.checked_sub(is_marked.into()) {
                        visit(Key::Int(int));
                    }
                }
            }
            return Ok(if bits.len() as u64 == SCAN_BYTES { cursor + SCAN_BYTES } else { 0 });
        }
        let (next, members): (u64, Value) = redis::from_redis_value(reply)?;
        let members = match &members {
            Value::BulkString(packed) => unpack_keys(packed).ok(),
            Value::Array(members) => members.iter().map(as_key).collect(),
            _ => None,
        };
        let members = members.ok_or(Error::StrangeReply)?.into_iter();
        members.filter(|&member| !is_marked || member != Key::Int(MARKER)).for_each(visit);
        Ok(next)
    }

    /// Reads one part of a set in the module as the library's [encoding](seenit::encoding), in
    /// pieces of whole chunks. A part of over 15 MiB must not change meanwhile.
    ///
    /// # Errors
    ///
    /// If the set is not the module's. A piece is an error if the server fails or the part changes.
    ///
    /// # Panics
    ///
    /// If there is no such part.
    pub fn dump(&self, part: usize) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        if self.layout().store != Store::Module {
            return Err(Error::unsuited(
                "the server's own filter has a layout that seenit's lack; build the copy from the \
                 true keys",
            ));
        }
        // Iterator 0 gives a header, which only repeats the start of the first chunk.
        let (key, mut iterator) = (&self.part_names()[part], Some(String::from("1")));
        Ok(std::iter::from_fn(move || {
            let command = cmd("SEEN.SCANDUMP").arg(key).arg(iterator.take()?).take();
            match self.key.with_server(|server| server.ask::<(String, Vec<u8>)>(key, &command)) {
                Ok((next, _)) if next == "0" => None,
                Ok((next, piece)) => {
                    iterator = Some(next);
                    Some(Ok(piece))
                }
                Err(error) => Some(Err(error.on_part(key))),
            }
        }))
    }
}

fn as_key(member: &Value) -> Option<Key<'_>> {
    if let Value::BulkString(text) = member { Some(Key::new(text)) } else { None }
}
