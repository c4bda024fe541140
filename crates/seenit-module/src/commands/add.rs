//! Adding to a set, a Bloom filter or a window, for `BF.*` and `SEEN.*` alike.

use std::ffi::CStr;
use std::time::Duration;

use seenit::{Error, Seen, Stopped, Window};

use super::{NOT_FOUND, rebuild};
use crate::server::{self, Item, Refusal, Reply, Word, WriteKey};
use crate::value::{Live, Member, Value};

/// Items that were not all added.
pub struct Refused {
    /// Why item number `done` was refused. The items before it were added.
    pub stop: Stopped,
    /// Which items from there on were there already, and so needed no adding.
    present: Vec<bool>,
}

impl Refused {
    /// The reply to each item, with `error` for those refused.
    pub fn replies(&self, new: &[bool], verdict: fn(bool) -> Reply, error: &Refusal) -> Vec<Reply> {
        let rest = self
            .present
            .iter()
            .map(|&present| if present { verdict(false) } else { Reply::Error(error.clone()) });
        new[..self.stop.done].iter().map(|&new| verdict(new)).chain(rest).collect()
    }
}

/// Adds `items` to the key's value, sets their verdicts in `new`, and replicates what was applied.
/// A window takes them at the time `at`, or else now.
#[inline]
pub fn add(
    key: &mut WriteKey<'_>,
    items: &[impl Item],
    new: &mut [bool],
    at: Option<u64>,
    event: &'static CStr,
) -> Result<Option<Refused>, Refusal> {
    rebuild::drop_if_abandoned(key);
    let time = || at.unwrap_or_else(server::now);
    let (refused, change) = match key.value()?.ok_or(NOT_FOUND)? {
        Value::Bloom(live) if at.is_none() => add_live(live, items, new),
        Value::Set(live) if at.is_none() => add_live(live, items, new),
        Value::BloomWindow(window) => add_window(window, items, new, time()),
        Value::SetWindow(window) => add_window(window, items, new, time()),
        other => return Err(other.mismatch()),
    };
    let applied =
        Item::word(&items[..refused.as_ref().map_or(items.len(), |refused| refused.stop.done)]);
    match change {
        Change::None => {}
        Change::Timed(time) => key.replicate(event, c"SEEN.ADDAT", &[Word::Int(time), applied]),
        Change::Items { broke_rebuild } => {
            if let Some(cause) = broke_rebuild {
                rebuild::give_up(key, &crate::cause(&cause));
            }
            match refused {
                None => key.replicate_verbatim(event),
                Some(_) => key.replicate(event, c"SEEN.ADD", &[applied]),
            }
        }
    }
    Ok(refused)
}

/// What replicas must be told.
enum Change {
    None,
    Items {
        broke_rebuild: Option<Error>,
    },
    /// An add of nothing new can still move a window's clock.
    Timed(u64),
}

#[inline]
fn add_live<S: Member>(
    live: &mut Live<S>,
    items: &[impl Item],
    new: &mut [bool],
) -> (Option<Refused>, Change) {
    let outcome = match items {
        [item] => live
            .set
            .try_insert(item)
            .map(|verdict| new[0] = verdict)
            .map_err(|cause| Stopped { done: 0, cause }),
        _ => live.set.try_insert_many(items, new),
    };
    let done = outcome.as_ref().map_or_else(|stop| stop.done, |()| items.len());
    let change = match &mut live.rebuild {
        Some(pending) if done > 0 => {
            Change::Items { broke_rebuild: pending.add(&items[..done]).err() }
        }
        _ if new[..done].contains(&true) => Change::Items { broke_rebuild: None },
        _ => Change::None,
    };
    let refused = outcome.err().map(|stop| {
        let mut present = vec![false; items.len() - done];
        // During a rebuild an item that is there must still reach the replacement. These didn't.
        if live.rebuild.is_none() {
            live.set.may_contain_many(&items[done..], &mut present);
        }
        Refused { stop, present }
    });
    (refused, change)
}

fn add_window<S: Seen>(
    window: &mut Window<S>,
    items: &[impl Item],
    new: &mut [bool],
    time: u64,
) -> (Option<Refused>, Change) {
    let (now, quarter) = (Duration::from_millis(time), window.latest_quarter());
    let refused = window.insert_many(items, new, now).err().map(|stop| {
        let mut present = vec![false; items.len() - stop.done];
        window.may_contain_many(&items[stop.done..], &mut present, now);
        Refused { stop, present }
    });
    let changed = refused.is_some() || new.contains(&true) || window.latest_quarter() != quarter;
    (refused, if changed { Change::Timed(time) } else { Change::None })
}
