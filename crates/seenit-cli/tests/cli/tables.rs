//! CSV and its kin, as people save them.

use std::collections::HashSet;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::files::{assert_live, assert_refused, folder, on_file, run_in};
use crate::run::{Outcome, run, seenit};

fn by_id(table: &str) -> Outcome {
    on_file("dedup -k id", "t.csv", table)
}

/// Checks that of a table's rows only the `repeat`, which comes last, is dropped.
#[track_caller]
fn assert_drops(flags: &str, table: &str, repeat: &str) {
    on_file(format!("dedup {flags}").trim(), "t.csv", [table, repeat].concat())
        .assert_prints(table);
}

#[test]
fn keys_are_text_however_long_or_late() {
    assert_drops(
        "-k id",
        "id\n20260315123456789012\n20260315123456789013\n",
        "20260315123456789012\n",
    );
    let plain: String = (1000..31_000).map(|n| format!("{n},x\n")).collect();
    assert_drops("-k id", &format!("id,v\n{plain}0123,a\n123,b\n0012E3,c\n"), "0123,e\n");
}

#[test]
fn the_parts_of_a_compound_key_stay_apart() {
    assert_drops(
        "-k a -k b",
        "a,b,c\nab,cd,1\na,bcd,2\n\"a\tb\",c,3\na,\"b\tc\",4\na\\tb,c,5\na,,6\n,a,7\n",
        "\"ab\", cd,8\n",
    );
}

#[test]
fn cells_are_unquoted_and_trimmed() {
    assert_drops("-k id", "id,v\n123,a\n", "123\t,b\n\" 123 \",c\n  \"123\" ,d\n");
    assert_drops("-k id", "v,id\r\na,\"5\"\" pipe\"\r\n", "b,5\" pipe\nc,\"5\"\" pipe\"");
    assert_drops("-k id --raw", "id,v\n1,a\n 1,b\n\"1\",c\n2.02603E+17,d\n", "1,e\n");
}

#[test]
fn an_integer_saved_as_a_float_is_another_key_with_a_message() {
    let table = "id,v\n123,a\n123.0,b\n";
    by_id(table).assert_prints_and_says(table, "1 key ends in .0 (t.csv:3) among plain integers");
    assert_drops("-k id", "id\n1.0\n2.0\n", "1.0\n");
    assert_drops("-k a -k b", "a,b\n1,1.0\n", "1,1.0\n");
}

#[test]
fn an_id_that_a_spreadsheet_rounded_is_refused() {
    let message = "t.csv:4: the key 2.02603E+17 is a long number that a spreadsheet has rounded";
    for flags in ["-k id", "-k v -k id", "-k id -i"] {
        assert_refused(flags, "t.csv", "id,v\n1,\"a\nb\"\n\"2.02603E+17\",c\n", message);
    }
    assert_refused("", "t.csv", "id\n1\n2\n2.02603E+17\n", message);
    assert_drops("-k v", "id,v\n2.02603E+17,a\n", "1,a\n");
}

#[test]
fn the_header_is_found_under_whatever_stands_above_it() {
    for above in [
        "",
        "\u{feff}",
        "sep=;\r\n",
        "\u{feff}\"sep=;\"\n",
        "Orders, March\n",
        "id\n\n",
        "Orders;;\n;;\n",
        "id;4471\nExported;2026-03-15\n\n",
        "Who;;What\n",
        "\n\n",
    ] {
        for header in ["name;id;v", " Name ; ID ;V", "\"name\";\"Id \";\"v\"", "name;ｉｄ\u{a0};v"]
        {
            let table = format!("{above}{header}\na;1;x\nb;2;x\n");
            assert_drops("-k id", &table, "c;1;y\n");
            assert_drops("-k NAME", &table, "a;3;y\n");
        }
    }
    assert_drops("-k order_id", "# Exported today\nOrder Id\n1\n", "1\n");
    assert_drops("-k phone", "Our customers\nphone\n1\n", "1\n");
}

#[test]
fn a_header_is_found_by_its_shape_when_no_column_is_named() {
    for rows in ["name,v\na,x\nb,x\na,x\n", "name,v,w,y,z\na,x,1,2,3\nb,x,1,2,3\na,x,1,2,3\n"] {
        for (command, count) in [("count", "2\n"), ("count -k 1", "2\n"), ("count -k 2", "1\n")] {
            let under = |above: &str| on_file(command, "t.csv", format!("{above}{rows}"));
            for above in ["\u{feff}", "sep=,\n", "# Exported: today\n# By: me\n"] {
                under(above).assert_prints(count);
            }
            for above in ["Orders\n", "Orders,\n", ",Values\n", "Orders\n\n"] {
                under(above).assert_prints_and_says(
                    count,
                    "1 header was found under what looks like a title",
                );
            }
        }
    }
}

#[test]
fn a_last_row_of_totals_gets_a_message() {
    let table = "id,v\n1,2\nTotal,2\n\n";
    on_file("count -k id", "t.csv", table)
        .assert_prints_and_says("2\n", "looks like a total or a code fence (t.csv:3)");
    let table = format!("id,v\n{}1,2\n", "Total,2\n".repeat(100_000));
    on_file("count -k id", "t.csv", table).assert_prints("2\n");
}

#[test]
fn every_dialect_gives_what_the_clean_file_gives() {
    let rows =
        [["", "id", "v"], ["a,b;c|d", "1", "x"], ["", "2", "y\nz"], ["e", "3", ""], ["", "1", "w"]];
    for separator in [",", ";", "\t", "|", ", ", "; "] {
        for end in ["\n", "\r\n", "\r", "\r\r\n"] {
            for quote_all in [false, true] {
                let cell = |text: &str| match quote_all || text.contains([',', '\n']) {
                    true => format!("\"{text}\""),
                    false => text.to_owned(),
                };
                let lines = rows.map(|row| row.map(cell).join(separator) + end);
                for flags in ["-k id", "-k 2"] {
                    assert_drops(flags, &lines[..4].concat(), &lines[4]);
                }
                assert_drops("", &lines.concat(), &lines[2]);
            }
        }
    }
    assert_drops("-k id -d :", "a,b:id\n1,2:3\n", "4:3\n");
    assert_drops("-k id -z", "id,v\0a\nb,1\0a,2\0", "a,3\0");
    assert_drops("-k v", "id,v\r\n1\r,a\r\n2\r,b\r\n", "3\r,a\r\n");
}

#[test]
fn a_quote_matters_only_at_the_start_of_a_cell() {
    let table = "v,id\n\"a\nb\",1\n\"c,\"\"d\"\"\",2\n5\" pipe,3\nx,4\n6\" pipe,5\n\"so\" good,6\n";
    assert_drops("-k id", table, "y,4\n\"\n\",6\n");
}

#[test]
fn a_csv_file_is_compared_by_whole_rows() {
    assert_drops("", "a,b\n\"x\ny\",1\n\"x\nz\",1\n\"w\ny\",1\n", "\"x\nz\", \"1\"\r\n");
    on_file("dedup --format lines", "t.csv", "a\n\"x\na\n").assert_prints("a\n\"x\n");
}

#[test]
fn a_lone_column_is_never_cut() {
    assert_drops("-k name", "name\nSmith, John\nSmith, Jane\n", "\"Smith, John\"\n");
    assert_drops("-k 1", "name\nSmith, John\nSmith, Jane\n", "Smith, Jane\n");
}

#[test]
fn records_without_a_key_are_all_kept_and_counted_once() {
    let (table, message) = (
        "v,id\na,\nb,1\na,\nc\nd,\" \"\n",
        "4 records have an empty or missing key (the first at t.csv:2)",
    );
    let input = format!("{table}\n \ne,1\n");
    by_id(&input).assert_prints_and_says(table, message);
    on_file("dedup -k id --repeats", "t.csv", &input)
        .assert_prints_and_says("v,id\ne,1\n", message);
    on_file("count -k id", "t.csv", &input).assert_prints_and_says("1\n", message);
    assert!(
        on_file("dedup -k id --stats", "t.csv", &input)
            .stderr
            .contains("read 6, kept 5, dropped 1")
    );
}

#[test]
fn a_row_with_too_many_cells_gets_a_message() {
    let table = "name,id\na,1,\nSmith, J,2\n";
    by_id(table).assert_prints_and_says(table, "1 row has more cells than the header (t.csv:3)");
}

#[test]
fn a_table_needs_no_header() {
    assert_drops("-k 2 --no-header", "\u{feff}a;1\nb;2\n", "c;1\n");
    assert_drops("-k 1 --no-header", "\u{feff}a,1\n", "a,2\n");
    assert_refused("-k 3 --no-header", "t.csv", "a,1\n", "with --no-header they are 1 to 2");
    on_file("count -k 1", "t.csv", "7,a\n8,b\n").assert_prints_and_says("1\n", "use --no-header");
    on_file("count", "t.csv", "a@x\nb@x\na@x\n")
        .assert_prints_and_says("2\n", "1 row equals the header (t.csv:3)");
    assert_drops("-k 2026", "name,2026\na,1\n", "b,1\n");
}

#[test]
fn a_missing_column_is_an_error_that_lists_the_others() {
    let table = "Orders\n\nname,city,kind\nann,Oslo,id\nbob,Rome,x\n";
    assert_refused(
        "-k id",
        "t.csv",
        table,
        "t.csv: there is no column \"id\"; the columns are: name, city, kind",
    );
    assert_refused("-k 4", "t.csv", table, "there is no column \"4\"");
    assert_refused("-k id", "t.csv", "id,v,id\n1,2,3\n", "columns 1 and 3 are both \"id\"");
    assert_refused("-k id", "t.csv", "\x1b[2J,b\n1,2\n", "\\u{1b}[2J, b");
    assert_drops("-k ID", "id,ID\n1,2\n1,3\n", "4,3\n");
}

#[test]
fn an_unclosed_quote_is_refused_with_its_line() {
    let message = "t.csv:3: a quote that opens on this line is never closed";
    assert_refused("-k id", "t.csv", "id,v\n1,a\n2,\"b\n3,c\n", message);
    assert_refused("-k id", "t.csv", "id,v\n1,\"a\"\n2,\"b\n3,\"c\"\n4,d\n", message);
    assert_refused("", "t.csv", "\"id,v\n1,a\n", "t.csv:1: a quote that opens");
    let long =
        format!("id,v\n{}2,\"b\n{}", "1,\"\n\"\n".repeat(100_000), "3,\"\"\n".repeat(4 << 20));
    assert_refused(
        "-k id --memory 64M",
        "t.csv",
        long,
        "t.csv:200002: the record is longer than 16 MiB: a quote",
    );
}

#[test]
fn an_empty_table_has_no_records() {
    for table in ["", "\u{feff}", "\n\n"] {
        by_id(table).assert_prints("");
    }
    by_id("id,v").assert_prints("id,v\n");
}

#[test]
fn the_header_is_printed_once_and_later_files_must_match_it() {
    let dir = folder(&[
        ("empty.csv", b""),
        ("a.csv", b"id,v\n1,a"),
        ("b.csv", b"\xef\xbb\xbfTitle\n\n\"ID\", v\n1,b\n2,c\n\xef\xbb\xbf\"ID\", v\n3,d\n"),
        ("turned.csv", b"v,id\nd,1\ne,9\n"),
        ("semi.csv", b"id;v\n1;a\n"),
        ("c.jsonl", b"{\"id\":1}\n"),
    ]);
    run_in(&dir, "dedup -k id empty.csv a.csv b.csv").assert_prints("id,v\n1,a\n2,c\n3,d\n");
    run_in(&dir, "count -k id a.csv turned.csv semi.csv c.jsonl").assert_prints("2\n");
    let differ = "turned.csv: its columns (v, id) differ from those of a.csv (id, v)";
    run_in(&dir, "dedup -k id a.csv turned.csv").assert_failed_with(differ);
    run_in(&dir, "count -k 1 a.csv turned.csv").assert_failed_with(differ);
    run_in(&dir, "dedup -k id a.csv semi.csv").assert_failed_with("semi.csv: its separator is ';'");
    run_in(&dir, "dedup -k id a.csv c.jsonl")
        .assert_failed_with("c.jsonl: can't be printed after a.csv");
}

#[test]
fn a_paused_pipe_has_its_rows_printed_at_once() {
    assert_live(
        &["dedup", "-k", "id"],
        &[
            (b"Title\n", ""),
            (b"v,id\na,1\n\"b\n", "Title\nv,id\na,1\n"),
            (b"\",2\nc,1\n", "\"b\n\",2\n"),
        ],
    );
}

#[test]
fn messy_rows_match_a_hash_set_in_and_past_memory() {
    let mut random = SmallRng::seed_from_u64(1);
    let (mut input, mut seen) = (String::from("v,id\n"), HashSet::new());
    let mut expected = input.clone();
    for _ in 0..300_000 {
        let n = random.random_range(0..250_000);
        let key = match n % 50 {
            0 => String::new(),
            1..20 => n.to_string(),
            20..30 => format!("\"{n}\",\r\n."),
            _ => format!("{n:0400}"),
        };
        let cell = match key.contains('"') || random.random() {
            true => format!(" \"{}\"", key.replace('"', "\"\"")),
            false => key.clone(),
        };
        let other = ["", "x", "5\" pipe", "\"a,\nb\""][random.random_range(0..4)];
        let row = format!("{other},{cell}{}", ["\n", "\r\n"][random.random_range(0..2)]);
        input += &row;
        if key.is_empty() || seen.insert(key) {
            expected += &row;
        }
    }
    for (level, memory, flag) in
        [("plain", "1G", "-i"), ("avx2", "1G", "-q"), ("best", "64M", "--normalize")]
    {
        let mut command = seenit(&["dedup", "-k", "id", "--memory", memory, flag, "--stats"]);
        let outcome = run(command.env("SEENIT_CPU", level), input.as_bytes());
        assert!(outcome.stdout == expected.as_bytes(), "{level}: {}", outcome.stderr);
        assert_eq!(outcome.stderr.contains("outgrown --memory"), memory == "64M");
        assert!(memory != "64M" || outcome.peak_mib() <= 64.0, "{}", outcome.stderr);
    }
}
