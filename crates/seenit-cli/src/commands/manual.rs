//! `seenit manual`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use crate::Cli;

#[derive(clap::Args)]
pub struct Manual {
    /// Where the pages go. It is created if need be
    folder: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result<()> {
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        let write = |command: &Command| {
            // A page has no place before its name, so the example moves to the end.
            let example = command.get_before_help().cloned().unwrap_or_default();
            let page = Man::new(command.clone().after_help(example));
            page.source(concat!("seenit ", env!("CARGO_PKG_VERSION"))).generate_to(&self.folder)
        };
        let mut commands = [&command].into_iter().chain(command.get_subcommands());
        fs::create_dir_all(&self.folder)
            .and_then(|()| commands.try_for_each(|command| write(command).map(drop)))
            .with_context(|| self.folder.display().to_string())
    }
}
