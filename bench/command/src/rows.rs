//! The races: what each contender does, on which input, and the target.

use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use seenit_bench::{Input, Kind, Layout};

use crate::peers::Peer;

/// One race.
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    /// `None` stands for the user's file of real names.
    pub input: Option<Input>,
    pub job: Job,
    pub setup: Setup,
    pub peers: &'static [Peer],
    /// How many times faster than the fastest peer seenit should be.
    pub speedup: f64,
    /// The most memory seenit should use. Without it, that of the leanest exact peer.
    pub peak_mib: Option<u32>,
}

/// What is asked of the contenders.
#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Dedup,
    Count,
    Top,
    IgnoreCase,
    Normalize,
    Pattern,
    Approx,
    Window,
}

/// The number that tells the generated URLs apart.
pub const PATTERN: &str = r"/(\d+)\?";

impl Job {
    pub fn arguments(self) -> &'static [&'static str] {
        match self {
            Job::Dedup => &["dedup"],
            Job::Count => &["count"],
            Job::Top => &["top"],
            Job::IgnoreCase => &["dedup", "-i"],
            Job::Normalize => &["dedup", "--normalize"],
            Job::Pattern => &["dedup", "--pattern", PATTERN],
            Job::Approx => &["dedup", "--approx", "1%"],
            Job::Window => &["dedup", "--window", "24h"],
        }
    }
}

/// How the input comes, and what the contenders may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    File,
    /// Compressed by this program, which gives this extension.
    Packed(&'static str, &'static str),
    /// Every contender is told to stay under this many MiB.
    Capped(u32),
    Pipe,
    /// Cut into a thousand files.
    Pieces,
    OneCore,
    /// seenit may not use AVX-512.
    Avx2,
}

pub const fn shuffled(kind: Kind, lines: u64, distinct: u64) -> Input {
    Input { kind, layout: Layout::Lines, lines, distinct, seed: crate::SEED }
}

const fn row(name: &'static str, title: &'static str, input: Option<Input>, speedup: f64) -> Row {
    let peers = &[Peer::Duplicut, Peer::Rling, Peer::Xuniq, Peer::XuniqSafe, Peer::DuckDb];
    Row { name, title, input, job: Job::Dedup, setup: Setup::File, peers, speedup, peak_mib: None }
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

/// The rows that have a size and a target of their own.
#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("ids", "50M ids below 2^32, 30M distinct", Some(shuffled(Kind::Ids, 50 * M, 30 * M)), 15.0),
    row("phones", "50M phone numbers, 30M distinct", Some(shuffled(Kind::Phones, 50 * M, 30 * M)), 8.0),
    row("orders", "50M order numbers, 30M distinct", Some(shuffled(Kind::Orders, 50 * M, 30 * M)), 8.0),
    row("urls", "20M URLs, 10M distinct", Some(shuffled(Kind::Urls, 20 * M, 10 * M)), 6.0),
    row("names", "Real file names", None, 4.0),
    Row {
        setup: Setup::Capped(256),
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
        setup: Setup::Packed("gzip", "gz"),
        peers: &[Peer::Piped("gzip"), Peer::Piped("pigz"), Peer::Piped("igzip")],
        ..records("gzip", "5M CSV rows in gzip", Kind::Phones, Layout::Csv, 1.0)
    },
    Row {
        setup: Setup::Packed("zstd", "zst"),
        peers: &[Peer::Piped("zstd")],
        ..records("zstd", "5M CSV rows in zstd", Kind::Phones, Layout::Csv, 1.0)
    },
];

/// Inputs of many shapes, each of `lines` lines, of which three in five differ unless it says so.
pub fn sweep(lines: u64) -> Vec<Row> {
    use Kind::*;
    use Peer::{DuckDb, Duplicut, Mawk, Rling, Xuniq, XuniqSafe};
    let sized = |name, title, kind, lines: u64, distinct: u64| Row {
        peers: &[Duplicut, XuniqSafe, DuckDb, Mawk],
        ..row(name, title, Some(shuffled(kind, lines, distinct.max(1))), 2.0)
    };
    let keys = |name, title, kind| sized(name, title, kind, lines, lines * 3 / 5);
    let setup = |name, title, kind, setup, peers| Row { setup, peers, ..keys(name, title, kind) };
    let job = |name, title, kind, job| Row { job, peers: &[DuckDb], ..keys(name, title, kind) };
    let long_lines = lines.min(1_000).max(lines / 25 * 2);
    let crlf = Input { layout: Layout::Crlf, ..shuffled(Phones, lines, lines * 3 / 5) };
    vec![
        keys("ascending", "Ascending ids", Ascending),
        keys("descending", "Descending ids", Descending),
        keys("padded", "Zero-padded ids", Padded),
        keys("snowflake", "Snowflake ids", Snowflake),
        keys("digits20", "20-digit numbers", Digits20),
        keys("uuids", "UUIDs", Uuids),
        sized("long", "1 KB lines", Long, long_lines, long_lines * 3 / 5),
        sized("equal-ids", "All equal, an id", Ids, lines, 1),
        sized("equal-text", "All equal, text", Emails, lines, 1),
        sized("distinct-ids", "All distinct, ids", Ids, lines, lines),
        sized("distinct-text", "All distinct, text", Emails, lines, lines),
        keys("zipf", "Zipf", Zipf),
        keys("mixed", "Numbers mixed with text", Mixed),
        Row {
            input: Some(crlf),
            peers: &[XuniqSafe, DuckDb, Mawk],
            ..keys("crlf", "CRLF", Phones)
        },
        setup("pipe", "A pipe", Emails, Setup::Pipe, &[XuniqSafe, DuckDb, Mawk]),
        setup("pieces", "A thousand files", Emails, Setup::Pieces, &[DuckDb, Mawk]),
        setup("one-core", "One core", Emails, Setup::OneCore, &[Duplicut, XuniqSafe, DuckDb]),
        setup("avx2-ids", "AVX2, ids", Ids, Setup::Avx2, &[Duplicut, DuckDb]),
        setup("avx2-text", "AVX2, text", Emails, Setup::Avx2, &[Duplicut, DuckDb]),
        setup(
            "capped-ids",
            "A 64 MiB cap, ids",
            Ids,
            Setup::Capped(64),
            &[Duplicut, Rling, DuckDb],
        ),
        setup(
            "capped-text",
            "A 64 MiB cap, text",
            Emails,
            Setup::Capped(64),
            &[Duplicut, Rling, DuckDb],
        ),
        job("count-ids", "`count`, ids", Ids, Job::Count),
        job("count-text", "`count`, text", Emails, Job::Count),
        job("top-ids", "`top`, ids", Ids, Job::Top),
        job("top-text", "`top`, text", Emails, Job::Top),
        job("top-zipf", "`top`, Zipf", Zipf, Job::Top),
        job("ignore-case", "`-i`", Titles, Job::IgnoreCase),
        job("normalize", "`--normalize`", Titles, Job::Normalize),
        job("pattern", "`--pattern`, URLs", Urls, Job::Pattern),
        Row { peers: &[Xuniq, DuckDb], ..job("approx", "`--approx 1%`", Emails, Job::Approx) },
        job("window", "`--window`", Emails, Job::Window),
    ]
}

impl Row {
    pub fn layout(&self) -> Layout {
        self.input.map_or(Layout::Lines, |input| input.layout)
    }

    pub fn cap_mib(&self) -> Option<u32> {
        if let Setup::Capped(mib) = self.setup { Some(mib) } else { None }
    }
}

fn name_of(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The name under which `input` and its answers are kept.
pub fn file_name(input: &Input) -> String {
    let ending = match input.layout {
        Layout::Lines => "txt",
        Layout::Crlf => "crlf.txt",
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
pub fn oracle(input: &Input, job: Job) -> Result<Command> {
    let mut command = generator(input)?;
    command.arg(match job {
        Job::Count => "--answer=count",
        Job::Top => "--answer=top",
        _ => "--answer=dedup",
    });
    Ok(command)
}
