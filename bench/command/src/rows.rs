//! The inputs that are raced on, and the targets.

use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use seenit_bench::{Input, Kind, Layout};

use crate::peers::Peer;

/// One race.
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    /// `None` stands for the user's file of real names.
    pub input: Option<Input>,
    /// The program that compresses the input, and the extension it gives.
    pub packer: Option<(&'static str, &'static str)>,
    /// The memory that every contender is told to stay under.
    pub cap_mib: Option<u32>,
    pub peers: &'static [Peer],
    /// How many times faster than the fastest peer seenit should be.
    pub speedup: f64,
    /// The most memory seenit should use. Without it, that of the leanest exact peer.
    pub peak_mib: Option<u32>,
}

pub const fn shuffled(kind: Kind, lines: u64, distinct: u64) -> Input {
    Input { kind, layout: Layout::Lines, lines, distinct, seed: crate::SEED }
}

const fn row(name: &'static str, title: &'static str, input: Option<Input>, speedup: f64) -> Row {
    let peers = &[Peer::Duplicut, Peer::Rling, Peer::Xuniq, Peer::XuniqSafe, Peer::DuckDb];
    Row { name, title, input, packer: None, cap_mib: None, peers, speedup, peak_mib: None }
}

const M: u64 = 1_000_000;

/// 5M records with 3M distinct keys.
const fn records(
    name: &'static str,
    title: &'static str,
    kind: Kind,
    layout: Layout,
    speedup: f64,
) -> Row {
    let peers: &[Peer] = match layout {
        Layout::Jsonl => &[Peer::Miller, Peer::DuckDb],
        _ => &[Peer::Xan, Peer::Qsv, Peer::Csvtk, Peer::Miller, Peer::DuckDb],
    };
    Row {
        peers,
        ..row(name, title, Some(Input { layout, ..shuffled(kind, 5 * M, 3 * M) }), speedup)
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("ids", "50M ids below 2^32, 30M distinct", Some(shuffled(Kind::Ids, 50 * M, 30 * M)), 15.0),
    row("phones", "50M phone numbers, 30M distinct", Some(shuffled(Kind::Phones, 50 * M, 30 * M)), 8.0),
    row("orders", "50M order numbers, 30M distinct", Some(shuffled(Kind::Orders, 50 * M, 30 * M)), 8.0),
    row("urls", "20M URLs, 10M distinct", Some(shuffled(Kind::Urls, 20 * M, 10 * M)), 6.0),
    row("names", "Real file names", None, 4.0),
    Row {
        cap_mib: Some(256),
        peers: &[Peer::Duplicut, Peer::Rling, Peer::DuckDb],
        peak_mib: Some(256),
        ..row("capped", "10M URLs, 5M distinct, 256 MiB cap", Some(shuffled(Kind::Urls, 10 * M, 5 * M)), 3.0)
    },
    Row {
        peers: &[Peer::Mawk],
        peak_mib: Some(10),
        ..row("small", "1,000 lines", Some(shuffled(Kind::Urls, 1_000, 600)), 1.0)
    },
    records("csv", "5M CSV rows by phone number", Kind::Phones, Layout::Csv, 8.0),
    records("csv-text", "5M CSV rows by e-mail address", Kind::Emails, Layout::Csv, 8.0),
    records("quoted", "5M CSV rows, every field quoted", Kind::Phones, Layout::Quoted, 4.0),
    records("jsonl", "5M JSON lines by phone number", Kind::Phones, Layout::Jsonl, 4.0),
    Row {
        packer: Some(("gzip", "gz")),
        peers: &[Peer::Piped("gzip"), Peer::Piped("pigz"), Peer::Piped("igzip")],
        ..records("gzip", "5M CSV rows in gzip", Kind::Phones, Layout::Csv, 1.0)
    },
    Row {
        packer: Some(("zstd", "zst")),
        peers: &[Peer::Piped("zstd")],
        ..records("zstd", "5M CSV rows in zstd", Kind::Phones, Layout::Csv, 1.0)
    },
];

impl Row {
    pub fn layout(&self) -> Layout {
        self.input.map_or(Layout::Lines, |input| input.layout)
    }
}

fn name_of(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The name under which `input` and its answers are kept.
pub fn file_name(input: &Input) -> String {
    let ending = match input.layout {
        Layout::Lines => "txt",
        Layout::Csv => "csv",
        Layout::Quoted => "quoted.csv",
        Layout::Jsonl => "jsonl",
    };
    format!("{}-{}-{}.{ending}", name_of(input.kind), input.lines, input.distinct)
}

/// The command that prints `input`.
pub fn generator(input: &Input) -> Result<Command> {
    let mut command = crate::this_program()?;
    command.args(["generate", &name_of(input.kind), "--layout", &name_of(input.layout)]);
    command.arg(format!("--lines={}", input.lines)).arg(format!("--distinct={}", input.distinct));
    command.arg(format!("--seed={}", input.seed));
    Ok(command)
}

/// The command that prints the right answer for `input`.
pub fn oracle(input: &Input) -> Result<Command> {
    let mut command = generator(input)?;
    command.arg("--first");
    Ok(command)
}
