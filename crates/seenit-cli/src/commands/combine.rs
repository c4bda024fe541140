//! `union`, `intersect` and `diff`, which differ in one word.

use std::path::{Path, PathBuf};

use anyhow::Result;
use seenit_store::{Operation, Place};

use crate::flags::ResourceFlags;
use crate::output::Output;
use crate::report::Report;
use crate::saved::{PlaceFlags, locate, options};

#[derive(clap::Args)]
pub struct Combine {
    /// The sets' files, two or more
    #[arg(value_name = "SET", required = true, num_args = 2..)]
    sets: Vec<PathBuf>,

    #[command(flatten)]
    place: PlaceFlags,

    /// Save the result as this set, which may be one of the others [default: print its size]
    #[arg(short, long, value_name = "SET")]
    output: Option<PathBuf>,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Combine {
    pub fn run(self, operation: Operation) -> Result<()> {
        let report = Report::new(&self.resources, None);
        let locate = |address: &Path| locate(address, &self.place);
        let sets = self.sets.iter().map(|address| locate(address)).collect::<Result<Vec<_>>>()?;
        let others: Vec<&dyn Place> = sets[1..].iter().map(Box::as_ref).collect();
        let target = self.output.as_deref().map(locate).transpose()?;
        let keys =
            sets[0].combine(operation, &others, target.as_deref(), &options(&self.resources)?)?;
        if target.is_none() {
            Output::open(None)?.write(format!("{keys}\n").as_bytes())?;
        }
        report.summarize(&[("keys", keys)]);
        Ok(())
    }
}
