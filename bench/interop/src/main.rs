//! Races `ClassicBloom` against Guava and Go's bits-and-blooms, each on its own format.
//!
//!     seenit-bench-interop PEERS [COUNT [CAPACITY [PREFIX [ROUNDS]]]]
//!
//! `PEERS` is the folder that `peers/build` prints, or `-` to time seenit alone. The members are
//! `PREFIX` and a number below `COUNT`, and the absent keys have the next `COUNT` numbers.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use seenit::foreign::{ClassicBloom, Format, KeyEncoding};

const WORK: [&str; 3] = ["insert", "query, members", "query, absent"];
const BATCH: usize = 4096;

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

fn their_lap(program: &Path, arguments: [&str; 3]) -> Lap {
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
    nanos.get(nanos.len() / 2).copied().unwrap_or(f64::NAN)
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let argument = |at: usize, default| arguments.get(at).map_or(default, String::as_str);
    let peers = arguments.first().expect("give the folder that peers/build prints, or -");
    let count = argument(1, "10000000");
    let race @ [_, capacity, prefix] = [count, argument(2, count), argument(3, "user:")];
    let (count, capacity): (usize, u64) = (count.parse().unwrap(), capacity.parse().unwrap());
    let keys: Vec<_> = (0..2 * count).map(|i| format!("{prefix}{i}")).collect();
    let (members, others) = keys.split_at(count);

    println!(
        "| Format | Work | seenit, ns | Its library, ns | Ratio |\n| --- | --- | ---: | ---: | ---: |"
    );
    for format in [Format::Guava(KeyEncoding::Utf8), Format::GoBloom(KeyEncoding::Utf8)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..argument(4, "3").parse().unwrap() {
            let own = our_lap(format, capacity, members, others);
            if peers != "-" {
                let other = their_lap(&Path::new(peers).join(format.name()), race);
                assert_eq!(own.checksum, other.checksum, "the stored filters differ");
                let agrees =
                    |work: usize| other.trues[work].is_none_or(|it| own.trues[work] == Some(it));
                assert!((0..3).all(agrees), "the answers differ");
                theirs.push(other);
            }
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
