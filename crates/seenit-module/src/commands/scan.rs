//! `SEEN.SCAN`.
//!
//! A cursor's top byte is the tag of the set that it points into. If that set has gone, because it
//! was rebuilt or its generation of a window expired, the scan goes on with the first that is left.

use seenit::encoding::pack_key;
use seenit::{Key, KeySet};

use super::seen::{not_exact, now};
use super::{SYNTAX, refusal};
use crate::server::{Arg, Call, Outcome, Reply};
use crate::value::Value;

const INNER_BITS: u32 = 56;
/// A larger `COUNT` is lowered to this. A reply takes 400 times the memory of a dense set.
const MOST_ITEMS: u64 = 100_000;
/// It is lowered further, so that a reply holds about this much of the set's texts.
const MOST_TEXT_BYTES: usize = 1 << 20;

/// The tag of the set with this seed, or of the generation with this number.
pub fn tag(number: u64) -> u64 {
    1 + number % 127
}

/// Visits about `count` keys, and gives the next cursor. One step of a set may give far fewer.
fn scan_set(set: &KeySet, mut cursor: u64, count: u64, mut visit: impl FnMut(Key<'_>)) -> u64 {
    let (texts, mut count, mut visited) = (set.len() - set.ints().len(), count as usize, 0);
    // Measuring a set takes as long as scanning a few hundred items.
    if texts > 0 && count > 256 {
        let each = (set.memory_bytes() - set.ints().memory_bytes()) / texts as usize;
        count = count.min(MOST_TEXT_BYTES.div_ceil(each.max(1)));
    }
    loop {
        cursor = set.scan(cursor, count - visited, |key| {
            visited += 1;
            visit(key);
        });
        if cursor == 0 || 2 * visited >= count {
            return cursor;
        }
    }
}

pub fn scan(call: &mut Call, args: &[Arg]) -> Outcome {
    let cursor: u64 = args[1].parse().ok_or(c"ERR invalid cursor")?;
    let is_packed = args.len() % 2 == 1 && args[args.len() - 1].is("PACKED");
    let count = match &args[2..args.len() - usize::from(is_packed)] {
        [] => 100,
        [word, count] if word.is("COUNT") => count.int_in(1..).ok_or(SYNTAX)?.min(MOST_ITEMS),
        _ => return Err(SYNTAX.into()),
    };
    let key = call.read(&args[0]);
    let keys;
    let sets: Vec<(u64, &KeySet)> = match key.value()? {
        None => Vec::new(),
        Some(Value::Set(live)) => {
            keys = live.set.keys().map_err(|error| refusal(&error))?;
            vec![(tag(keys.seed()), &keys)]
        }
        Some(Value::SetWindow(window)) => {
            let mut all: Vec<_> =
                window.numbered_generations().map(|(number, set)| (tag(number), set)).collect();
            all.split_off(all.len() - window.generations(now()).count())
        }
        Some(other) => return Err(not_exact(other)),
    };
    let (at, inner) = match sets.iter().position(|&(tag, _)| tag == cursor >> INNER_BITS) {
        Some(at) => (at, cursor % (1 << INNER_BITS)),
        None => (0, 0),
    };
    let (mut items, mut packed) = (Vec::new(), Vec::new());
    let visit = |key: Key<'_>| match is_packed {
        true => pack_key(&mut packed, key),
        false => items.push(Reply::Bulk(key.to_vec())),
    };
    let next = sets.get(at).map_or(0, |&(tag, set)| match scan_set(set, inner, count, visit) {
        0 => sets.get(at + 1).map_or(0, |&(tag, _)| tag << INNER_BITS),
        next => tag << INNER_BITS | next,
    });
    let items = if is_packed { Reply::Bulk(packed) } else { Reply::Array(items) };
    Ok(Reply::Array(vec![Reply::Bulk(next.to_string().into()), items]))
}
