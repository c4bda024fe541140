//! Times sets many times larger than `--memory 64M`, each beside the same work with room to spare.

use std::fs;

use anyhow::{Result, ensure};
use seenit_bench::Kind;
use seenit_bench::measure::{median, show};

use crate::track::Track;

const KEYS: u64 = 20_000_000;
const FILTER: &str = "--approx 1e-6 --capacity 1e8";
/// The memory to warm, for a set and its temporary files.
const BYTES: u64 = 4 << 30;

#[derive(clap::Args)]
pub struct Capped {
    /// Run just the rows that have this in their name
    #[arg(long, default_value = "")]
    rows: String,
}

impl Capped {
    pub fn run(&self, track: &Track) -> Result<()> {
        let urls = track.input(Kind::Urls, KEYS, KEYS, 1)?;
        let half_new = track.input(Kind::Urls, KEYS, KEYS / 2, 1)?;
        let others = track.input(Kind::Urls, KEYS, KEYS, 2)?;
        let ids = track.input(Kind::Ids, KEYS / 2, KEYS / 2, 1)?;
        let exact = track.set_of(&urls)?;
        track.make_set("urls.bloom", &format!("{half_new} {FILTER}"))?;
        track.make_set("ids.roaring", &format!("{ids} --as roaring"))?;
        let mut rows = Vec::new();
        for (name, words, input) in [
            ("Exact, `filter`", format!("filter {exact}"), &urls),
            ("Exact, `filter`, absent keys", format!("filter {exact}"), &others),
            ("Exact, `dedup --set`", "dedup --set c".into(), &half_new),
            ("Bloom, `filter`", "filter urls.bloom".into(), &urls),
            ("Bloom, `dedup --set`", format!("dedup --set c {FILTER}"), &half_new),
        ] {
            rows.push((format!("{name}, a file"), format!("{words} {input}")));
            rows.push((format!("{name}, a pipe"), format!("{words} |{input}")));
        }
        rows.extend([
            ("Bloom, `union`".into(), "union urls.bloom urls.bloom -o c".into()),
            ("Roaring, `filter`".into(), format!("filter ids.roaring --as roaring {ids}")),
            ("`dedup --window`, a pipe".into(), format!("dedup --window 1d |{half_new}")),
        ]);
        println!("| Work | `--memory 64M` | Default | Ratio |\n| --- | --- | --- | ---: |");
        for (name, words) in rows.iter().filter(|(name, _)| name.contains(&self.rows)) {
            let time = |cap: &str| {
                let timed = track.time_with_counts(&format!("seenit {words}{cap}"), BYTES);
                let _ = fs::remove_file(track.path("c"));
                timed
            };
            let mut runs = [Vec::new(), Vec::new()];
            for _ in 0..track.rounds {
                let ((roomy, expected), (capped, counts)) = (time("")?, time(" --memory 64M")?);
                ensure!(
                    counts == expected,
                    "{name}: {counts} under the cap, and {expected} without"
                );
                runs[0].push(capped);
                runs[1].push(roomy);
            }
            let [capped, roomy] = runs.map(median);
            let ratio = capped.seconds / roomy.seconds;
            println!("| {name} | {} | {} | {ratio:.1} |", show(capped), show(roomy));
        }
        Ok(())
    }
}
