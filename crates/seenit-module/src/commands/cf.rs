//! `CF.*`.

use std::ffi::CStr;
use std::ops::RangeInclusive;

use seenit::foreign::redisbloom::{CuckooChain, CuckooSettings};
use seenit::{Cuckoo, Error, FilterSpec, Stopped};

use super::{NOT_FOUND, UNKNOWN_ARGUMENT, dump, found, import, not_created, read_or_absent};
use crate::config::{self, MAX_EXPANSION};
use crate::server::{self, Arg, Call, Command, Outcome, Refusal, Reply, Word, WriteKey};
use crate::value::{AnyCuckoo, CuckooFilter, CuckooNotes, Family, Value};

const INSERT: [&str; 5] = ["key", "[CAPACITY capacity]", "[NOCREATE]", "ITEMS", "item..."];

pub const COMMANDS: &[Command] = &[
    command!(c"cf.reserve" => reserve, Create, -3,
        ["key", "capacity", "[BUCKETSIZE size]", "[MAXITERATIONS iterations]", "[EXPANSION expansion]"],
        c"O(1)", c"Creates a cuckoo filter"),
    command!(c"cf.add" => |call: &mut _, args: &_| add(call, args, Mode::Copy), Add, 3, ["key", "item"],
        c"O(1)", c"Adds a copy of an item to a cuckoo filter"),
    command!(c"cf.addnx" => |call: &mut _, args: &_| add(call, args, Mode::IfAbsent), Add, 3, ["key", "item"],
        c"O(layers)", c"Adds an item to a cuckoo filter unless it tests present"),
    command!(c"cf.insert" => |call: &mut _, args: &_| insert(call, args, Mode::Copy), Add, -4, INSERT,
        c"O(1) for each item", c"Adds a copy of each item to a cuckoo filter"),
    command!(c"cf.insertnx" => |call: &mut _, args: &_| insert(call, args, Mode::IfAbsent), Add, -4, INSERT,
        c"O(layers) for each item", c"Adds the items that test absent to a cuckoo filter"),
    command!(c"cf.exists" => exists, Read, 3, ["key", "item"],
        c"O(layers)", c"Says whether an item tests present in a cuckoo filter"),
    command!(c"cf.mexists" => exists_many, Read, -3, ["key", "item..."],
        c"O(layers) for each item", c"Says which items test present in a cuckoo filter"),
    command!(c"cf.count" => count, Read, 3, ["key", "item"],
        c"O(layers)", c"Returns how many copies of an item a cuckoo filter may hold"),
    command!(c"cf.del" => delete, Remove, 3, ["key", "item"],
        c"O(layers)", c"Removes one copy of an item from a cuckoo filter"),
    command!(c"cf.compact" => compact, Remove, 2, ["key"],
        c"O(layers)", c"Frees a cuckoo filter's emptied layers"),
    command!(c"cf.info" => info, Inspect, 2, ["key"],
        c"O(layers)", c"Returns a cuckoo filter's size, counts and settings"),
    command!(c"cf.scandump" => scan_dump, Browse, 3, ["key", "iterator"],
        c"O(size of the chunk)", c"Returns the next chunk of a cuckoo filter"),
    command!(c"cf.loadchunk" => load_chunk, Add, 4, ["key", "iterator", "data"],
        c"O(size of the filter) in all", c"Restores a cuckoo filter from CF.SCANDUMP's chunks"),
];

/// `CF.RESERVE` takes no rate. This one holds through any growth.
const RATE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Copy,
    IfAbsent,
}

fn default_notes() -> CuckooNotes {
    CuckooNotes {
        bucket_size: config::CF_BUCKET_SIZE.get(),
        max_iterations: config::CF_MAX_ITERATIONS.get(),
        expansion: config::CF_EXPANSION.get(),
        deletes: 0,
    }
}

/// Replicas are told every setting, as their defaults may differ.
fn create(key: &mut WriteKey<'_>, capacity: u64, notes: CuckooNotes) -> Result<(), Refusal> {
    let growth = if notes.expansion == 0 { 0 } else { 2 };
    let spec = FilterSpec { growth, ..FilterSpec::fixed(capacity, RATE) };
    let inner = Cuckoo::from_spec(spec, server::memory()).map_err(|error| not_created(&error))?;
    key.set(Value::cuckoo(AnyCuckoo::Own(CuckooFilter { inner, notes })));
    let words = [
        Word::Int(capacity),
        Word::Text("BUCKETSIZE"),
        Word::Int(notes.bucket_size),
        Word::Text("MAXITERATIONS"),
        Word::Int(notes.max_iterations),
        Word::Text("EXPANSION"),
        Word::Int(notes.expansion),
        Word::Text("LAYOUT"),
        Word::Text("seenit"),
    ];
    key.replicate(c"cf.reserve", c"CF.RESERVE", &words);
    Ok(())
}

/// Creates the filter that a primary or an AOF reserves with these options.
fn create_as_told(
    key: &mut WriteKey<'_>,
    capacity: u64,
    notes: CuckooNotes,
    options: &[[Arg; 2]],
) -> Result<(), Refusal> {
    let words: Vec<_> = options.iter().map(|[word, _]| word.bytes()).collect();
    match words[..] {
        [.., b"LAYOUT"] => create(key, capacity, notes),
        // Our first AOFs have this spelling, and so may RedisBloom's. A fixed filter of the wrong
        // layout would be full too soon, but one that grows loses nothing either way.
        [b"BUCKETSIZE", b"MAXITERATIONS", b"EXPANSION"] => {
            create(key, capacity, CuckooNotes { expansion: notes.expansion.max(1), ..notes })
        }
        _ => create_as_redisbloom(key, capacity, notes),
    }
}

#[cold]
fn create_as_redisbloom(
    key: &mut WriteKey<'_>,
    capacity: u64,
    notes: CuckooNotes,
) -> Result<(), Refusal> {
    let settings = [notes.bucket_size, notes.max_iterations, notes.rounded_expansion()];
    let settings = CuckooSettings::new(settings).expect("the options have been checked");
    let chain = CuckooChain::new(capacity, settings, server::memory());
    let chain = chain.map_err(|error| not_created(&error))?;
    import::create(key, c"cf.reserve", Value::cuckoo(AnyCuckoo::Imported(chain)));
    Ok(())
}

fn reserve(call: &mut Call, args: &[Arg]) -> Outcome {
    const NAMES: [&str; 3] = ["MAXITERATIONS", "BUCKETSIZE", "EXPANSION"];
    let (options, []) = args[2..].as_chunks() else { return Err(Refusal::Arity) };
    let capacity = args[1].int().ok_or(c"Bad capacity")?;
    let option = |name: &str, range: RangeInclusive<u64>, default: u64| -> Result<u64, Refusal> {
        let Some([_, value]) = options.iter().find(|[word, _]| word.is(name)) else {
            return Ok(default);
        };
        value.int().ok_or_else(|| format!("Couldn't parse {name}"))?;
        let (min, max) = (*range.start(), *range.end());
        Ok(value
            .int_in(range)
            .ok_or_else(|| format!("{name}: value must be in the range [{min}, {max}]"))?)
    };
    let defaults = default_notes();
    let notes = CuckooNotes {
        max_iterations: option(NAMES[0], 1..=65535, defaults.max_iterations)?,
        bucket_size: option(NAMES[1], 1..=255, defaults.bucket_size)?,
        expansion: option(NAMES[2], 0..=MAX_EXPANSION, defaults.expansion)?,
        deletes: 0,
    };
    if capacity < 2 * notes.bucket_size as i64 {
        return Err(c"Capacity must be in the range [2 * BUCKETSIZE, 1073741824]".into());
    }
    if !options.iter().all(|[word, _]| NAMES.iter().any(|name| word.is(name))) && !call.must_obey()
    {
        return Err(UNKNOWN_ARGUMENT.into());
    }
    let mut key = call.write(&args[0]);
    if let Some(value) = key.value()? {
        return Err(value.taken(Family::Cuckoo));
    }
    match key.must_obey() {
        true => create_as_told(&mut key, capacity as u64, notes, options)?,
        false => create(&mut key, capacity as u64, notes)?,
    }
    Ok(Reply::OK)
}

fn filter_in<'a>(key: &'a mut WriteKey<'_>) -> Result<&'a mut AnyCuckoo, Refusal> {
    match key.value()?.ok_or(NOT_FOUND)? {
        Value::Cuckoo(filter) => Ok(filter),
        other => Err(other.mismatch()),
    }
}

/// The filter to add to. A missing one is made with `capacity`, if there is one.
fn open<'a>(
    key: &'a mut WriteKey<'_>,
    capacity: Option<u64>,
) -> Result<&'a mut AnyCuckoo, Refusal> {
    if let Some(capacity) = capacity.filter(|_| !key.exists()) {
        let create = if key.must_obey() { create_as_redisbloom } else { create };
        create(key, capacity, default_notes())?;
    }
    if filter_in(key)?.layers() as u64 >= config::CF_MAX_EXPANSIONS.get() && !key.must_obey() {
        return Err(c"Maximum expansions reached".into());
    }
    filter_in(key)
}

fn add(call: &mut Call, args: &[Arg], mode: Mode) -> Outcome {
    let mut key = call.write(&args[0]);
    let filter = open(&mut key, Some(config::CF_INITIAL_SIZE.get()))?;
    let added = match mode {
        Mode::Copy => filter.add(&args[1]).map(|()| true),
        Mode::IfAbsent => filter.insert(&args[1]),
    };
    let added = added.map_err(|error| match error {
        Error::OutOfMemory { .. } => c"ERR Insufficient memory",
        _ => c"Filter is full",
    })?;
    if added {
        key.replicate_verbatim(c"cf.add");
    }
    Ok(Reply::Flag(added))
}

/// The capacity for a missing filter (none under `NOCREATE`), and the items.
fn insert_options<'a>(
    call: &Call,
    mut words: &'a [Arg],
) -> Result<(Option<u64>, &'a [Arg]), Refusal> {
    let (mut capacity, mut creates) = (config::CF_INITIAL_SIZE.get(), true);
    loop {
        let mut next = || words.split_off_first().ok_or(Refusal::Arity);
        match import::option(call, next()?, &["ITEMS", "NOCREATE", "CAPACITY"])
            .ok_or(UNKNOWN_ARGUMENT)?
        {
            "NOCREATE" => creates = false,
            "CAPACITY" => {
                let value = next()?.int().ok_or(c"Bad capacity")?;
                if value < 2 * config::CF_BUCKET_SIZE.get() as i64 && !call.must_obey() {
                    return Err(
                        c"Capacity must be in the range [cf-bucket-size * 2, 1073741824]".into()
                    );
                }
                capacity = value as u64;
            }
            _ if words.is_empty() => return Err(Refusal::Arity),
            _ => return Ok((creates.then_some(capacity), words)),
        }
    }
}

fn insert(call: &mut Call, args: &[Arg], mode: Mode) -> Outcome {
    let (capacity, items) = insert_options(call, &args[1..])?;
    let mut key = call.write(&args[0]);
    let filter = open(&mut key, capacity)?;
    let (mut added, mut refused, mut start) = (vec![true; items.len()], Vec::new(), 0);
    while let Err(Stopped { done, .. }) = match mode {
        Mode::Copy => filter.add_many(&items[start..]),
        Mode::IfAbsent => filter.insert_many(&items[start..], &mut added[start..]),
    } {
        added[start + done] = false;
        refused.push(start + done);
        start += done + 1;
    }
    if refused.is_empty() {
        if added.contains(&true) {
            key.replicate_verbatim(c"cf.add");
        }
        return Ok(if mode == Mode::Copy { Reply::Flags(added) } else { Reply::Bits(added) });
    }

    let applied = items.chunks(1).zip(&added).filter(|(_, added)| **added);
    let words: Vec<_> = [Word::Text("ITEMS")]
        .into_iter()
        .chain(applied.map(|(item, _)| Word::Args(item)))
        .collect();
    if words.len() > 1 {
        key.replicate(c"cf.add", c"CF.INSERT", &words);
    }
    let mut numbers: Vec<_> = added.iter().map(|&added| Reply::Int(added.into())).collect();
    refused.into_iter().for_each(|index| numbers[index] = Reply::Int(-1));
    Ok(match mode {
        Mode::Copy => Reply::ByProtocol(Box::new([Reply::Array(numbers), Reply::Flags(added)])),
        Mode::IfAbsent => Reply::Array(numbers),
    })
}

fn cuckoo(value: &Value) -> Option<&AnyCuckoo> {
    if let Value::Cuckoo(filter) = value { Some(filter) } else { None }
}

fn exists(call: &mut Call, args: &[Arg]) -> Outcome {
    read_or_absent(call, &args[0], cuckoo, |filter| filter.may_contain(&args[1])).map(Reply::Flag)
}

fn exists_many(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut found = vec![false; args.len() - 1];
    read_or_absent(call, &args[0], cuckoo, |filter| {
        filter.may_contain_many(&args[1..], &mut found)
    })?;
    Ok(Reply::Flags(found))
}

fn count(call: &mut Call, args: &[Arg]) -> Outcome {
    read_or_absent(call, &args[0], cuckoo, |filter| filter.count(&args[1])).map(Reply::count)
}

/// The filter to take from. RedisBloom has one text for a missing key and for another type.
fn existing<'a>(
    key: &'a mut WriteKey<'_>,
    missing: &'static CStr,
) -> Result<&'a mut AnyCuckoo, Refusal> {
    match key.value() {
        Ok(Some(Value::Cuckoo(filter))) => Ok(filter),
        Ok(Some(loading @ Value::Loading(_))) => Err(loading.mismatch()),
        _ => Err(missing.into()),
    }
}

fn delete(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut key = call.write(&args[0]);
    let filter = existing(&mut key, c"Not found")?;
    let removed = filter.remove(&args[1]);
    if removed {
        key.replicate_verbatim(c"cf.del");
    }
    Ok(Reply::Flag(removed))
}

fn compact(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut key = call.write(&args[0]);
    let filter = existing(&mut key, c"Cuckoo filter was not found")?;
    filter.compact();
    key.replicate_verbatim(c"cf.compact");
    Ok(Reply::OK)
}

fn info(call: &mut Call, args: &[Arg]) -> Outcome {
    let key = call.read(&args[0]);
    let value = found(&key, NOT_FOUND)?;
    let Value::Cuckoo(filter) = value else { return Err(value.mismatch()) };
    let notes = filter.notes();
    Ok(Reply::Pairs(vec![
        (c"Size", Reply::count(value.memory_bytes())),
        (c"Number of buckets", Reply::count(filter.first_buckets())),
        (c"Number of filters", Reply::count(filter.layers())),
        (c"Number of items inserted", Reply::count(filter.len())),
        (c"Number of items deleted", Reply::count(notes.deletes)),
        (c"Bucket size", Reply::count(notes.bucket_size)),
        (c"Expansion rate", Reply::count(notes.rounded_expansion())),
        (c"Max iterations", Reply::count(notes.max_iterations)),
    ]))
}

fn scan_dump(call: &mut Call, args: &[Arg]) -> Outcome {
    let iterator = args[1].int_in(..).ok_or(c"Invalid position")?;
    let key = call.read(&args[0]);
    let stored = key.stored()?.ok_or(NOT_FOUND)?;
    let filter = cuckoo(&stored.value).ok_or_else(|| stored.value.mismatch())?;
    let piece = if filter.len() == 0 && iterator == 0 {
        None
    } else {
        dump::filter_piece(stored, iterator)?
    };
    Ok(Reply::Array(piece.unwrap_or_else(|| vec![Reply::Int(0), Reply::Null])))
}

fn load_chunk(call: &mut Call, args: &[Arg]) -> Outcome {
    /// The length of RedisBloom's own header.
    const FOREIGN_HEADER: usize = 38;
    let iterator = args[1].int().filter(|&iterator| iterator != 0).ok_or(c"Invalid position")?;
    let data = args[2].bytes();
    dump::load(call, &args[0], (iterator.max(0) as u64, data), Some(Family::Cuckoo), |fault| {
        match fault {
            dump::Fault::Exists => c"ERR item exists".into(),
            dump::Fault::BadHeader if data.len() == FOREIGN_HEADER => {
                c"Couldn't create filter!".into()
            }
            dump::Fault::BadHeader => c"Invalid header".into(),
            dump::Fault::BadPiece(_) | dump::Fault::BadChunk(_) => c"Couldn't load chunk!".into(),
        }
    })
}
