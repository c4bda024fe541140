//! Tells a right output from a wrong one.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use seenit::Key;
use seenit_bench::Input;

/// A command whose right answer the generator knows.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Answer {
    Dedup,
    Count,
    Top,
}

impl Answer {
    pub fn write(self, input: &Input, mut out: impl Write) -> io::Result<()> {
        match self {
            Answer::Dedup => input.write_first_occurrences(out),
            Answer::Count => writeln!(out, "{}", input.distinct),
            Answer::Top => {
                let mut frequent = input.most_frequent(10)?;
                frequent.sort_by(|a, b| (b.0, Key::new(&a.1)).cmp(&(a.0, Key::new(&b.1))));
                frequent.iter().take(10).try_for_each(|(count, key)| {
                    writeln!(out, "{count}\t{}", String::from_utf8_lossy(key))
                })
            }
        }
    }
}

/// What of an output must match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Every byte, in order.
    Bytes,
    /// The same lines in any order.
    Lines,
    /// The same lines in any order, apart from quotes, spaces and CRs, which peers write their own way.
    Records,
    /// The length, of which up to 1% may be missing.
    Nearly,
}

impl Check {
    /// The length and a checksum of `output`.
    pub fn digest(self, output: impl Read) -> io::Result<String> {
        let mut output = BufReader::with_capacity(1 << 17, output);
        let (mut len, mut sum) = (0, 0u64);
        match self {
            Check::Bytes | Check::Nearly => {
                let mut crc = crc32fast::Hasher::new();
                while let block @ [_, ..] = output.fill_buf()? {
                    crc.update(block);
                    let read = block.len();
                    output.consume(read);
                    len += read;
                }
                sum = crc.finalize().into();
            }
            Check::Lines | Check::Records => {
                let (mut line, fresh) = (Vec::new(), crc32fast::Hasher::new());
                while output.read_until(b'\n', &mut line)? > 0 {
                    if self == Check::Records {
                        line.retain(|byte| !matches!(byte, b'"' | b' ' | b'\r'));
                    }
                    let mut crc = fresh.clone();
                    crc.update(&line);
                    sum = sum.wrapping_add(crc.finalize().into());
                    len += line.len();
                    line.clear();
                }
            }
        }
        Ok(format!("{len} bytes, checksum {sum:x}"))
    }

    /// Whether an output with the digest `found` is right.
    pub fn accepts(self, found: &str, expected: &str) -> bool {
        let len = |digest: &str| digest.split(' ').next()?.parse::<f64>().ok();
        let share = len(found).zip(len(expected)).map(|(found, expected)| found / expected);
        found == expected
            || self == Check::Nearly && share.is_some_and(|share| (0.99..1.0).contains(&share))
    }

    /// The digest of what `oracle` prints, kept in a file beside `input` for later runs.
    pub fn expected(self, input: &Path, mut oracle: Command) -> Result<String> {
        let cache = input.with_added_extension(format!("{self:?}").to_lowercase());
        if let Ok(digest) = fs::read_to_string(&cache) {
            return Ok(digest);
        }
        eprintln!("working out {}", cache.display());
        let mut child = oracle.stdout(Stdio::piped()).spawn()?;
        let digest = self.digest(child.stdout.take().context("no pipe")?)?;
        ensure!(child.wait()?.success(), "{oracle:?} failed");
        fs::write(cache, &digest)?;
        Ok(digest)
    }
}

/// Writes the first occurrence of each line of `file`.
pub fn write_reference(file: &Path, out: impl Write) -> Result<()> {
    let text = fs::read(file).with_context(|| file.display().to_string())?;
    let (mut seen, mut out) = (HashSet::new(), BufWriter::new(out));
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if seen.insert(line) {
            out.write_all(line)?;
        }
    }
    Ok(out.flush()?)
}
