//! CRoaring's side of the races. Each job runs in a process of its own, as the command does.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result};
use croaring::{Bitmap, BitmapView, Portable};

#[derive(clap::Subcommand)]
pub enum Job {
    /// Writes the integers in a text file as a Roaring file without run containers
    #[command(hide = true)]
    RoaringBuild { text: PathBuf, file: PathBuf },
    /// Prints the size of the intersection of two Roaring files
    #[command(hide = true)]
    RoaringIntersect {
        a: PathBuf,
        b: PathBuf,
        /// Queries the bytes as they were read, which skips a copy and every check
        #[arg(long)]
        view: bool,
    },
}

impl Job {
    pub fn run(self) -> Result<()> {
        match self {
            Job::RoaringBuild { text, file } => {
                let lines = BufReader::new(File::open(text)?).lines();
                let mut ints =
                    lines.map(|line| Ok(line?.parse()?)).collect::<Result<Vec<u32>>>()?;
                ints.sort_unstable();
                let mut bitmap = Bitmap::of(&ints);
                bitmap.remove_run_compression();
                fs::write(file, bitmap.serialize::<Portable>())?;
            }
            Job::RoaringIntersect { a, b, view: false } => {
                let load = |path| -> Result<Bitmap> {
                    Bitmap::try_deserialize::<Portable>(&fs::read(path)?)
                        .context("not a Roaring file")
                };
                println!("{}", load(a)?.and_cardinality(&load(b)?));
            }
            Job::RoaringIntersect { a, b, view: true } => {
                let bytes = [fs::read(a)?, fs::read(b)?];
                // SAFETY: the benchmark has just had CRoaring write these files.
                let [a, b] = bytes
                    .each_ref()
                    .map(|bytes| unsafe { BitmapView::deserialize::<Portable>(bytes) });
                println!("{}", a.and_cardinality(&b));
            }
        }
        Ok(())
    }
}
