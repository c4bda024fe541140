//! Roaring, BitSet and SETBIT files.

use super::manifest::entries;
use super::{Folder, lines, members_as_lines};

const FORMATS: [(&str, u64); 5] = [
    ("roaring", u32::MAX as u64),
    ("roaring64", u64::MAX),
    ("bitset", i32::MAX as u64),
    ("bitset-longs", i32::MAX as u64),
    ("redis-bitmap", u32::MAX as u64),
];

#[test]
fn recorded_bitmaps_are_read_and_written_bit_for_bit() {
    let folder = Folder::new();
    for entry in entries(&["java-bitset", "redis-setbit"]) {
        folder.write("theirs", entry.bytes());
        let (format, set) = (entry.format(), format!("theirs --as {}", entry.format()));
        folder.assert_answers(&set, &entry);
        assert_eq!(folder.info(&set, "keys"), entry.number("cardinality"));
        let has = folder.run(&format!("has {set} 400009 400010 007 x 99999999999"), "");
        assert_eq!(has.stdout, b"yes\nno\nno\nno\nno\n");

        folder.bytes(&format!("convert theirs own --as {format}"), "");
        assert_eq!(folder.text("list own", ""), folder.text(&format!("list {set}"), ""));
        folder.bytes(&format!("convert own {format} --to {format}"), "");
        folder.bytes(&format!("add added.{format} --as {format}"), members_as_lines(&entry));
        assert!(folder.read(&format) == entry.bytes());
        assert!(folder.read(&format!("added.{format}")) == entry.bytes());
    }
}

#[test]
fn a_key_that_the_target_cannot_hold_is_an_error_and_no_loss() {
    for (format, most) in FORMATS {
        let (folder, past) = (Folder::new(), (u128::from(most) + 1).to_string());
        folder.bytes(&format!("add to --as {format}"), "5\n");
        let before = folder.read("to");
        for (number, key) in [&past, "-1", "007", "ann"].into_iter().enumerate() {
            folder.bytes(&format!("add from{number}"), lines(["1", key]));
            let message = format!("{format} can't hold the key \"{key}\"");
            folder
                .run(&format!("convert from{number} to --to {format}"), "")
                .assert_failed_with(&message);
            folder
                .run(&format!("add to --as {format}"), lines(["1", key]))
                .assert_failed_with(&message);
        }
        assert!(folder.read("to") == before && folder.names().len() == 5);
        folder.bytes(&format!("add to --as {format}"), lines([most]));
        assert_eq!(folder.text(&format!("list to --as {format}"), ""), lines([5, most]));
    }
}

#[test]
fn a_file_of_another_format_is_refused_by_name() {
    let folder = Folder::new();
    folder.bytes("add own", "1\n");
    folder.bytes("add narrow --as roaring --range 1..9", "");
    folder.bytes("add wide --as roaring64 --range 1..9", "");
    folder.bytes("add guava --as guava:raw --approx 1% --capacity 1000", "a\n");
    folder.write("cut", &folder.read("narrow")[..13]);
    folder.write("input", lines(1..100));
    folder.write("boast", [0x3a, 0x30, 0, 0, 0xff, 0xff, 0, 0]);
    for (set, message) in [
        ("own --as bitset", "seenit's own"),
        ("narrow --as roaring64", "narrow: this is not a roaring64 file, but a roaring bitmap"),
        ("wide --as roaring", "but a roaring64 bitmap"),
        ("narrow --as redis-bitmap", "but a roaring bitmap"),
        ("guava --as bitset", "but a guava filter"),
        ("input --as bitset", "input: this is not a bitset file, but text"),
        ("input --as redis-bitmap", "but text"),
        ("cut --as roaring", "cut: this is not a whole roaring file: it is cut off"),
        ("cut --as bitset-longs", "cut off"),
        ("boast --as roaring", "cut off"),
    ] {
        folder.run(&format!("list {set}"), "").assert_failed_with(message);
        folder
            .run(&format!("convert own {}", set.replace("--as", "--to")), "")
            .assert_failed_with(message);
    }
}

#[test]
fn the_cap_holds_on_sets_of_any_size() {
    let folder = Folder::new();
    folder.bytes("add dense --as roaring --range 0..4294967295 --memory 64M", "");
    assert_eq!(folder.info("dense --as roaring", "keys"), 1 << 32);
    assert!(folder.read("dense").len() < 1 << 20);

    let keys = lines((0..1_500_000u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 26));
    folder.bytes("add own", &keys);
    for line in ["convert own wide --to roaring64", "convert wide back --as roaring64"] {
        let outcome = folder.run(&format!("{line} --memory 64M --stats"), "");
        assert!(outcome.status == Some(0) && outcome.peak_mib() < 64.0, "{}", outcome.stderr);
    }
    assert!(folder.text("list back", "") == folder.text("list own", ""));
}

#[test]
fn a_key_that_the_format_refuses_is_named_with_its_file_and_line() {
    let folder = Folder::new();
    folder.write("first", "1\n2\n");
    folder.write("second", "7\n".repeat(300_000) + "\n007\n8\n");
    folder.write("table.csv", "note,id\n\"two\nlines\",1\n,x\n");
    for set in ["r --as roaring", "g --as guava:i64le --approx 1% --capacity 100"] {
        folder.run(&format!("add {set} first second"), "").assert_failed_with("second:300002: ");
        folder.run(&format!("add {set} table.csv -k id"), "").assert_failed_with("table.csv:4: ");
    }
}

#[test]
fn an_address_without_its_scheme_makes_no_file() {
    let folder = Folder::new();
    folder.run("add localhost:6379#ids", "1\n").assert_failed_with("starts with redis://");
    folder.bytes("add ./localhost:6379#ids", "1\n");
    assert_eq!(folder.text("list localhost:6379#ids", ""), "1\n");
}
