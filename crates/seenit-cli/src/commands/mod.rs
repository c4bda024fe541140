//! One file for each command.

mod count;
mod dedup;
mod plan;
mod top;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Dedup(dedup::Dedup),
    Count(count::Count),
    Top(top::Top),
    Plan(plan::Plan),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Dedup(command) => command.run()?,
            Command::Count(command) => command.run()?,
            Command::Top(command) => command.run()?,
            Command::Plan(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
