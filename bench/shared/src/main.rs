//! Holds shared sets to their targets, on servers that it starts. Answers are compared.
//!
//! Run it as `bench/run shared`. `SEENIT_TEST_SERVERS` names the server. `redis-cli`, and a
//! `python3` with redis-py and hiredis, must be on `PATH`.

mod commands;
mod races;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use seenit_bench::measure::{Usage, finish};
use seenit_bench::{Input, Kind, Layout};

#[derive(Parser)]
struct Cli {
    /// Run just these races
    #[arg(value_enum)]
    races: Vec<Race>,
    /// The lines of input
    #[arg(long, default_value = "1e7", value_parser = seenit_bench::count)]
    lines: u64,
    /// How many of them differ, except for `commands` [default: four fifths]
    #[arg(long, value_parser = seenit_bench::count)]
    distinct: Option<u64>,
    /// Give seenit its input through a pipe
    #[arg(long)]
    piped: bool,
    #[arg(long, value_delimiter = ',', default_value = "phones,urls")]
    kinds: Vec<Kind>,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// For `cluster`
    #[arg(long, default_value_t = 12)]
    parts: usize,
    /// For `commands`
    #[arg(long, value_delimiter = ',', default_value = "module,plain")]
    stores: Vec<commands::Store>,
    /// For `commands`: only those whose name has one of these. The first always runs
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Where inputs are kept from one run to the next
    #[arg(long, default_value = "target/bench-shared")]
    data: PathBuf,
    /// A folder in memory for the output, so that the disk is not what is timed
    #[arg(long, default_value = "/dev/shm")]
    memory_folder: PathBuf,
    /// Only touch this much memory. That takes a process of its own, since a child's peak memory
    /// starts at its parent's
    #[arg(long, hide = true)]
    warm: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Race {
    /// dedup beside ready-made SEEN.ADD commands sent by redis-cli --pipe
    Pipe,
    /// dedup beside a pipelined SADD loop in redis-py
    Python,
    /// The share and the CPU time of three primaries, beside one server
    Cluster,
    /// Every command, on a set of --lines keys
    Commands,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    if let Some(bytes) = cli.warm {
        return Ok(seenit_bench::warm_memory(bytes)?);
    }
    fs::create_dir_all(&cli.data)?;
    let wanted = |race| cli.races.is_empty() || cli.races.contains(&race);
    for &kind in &cli.kinds {
        let track = |distinct| {
            Track::new(
                &cli,
                Input { kind, layout: Layout::Lines, lines: cli.lines, distinct, seed: 1 },
            )
        };
        let races = [
            (Race::Pipe, races::pipe as fn(&_) -> _),
            (Race::Python, races::python),
            (Race::Cluster, races::cluster),
        ];
        for (_, run) in races.into_iter().filter(|&(race, _)| wanted(race)) {
            run(&track(cli.distinct.unwrap_or(cli.lines - cli.lines / 5))?)?;
        }
        for &store in cli.stores.iter().filter(|_| wanted(Race::Commands)) {
            commands::time_each(&track(cli.lines)?, store)?;
        }
    }
    Ok(())
}

/// One input, and where the runs on it happen.
struct Track<'a> {
    cli: &'a Cli,
    input: Input,
    /// The input's file.
    path: PathBuf,
    folder: tempfile::TempDir,
}

impl<'a> Track<'a> {
    fn new(cli: &'a Cli, input: Input) -> Result<Self> {
        let folder = tempfile::tempdir_in(&cli.memory_folder)?;
        let mut track = Self { cli, input, path: PathBuf::new(), folder };
        track.path = track.cached("input", |out| Ok(input.write(out)?))?;
        Ok(track)
    }

    /// A file that depends only on the input, made if it is missing.
    fn cached(
        &self,
        role: &str,
        make: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<PathBuf> {
        let Input { kind, lines, distinct, .. } = self.input;
        let path =
            self.cli.data.canonicalize()?.join(format!("{kind:?}-{lines}-{distinct}.{role}"));
        if !path.exists() {
            let mut out = BufWriter::new(tempfile::NamedTempFile::new_in(&self.cli.data)?);
            make(&mut out)?;
            out.into_inner()?.persist(&path)?.sync_all()?;
        }
        Ok(path)
    }

    fn output(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    fn time(&self, command: &mut Command) -> Result<Usage> {
        command.stdout(File::create(self.output())?).current_dir(&self.folder);
        // For the set and the output.
        let bytes = (2 * self.path.metadata()?.len() + 16 * self.input.lines).to_string();
        Command::new(std::env::current_exe()?).args(["--warm", &bytes]).status()?;
        let started = Instant::now();
        finish(command.spawn()?, started).with_context(|| format!("{command:?}"))
    }

    /// Times `seenit` with these words, in which `INPUT` stands for the input.
    fn seenit(&self, words: &str) -> Result<Usage> {
        let mut command = Command::new(seenit_bench::binary()?);
        let input = if self.cli.piped { Path::new("-") } else { &self.path };
        command.args(
            words
                .split_whitespace()
                .map(|word| if word == "INPUT" { input } else { Path::new(word) }),
        );
        command.env("XDG_STATE_HOME", self.cli.data.canonicalize()?);
        if !(self.cli.piped && words.contains("INPUT")) {
            return self.time(&mut command);
        }
        let mut cat = Command::new("cat").arg(&self.path).stdout(Stdio::piped()).spawn()?;
        let usage = self.time(command.stdin(cat.stdout.take().context("cat has no output")?));
        drop(command);
        cat.wait()?;
        usage
    }

    /// The first line of each key.
    fn expected(&self) -> Result<PathBuf> {
        if self.input.distinct == self.input.lines && self.input.kind != Kind::Zipf {
            return Ok(self.path.clone());
        }
        self.cached("expected", |out| Ok(self.input.write_first_occurrences(out)?))
    }

    fn distinct_keys(&self) -> Result<u64> {
        Ok(BufReader::new(File::open(self.expected()?)?).split(b'\n').count() as u64)
    }

    /// Checks that the last run printed the first line of each key.
    fn check_output(&self) -> Result<()> {
        let compared = Command::new("cmp").arg(self.expected()?).arg(self.output()).status()?;
        ensure!(compared.success(), "wrong output");
        Ok(())
    }
}
