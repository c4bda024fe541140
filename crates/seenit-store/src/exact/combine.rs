//! Set algebra as a merge of sorted runs, in a few megabytes whatever the sets' size.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::journal::Journal;
use super::runs::{Run, Runs};
use super::writer::Writer;
use crate::file::{Editor, Stored};
use crate::tree::{Rule, Tree};
use crate::window::slice_at;
use crate::{Commit, Operation, Options, Result, Settings};

/// A merge reads from at most this many of one set's sorted pieces at once.
const MOST_PIECES: usize = 16;

/// Sets with a window give the keys that they remember now. The result has no window.
pub(crate) fn combine(
    operation: Operation,
    sources: &[Stored],
    target: Option<Editor>,
    options: &Options,
) -> Result<u64> {
    let mut sets = Vec::new();
    for source in sources {
        let mut runs = Runs::read(source)?;
        let now = slice_at(source.header.settings.window, (options.clock)());
        runs.list = runs.live(now).cloned().collect();
        sets.push((source.header.seed, runs));
    }
    // Texts are in the order of each set's own hash. The set with the most keeps its order.
    let text_bytes = |runs: &Runs| runs.list.iter().map(|run| run.trees[1].bytes).sum::<u64>();
    let seed = sets.iter().max_by_key(|(_, runs)| text_bytes(runs)).map_or(0, |&(seed, _)| seed);
    let order = Runs::new(seed);
    let mut texts = Vec::new();
    for (own_seed, runs) in &sets {
        let is_in_order = *own_seed == seed || text_bytes(runs) == 0;
        texts.push(if is_in_order {
            runs.list.clone()
        } else {
            resort_texts(runs, &order, options)?
        });
    }

    let rule = match operation {
        Operation::Union => Rule::Either,
        Operation::Intersect => Rule::Both,
        Operation::Diff => Rule::FirstOnly,
    };
    let ints: Vec<_> = sets.iter().map(|(_, runs)| &runs.list[..]).collect();
    let texts: Vec<_> = texts.iter().map(Vec::as_slice).collect();
    let (ints, texts) = (order.merge_of(0, &ints, rule), order.merge_of(1, &texts, rule));
    let threads = options.limits.threads;
    let Some(mut target) = target else { return Ok(ints.count(threads)? + texts.count(threads)?) };

    target.start_afresh(Settings { window: None, ..sources[0].header.settings }, Some(seed))?;
    let (ints, int_keys) = ints.write(target.volume(), threads)?;
    let (texts, text_keys) = texts.write(target.volume(), threads)?;
    let mut writer = Writer::new(target, order, false, 0, options);
    writer.push(Run { slice: 0, gain: (int_keys + text_keys) as i64, trees: [ints, texts] });
    writer.commit(Commit::Last)?;
    Ok(int_keys + text_keys)
}

/// A set's texts as runs in another order, in a temporary file.
fn resort_texts(runs: &Runs, order: &Runs, options: &Options) -> Result<Vec<Arc<Run>>> {
    let (volume, threads) = (Arc::new(options.limits.scratch.volume()?), options.limits.threads);
    let mut journal = Journal::new(order.sides, options.limits.staging_bytes / 2);
    // Each piece, and how many rounds of merging it has been through.
    let (mut pieces, mut rounds) = (Vec::new(), Vec::new());
    let mut keep = |trees: [Tree; 2]| -> Result<()> {
        pieces.push(Arc::new(Run { slice: 0, gain: 0, trees }));
        rounds.push(0);
        while let Some(first) = pieces.len().checked_sub(MOST_PIECES)
            && rounds.last() == Some(&rounds[first])
        {
            let merged =
                order.merge(&[&pieces.split_off(first)], Rule::Either, &volume, threads)?;
            pieces.push(Arc::new(merged));
            rounds.truncate(first + 1);
            rounds[first] += 1;
        }
        Ok(())
    };
    let mut outcome = Ok(());
    let _ = runs.for_each_key(1, 0, |key| {
        if journal.is_full() {
            outcome = journal.drain(&volume, threads).and_then(&mut keep);
        }
        if outcome.is_ok() {
            outcome = journal.push(key);
        }
        if outcome.is_ok() { Continue(()) } else { Break(()) }
    })?;
    outcome?;
    keep(journal.drain(&volume, threads)?)?;
    Ok(pieces)
}
