//! `seenit dedup`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use seenit_store::{Access, Verdict};

use crate::flags::ReadFlags;
use crate::pipeline::{Pipeline, Tally};
use crate::sets::saved::{OverfillFlag, PlaceFlags, Request, open_output};
use crate::sets::transient::SetFlags;
use crate::streams::output::{Output, names_stdout};

#[derive(clap::Args)]
pub struct Dedup {
    /// Print the other records instead: those whose key came before
    #[arg(long)]
    repeats: bool,

    /// Also skip the keys in this set, a file or redis://HOST:PORT/DB#NAME, and add the new ones
    /// to it. It is created if need be
    #[arg(long, value_name = "SET")]
    set: Option<PathBuf>,

    #[command(flatten)]
    place: PlaceFlags,

    #[command(flatten)]
    force: OverfillFlag,

    /// Write to FILE, all or nothing. It may be one of the inputs, but with --set it must be new
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    kind: SetFlags,
}

impl Dedup {
    pub fn run(self) -> Result<()> {
        let wanted = if self.repeats { Verdict::SEEN } else { Verdict::NEW };
        let (pipeline, tally) = match &self.set {
            None => self.once(wanted)?,
            Some(address) => self.remembering(address, wanted)?,
        };
        pipeline.summarize(&tally.of_printing(wanted));
        Ok(())
    }

    fn once(&self, wanted: Verdict) -> Result<(Pipeline, Tally)> {
        ensure!(self.place.format.is_none(), "--as names the format of --set, which is missing");
        ensure!(self.place.parts.is_none(), "--parts spreads the set of --set, which is missing");
        let pipeline = Pipeline::new(&self.read)?;
        let set = self.kind.open(&pipeline)?;
        let mut output = Output::open(self.output.as_deref())?;
        let tally = self.kind.explain(pipeline.print(&*set, wanted, &mut output))?;
        output.finish()?;
        Ok((pipeline, tally))
    }

    fn remembering(&self, address: &Path, wanted: Verdict) -> Result<(Pipeline, Tally)> {
        let file = self.output.as_deref().filter(|&path| !names_stdout(path));
        let is_the_set = |file| std::path::absolute(file).ok() == std::path::absolute(address).ok();
        ensure!(
            !file.is_some_and(is_the_set),
            "{}: is both the set and the output",
            address.display()
        );
        let (kind, read, is_held) = (self.kind.settings(), &self.read, file.is_some());
        let (place, overfill) = (&self.place, self.force.overfill);
        let (pipeline, set) =
            Request { address, place, access: Access::Add, kind, read, is_held, overfill }
                .open()?;
        // This comes after the wait for the set, since the other writer may have had the same -o.
        if let Some(file) = file.filter(|file| file.is_file()) {
            bail!(
                "{}: exists, and with --set its records would never be printed again; move it \
                 away, or append with >>",
                file.display()
            );
        }
        let tally =
            pipeline.print_and_commit(&*set, wanted, open_output(file, address)?, is_held)?;
        Ok((pipeline, tally))
    }
}
