//! Races the filters against their peers, and measures their error rates.

mod accuracy;
mod keys;
mod membership;
mod plot;
mod race;
mod survey;
mod threads;
mod top_k;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use keys::Family;
use survey::Stream;

/// Races the filters against their peers. Times are medians, in nanoseconds a key.
#[derive(Parser)]
struct Options {
    /// What to measure
    #[arg(value_enum, default_values = ["bloom", "shared", "cuckoo", "top-k"])]
    sections: Vec<Section>,
    /// Numbers of keys
    #[arg(long, value_delimiter = ',', default_values = ["1e5", "1e7", "1e8"], value_parser = seenit_bench::count)]
    keys: Vec<u64>,
    /// False-positive rates
    #[arg(long, value_delimiter = ',', default_values = ["1e-2", "1e-4"])]
    rates: Vec<f64>,
    /// Kinds of key
    #[arg(long, value_enum, value_delimiter = ',', default_values = ["random", "users"])]
    families: Vec<Family>,
    /// The inputs of `survey`: kinds of `bench/run command`, or `equal`
    #[arg(long, value_delimiter = ',', value_parser = Stream::parse,
        default_values = ["ascending", "snowflake", "padded", "uuids", "zipf", "mixed", "equal"])]
    inputs: Vec<Stream>,
    /// Leaves out the contenders whose names hold any of these
    #[arg(long, value_delimiter = ',')]
    without: Vec<String>,
    /// Where `accuracy` draws its results, as SVG
    #[arg(long)]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    Bloom,
    /// A Bloom filter and a cuckoo filter with the default growth, and the filter of `dedup --approx`
    Growing,
    /// Two threads on one Bloom filter
    Shared,
    Cuckoo,
    TopK,
    /// Measured against requested rates; fails if one is over
    Accuracy,
    /// Every operation of every structure, on other inputs
    Survey,
}

/// One row's workload.
#[derive(Clone, Copy)]
struct Case {
    keys: u64,
    rate: f64,
    family: Family,
}

impl Options {
    fn cases(&self) -> impl Iterator<Item = Case> {
        let pairs =
            self.keys.iter().flat_map(|&keys| self.rates.iter().map(move |&rate| (keys, rate)));
        pairs.flat_map(|(keys, rate)| {
            self.families.iter().map(move |&family| Case { keys, rate, family })
        })
    }

    fn leaves_out(&self, name: &str) -> bool {
        self.without.iter().any(|word| name.contains(word))
    }
}

fn main() -> std::io::Result<ExitCode> {
    let options = Options::parse();
    let mut rates_held = true;
    for section in &options.sections {
        match section {
            Section::Bloom => race::run("Bloom", &options, membership::bloom),
            Section::Growing => race::run("Growing", &options, membership::growing),
            Section::Cuckoo => race::run("Cuckoo", &options, membership::cuckoo),
            Section::Shared => {
                race::run("Shared Bloom, 2 threads", &options, threads::shared_bloom)
            }
            Section::TopK => top_k::run(&options),
            Section::Survey => survey::run(&options),
            Section::Accuracy => rates_held &= accuracy::run(&options)?,
        }
    }
    Ok(if rates_held { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
