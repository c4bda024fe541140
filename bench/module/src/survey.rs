//! Times every command on many shapes of key, at one size.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::Args;
use crate::keys::Keys;
use crate::server::{Server, integers, lines};
use Expect::*;
use Pace::*;

/// Small structures are timed side by side, until they have this many keys in all.
const FEWEST_KEYS: u64 = 200_000;
/// Keys that are sent one to a command.
const SINGLES: u64 = 100_000;
const MOST_KILOBYTES: u64 = 250_000;
const CALLS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// All the keys, in batches.
    Batches,
    /// Some of the keys, one to a command.
    Singles,
    /// One command for each structure, timed for each key that it holds.
    Whole,
    /// Likewise, a scan to the end.
    Scan,
    /// Timed for each call.
    Calls,
    Untimed,
}

/// What the integers in our replies add up to.
#[derive(Clone, Copy)]
enum Expect {
    /// The keys sent.
    All,
    /// The distinct ones, less at most this share of false positives.
    Distinct(f64),
    Zero,
    Any,
}

/// Our command and the peer's, which is `=` if it is the same and empty if there is none.
/// In them `@` is a structure's number, and `%` its capacity.
type Step = (Pace, Expect, &'static str, &'static str);

const EXACT: Expect = Distinct(0.0);
const ROUGH: Expect = Distinct(0.03);

const GROUPS: &[(&str, &[Step])] = &[
    (
        "set",
        &[
            (Batches, EXACT, "SEEN.ADD k@", "SADD k@"),
            (Batches, All, "SEEN.HAS k@", "SMISMEMBER k@"),
            (Batches, EXACT, "SEEN.REM k@", "SREM k@"),
        ],
    ),
    (
        "whole",
        &[
            (Untimed, EXACT, "SEEN.ADD k@", "SADD k@"),
            (Singles, Zero, "SEEN.ADD k@", "SADD k@"),
            (Singles, All, "SEEN.HAS k@", "SISMEMBER k@"),
            (Calls, Any, "SEEN.INFO k@", ""),
            (Scan, EXACT, "SEEN.SCAN k@", "SSCAN k@"),
            (Whole, Any, "COPY k@ c@", "="),
            (Whole, EXACT, "SEEN.UNION c@ k@ c@", "SUNIONSTORE c@ k@ c@"),
            (Whole, EXACT, "SEEN.INTER c@ k@ c@", "SINTERSTORE c@ k@ c@"),
            (Whole, Zero, "SEEN.DIFF c@ k@ c@", "SDIFFSTORE c@ k@ c@"),
            (Calls, Any, "SEEN.REBUILD k@ BEGIN TOKEN 1", ""),
        ],
    ),
    (
        "window",
        &[
            (Calls, Any, "DEL k@\r\nSEEN.RESERVE k@ WINDOW 1e9", ""),
            (Batches, EXACT, "SEEN.ADD k@", ""),
            (Batches, All, "SEEN.HAS k@", ""),
            (Calls, Any, "DEL k@\r\nSEEN.RESERVE k@ WINDOW 1e9 APPROX 0.01", ""),
            (Batches, ROUGH, "SEEN.ADD k@", ""),
            (Batches, All, "SEEN.HAS k@", ""),
        ],
    ),
    (
        "bloom",
        &[
            (Batches, ROUGH, "BF.MADD k@", "="),
            (Batches, All, "BF.MEXISTS k@", "="),
            (Singles, All, "BF.EXISTS k@", "="),
            (Calls, Any, "BF.INFO k@", "="),
            (Calls, Any, "SEEN.INFO k@", ""),
        ],
    ),
    (
        "cuckoo",
        &[
            (Batches, ROUGH, "CF.INSERTNX k@ CAPACITY % ITEMS", "="),
            (Batches, All, "CF.MEXISTS k@", "="),
            (Singles, Any, "CF.COUNT k@", "="),
            (Singles, Any, "CF.DEL k@", "="),
        ],
    ),
    (
        "top-k",
        &[
            (Calls, Any, "DEL k@\r\nTOPK.RESERVE k@ 100 2000 7 0.9", "="),
            (Batches, Any, "TOPK.ADD k@", "="),
            (Batches, Any, "TOPK.INCRBY k@ #", "="),
            (Batches, Any, "TOPK.QUERY k@", "="),
            (Batches, Any, "TOPK.COUNT k@", "="),
            (Calls, Any, "TOPK.LIST k@", "="),
        ],
    ),
];

/// `structures` of `size` keys each.
#[derive(Clone, Copy)]
struct Load {
    shape: Keys,
    structures: u64,
    size: u64,
    batch: usize,
}

pub fn survey(args: &Args, size: u64) -> Result<()> {
    println!("| Keys | Command | seenit, ns | Peer | Ratio |\n| --- | --- | --- | --- | --- |");
    let shapes = if args.shapes.is_empty() { Keys::value_variants() } else { &args.shapes };
    for (_, steps) in GROUPS.iter().filter(|(name, _)| args.wants(name)) {
        for &shape in shapes {
            let size = if shape == Keys::Kilobytes { size.min(MOST_KILOBYTES) } else { size };
            let load =
                Load { shape, structures: FEWEST_KEYS.div_ceil(size), size, batch: args.batch };
            let ours = Server::start(&args.server, Some(&args.module))?;
            let peer = (!args.no_peer).then(|| Server::start(&args.server, args.peer.as_deref()));
            let peer = peer.transpose()?;
            for &(pace, expect, command, theirs) in *steps {
                let nanos = time(&ours, load, pace, expect, command)?;
                let theirs = if theirs == "=" { command } else { theirs };
                let peer = match peer.as_ref().filter(|_| !theirs.is_empty()) {
                    Some(peer) => time(peer, load, pace, Any, theirs)
                        .map(|theirs| format!("{theirs:.0} | {:.1}x", theirs / nanos))?,
                    None => "|".into(),
                };
                let unit = match pace {
                    Untimed => continue,
                    Singles => ", one key a command",
                    Calls => ", each call",
                    _ => "",
                };
                let name = command.replace("\r\n", "; ").replace(['@', '#'], "");
                println!("| {size:e} {shape:?} | `{name}`{unit} | {nanos:.0} | {peer} |");
            }
        }
    }
    Ok(())
}

/// The server's CPU time in nanoseconds, for each key or each call.
fn time(server: &Server, load: Load, pace: Pace, expect: Expect, command: &str) -> Result<f64> {
    let Load { shape, structures, size, batch } = load;
    let spell = |number: u64| {
        command
            .replace('@', &(number % structures).to_string())
            .replace('%', &(2 * size).to_string())
    };
    let (mut seconds, mut sum) = (0.0, 0);
    let mut send = |commands: &[u8]| -> Result<Vec<u8>> {
        let (taken, replies) = server.time(commands)?;
        seconds += taken;
        sum += integers(&replies).sum::<i64>() as u64;
        Ok(replies)
    };
    let each = |count: u64| (0..count).map(|n| spell(n) + "\r\n").collect::<String>();
    let units = match pace {
        Calls => send(each(structures.max(CALLS)).as_bytes()).map(|_| structures.max(CALLS))?,
        Whole => send(each(structures).as_bytes()).map(|_| structures * size)?,
        Scan => {
            let (mut cursors, mut found): (Vec<_>, _) =
                ((0..structures).map(|n| (n, 0u64)).collect(), 0);
            while !cursors.is_empty() {
                let step =
                    |(n, cursor): &(u64, u64)| format!("{} {cursor} COUNT 20000\r\n", spell(*n));
                let replies = send(cursors.iter().map(step).collect::<String>().as_bytes())?;
                // A reply is `*2`, the cursor's length, the cursor, and the number of keys and theirs.
                let mut numbers = lines(&replies).map(|line| {
                    str::from_utf8(line).ok()?.trim_start_matches('*').parse::<u64>().ok()
                });
                cursors.retain_mut(|(_, cursor)| {
                    *cursor = numbers.nth(2).flatten().unwrap_or(0);
                    let keys = numbers.next().flatten().unwrap_or(0);
                    numbers.by_ref().take(2 * keys as usize).for_each(drop);
                    found += keys;
                    *cursor != 0
                });
            }
            sum = found;
            structures * size
        }
        Batches | Singles | Untimed => {
            let (count, batch) =
                if pace == Singles { (size.min(SINGLES / structures), 1) } else { (size, batch) };
            // A million at a time, which bounds our own memory.
            for start in (0..count).step_by(1_000_000) {
                let keys =
                    |n| shape.commands(&spell(n), start..count.min(start + 1_000_000), batch);
                let commands = (0..structures).map(keys).collect::<Vec<_>>().concat();
                if matches!(expect, Distinct(_)) || command.starts_with("SADD") {
                    seenit_bench::warm_memory(3 * commands.len())?;
                }
                send(&commands)?;
            }
            structures * count
        }
    };
    let allowed = match expect {
        All => units..=units,
        Distinct(lost) => {
            let distinct = structures * shape.distinct(size);
            (distinct as f64 * (1.0 - lost)) as u64..=distinct
        }
        Zero => 0..=0,
        Any => 0..=u64::MAX,
    };
    ensure!(allowed.contains(&sum), "the replies to {command} add up to {sum}, not {allowed:?}");
    Ok(seconds * 1e9 / units as f64)
}
