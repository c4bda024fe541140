//! `seenit manual`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::Cli;

#[derive(clap::Args)]
pub struct Manual {
    /// Where the pages go. It is created if need be
    folder: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result<()> {
        // A page has no place before its name, so each example moves to the end.
        let command = Cli::command().mut_subcommands(|command| {
            let example = command.get_before_help().cloned().unwrap_or_default();
            command.after_help(example)
        });
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(command, &self.folder))
            .with_context(|| self.folder.display().to_string())
    }
}
