//! `seenit add`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Access, Commit};

use crate::flags::ReadFlags;
use crate::flags::quantity;
use crate::sets::saved::{OverfillFlag, PlaceFlags, Request};
use crate::sets::transient::SetFlags;

#[derive(clap::Args)]
pub struct Add {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    #[command(flatten)]
    force: OverfillFlag,

    /// Add the integers from A to B, both included. Standard input is then read only if named
    #[arg(long, value_name = "A..B", value_parser = range)]
    range: Vec<RangeInclusive<u64>>,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    kind: SetFlags,
}

impl Add {
    pub fn run(self) -> Result<()> {
        let Add { set: address, place, read, .. } = &self;
        let kind = self.kind.settings();
        let (pipeline, set) = Request {
            address,
            place,
            access: Access::Add,
            kind,
            read,
            is_held: false,
            overfill: self.force.overfill,
        }
        .open()?;
        let (mut given, mut added) = (0u64, 0);
        for range in &self.range {
            added += set.add_range(range.clone())?;
            given += range.end() - range.start() + 1;
        }
        if self.range.is_empty() || !read.files.is_empty() {
            let tally = pipeline.change(&*set)?;
            (given, added) = (given + tally.read, added + tally.new);
        } else {
            set.commit(Commit::Last)?;
        }
        pipeline.summarize(&[("read", given), ("added", added)]);
        Ok(())
    }
}

fn range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once("..").ok_or("expected a range such as 0..999")?;
    // Elsewhere ".5e3" is a number, but here it would make "1...5e3" a range.
    let bound = |text: &str| quantity::count(if text.starts_with('.') { "" } else { text });
    let range = bound(first)?..=bound(last)?;
    if range.is_empty() { Err("the range ends before it starts".into()) } else { Ok(range) }
}
