//! Tools for writing and reading the inside of a part.

use bytemuck::Pod;

use super::chunk::CUT_OFF;
use crate::memory::Buffer;
use crate::{Error, Memory, Result};

// Tables are stored as they lie in memory.
const _: () = assert!(cfg!(target_endian = "little"), "big-endian targets are not supported");

/// The size that large tables are cut into.
pub const PART_BYTES: usize = 1 << 20;

pub(crate) const NO_SUCH_PART: Error = Error::BadArgument("no chunk starts at this cursor");
const INCONSISTENT: Error = Error::Undecodable("the data contradicts itself");

/// The contents of one chunk.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// Which part this is.
    pub cursor: u64,
    /// The cursor of the part after it, if there is one.
    pub next: Option<u64>,
    /// What [`write_part`](super::Parts::write_part) appended.
    pub bytes: &'a [u8],
}

/// Appends 64-bit words.
pub fn put<const N: usize>(out: &mut Vec<u8>, words: [u64; N]) {
    out.extend_from_slice(bytemuck::cast_slice(&words));
}

/// Appends a number in LEB128: seven bits a byte, lowest first, the top bit set on all but the last.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Refuses the data unless a check on it holds.
pub fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(INCONSISTENT) }
}

/// Reads a part from the front. Reading past its end is an error.
#[derive(Clone, Debug)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// A reader at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The next `len` bytes.
    #[inline]
    pub fn bytes(&mut self, len: u64) -> Result<&'a [u8]> {
        usize::try_from(len).ok().and_then(|len| self.0.split_off(..len)).ok_or(INCONSISTENT)
    }

    /// The next `N` words, as [`put`] wrote them.
    pub fn words<const N: usize>(&mut self) -> Result<[u64; N]> {
        self.bytes(8 * N as u64).map(bytemuck::pod_read_unaligned)
    }

    /// The next number, as [`put_varint`] wrote it.
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first().ok_or(INCONSISTENT)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(INCONSISTENT)
    }

    /// Whether everything has been read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The memory that a decoder may use, and how much table data can still be coming.
#[derive(Debug)]
pub struct Allowance {
    bytes_left: u64,
    memory: Memory,
}

impl Allowance {
    pub(crate) fn new(bytes_left: u64, memory: &Memory) -> Self {
        Self { bytes_left, memory: memory.clone() }
    }

    /// Where the structure is to live.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Counts `bytes` of tables as coming, unless the encoding is too short to hold them.
    pub(crate) fn claim(&mut self, bytes: u64) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(CUT_OFF)?;
        Ok(())
    }

    /// Room for a table that later parts fill, unless the encoding is too short to hold it.
    pub fn table<T: Pod>(&mut self, len: u64) -> Result<Buffer<T>> {
        self.claim(len.checked_mul(size_of::<T>() as u64).ok_or(CUT_OFF)?)?;
        Buffer::zeroed(usize::try_from(len).unwrap_or(usize::MAX), &self.memory)
    }
}

/// Finds the table that holds byte `cursor - 1` of all the tables joined. Returns it, the place in
/// it, and whether any bytes follow the table.
fn locate<T: AsRef<[u8]>>(
    tables: impl IntoIterator<Item = T>,
    cursor: u64,
) -> Option<(T, usize, bool)> {
    let mut offset = usize::try_from(cursor.checked_sub(1)?).ok()?;
    let mut tables = tables.into_iter();
    while let Some(table) = tables.next() {
        match offset.checked_sub(table.as_ref().len()) {
            Some(rest) => offset = rest,
            None => return Some((table, offset, tables.any(|table| !table.as_ref().is_empty()))),
        }
    }
    None
}

/// Writes a part of a structure that is a head and then plain tables. The first has cursor 1.
pub(crate) fn write_tables<'a>(
    tables: impl IntoIterator<Item = &'a [u8]>,
    cursor: u64,
    out: &mut Vec<u8>,
) -> Result<Option<u64>> {
    let found = locate(tables, cursor).filter(|(_, offset, _)| offset % PART_BYTES == 0);
    let (table, offset, more_tables) = found.ok_or(NO_SUCH_PART)?;
    let len = PART_BYTES.min(table.len() - offset);
    out.extend_from_slice(&table[offset..][..len]);
    Ok((more_tables || offset + len < table.len()).then_some(cursor + len as u64))
}

/// Copies in a part from [`write_tables`].
pub(crate) fn read_tables<'a>(
    tables: impl IntoIterator<Item = &'a mut [u8]>,
    part: Part<'_>,
    filled: &mut Filled,
) -> Result<()> {
    require(part.cursor == filled.bytes + 1)?;
    let (table, offset, more_tables) = locate(tables, part.cursor).ok_or(INCONSISTENT)?;
    let rest = &mut table[offset..];
    rest.get_mut(..part.bytes.len()).ok_or(INCONSISTENT)?.copy_from_slice(part.bytes);
    filled.bytes += part.bytes.len() as u64;
    filled.all = !more_tables && part.bytes.len() == rest.len();
    Ok(())
}

/// How far the reading of tables has come, which proves that no byte was skipped.
#[derive(Debug, Default)]
pub struct Filled {
    bytes: u64,
    all: bool,
}

impl Filled {
    /// Refuses an encoding that ended before its tables did.
    pub(crate) fn require_all(&self) -> Result<()> {
        require(self.all)
    }
}
