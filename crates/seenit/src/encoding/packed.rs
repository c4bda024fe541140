//! Many keys in one string, as they travel to the module and lie in a worker's journal.
//!
//! Each key starts with a number in LEB128. After 0 comes an integer in eight little-endian bytes.
//! After any other `n` come `n - 1` bytes of text.

use super::{Fields, put_varint};
use crate::{Key, Result};

/// Appends a key.
#[inline]
pub fn pack_key(out: &mut Vec<u8>, key: Key<'_>) {
    match key {
        Key::Int(int) => out.extend_from_slice(&(u128::from(int) << 8).to_le_bytes()[..9]),
        Key::Bytes(text) => {
            put_varint(out, text.len() as u64 + 1);
            out.extend_from_slice(text);
        }
    }
}

/// The keys that [`pack_key`] appended.
///
/// # Errors
///
/// If the last is cut off.
pub fn unpack_keys(packed: &[u8]) -> Result<Vec<Key<'_>>> {
    let (mut fields, mut keys) = (Fields::new(packed), Vec::with_capacity(packed.len() / 64));
    while !fields.is_empty() {
        keys.push(match fields.varint()? {
            0 => Key::Int(fields.words::<1>()?[0]),
            len => Key::new(fields.bytes(len - 1)?),
        });
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_as_documented() {
        let (keys, mut packed) = ([Key::Int(258), Key::Bytes(b""), Key::Bytes(b"ab")], Vec::new());
        keys.iter().for_each(|&key| pack_key(&mut packed, key));
        assert_eq!(packed, b"\0\x02\x01\0\0\0\0\0\0\x01\x03ab");
        assert_eq!(unpack_keys(&packed).unwrap(), keys);
        assert_eq!(unpack_keys(b"\x027").unwrap(), [Key::Int(7)]);
        assert!(unpack_keys(&packed[..12]).is_err() && unpack_keys(&packed[..8]).is_err());
    }
}
