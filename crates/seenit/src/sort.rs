//! A radix sort in two steps: into buckets that fit in cache, and then within each.

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;
/// Fewer values than this don't pay for the counting.
const FEW: usize = 400;

type Counts = [u32; DIGITS];

/// The least value, and how many bits the distance to the greatest has.
#[inline(always)]
fn spread(values: &[u64]) -> (u64, u32) {
    let (least, most) = values
        .iter()
        .fold((u64::MAX, 0), |(least, most), &value| (least.min(value), most.max(value)));
    (least, u64::BITS - most.saturating_sub(least).leading_zeros())
}

/// Copies the values in the order of a digit, keeping the order of equals. Gives each digit's end.
#[inline(always)]
fn distribute(from: &[u64], to: &mut [u64], digit: impl Fn(u64) -> u64) -> Counts {
    let mut next = [0; DIGITS];
    from.iter().for_each(|&value| next[digit(value) as usize % DIGITS] += 1);
    let mut before = 0;
    next.iter_mut().for_each(|count| before += std::mem::replace(count, before));
    for &value in from {
        let slot = &mut next[digit(value) as usize % DIGITS];
        to[*slot as usize] = value;
        *slot += 1;
    }
    next
}

/// Copies under 2^32 values into rising buckets, and gives where each ends. Values that differ
/// only in their lowest `kept_bits` share a bucket.
#[inline(always)]
pub fn partition(from: &[u64], to: &mut [u64], kept_bits: u32) -> Vec<usize> {
    let (least, bits) = spread(from);
    // Rounding the least value down can add a bit to the distance.
    let shift = (bits + 1).saturating_sub(DIGIT_BITS).max(kept_bits);
    let mut ends = distribute(from, to, |value| (value >> shift) - (least >> shift)).to_vec();
    ends.dedup();
    ends.into_iter().map(|end| end as usize).collect()
}

/// Sorts under 2^32 values. `spare` is as long as `values`.
pub fn sort(values: &mut [u64], spare: &mut [u64]) {
    if values.len() < FEW {
        return values.sort_unstable();
    }
    let (least, bits) = spread(values);
    let shift = bits.saturating_sub(2 * DIGIT_BITS);
    let top = |value: u64| (value - least) >> shift;
    distribute(values, spare, top);
    distribute(spare, values, |value| top(value) >> DIGIT_BITS);
    if shift > 0 {
        for tied in values.chunk_by_mut(|&a, &b| top(a) == top(b)).filter(|tied| tied.len() > 1) {
            sort(tied, &mut spare[..tied.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn any_spread_of_values_comes_out_in_order() {
        let mut random = SmallRng::seed_from_u64(1);
        for (len, bits) in [(0, 1), (1, 64), (5000, 3), (5000, 64), (300_000, 27), (300_000, 64)] {
            let skewed = |_| random.random::<u64>() >> random.random_range(64 - bits..64);
            let mut values: Vec<u64> = (0..len).map(skewed).collect();
            let (mut sorted, mut start) = (vec![0; len], 0);
            for end in partition(&values, &mut sorted, 16) {
                sort(&mut sorted[start..end], &mut vec![0; end - start]);
                assert!(start == 0 || sorted[start - 1] >> 16 < sorted[start] >> 16);
                start = end;
            }
            values.sort_unstable();
            assert_eq!(sorted, values);
        }
    }
}
