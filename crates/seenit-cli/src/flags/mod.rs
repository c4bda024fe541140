//! The flags that commands share, and how their values are read.

pub mod quantity;

use std::path::PathBuf;

use encoding_rs::Encoding;
use seenit::KeyRules;

use crate::budget::LEAST_MEMORY;

// The flags of every command that reads records.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// Files to read, in order. None, or -, is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub records: RecordFlags,

    #[command(flatten)]
    pub resources: ResourceFlags,
}

// What a record and its key are.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Records and keys")]
pub struct RecordFlags {
    /// The key is this column, by name or number, or this JSON field (user.id). Repeat it for a
    /// compound key
    #[arg(short, long = "key", value_name = "NAME")]
    pub keys: Vec<String>,

    /// How records are written [default: with -k, jsonl for a .jsonl, .ndjson or .json file, else
    /// csv; without, csv for a .csv file, else lines]
    #[arg(long)]
    pub format: Option<FormatName>,

    /// The table's separator, such as ';' or '\t' [default: comma, tab, semicolon or bar, as found]
    #[arg(short, long, value_name = "SEP", value_parser = separator)]
    pub delimiter: Option<u8>,

    /// The table's first row is a record
    #[arg(long)]
    pub no_header: bool,

    /// The key is the first capture group of this regular expression, or its whole match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub pattern: Option<String>,

    /// Compare ignoring case
    #[arg(short, long)]
    pub ignore_case: bool,

    /// Compare after Unicode NFKC, without invisible marks
    #[arg(long)]
    pub normalize: bool,

    /// Decode from this encoding, such as gb18030, and print UTF-8
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,

    /// Records end with NUL instead of a line end
    #[arg(short, long)]
    pub zero_terminated: bool,

    /// Compare lines, or the cells of -k, byte for byte: white space counts, and blank lines are
    /// records
    #[arg(long)]
    pub raw: bool,
}

impl RecordFlags {
    pub fn rules(&self) -> KeyRules {
        KeyRules { ignore_case: self.ignore_case, normalize: self.normalize }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FormatName {
    Lines,
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "ndjson")]
    Jsonl,
}

// What a run may use, and what it says.
#[derive(clap::Args)]
#[command(next_help_heading = "Memory and messages")]
pub struct ResourceFlags {
    /// Cap on peak memory, 64M or more [default: half of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE", value_parser = memory_size)]
    pub memory: Option<u64>,

    /// Where work past the cap goes [default: $TMPDIR, or /var/tmp]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,

    /// End with a summary on standard error, even without a terminal
    #[arg(long, overrides_with = "quiet")]
    pub stats: bool,

    /// No progress bar and no summary, even on a terminal
    #[arg(short, long)]
    pub quiet: bool,
}

/// Reads `1G`, `512MiB` or `4e9`. K, M and G are powers of 1024.
pub fn size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|_| "expected a size such as 512M or 1.5G".into())
}

fn separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err("expected one ASCII character other than a quote or a line end, or \\t".into()),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as gb18030, big5, shift_jis, windows-1252 or utf-16le".into())
}

pub fn memory_size(text: &str) -> Result<u64, String> {
    match size(text)? {
        ..LEAST_MEMORY => Err(format!("the least is {}M", LEAST_MEMORY >> 20)),
        bytes => Ok(bytes),
    }
}
