//! Races `ClassicBloom` against Guava and Go's bits-and-blooms, each on its own format.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use seenit::foreign::{ClassicBloom, Format, KeyEncoding};

const WORK: [&str; 3] = ["insert", "query, members", "query, absent"];
const BATCH: usize = 4096;

/// Races the library against Guava and Go's bits-and-blooms, and prints a Markdown table.
#[derive(Parser)]
struct Cli {
    /// The folder that `peers/build` prints, which `bench/run` gives
    peers: PathBuf,
    /// How many members there are, and how many absent keys
    #[arg(long, default_value = "1e7", value_parser = seenit_bench::count)]
    keys: u64,
    /// The keys that the filter is sized for [default: the members]
    #[arg(long, value_parser = seenit_bench::count)]
    capacity: Option<u64>,
    /// What stands before each key's number
    #[arg(long, default_value = "user:")]
    prefix: String,
    /// How many runs each median is of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

/// One contender's run through each kind of work.
struct Lap {
    nanos: [f64; 3],
    /// How many answers were true, where the call gives one.
    trues: [Option<usize>; 3],
    /// The CRC-32 of the stored filter.
    checksum: u32,
}

fn our_lap(format: Format, capacity: u64, members: &[String], others: &[String]) -> Lap {
    let mut filter = ClassicBloom::new(format, capacity, 0.01).unwrap();
    // As in the peers, every page is touched before the clock starts.
    filter.write_bytes(0, &vec![0; filter.as_bytes().len()]).unwrap();
    let (mut nanos, mut trues) = ([0.0; 3], [None; 3]);
    for (work, keys) in [members, members, others].into_iter().enumerate() {
        let (start, mut count) = (Instant::now(), 0);
        for keys in keys.chunks(BATCH) {
            let answers = &mut [false; BATCH][..keys.len()];
            match work {
                0 => filter.insert_many(keys, answers).unwrap(),
                _ => filter.may_contain_many(keys, answers).unwrap(),
            }
            count += answers.iter().filter(|&&answer| answer).count();
        }
        (nanos[work], trues[work]) = (start.elapsed().as_nanos() as f64, Some(count));
    }
    Lap { nanos, trues, checksum: crc32fast::hash(&filter.to_bytes()) }
}

fn their_lap(program: &Path, arguments: &[String; 3]) -> Lap {
    let output = Command::new(program).arg("race").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let line = String::from_utf8(output.stdout).unwrap();
    let words: Vec<_> = line.split_whitespace().collect();
    Lap {
        nanos: [0, 2, 4].map(|at| words[at].parse().unwrap()),
        trues: [1, 3, 5].map(|at| words[at].parse().ok()),
        checksum: words[6].parse().unwrap(),
    }
}

fn median(laps: &[Lap], work: usize) -> f64 {
    let mut nanos: Vec<_> = laps.iter().map(|lap| lap.nanos[work]).collect();
    nanos.sort_by(f64::total_cmp);
    nanos[nanos.len() / 2]
}

fn main() {
    let Cli { peers, keys: count, capacity, prefix, rounds } = Cli::parse();
    let capacity = capacity.unwrap_or(count);
    let race = [count.to_string(), capacity.to_string(), prefix.clone()];
    let keys: Vec<_> = (0..2 * count).map(|i| format!("{prefix}{i}")).collect();
    let (members, others) = keys.split_at(count as usize);

    println!(
        "| Format | Work | seenit, ns | Its library, ns | Ratio |\n| --- | --- | ---: | ---: | ---: |"
    );
    for format in [Format::Guava(KeyEncoding::Utf8), Format::GoBloom(KeyEncoding::Utf8)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            let own = our_lap(format, capacity, members, others);
            let other = their_lap(&peers.join(format.name()), &race);
            assert_eq!(own.checksum, other.checksum, "the stored filters differ");
            let agrees =
                |work: usize| other.trues[work].is_none_or(|it| own.trues[work] == Some(it));
            assert!((0..3).all(agrees), "the answers differ");
            theirs.push(other);
            ours.push(own);
        }
        for (work, name) in WORK.iter().enumerate() {
            let [own, other] = [&ours, &theirs].map(|laps| median(laps, work) / count as f64);
            println!(
                "| {} | {name} | {own:.1} | {other:.0} | {:.1}x |",
                format.name(),
                other / own
            );
        }
    }
}
