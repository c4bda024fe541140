//! Holds saved sets to their targets, beside anew, grep, awk and CRoaring. Answers are compared.
//!
//! `bench/run saved` runs it. `anew`, `mawk` and `eatmydata` must be on `PATH`.

mod capped;
mod roaring;
mod sweep;
mod track;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use seenit_bench::Kind;
use seenit_bench::measure::{Usage, show, verdict};
use track::{Contender, Track};

const MILLION: u64 = 1_000_000;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    job: Option<Job>,
    /// Where inputs and sets are kept from one run to the next: about 10 GB
    #[arg(long, default_value = "target/bench-saved")]
    data: PathBuf,
    /// A folder in memory, where syncing costs nothing
    #[arg(long, default_value = "/dev/shm")]
    memory_folder: PathBuf,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Run just these races
    #[arg(long, value_delimiter = ',')]
    only: Vec<Race>,
    /// The keys for `fresh` and `filter`
    #[arg(long, value_delimiter = ',', default_value = "urls,phones")]
    kinds: Vec<Kind>,
}

#[derive(clap::Subcommand)]
enum Job {
    /// Times every command on every kind of set
    Sweep(sweep::Sweep),
    /// Times sets that are larger than the memory cap
    Capped(capped::Capped),
    #[command(hide = true)]
    Warm { bytes: usize },
    #[command(flatten)]
    Roaring(roaring::Job),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Race {
    Has,
    Bloom,
    Daily,
    Fresh,
    Filter,
    Intersect,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.job {
        Some(Job::Roaring(job)) => return job.run(),
        Some(Job::Warm { bytes }) => return Ok(seenit_bench::warm_memory(bytes)?),
        _ => {}
    }
    fs::create_dir_all(&cli.data)?;
    let seenit = seenit_bench::binary()?.display().to_string();
    let unsynced = tempfile::tempdir_in(&cli.memory_folder)?;
    let track =
        Track { folder: cli.data.canonicalize()?, unsynced, seenit, rounds: cli.rounds.max(1) };
    match &cli.job {
        Some(Job::Sweep(sweep)) => return sweep.run(&track),
        Some(Job::Capped(capped)) => return capped.run(&track),
        _ => {}
    }
    let wanted = |race| cli.only.is_empty() || cli.only.contains(&race);
    println!("| Work | seenit | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |");
    if wanted(Race::Has) {
        has(&track)?;
    }
    if wanted(Race::Bloom) {
        large_filter(&track)?;
    }
    if wanted(Race::Daily) {
        daily(&track)?;
    }
    for &kind in &cli.kinds {
        if wanted(Race::Fresh) {
            fresh(&track, kind)?;
        }
        if wanted(Race::Filter) {
            filter(&track, kind)?;
        }
    }
    if wanted(Race::Intersect) {
        intersect(&track)?;
    }
    Ok(())
}

/// A row whose target is at most so many times the other's time.
fn row_within(work: &str, ours: Usage, name: &str, theirs: Usage, most: f64) {
    let ratio = ours.seconds / theirs.seconds;
    let (ours, theirs, met) = (show(ours), show(theirs), verdict(ratio <= most));
    println!("| {work} | {ours} | {name}: {theirs} | {ratio:.2} times as long | {most}: {met} |");
}

/// A row whose target is at least so many times faster.
fn row_faster(work: &str, ours: Usage, name: &str, theirs: Usage, least: f64) {
    let ratio = theirs.seconds / ours.seconds;
    let (ours, theirs, met) = (show(ours), show(theirs), verdict(ratio >= least));
    println!("| {work} | {ours} | {name}: {theirs} | {ratio:.1} times faster | {least}: {met} |");
}

fn row_of_size(work: &str, ours: u64, name: &str, theirs: u64, most: u64) {
    let (ratio, met) = (ours as f64 / theirs as f64, verdict(ours <= most));
    println!(
        "| {work} | {ours} bytes | {name}: {theirs} bytes | {ratio:.4} | {most} bytes: {met} |"
    );
}

/// A set of 4 billion of the ids below 2^32, with gaps everywhere so that all of it is bitmaps.
fn four_billion_ids(track: &Track) -> Result<&'static str> {
    let name = "four-billion.seen";
    if !track.path(name).exists() {
        let absent = (1 << 32) - 4000 * MILLION;
        track.output("seenit add unfinished --range 0..4294967295")?;
        let mut remove =
            track.command("seenit remove unfinished")?.stdin(Stdio::piped()).spawn()?;
        let mut stdin = BufWriter::new(remove.stdin.take().context("no pipe")?);
        (1..=absent).try_for_each(|gap: u64| writeln!(stdin, "{}", (gap << 32) / absent - 1))?;
        drop(stdin.into_inner()?);
        ensure!(remove.wait()?.success(), "remove failed");
        fs::rename(track.path("unfinished"), track.path(name))?;
    }
    ensure!(track.output(&format!("seenit info {name} --json"))?.contains("\"keys\":4000000000,"));
    Ok(name)
}

fn has(track: &Track) -> Result<()> {
    let (ids, urls) =
        (four_billion_ids(track)?, track.input(Kind::Urls, 20 * MILLION, 20 * MILLION, 1)?);
    let url = track.first_line(&urls)?;
    // Each must exit with 0, which means yes.
    let contenders = [
        "--version".into(),
        format!("has {ids} 3000000001"),
        format!("has {} {url}", track.set_of(&urls)?),
    ];
    let contenders = contenders.map(|words| Contender::new(format!("seenit {words}")));
    let [version, on_ids, on_urls] = track.race(contenders, 100 * track.rounds, false)?;
    row_within("`has`, 4 billion ids", on_ids, "`--version`", version, 3.0);
    row_within("`has`, 20M URLs", on_urls, "`--version`", version, 3.0);
    row_of_size(
        "File of 4 billion ids",
        track.path(ids).metadata()?.len(),
        "2^32 bits",
        1 << 29,
        513 << 20,
    );
    Ok(())
}

/// A few keys against a filter of 4 GB.
fn large_filter(track: &Track) -> Result<()> {
    track.make_set("large.bloom", "--approx 1% --capacity 3.3e9 --range 1..1e8")?;
    let contenders =
        ["--version", "has large.bloom 5"].map(|words| Contender::new(format!("seenit {words}")));
    let [version, has] = track.race(contenders, 100 * track.rounds, false)?;
    row_within("`has`, a 4 GB filter", has, "`--version`", version, 3.0);
    let size = || track.path("large.bloom").metadata().map(|found| found.len());
    let (before, first) = (size()?, track.keys_in("large.bloom")? + 1000 * MILLION);
    let usage =
        track.time(&format!("seenit add large.bloom --range {first}..{}", first + 999), 0)?;
    println!("| `add`, 1,000 keys to it | {}, {} bytes | | | |", show(usage), size()? - before);
    Ok(())
}

/// 1,000 lines, of which half are new, against 20M saved URLs.
fn daily(track: &Track) -> Result<()> {
    let urls = track.input(Kind::Urls, 20 * MILLION, 20 * MILLION, 1)?;
    let set = track.set_of(&urls)?;
    let halves = [track.input(Kind::Urls, 500, 500, 1)?, track.input(Kind::Urls, 500, 500, 2)?];
    fs::write(
        track.path("day"),
        [fs::read(track.path(&halves[0]))?, fs::read(track.path(&halves[1]))?].concat(),
    )?;
    // Both tools only append, and a set's state is in its first KiB.
    let restore = |name: &str| -> Result<_> {
        let (file, mut start) =
            (File::options().read(true).write(true).open(track.path(name))?, [0; 1024]);
        file.read_exact_at(&mut start, 0)?;
        let len = file.metadata()?.len();
        Ok(move || -> Result<()> {
            file.write_all_at(&start, 0)?;
            Ok(file.set_len(len).and_then(|()| file.sync_all())?)
        })
    };
    let last_resets = [restore(&set)?, restore(&urls)?];
    let ours = Contender::new(format!("seenit dedup --set {set} <day")).after(restore(&set)?);
    let anew = Contender::new(format!("anew {urls} <day")).after(restore(&urls)?).once();
    let outcome = track.race([ours, anew], 5 * track.rounds, true);
    last_resets.iter().try_for_each(|reset| reset())?;
    let [ours, anew] = outcome?;
    row_faster("`dedup --set`, 1,000 lines against 20M URLs", ours, "anew", anew, 100.0);
    Ok(())
}

fn fresh(track: &Track, kind: Kind) -> Result<()> {
    let input = track.input(kind, 20 * MILLION, 10 * MILLION, 1)?;
    let bytes = 3 * track.path(&input).metadata()?.len();
    // `eatmydata` turns syncs into nothing.
    let into_set = |wrapper: &str| {
        let set = track.path("fresh");
        Contender::new(format!("{wrapper}{} dedup --set fresh {input}", track.seenit))
            .after(move || if set.exists() { Ok(fs::remove_file(&set)?) } else { Ok(()) })
            .needing(bytes)
    };
    let work = format!("`dedup --set`, new set, 20M lines of {kind:?}");
    for (to_file, output) in [(true, "a file"), (false, "/dev/null")] {
        let plain = Contender::new(format!("eatmydata {} dedup {input}", track.seenit));
        let contenders = [plain.needing(bytes), into_set("eatmydata ")];
        let [plain, ours] = track.race(contenders, track.rounds, to_file)?;
        row_within(&format!("{work} to {output}, no sync"), ours, "plain `dedup`", plain, 1.5);
    }
    ensure!(track.keys_in("fresh")? == 10 * MILLION);
    let [synced] = track.race([into_set("")], 1, false)?;
    println!("| {work}, synced to disk | {} | | | |", show(synced));
    Ok(fs::remove_file(track.path("fresh"))?)
}

/// 20M distinct lines, half of which are among 10M keys.
fn filter(track: &Track, kind: Kind) -> Result<()> {
    let keys = track.input(kind, 10 * MILLION, 10 * MILLION, 1)?;
    let input = track.input(kind, 20 * MILLION, 20 * MILLION, 1)?;
    fs::write(track.path("join.awk"), "NR == FNR { keys[$0]; next } $0 in keys")?;
    let ours = format!("seenit filter {} {input}", track.set_of(&keys)?);
    let awk = Contender::new(format!("mawk -f join.awk {keys} {input}")).once();
    let [usage, awk] = track.race([Contender::new(&ours), awk], track.rounds, true)?;
    let work = format!("`filter`, 20M lines of {kind:?} against 10M keys");
    row_faster(&work, usage, "mawk", awk, 10.0);
    // grep matters only if it beats awk, and on long keys it would take all of a machine's memory.
    let limits = format!("timeout {:.0} prlimit --as={}", awk.seconds.ceil(), 8u64 << 30);
    let grep = Contender::new(format!("{limits} grep -Fxf {keys} {input}")).once();
    match track.race([Contender::new(ours), grep], 1, true) {
        Ok([_, grep]) => row_faster(&work, usage, "`grep -Fxf`", grep, 10.0),
        Err(error) => println!("| {work} | | {error:#} | | |"),
    }
    Ok(())
}

fn intersect(track: &Track) -> Result<()> {
    let (mut sets, mut bitmaps) = (Vec::new(), Vec::new());
    for seed in [1, 2] {
        let ids = track.input(Kind::Ids, 100 * MILLION, 100 * MILLION, seed)?;
        let bitmap = ids.replace(".txt", ".roaring");
        if !track.path(&bitmap).exists() {
            track.output(&format!("self roaring-build {ids} {bitmap}"))?;
        }
        sets.push(track.set_of(&ids)?);
        bitmaps.push(bitmap);
    }
    let theirs = format!("self roaring-intersect {}", bitmaps.join(" "));
    let contenders =
        [format!("seenit intersect {}", sets.join(" ")), format!("{theirs} --view"), theirs];
    let [ours, viewed, loaded] = track.race(contenders.map(Contender::new), track.rounds, true)?;
    row_within("`intersect`, two sets of 100M ids", ours, "CRoaring", loaded, 1.0);
    row_within("`intersect`, two sets of 100M ids", ours, "CRoaring, unchecked views", viewed, 1.0);
    let [ours, theirs] =
        [&sets[0], &bitmaps[0]].map(|name| track.path(name).metadata().map(|found| found.len()));
    let theirs = theirs?;
    row_of_size("File of 100M ids", ours?, "Roaring", theirs, theirs * 5 / 4 + 4096);
    Ok(())
}
