//! What the flags and a file's name say about its records.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use regex::bytes::RegexBuilder;

use super::json::{self, Fields};
use super::keys::Spelling;
use super::table::{self, Table};
use super::{Fault, Lines, MOST_RECORD_BYTES};
use crate::budget::Budget;
use crate::flags::{FormatName, RecordFlags};
use crate::streams::input::Input;
use crate::streams::unpack::Unpacking;

/// What a regular expression may keep of its lazily built automaton, each way, on each thread.
const PATTERN_CACHE_BYTES: usize = 512 << 10;

/// How every input of a run is read.
pub struct Format {
    pub(super) flags: RecordFlags,
    pub(super) lines: Lines,
    pub(super) spelling: Spelling,
    pub(super) unpacking: Unpacking,
}

/// How one input's records are written.
pub(super) enum Shape {
    Lines,
    Json(Fields),
    Table(Table),
}

/// An input's shape, and how many of its first bytes and lines are not records.
pub(super) struct Opening {
    pub shape: Shape,
    pub heading_bytes: usize,
    pub heading_lines: u64,
}

impl From<Shape> for Opening {
    fn from(shape: Shape) -> Self {
        Self { shape, heading_bytes: 0, heading_lines: 0 }
    }
}

impl Format {
    /// Checks the flags, and sets aside in `budget` what reading these inputs may need.
    pub fn new(flags: &RecordFlags, inputs: &[Input], budget: &mut Budget) -> Result<Self> {
        let for_tables = flags.delimiter.is_some() || flags.no_header;
        ensure!(
            !for_tables || matches!(flags.format, None | Some(FormatName::Csv)),
            "-d and --no-header are for tables, which --format rules out"
        );
        ensure!(
            flags.keys.is_empty() || flags.format != Some(FormatName::Lines),
            "lines have no columns for -k; --pattern picks a part of each line"
        );
        ensure!(
            flags.pattern.is_none() || flags.keys.len() <= 1,
            "--pattern searches one column or field, so it takes one -k at most"
        );
        ensure!(flags.keys.len() <= Fields::MOST, "a key has at most {} parts", Fields::MOST);

        let allowance = budget.allowance().min(MOST_RECORD_BYTES);
        let pattern = flags.pattern.as_ref().map(|pattern| {
            budget.reserve(4 * allowance + budget.threads * 3 * PATTERN_CACHE_BYTES);
            let mut builder = RegexBuilder::new(pattern);
            let built = builder.size_limit(allowance).dfa_size_limit(PATTERN_CACHE_BYTES).build();
            // A syntax error draws a picture over several lines, and gives the cause last.
            built.map_err(|error| error.to_string()).map_err(|error| {
                let cause = error.lines().last().unwrap_or_default();
                anyhow!("{}", cause.trim_start_matches("error: "))
            })
        });
        let format = Self {
            flags: flags.clone(),
            lines: Lines::new(flags),
            spelling: Spelling {
                rules: flags.rules(),
                pattern: pattern.transpose().context("--pattern")?,
                most_bytes: allowance,
            },
            unpacking: Unpacking {
                encoding: flags.encoding,
                raw: flags.raw,
                // Every level of zstd short of `--long` and `--ultra` stays within 8 MiB.
                zstd_window: 1 << budget.allowance().clamp(8 << 20, 1 << 30).ilog2(),
            },
        };
        let unpacking = inputs.iter().map(|input| format.unpacking.memory_for(input.peek()));
        budget.reserve(unpacking.max().unwrap_or(0));
        let plain_lines = |input: &Input| format.name_for(&input.name) == FormatName::Lines;
        if !format.spelling.is_plain() || !inputs.iter().all(plain_lines) {
            budget.reserve_for_built_keys(allowance);
        }
        Ok(format)
    }

    /// How lines end in an input of this shape.
    pub(super) fn lines_of(&self, shape: &Shape) -> Lines {
        if matches!(shape, Shape::Lines) { self.lines } else { self.lines.cooked() }
    }

    fn name_for(&self, file: &str) -> FormatName {
        let flags = &self.flags;
        flags.format.unwrap_or(match (&*extension(file), flags.keys.is_empty()) {
            _ if flags.delimiter.is_some() || flags.no_header => FormatName::Csv,
            ("jsonl" | "ndjson" | "json", false) => FormatName::Jsonl,
            (_, false) => FormatName::Csv,
            ("csv", true) if !flags.raw => FormatName::Csv,
            (_, true) => FormatName::Lines,
        })
    }

    /// Works out an input's shape from its `start`, or gives `None` to see more of it.
    pub(super) fn recognise(
        &self,
        file: &str,
        start: &[u8],
        ended: bool,
    ) -> Result<Option<Opening>, Fault> {
        let name = self.name_for(file);
        let unasked = self.flags.format.is_none() && !self.flags.raw;
        let shape = match name {
            FormatName::Csv => return table::recognise(&self.flags, start, ended),
            FormatName::Jsonl => Shape::Json(Fields::new(&self.flags.keys, self.flags.raw)),
            FormatName::Lines if unasked && extension(file) == "json" => Shape::Lines,
            FormatName::Lines => return Ok(Some(Shape::Lines.into())),
        };
        match super::without_mark(start).trim_ascii_start().first() {
            Some(b'[') => Err(Fault::of_file(json::ARRAY)),
            None if !ended && start.len() < 4 => Ok(None),
            _ => Ok(Some(shape.into())),
        }
    }
}

/// In lower case, and from under `.gz` or `.zst`.
fn extension(file: &str) -> String {
    let file = file.to_ascii_lowercase();
    let packed = [".gz", ".zst"].iter().find_map(|ending| file.strip_suffix(ending));
    let extension = Path::new(packed.unwrap_or(&file)).extension();
    extension.unwrap_or_default().to_string_lossy().into_owned()
}
