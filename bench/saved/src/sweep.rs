//! Times every command on every kind of set, one row for each input and kind.

use std::fs;

use anyhow::{Result, ensure};
use seenit_bench::Kind;

use crate::track::Track;

#[derive(clap::Args)]
pub struct Sweep {
    /// The numbers of lines. Inputs of 1 KB lines have a sixteenth as many
    #[arg(long, value_delimiter = ',', default_value = "1000,10000000")]
    lines: Vec<u64>,
    #[arg(long, value_delimiter = ',', default_value = "ids")]
    kinds: Vec<Kind>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "exact,window,fixed,growing,growing-window"
    )]
    sets: Vec<SetKind>,
    /// Make all the keys equal
    #[arg(long)]
    equal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SetKind {
    Exact,
    Window,
    Fixed,
    Growing,
    GrowingWindow,
}

impl SetKind {
    fn flags(self, keys: u64) -> String {
        match self {
            SetKind::Exact => String::new(),
            SetKind::Window => " --window 1d".into(),
            SetKind::Fixed => format!(" --approx 1% --capacity {}", keys + keys / 10),
            SetKind::Growing => " --approx 1%".into(),
            SetKind::GrowingWindow => " --approx 1% --window 1d".into(),
        }
    }

    fn is_exact(self) -> bool {
        matches!(self, SetKind::Exact | SetKind::Window)
    }
}

impl Sweep {
    pub fn run(&self, track: &Track) -> Result<()> {
        println!(
            "| Keys | Lines | Set | plain `dedup` | `add` | `has` | `info` | `list` | `filter` | \
             `union` | `intersect` | `diff` | `dedup --set` | `rebuild` | `remove` |"
        );
        println!("| --- | ---: | --- |{}", " ---: |".repeat(12));
        for (&kind, &lines) in
            self.kinds.iter().flat_map(|k| self.lines.iter().map(move |n| (k, n)))
        {
            let lines = if kind == Kind::Long && lines > 1000 { lines / 16 } else { lines };
            // All the keys, and half of them.
            let [all, half] = if self.equal { [1, 1] } else { [lines, lines / 2] };
            let inputs = [track.input(kind, lines, all, 1)?, track.input(kind, half, half, 1)?];
            let name =
                if self.equal { format!("{kind:?}, all equal") } else { format!("{kind:?}") };
            let distinct = track.output(&format!("seenit count {}", inputs[0]))?.trim().parse()?;
            for &set in &self.sets {
                let cells = row(track, &inputs, distinct, kind, set)?.join(" | ");
                println!("| {name} | {lines} | {set:?} | {cells} |");
            }
        }
        Ok(())
    }
}

/// Milliseconds for each command, or a dash where it doesn't apply. Each result's size is checked.
fn row(
    track: &Track,
    [all, half]: &[String; 2],
    distinct: u64,
    kind: Kind,
    set: SetKind,
) -> Result<Vec<String>> {
    let clear =
        || ["a", "b", "c"].into_iter().for_each(|name| _ = fs::remove_file(track.path(name)));
    let (flags, bytes) = (set.flags(distinct), track.path(all).metadata()?.len());
    // A text is in a table, in the journal that sorts it, and in the page cache.
    let is_text = set.is_exact() && !kind.is_integer();
    let (room, mut cells) = (3 * bytes + if is_text { 48 * distinct } else { 0 }, Vec::new());
    let mut time = |applies: bool, words: String| -> Result<()> {
        let room = if words.starts_with("has") || words.starts_with("info") { 0 } else { room };
        let usage = applies.then(|| track.time(&format!("seenit {words}"), room)).transpose()?;
        cells.push(usage.map_or("–".into(), |usage| match usage.seconds * 1e3 {
            millis @ ..10.0 => format!("{millis:.1}"),
            millis => format!("{millis:.0}"),
        }));
        Ok(())
    };
    let expect = |applies: bool, name: &str, keys: u64| {
        let least = if set.is_exact() { keys } else { keys - keys / 50 };
        let most = if set.is_exact() { keys } else { keys + keys / 50 };
        let found = if applies { track.keys_in(name)? } else { keys };
        ensure!((least..=most).contains(&found), "{name} has {found} keys, not {keys}");
        Ok(())
    };
    clear();
    time(true, format!("dedup {all}{flags}"))?;
    time(true, format!("add a {all}{flags}"))?;
    expect(true, "a", distinct)?;
    track.output(&format!("seenit add b {half}{flags}"))?;
    time(true, format!("has a {}", track.first_line(all)?))?;
    time(true, "info a".into())?;
    time(set.is_exact(), "list a".into())?;
    time(true, format!("filter b {all}"))?;

    // A skewed input's smaller twin has some keys of its own.
    let both: u64 = track.output(&format!("seenit count {all} {half}"))?.trim().parse()?;
    let shared = distinct + track.keys_in("b")? - both;
    let unites = set.is_exact() || set == SetKind::Fixed && both == distinct;
    for (applies, operation, keys) in [
        (unites, "union", both),
        (set.is_exact(), "intersect", shared),
        (set.is_exact(), "diff", distinct.saturating_sub(shared)),
    ] {
        time(applies, format!("{operation} a b -o c"))?;
        expect(applies, "c", keys)?;
    }
    time(set != SetKind::Fixed || unites, format!("dedup --set b {all}"))?;
    expect(set != SetKind::Fixed || unites, "b", both)?;
    time(true, format!("rebuild a {all}"))?;
    time(set.is_exact(), format!("remove a {half}"))?;
    expect(true, "a", if set.is_exact() { distinct - shared } else { distinct })?;
    clear();
    Ok(cells)
}
