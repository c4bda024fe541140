//! Bitmaps with no header: `java.util.BitSet`'s bytes or words, and Redis's strings.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use roaring::RoaringBitmap;
use seenit::foreign::BitOrder;

use super::pages::{self, PAGE_KEYS, Page, Pages};
use super::source::Source;
use crate::{Error, Result};

const PAGE_BYTES: usize = PAGE_KEYS as usize / 8;

/// Marks the rows whose keys are there. The keys rise.
pub(super) fn look_up(
    source: &Source,
    order: BitOrder,
    rows: &[(u64, usize)],
    found: &mut [bool],
) -> Result<()> {
    let mut window = source.window(256);
    for &(key, row) in rows {
        let (offset, mask) = order.place(key);
        found[row] |= offset < source.len && window.array::<1>(offset)?[0] & mask != 0;
    }
    Ok(())
}

pub(super) fn read(source: &Source, order: BitOrder) -> Pages<'_> {
    let (mut window, mut offsets) = (source.window(64 << 10), (0..source.len).step_by(PAGE_BYTES));
    pages::from_fn(move || {
        for offset in offsets.by_ref() {
            let stored =
                window.get(offset, (source.len - offset).min(PAGE_BYTES as u64) as usize)?;
            if stored.iter().fold(0, |any, byte| any | byte) != 0 {
                let mut bytes = stored.to_vec();
                order.rearrange(&mut bytes);
                return Ok(Some(Page {
                    start: 8 * offset,
                    lows: RoaringBitmap::from_lsb0_bytes(0, &bytes),
                }));
            }
        }
        Ok(None)
    })
}

/// Ends at the last byte or word that has a bit set, as the tools do. Gaps become holes.
pub(super) fn write(pages: Pages, order: BitOrder, file: &File, path: &Path) -> Result<()> {
    let unit = if order == BitOrder::BigEndianWords { 8 } else { 1 };
    for page in pages {
        let (Page { start, lows }, mut bytes) = (page?, [0; PAGE_BYTES]);
        lows.iter().for_each(|low| bytes[low as usize / 8] |= 1 << (low % 8));
        let used = lows.max().map_or(0, |last| (last as usize / 8 + 1).next_multiple_of(unit));
        order.rearrange(&mut bytes[..used]);
        file.write_all_at(&bytes[..used], start / 8).map_err(Error::file(path))?;
    }
    Ok(())
}
