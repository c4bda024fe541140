//! Fills filters to their capacity, and counts their false positives.

use std::time::Duration;
use std::{fs, io};

use seenit::{Bloom, Cuckoo};

use crate::keys::{BATCH, batches};
use crate::membership::{Adding, Batched};
use crate::race::{Call, Racer};
use crate::{Case, Options, plot};

pub struct Sample {
    pub structure: &'static str,
    pub case: Case,
    pub wrong: u64,
    pub probes: u64,
    bytes: usize,
}

fn sample(structure: &'static str, mut racer: impl Racer, case: Case) -> Sample {
    let (answers, spent) = (&mut [false; BATCH], &mut Duration::default());
    let mut count_true = |range, inserting| {
        let counts = batches(range, BATCH).map(|batch| {
            let answers = &mut answers[..(batch.end - batch.start) as usize];
            case.family.with_keys(batch, Call { racer: &mut racer, inserting, answers, spent });
            answers.iter().filter(|&&answer| answer).count() as u64
        });
        counts.sum::<u64>()
    };
    count_true(0..case.keys, true);
    assert_eq!(count_true(0..case.keys, false), case.keys, "a false negative");
    // 10,000 false positives are expected, or as few as 30 where that would take too long.
    let probes = (1e4 / case.rate).min(2e7).max(30.0 / case.rate) as u64;
    let wrong = count_true(case.keys..case.keys + probes, false);
    Sample { structure, case, wrong, probes, bytes: racer.bytes() }
}

type Measure = fn(&'static str, Case) -> Sample;

/// Returns whether every rate held, to within four standard deviations of sampling error.
pub fn run(options: &Options) -> io::Result<bool> {
    let structures: [(&str, Measure); 3] = [
        ("fixed Bloom", |name, case| {
            sample(name, Batched(Bloom::new(case.keys, case.rate).unwrap()), case)
        }),
        ("growing Bloom", |name, case| {
            sample(name, Batched(Bloom::growing(case.rate).unwrap()), case)
        }),
        ("cuckoo", |name, case| {
            sample(name, Adding(Cuckoo::new(case.keys, case.rate).unwrap()), case)
        }),
    ];
    println!(
        "{:<15}{:>6}  {:<22}{:>7}{:>10}{:>8}{:>10}{:>9}",
        "", "keys", "", "asked", "measured", "count", "bits/key", "classic"
    );
    let (mut samples, mut all_held) = (Vec::new(), true);
    for (name, measure) in structures.into_iter().filter(|(name, _)| !options.leaves_out(name)) {
        for case @ Case { keys, rate, family } in options.cases() {
            let sample @ Sample { wrong, probes, bytes, .. } = measure(name, case);
            let (allowed, measured) = (rate * probes as f64, wrong as f64 / probes as f64);
            let held = wrong as f64 <= allowed + 4.0 * allowed.sqrt();
            let bits = bytes as f64 * 8.0 / keys as f64;
            let of_classic = bits / (-rate.ln() / 2f64.ln().powi(2));
            let (family, flag) = (family.name(), if held { "" } else { "  OVER" });
            println!(
                "{name:<15}{keys:>6e}  {family:<22}{rate:>7e}{measured:>10.2e}{wrong:>8}{bits:>10.2}{of_classic:>8.3}x{flag}"
            );
            all_held &= held;
            samples.push(sample);
        }
    }
    options.plot.as_ref().map_or(Ok(()), |path| fs::write(path, plot::draw(&samples)))?;
    Ok(all_held)
}
