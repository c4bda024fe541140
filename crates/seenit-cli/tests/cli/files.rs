//! Running the binary on named files.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use tempfile::TempDir;

use crate::run::{Outcome, finish, run, seenit};

pub fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

/// Runs a `command` of words between spaces in a folder.
pub fn run_in(dir: &TempDir, command: &str) -> Outcome {
    run(seenit(&Vec::from_iter(command.split(' '))).current_dir(dir), b"")
}

/// Runs `command` on one file.
pub fn on_file(command: &str, name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    run_in(&folder(&[(name, bytes.as_ref())]), &format!("{command} {name}"))
}

/// Checks that `dedup` with these flags fails with this message, and leaves `-o` untouched.
#[track_caller]
pub fn assert_refused(flags: &str, name: &str, bytes: impl AsRef<[u8]>, message: &str) {
    let dir = folder(&[(name, bytes.as_ref()), ("out", b"old")]);
    run_in(&dir, format!("dedup -o out {name} {flags}").trim()).assert_failed_with(message);
    assert_eq!(fs::read(dir.path().join("out")).unwrap(), b"old");
}

/// Sends each piece down a pipe that stays open, and waits for the lines that it should bring.
pub fn assert_live(args: &[&str], steps: &[(&[u8], &str)]) {
    let mut child = seenit(args).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    for (sent, expected) in steps {
        stdin.write_all(sent).unwrap();
        let mut printed = String::new();
        while printed.len() < expected.len() {
            assert_ne!(stdout.read_line(&mut printed).unwrap(), 0);
        }
        assert_eq!(printed, *expected);
    }
    drop(stdin);
    assert_eq!(finish(child, b"").status, Some(0));
}

impl Outcome {
    /// Checks a run that succeeds with nothing to say.
    #[track_caller]
    pub fn assert_prints(&self, expected: impl AsRef<[u8]>) {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
        self.assert_stdout(expected.as_ref());
    }

    /// Checks a run that succeeds with one message.
    #[track_caller]
    pub fn assert_prints_and_says(&self, expected: impl AsRef<[u8]>, message: &str) {
        assert_eq!((self.status, self.stderr.lines().count()), (Some(0), 1), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{:?} lacks {message:?}", self.stderr);
        self.assert_stdout(expected.as_ref());
    }

    #[track_caller]
    fn assert_stdout(&self, expected: &[u8]) {
        let start = |bytes: &[u8]| bytes[..bytes.len().min(500)].escape_ascii().to_string();
        assert_eq!(start(&self.stdout), start(expected));
        assert!(self.stdout == expected, "the output differs further on");
    }
}
