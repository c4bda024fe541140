use std::path::PathBuf;

use anyhow::Result;
use seenit_store::Verdict;

use crate::flags::ReadFlags;
use crate::output::Output;
use crate::pipeline::Pipeline;
use crate::sets::SetFlags;

/// Print the first record of each key, in input order
#[derive(clap::Args)]
#[command(before_help = "Example: seenit dedup ids.txt -o unique.txt")]
pub struct Dedup {
    /// Print the other records instead: those whose key came before
    #[arg(long)]
    repeats: bool,

    /// Write to FILE, all or nothing. It may be one of the inputs
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    set: SetFlags,
}

impl Dedup {
    pub fn run(self) -> Result<()> {
        let pipeline = Pipeline::new(&self.read)?;
        let set = self.set.open(pipeline.budget())?;
        let wanted = if self.repeats { Verdict::SEEN } else { Verdict::NEW };
        let mut output = Output::open(self.output.as_deref())?;
        let tally = self.set.explain(pipeline.print(&*set, wanted, &mut output))?;
        output.finish()?;
        let kept = if self.repeats { tally.repeats() } else { tally.read - tally.repeats() };
        pipeline.summarize(&[("read", tally.read), ("kept", kept), ("dropped", tally.read - kept)]);
        Ok(())
    }
}
