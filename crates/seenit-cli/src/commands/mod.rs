//! One file for each command.

mod count;
mod dedup;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Dedup(dedup::Dedup),
    Count(count::Count),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Dedup(command) => command.run()?,
            Command::Count(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
