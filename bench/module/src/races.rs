//! The rows of the table. Each checks the answers that it times.

use std::array;

use anyhow::{Result, ensure};

use crate::Args;
use crate::keys::{Keys, zipf};
use crate::server::{Server, integers, lines};

/// Room for a native set, and for the commands and replies.
const WARM_BYTES_A_KEY: usize = 200;

/// Ours, then the peer.
type Sides = [Server; 2];

pub struct Race {
    pub name: &'static str,
    pub needs_redisbloom: bool,
    pub run: fn(&Args, &Sides) -> Result<Vec<Row>>,
}

pub struct Row {
    pub work: String,
    pub target: Option<f64>,
    pub nanos: [f64; 2],
    pub results: [String; 2],
}

pub const RACES: &[Race] = &[
    Race { name: "floor", needs_redisbloom: true, run: floor },
    Race {
        name: "bloom-reserved",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &RESERVED_BLOOM),
    },
    Race {
        name: "bloom-grown",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &GROWN_BLOOM),
    },
    Race {
        name: "bloom-single",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &SINGLE_BLOOM),
    },
    Race {
        name: "cuckoo",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &CUCKOO),
    },
    Race {
        name: "imported-reserved",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &imported(RESERVED_BLOOM)),
    },
    Race {
        name: "imported-grown",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &imported(GROWN_BLOOM)),
    },
    Race {
        name: "imported-single",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &imported(SINGLE_BLOOM)),
    },
    Race {
        name: "imported-cf",
        needs_redisbloom: true,
        run: |args, sides| filter(args, sides, &imported(CUCKOO)),
    },
    Race { name: "create", needs_redisbloom: true, run: create },
    Race { name: "top-k", needs_redisbloom: true, run: top_k },
    Race {
        name: "set-ids",
        needs_redisbloom: false,
        run: |args, sides| set(args, sides, Keys::Ids, "40-bit integers"),
    },
    Race {
        name: "set-wide",
        needs_redisbloom: false,
        run: |args, sides| set(args, sides, Keys::WideIds, "63-bit integers"),
    },
    Race {
        name: "set-text",
        needs_redisbloom: false,
        run: |args, sides| set(args, sides, Keys::Users, "text"),
    },
];

/// Runs `step(server, side, run)` on the sides in turn. It gives CPU seconds and a result to show.
fn race(
    args: &Args,
    sides: &Sides,
    work: String,
    target: Option<f64>,
    step: impl Fn(&Server, usize, u64) -> Result<(f64, String)>,
) -> Result<Row> {
    let (mut times, mut results) = ([Vec::new(), Vec::new()], <[String; 2]>::default());
    for run in 0..args.runs {
        for (side, server) in sides.iter().enumerate() {
            seenit_bench::warm_memory(WARM_BYTES_A_KEY * args.keys as usize)?;
            let (seconds, result) = step(server, side, run)?;
            times[side].push(seconds * 1e9 / args.keys as f64);
            results[side] = result;
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    Ok(Row {
        work,
        target,
        nanos: array::from_fn(|side| times[side][times[side].len() / 2]),
        results,
    })
}

/// What the server spends on parsing and replying, whatever the module.
fn floor(args: &Args, sides: &Sides) -> Result<Vec<Row>> {
    let row = |command: &str, batch| {
        let commands = Keys::Users.commands(&format!("{command} missing"), 0..args.keys, batch);
        let work = format!("`{command}` on a missing key: the server's own share");
        race(args, sides, work, None, |server, _, _| Ok((server.time(&commands)?.0, String::new())))
    };
    Ok(vec![row("BF.MEXISTS", args.batch)?, row("BF.EXISTS", 1)?])
}

struct FilterRace {
    /// Takes the capacity. Without it, each run grows a default filter from nothing.
    reserve: Option<&'static str>,
    add: &'static str,
    exists: &'static str,
    targets: [Option<f64>; 2],
    /// Our filter is a copy of the peer's.
    is_imported: bool,
}

const fn imported(race: FilterRace) -> FilterRace {
    FilterRace { targets: [Some(1.0); 2], is_imported: true, ..race }
}

const RESERVED_BLOOM: FilterRace = FilterRace {
    reserve: Some("BF.RESERVE k 0.01"),
    add: "BF.MADD k",
    exists: "BF.MEXISTS k",
    targets: [Some(3.0); 2],
    is_imported: false,
};
const GROWN_BLOOM: FilterRace =
    FilterRace { reserve: None, targets: [Some(2.0); 2], ..RESERVED_BLOOM };
const SINGLE_BLOOM: FilterRace = FilterRace {
    add: "BF.ADD k",
    exists: "BF.EXISTS k",
    targets: [Some(1.8), None],
    ..RESERVED_BLOOM
};
const CUCKOO: FilterRace = FilterRace {
    reserve: Some("CF.RESERVE k"),
    add: "CF.INSERT k ITEMS",
    exists: "CF.MEXISTS k",
    targets: [Some(2.0); 2],
    is_imported: false,
};

fn filter(args: &Args, sides: &Sides, spec: &FilterRace) -> Result<Vec<Row>> {
    /// Numbers from here up are never added.
    const ABSENT: u64 = 1 << 39;
    let (count, batch) = (args.keys, if spec.add.starts_with("BF.ADD") { 1 } else { args.batch });
    let work = |command: &str| {
        let name = command.split(' ').next().unwrap_or_default();
        let origin = if spec.is_imported { " imported," } else { "" };
        match spec.reserve {
            Some(_) => format!("`{name}`,{origin} capacity {:e}", args.capacity),
            None => format!("`{name}`,{origin} a default filter grown to {count:e}"),
        }
    };
    let empty = [sides[0].used_memory()?, sides[1].used_memory()?];
    let create = |reserve: &str| -> Result<()> {
        sides
            .iter()
            .try_for_each(|server| server.call(&format!("DEL k\r\n{reserve}")).map(drop))?;
        if spec.is_imported { sides[0].copy_from(&sides[1], "k") } else { Ok(()) }
    };
    if let Some(reserve) = spec.reserve {
        // An untimed run first touches the pages.
        let warm_up =
            Keys::Users.commands(&spec.add.replace(".ADD", ".MADD"), 0..count, args.batch);
        create(&format!("{reserve} {}", args.capacity))?;
        for server in sides {
            server.pipe(&warm_up)?;
        }
    }
    let first = |run| if spec.reserve.is_some() { count * (run + 1) } else { 0 };
    let add = race(args, sides, work(spec.add), spec.targets[0], |server, side, run| {
        if spec.reserve.is_none() && side == 0 {
            create("BF.RESERVE k 0.01 100")?;
        }
        let (seconds, replies) =
            server.time(&Keys::Users.commands(spec.add, first(run)..first(run) + count, batch))?;
        let new = integers(&replies).filter(|&verdict| verdict == 1).count();
        ensure!(new as f64 > 0.9 * count as f64, "only {new} of {count} new keys were added");
        Ok((
            seconds,
            format!("{:.1} MiB", (server.used_memory()? - empty[side]) / f64::from(1 << 20)),
        ))
    })?;

    // Members and strangers, in an order that a branch predictor can't learn.
    let is_member = |n| crate::keys::scramble(n, 40) >> 39 == 0;
    let queries = Keys::Users.commands(
        spec.exists,
        (0..count).map(|n| if is_member(n) { n } else { ABSENT + n }),
        batch,
    );
    let exists = race(args, sides, work(spec.exists), spec.targets[1], |server, _, _| {
        let (seconds, replies) = server.time(&queries)?;
        let (mut strangers, mut wrong) = (0u64, 0u64);
        for (n, found) in (0..).zip(integers(&replies)) {
            ensure!(found == 1 || !is_member(n), "a member tested absent");
            strangers += u64::from(!is_member(n));
            wrong += u64::from(!is_member(n) && found == 1);
        }
        Ok((seconds, format!("{:.2}% false", 100.0 * wrong as f64 / strangers as f64)))
    })?;
    Ok(vec![add, exists])
}

/// Many small filters, as one for each user or each minute makes.
fn create(args: &Args, sides: &Sides) -> Result<Vec<Row>> {
    let args = &Args { keys: args.keys / 10, ..args.clone() };
    let row = |[ours, theirs]: [&str; 2]| {
        let commands = [ours, theirs].map(|command| {
            let each =
                (0..args.keys).map(|n| command.replacen(" k", &format!(" k{n}"), 1) + "\r\n");
            each.collect::<String>()
        });
        race(args, sides, format!("`{ours}` on a new key"), None, |server, side, _| {
            server.call("FLUSHALL SYNC")?;
            let before = server.used_memory()?;
            let (seconds, _) = server.time(commands[side].as_bytes())?;
            ensure!(server.call("DBSIZE")? == format!(":{}\r\n", args.keys), "a key is missing");
            Ok((
                seconds,
                format!("{:.0} bytes", (server.used_memory()? - before) / args.keys as f64),
            ))
        })
    };
    let same = ["BF.ADD k a", "BF.RESERVE k 0.001 1000", "CF.ADD k a", "TOPK.RESERVE k 10"];
    let pairs = same.map(|command| [command; 2]).into_iter().chain([["SEEN.ADD k a", "SADD k a"]]);
    pairs.map(row).collect()
}

fn top_k(args: &Args, sides: &Sides) -> Result<Vec<Row>> {
    const K: u64 = 100;
    let commands = Keys::Users.commands("TOPK.ADD k", (0..args.keys).map(zipf), args.batch);
    let row = race(
        args,
        sides,
        format!("`TOPK.ADD`, the top {K} of a Zipf stream"),
        Some(2.0),
        |server, _, _| {
            server.call(&format!("DEL k\r\nTOPK.RESERVE k {K} 2000 7 0.9"))?;
            let (seconds, _) = server.time(&commands)?;
            let (list, mut key) = (server.call("TOPK.LIST k")?, Vec::new());
            let listed = (1..=K).filter(|&rank| {
                Keys::Users.spell(rank, &mut key);
                lines(list.as_bytes()).any(|line| line == key)
            });
            Ok((seconds, format!("{} of {K} right", listed.count())))
        },
    )?;
    Ok(vec![row])
}

fn set(args: &Args, sides: &Sides, keys: Keys, what: &str) -> Result<Vec<Row>> {
    let commands = ["SEEN.ADD k", "SADD k"].map(|add| keys.commands(add, 0..args.keys, args.batch));
    let work = format!("`SEEN.ADD` beside `SADD`, {:e} keys, {what}", args.keys);
    let row = race(args, sides, work, Some(3.0), |server, side, _| {
        server.call("DEL k")?;
        let before = server.used_memory()?;
        let (seconds, replies) = server.time(&commands[side])?;
        ensure!(
            integers(&replies).sum::<i64>() == args.keys as i64,
            "a new key was not reported as new"
        );
        Ok((
            seconds,
            format!("{:.1} bytes a key", (server.used_memory()? - before) / args.keys as f64),
        ))
    })?;
    Ok(vec![row])
}
