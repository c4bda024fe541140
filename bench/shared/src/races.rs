//! The races that have targets.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use seenit_bench::measure::{Usage, median, show, verdict};
use seenit_test_servers::{Cluster, Module, Server};

use crate::Track;

/// `redis-cli --pipe` gets whichever of these numbers of keys in a command suits it best.
const BATCHES: [usize; 3] = [100, 1000, 10_000];

pub const CPU_SECONDS: &[&str] = &["used_cpu_user", "used_cpu_sys"];

fn dedup(track: &Track, server: &Server, flags: &str) -> Result<Usage> {
    let usage = track.seenit(&format!("dedup --set {} {flags} INPUT", server.address("set")))?;
    track.check_output().map(|()| usage)
}

fn write_commands(track: &Track, batch: usize, out: &mut dyn Write) -> Result<()> {
    let mut lines = BufReader::new(File::open(&track.path)?).lines().peekable();
    while lines.peek().is_some() {
        let keys = lines.by_ref().take(batch).collect::<Result<Vec<_>, _>>()?;
        write!(out, "*{}\r\n$8\r\nSEEN.ADD\r\n$3\r\nset\r\n", keys.len() + 2)?;
        keys.iter().try_for_each(|key| write!(out, "${}\r\n{key}\r\n", key.len()))?;
    }
    Ok(())
}

pub fn pipe(track: &Track) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), BATCHES.map(|_| Vec::new()));
    let keys = track.distinct_keys()?;
    for _ in 0..track.cli.rounds {
        ours.push(dedup(track, &Server::start(Module::Loaded), "")?);
        for (batch, runs) in BATCHES.into_iter().zip(&mut theirs) {
            let commands =
                track.cached(&format!("resp{batch}"), |out| write_commands(track, batch, out))?;
            let server = Server::start(Module::Loaded);
            let mut cli = Command::new("redis-cli");
            cli.args(["-h", "127.0.0.1", "-p", &server.port.to_string(), "--pipe"]);
            runs.push(track.time(cli.stdin(File::open(commands)?))?);
            ensure!(server.ask::<u64>("SEEN.CARD set") == keys, "keys are missing");
        }
    }
    let best = theirs.map(|runs| median(runs).seconds).into_iter().fold(f64::MAX, f64::min);
    let (ours, kind) = (median(ours), track.input.kind);
    let ratio = ours.seconds / best;
    println!(
        "{kind:?}: seenit {}; redis-cli --pipe {best:.2} s; {ratio:.2} times as long, target 1.3: {}",
        show(ours),
        verdict(ratio <= 1.3)
    );
    Ok(())
}

pub fn python(track: &Track) -> Result<()> {
    let runs = (0..track.cli.rounds).map(|_| dedup(track, &Server::start(Module::Loaded), ""));
    let (ours, server) = (median(runs.collect::<Result<_>>()?), Server::start(Module::Absent));
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("sadd.py"), &server.port.to_string()]).arg(&track.path);
    let (theirs, kind) = (track.time(&mut python)?, track.input.kind);
    track.check_output()?;
    let ratio = theirs.seconds / ours.seconds;
    println!(
        "{kind:?}: seenit {}; redis-py {}; {ratio:.0} times faster, target 10: {}",
        show(ours),
        show(theirs),
        verdict(ratio >= 10.0)
    );
    Ok(())
}

pub fn total(servers: &[Server], fields: &[&str]) -> f64 {
    let each = servers.iter().flat_map(|server| fields.iter().map(|field| server.info(field)));
    each.map(|value| value.parse::<f64>().unwrap_or(f64::NAN)).sum()
}

/// The servers' CPU nanoseconds for each line, and their bytes for each key.
fn cost(track: &Track, servers: &[Server], flags: &str) -> Result<[f64; 2]> {
    let gauges = || [CPU_SECONDS, &["used_memory"]].map(|fields| total(servers, fields));
    let before = gauges();
    dedup(track, &servers[0], flags)?;
    let [seconds, bytes] = gauges();
    Ok([
        (seconds - before[0]) * 1e9 / track.input.lines as f64,
        (bytes - before[1]) / track.input.distinct as f64,
    ])
}

pub fn cluster(track: &Track) -> Result<()> {
    let (mut single, mut spread, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..track.cli.rounds {
        single.push(cost(track, &[Server::start(Module::Loaded)], "")?);
        let Cluster { nodes } = Cluster::start(Module::Loaded, false);
        spread.push(cost(track, &nodes, &format!("--parts {}", track.cli.parts))?);
        let held = |node: &Server| -> u64 {
            let parts = node.ask::<Vec<String>>("KEYS set:*").into_iter();
            parts.map(|part| node.ask::<u64>(&format!("SEEN.CARD {part}"))).sum()
        };
        shares = nodes
            .iter()
            .map(|node| 3.0 * held(node) as f64 / track.input.distinct as f64)
            .collect();
    }
    let [single, spread] = [single, spread].map(|mut runs| {
        runs.sort_by(|a, b| a[0].total_cmp(&b[0]));
        runs[runs.len() / 2]
    });
    let (kind, ratio) = (track.input.kind, spread[0] / single[0]);
    let is_even = shares.iter().all(|share| (share - 1.0).abs() <= 0.2);
    println!(
        "{kind:?}: each primary has {shares:.3?} of its share, target 0.8 to 1.2: {}",
        verdict(is_even)
    );
    println!(
        "{kind:?}: server CPU {:.0} ns a line, {:.0} on one node; {ratio:.2} times, target 1.3: {}; {:.1} bytes a key, {:.1} on one node",
        spread[0],
        single[0],
        verdict(ratio <= 1.3),
        spread[1],
        single[1]
    );
    Ok(())
}
