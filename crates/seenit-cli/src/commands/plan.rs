//! `seenit plan`.

use std::fmt::Write;

use anyhow::Result;
use clap::{Args, FromArgMatches};
use indicatif::HumanBytes;
use seenit::plan::{Choice, Structure, Workload};

use crate::flags::quantity;
use crate::flags::{self, ReadFlags};
use crate::pipeline::Pipeline;
use crate::sets::transient::FIRST_CAPACITY;
use crate::streams::output::Output;

#[derive(clap::Args)]
pub struct Plan {
    /// How many distinct keys there are
    #[arg(long, value_name = "N", value_parser = quantity::positive_count)]
    keys: u64,

    /// The keys are integers, spread from 0 up to this
    #[arg(long, value_name = "N", value_parser = quantity::count, conflicts_with = "key_bytes")]
    max_key: Option<u64>,

    /// The keys are text of this mean length
    #[arg(long, value_name = "SIZE", default_value = "64", value_parser = flags::size)]
    key_bytes: u64,

    /// The cap on the whole process, 64M or more [default: none]
    #[arg(long, value_name = "SIZE", value_parser = flags::memory_size)]
    memory: Option<u64>,

    /// The false-positive rate you accept [default: the lowest that fits --memory, or 1%]
    #[arg(long, value_name = "RATE", value_parser = quantity::rate)]
    approx: Option<f64>,
}

impl Plan {
    pub fn run(self) -> Result<()> {
        let room = self.memory.map(room_for_a_set).transpose()?;
        let workload = Workload {
            keys: self.keys,
            max_key: self.max_key,
            key_bytes: self.key_bytes,
            memory: room,
            rate: self.approx,
            first_capacity: FIRST_CAPACITY,
            growth: seenit::FilterSpec::FAST_START,
        };
        let plan = workload.plan()?;

        let mut text = String::new();
        let mut row = |[name, size, bits, error, fits]: [&str; 5]| {
            let fits = if room.is_some() { fits } else { "" };
            let line = format!("{name:<24}{size:>18}{bits:>12}{error:>17}  {fits}");
            writeln!(text, "{}", line.trim_end())
        };
        row(["Structure", "Size", "Bits a key", "False positives", "Fits"])?;
        for Choice { structure, bytes, rate, fits } in &plan.choices {
            let about = if matches!(structure, Structure::IntTable | Structure::TextSet) {
                "about "
            } else {
                ""
            };
            let size = format!("{about}{}", HumanBytes(*bytes));
            let bits = format!("{:.1}", *bytes as f64 * 8.0 / self.keys as f64);
            row([
                &structure.to_string(),
                &size,
                &bits,
                &quantity::show_rate(*rate),
                if *fits { "yes" } else { "no" },
            ])?;
        }
        text.push('\n');
        if let Some(room) = room {
            writeln!(
                text,
                "The buffers for reading lines leave {} for the structure.",
                HumanBytes(room)
            )?;
        }
        self.advise(plan.best(), &mut text)?;

        let mut output = Output::open(None)?;
        output.write(text.as_bytes())?;
        output.finish()
    }

    fn advise(&self, best: Option<&Choice>, text: &mut String) -> std::fmt::Result {
        let dedup = match self.memory {
            Some(bytes) => format!("seenit dedup --memory {}", size_flag(bytes)),
            None => "seenit dedup".into(),
        };
        let on_disk = format!("The exact set can go on through temporary files: {dedup}");
        let Some(Choice { structure, rate, .. }) = best else {
            return writeln!(text, "Nothing fits in memory. {on_disk}");
        };
        write!(text, "Use the {structure}: {dedup}")?;
        if *rate > 0.0 {
            write!(text, " --approx {}", quantity::show_rate(*rate))?;
        }
        if *structure == Structure::FixedBloom {
            write!(text, " --capacity {}", self.keys)?;
        }
        if *rate > 0.0 && self.approx.is_none() {
            write!(
                text,
                "\nThat drops up to {} of new keys. {on_disk}",
                quantity::show_rate(*rate)
            )?;
        }
        writeln!(text)
    }
}

/// What `dedup` leaves a set under this cap, when it reads lines. That memory comes in whole pages.
fn room_for_a_set(memory: u64) -> Result<u64> {
    let dedup = ReadFlags::augment_args(clap::Command::new("dedup"));
    let matches = dedup.try_get_matches_from(["dedup", "--memory", &memory.to_string()])?;
    let pipeline = Pipeline::new(&ReadFlags::from_arg_matches(&matches)?)?;
    Ok(pipeline.budget().set_bytes() as u64 / 4096 * 4096)
}

/// As `--memory` reads it, without rounding.
fn size_flag(bytes: u64) -> String {
    let unit = (bytes.trailing_zeros() / 10).min(4);
    format!("{}{}", bytes >> (10 * unit), ["", "K", "M", "G", "T"][unit as usize])
}
