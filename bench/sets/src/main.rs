//! Races the exact sets against hashbrown and roaring.

mod fill;
mod survey;

use clap::{Parser, ValueEnum};
use seenit_bench::{Input, Kind, Layout};

/// Races the exact sets against hashbrown and roaring, and prints a Markdown table.
#[derive(Parser)]
struct Cli {
    /// The kinds of key
    #[arg(default_values = ["ids", "phones", "orders", "urls"])]
    kinds: Vec<Kind>,
    /// How many keys
    #[arg(long, default_value = "2e7", value_parser = seenit_bench::count)]
    keys: u64,
    /// Time every operation once beside hashbrown's, rather than race the inserts
    #[arg(long)]
    survey: bool,
    /// Leave out this peer
    #[arg(long, value_name = "PEER")]
    without: Vec<String>,
}

enum Keys<'a> {
    Integers(Vec<u64>),
    Texts(Vec<&'a [u8]>),
}

fn main() -> std::io::Result<()> {
    let Cli { kinds, keys: lines, survey, without } = Cli::parse();
    let distinct = lines - lines / fill::REPEAT_EVERY;
    println!("{}", if survey { survey::heading() } else { fill::HEADING.into() });
    for kind in kinds {
        let mut text = Vec::new();
        Input { kind, layout: Layout::Lines, lines, distinct, seed: 1 }.write(&mut text)?;
        let texts = text.split(|&byte| byte == b'\n').take(lines as usize);
        let keys = if kind.is_integer() {
            let number = |text| str::from_utf8(text).ok()?.parse().ok();
            Keys::Integers(texts.map(|text| number(text).expect("the keys are integers")).collect())
        } else {
            Keys::Texts(texts.collect())
        };
        let row = kind.to_possible_value().expect("every kind has a name");
        if survey {
            survey::run(row.get_name(), &keys, without.iter().any(|peer| peer == "hashbrown"));
        } else {
            fill::run(row.get_name(), &keys, distinct as usize, &without);
        }
    }
    Ok(())
}
