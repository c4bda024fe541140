//! `seenit count`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::CappedSet;

use crate::flags::ReadFlags;
use crate::pipeline::Pipeline;
use crate::streams::output::Output;

#[derive(clap::Args)]
pub struct Count {
    /// Write to FILE, all or nothing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    read: ReadFlags,
}

impl Count {
    pub fn run(self) -> Result<()> {
        let pipeline = Pipeline::new(&self.read)?;
        let mut output = Output::open(self.output.as_deref())?;
        let tally = pipeline.tally(&CappedSet::new(pipeline.budget().set_limits()))?;
        output.write(format!("{}\n", tally.new).as_bytes())?;
        output.finish()?;
        pipeline.summarize(&[
            ("read", tally.read),
            ("distinct", tally.new),
            ("repeats", tally.repeats()),
        ]);
        Ok(())
    }
}
