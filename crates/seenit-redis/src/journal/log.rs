//! A journal's file. All numbers are little-endian words of eight bytes.
//!
//! It starts with `seenitj1` and the offsets at which the entries that count start and end. The
//! entry after that is the label. An entry is the length of its keys, their number and their
//! CRC-32; the [packed](seenit::encoding::pack_key) keys; and for each a byte that is 1 if it is
//! owed. The offsets move in one write, after the bytes that they cover, so a kill tears nothing.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use seenit::Key;
use seenit::encoding::{Fields, pack_key, put, unpack_keys};

const MAGIC: &[u8; 8] = b"seenitj1";
const HEADER_BYTES: u64 = 24;

/// The journal of a running worker.
pub struct Log {
    file: File,
    /// Where the first entry after the label goes.
    floor: u64,
    committed: u64,
    confirmed: u64,
    /// The length of each entry after the confirmed ones.
    unconfirmed: VecDeque<u64>,
    /// How many of those have been amended.
    amended: usize,
    end: u64,
    /// Whether a kill leaves confirmed entries out of the count.
    trusts_confirmed: bool,
    buffer: Vec<u8>,
}

impl Log {
    pub fn create(file: File, label: &[String], trusts_confirmed: bool) -> io::Result<Self> {
        let mut entry = Vec::new();
        write_entry(&mut entry, label.iter().map(|word| Key::Bytes(word.as_bytes())));
        let (floor, mut buffer) = (HEADER_BYTES + entry.len() as u64, MAGIC.to_vec());
        put(&mut buffer, [floor, floor]);
        buffer.extend(entry);
        file.write_all_at(&buffer, 0)?;
        let (committed, confirmed, end, unconfirmed) = (floor, floor, floor, VecDeque::new());
        Ok(Self {
            file,
            floor,
            committed,
            confirmed,
            unconfirmed,
            amended: 0,
            end,
            trusts_confirmed,
            buffer,
        })
    }

    fn publish(&self) -> io::Result<()> {
        let start = if self.trusts_confirmed { self.confirmed } else { self.committed };
        self.file.write_all_at(&(u128::from(self.end) << 64 | u128::from(start)).to_le_bytes(), 8)
    }

    /// Adds an entry in which every key is owed.
    pub fn append<'a>(&mut self, keys: impl ExactSizeIterator<Item = Key<'a>>) -> io::Result<()> {
        write_entry(&mut self.buffer, keys);
        self.file.write_all_at(&self.buffer, self.end)?;
        self.unconfirmed.push_back(self.buffer.len() as u64);
        self.end += self.buffer.len() as u64;
        self.publish()
    }

    /// Says which keys are owed of the oldest entry for which that has not been said.
    pub fn amend(&mut self, owed: impl Iterator<Item = bool>) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.extend(owed.map(u8::from));
        self.amended += 1;
        let end = self.confirmed + self.unconfirmed.iter().take(self.amended).sum::<u64>();
        self.file.write_all_at(&self.buffer, end - self.buffer.len() as u64)
    }

    pub fn confirm(&mut self) -> io::Result<()> {
        self.confirmed += self.unconfirmed.pop_front().expect("a batch is claimed first");
        self.amended -= 1;
        if self.trusts_confirmed { self.publish() } else { Ok(()) }
    }

    /// Drops the confirmed entries. The rest move to the front if they fit there, so that the file
    /// stays small and its pages are used again.
    pub fn commit(&mut self) -> io::Result<()> {
        self.committed = self.confirmed;
        self.publish()?;
        let rest = self.end - self.committed;
        if rest < self.committed - self.floor {
            self.buffer.resize(rest as usize, 0);
            self.file.read_exact_at(&mut self.buffer, self.committed)?;
            self.file.write_all_at(&self.buffer, self.floor)?;
            (self.committed, self.confirmed, self.end) =
                (self.floor, self.floor, self.floor + rest);
            self.publish()?;
        }
        Ok(())
    }

    /// Makes all that was not committed count, and says whether there is any.
    pub fn close(&mut self) -> io::Result<bool> {
        self.trusts_confirmed = false;
        self.publish().map(|()| self.end > self.committed)
    }
}

fn write_entry<'a>(out: &mut Vec<u8>, keys: impl ExactSizeIterator<Item = Key<'a>>) {
    let count = keys.len();
    out.clear();
    out.extend([0; HEADER_BYTES as usize]);
    keys.for_each(|key| pack_key(out, key));
    let (packed, mut header) = (&out[HEADER_BYTES as usize..], Vec::new());
    put(&mut header, [packed.len() as u64, count as u64, crc32fast::hash(packed).into()]);
    out[..header.len()].copy_from_slice(&header);
    out.resize(out.len() + count, 1);
}

/// The journal of a worker that has gone.
pub struct Orphan {
    file: File,
    entries: std::ops::Range<u64>,
    pub label: Vec<Vec<u8>>,
}

fn damaged() -> io::Error {
    let why = "it is damaged, as after a power cut, or from a later version, so the last records of \
               its run may be lost; delete it to go on";
    io::Error::new(ErrorKind::InvalidData, why)
}

impl Orphan {
    pub fn open(file: File) -> io::Result<Self> {
        let mut orphan = Self { file, entries: 0..0, label: Vec::new() };
        let [magic, start, end] = orphan.words_at(0)?;
        if magic.to_le_bytes() != *MAGIC {
            return Err(damaged());
        }
        let mut label = Vec::new();
        orphan.visit_entry(HEADER_BYTES, |words, _| {
            label.extend(words.iter().map(|word| word.to_vec()))
        })?;
        Ok(Self { entries: start..end, label, ..orphan })
    }

    fn bytes_at(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        if offset.saturating_add(len) > self.file.metadata()?.len() {
            return Err(damaged());
        }
        let mut bytes = vec![0; len as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    fn words_at(&self, offset: u64) -> io::Result<[u64; 3]> {
        Fields::new(&self.bytes_at(offset, HEADER_BYTES)?).words().map_err(|_| damaged())
    }

    /// Saves any change that `visit` makes to the flags, and returns where the entry ends.
    fn visit_entry(
        &mut self,
        offset: u64,
        visit: impl FnOnce(&[Key], &mut [u8]),
    ) -> io::Result<u64> {
        let [len, count, checksum] = self.words_at(offset)?;
        let bytes = self.bytes_at(offset + HEADER_BYTES, len.saturating_add(count))?;
        let (packed, old_flags) = bytes.split_at(len as usize);
        let is_whole = |keys: &Vec<Key>| {
            keys.len() as u64 == count && checksum == crc32fast::hash(packed).into()
        };
        let (keys, mut flags) = (unpack_keys(packed).ok().filter(is_whole), old_flags.to_vec());
        visit(&keys.ok_or_else(damaged)?, &mut flags);
        if flags != old_flags {
            self.file.write_all_at(&flags, offset + HEADER_BYTES + len)?;
        }
        Ok(offset + HEADER_BYTES + len + count)
    }

    /// Strikes out the owed keys that `keep` turns down, and says whether any is left.
    pub fn retain(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> io::Result<bool> {
        let (mut offset, mut any) = (self.entries.start, false);
        while offset < self.entries.end {
            offset = self.visit_entry(offset, |keys, flags| {
                for (&key, flag) in keys.iter().zip(flags).filter(|(_, flag)| **flag != 0) {
                    *flag = keep(key).into();
                    any |= *flag != 0;
                }
            })?;
        }
        Ok(any)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owed(file: &File) -> Vec<String> {
        let (mut orphan, mut keys) = (Orphan::open(file.try_clone().unwrap()).unwrap(), Vec::new());
        let note = |key: Key| {
            keys.push(key.to_string());
            true
        };
        orphan.retain(note).unwrap();
        keys
    }

    #[test]
    fn a_kill_at_any_step_leaves_what_is_not_safely_out() {
        for trusts in [false, true] {
            let file = tempfile::tempfile().unwrap();
            let mut log = Log::create(file.try_clone().unwrap(), &["0#s".into()], trusts).unwrap();
            log.append([Key::Int(1), Key::Bytes(b"a long key")].into_iter()).unwrap();
            assert_eq!(owed(&file), ["1", "a long key"]);
            log.amend([true, false].into_iter()).unwrap();
            log.append([Key::Int(2)].into_iter()).unwrap();
            log.confirm().unwrap();
            assert_eq!(owed(&file), ["1", "2"][usize::from(trusts)..]);
            log.commit().unwrap();
            assert_eq!((owed(&file), log.committed), (vec!["2".into()], log.floor));
            log.amend([true].into_iter()).unwrap();
            log.confirm().unwrap();
            assert!(log.close().unwrap());
            assert_eq!(owed(&file), ["2"]);
        }
    }

    #[test]
    fn the_first_version_is_read_and_damage_is_noticed() {
        let words = |words: [u64; 3]| words.map(u64::to_le_bytes).concat();
        let bytes = [
            &words([u64::from_le_bytes(*b"seenitj1"), 48, 78])[..],
            &words([0, 0, 0]),
            &words([4, 2, 0x53D2_D476]),
            b"\x02a\x02b\x00\x01",
        ]
        .concat();
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&bytes, 0).unwrap();
        assert_eq!(owed(&file), ["b"]);
        file.write_all_at(b"c", 75).unwrap();
        assert!(Orphan::open(file).unwrap().retain(|_| true).is_err());
    }
}
