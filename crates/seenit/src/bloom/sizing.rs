//! How large a Bloom layer must be.
//!
//! The maths uses `libm`, so that the same arguments give the same shape on every machine.

use std::cell::Cell;
use std::f64::consts::LN_2;
use std::sync::OnceLock;

use libm::{exp, log, log1p, sqrt};

use super::probe::{BLOCK_BITS, LANES};
use crate::filter::hash::{mix, reduce};
use crate::{Error, FilterSpec, Result, collision_rate};

/// The most blocks that a key touches. Eight reach below any rate that a 64-bit hash allows.
pub(super) const MAX_PROBES: usize = 8;

/// A layer's layout: `probes` segments of `segment` blocks. A key sets `bits` bits in one block of
/// each segment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub(super) probes: u32,
    pub(super) bits: u32,
    pub(super) segment: u64,
}

impl Shape {
    /// The shape of layer `index`, which holds `capacity` keys and follows `earlier` ones.
    pub(super) fn of_layer(
        spec: &FilterSpec,
        index: usize,
        capacity: u64,
        earlier: u64,
    ) -> Result<Self> {
        // A growing filter pays for equal hashes from the rate that its layers leave.
        let keys = earlier.saturating_add(capacity);
        let collisions = collision_rate(keys);
        let (spare, rate) = match spec.grows() {
            true => (spec.rate_left(index + 1), spec.layer_rate(index)),
            false => (spec.rate / 2.0, spec.rate - collisions),
        };
        if collisions > spare {
            return Err(Error::RateTooLow { rate: spec.rate, keys });
        }
        Ok(Self::remembered(capacity, rate))
    }

    /// [`new`](Self::new), whose search takes longer than all the rest of making a small filter.
    fn remembered(capacity: u64, rate: f64) -> Self {
        const SLOTS: usize = 32;
        type Slot = Cell<Option<((u64, f64), Shape)>>;
        thread_local!(static RECENT: [Slot; SLOTS] = const { [const { Cell::new(None) }; SLOTS] });
        RECENT.with(|recent| {
            let slot = &recent[reduce(mix(capacity ^ rate.to_bits()), SLOTS)];
            let known = slot.get().filter(|&(asked, _)| asked == (capacity, rate));
            let shape = known.map_or_else(|| Self::new(capacity, rate), |(_, shape)| shape);
            slot.set(Some(((capacity, rate), shape)));
            shape
        })
    }

    /// The fewest probes that come within 10% of a classic Bloom filter's size.
    fn new(capacity: u64, rate: f64) -> Self {
        // Blocks fill unevenly, which costs more the lower the rate: one block does for 1e-3.
        let fewest = ((-log(rate) / log(1000.0) - 1e-3).ceil() as u32).clamp(1, MAX_PROBES as u32);
        let shape = Self::with_probes(capacity, rate, fewest);
        let classic_bits = capacity as f64 * -log(rate) / (LN_2 * LN_2);
        if shape.bytes() as f64 * 8.0 <= classic_bits * 1.1 || fewest == MAX_PROBES as u32 {
            return shape;
        }
        let wider = Self::with_probes(capacity, rate, fewest + 1);
        if wider.blocks() < shape.blocks() { wider } else { shape }
    }

    fn with_probes(capacity: u64, rate: f64, probes: u32) -> Self {
        let classic_bits = (-log(rate) / LN_2 / f64::from(probes)) as u32;
        let choices = (classic_bits..=classic_bits + 1).map(|bits| bits.clamp(1, LANES as u32));
        let shapes = choices.map(|bits| {
            let fits = |segment| Self { probes, bits, segment }.holds(capacity, rate);
            // With a block for each key, one probe's rate is under 1e-8 for 8 bits.
            let (mut too_few, mut enough) = (0, capacity);
            while enough - too_few > 1 {
                let middle = too_few + (enough - too_few) / 2;
                *(if fits(middle) { &mut enough } else { &mut too_few }) = middle;
            }
            Self { probes, bits, segment: enough }
        });
        shapes.min_by_key(|shape| shape.segment).expect("there are two choices")
    }

    /// Whether a full layer of this shape keeps the rate, for all but unlucky sets of keys.
    fn holds(&self, capacity: u64, rate: f64) -> bool {
        // A new key that tests present isn't counted, so a full layer has seen more keys than its
        // capacity. While it fills, its rate averages at most about r / (1 + ln(1/r)).
        // Near a rate of 1, the exact factor for one bit a key is the tighter bound.
        let uncounted = (1.0 / (1.0 - rate / (1.0 - log(rate)))).min(-log1p(-rate) / rate);
        let keys = capacity as f64 * uncounted;
        // The rate of one filter strays from the mean: the standard deviation of its logarithm
        // measures about 0.1 ln(1/r) / sqrt(blocks). Leave room for three.
        let margin = 1.0 + 0.3 / sqrt(self.blocks() as f64);
        let block_rate = block_rate(self.bits, keys / self.segment as f64);
        block_rate <= exp(log(rate) * margin / f64::from(self.probes))
    }

    pub(super) fn blocks(&self) -> u64 {
        self.segment.saturating_mul(self.probes.into())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.blocks().saturating_mul(BLOCK_BITS / 8)
    }
}

/// The chance that a pattern is all set in a block whose keys are Poisson with mean `load`.
///
/// By inclusion and exclusion over the subsets T of the pattern's bits, this is the sum of
/// (-1)^|T| exp(-load · hit(T)), where hit(T) is the chance that one key sets some bit of T.
fn block_rate(bits: u32, load: f64) -> f64 {
    static TERMS: [OnceLock<Vec<(f64, f64)>>; LANES] = [const { OnceLock::new() }; LANES];
    let terms = TERMS[bits as usize - 1].get_or_init(|| {
        let lanes = u8::MAX >> (LANES as u32 - bits);
        let mut terms: Vec<(f64, f64)> = Vec::new();
        for subset in 0..=lanes {
            let shared =
                (0..LANES as u32).map(|first| (subset & lanes.rotate_left(first)).count_ones());
            // These sums are exact, so equal terms compare equal and merge.
            let missed: f64 = shared.map(|n| 63u64.pow(n) as f64 / 64u64.pow(n) as f64).sum();
            let hit = 1.0 - missed / LANES as f64;
            let sign = if subset.count_ones() % 2 == 0 { 1.0 } else { -1.0 };
            match terms.iter_mut().find(|term| term.1 == hit) {
                Some(term) => term.0 += sign,
                None => terms.push((sign, hit)),
            }
        }
        terms
    });
    terms.iter().map(|(weight, hit)| weight * exp(-load * hit)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same rate by another road: lane by lane, summed over the number of keys in the block.
    #[test]
    fn the_closed_form_equals_the_poisson_sum() {
        for load in [5.0, 20.0, 50.0, 100.0] {
            let (mut chance, mut sum) = (exp(-load), 0.0);
            for keys in 0..400 {
                sum += chance * (1.0 - (63.0f64 / 64.0).powi(keys)).powi(8);
                chance *= load / f64::from(keys + 1);
            }
            assert!((block_rate(8, load) / sum - 1.0).abs() < 1e-5, "load {load}");
        }
    }

    #[test]
    fn by_formula_every_shape_keeps_its_rate_within_a_tenth_of_the_classic_size() {
        for capacity in [1, 10, 100, 1000, 10_000, 30_000, 1_000_000, 1_000_000_000] {
            for step in 40..=360 {
                let rate = 10f64.powf(-f64::from(step) / 40.0);
                let shape =
                    Shape::of_layer(&FilterSpec::fixed(capacity, rate), 0, capacity, 0).unwrap();
                let load = capacity as f64 / shape.segment as f64;
                let expected = block_rate(shape.bits, load).powi(shape.probes as i32);
                assert!(expected + capacity as f64 / 2f64.powi(64) <= rate, "{capacity} at {rate}");
                let ratio =
                    shape.bytes() as f64 * 8.0 / (capacity as f64 * -rate.ln() / (LN_2 * LN_2));
                assert!(
                    capacity < 10_000 || ratio <= 1.1,
                    "{capacity} at {rate}: {ratio} {shape:?}"
                );
            }
        }
    }
}
