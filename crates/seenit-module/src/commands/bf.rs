//! `BF.*`.

use std::ffi::CStr;

use seenit::foreign::redisbloom::{BadPiece, BloomChain};
use seenit::{Bloom, Error, FilterSpec, Seen};

use super::add::{self, Refused};
use super::dump::{self, Fault};
use super::{NOT_FOUND, UNKNOWN_ARGUMENT, found, import, not_created, read_or_absent};
use crate::config::{self, MAX_EXPANSION, MAX_RATE};
use crate::server::{self, Arg, Call, Command, Outcome, Refusal, Reply, Word, WriteKey};
use crate::value::{AnyBloom, Family, Value};

pub const COMMANDS: &[Command] = &[
    command!(c"bf.add" => add_one, Add, 3, ["key", "item"],
        c"O(layers)", c"Adds an item to a Bloom filter, and says whether it was new"),
    command!(c"bf.madd" => add_many, Add, -3, ["key", "item..."],
        c"O(layers) for each item", c"Adds items to a Bloom filter, and says which were new"),
    command!(c"bf.insert" => insert, Add, -4,
        ["key", "[CAPACITY capacity]", "[ERROR rate]", "[EXPANSION expansion]", "[NOCREATE]",
         "[NONSCALING]", "ITEMS", "item..."],
        c"O(layers) for each item", c"Adds items to a Bloom filter, which it can create as told"),
    command!(c"bf.reserve" => reserve, Create, -4,
        ["key", "rate", "capacity", "[EXPANSION expansion]", "[NONSCALING]"],
        c"O(1)", c"Creates a Bloom filter"),
    command!(c"bf.exists" => exists, Read, 3, ["key", "item"],
        c"O(layers)", c"Says whether an item tests present in a Bloom filter"),
    command!(c"bf.mexists" => exists_many, Read, -3, ["key", "item..."],
        c"O(layers) for each item", c"Says which items test present in a Bloom filter"),
    command!(c"bf.card" => card, Inspect, 2, ["key"],
        c"O(layers)", c"Returns how many items were new to a Bloom filter"),
    command!(c"bf.info" => info, Inspect, -2, ["key", "[CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]"],
        c"O(layers)", c"Returns a Bloom filter's size, counts and settings"),
    command!(c"bf.scandump" => scan_dump, Browse, 3, ["key", "iterator"],
        c"O(size of the chunk)", c"Returns the next chunk of a Bloom filter"),
    command!(c"bf.loadchunk" => load_chunk, Add, 4, ["key", "iterator", "data"],
        c"O(size of the filter) in all", c"Restores a Bloom filter from BF.SCANDUMP's chunks"),
];

const EVENT: &CStr = c"bf.add";

fn default_spec() -> FilterSpec {
    let fixed = FilterSpec::fixed(config::BF_INITIAL_SIZE.get(), config::BF_ERROR_RATE.get());
    FilterSpec { growth: config::BF_EXPANSION.get() as u32, ..fixed }
}

fn allowed_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(MAX_RATE))
}

/// Replicas are told every setting, as their defaults may differ.
fn create(key: &mut WriteKey<'_>, spec: FilterSpec) -> Result<(), Refusal> {
    let filter = Bloom::from_spec(spec, server::memory()).map_err(|error| not_created(&error))?;
    key.set(Value::bloom(AnyBloom::Own(filter)));
    let (rate, capacity) = (Word::Float(spec.rate), Word::Int(spec.capacity));
    let words = [rate, capacity, Word::Text("EXPANSION"), Word::Int(spec.growth.into())];
    key.replicate(c"bf.reserve", c"BF.RESERVE", &words);
    Ok(())
}

/// Whether these are the arguments of a reserve as [`create`] spells it.
fn is_spelled_by_us(args: &[Arg], rate: f64) -> bool {
    matches!(args, [_, digits, _, word, _]
        if word.bytes() == b"EXPANSION" && digits.bytes() == format!("{rate:e}").as_bytes())
}

#[cold]
fn create_as_redisbloom(key: &mut WriteKey<'_>, spec: FilterSpec) -> Result<(), Refusal> {
    let chain =
        BloomChain::from_spec(spec, server::memory()).map_err(|error| not_created(&error))?;
    import::create(key, c"bf.reserve", Value::bloom(AnyBloom::Imported(chain)));
    Ok(())
}

/// The largest `EXPANSION`. RedisBloom 2.8 has no limit, and its stream is not refused.
fn most_growth(call: &Call) -> u64 {
    if call.must_obey() { u32::MAX.into() } else { MAX_EXPANSION }
}

fn reserve(call: &mut Call, args: &[Arg]) -> Outcome {
    if args.len() > 6 {
        return Err(Refusal::Arity);
    }
    let rate = allowed_rate(args[1].float().ok_or(c"ERR bad error rate")?)
        .ok_or(c"ERR error rate must be in the range (0.000000, 1.000000)")?;
    args[2].int().ok_or(c"ERR bad capacity")?;
    let capacity =
        args[2].int_in(1..).ok_or(c"ERR capacity must be in the range [1, 1073741824]")?;

    let (mut expansion, mut fixed, mut words) = (None, false, args[3..].iter());
    while let Some(word) = words.next() {
        if word.is("EXPANSION") {
            expansion =
                Some(words.next().ok_or(c"ERR no expansion")?.int().ok_or(c"ERR bad expansion")?);
        } else if word.is("NONSCALING") {
            fixed = true;
        } else if !call.must_obey() {
            return Err(UNKNOWN_ARGUMENT.into());
        }
    }
    let default = config::BF_EXPANSION.get() as i64;
    if expansion.is_some_and(|factor| factor != 0) && (fixed || (default == 0 && !call.must_obey()))
    {
        return Err(c"Nonscaling filters cannot expand".into());
    }
    let growth = if fixed { 0 } else { expansion.unwrap_or(default) };
    if !(0..=most_growth(call) as i64).contains(&growth) {
        return Err(c"ERR expansion must be in the range [0, 32768]".into());
    }

    let mut key = call.write(&args[0]);
    if let Some(value) = key.value()? {
        return Err(value.taken(Family::Bloom));
    }
    let spec = FilterSpec { growth: growth as u32, ..FilterSpec::fixed(capacity, rate) };
    match key.must_obey() && !is_spelled_by_us(args, rate) {
        true => create_as_redisbloom(&mut key, spec)?,
        false => create(&mut key, spec)?,
    }
    Ok(Reply::OK)
}

/// Adds to the filter. A missing one is made as `spec` says.
#[inline]
fn add_to(
    call: &mut Call,
    name: &Arg,
    spec: impl FnOnce() -> Option<FilterSpec>,
    items: &[Arg],
    new: &mut [bool],
) -> Result<Option<Refused>, Refusal> {
    let mut key = call.write(name);
    match key.value()? {
        Some(Value::Bloom(_)) => {}
        Some(other) => return Err(other.mismatch()),
        None => {
            let create = if key.must_obey() { create_as_redisbloom } else { create };
            create(&mut key, spec().ok_or(NOT_FOUND)?)?;
        }
    }
    add::add(&mut key, items, new, None, EVENT)
}

fn not_inserted(cause: &Error) -> Refusal {
    match cause {
        Error::Full { .. } => c"ERR non scaling filter is full".into(),
        _ => c"ERR problem inserting into filter".into(),
    }
}

fn add_one(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut new = [false];
    match add_to(call, &args[0], || Some(default_spec()), &args[1..], &mut new)? {
        None => Ok(Reply::Flag(new[0])),
        Some(refused) => Err(not_inserted(&refused.stop.cause)),
    }
}

fn add_all(call: &mut Call, name: &Arg, spec: Option<FilterSpec>, items: &[Arg]) -> Outcome {
    let mut new = vec![false; items.len()];
    let Some(refused) = add_to(call, name, || spec, items, &mut new)? else {
        return Ok(Reply::Flags(new));
    };
    let mut replies = refused.replies(&new, Reply::Flag, &not_inserted(&refused.stop.cause));
    if let Error::Full { .. } = refused.stop.cause {
        replies.truncate(refused.stop.done + 1);
    }
    Ok(Reply::Array(replies))
}

fn add_many(call: &mut Call, args: &[Arg]) -> Outcome {
    add_all(call, &args[0], Some(default_spec()), &args[1..])
}

fn insert(call: &mut Call, args: &[Arg]) -> Outcome {
    const OPTIONS: [&str; 6] =
        ["ITEMS", "CAPACITY", "ERROR", "EXPANSION", "NOCREATE", "NONSCALING"];
    let (mut spec, mut creates, mut fixed, mut words) = (default_spec(), true, false, &args[1..]);
    loop {
        let mut next = || words.split_off_first().ok_or(Refusal::Arity);
        match import::option(call, next()?, &OPTIONS).ok_or(UNKNOWN_ARGUMENT)? {
            "CAPACITY" => spec.capacity = next()?.int_in(1..).ok_or(c"Bad capacity")?,
            "ERROR" => {
                spec.rate = next()?.float().and_then(allowed_rate).ok_or(c"Bad error rate")?
            }
            "EXPANSION" => {
                spec.growth = next()?.int_in(..=most_growth(call)).ok_or(c"Bad expansion")? as u32
            }
            "NOCREATE" => creates = false,
            "NONSCALING" => fixed = true,
            _ => break,
        }
    }
    if words.is_empty() {
        return Err(Refusal::Arity);
    }
    let spec = if fixed { FilterSpec { growth: 0, ..spec } } else { spec };
    add_all(call, &args[0], creates.then_some(spec), words)
}

fn bloom(value: &Value) -> Option<&AnyBloom> {
    if let Value::Bloom(live) = value { Some(&live.set) } else { None }
}

fn exists(call: &mut Call, args: &[Arg]) -> Outcome {
    read_or_absent(call, &args[0], bloom, |filter| filter.may_contain(&args[1])).map(Reply::Flag)
}

fn exists_many(call: &mut Call, args: &[Arg]) -> Outcome {
    let mut found = vec![false; args.len() - 1];
    read_or_absent(call, &args[0], bloom, |filter| {
        filter.may_contain_many(&args[1..], &mut found)
    })?;
    Ok(Reply::Flags(found))
}

fn card(call: &mut Call, args: &[Arg]) -> Outcome {
    let key = call.read(&args[0]);
    let Some(value) = key.value()? else { return Ok(Reply::Int(0)) };
    Ok(Reply::count(bloom(value).ok_or_else(|| value.mismatch())?.len()))
}

fn info(call: &mut Call, args: &[Arg]) -> Outcome {
    if args.len() > 2 {
        return Err(Refusal::Arity);
    }
    let key = call.read(&args[0]);
    let value = found(&key, NOT_FOUND)?;
    let filter = bloom(value).ok_or_else(|| value.mismatch())?;
    let fields = [
        ("CAPACITY", c"Capacity", Some(filter.capacity())),
        ("SIZE", c"Size", Some(value.memory_bytes() as u64)),
        ("FILTERS", c"Number of filters", Some(filter.layers() as u64)),
        ("ITEMS", c"Number of items inserted", Some(filter.len())),
        (
            "EXPANSION",
            c"Expansion rate",
            filter.spec().grows().then_some(filter.spec().growth.into()),
        ),
    ];
    let show = |number: Option<u64>| number.map_or(Reply::Null, Reply::count);
    let Some(wanted) = args.get(1) else {
        return Ok(Reply::Pairs(fields.map(|(_, label, number)| (label, show(number))).into()));
    };
    let field = fields.into_iter().find(|(word, ..)| wanted.is(word));
    let (_, label, number) = field.ok_or(c"Invalid information value")?;
    Ok(Reply::ByProtocol(Box::new([
        Reply::Array(vec![show(number)]),
        Reply::Pairs(vec![(label, show(number))]),
    ])))
}

fn scan_dump(call: &mut Call, args: &[Arg]) -> Outcome {
    let key = call.read(&args[0]);
    let stored = key.stored()?.ok_or(NOT_FOUND)?;
    bloom(&stored.value).ok_or_else(|| stored.value.mismatch())?;
    let iterator = args[1].int().ok_or(c"Second argument must be numeric")?;
    let piece = if iterator < 0 { None } else { dump::filter_piece(stored, iterator as u64)? };
    Ok(Reply::Array(piece.unwrap_or_else(|| vec![Reply::Int(0), Reply::Bulk(Vec::new())])))
}

fn load_chunk(call: &mut Call, args: &[Arg]) -> Outcome {
    let iterator = args[1].int().ok_or(c"ERR Second argument must be numeric")?;
    let piece = if iterator > 0 { (iterator as u64, args[2].bytes()) } else { (0, &[][..]) };
    dump::load(call, &args[0], piece, Some(Family::Bloom), |fault| match fault {
        Fault::BadPiece(BadPiece::Outside) => c"ERR invalid offset - no link found".into(),
        Fault::BadPiece(BadPiece::Overrun) => {
            c"ERR invalid chunk - Too big for current filter".into()
        }
        _ => c"ERR received bad data".into(),
    })
}
