//! `seenit remove`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Access, Settings};

use crate::flags::ReadFlags;
use crate::saved::Request;

#[derive(clap::Args)]
pub struct Remove {
    /// The set's file
    set: PathBuf,

    #[command(flatten)]
    read: ReadFlags,
}

impl Remove {
    pub fn run(self) -> Result<()> {
        let (Remove { set: address, read }, kind) = (&self, Settings::default());
        let (pipeline, set) =
            Request { address, access: Access::Remove, kind, read, is_held: false }.open()?;
        let tally = pipeline.change(&*set)?;
        pipeline.summarize(&[("read", tally.read), ("removed", tally.repeats())]);
        Ok(())
    }
}
