//! Many keys at a time: the integers go one way, the rest another, and the verdicts meet again.

use super::{Hand, KeySet, Splitter};
use crate::exact::granted;
use crate::{AsKey, KeyRows, Stopped};

/// Keys are dealt this many at a time, so that a hand stays in cache.
const BLOCK: usize = 4096;
/// Fewer keys than this don't pay for being dealt.
const FEW: usize = 4;

impl KeySet {
    /// Adds the keys in order, and sets `new[i]` to whether `keys[i]` was new.
    /// On a large set this is several times faster than a loop over [`insert`](Self::insert).
    ///
    /// # Panics
    ///
    /// If the slices differ in length, or the set's memory has no room.
    pub fn insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) {
        granted(self.try_insert_many(keys, new));
    }

    /// Adds the keys in order, and sets `new[i]` to whether `keys[i]` was new.
    ///
    /// # Errors
    ///
    /// Stops at the first key that the set's memory has no room for.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn try_insert_many<K: AsKey>(
        &mut self,
        keys: &[K],
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        assert_eq!(keys.len(), new.len(), "one verdict for each key");
        if keys.len() < FEW {
            for (done, (key, new)) in keys.iter().zip(new).enumerate() {
                *new = self.try_insert(key).map_err(|cause| Stopped { done, cause })?;
            }
            return Ok(());
        }
        let (splitter, mut hands) = (self.splitter(), Vec::new());
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            splitter.deal(keys, &mut hands);
            self.try_insert_hand(&hands[0], keys, new).map_err(|stop| stop.after(block * BLOCK))?;
        }
        Ok(())
    }

    /// Sets `found[i]` to whether the set holds `keys[i]`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn contains_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        assert_eq!(keys.len(), found.len(), "one verdict for each key");
        if keys.len() < FEW {
            return keys.iter().zip(found).for_each(|(key, found)| *found = self.contains(key));
        }
        let (splitter, mut hands) = (self.splitter(), Vec::new());
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            splitter.deal(keys, &mut hands);
            self.contains_hand(&hands[0], keys, found);
        }
    }

    /// Removes the keys in order, and sets `removed[i]` to whether `keys[i]` was there.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn remove_many<K: AsKey>(&mut self, keys: &[K], removed: &mut [bool]) {
        assert_eq!(keys.len(), removed.len(), "one verdict for each key");
        if keys.len() < FEW {
            return keys.iter().zip(removed).for_each(|(key, removed)| *removed = self.remove(key));
        }
        let (splitter, mut hands) = (self.splitter(), Vec::new());
        for (keys, removed) in keys.chunks(BLOCK).zip(removed.chunks_mut(BLOCK)) {
            splitter.deal(keys, &mut hands);
            let mut verdicts = vec![false; hands[0].ints.len()];
            self.ints.remove_many(&hands[0].ints, &mut verdicts);
            scatter(&verdicts, &hands[0].int_rows, removed);
            self.texts.remove_picks((&hands[0].texts, keys), removed);
        }
    }

    /// Adds one hand of the batch `keys`, and sets that hand's rows of `new`.
    ///
    /// # Errors
    ///
    /// Stops at the first key that the set's memory has no room for, and gives its row.
    ///
    /// # Panics
    ///
    /// If this set is not from [`Splitter::new_part`] of the splitter that dealt the hand.
    #[doc(hidden)]
    pub fn try_insert_hand<K: KeyRows + ?Sized>(
        &mut self,
        hand: &Hand,
        keys: &K,
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        assert_eq!(hand.seed, self.seed, "the hand was dealt for another set");
        let mut verdicts = vec![false; hand.ints.len()];
        let ints = self.ints.try_insert_many(&hand.ints, &mut verdicts);
        let ints_done = ints.as_ref().map_or_else(|stop| stop.done, |()| hand.ints.len());
        scatter(&verdicts[..ints_done], &hand.int_rows, new);
        let end = hand.int_rows.get(ints_done).map_or(keys.rows(), |&row| row as usize);

        let texts = &hand.texts[..hand.texts.partition_point(|pick| (pick.row as usize) < end)];
        if let Err(stop) = self.texts.insert_picks((texts, keys), new) {
            // The integers ran ahead. Those after the refused key must not count.
            for (&int, &row) in hand.ints.iter().zip(&hand.int_rows[..ints_done]) {
                if row as usize > stop.done && new[row as usize] {
                    self.ints.remove(int);
                }
            }
            return Err(stop);
        }
        ints.map_err(|stop| Stopped { done: end, ..stop })
    }

    /// Looks up one hand of the batch `keys`, and sets that hand's rows of `found`.
    ///
    /// # Panics
    ///
    /// If this set is not from [`Splitter::new_part`] of the splitter that dealt the hand.
    #[doc(hidden)]
    pub fn contains_hand<K: KeyRows + ?Sized>(&self, hand: &Hand, keys: &K, found: &mut [bool]) {
        assert_eq!(hand.seed, self.seed, "the hand was dealt for another set");
        let mut verdicts = vec![false; hand.ints.len()];
        self.ints.contains_many(&hand.ints, &mut verdicts);
        scatter(&verdicts, &hand.int_rows, found);
        self.texts.contains_picks((&hand.texts, keys), found);
    }

    fn splitter(&self) -> Splitter {
        Splitter::whole(self.seed, self.texts.hasher)
    }
}

fn scatter(verdicts: &[bool], rows: &[u32], out: &mut [bool]) {
    for (&verdict, &row) in verdicts.iter().zip(rows) {
        out[row as usize] = verdict;
    }
}
