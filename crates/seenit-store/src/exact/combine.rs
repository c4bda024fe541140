//! Set algebra as a merge of sorted runs, in a few megabytes whatever the sets' size.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::runs::{Run, Runs};
use super::sorter::Sorter;
use super::writer::Writer;
use crate::file::{Editor, Header, Stored};
use crate::tree::Rule;
use crate::window::slice_at;
use crate::{Commit, Operation, Options, Result, Settings};

/// Sets with a window give the keys that they remember now. The result has no window, unless
/// there is just one set: then it is a copy.
pub(crate) fn combine(
    operation: Operation,
    sources: &[Stored],
    mut target: Option<Editor>,
    options: &Options,
) -> Result<u64> {
    if let ([source], Some(target)) = (sources, target.take_if(|_| sources.len() == 1)) {
        return copy(source, target, options);
    }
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
    let mut sorter = Sorter::new(order, 0, options.limits.staging_bytes / 2, &options.limits)?;
    let mut outcome = Ok(());
    let _ = runs.for_each_key(1, 0, |key| {
        outcome = sorter.push(key);
        if outcome.is_ok() { Continue(()) } else { Break(()) }
    })?;
    outcome.and_then(|()| sorter.finish())
}

/// Copies a set, with its window and the ages of its keys.
fn copy(source: &Stored, mut target: Editor, options: &Options) -> Result<u64> {
    let (mut runs, Header { settings, seed, .. }) = (Runs::read(source)?, source.header);
    runs.advance(slice_at(settings.window, (options.clock)()));
    target.start_afresh(settings, Some(seed))?;
    let mut writer = Writer::new(target, runs, false, 0, options);
    writer.rewrite()?;
    writer.commit(Commit::Last)?;
    Ok(writer.runs.len(0))
}
