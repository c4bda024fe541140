//! Union, intersection and difference of saved sets.

use seenit::Memory;

use crate::file::{Editor, Stored};
use crate::saved_filter::{self, Sieve};
use crate::{Error, Operation, Options, Result, exact};

/// Combines the sources, commits the result if there is a target, and returns its number of keys.
pub(crate) fn combine(
    operation: Operation,
    sources: &[Stored],
    target: Option<Editor>,
    options: &Options,
) -> Result<u64> {
    let first = sources[0].header.settings;
    let first_name = sources[0].volume.path().display();
    for source in sources {
        let own = source.header.settings;
        let why = if own.rate.is_some() && operation != Operation::Union {
            "filters have union only, since they don't hold their keys; pass the keys of one \
             through `seenit filter`, or use exact sets"
                .into()
        } else if own.rate.is_some() != first.rate.is_some() {
            format!(
                "of this and {first_name}, one is exact and one a filter; pass `seenit list` of \
                 the exact one to `seenit add`"
            )
        } else if (own.rules, own.raw) != (first.rules, first.raw) {
            format!("its key rules (-i, --normalize, --raw) are not those of {first_name}")
        } else {
            continue;
        };
        return Err(Error::unsuited(source.volume.path(), why));
    }
    match first.rate {
        None => exact::combine(operation, sources, target, options),
        Some(_) => unite_filters(sources, target, options),
    }
}

fn unite_filters(sources: &[Stored], target: Option<Editor>, options: &Options) -> Result<u64> {
    let memory = Memory::capped(options.limits.staging_bytes);
    let load = |source: &Stored| match saved_filter::load(source, &memory)? {
        Sieve::Lasting(filter) => Ok(filter),
        Sieve::Windowed(_) => Err(Error::unsuited(
            source.volume.path(),
            "filters with a window can't be merged, since each key's age would be lost; add the \
             keys to one filter, or use exact sets",
        )),
    };
    let mut union = load(&sources[0])?;
    for source in &sources[1..] {
        let merged = union.union_with(&load(source)?);
        merged.map_err(|why| Error::unsuited(source.volume.path(), why))?;
    }
    let keys = union.len();
    if let Some(mut target) = target {
        target.start_afresh(sources[0].header.settings, None)?;
        let root = Sieve::Lasting(union).append_to(target.volume())?;
        target.commit(root)?;
    }
    Ok(keys)
}
