//! `seenit info`.

use std::path::PathBuf;

use anyhow::Result;
use seenit_store::{Access, Info as Size, Settings};

use crate::flags::ResourceFlags;
use crate::flags::quantity::show_rate;
use crate::sets::saved::{PlaceFlags, locate, open_output, options};

#[derive(clap::Args)]
pub struct Info {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let set = locate(&self.set, &self.place)?.open(Access::Read, &options(&self.resources)?)?;
        let (settings, size) = (set.settings(), set.info()?);
        let text = if self.json { json(settings, size) } else { table(settings, size) };
        open_output(None, &self.set)?.write(text.as_bytes())
    }
}

/// A server's own filter may not tell its rate.
fn is_known(rate: &f64) -> bool {
    !rate.is_nan()
}

fn json(settings: Settings, size: Size) -> String {
    let Settings { rate, capacity, window, rules, raw } = settings;
    let fields = [
        ("kind", Some(format!("\"{}\"", settings.kind()))),
        ("keys", Some(size.keys.to_string())),
        ("bytes", Some(size.bytes.to_string())),
        ("ignore_case", Some(rules.ignore_case.to_string())),
        ("normalize", Some(rules.normalize.to_string())),
        ("raw", Some(raw.to_string())),
        ("window_seconds", window.map(|span| span.as_secs_f64().to_string())),
        ("capacity", capacity.map(|keys| keys.to_string())),
        ("rate", rate.filter(is_known).map(|rate| format!("{rate:e}"))),
        ("current_rate", size.current_rate.map(|rate| format!("{rate:e}"))),
    ];
    let fields =
        fields.into_iter().filter_map(|(name, value)| Some(format!("\"{name}\":{}", value?)));
    format!("{{{}}}\n", fields.collect::<Vec<_>>().join(","))
}

/// To three digits.
fn rounded(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

fn table(settings: Settings, size: Size) -> String {
    let Settings { rate, capacity, window, rules, raw } = settings;
    let flags = [("-i", rules.ignore_case), ("--normalize", rules.normalize), ("--raw", raw)];
    let flags: Vec<_> = flags.iter().filter(|(_, on)| *on).map(|(flag, _)| *flag).collect();
    let rows = [
        ("kind", Some(settings.kind().into())),
        ("keys", Some(size.keys.to_string())),
        ("bytes", Some(size.bytes.to_string())),
        ("key rules", Some(if flags.is_empty() { "none".into() } else { flags.join(" ") })),
        ("window", window.map(|span| humantime::format_duration(span).to_string())),
        ("capacity", rate.map(|_| capacity.map_or("grows".into(), |keys| keys.to_string()))),
        ("promised rate", rate.filter(is_known).map(show_rate)),
        ("current rate", size.current_rate.map(|rate| show_rate(rounded(rate)))),
    ];
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:15}{}\n", value?))).collect()
}
