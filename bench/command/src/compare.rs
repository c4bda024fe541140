//! Races the contenders on files, turn and turn about.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::Places;
use crate::answer::Check;
use crate::peers::{Files, Peer};
use crate::rows::{self, Job, ROWS, Row, Setup};
use seenit_bench::measure::{self, Usage, show, verdict};

/// A smaller input is over too soon for one run to say much.
const SMALL: u64 = 1 << 20;
/// Touching more would push the largest inputs out of the page cache.
const MOST_WARMED: u64 = 11 << 30;

#[derive(Args)]
pub struct Options {
    /// The rows to run [default: all]
    rows: Vec<String>,
    /// Run the sweep's rows instead, at this many lines, such as 1e7
    #[arg(long, value_name = "LINES", value_parser = crate::count)]
    sweep: Option<u64>,
    /// Delete each generated input after its row, and keep only its answer
    #[arg(long)]
    discard: bool,
    /// Run no peers
    #[arg(long)]
    only_seenit: bool,
    /// Run only these peers, such as duplicut,duckdb
    #[arg(long, value_delimiter = ',')]
    peers: Vec<String>,
    /// Runs of each contender; inputs under 1 MiB get 100 times as many
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Don't touch memory before each run. A virtual machine may have to get it back from its host
    #[arg(long)]
    cold: bool,
    /// Make the inputs and their answers, and time nothing
    #[arg(long)]
    prepare: bool,
    /// A file of real file names, one a line [default: names.txt in the data folder]
    #[arg(long, env = "SEENIT_BENCH_NAMES")]
    names: Option<PathBuf>,
    #[command(flatten)]
    places: Places,
}

/// An input on disk, and how to learn its right answer.
struct Prepared<'a> {
    row: &'a Row,
    inputs: Vec<PathBuf>,
    /// The path that the answer's digests are kept beside.
    cache: PathBuf,
}

impl<'a> Prepared<'a> {
    /// Makes the input, or says what that lacks.
    fn new(row: &'a Row, options: &Options) -> Result<Result<Self, &'static str>> {
        let data = options.places.data()?;
        let Some(shape) = &row.input else {
            let input = options.names.clone().unwrap_or(data.join("names.txt"));
            let Ok(file) = File::open(&input) else { return Ok(Err("a file for --names")) };
            let cache = data.join(format!("names {}", Check::Bytes.digest(file)?));
            return Ok(Ok(Self { row, inputs: vec![input], cache }));
        };
        let input = data.join(rows::file_name(shape));
        if !input.exists() {
            eprintln!("making {}", input.display());
            let mut file = tempfile::NamedTempFile::new_in(&data)?;
            shape.write(&mut file)?;
            file.persist(&input)?.sync_all()?;
        }
        let Setup::Packed(packer, extension) = row.setup else {
            let inputs =
                if row.setup == Setup::Pieces { pieces(&input)? } else { vec![input.clone()] };
            return Ok(Ok(Self { row, cache: input, inputs }));
        };
        let packed = input.with_added_extension(extension);
        if !packed.exists() {
            let file = tempfile::NamedTempFile::new_in(&data)?;
            let status = Command::new(packer).arg("-c").arg(&input).stdout(file.reopen()?).status();
            if !status.is_ok_and(|status| status.success()) {
                return Ok(Err(packer));
            }
            file.persist(&packed)?;
        }
        Ok(Ok(Self { row, cache: input, inputs: vec![packed] }))
    }

    fn expected(&self, check: Check) -> Result<String> {
        let oracle = match &self.row.input {
            Some(shape) => rows::oracle(shape, self.row.job)?,
            None => {
                let mut command = crate::this_program()?;
                command.arg("reference").args(&self.inputs);
                command
            }
        };
        let cache = match self.row.job {
            Job::Count | Job::Top => self.cache.with_added_extension(self.row.job.arguments()[0]),
            _ => self.cache.clone(),
        };
        check.expected(&cache, oracle)
    }

    /// Runs a contender once and checks what it wrote.
    fn time(&self, peer: Peer, program: &Path, options: &Options) -> Result<Usage> {
        let places = &options.places;
        let expected = self.expected(peer.check(self.row))?;
        let scratch = tempfile::tempdir_in(places.data()?)?;
        let seenit = &seenit_bench::binary()?;
        let (output, log) = (scratch.path().join("output"), scratch.path().join("log"));
        let files = Files { seenit, inputs: &self.inputs, output: &output, temp: scratch.path() };
        let mut command = peer.command(program, self.row, &files)?;
        command.stderr(File::create(&log)?);
        let size = self.cache.metadata().or_else(|_| self.inputs[0].metadata())?.len();
        if size >= SMALL && !options.cold {
            // Room for the hungriest peer's tables, and for the output's page cache.
            let bytes = (5 * size).min(3 << 30).max(3 * size).min(MOST_WARMED);
            ensure!(crate::this_program()?.args(["warm", &bytes.to_string()]).status()?.success());
        }
        let started = Instant::now();
        let usage = measure::finish(command.spawn()?, started)
            .with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
        let found = peer.check(self.row).digest(File::open(&output)?)?;
        let right = peer.check(self.row).accepts(&found, &expected);
        ensure!(right, "wrong answer: {found}, not {expected}");
        Ok(usage)
    }
}

/// Cuts a file into a thousand, between lines.
fn pieces(input: &Path) -> Result<Vec<PathBuf>> {
    let folder = input.with_added_extension("pieces");
    fs::create_dir_all(&folder)?;
    let mut split = Command::new("split");
    split.args(["--number=l/1000", "-d", "-a3"]).arg(input).arg(folder.join(""));
    ensure!(split.status()?.success(), "{split:?} failed");
    Ok((0..1000).map(|number| folder.join(format!("{number:03}"))).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let mut missing = BTreeSet::new();
    let chosen = |names: &[String], name: &str| names.is_empty() || names.iter().any(|n| n == name);
    let rows = options.sweep.map_or(ROWS.to_vec(), rows::sweep);
    let names = Vec::from_iter(rows.iter().map(|row| row.name));
    let known = options.rows.iter().all(|name| names.contains(&name.as_str()));
    ensure!(known, "the rows are {}", names.join(", "));
    println!("| Input | seenit | Peers, fastest first | Speed-up | Target | Memory target |");
    println!("| --- | --- | --- | --- | --- | --- |");
    for row in rows.iter().filter(|row| chosen(&options.rows, row.name)) {
        let prepared = match Prepared::new(row, options)? {
            Ok(prepared) => prepared,
            Err(lacking) => {
                missing.insert(lacking.to_owned());
                continue;
            }
        };
        if options.prepare {
            for peer in [Peer::Seenit].iter().chain(row.peers) {
                prepared.expected(peer.check(row))?;
            }
            continue;
        }
        let mut contenders = vec![(Peer::Seenit, seenit_bench::binary()?)];
        for &peer in row.peers {
            if !options.only_seenit && chosen(&options.peers, &peer.program()) {
                match peer.find_on_path() {
                    Some(program) => contenders.push((peer, program)),
                    None => drop(missing.insert(peer.program())),
                }
            }
        }
        println!("{}", race(&prepared, &contenders, options)?);
        if options.discard && row.input.is_some() {
            prepared.inputs.iter().try_for_each(fs::remove_file)?;
        }
    }
    if !missing.is_empty() {
        println!("\nMissing: {}.", Vec::from_iter(missing).join(", "));
    }
    Ok(())
}

/// Runs one row, and returns its line of the table. A peer that fails is named and left out.
fn race(prepared: &Prepared, contenders: &[(Peer, PathBuf)], options: &Options) -> Result<String> {
    let row = prepared.row;
    // Reading the input puts it in the page cache.
    let sizes =
        prepared.inputs.iter().map(|input| io::copy(&mut File::open(input)?, &mut io::sink()));
    let small = sizes.sum::<io::Result<u64>>()? < SMALL;
    let mut runs: Vec<Option<Vec<Usage>>> = vec![Some(Vec::new()); contenders.len()];
    for _ in 0..u32::from(options.runs) * if small { 100 } else { 1 } {
        let firsts = runs[1..].iter().flatten().filter_map(|runs| runs.first());
        let best_peer = firsts.map(|run| run.seconds).fold(f64::INFINITY, f64::min);
        for ((peer, program), slot) in contenders.iter().zip(&mut runs) {
            let Some(so_far) = slot else { continue };
            // One run settles a peer that is far behind the best, or takes long.
            if so_far.first().is_some_and(|run| {
                *peer != Peer::Seenit && run.seconds > (1.5 * best_peer).clamp(0.5, 8.0)
            }) {
                continue;
            }
            let label = format!("{}: {}", row.name, peer.name());
            match prepared.time(*peer, program, options) {
                Ok(usage) if small => so_far.push(usage),
                Ok(usage) => {
                    eprintln!("{label}: {}, {:.2} s of CPU", show(usage), usage.cpu_seconds);
                    so_far.push(usage);
                }
                Err(error) if *peer == Peer::Seenit => return Err(error.context(label)),
                Err(error) => {
                    eprintln!("{label}: {error:#}");
                    *slot = None;
                }
            }
        }
    }
    let (mut finished, mut failed) = (Vec::new(), Vec::new());
    for ((peer, _), runs) in contenders.iter().zip(runs) {
        match runs {
            Some(runs) => finished.push((*peer, measure::median(runs))),
            None => failed.push(format!("{} failed", peer.name())),
        }
    }
    let (_, ours) = finished.remove(0);
    Ok(table_line(row, ours, finished, failed))
}

fn table_line(row: &Row, ours: Usage, mut peers: Vec<(Peer, Usage)>, notes: Vec<String>) -> String {
    peers.sort_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
    let listed = peers.iter().map(|(peer, usage)| format!("{} {}", peer.name(), show(*usage)));
    let listed = Vec::from_iter(listed.chain(notes)).join("<br>");
    let speed = peers.first().map_or(format!("| {}x", row.speedup), |(_, fastest)| {
        let ratio = fastest.seconds / ours.seconds;
        format!("{ratio:.2}x | {}x, {}", row.speedup, verdict(ratio >= row.speedup))
    });
    let exact = peers.iter().filter(|(peer, _)| peer.compares_whole_keys());
    let leanest = exact.map(|(_, usage)| usage.peak_mib).min_by(f64::total_cmp);
    let memory = row.peak_mib.map(f64::from).or(leanest);
    let memory = memory.map(|most| format!("{most:.0} MiB, {}", verdict(ours.peak_mib <= most)));
    let memory = memory.unwrap_or_default();
    format!("| {} | {} | {listed} | {speed} | {memory} |", row.title, show(ours))
}
