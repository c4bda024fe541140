//! Sets on real servers.

mod access;
mod commands;
mod copies;
mod faults;
mod workers;

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::run::{Outcome, run, seenit};

/// A folder for journals and files, in which commands run.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The command whose words are separated by spaces.
    fn command(&self, words: &str) -> Command {
        let mut command = seenit(&Vec::from_iter(words.split_whitespace()));
        command
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.0.path())
            .env_remove("REDISCLI_AUTH");
        command
    }

    fn run(&self, words: &str, input: &str) -> Outcome {
        run(&mut self.command(words), input.as_bytes())
    }

    /// What a command prints, when it succeeds with nothing to say.
    #[track_caller]
    fn printed(&self, words: &str, input: &str) -> String {
        let outcome = self.run(words, input);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""), "{words}");
        text(outcome)
    }

    #[track_caller]
    fn fails(&self, words: &str, input: &str, message: &str) {
        let outcome = self.run(words, input);
        outcome.assert_failed_with(message);
        assert_eq!(text(outcome), "", "{words}");
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn journals(&self) -> usize {
        let files = fs::read_dir(self.0.path().join("seenit/journals")).unwrap();
        files.filter(|file| file.as_ref().unwrap().file_name() != "lock").count()
    }
}

fn text(outcome: Outcome) -> String {
    String::from_utf8(outcome.stdout).unwrap()
}

fn numbers(range: impl Iterator<Item = u64>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// Integers and texts in turn.
fn mixed(range: impl Iterator<Item = u64>) -> String {
    range.map(|n| if n % 2 == 0 { format!("{n}\n") } else { format!("key {n}\n") }).collect()
}

fn distinct(lines: &str) -> HashSet<&str> {
    lines.lines().collect()
}

/// The count in a message such as `so 1,234 records`, summed over every such message.
fn told(stderr: &str, before: &str) -> usize {
    let count =
        |rest: &str| rest.split(' ').next().unwrap().replace(',', "").parse::<usize>().unwrap();
    stderr.split(before).skip(1).map(count).sum()
}
