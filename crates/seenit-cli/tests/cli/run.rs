//! Starting the binary and reading what it did.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread;

pub const BINARY: &str = env!("CARGO_BIN_EXE_seenit");

/// The command, with a pipe on each stream.
pub fn seenit(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Runs a command to its end on this standard input.
pub fn run(command: &mut Command, input: &[u8]) -> Outcome {
    finish(command.spawn().unwrap(), input)
}

pub fn finish(mut child: Child, input: &[u8]) -> Outcome {
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        // A command that fails early doesn't read all of it.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output().unwrap()
    });
    let stderr = String::from_utf8(output.stderr).unwrap();
    Outcome { status: output.status.code(), stdout: output.stdout, stderr }
}

/// What a command prints, when it succeeds with nothing to say.
#[track_caller]
pub fn printed(args: &[&str], input: &[u8]) -> Vec<u8> {
    let outcome = run(&mut seenit(args), input);
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    outcome.stdout
}

impl Outcome {
    #[track_caller]
    pub fn assert_failed_with(&self, message: &str) {
        assert_eq!(self.status, Some(2), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{:?} lacks {message:?}", self.stderr);
    }

    /// The peak memory in the summary of `--stats`.
    #[track_caller]
    pub fn peak_mib(&self) -> f64 {
        let peak =
            self.stderr.split_once("peak memory ").and_then(|(_, peak)| peak.split_once(" MiB"));
        peak.unwrap_or_else(|| panic!("no peak in {:?}", self.stderr)).0.parse().unwrap()
    }
}
