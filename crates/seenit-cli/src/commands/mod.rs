//! One file for each command.

mod add;
mod combine;
mod completions;
mod convert;
mod count;
mod dedup;
mod filter;
mod has;
mod info;
mod list;
mod manual;
mod plan;
mod rebuild;
mod remove;
mod top;

use std::process::ExitCode;

use anyhow::Result;
use seenit_store::Operation;

// Only the chosen command's flags are built, which shortens start-up. A doc comment on a struct of
// flags would then replace the command's own description, so those have plain comments.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print the first record of each key, in input order
    #[command(before_help = "Example: seenit dedup ids.txt -o unique.txt")]
    Dedup(dedup::Dedup),
    /// Print the number of distinct keys
    #[command(before_help = "Example: seenit count monday.txt tuesday.txt")]
    Count(count::Count),
    /// Print the most frequent keys, each as its count, a tab and the key
    #[command(before_help = "Example: seenit top access.log --pattern '^\\S+' -n 20")]
    Top(top::Top),
    /// Add keys to a saved set, creating it if need be
    #[command(before_help = "Example: seenit add blocked.seen blocked.txt")]
    Add(add::Add),
    /// Remove keys from a saved exact set
    #[command(before_help = "Example: seenit remove blocked.seen pardoned.txt")]
    Remove(remove::Remove),
    /// Say for each key whether a saved set has it: yes, no or, from a filter, probably
    ///
    /// The exit status is 0 if no answer is no, 1 if one is, and 2 for an error.
    #[command(before_help = "Example: seenit has blocked.seen spam@example.net")]
    Has(has::Has),
    /// Print the records whose key is in a saved set
    #[command(before_help = "Example: seenit filter -v blocked.seen signups.csv -k email")]
    Filter(filter::Filter),
    /// Print the keys of a saved exact set: the integers, rising, and then the others
    #[command(before_help = "Example: seenit list blocked.seen")]
    List(list::List),
    /// Describe a saved set: its kind, size and key rules, and a filter's rates
    #[command(before_help = "Example: seenit info blocked.seen --json")]
    Info(info::Info),
    /// Combine saved sets: the keys in any of them
    #[command(before_help = "Example: seenit union monday.seen tuesday.seen -o either.seen")]
    Union(combine::Combine),
    /// Combine saved exact sets: the keys in all of them
    #[command(before_help = "Example: seenit intersect monday.seen tuesday.seen")]
    Intersect(combine::Combine),
    /// Combine saved exact sets: the keys of the first that are in no other
    #[command(before_help = "Example: seenit diff monday.seen tuesday.seen -o gone.seen")]
    Diff(combine::Combine),
    /// Build a saved set afresh from the true keys, and swap it in at once
    #[command(before_help = "Example: seenit rebuild users.seen signups.csv -k id")]
    Rebuild(rebuild::Rebuild),
    /// Copy a set between a file, a server and other tools' formats
    #[command(before_help = "Example: seenit convert monday.seen monday.roaring --to roaring")]
    Convert(convert::Convert),
    /// Show each structure's size and error for a workload, and which to use
    #[command(before_help = "Example: seenit plan --keys 4e9 --max-key 2^32 --memory 1G")]
    Plan(plan::Plan),
    /// Print the script that completes seenit's commands and flags in a shell
    #[command(before_help = "Example: seenit completions bash > seenit.bash")]
    Completions(completions::Completions),
    /// Write the manual pages into a folder
    #[command(before_help = "Example: seenit manual man/man1")]
    Manual(manual::Manual),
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
            Command::Convert(command) => command.run()?,
            Command::Plan(command) => command.run()?,
            Command::Completions(command) => command.run()?,
            Command::Manual(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
