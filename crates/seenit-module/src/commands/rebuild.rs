//! `SEEN.REBUILD`: refills a set or a Bloom filter from the true keys while it goes on serving.

use std::ffi::CStr;

use seenit::{AsKey, Bloom, FilterSpec, Key, KeySet};

use super::seen::Options;
use super::{NOT_FOUND, SYNTAX, packed, refusal, scan};
use crate::server::{self, Arg, Call, Outcome, Refusal, Reply, Word, WriteKey};
use crate::value::{AnyBloom, AnySet, Live, Member, Pending, Value};

const COMMAND: &CStr = c"SEEN.REBUILD";
const EVENT: &CStr = c"seen.rebuild";
const NO_SUCH_REBUILD: &CStr =
    c"ERR no rebuild has this token: it ended, was replaced, timed out or ran out of room (see the server's log)";

/// Runs `$body` on the key's `Live`, whichever kind of set it holds.
macro_rules! with_live {
    ($value:expr, $live:ident => $body:expr, $other:pat => $otherwise:expr) => {
        match $value {
            Value::Bloom($live) => $body,
            Value::Set($live) => $body,
            $other => $otherwise,
        }
    };
}

pub fn rebuild(call: &mut Call, args: &[Arg]) -> Outcome {
    let (name, step, rest) = (&args[0], &args[1], &args[2..]);
    if step.is("BEGIN") {
        return begin(call, name, rest);
    }
    let (token, items) = rest.split_first().ok_or(SYNTAX)?;
    let step = match items {
        [_, ..] if step.is("ADD") => Step::Add(items),
        [data] if step.is("ADDPACKED") => Step::AddPacked(packed::unpack(data)?),
        [] if step.is("COMMIT") => Step::Commit,
        [] if step.is("ABORT") => Step::Abort,
        _ => return Err(SYNTAX.into()),
    };
    let token = token.int_in(..).ok_or(NO_SUCH_REBUILD)?;
    let mut key = call.write(name);
    let outcome = with_live!(key.value()?.ok_or(NOT_FOUND)?,
        live => take_step(live, token, &step)?,
        other => return Err(other.mismatch()));
    match outcome {
        Ok(reply) => {
            if matches!(step, Step::Abort) {
                key.retype();
            }
            key.replicate_verbatim(EVENT);
            Ok(reply)
        }
        Err(error) => {
            give_up(&mut key, &crate::cause(&error));
            Err(refusal(&error))
        }
    }
}

enum Step<'a> {
    Add(&'a [Arg]),
    AddPacked(Vec<Key<'a>>),
    Commit,
    Abort,
}

/// The inner error is one that ends the rebuild.
fn take_step<S: Member>(
    live: &mut Live<S>,
    token: u64,
    step: &Step<'_>,
) -> Result<seenit::Result<Reply>, Refusal> {
    let pending = live.rebuild.take_if(|pending| pending.token == token).ok_or(NO_SUCH_REBUILD)?;
    Ok(match step {
        Step::Add(items) => feed(live.rebuild.insert(pending), items),
        Step::AddPacked(items) => feed(live.rebuild.insert(pending), items),
        Step::Commit => pending.finish().map(|set| {
            live.set = set;
            Reply::count(live.set.len())
        }),
        Step::Abort => Ok(Reply::OK),
    })
}

fn feed<S: Member>(pending: &mut Pending<S>, items: &[impl AsKey]) -> seenit::Result<Reply> {
    pending.fed_at = server::now();
    pending.replacement.add(items)?;
    Ok(Reply::count(pending.replacement.fresh().map_or(0, S::len)))
}

fn begin(call: &mut Call, name: &Arg, words: &[Arg]) -> Outcome {
    let options = Options::parse(words, &["APPROX", "CAPACITY", "SEED", "TOKEN"])?;
    // Tokens are short enough for every client's integers.
    let token = options.token.unwrap_or_else(|| server::random() >> 23);
    let mut key = call.write(name);
    let mut seed = options.seed.unwrap_or_else(server::random);
    // A scan notices the commit by its tag.
    if let (Some(Value::Set(live)), None) = (key.value()?, options.seed) {
        while scan::tag(seed) == scan::tag(live.set.seed()) {
            seed = server::random();
        }
    }
    let new_set = || KeySet::with_seed_in(seed, server::memory());
    match key.value()?.ok_or(NOT_FOUND)? {
        Value::Set(_) if options.rate.is_some() => {
            return Err(c"ERR an exact set has no rate".into());
        }
        // A new seed, since the old set's keys in scan order would crowd one end of equal tables.
        Value::Set(live) => live.rebuild = Some(Pending::new(token, AnySet::new(seed), new_set())),
        Value::Bloom(live) => {
            let old = live.set.spec();
            let (rate, capacity) =
                (options.rate.unwrap_or(old.rate), options.capacity.unwrap_or(old.capacity));
            let filter = Bloom::from_spec(FilterSpec { rate, capacity, ..old }, server::memory())
                .map(AnyBloom::Own);
            live.rebuild =
                Some(Pending::new(token, filter.map_err(|error| refusal(&error))?, new_set()));
        }
        other => return Err(other.mismatch()),
    }
    key.retype();
    let chosen = [Word::Text("SEED"), Word::Int(seed), Word::Text("TOKEN"), Word::Int(token)];
    key.replicate(
        EVENT,
        COMMAND,
        &[&[Word::Text("BEGIN"), Word::Args(words)], &chosen[..]].concat(),
    );
    Ok(Reply::count(token))
}

/// Ends the key's rebuild, here and on replicas, which have neither our limits nor our clock.
#[cold]
pub fn give_up(key: &mut WriteKey<'_>, cause: &str) {
    let Ok(Some(value)) = key.value() else { return };
    let token =
        with_live!(value, live => live.rebuild.take().map(|pending| pending.token), _ => None);
    if let Some(token) = token {
        key.retype();
        server::warn(&format!("gave up rebuild {token}: {cause}"));
        key.replicate(EVENT, COMMAND, &[Word::Text("ABORT"), Word::Int(token)]);
    }
}

/// Spares a write the cost of a rebuild whose feeder has gone.
#[inline]
pub fn drop_if_abandoned(key: &mut WriteKey<'_>) {
    let Ok(Some(value)) = key.value() else { return };
    let abandoned = with_live!(value, live => live.rebuild.as_ref().is_some_and(|pending| pending.is_abandoned()), _ => false);
    if abandoned && !key.must_obey() {
        give_up(key, "nothing was added to it for seenit.rebuild-timeout seconds");
    }
}
