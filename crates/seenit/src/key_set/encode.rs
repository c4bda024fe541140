//! A key set's stored form. It holds the keys and not the layout, which may change freely.
//!
//! The head is the seed and the number of keys. The integers follow, in the parts that an
//! [`IntSet`] has. Parts with higher cursors hold the other keys, each as a LEB128 length and
//! its bytes.

use super::KeySet;
use crate::encoding::{
    self, Allowance, Fields, Kind, NO_SUCH_PART, PART_BYTES, Part, Parts, require,
};
use crate::exact::in_blocks;
use crate::{IntSet, Result};

/// A text part's cursor is this plus the first of its pages. Pages are in the order of arrival:
/// keys in the order of their hashes would pile up at one end of the tables that they refill.
const FIRST_TEXT: u64 = IntSet::LAST_CURSOR + 1;

impl Parts for KeySet {
    const KIND: Kind = Kind::KEY_SET;
    /// The set so far, and how many keys it will have.
    type Partial = (KeySet, u64);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        let texts = (self.texts.len > 0).then_some(FIRST_TEXT);
        if cursor == 0 {
            encoding::put(out, [self.seed, self.len()]);
            return Ok(if self.ints.is_empty() { texts } else { Some(1) });
        }
        let Some(first_page) = cursor.checked_sub(FIRST_TEXT) else {
            return Ok(self.ints.write_keys(cursor, out)?.or(texts));
        };
        let (arena, start) = (&self.texts.arena, out.len());
        if first_page >= arena.page_count() as u64 {
            return Err(NO_SUCH_PART);
        }
        for page in first_page as usize..arena.page_count() {
            if out.len() - start >= PART_BYTES {
                return Ok(Some(FIRST_TEXT + page as u64));
            }
            for entry in arena.entries(page..page + 1) {
                encoding::put_varint(out, entry.text.len() as u64);
                out.extend_from_slice(entry.text);
            }
        }
        Ok(None)
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let [seed, len] = head.words()?;
        Ok((KeySet::with_seed_in(seed, allowance.memory()), len))
    }

    fn read_part((set, _): &mut Self::Partial, part: Part<'_>, _: &mut Allowance) -> Result<()> {
        if part.cursor < FIRST_TEXT {
            return set.ints.read_keys(part);
        }
        let (mut fields, mut damage) = (Fields::new(part.bytes), Ok(()));
        let texts = std::iter::from_fn(|| {
            let text =
                (!fields.is_empty()).then(|| fields.varint().and_then(|len| fields.bytes(len)));
            text?.map_err(|error| damage = Err(error)).ok()
        });
        in_blocks(texts, |keys, new| set.try_insert_many(keys, new))?;
        damage
    }

    fn finish((set, len): Self::Partial) -> Result<Self> {
        require(set.len() == len).map(|()| set)
    }
}
