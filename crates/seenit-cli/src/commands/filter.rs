//! `seenit filter`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Access, Settings, Verdict};

use crate::flags::ReadFlags;
use crate::sets::saved::{PlaceFlags, Request, open_output};

#[derive(clap::Args)]
pub struct Filter {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// Print the other records instead: those whose key is not in the set
    #[arg(short = 'v', long)]
    invert: bool,

    /// Write to FILE, all or nothing. It may be one of the inputs
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    read: ReadFlags,
}

impl Filter {
    pub fn run(self) -> Result<()> {
        let Filter { set: address, place, read, .. } = &self;
        let (kind, is_held) = (Settings::default(), self.output.is_some());
        let (pipeline, set) =
            Request { address, place, access: Access::Read, kind, read, is_held, overfill: false }
                .open()?;
        let wanted = if self.invert { Verdict::NEW } else { Verdict::SEEN };
        let mut output = open_output(self.output.as_deref(), address)?;
        let tally = pipeline.print(&*set, wanted, &mut output)?;
        output.finish()?;
        pipeline.summarize(&tally.of_printing(wanted));
        Ok(())
    }
}
