//! The `seenit` command.

mod budget;
mod commands;
mod flags;
mod pipeline;
mod records;
mod report;
mod sets;
mod streams;
mod system;

use std::process::ExitCode;

use clap::Parser;
use report::passwords;
use streams::output;

/// Have I seen this key before? Exact de-duplication of billions of keys in little memory.
#[derive(Parser)]
#[command(name = "seenit", version, max_term_width = 120)]
#[command(before_help = "Example: seenit dedup ids.txt -o unique.txt")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    system::return_freed_memory();
    system::survive_file_size_limit();
    // A worker that unwound would leave the others waiting for its chunk.
    std::panic::set_hook(Box::new(|panic| {
        report::say(format_args!("internal error: {panic}"));
        std::process::exit(2);
    }));
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        let shown = passwords::hide(error.to_string());
        if shown == error.to_string() {
            error.exit()
        }
        eprint!("{shown}");
        std::process::exit(error.exit_code())
    });
    match cli.command.run() {
        Ok(status) => status,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            report::say(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}
