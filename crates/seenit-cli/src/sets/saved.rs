//! From a `SET` argument to an open set, and a pipeline that makes keys as that set does.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use seenit::foreign::Format;
use seenit_redis::{Address, MOST_PARTS};
use seenit_store::{Access, ForeignFile, Options, Pace, Place, Set, SetFile, Settings};

use crate::budget::Budget;
use crate::flags::{ReadFlags, RecordFlags, ResourceFlags};
use crate::pipeline::Pipeline;
use crate::report::say;
use crate::sets::server::{RedissonPlace, ServerPlace};
use crate::streams::output::Output;

// What a `SET` argument leaves unsaid.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct PlaceFlags {
    /// The set is another tool's: guava:KEYS, go-bloom:KEYS, redisson:KEYS, roaring, roaring64,
    /// bitset, bitset-longs or redis-bitmap. KEYS says how keys became bytes, such as utf8
    #[arg(id = "as", long = "as", value_name = "FORMAT[:KEYS]", help_heading = None::<&str>)]
    pub format: Option<Format>,

    /// Spread a new set on a server over N keys, and so over a cluster's primaries
    #[arg(long, value_name = "N", value_parser = parts, help_heading = None::<&str>)]
    pub parts: Option<usize>,
}

fn parts(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MOST_PARTS).contains(count));
    count.ok_or(format!("expected a number from 1 to {MOST_PARTS}"))
}

#[derive(clap::Args)]
pub struct OverfillFlag {
    /// Fill another tool's filter past 60% of its bits, which breaks its rate
    #[arg(long = "force")]
    pub overfill: bool,
}

/// The one place that knows what forms a `SET` can take.
pub fn locate(address: &Path, flags: &PlaceFlags) -> Result<Box<dyn Place>> {
    ensure!(address.as_os_str() != "-", "a set is a file, and can't be standard input or output");
    if Address::is_meant(address.as_os_str().as_encoded_bytes()) {
        let server = ServerPlace::new(address, flags)?;
        return Ok(match flags.format {
            Some(Format::Redisson(keys)) => Box::new(RedissonPlace::new(server, keys)),
            _ => Box::new(server),
        });
    }
    // Taken for a file, it would give each worker a set of its own.
    ensure!(
        !lacks_scheme(address) || address.exists(),
        "{}: a server's address starts with redis://, and a new file with such a name with ./",
        address.display()
    );
    ensure!(flags.parts.is_none(), "{}: --parts is for a set on a server", address.display());
    match flags.format {
        None => Ok(Box::new(SetFile::new(address))),
        Some(format) => Ok(Box::new(ForeignFile::new(address, format))),
    }
}

/// Whether a name reads `HOST:PORT#NAME`, with or without a database.
fn lacks_scheme(address: &Path) -> bool {
    let text = address.to_string_lossy();
    let server = text.split_once('#').and_then(|(start, _)| start.split('/').next());
    let port = server.and_then(|server| server.rsplit_once(':'));
    port.is_some_and(|(host, port)| !host.contains('@') && port.parse::<u16>().is_ok())
}

pub fn options_within(budget: &Budget) -> Options {
    Options { notice: Arc::new(say), ..Options::within(budget.set_limits()) }
}

/// The options of a command that reads no records.
pub fn options(resources: &ResourceFlags) -> Result<Options> {
    Ok(options_within(&Budget::new(resources, None)?))
}

/// Opens the output of a command that uses a set, unless that would overwrite the set.
pub fn open_output(path: Option<&Path>, set: &Path) -> Result<Output> {
    let output = Output::open(path)?;
    let target = output.stream_metadata().or_else(|| path?.metadata().ok());
    let identity = |found: Metadata| (found.dev(), found.ino());
    let is_the_set = target.is_some() && target.map(identity) == set.metadata().ok().map(identity);
    ensure!(!is_the_set, "{}: is both the set and the output", set.display());
    Ok(output)
}

/// What a command that reads records wants of a set.
pub struct Request<'a> {
    pub address: &'a Path,
    pub place: &'a PlaceFlags,
    pub access: Access,
    /// The kind of set that the flags ask for. The key rules come from `read`.
    pub kind: Settings,
    pub read: &'a ReadFlags,
    /// Whether nothing that the command does shows before its input ends.
    pub is_held: bool,
    /// Whether another tool's filter may be filled past its rate.
    pub overfill: bool,
}

impl Request<'_> {
    pub fn open(self) -> Result<(Pipeline, Box<dyn Set>)> {
        let place = locate(self.address, self.place)?;
        let asked =
            Settings { rules: self.read.records.rules(), raw: self.read.records.raw, ..self.kind };
        loop {
            let recorded = place.settings()?.unwrap_or_default();
            let records = RecordFlags {
                ignore_case: asked.rules.ignore_case || recorded.rules.ignore_case,
                normalize: asked.rules.normalize || recorded.rules.normalize,
                raw: asked.raw || recorded.raw,
                ..self.read.records.clone()
            };
            let mut pipeline = Pipeline::with_records(self.read, &records)?;
            pipeline.saved_set = (!records.raw).then(|| place.to_string());
            match place.path() {
                Some(path) => pipeline.keep_apart_from(path)?,
                None => pipeline.budget_mut().reserve_for_wide_chunks(),
            }
            let pace = match (pipeline.is_live(), self.is_held) {
                (false, _) => Pace::Finite,
                (true, true) => Pace::Held,
                (true, false) if place.path().is_some() && place.format().is_none() => Pace::Rounds,
                (true, false) => Pace::Live,
            };
            pipeline.in_rounds = pace == Pace::Rounds;
            let options = Options {
                settings: asked,
                pace,
                overfill: self.overfill,
                ..options_within(pipeline.budget())
            };
            let set = place.open(self.access, &options)?;
            // Another writer may have made or replaced the set while this one waited.
            if (set.settings().rules, set.settings().raw) == (records.rules(), records.raw) {
                pipeline.foreign_set = place.format().map(|format| (format, self.access));
                pipeline.budget_mut().widen_chunks(set.batch_scale());
                return Ok((pipeline, set));
            }
        }
    }
}
