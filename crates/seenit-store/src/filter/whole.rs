//! Work on whole filters, a slab at a time: union, copies, and the library's encoding.

use std::io::Read;
use std::path::Path;

use seenit::layers::{Block, Census};

use super::encoding;
use super::layer::{Body, Layer};
use super::root::{self, Saver};
use super::scan::{for_each_slab, write_pages};
use super::sieve::{Means, Sieve};
use crate::file::{Editor, Stored};
use crate::window::GENERATIONS;
use crate::{Commit, Error, Options, Result, Settings};

/// Opens one of so many `filters` that share the memory.
fn open(stored: &Stored, filters: usize, options: &Options) -> Result<Sieve> {
    let bytes = options.limits.staging_bytes / filters;
    let means = Means::for_staging(stored.volume.path(), bytes, &options.limits);
    let mut sieve = root::open(stored, means)?;
    sieve.advance((options.clock)());
    Ok(sieve)
}

/// Commits the union if there is a target, and returns its number of keys. That of one filter is
/// a copy.
pub(crate) fn unite(
    sources: &[Stored],
    mut target: Option<Editor>,
    options: &Options,
) -> Result<u64> {
    let sieves = sources.iter().map(|source| open(source, sources.len(), options));
    let mut sieves = sieves.collect::<Result<Vec<_>>>()?;
    if let Some(target) = &mut target {
        target.start_afresh(sources[0].header.settings, None)?;
    }
    if sieves.len() > 1 {
        sieves[0].layers = vec![united_layer(&sieves, target.as_ref())?];
    }
    if let Some(target) = target {
        Saver::new(target).commit(&mut sieves[0], Commit::Last, options)?;
    }
    Ok(sieves[0].len())
}

fn united_layer(sieves: &[Sieve], target: Option<&Editor>) -> Result<Layer> {
    let outline = sieves[0].outline(&sieves[0].layers);
    for sieve in sieves {
        let path = &sieve.means.path;
        if sieve.window.is_some() {
            let why = "filters with a window can't be merged, since each key's age would be lost; \
                       add the keys to one filter, or use exact sets";
            return Err(Error::unsuited(path, why));
        }
        let own = sieve.outline(&sieve.layers);
        own.check_alike(&own)
            .and_then(|()| outline.check_alike(&own))
            .map_err(|why| Error::unsuited(path, why))?;
    }
    let (mut plan, mut theirs) = (outline.layers[0], Vec::new());
    let mut census = Census::new(&plan);
    // Reading ahead takes a buffer for each table, which adds up over a year of daily filters.
    let visits = if sieves.len() <= 16 { u64::MAX } else { 0 };
    let mut scans: Vec<_> = sieves.iter().map(|sieve| sieve.layers[0].scan(visits)).collect();
    let fill = |first, union: &mut [Block]| {
        scans[0].fill(first, union)?;
        theirs.resize(union.len(), bytemuck::Zeroable::zeroed());
        for scan in &mut scans[1..] {
            scan.fill(first, &mut theirs)?;
            union.iter_mut().zip(&theirs).for_each(|(ours, theirs)| *ours = ours.union(theirs));
        }
        census.count(first, union.iter().copied());
        Ok(())
    };
    let pages = match target {
        Some(target) => Some(write_pages(&plan, target.volume(), fill)?),
        None => for_each_slab(&plan, fill).map(|()| None)?,
    };
    let lens: Vec<_> = sieves[1..].iter().map(Sieve::len).collect();
    let last = &sieves[sieves.len() - 1].means.path;
    plan.len = outline.len_of_union(&lens, &census).map_err(|why| {
        Error::unsuited(last, format!("{why}; rebuild them with --force and a larger --capacity"))
    })?;
    Ok(Layer::new(0, plan, Body { pages, runs: Vec::new() }))
}

pub(crate) fn dump(
    stored: &Stored,
    options: &Options,
    take: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let sieve = open(stored, 1, options)?;
    encoding::dump(&sieve, take).map(|()| sieve.len())
}

pub(crate) fn restore(
    path: &Path,
    encoding: &mut dyn Read,
    mut editor: Editor,
    options: &Options,
) -> Result<u64> {
    let means = Means::for_staging(path, options.limits.staging_bytes, &options.limits);
    let mut sieve = encoding::restore(encoding, u64::MAX, &means).map_err(|error| match error {
        Error::Refused(why) => Error::unsuited(path, format!("the filter for it: {why}")),
        _ => error,
    })?;
    sieve.advance((options.clock)());
    let (spec, window) = (sieve.spec, sieve.window);
    // Rounding gives back the rate that was typed, which later flags are compared with.
    let whole_rate = || format!("{:.14e}", spec.rate * GENERATIONS as f64).parse().ok();
    let settings = Settings {
        rate: if window.is_some() { whole_rate() } else { Some(spec.rate) },
        capacity: (!spec.grows()).then_some(spec.capacity),
        window,
        ..options.settings
    };
    if let Some(why) = settings.flaw() {
        return Err(Error::unsuited(path, why));
    }
    editor.start_afresh(settings, None)?;
    Saver::new(editor).commit(&mut sieve, Commit::Last, options)?;
    Ok(sieve.len())
}
