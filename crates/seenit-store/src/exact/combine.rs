//! Set algebra as a merge of sorted runs, in a few megabytes whatever the sets' size.

use std::collections::VecDeque;
use std::sync::Arc;

use super::runs::{Run, Runs};
use super::sorter::Sorter;
use super::writer::Writer;
use crate::file::{Editor, Header, Stored};
use crate::parallel::in_parallel;
use crate::tree::{Merge, Rule};
use crate::window::slice_at;
use crate::{Commit, Limits, Operation, Options, Result, Settings};

/// A merge has a buffer for each run and looks at each for every key, so it takes only so many sets.
const MOST_SETS: usize = 8;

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
        runs.advance(slice_at(source.header.settings.window, (options.clock)()));
        sets.push(Operand { seed: source.header.seed, runs });
    }
    // Texts are in the order of each set's own hash. The set with the most keeps its order.
    let seed = sets.iter().max_by_key(|set| set.text_bytes()).map_or(0, |set| set.seed);
    let (order, rule) = (
        Runs::new(seed),
        match operation {
            Operation::Union => Rule::Either,
            Operation::Intersect => Rule::Both,
            Operation::Diff => Rule::FirstOnly,
        },
    );
    let sets = thin_out(sets, rule, seed, options)?;
    let texts = sets.iter().map(|set| set.texts_in(seed, options)).collect::<Result<Vec<_>>>()?;
    let (ints, texts) = merges(&order, &sets, &texts, rule);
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

/// A set to combine, and the seed that orders its texts.
struct Operand {
    seed: u64,
    runs: Runs,
}

impl Operand {
    fn text_bytes(&self) -> u64 {
        self.runs.list.iter().map(|run| run.trees[1].bytes).sum()
    }

    /// Runs that have its texts in the order of a seed, in a temporary file if need be.
    fn texts_in(&self, seed: u64, options: &Options) -> Result<Vec<Arc<Run>>> {
        if self.seed == seed || self.text_bytes() == 0 {
            return Ok(self.runs.list.clone());
        }
        let Limits { threads, staging_bytes, .. } = options.limits;
        let one_thread = Limits { threads: 1, ..options.limits.clone() };
        let merge = self.runs.merge_of(1, &[&self.runs.list], Rule::Either);
        let sort = |places| {
            let room = staging_bytes / 2 / threads.max(1);
            let mut sorter = Sorter::new(&Runs::new(seed), 0, room, &one_thread)?;
            merge.run(
                places,
                #[inline(always)]
                |item| sorter.push_text(item).map(|()| true),
            )?;
            sorter.finish()
        };
        Ok(in_parallel(threads, merge.ranges(threads), sort)?.concat())
    }
}

/// The merges of the sets' integers, and of their `texts`.
fn merges<'a>(
    order: &Runs,
    sets: &'a [Operand],
    texts: &'a [Vec<Arc<Run>>],
    rule: Rule,
) -> (Merge<'a>, Merge<'a>) {
    let ints: Vec<_> = sets.iter().map(|set| &set.runs.list[..]).collect();
    let texts: Vec<_> = texts.iter().map(Vec::as_slice).collect();
    (order.merge_of(0, &ints, rule), order.merge_of(1, &texts, rule))
}

/// Combines groups of sets in temporary files, until few enough are left for one merge. The first
/// set stays first.
fn thin_out(sets: Vec<Operand>, rule: Rule, seed: u64, options: &Options) -> Result<Vec<Operand>> {
    // What a difference takes away is the union of the others.
    let rule = if rule == Rule::FirstOnly { Rule::Either } else { rule };
    let (mut sets, threads) = (VecDeque::from(sets), options.limits.threads);
    while sets.len() > MOST_SETS {
        let group: Vec<_> = sets.drain(1..=MOST_SETS.min(sets.len() - MOST_SETS + 1)).collect();
        let texts = group.iter().map(|set| set.texts_in(seed, options));
        let (texts, mut runs) = (texts.collect::<Result<Vec<_>>>()?, Runs::new(seed));
        let (ints, texts) = merges(&runs, &group, &texts, rule);
        let volume = Arc::new(options.limits.scratch.volume()?);
        let trees = [ints.write(&volume, threads)?.0, texts.write(&volume, threads)?.0];
        runs.push(Run { slice: 0, gain: 0, trees });
        sets.push_back(Operand { seed, runs });
    }
    Ok(sets.into())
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
