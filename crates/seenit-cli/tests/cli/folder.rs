//! A folder to run commands in, each given as words between spaces.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::run::{BINARY, Outcome, run, seenit};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let found = self.0.path().read_dir().unwrap();
        let mut names =
            Vec::from_iter(found.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = seenit(&words.split(' ').collect::<Vec<_>>());
        command.current_dir(&self.0).env("XDG_STATE_HOME", self.0.path());
        command.env_remove("REDISCLI_AUTH");
        command
    }

    pub fn run(&self, words: &str, input: impl AsRef<[u8]>) -> Outcome {
        run(&mut self.command(words), input.as_ref())
    }

    /// Runs a script in which `$0` is the binary.
    pub fn shell(&self, script: &str) -> Outcome {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, BINARY]).current_dir(&self.0).stdin(Stdio::null());
        run(shell.stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
    }

    /// What a command prints, when it succeeds.
    #[track_caller]
    pub fn bytes(&self, words: &str, input: impl AsRef<[u8]>) -> Vec<u8> {
        let outcome = self.run(words, input);
        assert_eq!(outcome.status, Some(0), "{words}: {}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    pub fn text(&self, words: &str, input: impl AsRef<[u8]>) -> String {
        String::from_utf8(self.bytes(words, input)).unwrap()
    }

    /// What a command prints, when it succeeds with nothing to say.
    #[track_caller]
    pub fn printed(&self, words: &str, input: &str) -> String {
        let outcome = self.run(words, input);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
        String::from_utf8(outcome.stdout).unwrap()
    }

    /// What a command prints, when it succeeds within the least cap.
    #[track_caller]
    pub fn capped(&self, words: &str, input: &str) -> String {
        let outcome = self.run(&format!("{words} --memory 64M --stats"), input);
        let holds = outcome.status == Some(0) && outcome.peak_mib() <= 64.0;
        assert!(holds, "{words}: {}", outcome.stderr);
        String::from_utf8(outcome.stdout).unwrap()
    }

    /// The keys of a set, and none if it is missing.
    #[track_caller]
    pub fn keys(&self, set: &str) -> HashSet<String> {
        let Outcome { status, stdout, stderr } = self.run(&format!("list {set}"), "");
        assert!(status == Some(0) || stderr.contains("no such set"), "{stderr}");
        String::from_utf8(stdout).unwrap().lines().map(String::from).collect()
    }

    /// A number from `info --json`.
    #[track_caller]
    pub fn info(&self, set: &str, field: &str) -> u64 {
        let info = self.text(&format!("info --json {set}"), "");
        serde_json::from_str::<serde_json::Value>(&info).unwrap()[field].as_u64().unwrap()
    }
}
