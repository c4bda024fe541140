//! The flags that commands share, and how their values are read.

use std::path::PathBuf;

use crate::budget::LEAST_MEMORY;

/// The flags of every command that reads records.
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

/// What a record and its key are.
#[derive(clap::Args)]
#[command(next_help_heading = "Records and keys")]
pub struct RecordFlags {
    /// Records end with NUL instead of a line end
    #[arg(short, long)]
    pub zero_terminated: bool,

    /// Compare lines byte for byte: white space counts, and blank lines are records
    #[arg(long)]
    pub raw: bool,
}

/// What a run may use, and what it says.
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

fn memory_size(text: &str) -> Result<u64, String> {
    match size(text)? {
        ..LEAST_MEMORY => Err(format!("the least is {}M", LEAST_MEMORY >> 20)),
        bytes => Ok(bytes),
    }
}
