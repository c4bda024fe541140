//! One file for each command.

mod add;
mod combine;
mod count;
mod dedup;
mod filter;
mod has;
mod info;
mod list;
mod plan;
mod rebuild;
mod remove;
mod top;

use std::process::ExitCode;

use anyhow::Result;
use seenit_store::Operation;

#[derive(clap::Subcommand)]
pub enum Command {
    Dedup(dedup::Dedup),
    Count(count::Count),
    Top(top::Top),
    Add(add::Add),
    Remove(remove::Remove),
    Has(has::Has),
    Filter(filter::Filter),
    List(list::List),
    Info(info::Info),
    /// Combine saved sets: the keys in any of them
    #[command(before_help = "Example: seenit union mon.seen tue.seen wed.seen -o week.seen")]
    Union(combine::Combine),
    /// Combine saved exact sets: the keys in all of them
    #[command(before_help = "Example: seenit intersect mon.seen tue.seen")]
    Intersect(combine::Combine),
    /// Combine saved exact sets: the keys of the first that are in no other
    #[command(before_help = "Example: seenit diff mon.seen tue.seen -o gone.seen")]
    Diff(combine::Combine),
    Rebuild(rebuild::Rebuild),
    Plan(plan::Plan),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Dedup(command) => command.run()?,
            Command::Count(command) => command.run()?,
            Command::Top(command) => command.run()?,
            Command::Add(command) => command.run()?,
            Command::Remove(command) => command.run()?,
            Command::Has(command) => return command.run(),
            Command::Filter(command) => command.run()?,
            Command::List(command) => command.run()?,
            Command::Info(command) => command.run()?,
            Command::Union(command) => command.run(Operation::Union)?,
            Command::Intersect(command) => command.run(Operation::Intersect)?,
            Command::Diff(command) => command.run(Operation::Diff)?,
            Command::Rebuild(command) => command.run()?,
            Command::Plan(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
