//! What a line and its key are.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::run::{finish, printed, run, seenit};

#[track_caller]
fn assert_dedup(flags: &[&str], input: &[u8], expected: &[u8]) {
    let found = printed(&[&["dedup"], flags].concat(), input);
    assert_eq!(found.escape_ascii().to_string(), expected.escape_ascii().to_string());
}

#[test]
fn the_first_record_of_each_key_is_printed_in_order() {
    assert_dedup(&[], b"b\n7\na\n7\nb\n", b"b\n7\na\n");
    assert_dedup(&["--repeats"], b"b\n7\na\n7\nb\nb", b"7\nb\nb\n");
    assert_dedup(&[], b"", b"");
    assert_eq!(printed(&["count"], b"b\n7\na\n7\nb\n"), b"3\n");
    assert_eq!(printed(&["count"], b""), b"0\n");
}

#[test]
fn numbers_are_text() {
    let distinct = b"7\n007\n7.0\n+7\n-7\n0\n00\n18446744073709551615\n18446744073709551616\n\
        1000000000000000000000001\n1000000000000000000000002\n36893488147419103239\n";
    assert_dedup(&[], &distinct.repeat(2), distinct);
}

#[test]
fn line_ends_marks_and_trailing_space_are_printed_but_not_compared() {
    assert_dedup(
        &[],
        b"\xef\xbb\xbfa \r\na\n\xef\xbb\xbfa\t\nb\r\r\nb",
        b"\xef\xbb\xbfa \r\nb\r\r\n",
    );
    assert_dedup(&[], b" \t7\n7\n 007\n007\n a\na\n 7a\n7a\n", b" \t7\n 007\n a\na\n 7a\n7a\n");
    assert_dedup(&[], b"\n \r\na\n\n\t\n\xef\xbb\xbf\n ", b"a\n");
    assert_dedup(&["--repeats"], b"\n\n", b"");
}

#[test]
fn a_lone_cr_ends_a_line() {
    assert_dedup(&[], b"a\rb\ra\r1\r1\rc\r", b"a\rb\r1\rc\r");
    assert_dedup(&[], b"a\nb\ra\rb", b"a\nb\r");
    assert_dedup(&[], b"a\rb\ra\n", b"a\rb\r");
    assert_eq!(printed(&["count"], &b"1\r2\r".repeat(5 << 20)), b"2\n");
}

#[test]
fn a_stray_cr_never_splices_lines() {
    let input = b"id0\nid1\rfoo\nid2\rfoo\nid3\n";
    let outcome = run(&mut seenit(&["dedup"]), input);
    assert_eq!(outcome.stdout, input);
    assert!(
        outcome.stderr.contains("CR") && outcome.stderr.contains("standard input:2"),
        "{}",
        outcome.stderr
    );

    let outcome = run(&mut seenit(&["dedup"]), &input[4..]);
    outcome.assert_failed_with("standard input:3: the first line ends with CR alone");
}

#[test]
fn raw_lines_are_compared_byte_for_byte() {
    assert_dedup(&["--raw"], b"a\na\r\n\n\n 7\n7\na\rb\na \na", b"a\na\r\n\n 7\n7\na\rb\na \n");
}

#[test]
fn nul_can_end_records() {
    assert_dedup(&["-z"], b"a\nb\0a\0a\nb\0\0c\rd", b"a\nb\0a\0c\rd\0");
    assert_dedup(&["-z", "--raw"], b"a\n\0a\0\0\0", b"a\n\0a\0\0");
}

#[test]
fn any_bytes_are_a_key() {
    let long = "x".repeat(1 << 20);
    let keys =
        [b"ok\n\xff\n\xfe\na\0b\na\0c\n\0\n", format!("{long}1\n{long}2\n").as_bytes()].concat();
    assert!(printed(&["dedup"], &keys.repeat(2)) == keys);
}

#[test]
fn files_are_read_in_order_and_each_last_line_is_ended() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("one"), "a\nb").unwrap();
    fs::write(dir.path().join("empty"), "").unwrap();
    fs::write(dir.path().join("two"), "c\nb\nd").unwrap();
    let mut command = seenit(&["dedup", "one", "empty", "-", "two"]);
    assert_eq!(run(command.current_dir(&dir), b"c\na").stdout, b"a\nb\nc\nd\n");
}

#[test]
fn a_paused_pipe_has_its_lines_printed_at_once() {
    let mut child = seenit(&["dedup"]).spawn().unwrap();
    let (mut stdin, mut stdout) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    // The long burst starts the threads.
    let burst = "a\n".repeat(500_000) + "c\r";
    for (sent, expected) in [("a\nb", "a\n"), ("b\na\n", "bb\n"), (&burst, ""), ("\n", "c\r\n")] {
        stdin.write_all(sent.as_bytes()).unwrap();
        if !expected.is_empty() {
            let mut line = String::new();
            stdout.read_line(&mut line).unwrap();
            assert_eq!(line, expected);
        }
    }
    drop(stdin);
    assert_eq!(finish(child, b"").status, Some(0));
}

#[test]
fn messy_lines_match_a_hash_set_at_every_cpu_level() {
    let mut random = SmallRng::seed_from_u64(1);
    let (mut input, mut expected, mut seen) = (String::new(), String::new(), HashSet::new());
    for _ in 0..200_000 {
        let n = random.random_range(0..30_000u64);
        let key = match random.random_range(0..4) {
            0 => n.to_string(),
            1 => format!("{n:021}"),
            2 => (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64)).to_string(),
            _ => format!("{n} {}.", "é".repeat(n as usize % 90)),
        };
        let indent =
            if key.ends_with('.') { "" } else { ["", "", " ", "\t "][random.random_range(0..4)] };
        let end = ["\n", "\r\n", "\r\r\n", " \n", "\t\r\n"][random.random_range(0..5)];
        let line = format!("{indent}{key}{end}");
        input += &line;
        if random.random_ratio(1, 5000) {
            input += " \n";
        }
        if seen.insert(key) {
            expected += &line;
        }
    }
    for level in ["plain", "avx2", "best"] {
        let outcome = run(seenit(&["dedup"]).env("SEENIT_CPU", level), input.as_bytes());
        assert!(outcome.stdout == expected.as_bytes(), "{level}");
    }
}
