//! What may be done with another tool's set, in a file or a server. Errors say why not.

use std::f64::consts::LN_2;

use seenit::Key;
use seenit::foreign::{Format, KeyEncoding, Scheme, Shape};

use super::int_file::limit;
use crate::{Access, Info, Operation, Settings};

type Result<T> = std::result::Result<T, String>;

/// Why a filter can't be listed.
pub const NO_KEYS: &str = "a Bloom filter doesn't hold its keys, so they can't be listed; pass \
                           candidates to `seenit filter`";

/// Refuses what the format has no way to hold.
pub fn check_request(format: Format, access: Access, asked: &Settings) -> Result<()> {
    let (name, is_filter) = (format.name(), format.keys().is_some());
    Err(if !asked.rules.is_plain() {
        format!("{name} can't record -i or --normalize, and its other users wouldn't apply them")
    } else if asked.window.is_some() {
        format!("{name} can't record when a key came, so it takes no --window")
    } else if !is_filter && asked.rate.is_some() {
        format!("{name} is an exact set of integers, so it takes no --approx")
    } else if is_filter && access == Access::Remove {
        "a Bloom filter can't forget a key, since keys share its bits; rebuild it from the keys \
         that stay"
            .into()
    } else {
        return Ok(());
    })
}

/// Refuses anything but a union of filters.
pub fn check_operation(format: Format, operation: Operation) -> Result<()> {
    if format.keys().is_some() && operation != Operation::Union {
        return Err("filters have union only, since they don't hold their keys".into());
    }
    Ok(())
}

/// The shape that an opened filter will have, given the `old` one if it exists.
pub fn settle_shape(
    scheme: Scheme,
    old: Option<Shape>,
    access: Access,
    asked: &Settings,
) -> Result<Shape> {
    let sized =
        asked.capacity.zip(asked.rate).map(|(keys, rate)| Shape::for_capacity(scheme, keys, rate));
    let sized = sized.transpose().map_err(|why| why.to_string())?;
    // The tools and their versions round the number of hashes differently.
    let suits_rate = |old: Shape, rate: f64| (f64::from(old.hashes()) + rate.log2()).abs() < 2.0;
    let agrees = |old: Shape| {
        asked.rate.is_none_or(|rate| suits_rate(old, rate))
            && sized.is_none_or(|sized| sized.bits() == old.bits())
    };
    match (old, sized) {
        (Some(old), _) if agrees(old) => Ok(old),
        (None, Some(sized)) => Ok(sized),
        (Some(_), Some(sized)) if access == (Access::Rebuild { force: true }) => Ok(sized),
        (Some(old), _) => Err(format!(
            "--approx and --capacity contradict the filter, which has {} bits and {} hashes; leave \
             them out, or give both to `rebuild --force`",
            old.bits(),
            old.hashes()
        )),
        (None, None) => Err("there is no such filter, and since it won't grow, a new one needs \
                             both --approx and --capacity"
            .into()),
    }
}

/// The capacity at which half of the bits are set, and the rate then.
pub fn settings_of(shape: Shape) -> Settings {
    let hashes = f64::from(shape.hashes());
    let capacity = (shape.bits() as f64 * LN_2 / hashes).ceil() as u64;
    Settings { rate: Some((-hashes).exp2()), capacity: Some(capacity), ..Settings::default() }
}

/// The state of a filter with `ones` bits set.
pub fn info_of(shape: Shape, ones: u64, bytes: u64) -> Info {
    // With every bit set, the estimate is infinite.
    let keys = shape.estimated_len(ones.min(shape.bits() - 1));
    Info { keys, bytes, current_rate: Some(shape.rate_at(ones)) }
}

/// Why an overfull filter takes no more.
pub fn overfull(shape: Shape, ones: u64) -> String {
    format!(
        "the filter is overfull: with {:.0}% of its bits set it takes {:.1e} of new keys for \
         repeats, and it can't grow; make one with a larger --capacity, or go on with --force",
        100.0 * ones as f64 / shape.bits() as f64,
        shape.rate_at(ones),
    )
}

/// Why a set of this format refuses the key, if it does. A bitmap may be asked about any.
pub fn refusal(format: Format, access: Access, key: Key) -> Option<String> {
    if let Some(encoding) = format.keys() {
        let cause = encoding.encode(key, &mut Vec::new()).err()?;
        return Some(unfit_key(format, key, &cause));
    }
    let fits = matches!(key, Key::Int(int) if int <= limit(format));
    (!fits && access.adds()).then(|| unfit_integer(format, key))
}

pub(super) fn unfit_integer(format: Format, key: Key) -> String {
    let (key, most) = (quoted(key), limit(format));
    format!("{format} can't hold the key {key}, only plain integers from 0 to {most}")
}

/// Why a filter has no bytes for a key.
pub fn unfit_key(format: Format, key: Key, cause: &seenit::Error) -> String {
    let is_text = key.with_text(|text| str::from_utf8(text).is_ok());
    let advice = match format.keys() {
        Some(
            KeyEncoding::Utf8
            | KeyEncoding::Utf16Le
            | KeyEncoding::Kryo5
            | KeyEncoding::Kryo5String,
        ) if !is_text => "; name the input's own with --encoding",
        _ => "",
    };
    format!("the key {} doesn't suit {format}: {cause}{advice}", quoted(key))
}

/// A key, or the start of a long one.
fn quoted(key: Key) -> String {
    key.with_text(|text| {
        let start = &text[..text.len().min(60)];
        let more = if start.len() < text.len() { "..." } else { "" };
        format!("{:?}{more}", String::from_utf8_lossy(start))
    })
}
