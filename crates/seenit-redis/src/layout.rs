//! What kind of set a key holds, and the commands that make and check each kind.

use std::collections::HashMap;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, Value, cmd};

use crate::{Error, MOST_PARTS, Result};

/// The first layer of a growing filter of the server's own.
const FIRST_CAPACITY: u64 = 1 << 16;
/// The member that every part of an exact set has. No key is held as this: see `part_of`.
pub const MARKER: u64 = u64::MAX;

/// What a new set is to be. The default is an exact set under one key, which never forgets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spec {
    /// Makes it a Bloom filter, with false positives at this rate.
    pub rate: Option<f64>,
    /// Makes the filter a fixed one, for this many keys in all.
    pub capacity: Option<u64>,
    /// A key is forgotten between 1 and 1.25 of these after it was new, by the server's clock.
    pub window: Option<Duration>,
    /// Spreads the set over this many keys, and so over a cluster's primaries.
    pub parts: Option<usize>,
    /// Makes it a `SETBIT` string, for integers below 2^32.
    pub bitmap: bool,
}

/// The server's type that holds a set's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Store {
    /// One of the seenit module's: `SEEN.*`.
    Module,
    /// A plain set: `SADD`.
    Set,
    /// A string of bits: `SETBIT`.
    Bitmap,
    /// The server's own Bloom filter: `BF.*`.
    Bf,
}

/// What a set on a server is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Layout {
    /// What holds the keys.
    pub store: Store,
    /// A filter's rate of false positives. NaN if the server's own filter doesn't tell.
    pub rate: Option<f64>,
    /// The keys that a fixed filter takes.
    pub capacity: Option<u64>,
    /// How long a key is remembered.
    pub window: Option<Duration>,
    /// The number of keys that it is spread over.
    pub parts: usize,
}

/// The commands that a server offers this user.
#[derive(Clone, Copy)]
pub struct Offer {
    pub module: bool,
    pub bf: bool,
}

impl Spec {
    /// The set that this asks for on such a server.
    pub(crate) fn layout(&self, offer: Offer) -> Result<Layout> {
        let Spec { rate, capacity, window, parts, bitmap } = *self;
        let parts = parts.unwrap_or(1);
        let store = match (rate, window) {
            _ if !(1..=MOST_PARTS).contains(&parts) => Err("a set has from 1 to 1024 parts"),
            (None, _) if capacity.is_some() => Err("a capacity needs --approx"),
            (Some(rate), _) if rate.is_nan() => {
                Err("the server doesn't tell this filter's rate; give it with --approx")
            }
            (Some(rate), _) if !(rate > 0.0 && rate < 1.0) || capacity == Some(0) => {
                Err("a filter needs a rate above 0 and below 1, and a capacity of at least 1")
            }
            (_, Some(span)) if !(0.001..=1e10).contains(&span.as_secs_f64()) => {
                Err("a window on a server is from 1 ms to 316 years long")
            }
            (None, None) if bitmap => Ok(Store::Bitmap),
            _ if bitmap => {
                Err("a redis-bitmap is exact and lasting; leave out --approx and --window")
            }
            _ if offer.module => Ok(Store::Module),
            (None, None) => Ok(Store::Set),
            (Some(_), None) if offer.bf => Ok(Store::Bf),
            (Some(_), None) => Err(
                "the server has neither the seenit module nor BF.* of its own, so --approx can't \
                 work; load the module, or leave it out for a plain Redis set, or use --as \
                 redis-bitmap for ids below 2^32",
            ),
            (_, Some(_)) => {
                Err("--window needs the seenit module, which the server lacks; load it, or leave \
                 --window out and name a new set for each period, or keep the set in a file")
            }
        };
        Ok(Layout { store: store.map_err(Error::unsuited)?, rate, capacity, window, parts })
    }
}

impl Layout {
    pub(crate) fn single(store: Store) -> Self {
        Self { store, rate: None, capacity: None, window: None, parts: 1 }
    }

    /// Whether each part holds the marker, which tells it from one that a plain command made anew.
    pub(crate) fn is_marked(&self) -> bool {
        self.parts > 1 && self.rate.is_none() && self.window.is_none()
    }

    /// A part's share of the capacity, and six standard deviations more, since its share varies.
    pub(crate) fn part_capacity(&self) -> Option<u64> {
        let share = self.capacity?.div_ceil(self.parts as u64);
        Some(if self.parts == 1 { share } else { share + 6 * share.isqrt() + 12 })
    }

    /// Adds the options of `SEEN.RESERVE` or `SEEN.REBUILD`.
    pub(crate) fn with_options(&self, mut command: Cmd) -> Cmd {
        command.arg(self.rate.map(|rate| ("APPROX", rate)));
        command.arg(self.part_capacity().map(|keys| ("CAPACITY", keys)));
        command.arg(self.window.map(|span| ("WINDOW", span.as_secs_f64())));
        command
    }

    /// Makes one part, and changes nothing if it is there. A plain set can't be made empty.
    pub(crate) fn creation(&self, key: &str) -> Option<Cmd> {
        let on_key = |name| cmd(name).arg(key).take();
        Some(match (self.store, self.is_marked()) {
            (Store::Set, false) => return None,
            (Store::Set, true) => on_key("SADD").arg(MARKER).take(),
            (Store::Bitmap, false) => on_key("APPEND").arg("").take(),
            (Store::Bitmap, true) => on_key("SETBIT").arg(0).arg(1).take(),
            (Store::Module, true) => on_key("SEEN.ADD").arg(MARKER).take(),
            (Store::Module, false) => self.with_options(on_key("SEEN.RESERVE")),
            (Store::Bf, _) => {
                let size = (self.rate, self.part_capacity().unwrap_or(FIRST_CAPACITY));
                on_key("BF.RESERVE").arg(size).arg(self.capacity.map(|_| "NONSCALING")).take()
            }
        })
    }

    /// Asks whether a part is still there. [`is_intact`](Self::is_intact) reads the reply.
    pub(crate) fn check(&self, key: &str) -> Cmd {
        match (self.store, self.is_marked()) {
            (Store::Set, true) => cmd("SISMEMBER").arg(key).arg(MARKER).take(),
            (Store::Bitmap, true) => cmd("GETBIT").arg(key).arg(0).take(),
            (Store::Module, true) => cmd("SEEN.HAS").arg(key).arg(MARKER).take(),
            (Store::Module, false) => cmd("SEEN.INFO").arg(key).take(),
            _ => cmd("EXISTS").arg(key).take(),
        }
    }

    pub(crate) fn is_intact(&self, reply: &Value) -> bool {
        match reply.as_sequence() {
            None => *reply == Value::Int(1),
            Some([found]) => *found == Value::Int(1),
            // SEEN.ADD on a missing part would have made an exact set.
            Some(_) => Report::from_redis_value_ref(reply).is_ok_and(|report| {
                let found = report.module_layout();
                (found.rate.is_some(), found.window.is_some())
                    == (self.rate.is_some(), self.window.is_some())
            }),
        }
    }
}

/// The reply of `SEEN.INFO` or `BF.INFO`.
pub struct Report(HashMap<String, Value>);

impl FromRedisValue for Report {
    fn from_redis_value(reply: Value) -> std::result::Result<Self, redis::ParsingError> {
        HashMap::from_redis_value(reply).map(Self)
    }
}

impl Report {
    pub fn get<T: FromRedisValue>(&self, field: &str) -> Option<T> {
        T::from_redis_value_ref(self.0.get(field)?).ok()
    }

    pub fn module_layout(&self) -> Layout {
        let seconds = self.get::<f64>("window");
        Layout {
            // A window divides its rate and multiplies it back.
            rate: self.get::<f64>("rate").and_then(|rate| format!("{rate:.12e}").parse().ok()),
            capacity: self.get("capacity"),
            window: seconds.map(|seconds| Duration::from_micros((seconds * 1e6).round() as u64)),
            ..Layout::single(Store::Module)
        }
    }

    /// `debug` is the reply of `BF.DEBUG`, which alone has RedisBloom's rate: that of each layer.
    pub fn bf_layout(&self, debug: &[String]) -> Layout {
        let grows = self.get::<u64>("Expansion rate").is_some_and(|growth| growth > 0);
        let first_layer = debug.get(1).and_then(|layer| layer.split_once("ratio:"));
        let share = first_layer.and_then(|(_, rate)| rate.trim().parse::<f64>().ok());
        // A growing filter's first layer has half of the rate.
        let rate = share.map(|share| if grows { 2.0 * share } else { share });
        Layout {
            rate: Some(self.get("Error rate").or(rate).unwrap_or(f64::NAN)),
            capacity: self.get("Capacity").filter(|_| !grows),
            ..Layout::single(Store::Bf)
        }
    }
}
