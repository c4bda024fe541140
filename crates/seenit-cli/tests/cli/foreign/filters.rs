//! Guava's and Go's filters.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use super::manifest::{entries, golden, sha256};
use super::{Folder, joined, lines, members_as_lines};
use crate::run::{finish, run};

const NEW: &str = "--as guava:utf8 --approx 1e-9 --capacity";

#[test]
fn recorded_filters_answer_and_grow_as_in_their_tools() {
    let folder = Folder::new();
    for entry in entries(&["guava", "bits-and-blooms"]) {
        folder.write("f", entry.bytes());
        let set = format!("f --as {}", entry.format());
        folder.assert_answers(&set, &entry);
        assert_eq!(folder.info(&set, "keys"), entry.number("estimated_count"));
        let hit = String::from_utf8(entry.true_probes().remove(0)).unwrap();
        assert_eq!(folder.text(&format!("has {set} {hit}"), ""), "probably\n");
        folder.bytes(&format!("add {set} --force"), joined(entry.sequence("extra")));
        assert_eq!(sha256(&folder.read("f")), entry.text("sha256_after_extra"), "{set}");
    }
    assert_eq!(folder.names(), ["f"]);
}

#[test]
fn a_new_filter_has_its_tools_bytes_in_the_form_that_its_name_asks_for() {
    let folder = Folder::new();
    let made = [
        "guava/s1-utf8.bin",
        "bits-and-blooms/utf8.bin",
        "bits-and-blooms/utf8.json",
        "bits-and-blooms/utf8.gob",
    ];
    for entry in
        entries(&["guava", "bits-and-blooms"]).iter().filter(|it| made.contains(&it.text("file")))
    {
        let (name, format) = (entry.text("file").replace('/', "-"), entry.format());
        let add = format!("add {name} --as {format} --approx 1% --capacity 2000 --raw");
        // The same flags suit the filter once it exists.
        (0..2).for_each(|_| drop(folder.bytes(&add, members_as_lines(entry))));
        assert!(folder.read(&name) == entry.bytes(), "{name}");
    }
    folder.bytes(
        "convert bits-and-blooms-utf8.gob copy.json --as go-bloom:utf8 --to go-bloom:utf8",
        "",
    );
    assert!(folder.read("copy.json") == folder.read("bits-and-blooms-utf8.json"));
}

#[test]
fn what_a_filter_cannot_do_is_refused_and_changes_nothing() {
    let folder = Folder::new();
    folder.bytes("add f --as guava:i64le --approx 1% --capacity 100", "-5\n7\n");
    folder.bytes("add own", "7\n");
    let before = folder.read("f");
    assert_eq!(folder.text("has f --as guava:i64le -5 7\r", ""), "probably\nprobably\n");
    for (line, message) in [
        ("has f --as guava 7", "guava:i64le (longFunnel)"),
        ("has f 7", "--as"),
        ("has f --as go-bloom:raw 7", "f: this is not a go-bloom file, but a guava filter"),
        ("add own --as guava:raw", "own: this is not a guava file, but one of seenit's own"),
        ("has f --as redisson:utf8 7", "redis://"),
        ("has . --as guava:raw 7", "not a regular file"),
        ("add f --as guava:i64le", r#"the key "007" doesn't suit guava:i64le"#),
        ("filter f --as guava:i64le", r#"the key "007" doesn't suit"#),
        ("add f --as guava:i64le -i", "can't record -i"),
        ("add f --as guava:i64le --window 1h", "--window"),
        ("add f --as guava:i64le --approx 1% --capacity 500", "contradict"),
        ("add f --as guava:i64le --approx 1e-6", "contradict"),
        ("add g --as guava:raw --approx 1%", "both --approx and --capacity"),
        ("add g --as guava:raw --approx 1% --capacity 1e9 --memory 64M", "raise --memory"),
        ("remove f --as guava:i64le", "can't forget"),
        ("list f --as guava:i64le", "can't be listed"),
        ("intersect f f --as guava:i64le", "union only"),
        ("union f f -o own --as guava:i64le", "own: this is not a guava file"),
        ("convert f g --as guava:i64le --to go-bloom:i64le", "add the keys again"),
        ("convert f g --as guava:i64le", "add the keys again"),
        ("dedup --as guava:raw", "--set"),
    ] {
        folder.run(line, "8\n007\n").assert_failed_with(message);
    }
    folder.run("add f --as guava:utf8", b"\xd3\xc3\xbb\xa7\n").assert_failed_with("--encoding");
    assert!(folder.read("f") == before && folder.names() == ["f", "own"]);

    folder.write("cut", &before[..50]);
    folder.write("boast", [&[1, 7, 0x7f, 0xff, 0xff, 0xff], &before[6..]].concat());
    folder.write("java", b"\xac\xed\0\x05sr");
    for (name, message) in [("cut", "cut off"), ("boast", "claims more"), ("java", "Java object")] {
        folder.run(&format!("add {name} --as guava:raw"), "a\n").assert_failed_with(message);
    }
}

#[test]
fn an_overfull_filter_drops_no_record_unless_forced() {
    let folder = Folder::new();
    folder.bytes(&format!("add f {NEW} 1000"), lines(0..1200));
    let before = folder.read("f");
    for command in ["add f", "dedup --set f"] {
        let outcome = folder.run(&format!("{command} --as guava:utf8"), lines(1200..1500));
        outcome.assert_failed_with("overfull");
        assert!(outcome.stdout.is_empty() && folder.read("f") == before);
    }
    folder.bytes("add f --as guava:utf8 --force --range 1200..99999", "");
    // Now every key would pass for a repeat.
    folder.run("dedup --set f --as guava:utf8", "new\n").assert_failed_with("100% of its bits");
    folder.bytes(&format!("rebuild f {NEW} 5000 --force"), lines(0..2000));
    assert_eq!(folder.text("filter f --as guava:utf8", lines(1998..2002)), "1998\n1999\n");
    folder.run("rebuild f --as guava:utf8", "1\n").assert_failed_with("under half");
}

#[test]
fn a_union_is_the_filter_of_all_the_keys() {
    let folder = Folder::new();
    for (name, keys) in [("a", 0..400), ("b", 300..900), ("all", 0..900), ("more", 1000..2000)] {
        folder.bytes(&format!("add {name} {NEW} 1000"), lines(keys));
    }
    let size: u64 = folder.text("union a b --as guava:utf8", "").trim().parse().unwrap();
    assert!(size.abs_diff(900) < 20, "{size}");
    folder.bytes("union a b -o a --as guava:utf8", "");
    assert!(folder.read("a") == folder.read("all"));
    folder.run("union a more -o c --as guava:utf8", "").assert_failed_with("overfull");
    folder.bytes("union a more -o c --as guava:utf8 --force", "");
    folder.write("other", std::fs::read(golden("guava/s0-utf8.bin")).unwrap());
    folder
        .run("union a other --as guava:utf8", "")
        .assert_failed_with("other: the filters can't be merged");
}

#[test]
fn an_exact_set_becomes_a_filter_of_just_its_size() {
    let folder = Folder::new();
    folder.bytes("add exact", lines(-500..500));
    folder.bytes("convert exact f --to guava:i64le --approx 1%", "");
    folder.bytes("add g --as guava:i64le --approx 1% --capacity 1000", lines(-500..500));
    assert!(folder.read("f") == folder.read("g"));
}

#[test]
fn keys_are_remembered_only_once_their_records_are_out() {
    let folder = Folder::new();
    folder.write("in", lines(0..200_000));
    for (set, kind) in
        [("f --as guava:utf8", " --approx 1e-9 --capacity 1e6"), ("r --as roaring", "")]
    {
        let dedup = format!("dedup --set {set}{kind}");
        assert_eq!(folder.text(&dedup, "1\n1\n2\n"), "1\n2\n");
        let mut failing = folder.command(&format!("{dedup} in"));
        run(failing.stdout(File::create("/dev/full").unwrap()), b"").assert_failed_with("No space");
        let rest = folder.text(&format!("{dedup} in"), "");
        assert!(rest == lines([0].into_iter().chain(3..200_000)), "{set}");
        assert_eq!(folder.text(&format!("{dedup} in"), ""), "");
    }
}

#[test]
fn a_stream_is_saved_as_it_goes_while_other_writers_wait() {
    let folder = Folder::new();
    let mut first = folder.command(&format!("dedup --set f {NEW} 1000")).spawn().unwrap();
    first.stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
    let started = Instant::now();
    while folder.run("has f --as guava:utf8 a", "").status != Some(0) {
        assert!(started.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(50));
    }
    let mut second = folder.command("dedup --set f --as guava:utf8").spawn().unwrap();
    let mut message = String::new();
    BufReader::new(second.stderr.as_mut().unwrap()).read_line(&mut message).unwrap();
    assert!(message.contains("waiting for another writer"), "{message}");
    assert_eq!(finish(first, b"b\n").stdout, b"a\nb\n");
    assert_eq!(finish(second, b"a\nb\nc\n").stdout, b"c\n");
}

#[test]
fn the_other_tools_own_write_is_never_overwritten() {
    let folder = Folder::new();
    folder.bytes(&format!("add f {NEW} 1000"), "a\n");
    let mut writer = folder.command("dedup --set f --as guava:utf8").spawn().unwrap();
    // More than a pipe holds, so it has opened the set by the time this is through.
    writer.stdin.as_mut().unwrap().write_all(&b"a\n".repeat(2 << 20)).unwrap();
    let theirs = std::fs::read(golden("guava/s1-utf8.bin")).unwrap();
    folder.write("f", &theirs);
    finish(writer, b"b\n").assert_failed_with("another program has changed the file");
    assert!(folder.read("f") == theirs);
}

#[test]
fn a_filter_larger_than_the_cap_is_read_in_place() {
    let folder = Folder::new();
    folder.bytes("add f --as go-bloom:raw --approx 1% --capacity 7e7", lines(0..30_000));
    let has = folder.run("has f --as go-bloom:raw 29999 30000", "");
    assert_eq!((has.status, &has.stdout[..]), (Some(1), &b"probably\nno\n"[..]));
    let outcome = folder.run("filter f --as go-bloom:raw --memory 64M --stats", lines(0..60_000));
    assert!(outcome.stdout == lines(0..30_000).as_bytes() && outcome.peak_mib() < 64.0);
    assert!(outcome.stderr.contains("looked up in the file"), "{}", outcome.stderr);
    assert!(folder.info("f --as go-bloom:raw --memory 64M", "keys").abs_diff(30_000) < 30);
}
