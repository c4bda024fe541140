//! Makes inputs, and runs contenders in turn.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use seenit_bench::measure::{self, Usage};
use seenit_bench::{Input, Kind, Layout};

/// A folder to race in.
pub struct Track {
    pub folder: PathBuf,
    /// A folder in memory, where outputs go and syncing costs nothing.
    pub unsynced: tempfile::TempDir,
    pub seenit: String,
    pub rounds: usize,
}

/// A program and its arguments, between spaces. `<name` is its standard input, and `|name` the same
/// through a pipe.
pub struct Contender {
    words: String,
    /// Runs before each round, untimed.
    reset: Box<dyn Fn() -> Result<()>>,
    /// Slow peers run once.
    once: bool,
    /// The memory to warm for it.
    bytes: u64,
}

impl Contender {
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), reset: Box::new(|| Ok(())), once: false, bytes: 0 }
    }

    pub fn after(self, reset: impl Fn() -> Result<()> + 'static) -> Self {
        Self { reset: Box::new(reset), ..self }
    }

    pub fn needing(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }
}

impl Track {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The name of an input, made if need be. Inputs of one seed share their first keys.
    pub fn input(&self, kind: Kind, lines: u64, distinct: u64, seed: u64) -> Result<String> {
        let name = format!("{kind:?}-{lines}-{distinct}-{seed}.txt").to_lowercase();
        if !self.path(&name).exists() {
            let file = tempfile::NamedTempFile::new_in(&self.folder)?;
            Input { kind, layout: Layout::Lines, lines, distinct, seed }
                .write(BufWriter::new(&file))?;
            file.persist(self.path(&name))?;
        }
        Ok(name)
    }

    /// The name of a set of an input's keys, made if need be.
    pub fn set_of(&self, input: &str) -> Result<String> {
        let name = input.replace(".txt", ".seen");
        self.make_set(&name, input).map(|()| name)
    }

    /// Runs `add` with these words, unless the set exists.
    pub fn make_set(&self, name: &str, words: &str) -> Result<()> {
        if !self.path(name).exists() {
            self.output(&format!("seenit add {name} {words}"))?;
        }
        Ok(())
    }

    pub fn command(&self, words: &str) -> Result<Command> {
        let mut words = words.split(' ');
        let mut command = match words.next().unwrap_or_default() {
            "seenit" => Command::new(&self.seenit),
            "self" => Command::new(std::env::current_exe()?),
            program => Command::new(program),
        };
        command.current_dir(&self.folder).env("LC_ALL", "C").stdin(Stdio::null());
        for word in words {
            match word.strip_prefix('<') {
                Some(input) => command.stdin(File::open(self.path(input))?),
                None if word.starts_with('|') => command.stdin(self.pipe_from(&word[1..])?),
                None => command.arg(word.replace('\0', " ")),
            };
        }
        Ok(command)
    }

    fn pipe_from(&self, input: &str) -> Result<io::PipeReader> {
        let (mut file, (reader, mut writer)) = (File::open(self.path(input))?, io::pipe()?);
        std::thread::spawn(move || io::copy(&mut file, &mut writer));
        Ok(reader)
    }

    /// As one word, in which NUL stands for a space.
    pub fn first_line(&self, input: &str) -> Result<String> {
        Ok(BufReader::new(File::open(self.path(input))?)
            .lines()
            .next()
            .context("no line")??
            .replace(' ', "\0"))
    }

    pub fn keys_in(&self, set: &str) -> Result<u64> {
        let info = self.output(&format!("seenit info {set}"))?;
        Ok(info
            .lines()
            .find_map(|line| line.strip_prefix("keys"))
            .context("no count")?
            .trim()
            .parse()?)
    }

    /// Puts the files that the words name in the page cache, and warms so much memory in a process
    /// whose peak no other inherits.
    fn warm(&self, words: &str, bytes: u64) -> Result<()> {
        if bytes >> 24 == 0 {
            return Ok(());
        }
        let paths = words.split(' ').map(|word| self.path(word.trim_start_matches(['<', '|'])));
        for path in paths.filter(|path| path.is_file()) {
            io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut io::sink())?;
        }
        self.output(&format!("self warm {}", bytes.min(8 << 30))).map(drop)
    }

    /// One run that prints to nowhere, and needs about `bytes` of memory and page cache.
    pub fn time(&self, words: &str, bytes: u64) -> Result<Usage> {
        self.time_telling(words, bytes, Stdio::inherit())
    }

    /// The same, with the counts in the command's summary.
    pub fn time_with_counts(&self, words: &str, bytes: u64) -> Result<(Usage, String)> {
        let log = self.unsynced.path().join("log");
        let usage =
            self.time_telling(&format!("{words} --stats"), bytes, File::create(&log)?.into());
        let said = fs::read_to_string(log)?;
        // The summary comes last, and ends with the time and the memory.
        let counts = said.lines().last().and_then(|summary| summary.rsplitn(3, ", ").nth(2));
        Ok((usage.context(said.clone())?, counts.context("no summary")?.into()))
    }

    fn time_telling(&self, words: &str, bytes: u64, stderr: Stdio) -> Result<Usage> {
        self.warm(words, bytes)?;
        let (mut command, started) = (self.command(words)?, Instant::now());
        let child = command.stdout(Stdio::null()).stderr(stderr).spawn()?;
        measure::finish(child, started).context(words.to_owned())
    }

    pub fn output(&self, words: &str) -> Result<String> {
        let output =
            self.command(words)?.stderr(Stdio::inherit()).output().context(words.to_owned())?;
        ensure!(output.status.success(), "{words} failed");
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Each contender's median. With `same_output` they write to files, which must be equal.
    pub fn race<const N: usize>(
        &self,
        contenders: [Contender; N],
        rounds: usize,
        same_output: bool,
    ) -> Result<[Usage; N]> {
        let mut runs = [(); N].map(|()| Vec::new());
        let output = |number: usize| self.unsynced.path().join(format!("output-{number}"));
        // The first round warms up memory and caches.
        for round in 0..=rounds {
            for (number, contender) in contenders.iter().enumerate() {
                if contender.once && round < rounds {
                    continue;
                }
                (contender.reset)()?;
                let _ = fs::remove_file(output(number));
                self.warm(&contender.words, contender.bytes)?;
                let mut command = self.command(&contender.words)?;
                command.stdout(if same_output {
                    File::create(output(number))?.into()
                } else {
                    Stdio::null()
                });
                let started = Instant::now();
                let usage = command
                    .spawn()
                    .map_err(Into::into)
                    .and_then(|child| measure::finish(child, started));
                runs[number]
                    .extend(Some(usage.context(contender.words.clone())?).filter(|_| round > 0));
            }
        }
        for number in (1..N).filter(|_| same_output) {
            ensure!(
                are_equal(&output(0), &output(number))?,
                "{} differs",
                contenders[number].words
            );
        }
        (0..N).for_each(|number| _ = fs::remove_file(output(number)));
        Ok(runs.map(measure::median))
    }
}

fn are_equal(a: &Path, b: &Path) -> Result<bool> {
    Ok(a.metadata()?.len() > 0 && Command::new("cmp").arg("-s").args([a, b]).status()?.success())
}
