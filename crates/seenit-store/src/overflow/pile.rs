//! Keys on a tape. Each is a byte that gives its kind or its length, and then the key.

use seenit::{Key, KeyBatch, Splitter};

use crate::batches::{BATCH_BYTES, BATCH_KEYS};
use crate::overflow::capped::PILES;
use crate::{Result, Scratch, TapeReader, TapeWriter, Verdict};

/// Eight bytes of integer follow.
const INT: u8 = 255;
/// Four bytes of length follow, then the text.
const LONG_TEXT: u8 = 254;

/// One lane's share of the piles.
pub(crate) struct Piles {
    /// Spreads keys evenly over them.
    pub splitter: Splitter,
    tapes: Vec<TapeWriter>,
    /// The number of the first, among all lanes'.
    first: usize,
    pub longest_key: usize,
}

impl Piles {
    pub fn new(lane: usize, lanes: usize, scratch: &Scratch) -> Self {
        let count = PILES / lanes;
        let tapes = (0..count).map(|_| scratch.tape()).collect();
        Self { splitter: Splitter::new(count.ilog2()), tapes, first: lane * count, longest_key: 0 }
    }

    /// Adds a key to one of this lane's piles, and gives its ticket.
    #[inline]
    pub fn put_off(&mut self, pile: usize, key: Key) -> Result<Verdict> {
        if let Key::Bytes(text) = key {
            self.longest_key = self.longest_key.max(text.len());
        }
        write_key(&mut self.tapes[pile], key)?;
        // Together the piles' buffers are too large for the cache.
        self.tapes[pile].prefetch_room();
        Ok(Verdict::late(self.first + pile))
    }

    /// The piles with their numbers.
    pub fn rewind(self) -> Result<Vec<(usize, TapeReader)>> {
        (self.first..).zip(self.tapes).map(|(number, tape)| Ok((number, tape.rewind()?))).collect()
    }
}

#[inline]
pub(crate) fn write_key(pile: &mut TapeWriter, key: Key) -> Result<()> {
    match key {
        Key::Int(int) => {
            let mut entry = [INT; 9];
            entry[1..].copy_from_slice(&int.to_le_bytes());
            pile.write(&entry)
        }
        Key::Bytes(text) => {
            if text.len() < LONG_TEXT.into() {
                pile.write(&[text.len() as u8])?;
            } else {
                pile.write(&[LONG_TEXT])?;
                pile.write(&(text.len() as u32).to_le_bytes())?;
            }
            pile.write(text)
        }
    }
}

/// Replaces `batch` with the next keys of a pile, `scale` times as many as an ordinary batch has.
pub(crate) fn read_keys(pile: &mut TapeReader, batch: &mut KeyBatch, scale: usize) -> Result<()> {
    batch.clear_keys();
    batch.bytes.clear();
    let mut texts = Vec::new();
    while !pile.is_at_end()
        && batch.len() + texts.len() < BATCH_KEYS * scale
        && batch.bytes.len() < BATCH_BYTES * scale
    {
        let len = match pile.read()? {
            [INT] => {
                if !texts.is_empty() {
                    batch.extend_from_ranges(texts.drain(..));
                }
                batch.push_int(u64::from_le_bytes(pile.read()?));
                continue;
            }
            [LONG_TEXT] => u32::from_le_bytes(pile.read()?),
            [len] => len.into(),
        };
        let start = batch.bytes.len() as u32;
        pile.read_onto(len as usize, &mut batch.bytes)?;
        texts.push(start..start + len);
        if texts.len() == BATCH_KEYS {
            batch.extend_from_ranges(texts.drain(..));
        }
    }
    batch.extend_from_ranges(texts);
    Ok(())
}

/// Visits the first `count` keys of a pile.
#[inline]
pub(crate) fn for_each_key(
    mut pile: TapeReader,
    mut count: u64,
    mut visit: impl FnMut(Key) -> Result<()>,
) -> Result<()> {
    let mut batch = KeyBatch::default();
    while count > 0 && !pile.is_at_end() {
        read_keys(&mut pile, &mut batch, 1)?;
        let wanted = count.min(batch.len() as u64);
        batch.iter().take(wanted as usize).try_for_each(&mut visit)?;
        count -= wanted;
    }
    Ok(())
}
