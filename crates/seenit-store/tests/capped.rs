//! Holds `CappedSet` to a `HashSet`, under caps so small that piles overflow in their turn.

use std::collections::HashSet;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit::KeyBatch;
use seenit_store::{CappedSet, Error, Ledger, Limits, Scratch, Verdict};

/// The buffers of the piles, which a cap pays for first.
const PILE_BYTES: usize = 128 * 4096;

fn limits(set_bytes: usize, threads: usize) -> Limits {
    let scratch = Scratch::new(std::env::temp_dir(), 4096);
    let staging_bytes = PILE_BYTES + set_bytes;
    Limits { staging_bytes, settling_bytes: 2 * (PILE_BYTES + 8192), threads, scratch }
}

fn stage(set: &CappedSet, keys: &[String]) -> Result<Vec<Verdict>, Error> {
    set.stage_all(&KeyBatch::from_iter(keys))
}

#[test]
fn verdicts_match_the_model_under_any_cap() {
    for (seed, set_bytes, threads) in [(1, 0, 1), (2, 20_000, 2), (3, 300_000, 5), (4, 1 << 30, 16)]
    {
        let mut random = SmallRng::seed_from_u64(seed);
        let key = |n: u64| match n % 4 {
            0 => n.to_string(),
            1 => n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string(),
            2 => format!("0{n}"),
            _ => format!("{}{n}", "x".repeat(n as usize % 300)),
        };
        let keys: Vec<String> = (0..60_000).map(|_| key(random.random_range(0..40_000))).collect();

        let set = CappedSet::new(limits(set_bytes, threads));
        let verdicts: Vec<Verdict> =
            keys.chunks(997).flat_map(|keys| stage(&set, keys).unwrap()).collect();
        assert_eq!(verdicts.iter().any(|verdict| verdict.is_late()), set_bytes < 1 << 30);

        let (mut late, mut model) = (set.settle().unwrap(), HashSet::new());
        for (key, &verdict) in keys.iter().zip(&verdicts) {
            assert_eq!(late.redeem(verdict).unwrap(), model.insert(key).into());
        }
        let early = verdicts.iter().filter(|&&verdict| verdict == Verdict::NEW).count();
        assert_eq!(early as u64 + late.new_keys(), model.len() as u64);
    }
}

#[test]
fn a_key_larger_than_the_cap_is_an_error_and_not_a_loop() {
    let set = CappedSet::new(limits(0, 1));
    stage(&set, &["x".repeat(100_000)]).unwrap();
    assert!(matches!(set.settle(), Err(Error::Refused(_))));
}
