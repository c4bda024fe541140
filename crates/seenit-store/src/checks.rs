//! What every kind of set refuses.

use std::ops::RangeInclusive;
use std::path::Path;

use seenit::{Key, KeyBatch};

use crate::{Access, Error, Result};

/// Refuses a batch with a key that is too long to save.
pub(crate) fn check_key_lengths(path: &Path, batch: &KeyBatch, longest: usize) -> Result<()> {
    let too_long = |key| match key {
        Key::Bytes(text) if text.len() > longest => Some(Key::Bytes(&text[..40])),
        _ => None,
    };
    if batch.bytes.len() > longest
        && let Some(start) = batch.iter().find_map(too_long)
    {
        let why = format!(
            "a saved key is at most {} MiB, and the one that starts {start:?} is longer",
            longest >> 20
        );
        return Err(Error::unsuited(path, why));
    }
    Ok(())
}

/// Refuses a range that would take hours, which is more likely a slip than a wish.
///
/// # Errors
///
/// Also if the access is not one that adds.
pub fn check_range(path: &Path, access: Access, range: &RangeInclusive<u64>) -> Result<()> {
    if !access.adds() {
        Err(Error::unsuited(path, "the set was not opened for adding"))
    } else if range.end().saturating_sub(*range.start()) >> 40 > 0 {
        Err(Error::unsuited(path, "a range may have at most 2^40 integers"))
    } else {
        Ok(())
    }
}

/// Refuses a rebuilt set that has lost most of its keys.
///
/// # Errors
///
/// If it has under half.
pub fn check_shrinkage(path: &Path, old_keys: u64, new_keys: u64) -> Result<()> {
    if new_keys >= old_keys.div_ceil(2) {
        return Ok(());
    }
    Err(Error::unsuited(
        path,
        format!(
            "the rebuilt set would have {new_keys} keys, under half of its {old_keys}, so it was \
             left as it was; use --force if the input is complete"
        ),
    ))
}
