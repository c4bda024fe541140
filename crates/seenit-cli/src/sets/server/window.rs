//! Copies an exact window to or from a server, so that each key is forgotten when it would have been.

use std::io;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seenit::{Encode, KeyBatch, KeySet, Memory, Window};
use seenit_store::{Access, Commit, Options, Pace, Place, Result, Settings, Verdict};

use super::combine::Pieces;
use super::{BATCH_KEYS, ServerPlace, as_server, blame};

/// Time is cut into quarters of a window, and a key lasts for this many after its own.
const QUARTERS: u64 = 4;

/// Takes keys that were new at a time, the oldest first.
type Take<'a> = &'a mut dyn FnMut(Duration, &KeyBatch) -> Result<()>;

pub fn copy(
    source: &dyn Place,
    kind: Settings,
    target: &dyn Place,
    options: &Options,
) -> Result<u64> {
    let mut keys = 0;
    let mut read = |take: Take| {
        let mut count = |time, batch: &KeyBatch| {
            keys += batch.len() as u64;
            take(time, batch)
        };
        match as_server(source) {
            Some(server) => read_server(server, options, &mut count),
            None => read_file(source, kind.window.unwrap_or_default(), options, &mut count),
        }
    };
    if let Some(server) = as_server(target) {
        let mut rebuild = server.key()?.rebuild(&server.spec(&kind)?).map_err(blame(server))?;
        read(&mut |time, batch| rebuild.fill_at(batch, time).map_err(blame(server)))?;
        rebuild.finish().map_err(blame(server))?;
    } else {
        let then = Arc::new(Mutex::new(Duration::ZERO));
        let set_time = |time| *then.lock().expect("a panic ends the process") = time;
        let shown = then.clone();
        let clock = Arc::new(move || *shown.lock().expect("a panic ends the process"));
        let options = Options { settings: kind, pace: Pace::Live, clock, ..options.clone() };
        let set = target.open(Access::Rebuild { force: true }, &options)?;
        if set.settings() != kind {
            return Err(blame(&target)(
                "is a set of another kind, or with other key rules; delete it first",
            ));
        }
        read(&mut |time, batch| {
            set_time(time);
            set.confirm(batch, &set.stage_all(batch)?)
        })?;
        set.commit(Commit::Last)?;
    }
    Ok(keys)
}

fn quarter_at(time: Duration, span: Duration) -> u64 {
    (time.as_nanos() * u128::from(QUARTERS) / span.as_nanos()) as u64
}

fn middle_of(quarter: u64, span: Duration) -> Duration {
    Duration::from_nanos_u128(
        (2 * u128::from(quarter) + 1) * span.as_nanos() / u128::from(2 * QUARTERS),
    )
}

fn read_server(server: &ServerPlace, options: &Options, take: Take) -> Result<()> {
    let set = server.key()?.open().map_err(blame(server))?;
    let (memory, parts) = (Memory::capped(options.limits.staging_bytes), set.layout().parts);
    let load = |part| {
        let pieces = set.dump(part).map_err(blame(server))?;
        let mut reader = Pieces { pieces, piece: io::Cursor::default(), failure: None };
        let loaded = Window::<KeySet>::read_from(&mut reader, u64::MAX, &memory);
        loaded.map_err(|cause| match (reader.failure, cause.kind()) {
            (Some(failure), _) => blame(server)(failure.to_string()),
            (_, io::ErrorKind::OutOfMemory) => {
                blame(server)("the window does not fit in memory; raise --memory")
            }
            _ => blame(server)(cause),
        })
    };
    let windows = (0..parts).map(load).collect::<Result<Vec<_>>>()?;
    let (span, mut generations) = (windows[0].span(), Vec::new());
    for (part, window) in windows.iter().enumerate() {
        generations
            .extend(window.numbered_generations().map(|(quarter, keys)| (quarter, part, keys)));
    }
    let now = quarter_at((options.clock)(), span);
    generations.retain(|&(quarter, ..)| quarter + QUARTERS >= now);
    generations.sort_by_key(|&(quarter, ..)| quarter);
    for (quarter, part, members) in generations {
        let mut keys = members
            .iter()
            .filter_map(|member| seenit_redis::key_of(member, part, parts))
            .peekable();
        while keys.peek().is_some() {
            take(middle_of(quarter, span), &keys.by_ref().take(BATCH_KEYS / 8).collect())?;
        }
    }
    Ok(())
}

/// A quarter's keys are those that a reader has in the last quarter of their life, and not after.
fn read_file(file: &dyn Place, span: Duration, options: &Options, take: Take) -> Result<()> {
    let reader_in = |quarter| {
        let clock = Arc::new(move || middle_of(quarter, span));
        file.open(Access::Read, &Options { clock, pace: Pace::Live, ..options.clone() })
    };
    let now = quarter_at((options.clock)(), span);
    for quarter in now.saturating_sub(QUARTERS)..=now {
        let (last, after) = (reader_in(quarter + QUARTERS)?, reader_in(quarter + QUARTERS + 1)?);
        let (mut batch, mut outcome) = (KeyBatch::default(), Ok(()));
        let mut flush = |batch: KeyBatch| {
            let verdicts = after.stage_all(&batch)?;
            after.confirm(&batch, &verdicts)?;
            // If the file's clock was ahead of ours, its newer keys count as new now.
            let ends =
                batch.iter().zip(verdicts).filter(|&(_, is)| is == Verdict::NEW || quarter == now);
            take(middle_of(quarter, span), &ends.map(|(key, _)| key).collect())
        };
        last.list(&mut |key| {
            batch.push(key);
            if batch.len() >= BATCH_KEYS || batch.bytes.len() >> 18 > 0 {
                outcome = flush(std::mem::take(&mut batch));
            }
            if outcome.is_ok() { Continue(()) } else { Break(()) }
        })?;
        outcome.and_then(|()| flush(batch))?;
    }
    Ok(())
}
