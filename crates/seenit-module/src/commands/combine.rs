//! `SEEN.UNION`, `SEEN.INTER` and `SEEN.DIFF`.

use std::borrow::Cow;
use std::ffi::CStr;

use seenit::{KeySet, Result, Seen};

use super::{refusal, seen};
use crate::server::{self, Arg, Call, Outcome, Refusal, Reply};
use crate::value::{AnyBloom, AnySet, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

impl Operation {
    fn event(self) -> &'static CStr {
        match self {
            Self::Union => c"seen.union",
            Self::Intersection => c"seen.inter",
            Self::Difference => c"seen.diff",
        }
    }
}

pub fn combine(call: &mut Call, args: &[Arg], operation: Operation) -> Outcome {
    let (mut size, mut fresh_seed) = (0, None);
    let result = call.build(|call| {
        let keys: Vec<_> = args[1..].iter().map(|name| call.read(name)).collect();
        let values = keys.iter().map(|key| key.value()).collect::<Result<Vec<_>, _>>()?;
        let (mut sets, mut filters) = (Vec::new(), Vec::new());
        for value in values.iter().flatten() {
            match value {
                Value::Set(live) => sets.push(live.set.keys().map_err(|error| refusal(&error))?),
                Value::Bloom(live) => filters.push(&live.set),
                other => return Err(other.mismatch()),
            }
        }
        if let [first, rest @ ..] = &filters[..] {
            let merged = merge(first, rest, operation, !sets.is_empty())?;
            size = merged.len();
            return Ok(Value::bloom(merged));
        }
        let is_empty = match operation {
            Operation::Union => sets.is_empty(),
            Operation::Intersection => sets.len() < values.len(),
            Operation::Difference => values[0].is_none(),
        };
        let set = match is_empty {
            true => AnySet::new(*fresh_seed.insert(server::random())),
            false => combine_sets(sets.iter().map(Cow::as_ref).collect(), operation)
                .map_err(|error| refusal(&error))?
                .into(),
        };
        size = set.len();
        Ok(Value::set(set))
    })?;

    let mut key = call.write(&args[0]);
    key.overwrite(result);
    match fresh_seed {
        None => key.replicate_verbatim(operation.event()),
        Some(seed) => {
            key.replicate_deletion();
            seen::replicate_reserve(&mut key, operation.event(), &[], seed);
        }
    }
    Ok(Reply::count(size))
}

fn merge(
    first: &AnyBloom,
    rest: &[&AnyBloom],
    operation: Operation,
    with_sets: bool,
) -> Result<AnyBloom, Refusal> {
    if operation != Operation::Union {
        return Err(c"ERR Bloom filters have a union, but no intersection or difference".into());
    }
    if with_sets {
        return Err(c"ERR an exact set and a Bloom filter can't be merged".into());
    }
    let merged = first.try_clone().and_then(|mut merged| {
        rest.iter().try_for_each(|filter| merged.union_with(filter)).map(|()| merged)
    });
    merged.map_err(|error| refusal(&error))
}

/// There is at least one set.
fn combine_sets(mut sets: Vec<&KeySet>, operation: Operation) -> Result<KeySet> {
    match operation {
        // Copying is quicker than adding, and the smallest set leaves the least to look up.
        Operation::Union => sets.sort_by_key(|set| u64::MAX - set.len()),
        Operation::Intersection => sets.sort_by_key(|set| set.len()),
        Operation::Difference => {}
    }
    let sieve = match (operation, sets.len()) {
        (Operation::Intersection, 2..) => KeySet::intersection,
        (Operation::Difference, 2..) => KeySet::difference,
        _ => {
            let mut union = sets[0].try_clone()?;
            return sets[1..].iter().try_for_each(|set| union.add_all(set)).map(|()| union);
        }
    };
    sets[2..].iter().try_fold(sieve(sets[0], sets[1])?, |result, set| sieve(&result, set))
}
