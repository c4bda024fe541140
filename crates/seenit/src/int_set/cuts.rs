//! Decides, from a sample of its keys, where to cut a table's range into smaller ones.

use super::leaf::ALIGN;

/// A stretch is worth a range of its own from one key in this many numbers. That is well inside
/// where a bitmap wins (one in 100), so that sampling noise seldom cuts in vain.
const DENSE: u64 = 16;
/// Density is judged over this many gaps between sampled keys.
const GAPS: usize = 8;
/// A large table is cut into this many, so that each key is moved to a new range only rarely.
const PIECES: usize = 16;
/// Where keys come in order, the next bitmap is laid out this many numbers ahead for each key seen.
const LEAD: u64 = 48;
/// The most keys that a table is laid out for before they come.
const FRONT: usize = 1 << 16;

/// A dense range becomes bitmaps of about this many numbers, 128 KiB. Larger ones wouldn't fit
/// the gaps that outgrown tables leave in memory.
const BITMAP_SPAN: u64 = 1 << 20;

/// The cuts that divide a dense range into equal bitmaps.
pub(super) fn evenly(first: u64, last: u64) -> Vec<u64> {
    let (lines, pieces) = ((last - first) / ALIGN + 1, (last - first) / BITMAP_SPAN);
    (1..pieces).map(|piece| first + lines * piece / pieces * ALIGN).collect()
}

/// What is known of a table that is about to grow.
pub(super) struct Survey<'a> {
    pub(super) first: u64,
    pub(super) last: u64,
    /// Some of its keys, picked at random and sorted.
    pub(super) sample: &'a [u64],
    /// How many keys each sampled one stands for.
    pub(super) weight: u64,
    pub(super) too_large: bool,
    pub(super) below: Neighbour,
    pub(super) above: Neighbour,
}

/// The range next to a surveyed one.
#[derive(Clone, Copy, Default)]
pub(super) struct Neighbour {
    pub(super) is_bitmap: bool,
    pub(super) keys: usize,
}

/// How to cut a range up.
#[derive(Default)]
pub(super) struct Plan {
    /// The first key of each new range after the first, rising. Empty to leave the range whole.
    pub(super) cuts: Vec<u64>,
    /// A range that is laid out for keys yet to come, and how many.
    pub(super) front: Option<(usize, usize)>,
}

impl From<Vec<u64>> for Plan {
    fn from(cuts: Vec<u64>) -> Self {
        Self { cuts, front: None }
    }
}

impl Survey<'_> {
    pub(super) fn plan(&self) -> Plan {
        let cuts = self.cuts();
        if cuts.is_empty() { self.ahead_of_stream().unwrap_or_default() } else { cuts.into() }
    }

    /// Sparse keys that come in order, as time stamps do, crowd one end of a wide range. They get
    /// a table for those to come, which spares them all growing and cutting. It is at most twice
    /// as large as the one before it, so little is wasted if they stop.
    fn ahead_of_stream(&self) -> Option<Plan> {
        let (low, high) = (self.sample[0], self.sample[self.sample.len() - 1]);
        let is_rising = low - self.first < self.last - high;
        let (behind, covered) = match is_rising {
            true => (self.below, high - self.first),
            false => (self.above, self.last - low),
        };
        let (held, keys) = (self.weight * self.sample.len() as u64, behind.keys.min(FRONT / 2) * 2);
        let span = covered.checked_mul(keys as u64 / held)? / ALIGN * ALIGN;
        let reaches_the_end = high - low >= covered / 2;
        let is_stream = reaches_the_end
            && (covered.saturating_mul(2)..(self.last - self.first) / 2).contains(&span);
        is_stream.then(|| match is_rising {
            true => Plan { cuts: vec![self.first + span], front: Some((0, keys)) },
            false => Plan { cuts: vec![self.last - span + 1], front: Some((1, keys)) },
        })
    }

    fn cuts(&self) -> Vec<u64> {
        let mut cuts = Vec::new();
        for run in self.dense_runs() {
            let (mut low, mut high) = bounds(run);
            // A run that carries on from a bitmap is the front of a rising or falling stream.
            let lead = LEAD * self.weight * run.len() as u64;
            let (from_below, from_above) = (low <= self.first, high >= self.last);
            if from_below && self.below.is_bitmap {
                high = high.max(low.saturating_add(lead));
            }
            if from_above && self.above.is_bitmap {
                low = low.min(high.saturating_sub(lead));
            }
            cuts.extend([low, high.saturating_add(ALIGN)]);
        }
        if self.too_large {
            let step = self.sample.len() / PIECES;
            cuts.extend((1..PIECES).map(|piece| self.sample[piece * step]));
            // Empty ends would only widen the slots.
            let (low, high) = bounds(self.sample);
            let far = (high - low) / PIECES as u64;
            cuts.extend((low.saturating_sub(self.first) > far).then_some(low));
            cuts.extend(
                (self.last.saturating_sub(high) > far).then_some(high.saturating_add(ALIGN)),
            );
        }
        cuts.iter_mut().for_each(|cut| *cut -= *cut % ALIGN);
        cuts.retain(|&cut| self.first < cut && cut <= self.last);
        cuts.sort_unstable();
        cuts.dedup();
        cuts
    }

    /// The longest stretches of the sample in which every window is dense.
    fn dense_runs(&self) -> Vec<&[u64]> {
        let widest = DENSE * self.weight * GAPS as u64;
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for (start, window) in self.sample.windows(GAPS + 1).enumerate() {
            if window[GAPS] - window[0] <= widest {
                match runs.last_mut() {
                    Some((_, end)) if start <= *end => *end = start + GAPS,
                    _ => runs.push((start, start + GAPS)),
                }
            }
        }
        runs.into_iter().map(|(start, end)| &self.sample[start..=end]).collect()
    }
}

/// The likely extent of the keys that `sample` was drawn from: four mean gaps past each end
/// leave a key outside one time in e^4.
fn bounds(sample: &[u64]) -> (u64, u64) {
    let (low, high) = (sample[0], sample[sample.len() - 1]);
    let margin = (high - low) / sample.len() as u64 * 4;
    (low.saturating_sub(margin), high.saturating_add(margin))
}
