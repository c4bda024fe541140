//! Union, intersection and difference of saved sets.

use crate::file::{Editor, Stored};
use crate::{Error, Operation, Options, Result, exact, filter};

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
        Some(_) => filter::unite(sources, target, options),
    }
}
