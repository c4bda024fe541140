//! `seenit remove`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Access, Settings};

use crate::flags::ReadFlags;
use crate::sets::saved::{PlaceFlags, Request};

#[derive(clap::Args)]
pub struct Remove {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    #[command(flatten)]
    read: ReadFlags,
}

impl Remove {
    pub fn run(self) -> Result<()> {
        let (Remove { set: address, place, read }, kind) = (&self, Settings::default());
        let (pipeline, set) = Request {
            address,
            place,
            access: Access::Remove,
            kind,
            read,
            is_held: false,
            overfill: false,
        }
        .open()?;
        let tally = pipeline.change(&*set)?;
        pipeline.summarize(&[("read", tally.read), ("removed", tally.repeats())]);
        Ok(())
    }
}
