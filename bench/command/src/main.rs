//! Races the `seenit` command against its peers, and checks every answer.

mod answer;
mod chart;
mod compare;
mod headline;
mod peers;
mod rows;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use seenit_bench::{Input, Kind, Layout, count};

/// Races the seenit command against its peers. Without a subcommand it runs `compare`.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: compare::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Times seenit and the peers on PATH, and prints a Markdown table
    Compare(compare::Options),
    /// Pipes billions of keys through `seenit dedup --memory 1G`
    Headline(headline::Options),
    /// Draws the table of a page like docs/performance.md as SVG, on standard output
    Chart { page: PathBuf },
    /// Writes an input to standard output
    Generate {
        kind: Kind,
        #[arg(long, default_value = "lines")]
        layout: Layout,
        /// How many lines, such as 5e9
        #[arg(long, value_parser = count)]
        lines: u64,
        /// How many of them differ [default: all]
        #[arg(long, value_parser = count)]
        distinct: Option<u64>,
        #[arg(long, default_value_t = SEED)]
        seed: u64,
        /// Write what this command should print for the input instead
        #[arg(long)]
        answer: Option<answer::Answer>,
    },
    /// Writes the first occurrence of each line of a file, by way of a plain hash set
    #[command(hide = true)]
    Reference { file: PathBuf },
    /// Touches this much memory and frees it
    #[command(hide = true)]
    Warm { bytes: usize },
}

const SEED: u64 = 1;

/// Where things are.
#[derive(Args)]
struct Places {
    /// The folder that keeps inputs and their answers between runs [default: one beside this program]
    #[arg(long, env = "SEENIT_BENCH_DATA")]
    data: Option<PathBuf>,
}

impl Places {
    fn data(&self) -> Result<PathBuf> {
        let folder = self.data.clone().map_or_else(|| beside_this_program("bench-data"), Ok)?;
        std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        Ok(folder)
    }
}

fn beside_this_program(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// This program again. Whatever needs much memory runs there: see [`measure::Usage::peak_mib`].
fn this_program() -> Result<std::process::Command> {
    Ok(std::process::Command::new(std::env::current_exe()?))
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command.unwrap_or(Command::Compare(cli.compare)) {
        Command::Compare(options) => compare::run(&options),
        Command::Headline(options) => headline::run(&options),
        Command::Chart { page } => {
            print!("{}", chart::draw(&std::fs::read_to_string(page)?)?);
            Ok(())
        }
        Command::Reference { file } => answer::write_reference(&file, io::stdout().lock()),
        Command::Warm { bytes } => Ok(seenit_bench::warm_memory(bytes)?),
        Command::Generate { kind, layout, lines, distinct, seed, answer } => {
            let input = Input { kind, layout, lines, distinct: distinct.unwrap_or(lines), seed };
            // `Stdout` would search every batch for its last line end.
            let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            match answer.map_or_else(|| input.write(&out), |answer| answer.write(&input, &out)) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result?),
            }
        }
    }
}
