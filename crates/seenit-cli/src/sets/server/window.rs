//! Copies an exact window to or from a server, so that each key is forgotten when it would have been.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seenit::{Encode, KeyBatch, KeySet, Memory, Window};
use seenit_store::{
    Access, Commit, Options, Pace, Place, Result, SLICES, Settings, Verdict, in_batches, slice_at,
};

use super::pieces::Pieces;
use super::{BATCH_KEYS, ServerPlace, as_server, blame};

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

fn middle_of(slice: u64, span: Duration) -> Duration {
    Duration::from_nanos_u128(
        (2 * u128::from(slice) + 1) * span.as_nanos() / u128::from(2 * SLICES),
    )
}

fn read_server(server: &ServerPlace, options: &Options, take: Take) -> Result<()> {
    let set = server.key()?.open().map_err(blame(server))?;
    let (memory, parts) = (Memory::capped(options.limits.staging_bytes), set.layout().parts);
    let load = |part| {
        let mut reader = Pieces::new(set.dump(part).map_err(blame(server))?);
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
        generations.extend(window.numbered_generations().map(|(slice, keys)| (slice, part, keys)));
    }
    let now = slice_at(Some(span), (options.clock)());
    generations.retain(|&(slice, ..)| slice + SLICES >= now);
    generations.sort_by_key(|&(slice, ..)| slice);
    for (slice, part, members) in generations {
        let mut keys = members
            .iter()
            .filter_map(|member| seenit_redis::key_of(member, part, parts))
            .peekable();
        while keys.peek().is_some() {
            take(middle_of(slice, span), &keys.by_ref().take(BATCH_KEYS / 8).collect())?;
        }
    }
    Ok(())
}

/// A slice's keys are those that a reader has in the last slice of their life, and not after.
fn read_file(file: &dyn Place, span: Duration, options: &Options, take: Take) -> Result<()> {
    let reader_in = |slice| {
        let clock = Arc::new(move || middle_of(slice, span));
        file.open(Access::Read, &Options { clock, pace: Pace::Live, ..options.clone() })
    };
    let now = slice_at(Some(span), (options.clock)());
    for slice in now.saturating_sub(SLICES)..=now {
        let (last, after) = (reader_in(slice + SLICES)?, reader_in(slice + SLICES + 1)?);
        in_batches(
            |visit| last.list(visit),
            |batch| {
                let verdicts = after.stage_all(batch)?;
                after.confirm(batch, &verdicts)?;
                // If the file's clock was ahead of ours, its newer keys count as new now.
                let ends = batch
                    .iter()
                    .zip(verdicts)
                    .filter(|&(_, is)| is == Verdict::NEW || slice == now);
                take(middle_of(slice, span), &ends.map(|(key, _)| key).collect())
            },
        )?;
    }
    Ok(())
}
