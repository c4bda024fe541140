//! `SEEN.ADDPACKED` and its kin: many items in one argument, and their verdicts in one string.
//!
//! The server spends more on parsing an argument and spelling a reply than a set does on a key.
//! None of these commands takes a missing key for an empty one, so a worker notices an eviction.

use seenit::Key;
use seenit::encoding::unpack_keys;

use super::{NOT_FOUND, add, found, refusal, seen};
use crate::server::{Arg, Call, Outcome, Refusal, Reply};

pub fn unpack(data: &Arg) -> Result<Vec<Key<'_>>, Refusal> {
    Ok(unpack_keys(data.bytes()).map_err(|_| c"ERR the packed items are cut off")?)
}

fn flags(verdicts: &[bool]) -> Reply {
    Reply::Bulk(verdicts.iter().map(|&verdict| verdict.into()).collect())
}

pub fn add(call: &mut Call, args: &[Arg]) -> Outcome {
    let items = unpack(&args[1])?;
    let mut new = vec![false; items.len()];
    Ok(match add::add(&mut call.write(&args[0]), &items, &mut new, None, c"seen.add")? {
        None => flags(&new),
        Some(add::Refused { stop, .. }) => {
            Reply::Array(vec![flags(&new[..stop.done]), Reply::Error(refusal(&stop.cause))])
        }
    })
}

pub fn has(call: &mut Call, args: &[Arg]) -> Outcome {
    let (items, key) = (unpack(&args[1])?, call.read(&args[0]));
    Ok(flags(&seen::look_up(Some(found(&key, NOT_FOUND)?), &items)?))
}

pub fn remove(call: &mut Call, args: &[Arg]) -> Outcome {
    let (items, mut key) = (unpack(&args[1])?, call.write(&args[0]));
    key.value()?.ok_or(NOT_FOUND)?;
    Ok(flags(&seen::take_out(&mut key, &items)?))
}
