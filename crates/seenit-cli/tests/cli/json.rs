//! JSON Lines.

use crate::files::{assert_live, assert_refused, on_file};

/// Checks that the `repeats`, which come after the `lines`, are the only ones dropped.
#[track_caller]
fn assert_drops(flags: &str, lines: &[&str], repeats: &[&str]) {
    let kept = lines.join("\n") + "\n";
    on_file(&format!("dedup {flags}"), "e.jsonl", kept.clone() + &repeats.join("\n"))
        .assert_prints(kept);
}

#[test]
fn numbers_keep_every_digit_and_equal_their_strings() {
    assert_drops(
        "-k id",
        &[
            r#"{"id":20260315123456789012}"#,
            r#"{"id":20260315123456789013}"#,
            r#"{"id":7,"x":NaN}"#,
            r#"{"id":"07"}"#,
            r#"{"id":true}"#,
        ],
        &[
            r#"{"x":[{"id":1}], "id" : "7" }"#,
            r#"{"id":"20260315123456789013"}"#,
            r#"{"id":8,"id":7}"#,
        ],
    );
}

#[test]
fn escapes_are_decoded_in_names_and_values() {
    assert_drops(
        "-k 名",
        &["\u{feff}{\"名\":\"é/😀\"}\r", r#"{"名":"a\"b","cut":"\ud83d"}"#],
        &[r#"{"\u540d":"\u00e9\/\ud83d\ude00"}"#, "  ", r#"{"名":"a\u0022b"}"#],
    );
}

#[test]
fn a_path_reaches_into_objects() {
    assert_drops(
        "-k user.id",
        &[
            r#"{"id":1,"user":{"id":1}}"#,
            r#"{"user":{"x":{"id":1},"id":2},"users":{"id":1},"id":1}"#,
        ],
        &[r#"{"user.id":1}"#, r#"{"user":{"id":2},"resu":{"id":3}}"#],
    );
    assert_drops(
        "-k a.x -k b.x",
        &[r#"{"a":{"x":"ab"},"b":{"x":"cd"}}"#, r#"{"a":{"x":"a"},"b":{"x":"bcd"}}"#],
        &[r#"{"b":{"x":"cd"},"a":{"x":"ab"}}"#],
    );
}

#[test]
fn an_object_without_the_field_is_kept() {
    let lines = "{\"id\":1}\n{}\n{}\n{\"id\":null}\n{\"id\":\"\"}\n{\"x\":{\"id\":1}}\n";
    let message = "5 records have an empty or missing key (the first at e.NDJSON:2)";
    on_file("dedup -k id", "e.NDJSON", lines).assert_prints_and_says(lines, message);
}

#[test]
fn doubtful_keys_get_a_message() {
    let count = |lines| on_file("count -k id", "e.jsonl", lines);
    count("{\"id\":1}\n{\"id\":1.0}\n").assert_prints_and_says("2\n", "ends in .0 (e.jsonl:2)");
    count("{\"id\":\"a\"}\n{\"id\":\"a \"}\n")
        .assert_prints_and_says("2\n", "white space (e.jsonl:2)");
    count("{\"id\":2.02603e+17}\n").assert_failed_with("e.jsonl:1: the key 2.02603e+17");
}

#[test]
fn broken_json_is_refused_with_its_line() {
    let good = "{\"id\":1}\n\n".repeat(50_000);
    for (line, cause) in [
        (r#"{"id":2,"x":[1,]}"#, "broken JSON: trailing comma"),
        (r#"{"id":2} {"id":3}"#, "broken JSON: trailing characters"),
        (
            r#"{"id":2,"x":"cut"#,
            "broken JSON: EOF while parsing a string; each record must be whole",
        ),
        ("// note", "the line is not a JSON object"),
        ("[1]", "this is a JSON array"),
    ] {
        assert_refused(
            "-k id",
            "e.jsonl",
            format!("{good}{line}\n"),
            &format!("e.jsonl:100001: {cause}"),
        );
    }
    assert_refused("--format jsonl", "e", "1\n{\n", "e:2: broken JSON");
}

#[test]
fn nesting_has_a_stated_limit() {
    let nested =
        |depth| format!("{{\"id\":1,\"x\":{}1{}}}\n", "[".repeat(depth), "]".repeat(depth));
    on_file("count -k id", "e.jsonl", nested(200)).assert_prints("1\n");
    for depth in [202, 1_000_000] {
        assert_refused(
            "-k id",
            "e.jsonl",
            nested(depth),
            "e.jsonl:1: the JSON is nested more than 200 deep",
        );
    }
}

#[test]
fn other_kinds_of_file_are_named_with_a_way_out() {
    let array = "this is a JSON array, not JSON Lines; convert it with `jq -c '.[]'`";
    for text in ["[{\"id\":1},{\"id\":2}]", "\u{feff}[\n  {\n    \"id\": 1\n  }\n]\n"] {
        for (flags, name) in
            [("-k id", "e.json"), ("-k id", "e.jsonl"), ("-k id", "e"), ("", "e.json")]
        {
            assert_refused(flags, name, text, array);
        }
    }
    assert_refused("-k id", "e", "{\"id\":1,\"x\":2}\n", "add --format jsonl");
    for flags in ["", "-k id"] {
        assert_refused(
            flags,
            "e.xlsx",
            b"PK\x03\x04\x14\0",
            ".xlsx workbook; save the sheet as CSV",
        );
    }
    on_file("count -k [id]", "e", "[id],[v]\n1,2\n").assert_prints("1\n");
}

#[test]
fn a_paused_pipe_has_its_lines_printed_at_once() {
    let (one, two) = ("{\"a\":1}\n", "{\"a\":2}\n");
    assert_live(
        &["dedup", "-k", "a", "--format", "jsonl"],
        &[(one.as_bytes(), one), (two.as_bytes(), two)],
    );
}
