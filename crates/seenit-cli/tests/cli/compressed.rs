//! gzip and zstd, in and out.

use std::fs;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::files::{assert_live, assert_refused, folder, on_file, run_in};
use crate::run::{printed, run, seenit};

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd_with_window(text, 20)
}

fn zstd_with_window(text: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn numbers(count: u32) -> String {
    (0..count).map(|n| format!("{n}\n")).collect()
}

#[test]
fn every_member_is_read_whatever_the_name() {
    for pack in [gzip, zstd] {
        let members = [pack(b"a\nb"), pack(b""), pack(b"b\na\nc\n")].concat();
        assert_eq!(printed(&["dedup"], &members), b"a\nbb\nc\n");
        on_file("count -k a", "e.jsonl.gz", pack(b"{\"a\":1}\n{\"a\":\"1\"}\n"))
            .assert_prints("1\n");
        on_file("count", "t.CSV.zst", pack(b"a\n\"1\n2\"\n")).assert_prints("1\n");
        on_file("dedup", "t", pack(b"\xff\xfea\0\n\0a\0")).assert_prints("a\n");
        assert_live(&["dedup"], &[(&pack(b"a\n"), "a\n"), (&pack(b"a\nb\n"), "b\n")]);
    }
}

#[test]
fn a_cut_or_damaged_stream_is_refused() {
    for (pack, name) in [(gzip as fn(&[u8]) -> Vec<u8>, "gzip"), (zstd, "zstd")] {
        let mut packed = pack(numbers(100_000).as_bytes());
        let (len, cut) = (packed.len(), format!("the {name} stream is cut off"));
        for kept in [5, len / 2] {
            assert_refused("", "t", &packed[..kept], &cut);
        }
        assert_refused("", "t", &packed[..len - 1], &format!("t:100001: {cut}"));
        packed[len - 1] ^= 1;
        assert_refused("", "t", &packed, &format!("the {name} stream is damaged"));
    }
    assert_refused("", "t.xz", b"\xfd7zXZ\0\0", "pipe it through `xz -dc`");
}

#[test]
fn the_output_is_compressed_by_its_extension() {
    let text = numbers(200_000);
    let dir = folder(&[("in", text.repeat(2).as_bytes())]);
    run_in(&dir, "dedup in -o out.gz").assert_prints("");
    run_in(&dir, "dedup out.gz -o out.zst").assert_prints("");
    let read = |name| fs::read(dir.path().join(name)).unwrap();
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&read("out.gz")[..]).read_to_string(&mut unpacked).unwrap();
    assert!(unpacked == text);
    assert!(zstd::decode_all(&read("out.zst")[..]).unwrap() == text.as_bytes());
}

#[test]
fn windows_and_long_rows_count_against_the_cap() {
    let rows: String = (0..150_000).map(|n| format!("{n:0300},x\n")).collect();
    let long = format!("\"a\"\"{}\",\"{}\"\n", "k".repeat(900_000), "\"\",\n".repeat(3_900_000));
    let table = format!("id,v\n{rows}{long}{long}");
    let dir = folder(&[("t", &zstd_with_window(table.as_bytes(), 23))]);
    let outcome =
        run_in(&dir, r"dedup t -k id -i --pattern (\w+)$ --memory 64M --stats -o out.zst");
    assert!(outcome.stderr.contains("kept 150,001, dropped 1,"), "{}", outcome.stderr);
    assert!(outcome.peak_mib() <= 64.0, "{}", outcome.stderr);

    let wide = zstd_with_window(numbers(100_000).as_bytes(), 27);
    run(&mut seenit(&["count", "--memory", "64M"]), &wide).assert_failed_with("raise --memory");
    assert_eq!(printed(&["count", "--memory", "8G"], &wide), b"100000\n");
}
