//! The one interface between a stream of records and a set, wherever that set lives.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use seenit::{Hand, KeyBatch};

use crate::{Late, Result};

/// A set's answer about one key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Verdict(u8);

impl Verdict {
    /// The set had the key.
    pub const SEEN: Verdict = Verdict(0);
    /// The set didn't have the key.
    pub const NEW: Verdict = Verdict(1);

    /// Whether this is neither: a ticket that [`Late::redeem`] takes once the set has settled.
    #[inline(always)]
    pub fn is_late(self) -> bool {
        self.0 > 1
    }

    pub(crate) fn late(pile: usize) -> Verdict {
        Verdict(2 + pile as u8)
    }

    #[inline(always)]
    pub(crate) fn pile(self) -> Option<usize> {
        self.0.checked_sub(2).map(usize::from)
    }
}

/// Takes "was it new?".
impl From<bool> for Verdict {
    #[inline(always)]
    fn from(new: bool) -> Verdict {
        Verdict(new.into())
    }
}

/// Joins the verdicts of two lanes, of which at most one had the key.
impl std::ops::BitOrAssign for Verdict {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Verdict) {
        self.0 |= other.0;
    }
}

/// Whether more commits may follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// They may, so slow housekeeping waits.
    Interim,
    /// The run is over.
    Last,
}

/// A set that judges a stream of batches.
///
/// Each key belongs to one *lane*. A lane must be given the batches one at a time and in order,
/// but different lanes may run side by side, on different batches.
pub trait Ledger: Sync {
    /// The number of lanes.
    fn lanes(&self) -> usize {
        1
    }

    /// The longest key that it takes, in bytes.
    fn longest_key(&self) -> usize {
        usize::MAX
    }

    /// Hears, before any batch, that the records of new keys will be printed, and whether to a file,
    /// where a kill can't take them back. A set whose staged keys count at once for other workers
    /// starts a journal and returns `true`. It then wants commits as the run goes, and its
    /// [`confirm`](Self::confirm) may come late and with an empty batch.
    ///
    /// # Errors
    ///
    /// If the journal can't be kept.
    fn hold_claims(&self, _is_written_to_file: bool) -> Result<bool> {
        Ok(false)
    }

    /// How many times the usual size a batch should be, if memory allows.
    fn batch_scale(&self) -> usize {
        1
    }

    /// Sorts a batch's keys into lanes. Batches may be dealt at once and in any order.
    fn deal(&self, _batch: &KeyBatch, _hands: &mut Vec<Hand>) {}

    /// Judges one lane's keys. `verdicts` has a [`Verdict::SEEN`] for each row of the batch, and
    /// the rows of other lanes stay so.
    ///
    /// # Errors
    ///
    /// If the set can't take the keys. It must then be given no more.
    fn stage(
        &self,
        lane: usize,
        batch: &KeyBatch,
        hands: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()>;

    /// Deals a batch and stages each lane in turn, on this thread. Gives a verdict for each key.
    ///
    /// # Errors
    ///
    /// As for [`stage`](Self::stage).
    fn stage_all(&self, batch: &KeyBatch) -> Result<Vec<Verdict>> {
        let (mut hands, mut verdicts) = (Vec::new(), vec![Verdict::SEEN; batch.len()]);
        self.deal(batch, &mut hands);
        for lane in 0..self.lanes() {
            let mut own = vec![Verdict::SEEN; batch.len()];
            self.stage(lane, batch, &hands, &mut own)?;
            verdicts.iter_mut().zip(own).for_each(|(verdict, own)| *verdict |= own);
        }
        Ok(verdicts)
    }

    /// Hears how long the caller has just waited for input, at [`Pace::Rounds`](crate::Pace::Rounds).
    fn note_wait(&self, _waited: Duration) {}

    /// Hears that the next round may be settled with so much memory beyond the staging limit.
    #[doc(hidden)]
    fn lend_memory(&self, _bytes: usize) {}

    /// Works out the late verdicts, after the last batch. At
    /// [`Pace::Rounds`](crate::Pace::Rounds) that is the last of a round, and more may be staged
    /// after [`confirm_held`](Self::confirm_held).
    ///
    /// # Errors
    ///
    /// If the temporary files fail.
    fn settle(&self) -> Result<Late> {
        Ok(Late::default())
    }

    /// Hears that the output of the oldest staged batch has been written, or is held behind a
    /// late verdict. `verdicts` are those of all lanes. Only such keys are ever committed.
    ///
    /// # Errors
    ///
    /// If the set can't take the keys. It then commits nothing more.
    fn confirm(&self, _batch: &KeyBatch, _verdicts: &[Verdict]) -> Result<()> {
        Ok(())
    }

    /// Hears, once for each settling, that the held output has been written as far as its first `tickets` late
    /// verdicts reach. `u64::MAX` stands for all of it.
    ///
    /// # Errors
    ///
    /// As for [`confirm`](Self::confirm).
    fn confirm_held(&self, _tickets: u64) -> Result<()> {
        Ok(())
    }

    /// Makes the confirmed keys last, all or none. `false` means "not yet": the set
    /// [wants a pause](Self::wants_pause) first.
    ///
    /// # Errors
    ///
    /// If the keys may not have been saved.
    fn commit(&self, _when: Commit) -> Result<bool> {
        Ok(true)
    }

    /// Whether the set is waiting for a moment at which every staged batch is confirmed.
    /// The caller should then keep just one batch in flight.
    fn wants_pause(&self) -> bool {
        false
    }
}
