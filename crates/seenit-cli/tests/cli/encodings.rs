//! Text that isn't UTF-8.

use encoding_rs::GB18030;

use crate::files::{assert_live, assert_refused, folder, on_file, run_in};

fn gb18030(text: &str) -> Vec<u8> {
    GB18030.encode(text).0.into_owned()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn other_encodings_are_compared_as_bytes_and_printed_unchanged() {
    let names = "张三\n李四\n王五\n";
    on_file("dedup", "t", gb18030(&names.repeat(2))).assert_prints(gb18030(names));
    let table = "name,v\n张三,1\n李四,1\n王五,1\n";
    on_file("dedup -k name", "t", gb18030(&format!("{table}李四,2\n")))
        .assert_prints(gb18030(table));
}

#[test]
fn decoded_input_is_printed_as_utf8() {
    let table = "姓名|v\n億|1\n𠀀|2\n";
    let input = gb18030(&format!("{table}{}", "億|3\n".repeat(100_000)));
    on_file("dedup -k 姓名 --encoding gb18030", "t", &input).assert_prints(table);
    assert_refused("-k 姓名", "t", &input, "the header is not UTF-8, so name its encoding");
}

#[test]
fn keys_in_two_encodings_match_once_decoded_and_get_a_message_otherwise() {
    let names = "张三\n李四\n";
    let dir = folder(&[("known", format!("\u{feff}{names}").as_bytes()), ("new", &gb18030(names))]);
    run_in(&dir, "count known new --encoding gb18030").assert_prints("2\n");
    run_in(&dir, "count known new").assert_prints_and_says("4\n", "known is UTF-8 and new is not");
}

#[test]
fn what_would_misread_a_second_byte_names_the_flag() {
    for (flags, name, text) in [
        ("-i", "t", "a\n丄\n"),
        ("--normalize", "t", "a\n丄\n"),
        ("--pattern .", "t", "a\n丄\n"),
        ("-k a -i", "t", "a\n丄\n"),
        ("-k b", "t", "a|b\n億|1\n"),
        ("-k a", "t.jsonl", "{}\n{\"a\":\"乗\"}\n"),
    ] {
        assert_refused(flags, name, gb18030(text), &format!("{name}:2: the text is not UTF-8"));
        assert_refused(flags, name, gb18030(text), "--encoding");
    }
}

#[test]
fn utf16_with_a_mark_needs_no_flag() {
    let table = "市\tv\r\n上海\t1\r\n上饶\t1\r\n😀\t1\r\n";
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let input = utf16(&format!("\u{feff}{table}上海\t2\r\n"), bytes);
        on_file("dedup -k 市", "t.txt", &input).assert_prints(table);
        on_file("count", "t.txt", &input).assert_prints("5\n");
    }
    assert_live(&["dedup"], &[(b"\xff", ""), (b"\xfe\x0a\x4e\n\0", "上\n")]);
}

#[test]
fn malformed_text_is_refused_rather_than_replaced() {
    assert_refused("--encoding gbk", "t", b"a\nb\n\x81\x20\n", "t:3: the text is not valid GBK");
    assert_refused("", "t", b"\xff\xfea\0\n\0b", "t:2: the text is not valid UTF-16LE");
    on_file("dedup --raw", "t", b"\xff\xfea\n").assert_prints(b"\xff\xfea\n");
}

#[test]
fn a_gb18030_file_matches_a_utf8_set_or_the_encoding_is_named() {
    let (names, dir) = ("张三\n李四\n", crate::folder::Folder::new());
    std::fs::write(dir.path("names"), gb18030(names)).unwrap();
    assert_eq!(dir.run("add set", names).stderr, "");
    dir.run("filter set names --encoding gb18030", "").assert_prints(names);

    let outcome = dir.run("filter set names", "");
    assert_eq!((outcome.status, outcome.stdout.len()), (Some(0), 0));
    assert!(outcome.stderr.contains("names is not UTF-8") && outcome.stderr.contains("GB18030"));
}
