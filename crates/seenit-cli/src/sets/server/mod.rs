//! Sets on Redis or Valkey, behind the interface that the commands use.

mod claims;
mod combine;
mod open_set;
mod pieces;
mod redisson;
mod refill;
mod sift;
mod window;
mod workbench;

use std::any::Any;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, bail};
pub use combine::combine;
use open_set::OpenSet;
pub use redisson::RedissonPlace;
use refill::Refill;
use seenit::KeyBatch;
use seenit::foreign::Format;
use seenit_redis::{Address, Layout, SetKey, Spec, Store};
use seenit_store::{
    Access, Error, Operation, Options, Place, Result, Set, Settings, Verdict, check_range,
};

use crate::sets::saved::PlaceFlags;

/// The longest key that a set on a server takes.
const MOST_KEY_BYTES: usize = 1 << 20;

/// How many keys go to the server at a time, where they are not a chunk's.
const BATCH_KEYS: usize = 1 << 15;

pub struct ServerPlace {
    address: Address,
    parts: Option<usize>,
    bitmap: bool,
    /// Made at first use, so that bad flags are reported without a server.
    key: OnceLock<SetKey>,
    /// What holds the keys of the set that was opened.
    store: OnceLock<Store>,
}

/// Turns any cause into an error that names the set.
fn blame<E: ToString>(set: &impl fmt::Display) -> impl Fn(E) -> Error {
    |why| Error::Unsuited { path: set.to_string().into(), why: why.to_string() }
}

fn as_server(place: &dyn Place) -> Option<&ServerPlace> {
    (place as &dyn Any).downcast_ref()
}

/// `--raw` only says how lines are cut, so each run is free to choose.
fn settings_of(layout: Layout, raw: bool) -> Settings {
    let Layout { rate, capacity, window, .. } = layout;
    Settings { rate, capacity, window, raw, ..Settings::default() }
}

impl ServerPlace {
    pub fn new(address: &Path, flags: &PlaceFlags) -> anyhow::Result<Self> {
        let address: Address =
            address.to_str().context("a server address must be UTF-8")?.parse()?;
        let bitmap = match flags.format {
            Some(Format::Redisson(_)) if flags.parts.is_some() => {
                bail!("{address}: a Redisson filter has no --parts")
            }
            None | Some(Format::Redisson(_)) => false,
            Some(Format::RedisBitmap) => true,
            Some(other) => {
                bail!(
                    "{address}: {other} is a format of files; on a server, use redis-bitmap or redisson"
                )
            }
        };
        Ok(Self {
            address,
            parts: flags.parts,
            bitmap,
            key: OnceLock::new(),
            store: OnceLock::new(),
        })
    }

    fn key(&self) -> Result<&SetKey> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let key = SetKey::connect(&self.address).map_err(blame(self))?;
        Ok(self.key.get_or_init(|| key))
    }

    fn layout(&self) -> Result<Option<Layout>> {
        self.key()?.layout().map_err(blame(self))
    }

    fn spec(&self, settings: &Settings) -> Result<Spec> {
        if !settings.rules.is_plain() {
            return Err(blame(self)(
                "a set on a server takes no -i or --normalize, since other clients would not apply \
                 them; fold the keys beforehand, or keep the set in a file",
            ));
        }
        let Settings { rate, capacity, window, .. } = *settings;
        Ok(Spec { rate, capacity, window, parts: self.parts, bitmap: self.bitmap })
    }

    /// The settings that the opened set has, unless the flags contradict it.
    fn settle_on(&self, made: Layout, access: Access, asked: &Settings) -> Result<Settings> {
        if let Some(parts) = self.parts.filter(|&parts| parts != made.parts) {
            return Err(blame(self)(format!(
                "--parts {parts} contradicts the set, which has {}; convert it to another name",
                made.parts
            )));
        }
        if self.bitmap && made.store != Store::Bitmap && access != (Access::Rebuild { force: true })
        {
            return Err(blame(self)("--as redis-bitmap contradicts the set, which is no string"));
        }
        let mut settings = settings_of(made, asked.raw);
        // The server's own filter tells six digits of its rate, or none.
        if let (Some(made), Some(asked)) = (settings.rate, asked.rate)
            && (made.is_nan() || (made / asked - 1.0).abs() < 1e-5)
        {
            settings.rate = Some(asked);
        }
        if settings.rate.is_some_and(f64::is_nan)
            && asked.window.is_none()
            && access != Access::Remove
        {
            return Ok(settings);
        }
        settings.for_access(access, asked).map_err(blame(self))
    }
}

impl Place for ServerPlace {
    fn open(&self, access: Access, options: &Options) -> Result<Box<dyn Set>> {
        let (asked, spec) = (&options.settings, self.spec(&options.settings)?);
        let opened = match access {
            Access::Add => self.key()?.create(&spec),
            Access::Read | Access::Remove => self.key()?.open(),
            Access::Rebuild { force } => {
                let old =
                    self.layout()?.map(|old| self.settle_on(old, access, asked)).transpose()?;
                return Ok(Box::new(Refill::start(self, old.unwrap_or(*asked), force)?));
            }
        };
        let set = opened.map_err(blame(self))?;
        self.store.get_or_init(|| set.layout().store);
        let settings = self.settle_on(set.layout(), access, asked)?;
        Ok(Box::new(OpenSet::new(self.key()?.clone(), set, settings, access, options)))
    }

    fn settings(&self) -> Result<Option<Settings>> {
        Ok(self.layout()?.map(|layout| settings_of(layout, false)))
    }

    fn combine(
        &self,
        operation: Operation,
        others: &[&dyn Place],
        target: Option<&dyn Place>,
        options: &Options,
    ) -> Result<u64> {
        combine(operation, &[&[self as &dyn Place], others].concat(), target, options)
    }

    fn path(&self) -> Option<&Path> {
        None
    }

    /// A string is a bitmap with or without `--as`, which shows once the set is open.
    fn format(&self) -> Option<Format> {
        (self.store.get() == Some(&Store::Bitmap)).then_some(Format::RedisBitmap)
    }
}

impl fmt::Display for ServerPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// A key is copied several times on its way, so a longer one is looked up only if there is room.
fn longest_question(options: &Options) -> usize {
    MOST_KEY_BYTES.max(options.limits.staging_bytes / 16)
}

/// Each part gets a command, whose fixed cost needs a few hundred keys to share it.
fn batch_scale(layout: Layout) -> usize {
    layout.parts.div_ceil(16)
}

/// Stages a range of integers, and returns how many were new.
fn add_range(set: &dyn Set, name: &Address, mut range: RangeInclusive<u64>) -> Result<u64> {
    check_range(Path::new(&name.to_string()), set.access(), &range)?;
    // The last goes first, so that a range which a bitmap can't hold is refused at once.
    let (mut batch, mut added) = (KeyBatch::from_iter(range.next_back()), 0);
    while !batch.is_empty() {
        added += set.stage_all(&batch)?.iter().filter(|&&is| is == Verdict::NEW).count() as u64;
        batch.clear_keys();
        range.by_ref().take(BATCH_KEYS).for_each(|int| batch.push_int(int));
    }
    Ok(added)
}
