//! Reads a set's size, or its encoding.

use std::sync::atomic::Ordering::Relaxed;

use redis::{Cmd, cmd};

use crate::layout::Report;
use crate::set_key::check_parts;
use crate::{Error, RedisSet, Request, Result, Server, Store};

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
                Err(error) => Some(Err(self.shape.explain(part, error))),
            }
        }))
    }
}
