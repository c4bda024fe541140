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
    pub(super) bitmap_below: bool,
    pub(super) bitmap_above: bool,
}

impl Survey<'_> {
    /// The first key of each new range after the first, rising. Empty to leave the range whole.
    pub(super) fn cuts(&self) -> Vec<u64> {
        let mut cuts = Vec::new();
        for run in self.dense_runs() {
            let (mut low, mut high) = bounds(run);
            // A run that carries on from a bitmap is the front of a rising or falling stream.
            let lead = LEAD * self.weight * run.len() as u64;
            let (from_below, from_above) = (low <= self.first, high >= self.last);
            if from_below && self.bitmap_below {
                high = high.max(low.saturating_add(lead));
            }
            if from_above && self.bitmap_above {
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
