//! Top-k on Zipf streams, against heavykeeper's three variants with sketches as large as ours.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::hash::Hash;
use std::time::Instant;

use seenit::{AsKey, TopK, TopKSpec};

use crate::Options;
use crate::keys::{BATCH, Family, scramble};
use crate::race::{median, verdict};

const STREAM: u64 = 4_000_000;
const DISTINCT: usize = 1_000_000;

/// Ranks from 0, where rank `r` is as frequent as `(r + 1)^-exponent`.
fn zipf(exponent: f64) -> Vec<usize> {
    let weights = (1..=DISTINCT).map(|rank| (rank as f64).powf(-exponent));
    let sums: Vec<f64> = weights
        .scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        })
        .collect();
    let draws = (1..=STREAM).map(|n| scramble(n) as f64 / u64::MAX as f64 * sums[DISTINCT - 1]);
    draws.map(|draw| sums.partition_point(|&sum| sum < draw)).collect()
}

/// Nanoseconds a key, the listed keys as text, and the bytes held.
type Outcome = (f64, Vec<String>, usize);

fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / STREAM as f64
}

fn ours<K: AsKey>(keys: &[K], k: usize, batched: bool) -> Outcome {
    let mut top = TopK::new(k as u32).unwrap();
    let time = timed(|| match batched {
        true => keys.chunks(BATCH).for_each(|keys| top.add_many(keys, |_, _| {}).unwrap()),
        false => keys.iter().for_each(|key| _ = top.add(key).unwrap()),
    });
    (time, top.list().iter().map(|(key, _)| key.to_string()).collect(), top.memory_bytes())
}

/// `K` is how the stream holds a key, and `Q` how heavykeeper takes it.
fn race<K, Q>(keys: &[K], k: usize, leaders: &[String], options: &Options)
where
    K: AsKey + Borrow<Q>,
    Q: Hash + Eq + ToOwned<Owned: Ord + Clone + Hash + ToString> + ?Sized,
{
    // Its cells have 16 bytes, and ours 8.
    let cells = TopKSpec::new(k as u32).cells as usize / 2;
    macro_rules! peer {
        ($variant:ident, $depth:expr) => {
            &|| {
                let mut top =
                    heavykeeper::$variant::<Q::Owned>::new(k, cells / $depth, $depth, 0.9);
                let time = timed(|| keys.iter().for_each(|key| top.add::<Q>(key.borrow(), 1)));
                (
                    time,
                    top.list().iter().map(|node| node.item.to_string()).collect(),
                    top.mem_bytes(|_| 0),
                )
            }
        };
    }
    let all: [(&str, &dyn Fn() -> Outcome); 5] = [
        ("seenit, batch", &|| ours(keys, k, true)),
        ("seenit, one by one", &|| ours(keys, k, false)),
        ("heavykeeper", peer!(TopK, 2)),
        ("heavykeeper, bucketed", peer!(BucketedTopK, 4)),
        ("heavykeeper, cuckoo", peer!(CuckooTopK, 4)),
    ];
    let contenders = Vec::from_iter(all.into_iter().filter(|(name, _)| !options.leaves_out(name)));
    let rounds: Vec<Vec<Outcome>> =
        (0..3).map(|_| contenders.iter().map(|(_, run)| run()).collect()).collect();

    println!("  {:<22}{:>8}{:>8}{:>8}", "", "add", "recall", "KiB");
    let mut first = None;
    for (at, (name, _)) in contenders.iter().enumerate() {
        let (time, (_, listed, bytes)) =
            (median(rounds.iter().map(|round| round[at].0)), &rounds[0][at]);
        let recall = listed.iter().filter(|key| leaders.contains(key)).count() as f64 / k as f64;
        print!("  {name:<22}{time:>8.2}{recall:>8.3}{:>8}", bytes / 1024);
        let (our_time, our_recall) = *first.get_or_insert((time, recall));
        if name.starts_with("heavykeeper") {
            let ratio = time / our_time;
            print!(
                "  {ratio:.2}x; 2x with no less recall {}",
                verdict(ratio >= 2.0 && our_recall >= recall)
            );
        }
        println!();
    }
}

pub fn run(options: &Options) {
    for (exponent, k) in [(0.8, 1000), (1.0, 100), (1.3, 100)] {
        let stream = zipf(exponent);
        let mut counts: Vec<(usize, u64)> = (0..DISTINCT).map(|rank| (rank, 0)).collect();
        stream.iter().for_each(|&rank| counts[rank].1 += 1);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        // A key that ties with the last of the true leaders is as good as one of them.
        let leaders = counts.iter().take_while(|(_, count)| *count >= counts[k - 1].1);
        for &family in &options.families {
            println!("\nTop {k} of {STREAM:e} {}, Zipf exponent {exponent}", family.name());
            let number =
                |rank| if family == Family::Random { scramble(rank as u64) } else { rank as u64 };
            let text = |rank| {
                format!("{}{}", if family == Family::Users { "user:" } else { "" }, number(rank))
            };
            let leaders: Vec<String> = leaders.clone().map(|&(rank, _)| text(rank)).collect();
            if family == Family::Users {
                let lines: String = stream.iter().map(|&rank| text(rank) + "\n").collect();
                race::<&str, str>(&lines.lines().collect::<Vec<_>>(), k, &leaders, options);
            } else {
                let keys: Vec<u64> = stream.iter().map(|&rank| number(rank)).collect();
                race::<u64, u64>(&keys, k, &leaders, options);
            }
        }
    }
}
