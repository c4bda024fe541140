//! Races the module against RedisBloom and `SADD`, by the server's CPU time for each key.

mod keys;
mod races;
mod server;
mod survey;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use keys::Keys;
use races::{RACES, Row};
use server::Server;

/// The keys, batch and capacity that the targets are for.
const STANDARD: (u64, usize, u64) = (2_000_000, 100, 100_000_000);

/// Races the module against RedisBloom and SADD, in two processes of one server build.
#[derive(Clone, Parser)]
struct Args {
    /// The server's program.
    #[arg(long, env = "SEENIT_SERVER", default_value = "redis-server")]
    server: PathBuf,
    /// libseenit_module.so.
    #[arg(long, env = "SEENIT_MODULE")]
    module: PathBuf,
    /// RedisBloom's module. Without it, only SADD is raced.
    #[arg(long, env = "REDISBLOOM_MODULE")]
    peer: Option<PathBuf>,
    /// Keys in each timed run.
    #[arg(long, default_value_t = STANDARD.0)]
    keys: u64,
    /// Keys in each command, except for BF.ADD.
    #[arg(long, default_value_t = STANDARD.1)]
    batch: usize,
    /// The capacity of reserved filters.
    #[arg(long, default_value_t = STANDARD.2)]
    capacity: u64,
    /// Timed runs of each side, which alternate. The median is shown.
    #[arg(long, default_value_t = 3)]
    runs: u64,
    /// Instead of racing, grow each structure from nothing to this many keys, and show the slowest add.
    #[arg(long, value_name = "KEYS")]
    stalls: Option<u64>,
    /// Instead of the targets, time every command on structures of this many keys.
    #[arg(long, value_name = "KEYS")]
    survey: Option<u64>,
    /// The kinds of key in the survey. All of them by default.
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Keys>,
    /// Leave the peer out of the survey.
    #[arg(long)]
    no_peer: bool,
    /// Only the rows whose name contains one of these.
    only: Vec<String>,
}

impl Args {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    ensure!(args.runs > 0 && args.batch > 0 && args.keys > 1, "there is nothing to time");
    if let Some(keys) = args.stalls {
        return stalls(&args, keys);
    }
    if let Some(keys) = args.survey {
        return survey::survey(&args, keys);
    }
    println!(
        "| Work | seenit, ns a key | Peer | Ratio | Target | seenit's result | Peer's result |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for race in RACES.iter().filter(|race| args.wants(race.name)) {
        if race.needs_redisbloom && args.peer.is_none() {
            println!("| {} | not run: set REDISBLOOM_MODULE | | | | | |", race.name);
            continue;
        }
        let sides = [
            Server::start(&args.server, Some(&args.module))?,
            Server::start(&args.server, args.peer.as_deref())?,
        ];
        for Row { work, target, nanos: [ours, theirs], results } in (race.run)(&args, &sides)? {
            let ratio = theirs / ours;
            let target = target.filter(|_| (args.keys, args.batch, args.capacity) == STANDARD);
            let target = target.map_or(String::new(), |target| {
                format!("{target}x, {}", if ratio >= target { "met" } else { "missed" })
            });
            println!(
                "| {work} | {ours:.0} | {theirs:.0} | {ratio:.1}x | {target} | {} |",
                results.join(" | ")
            );
        }
    }
    Ok(())
}

/// The slowest add while each structure grows, by the server's slow log.
fn stalls(args: &Args, total: u64) -> Result<()> {
    const STEP: u64 = 1_000_000;
    const WINDOW_ADD: &str = "SEEN.ADDAT k 0";
    println!(
        "| Growing to {total} keys | Slowest add of {} keys | Adds over the 10 ms target | Bytes a key |",
        args.batch
    );
    println!("| --- | --- | --- | --- |");
    for (name, add, keys) in [
        ("exact set, 40-bit integers", "SEEN.ADD k", Keys::Ids),
        ("exact set, text", "SEEN.ADD k", Keys::Users),
        ("exact window, text, then forgotten at once", WINDOW_ADD, Keys::Users),
        ("default Bloom filter", "BF.MADD k", Keys::Users),
        ("default cuckoo filter", "CF.INSERT k ITEMS", Keys::Users),
    ] {
        if !args.wants(name) {
            continue;
        }
        let server = Server::start(&args.server, Some(&args.module))?;
        server.call("CONFIG SET slowlog-log-slower-than 1000 slowlog-max-len 100000")?;
        if add == WINDOW_ADD {
            server.call("SEEN.RESERVE k WINDOW 1")?;
        }
        let before = server.used_memory()?;
        for start in (0..total).step_by(STEP as usize) {
            server.pipe(&keys.commands(add, start..total.min(start + STEP), args.batch))?;
        }
        let bytes = (server.used_memory()? - before) / total as f64;
        if add == WINDOW_ADD {
            server.call("SEEN.ADDAT k 2000 last")?;
        }
        // Each entry's integers are its number, its time and the microseconds that it took.
        let log = server.call("SLOWLOG GET -1")?;
        let millis: Vec<_> =
            server::integers(log.as_bytes()).skip(2).step_by(3).map(|us| us as f64 / 1e3).collect();
        let slowest = millis.iter().copied().fold(1.0, f64::max);
        let over = millis.iter().filter(|&&millis| millis > 10.0).count();
        println!("| {name} | {slowest:.1} ms | {over} | {bytes:.1} |");
    }
    Ok(())
}
