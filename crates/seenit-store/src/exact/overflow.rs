//! The keys of a saved set whose verdicts are late.
//!
//! They wait on piles that each meet one stretch of the saved runs, so that those are read in
//! order. The piles then serve again, to write the changed keys in order too.

use std::sync::Mutex;

use seenit::{Key, KeyBatch};

use super::journal::Journal;
use super::runs::Runs;
use super::writer::Writer;
use crate::overflow::capped::PILES;
use crate::overflow::pile::{Piles, for_each_key, write_key};
use crate::parallel::{in_parallel_with, lock};
use crate::{Late, Limits, Result, Scratch, TapeReader, TapeWriter, Verdict};

/// What a thread needs beside its journal: a batch, a segment, and the ends of huge pages.
const JOURNAL_EXTRA_BYTES: usize = 6 << 20;
/// Integers go to the writer, which the threads share, this many at a time.
const NOTED_INTS: usize = 4096;

/// One lane's piles.
pub(super) struct Overflow {
    pub piles: Piles,
    /// The places at which the integers' piles after the first begin. None if the runs have too
    /// few integers to matter.
    int_cuts: Vec<u64>,
}

impl Overflow {
    pub fn new(piles: Piles, saved: &Runs) -> Self {
        let parts = piles.splitter.parts();
        let largest = saved.list.iter().map(|run| &run.trees[0]).max_by_key(|tree| tree.bytes);
        let cuts = largest.map(|tree| tree.cuts(parts)).filter(|cuts| cuts.len() + 1 >= parts / 4);
        Self { piles, int_cuts: cuts.unwrap_or_default() }
    }

    #[inline]
    pub fn put_off(&mut self, saved: &Runs, key: Key) -> Result<Verdict> {
        let pile = match key {
            // Hashes are spread evenly.
            Key::Bytes(_) => {
                let parts = self.piles.splitter.parts() as u64;
                (((saved.sides[1].place(key) >> 32) * parts) >> 32) as usize
            }
            Key::Int(_) if self.int_cuts.is_empty() => self.piles.splitter.split(key).0,
            Key::Int(_) => {
                let place = saved.sides[0].place(key);
                self.int_cuts.partition_point(|&cut| cut <= place)
            }
        };
        self.piles.put_off(pile, key)
    }
}

/// What a writer keeps of the batches from the first late verdict on, until their output is out.
pub(super) struct Held {
    verdicts: TapeWriter,
    /// The changed keys that are on no pile.
    keys: TapeWriter,
    /// The piles with their numbers, and their verdicts, once they are judged.
    pub settled: (Vec<(usize, TapeReader)>, Late),
}

impl Held {
    pub fn new(scratch: &Scratch) -> Self {
        Self { verdicts: scratch.tape(), keys: scratch.tape(), settled: Default::default() }
    }

    pub fn push(&mut self, batch: &KeyBatch, verdicts: &[Verdict], change: Verdict) -> Result<()> {
        self.verdicts.write(bytemuck::cast_slice(verdicts))?;
        super::for_each_row(verdicts, change, |row| write_key(&mut self.keys, batch.key(row)))
    }

    /// Gives the writer the keys with the verdict `change`, as far as the first `tickets` late
    /// verdicts reach. Each lane had so many `stretches`.
    pub fn release(
        self,
        mut tickets: u64,
        change: Verdict,
        stretches: usize,
        writer: &mut Writer,
        limits: &Limits,
    ) -> Result<()> {
        let (mut verdicts, mut unpiled, mut piled) = (self.verdicts.rewind()?, 0, [0; PILES]);
        while tickets > 0 && !verdicts.is_at_end() {
            let verdict: Verdict = bytemuck::cast(verdicts.read::<1>()?);
            match verdict.pile() {
                Some(pile) => (piled[pile], tickets) = (piled[pile] + 1, tickets - 1),
                None => unpiled += u64::from(verdict == change),
            }
        }
        for_each_key(self.keys.rewind()?, unpiled, |key| writer.note(key))?;

        let bytes = limits.settling_bytes.saturating_sub(writer.journal_room());
        let threads = (bytes / JOURNAL_EXTRA_BYTES).clamp(1, limits.threads.max(1));
        let room = (bytes / threads).saturating_sub(JOURNAL_EXTRA_BYTES).max(bytes / threads / 2);
        let (volume, sides) = (writer.editor.volume().clone(), writer.runs.sides);
        let ((piles, late), shared) = (&self.settled, Mutex::new(&mut *writer));
        let note_ints = |ints: &mut Vec<u64>| {
            let writer = &mut *lock(&shared);
            ints.drain(..).try_for_each(|int| writer.note(Key::Int(int)))
        };
        // The texts of a stretch fill the journal once or more.
        let write_stretch = |journal: &mut Journal, stretch| {
            let (mut pieces, mut ints) = (Vec::new(), Vec::new());
            for (number, pile) in piles.iter().filter(|(number, _)| number % stretches == stretch) {
                let mut verdicts = late.verdicts_of(*number);
                for_each_key(pile.clone(), piled[*number], |key| {
                    match key {
                        _ if bytemuck::cast::<_, Verdict>(verdicts.read::<1>()?) != change => {}
                        Key::Int(int) => ints.push(int),
                        Key::Bytes(_) => journal.push(key)?,
                    }
                    if journal.is_full() {
                        pieces.push(journal.drain_texts(&volume, 1)?);
                    }
                    if ints.len() < NOTED_INTS { Ok(()) } else { note_ints(&mut ints) }
                })?;
            }
            note_ints(&mut ints)?;
            pieces.push(journal.drain_texts(&volume, 1)?);
            Ok(pieces)
        };
        let journal = || Journal::new(sides, room);
        let pieces = in_parallel_with(threads, 0..stretches, journal, write_stretch)?;

        // No two stretches overlap, so a piece of each make one tree as they lie.
        for layer in 0..pieces.iter().map(Vec::len).fold(0, usize::max) {
            let segments = pieces.iter().filter_map(|own| own.get(layer)).flatten();
            writer.note_texts(segments.copied().collect())?;
        }
        Ok(())
    }
}
