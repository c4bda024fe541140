//! Pipes billions of keys through `seenit dedup --memory 1G`.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use seenit_bench::{Input, Kind};

use crate::answer::Check;
use crate::{Places, rows};
use seenit_bench::measure::{self, Usage, show, verdict};

#[derive(Clone, Copy, ValueEnum)]
enum Run {
    /// 5 billion ids below 2^32, 4 billion distinct
    Ids,
    /// 1 billion distinct phone numbers
    Phones,
}

#[derive(Args)]
pub struct Options {
    /// The runs to make
    #[arg(default_values = ["ids", "phones"])]
    runs: Vec<Run>,
    /// Divide the counts by this, for a trial
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    shrink: u64,
    /// Send the output to /dev/null, unchecked, so that checking takes no core from the run
    #[arg(long)]
    discard: bool,
    /// Work out the right answers, and time nothing
    #[arg(long)]
    prepare: bool,
    #[command(flatten)]
    places: Places,
}

pub fn run(options: &Options) -> Result<()> {
    let data = options.places.data()?;
    let mut table = Vec::new();
    for run in &options.runs {
        let (kind, lines, distinct, most_mib, most_ratio) = match run {
            Run::Ids => (Kind::Ids, 5_000_000_000, 4_000_000_000, 600.0, Some(1.5)),
            Run::Phones => (Kind::Phones, 1_000_000_000, 1_000_000_000, 1024.0, None),
        };
        let input = rows::shuffled(kind, lines / options.shrink, distinct / options.shrink);
        let cache = data.join(rows::file_name(&input));
        let expected = (!options.discard)
            .then(|| Check::Bytes.expected(&cache, rows::oracle(&input, rows::Job::Dedup)?))
            .transpose()?;
        if options.prepare {
            continue;
        }

        let (counting, _) = pipe(&input, Command::new("wc").arg("-l").stdout(Stdio::null()))?;
        eprintln!("{kind:?}: wc -l: {:.1} s", counting.seconds);
        let temp = tempfile::tempdir_in(&data)?;
        let mut seenit = Command::new(seenit_bench::binary()?);
        seenit.args(["dedup", "-q", "--memory", "1G", "--temp-dir"]).arg(temp.path());
        seenit.stdout(if options.discard { Stdio::null() } else { Stdio::piped() });
        let (ours, found) = pipe(&input, &mut seenit)?;
        ensure!(found == expected, "wrong answer: {found:?}, not {expected:?}");

        let ratio = ours.seconds / counting.seconds;
        let met = ours.peak_mib <= most_mib
            && ours.bytes_written_to_disk == 0
            && most_ratio.is_none_or(|most| ratio <= most);
        let time_target = most_ratio.map(|most| format!("{most}x, ")).unwrap_or_default();
        let cells = [
            format!("{} {kind:?}, {} distinct", input.lines, input.distinct).to_lowercase(),
            format!("{:.1} s", counting.seconds),
            format!("{}, {:.1} s of CPU", show(ours), ours.cpu_seconds),
            format!("{ratio:.2}x"),
            format!("{} bytes", ours.bytes_written_to_disk),
            (if options.discard { "discarded" } else { "checked" }).to_owned(),
            format!("{time_target}{most_mib} MiB, no disk: {}", verdict(met)),
        ];
        table.push(format!("| {} |", cells.join(" | ")));
    }
    if !table.is_empty() {
        println!("| Input | Into `wc -l` | Into seenit | Ratio | On disk | Output | Target |");
        println!("| --- | --- | --- | --- | --- | --- | --- |\n{}", table.join("\n"));
    }
    Ok(())
}

/// Pipes `input` into `consumer`. Gives the consumer's usage and, if piped, its output's digest.
fn pipe(input: &Input, consumer: &mut Command) -> Result<(Usage, Option<String>)> {
    let started = Instant::now();
    let mut generator = rows::generator(input)?.stdout(Stdio::piped()).spawn()?;
    let mut child = consumer.stdin(generator.stdout.take().context("no pipe")?).spawn()?;
    // Our copy of the pipe would keep the generator waiting if the consumer failed.
    consumer.stdin(Stdio::null());
    let digest = child.stdout.take().map(|output| Check::Bytes.digest(output)).transpose()?;
    let usage = measure::finish(child, started).with_context(|| format!("{consumer:?}"))?;
    ensure!(generator.wait()?.success(), "the generator failed");
    Ok((usage, digest))
}
