//! Times each command once, on one set.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::slice;

use anyhow::{Context, Result, ensure};
use seenit_bench::measure::show;
use seenit_test_servers::{Module, Server};

use crate::Track;
use crate::races::{CPU_SECONDS, total};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Store {
    Module,
    Plain,
    /// For `--kinds ids`.
    Bitmap,
}

/// What a command must print.
enum Prints {
    Nothing,
    Input,
    /// The input's lines, in any order.
    Keys,
    Text(String),
}

pub fn time_each(track: &Track, store: Store) -> Result<()> {
    let server =
        Server::start(if store == Store::Module { Module::Loaded } else { Module::Absent });
    let flags = if store == Store::Bitmap { "--as redis-bitmap" } else { "" };
    let (keys, set) = (track.input.distinct, server.address("set"));
    let first = BufReader::new(File::open(&track.path)?).lines().next().context("no input")??;
    let jobs = [
        ("dedup --set, all new", format!("dedup --set {set} {flags} INPUT"), Prints::Input),
        ("dedup --set, all seen", format!("dedup --set {set} INPUT"), Prints::Nothing),
        ("filter", format!("filter {set} INPUT"), Prints::Input),
        ("has", format!("has {set} {first}"), Prints::Text("yes".into())),
        ("info", format!("info {set} --json"), Prints::Text(format!("\"keys\":{keys},"))),
        ("list", format!("list {set}"), Prints::Keys),
        ("convert to a file", format!("convert {set} file"), Prints::Nothing),
        (
            "intersect with that file",
            format!("intersect {set} file"),
            Prints::Text(keys.to_string()),
        ),
        ("rebuild", format!("rebuild {set} INPUT"), Prints::Nothing),
        ("convert from the file", format!("convert file {set}"), Prints::Nothing),
        ("remove", format!("remove {set} INPUT"), Prints::Nothing),
    ];
    println!("{keys} {:?} in {store:?}", track.input.kind);
    let len = |path: &_| fs::metadata(path).map(|found| found.len());
    let only = &track.cli.only;
    let server_seconds = || total(slice::from_ref(&server), CPU_SECONDS);
    for (number, (name, words, prints)) in jobs.into_iter().enumerate() {
        if number > 0 && !only.is_empty() && !only.iter().any(|part| name.contains(part)) {
            continue;
        }
        let before = server_seconds();
        let (usage, theirs) = (track.seenit(&words)?, server_seconds() - before);
        let is_right = match prints {
            Prints::Nothing => len(&track.output())? == 0,
            Prints::Input => track.check_output().is_ok(),
            Prints::Keys => len(&track.output())? == len(&track.path)?,
            Prints::Text(text) => fs::read_to_string(track.output())?.contains(&text),
        };
        ensure!(is_right, "{name}: wrong output");
        println!(
            "  {name:26}{}, {:.2} s of CPU, {theirs:.2} s in the server",
            show(usage),
            usage.cpu_seconds
        );
    }
    Ok(())
}
