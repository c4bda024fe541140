//! The commands on other tools' sets.

mod filters;
mod integers;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../../seenit/tests/foreign/manifest.rs"]
mod manifest;
mod redisson;

use manifest::Entry;

use crate::run::{Outcome, run, seenit};

/// A folder to run commands in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = seenit(&line.split(' ').collect::<Vec<_>>());
        command
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.0.path())
            .env_remove("REDISCLI_AUTH");
        command
    }

    fn run(&self, line: &str, input: impl AsRef<[u8]>) -> Outcome {
        run(&mut self.command(line), input.as_ref())
    }

    #[track_caller]
    fn bytes(&self, line: &str, input: impl AsRef<[u8]>) -> Vec<u8> {
        let outcome = self.run(line, input);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    fn text(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        String::from_utf8(self.bytes(line, input)).unwrap()
    }

    /// A number from `info --json`.
    #[track_caller]
    fn info(&self, set: &str, field: &str) -> u64 {
        let info = self.text(&format!("info --json {set}"), "");
        serde_json::from_str::<serde_json::Value>(&info).unwrap()[field].as_u64().unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let found = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            found.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Checks that `set` has an entry's members, and of its probes just those that its tool had.
    #[track_caller]
    fn assert_answers(&self, set: &str, entry: &Entry) {
        let (filter, members) = (format!("filter --raw {set}"), members_as_lines(entry));
        assert!(self.bytes(&filter, &members) == members, "{set}");
        assert!(
            self.bytes(&filter, joined(entry.sequence("probes"))) == joined(entry.true_probes()),
            "{set}"
        );
    }
}

fn joined(keys: Vec<Vec<u8>>) -> Vec<u8> {
    keys.into_iter().flat_map(|key| key.into_iter().chain(*b"\n")).collect()
}

fn members_as_lines(entry: &Entry) -> Vec<u8> {
    joined(entry.members().into_iter().filter(|key| !key.contains(&b'\n')).collect())
}

fn lines(keys: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    keys.into_iter().map(|key| format!("{key}\n")).collect()
}
