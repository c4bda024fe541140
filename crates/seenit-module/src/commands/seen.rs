//! `SEEN.*`: exact sets, Bloom filters and time windows behind one set of commands.

use std::ffi::CStr;
use std::time::Duration;

use seenit::{AsKey, Bloom, FilterSpec, KeySet, Seen, Window, union_rate};

use super::combine::{Operation, combine};
use super::{NOT_FOUND, SYNTAX, add, dump, found, packed, rebuild, refusal, scan};
use crate::server::{self, Arg, Call, Command, Outcome, Refusal, Reply, Word, WriteKey};
use crate::value::{AnyBloom, AnySet, Live, Member, Value};

pub const COMMANDS: &[Command] = &[
    command!(c"seen.add" => add_now, Add, -3, ["key", "item..."],
        c"O(1) for each item", c"Adds items, and says which were new"),
    command!(c"seen.addat" => add_at, Add, -3, ["key", "unix-time-milliseconds", "[item...]"],
        c"O(1) for each item", c"Adds items to a window at a given time"),
    command!(c"seen.has" => has, Read, -3, ["key", "item..."],
        c"O(1) for each item", c"Says which items have been seen"),
    command!(c"seen.rem" => remove, Remove, -3, ["key", "item..."],
        c"O(1) for each item", c"Removes items from an exact set, and says which were there"),
    command!(c"seen.addpacked" => packed::add, Add, 3, ["key", "data"],
        c"O(1) for each item", c"Adds packed items to an existing key, and says which were new"),
    command!(c"seen.haspacked" => packed::has, Read, 3, ["key", "data"],
        c"O(1) for each item", c"Says which packed items an existing key has seen"),
    command!(c"seen.rempacked" => packed::remove, Remove, 3, ["key", "data"],
        c"O(1) for each item", c"Removes packed items from an existing exact set"),
    command!(c"seen.reserve" => reserve, Create, -2,
        ["key", "[APPROX rate]", "[CAPACITY capacity]", "[WINDOW seconds]", "[SEED seed]"],
        c"O(1)", c"Creates an exact set, a Bloom filter, or a time window over either"),
    command!(c"seen.card" => card, Inspect, 2, ["key"],
        c"O(1)", c"Returns how many items are held"),
    command!(c"seen.info" => info, Inspect, 2, ["key"],
        c"O(1)", c"Returns a key's kind, size and settings"),
    command!(c"seen.scan" => scan::scan, Browse, -3, ["key", "cursor", "[COUNT count]", "[PACKED]"],
        c"O(items) for a whole scan", c"Returns the next items of an exact set"),
    command!(c"seen.union" => |call: &mut _, args: &_| combine(call, args, Operation::Union),
        Combine, -3, ["destination", "source..."],
        c"O(size of the sources)", c"Stores the union of exact sets or of Bloom filters"),
    command!(c"seen.inter" => |call: &mut _, args: &_| combine(call, args, Operation::Intersection),
        Combine, -3, ["destination", "source..."],
        c"O(size of the sources)", c"Stores the intersection of exact sets"),
    command!(c"seen.diff" => |call: &mut _, args: &_| combine(call, args, Operation::Difference),
        Combine, -3, ["destination", "source..."],
        c"O(size of the sources)", c"Stores the first exact set less the others"),
    command!(c"seen.rebuild" => rebuild::rebuild, Manage, -3,
        ["key", "BEGIN [APPROX=rate] [CAPACITY=capacity] | ADD token item... | ADDPACKED token data | COMMIT token | ABORT token"],
        c"O(1) for each item", c"Refills a set or a Bloom filter while it goes on serving"),
    command!(c"seen.scandump" => dump::scan_any, Browse, 3, ["key", "iterator"],
        c"O(size of the chunk)", c"Returns the next chunk of any of the module's values"),
    command!(c"seen.loadchunk" => dump::load_any, Add, 4, ["key", "iterator", "data"],
        c"O(size of the value) in all", c"Restores a value from SEEN.SCANDUMP's chunks"),
];

/// The options of `SEEN.RESERVE` and `SEEN.REBUILD`.
#[derive(Default)]
pub struct Options {
    pub rate: Option<f64>,
    pub capacity: Option<u64>,
    pub window: Option<Duration>,
    pub seed: Option<u64>,
    pub token: Option<u64>,
}

impl Options {
    pub fn parse(words: &[Arg], allowed: &[&str]) -> Result<Self, Refusal> {
        let (pairs, []) = words.as_chunks() else { return Err(SYNTAX.into()) };
        let mut options = Self::default();
        for [word, value] in pairs {
            let name = *allowed.iter().find(|name| word.is(name)).ok_or(SYNTAX)?;
            let bad = |allowed: &str| format!("ERR {name} must be {allowed}");
            let number = |min| {
                value.int_in(min..).ok_or_else(|| bad(&format!("a whole number, {min} or more")))
            };
            match name {
                "APPROX" => {
                    let rate = value.float().filter(|&rate| rate > 0.0 && rate < 1.0);
                    options.rate = Some(rate.ok_or_else(|| bad("a rate above 0 and below 1"))?);
                }
                "WINDOW" => {
                    let seconds = value.float().filter(|seconds| (0.001..=1e10).contains(seconds));
                    let seconds = seconds.ok_or_else(|| bad("from 0.001 to 1e10 seconds"))?;
                    options.window = Some(Duration::from_secs_f64(seconds));
                }
                "CAPACITY" => options.capacity = Some(number(1)?),
                "SEED" => options.seed = Some(number(0)?),
                _ => options.token = Some(number(0)?),
            }
        }
        Ok(options)
    }
}

/// Creates the value that `options`, which were read from `words`, describe.
fn create(key: &mut WriteKey<'_>, options: &Options, words: &[Arg]) -> Result<(), Refusal> {
    // A secret seed guards an exact set from crafted keys. Filters share one, so that they merge.
    let seed =
        options.seed.unwrap_or_else(|| if options.rate.is_some() { 0 } else { server::random() });
    let spec = options.rate.map(|rate| FilterSpec {
        seed,
        ..options
            .capacity
            .map_or(FilterSpec::growing(rate), |capacity| FilterSpec::fixed(capacity, rate))
    });
    let memory = server::memory();
    let value = match (spec, options.window) {
        (None, None) => Ok(Value::set(AnySet::new(seed))),
        (None, Some(span)) => Window::new(KeySet::with_seed_in(seed, memory), span)
            .map(Box::new)
            .map(Value::SetWindow),
        (Some(spec), None) => Bloom::from_spec(spec, memory).map(AnyBloom::Own).map(Value::bloom),
        (Some(spec), Some(span)) => {
            Window::approximate(spec, span, memory).map(Box::new).map(Value::BloomWindow)
        }
    };
    key.set(value.map_err(|error| refusal(&error))?);
    replicate_reserve(key, c"seen.reserve", words, seed);
    Ok(())
}

pub fn replicate_reserve(key: &mut WriteKey<'_>, event: &'static CStr, options: &[Arg], seed: u64) {
    key.replicate(
        event,
        c"SEEN.RESERVE",
        &[Word::Args(options), Word::Text("SEED"), Word::Int(seed)],
    );
}

fn reserve(call: &mut Call, args: &[Arg]) -> Outcome {
    let options = Options::parse(&args[1..], &["APPROX", "CAPACITY", "WINDOW", "SEED"])?;
    let mut key = call.write(&args[0]);
    match key.value()? {
        None => create(&mut key, &options, &args[1..]).map(|()| Reply::OK),
        Some(other @ (Value::Cuckoo(_) | Value::TopK(_))) => Err(other.mismatch()),
        Some(value) => Err(value.taken(value.family())),
    }
}

fn add_items(key: &mut WriteKey<'_>, items: &[Arg], at: Option<u64>) -> Outcome {
    let mut new = vec![false; items.len()];
    Ok(match add::add(key, items, &mut new, at, c"seen.add")? {
        None => Reply::Bits(new),
        Some(refused) => Reply::Array(refused.replies(
            &new,
            |new| Reply::Int(new.into()),
            &refusal(&refused.stop.cause),
        )),
    })
}

fn add_now(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut key = call.write(&args[0]);
    if !key.exists() {
        create(&mut key, &Options::default(), &[])?;
    }
    add_items(&mut key, &args[1..], None)
}

fn add_at(call: &mut Call, args: &[Arg]) -> Outcome {
    // A window's clock never goes back, so one time in microseconds would stop it for good.
    let latest = if call.must_obey() { u64::MAX } else { 100_000_000_000_000 };
    let time = args[1]
        .int_in(..=latest)
        .ok_or(c"ERR the time must be whole milliseconds since 1970, up to 1e14")?;
    add_items(&mut call.write(&args[0]), &args[2..], Some(time))
}

pub fn now() -> Duration {
    Duration::from_millis(server::now())
}

fn has(call: &mut Call, args: &[Arg]) -> Outcome {
    look_up(call.read(&args[0]).value()?, &args[1..]).map(Reply::Bits)
}

#[inline]
pub fn look_up<K: AsKey>(value: Option<&Value>, items: &[K]) -> Result<Vec<bool>, Refusal> {
    let mut found = vec![false; items.len()];
    match value {
        None => {}
        Some(Value::Set(live)) => live.set.may_contain_many(items, &mut found),
        Some(Value::Bloom(live)) => live.set.may_contain_many(items, &mut found),
        Some(Value::SetWindow(window)) => window.may_contain_many(items, &mut found, now()),
        Some(Value::BloomWindow(window)) => window.may_contain_many(items, &mut found, now()),
        Some(other) => return Err(other.mismatch()),
    }
    Ok(found)
}

/// The reply to a command that needs the keys themselves.
pub fn not_exact(value: &Value) -> Refusal {
    match value {
        Value::Bloom(_) | Value::BloomWindow(_) => {
            c"ERR a Bloom filter can't remove or list its items".into()
        }
        other => other.mismatch(),
    }
}

fn remove(call: &mut Call, args: &[Arg]) -> Outcome {
    take_out(&mut call.write(&args[0]), &args[1..]).map(Reply::Bits)
}

pub fn take_out<K: AsKey>(key: &mut WriteKey<'_>, items: &[K]) -> Result<Vec<bool>, Refusal> {
    rebuild::drop_if_abandoned(key);
    let (mut removed, mut changed) = (vec![false; items.len()], false);
    match key.value()? {
        None => {}
        Some(Value::Set(live)) => {
            live.set.remove_many(items, &mut removed);
            changed = live.rebuild.is_some() || removed.contains(&true);
            if let Some(Err(error)) = live.rebuild.as_mut().map(|pending| pending.remove(items)) {
                rebuild::give_up(key, &crate::cause(&error));
            }
        }
        Some(Value::SetWindow(window)) => {
            // Expired generations lose the items too, so that replicas need no time to agree.
            let expired = window.numbered_generations().count() - window.generations(now()).count();
            let mut here = vec![false; items.len()];
            for (index, set) in window.generations_mut().enumerate() {
                set.remove_many(items, &mut here);
                changed |= here.contains(&true);
                removed
                    .iter_mut()
                    .zip(&here)
                    .for_each(|(removed, here)| *removed |= *here && index >= expired);
            }
        }
        Some(other) => return Err(not_exact(other)),
    }
    if changed {
        key.replicate_verbatim(c"seen.rem");
    }
    Ok(removed)
}

fn len(value: &Value) -> Result<u64, Refusal> {
    match value {
        Value::Set(live) => Ok(live.set.len()),
        Value::Bloom(live) => Ok(live.set.len()),
        Value::SetWindow(window) => Ok(window.len(now())),
        Value::BloomWindow(window) => Ok(window.len(now())),
        other => Err(other.mismatch()),
    }
}

fn card(call: &mut Call, args: &[Arg]) -> Outcome {
    call.read(&args[0]).value()?.map_or(Ok(0), len).map(Reply::count)
}

fn info(call: &mut Call, args: &[Arg]) -> Outcome {
    fn rebuilt<S: Member>(live: &Live<S>) -> Option<u64> {
        live.pending().map(|(_, replacement)| replacement.len())
    }
    let key = call.read(&args[0]);
    let value = found(&key, NOT_FOUND)?;
    let (spec, span, rebuilt) = match value {
        Value::Set(live) => (None, None, rebuilt(live)),
        Value::Bloom(live) => (Some(live.set.spec()), None, rebuilt(live)),
        Value::SetWindow(window) => (None, Some(window.span()), None),
        Value::BloomWindow(window) => (Some(window.spec()), Some(window.span()), None),
        other => return Err(other.mismatch()),
    };
    let current_rate = match value {
        Value::Bloom(live) => Some(live.set.current_rate()),
        Value::BloomWindow(window) => {
            Some(union_rate(window.generations(now()).map(Bloom::sampled_rate)))
        }
        _ => None,
    };
    let capacity = spec.filter(|spec| !spec.grows()).map(|spec| spec.capacity);
    Ok(Reply::Pairs(vec![
        (c"kind", Reply::Simple(if spec.is_some() { c"bloom" } else { c"exact" })),
        (c"keys", Reply::count(len(value)?)),
        (c"bytes", Reply::count(value.memory_bytes())),
        (c"rate", spec.map_or(Reply::Null, |spec| Reply::Double(spec.rate))),
        (c"capacity", capacity.map_or(Reply::Null, Reply::count)),
        (c"window", span.map_or(Reply::Null, |span| Reply::Double(span.as_secs_f64()))),
        (c"rebuilt", rebuilt.map_or(Reply::Null, Reply::count)),
        (c"current_rate", current_rate.map_or(Reply::Null, Reply::Double)),
    ]))
}
