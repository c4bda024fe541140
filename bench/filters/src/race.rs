//! Fills and queries each contender in turn, checks its answers, and prints the table.

use std::hash::Hash;
use std::hint::select_unpredictable;
use std::time::{Duration, Instant};

use seenit::AsKey;
use seenit_bench::warm_memory;

use crate::keys::{BATCH, Job, batches, scramble};
use crate::{Case, Options};

/// Enough to measure a rate of 1e-4 to within 10%.
const QUERIES: u64 = 4_000_000;

/// A filter in a race.
pub trait Racer {
    /// How many keys each call gets.
    const STRIDE: usize = BATCH;

    fn insert<K: AsKey + Hash + Sync>(&mut self, keys: &[K], new: &mut [bool]);
    fn query<K: AsKey + Hash + Sync>(&self, keys: &[K], found: &mut [bool]);
    fn bytes(&self) -> usize;
}

#[derive(Clone, Copy)]
pub struct Score {
    /// Nanoseconds a key, to insert and to query.
    times: [f64; 2],
    bits_a_key: f64,
    rate: f64,
}

pub struct Contender {
    name: &'static str,
    run: Box<dyn Fn(Case) -> Score>,
}

/// The contenders, and the ratios wanted: (ours, the peer, how many times faster).
pub struct Race {
    pub contenders: Vec<Contender>,
    pub targets: Vec<(&'static str, &'static str, f64)>,
}

/// `make` must touch the filter's memory, so that page faults aren't timed.
pub fn contender<R: Racer>(name: &'static str, make: impl Fn(Case) -> R + 'static) -> Contender {
    Contender { name, run: Box::new(move |case| score(make(case), case)) }
}

/// One timed call. Making the keys is not timed.
pub struct Call<'a, R> {
    pub racer: &'a mut R,
    pub inserting: bool,
    pub answers: &'a mut [bool],
    pub spent: &'a mut Duration,
}

impl<R: Racer> Job for Call<'_, R> {
    #[inline(never)]
    fn run<K: AsKey + Hash + Sync>(self, keys: &[K]) {
        let (answers, start) = (&mut self.answers[..keys.len()], Instant::now());
        if self.inserting {
            self.racer.insert(keys, answers)
        } else {
            self.racer.query(keys, answers)
        }
        *self.spent += start.elapsed();
    }
}

fn score<R: Racer>(mut racer: R, Case { keys, family, .. }: Case) -> Score {
    let (racer, answers) = (&mut racer, &mut vec![false; R::STRIDE]);
    let (mut inserting, mut querying, mut new) = (Duration::ZERO, Duration::ZERO, 0);
    for batch in batches(0..keys, R::STRIDE) {
        family.with_keys(
            batch.clone(),
            Call { racer, inserting: true, answers, spent: &mut inserting },
        );
        new += batch.zip(answers.iter()).filter(|&(_, &new)| new).count() as u64;
    }
    assert!(new >= keys / 10 * 9, "too many new keys were called seen");

    // Half of the queries, in no pattern, are for keys that were added.
    let member = |n| ((u128::from(scramble(n)) * u128::from(keys)) >> 64) as u64;
    let query = |n| select_unpredictable(scramble(n).is_multiple_of(2), member(n), keys + n);
    let (mut absent, mut wrong) = (0u64, 0);
    for batch in batches(0..QUERIES, R::STRIDE) {
        let numbers: Vec<u64> = batch.map(query).collect();
        let call = Call { racer, inserting: false, answers, spent: &mut querying };
        family.with_keys(numbers.iter().copied(), call);
        let mut lost = false;
        for (&number, &found) in numbers.iter().zip(answers.iter()) {
            lost |= (number < keys) & !found;
            absent += u64::from(number >= keys);
            wrong += u64::from((number >= keys) & found);
        }
        assert!(!lost, "a false negative");
    }
    Score {
        times: [
            inserting.as_nanos() as f64 / keys as f64,
            querying.as_nanos() as f64 / QUERIES as f64,
        ],
        bits_a_key: racer.bytes() as f64 * 8.0 / keys as f64,
        rate: wrong as f64 / absent as f64,
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

pub fn run(title: &str, options: &Options, race: impl Fn(Case) -> Race) {
    for case in options.cases() {
        let Race { mut contenders, targets } = race(case);
        contenders.retain(|contender| !options.leaves_out(contender.name));
        // A large filter's one filling is already an average over seconds.
        let rounds = if case.keys > 20_000_000 { 1 } else { 3 };
        let run = |contender: &Contender| {
            // A growing filter touches its memory while it is timed.
            warm_memory(5 * case.keys as usize).expect("the filters need nearly as much");
            (contender.run)(case)
        };
        let rounds: Vec<Vec<Score>> =
            (0..rounds).map(|_| contenders.iter().map(run).collect()).collect();
        let times =
            |at: usize| [0, 1].map(|step| median(rounds.iter().map(|round| round[at].times[step])));

        println!("\n{title}: {:e} {}, rate {:e}", case.keys, case.family.name(), case.rate);
        println!("  {:<22}{:>8}{:>8}{:>10}{:>10}", "", "insert", "query", "bits/key", "rate");
        for (at, Contender { name, .. }) in contenders.iter().enumerate() {
            let ([insert, query], Score { bits_a_key, rate, .. }) = (times(at), rounds[0][at]);
            println!("  {name:<22}{insert:>8.2}{query:>8.2}{bits_a_key:>10.2}{rate:>10.2e}");
        }
        let find = |name| contenders.iter().position(|contender| contender.name == name).map(times);
        for (ours, peer, target) in targets {
            if let (Some(our_times), Some(peer_times)) = (find(ours), find(peer)) {
                let [insert, query] = [0, 1].map(|step| peer_times[step] / our_times[step]);
                let verdict = verdict(insert.min(query) >= target);
                println!(
                    "  {ours} against {peer}: {insert:.2}x and {query:.2}x; {target}x {verdict}"
                );
            }
        }
    }
}
