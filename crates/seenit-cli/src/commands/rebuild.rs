//! `seenit rebuild`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::Access;

use crate::flags::ReadFlags;
use crate::sets::saved::{PlaceFlags, Request};
use crate::sets::transient::SetFlags;

#[derive(clap::Args)]
pub struct Rebuild {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// Allow a result under half the old size, and flags that the set wasn't made with
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    kind: SetFlags,
}

impl Rebuild {
    pub fn run(self) -> Result<()> {
        let Rebuild { set: address, place, read, .. } = &self;
        let (access, kind) = (Access::Rebuild { force: self.force }, self.kind.settings());
        let (pipeline, set) =
            Request { address, place, access, kind, read, is_held: true, overfill: self.force }
                .open()?;
        let tally = pipeline.change(&*set)?;
        pipeline.summarize(&[("read", tally.read), ("keys", tally.new)]);
        Ok(())
    }
}
