//! A stream that floods a set which is larger than the cap.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::thread;

use rustix::process::Signal;

use crate::crashes::{send, wait_until};
use crate::folder::Folder;
use crate::run::{BINARY, finish, run};

const FILTER: &str = "--approx 1e-9 --capacity 1e7 --memory 64M";
const NOTICE: &str = "a second at a time";

fn lines(keys: Range<u32>) -> String {
    keys.map(|key| format!("{key}\n")).collect()
}

#[test]
fn a_flood_is_answered_and_saved_while_the_stream_stays_open() {
    let folder = Folder::new();
    let padded = |keys: Range<u32>| String::from_iter(keys.map(|key| format!("{key:0400}\n")));
    folder.printed("add exact", &padded(0..100_000));
    for (set, flags, flood, new) in [
        ("exact", "--memory 64M", padded(50_000..110_000), padded(100_000..110_000)),
        ("bloom", FILTER, lines(0..100_000).repeat(2), lines(0..100_000)),
    ] {
        let mut child = folder.command(&format!("dedup --set {set} {flags}")).spawn().unwrap();
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (mut stdout, mut printed) = (BufReader::new(stdout), vec![0; new.len()]);
        thread::scope(|scope| {
            scope.spawn(|| stdin.write_all(flood.as_bytes()).unwrap());
            stdout.read_exact(&mut printed).unwrap();
        });
        assert!(printed == new.as_bytes(), "{set}");
        let last = new.lines().next_back().unwrap();
        wait_until(|| folder.run(&format!("has {set} {last}"), "").status == Some(0));

        stdin.write_all(format!("{last}\none more\n").as_bytes()).unwrap();
        assert_eq!(stdout.lines().next().unwrap().unwrap(), "one more");
        drop(stdin);
        let outcome = finish(child, b"");
        assert!(outcome.status == Some(0) && outcome.stderr.contains(NOTICE), "{}", outcome.stderr);
    }
}

#[test]
fn the_records_before_a_bad_one_are_printed_and_saved_and_no_later_one() {
    let folder = Folder::new();
    let json = |keys: Range<u32>| String::from_iter(keys.map(|key| format!("{{\"id\":{key}}}\n")));
    let input = json(0..60_000) + "{\"id\n" + &json(60_000..90_000);
    let outcome = folder.run(&format!("dedup --set s --format jsonl -k id {FILTER}"), input);
    outcome.assert_failed_with("standard input:60001: ");
    assert!(outcome.stderr.contains(NOTICE) && outcome.stdout == json(0..60_000).as_bytes());
    assert!(folder.text("filter s", lines(0..90_000)) == lines(0..60_000));
}

#[test]
fn a_signal_saves_what_add_has_read_in_an_unfinished_round() {
    let folder = Folder::new();
    let mut child = folder.command(&format!("add s {FILTER}")).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // All but a pipe's worth has been read once this is through.
    stdin.write_all(lines(0..500_000).as_bytes()).unwrap();
    send(&child, Signal::TERM);
    child.wait().unwrap();
    assert!(folder.text("filter s", lines(0..300_000)) == lines(0..300_000));
}

#[test]
fn a_filter_that_fills_in_a_round_keeps_the_records_that_fitted() {
    let folder = Folder::new();
    let flags = "--approx 1e-9 --capacity 3e6 --memory 64M";
    let outcome = folder.run(&format!("dedup --set s {flags}"), lines(0..3_200_000));
    outcome.assert_failed_with("the filter is full");
    let printed = outcome.stdout.iter().filter(|&&byte| byte == b'\n').count() as u32;
    assert!(outcome.stderr.contains(NOTICE) && printed > 2_990_000, "{printed}");
    assert!(outcome.stdout == lines(0..printed).as_bytes());
    assert!(folder.text("filter s", lines(2_900_000..3_100_000)) == lines(2_900_000..printed));
}

#[test]
fn a_flood_is_answered_from_the_file_if_temporary_files_have_no_room() {
    let folder = Folder::new();
    assert_eq!(folder.run(&format!("add s {FILTER}"), lines(0..50_000)).status, Some(0));
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -f 64; exec \"$0\" filter \"$1\" --memory 64M", BINARY]);
    shell.arg(folder.path("s")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    run(&mut shell, lines(0..150_000).as_bytes()).assert_prints(lines(0..50_000));
}
