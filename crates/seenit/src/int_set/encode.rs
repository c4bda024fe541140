//! An integer set's stored form. It holds the keys and not the layout, which may change freely.
//!
//! The head is the number of keys. Each later part has the keys from `(cursor - 1) * 512` up to
//! where the next part starts, and begins with a byte that gives its form:
//!
//! - 0: a bitmap of whole 64-byte lines;
//! - 1: the keys, rising, each as its distance from the one before (the first, from the part's
//!   start), in LEB128.

use super::IntSet;
use super::leaf::ALIGN;
use crate::Result;
use crate::encoding::{
    self, Allowance, Fields, Kind, NO_SUCH_PART, PART_BYTES, Part, Parts, require,
};
use crate::exact::in_blocks;

const BITMAP: u8 = 0;
const LIST: u8 = 1;
const LINE_BYTES: usize = ALIGN as usize / 8;

/// Where the part at a cursor starts.
fn start_of(cursor: u64) -> Option<u64> {
    cursor.checked_sub(1)?.checked_mul(ALIGN)
}

impl IntSet {
    /// The cursors of the parts that hold keys are 1 to this.
    pub(crate) const LAST_CURSOR: u64 = u64::MAX / ALIGN + 1;

    /// Appends the keys of the part at `cursor`, and returns the next cursor.
    pub(crate) fn write_keys(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        let from = start_of(cursor).ok_or(NO_SUCH_PART)?;
        let leaf = self.leaves.get(self.directory.find(from)).ok_or(NO_SUCH_PART)?;
        let next = if let Some(words) = leaf.words() {
            let rest: &[u8] = bytemuck::cast_slice(&words[((from - leaf.first) / 64) as usize..]);
            let bits = &rest[..rest.len().min(PART_BYTES)];
            out.push(BITMAP);
            out.extend_from_slice(bits);
            from.checked_add(8 * bits.len() as u64)
        } else {
            let (mut keys, mut previous) = (Vec::new(), from);
            let next = self.scan_rising(from, &mut keys, &mut Vec::new());
            out.push(LIST);
            for key in keys {
                encoding::put_varint(out, key - std::mem::replace(&mut previous, key));
            }
            next
        };
        Ok(next.map(|next| next / ALIGN + 1))
    }

    /// Adds the keys of a part from [`write_keys`](Self::write_keys).
    pub(crate) fn read_keys(&mut self, part: Part<'_>) -> Result<()> {
        require((1..=Self::LAST_CURSOR).contains(&part.cursor))?;
        let from = (part.cursor - 1) * ALIGN;
        let mut fields = Fields::new(part.bytes);
        if fields.bytes(1)? == [BITMAP] {
            let bits = &part.bytes[1..];
            let lines = (bits.len() / LINE_BYTES) as u64;
            require(bits.len().is_multiple_of(LINE_BYTES))?;
            require(lines <= Self::LAST_CURSOR - (part.cursor - 1))?;
            let words = bits.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            return self.insert_words(from, &words.collect::<Vec<_>>());
        }
        require(part.bytes[0] == LIST)?;
        let (mut keys, mut key) = (Vec::new(), from);
        while !fields.is_empty() {
            let distance = fields.varint()?;
            require(distance <= u64::MAX - key)?;
            key += distance;
            keys.push(key);
        }
        Ok(in_blocks(keys, |keys, new| self.try_insert_many(keys, new))?)
    }
}

impl Parts for IntSet {
    const KIND: Kind = Kind::INT_SET;
    /// The set so far, and how many keys it will have.
    type Partial = (IntSet, u64);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            return self.write_keys(cursor, out);
        }
        encoding::put(out, [self.len]);
        Ok((self.len > 0).then_some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let [len] = head.words()?;
        Ok((IntSet::new_in(allowance.memory()), len))
    }

    fn read_part((set, _): &mut Self::Partial, part: Part<'_>, _: &mut Allowance) -> Result<()> {
        set.read_keys(part)
    }

    fn finish((set, len): Self::Partial) -> Result<Self> {
        require(set.len == len).map(|()| set)
    }
}
