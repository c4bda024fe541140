//! `union`, `intersect` and `diff`, which differ in one word.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Operation, Options, Place};

use crate::flags::ResourceFlags;
use crate::report::Report;
use crate::sets::saved::{OverfillFlag, PlaceFlags, locate, options};
use crate::sets::server::combine;
use crate::streams::output::Output;

#[derive(clap::Args)]
pub struct Combine {
    /// The sets, two or more: files, or redis://HOST:PORT/DB#NAME
    #[arg(value_name = "SET", required = true, num_args = 2..)]
    sets: Vec<PathBuf>,

    #[command(flatten)]
    place: PlaceFlags,

    #[command(flatten)]
    force: OverfillFlag,

    /// Save the result as this set, which may be one of the others [default: print its size]
    #[arg(short, long, value_name = "SET")]
    output: Option<PathBuf>,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Combine {
    pub fn run(self, operation: Operation) -> Result<()> {
        let report = Report::new(&self.resources, None);
        let source = |address: &PathBuf| locate(address, &PlaceFlags { parts: None, ..self.place });
        let sets = self.sets.iter().map(source).collect::<Result<Vec<_>>>()?;
        let sets: Vec<&dyn Place> = sets.iter().map(Box::as_ref).collect();
        let target = self.output.as_deref().map(|to| locate(to, &self.place)).transpose()?;
        let options = Options { overfill: self.force.overfill, ..options(&self.resources)? };
        let keys = combine(operation, &sets, target.as_deref(), &options)?;
        if target.is_none() {
            Output::open(None)?.write(format!("{keys}\n").as_bytes())?;
        }
        report.summarize(&[("keys", keys)]);
        Ok(())
    }
}
