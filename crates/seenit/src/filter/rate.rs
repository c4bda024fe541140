//! Sums over false-positive rates.

/// The rate of independent filters that are all asked: 1 − ∏(1 − rate).
pub fn union_rate(rates: impl IntoIterator<Item = f64>) -> f64 {
    // The product itself would round away rates under 1e-16.
    rates.into_iter().fold(0.0, |either, rate| either + rate - either * rate)
}

/// The chance that a new key shares its 64-bit hash with one of `keys` others, and so looks the
/// same to every probe: 5e-11 for a billion keys.
pub fn collision_rate(keys: u64) -> f64 {
    keys as f64 / u64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_unite_as_independent_chances() {
        assert_eq!(union_rate([]), 0.0);
        assert_eq!(union_rate([0.5, 0.5]), 0.75);
        assert_eq!(union_rate([1e-20, 1e-20]), 2e-20);
    }
}
