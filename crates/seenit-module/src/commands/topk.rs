//! `TOPK.*`.

use std::ffi::CStr;

use seenit::{Key, Stopped, TopK, TopKSpec};

use super::{found, refusal};
use crate::server::{self, Arg, Call, Command, Outcome, Refusal, Reply, Word, WriteKey};
use crate::value::{TopList, Value};

pub const COMMANDS: &[Command] = &[
    command!(c"topk.reserve" => reserve, Create, -3, ["key", "k", "[width depth decay]"],
        c"O(1)", c"Creates a list of the k most frequent items"),
    command!(c"topk.add" => add, Add, -3, ["key", "item..."],
        c"O(log k) for each item", c"Counts items, and returns those pushed off the list"),
    command!(c"topk.incrby" => increase, Add, -4, ["key", "(item increment)..."],
        c"O(log k + increment) for each item", c"Counts items several times each"),
    command!(c"topk.query" => query, Browse, -3, ["key", "item..."],
        c"O(1) for each item", c"Says which items are on the list"),
    command!(c"topk.count" => count, Browse, -3, ["key", "item..."],
        c"O(1) for each item", c"Returns the items' estimated counts"),
    command!(c"topk.list" => list, Browse, -2, ["key", "[WITHCOUNT]"],
        c"O(k log k)", c"Returns the list, most frequent first"),
    command!(c"topk.info" => info, Inspect, 2, ["key"],
        c"O(1)", c"Returns a top-k list's settings"),
];

const MISSING: &CStr = c"TopK: key does not exist";
// The run of spaces is RedisBloom's.
const BAD_INCREMENT: &CStr = c"TopK: increment must be an integer greater or equal to 0                            and smaller or equal to 100,000";

fn reserve(call: &mut Call, args: &[Arg]) -> Outcome {
    if !matches!(args.len(), 2 | 5) {
        return Err(Refusal::Arity);
    }
    let mut key = call.write(&args[0]);
    if key.exists() {
        return Err(c"TopK: key already exists".into());
    }
    let size = |arg: &Arg| arg.int_in(1..=u32::MAX.into());
    let k = size(&args[1]).ok_or(c"TopK: invalid k")? as u32;
    let (width, depth, decay) = match &args[2..] {
        [width, depth, decay] => (
            size(width).ok_or(c"TopK: invalid width")?,
            size(depth).ok_or(c"TopK: invalid depth")?,
            (decay.float().filter(|&decay| decay > 0.0 && decay <= 1.0))
                .ok_or(c"TopK: invalid decay value. must be '<= 1' & '> 0'")?,
        ),
        _ => (8, 7, 0.9),
    };
    let spec = TopKSpec { cells: width * depth, decay, ..TopKSpec::new(k) };
    let inner = TopK::from_spec(spec, server::memory())
        .map_err(|_| c"ERR Insufficient memory to create topk data structure")?;
    key.set(Value::TopK(Box::new(TopList::new(inner, width, depth))));
    key.replicate_verbatim(c"topk.reserve");
    Ok(Reply::OK)
}

fn list_in<'a>(key: &'a mut WriteKey<'_>) -> Result<&'a mut TopList, Refusal> {
    match key.value()?.ok_or(MISSING)? {
        Value::TopK(list) => Ok(list),
        other => Err(other.mismatch()),
    }
}

fn read(call: &Call, name: &Arg, answer: impl FnOnce(&TopList) -> Reply) -> Outcome {
    match found(&call.read(name), MISSING)? {
        Value::TopK(list) => Ok(answer(list)),
        other => Err(other.mismatch()),
    }
}

fn name(key: Key<'_>) -> Reply {
    Reply::Bulk(key.to_vec())
}

fn add(call: &mut Call, args: &[Arg]) -> Outcome {
    let (mut key, items) = (call.write(&args[0]), &args[1..]);
    let list = list_in(&mut key)?;
    let mut replies: Vec<_> = items.iter().map(|_| Reply::Null).collect();
    match list.add_many(items, |index, expelled| replies[index] = name(expelled)) {
        Ok(()) => key.replicate_verbatim(c"topk.add"),
        Err(Stopped { done, cause }) => {
            let refusal = refusal(&cause);
            replies[done..].fill_with(|| Reply::Error(refusal.clone()));
            if done > 0 {
                key.replicate(c"topk.add", c"TOPK.ADD", &[Word::Args(&items[..done])]);
            }
        }
    }
    Ok(Reply::Array(replies))
}

fn increase(call: &mut Call, args: &[Arg]) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Refusal::Arity) };
    let mut key = call.write(&args[0]);
    let list = list_in(&mut key)?;
    let mut replies = Vec::with_capacity(pairs.len());
    let outcome = pairs.iter().try_for_each(|[item, times]| {
        let (times, mut reply) = (times.int_in(0..=100_000).ok_or(BAD_INCREMENT)?, Reply::Null);
        if times > 0 {
            let added = list.add_by(item, times, |expelled| reply = name(expelled));
            added.map_err(|error| refusal(&error))?;
        }
        replies.push(reply);
        Ok(())
    });
    if !replies.is_empty() {
        let applied = pairs[..replies.len()].as_flattened();
        key.replicate(c"topk.add", c"TOPK.INCRBY", &[Word::Args(applied)]);
    }
    replies.extend(outcome.err().map(Reply::Error));
    Ok(Reply::Array(replies))
}

fn query(call: &mut Call, args: &[Arg]) -> Outcome {
    read(call, &args[0], |list| {
        Reply::Flags(args[1..].iter().map(|item| list.inner.contains(item)).collect())
    })
}

fn count(call: &mut Call, args: &[Arg]) -> Outcome {
    read(call, &args[0], |list| {
        Reply::Array(args[1..].iter().map(|item| Reply::count(list.count(item))).collect())
    })
}

fn list(call: &mut Call, args: &[Arg]) -> Outcome {
    let with_counts = match &args[1..] {
        [] => false,
        [option] if option.is("WITHCOUNT") => true,
        [_] => return Err(c"WITHCOUNT keyword expected".into()),
        _ => return Err(Refusal::Arity),
    };
    read(call, &args[0], |list| {
        let mut replies = Vec::new();
        for (key, count) in list.inner.list().into_iter().filter(|&(_, count)| count > 0) {
            replies.push(name(key));
            replies.extend(with_counts.then(|| Reply::count(count)));
        }
        Reply::Array(replies)
    })
}

fn info(call: &mut Call, args: &[Arg]) -> Outcome {
    read(call, &args[0], |list| {
        Reply::Pairs(vec![
            (c"k", Reply::count(list.inner.spec().k)),
            (c"width", Reply::count(list.notes.width)),
            (c"depth", Reply::count(list.notes.depth)),
            (c"decay", Reply::Double(list.inner.spec().decay)),
        ])
    })
}
