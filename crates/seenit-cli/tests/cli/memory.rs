//! `--memory` holds, and the answer doesn't change.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::run::{run, seenit};

const OVERFLOW: &str = "the rest of the output waits for the end of the input";

/// Lines whose distinct keys take well over 64 MiB.
pub fn too_many_keys(seed: u64) -> String {
    let (mut random, mut input) = (SmallRng::seed_from_u64(seed), String::new());
    let padding = "x".repeat(500);
    for _ in 0..900_000 {
        let n = random.random_range(0..1_000_000u64);
        match n % 3 {
            0 => writeln!(input, "{n}"),
            1 => writeln!(input, "{}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            _ => writeln!(input, "{}{n}", &padding[..300 + n as usize % 200]),
        }
        .unwrap();
    }
    input
}

#[track_caller]
fn assert_exact_under_the_least_cap(input: &str) {
    let mut seen = HashSet::new();
    let (firsts, repeats): (Vec<&str>, Vec<&str>) =
        input.split_inclusive('\n').partition(|line| seen.insert(*line));
    for (command, expected) in [
        (&["dedup"][..], firsts.concat()),
        (&["dedup", "--repeats"], repeats.concat()),
        (&["count"], format!("{}\n", firsts.len())),
    ] {
        let outcome = run(seenit(command).args(["--memory", "64M", "--stats"]), input.as_bytes());
        assert!(outcome.stdout == expected.as_bytes(), "{command:?}: {}", outcome.stderr);
        assert_eq!(outcome.stderr.matches(OVERFLOW).count(), 1);
        assert!(outcome.peak_mib() <= 64.0, "{}", outcome.stderr);
    }
}

#[test]
fn work_past_the_cap_stays_exact_and_ordered() {
    assert_exact_under_the_least_cap(&too_many_keys(1));
}

#[test]
fn the_longest_records_fit_the_least_cap() {
    let long = |letter: &str| letter.repeat(16 << 20) + "\n";
    let short = "1\n2\n".repeat(1 << 20);
    let parts =
        [short.clone(), long("a"), long("b"), short, long("a"), long("c"), long("d"), long("c")];
    assert_exact_under_the_least_cap(&parts.concat());
}

#[test]
fn the_shortest_and_longest_lines_after_a_full_set_hold_the_cap() {
    let mut input: String = (0..45_000).map(|n| format!("{n:x<4000}\n")).collect();
    for line in ["1\n", "a\n", "\n", "99\n", "b\n", "\n"].repeat(3) {
        input += &line.repeat(300_000);
    }
    input += &("y".repeat(16 << 20) + "\n");
    for flags in [&["--raw"][..], &[]] {
        let mut command = seenit(&["dedup", "--repeats", "--memory", "200M", "--stats"]);
        let outcome = run(command.args(flags), input.as_bytes());
        assert!(
            outcome.stderr.contains(OVERFLOW) && outcome.peak_mib() <= 200.0,
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_small_input_takes_little_memory() {
    let input: String = (0..1000).map(|n| format!("https://example.com/{n}\n{n}\n")).collect();
    let outcome = run(&mut seenit(&["dedup", "--stats"]), input.repeat(2).as_bytes());
    assert!(outcome.stderr.starts_with("seenit: read 4,000, kept 2,000, dropped 2,000, "));
    assert!(outcome.peak_mib() < 10.0);
}

#[test]
fn nothing_is_left_behind_by_kill_9() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = seenit(&["dedup", "--memory", "64M", "--temp-dir", ".", "-o", "out"]);
    let mut child = command.current_dir(&dir).stdout(Stdio::null()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(too_many_keys(2).as_bytes()).unwrap();
    let notice = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(notice.contains(OVERFLOW));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_temporary_folder_that_fails_is_named() {
    let mut command = seenit(&["count", "--memory", "64M"]);
    let outcome = run(command.env("TMPDIR", "/no/such/folder"), too_many_keys(3).as_bytes());
    outcome.assert_failed_with("temporary file in /no/such/folder: No such file");
    assert_eq!(outcome.stdout, b"");
}
