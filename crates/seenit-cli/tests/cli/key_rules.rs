//! `-i`, `--normalize` and `--pattern`.

use crate::files::{assert_refused, on_file};
use crate::run::{printed, run, seenit};

#[test]
fn case_is_ignored_on_request() {
    on_file("dedup -i", "t", "Ann\nANN \nÉva\néva\nann\n7\n").assert_prints("Ann\nÉva\n7\n");
    on_file("dedup -i --raw", "t", "A\n\na \na\n\n").assert_prints("A\n\na \n");
    on_file("dedup -i -k a -k b", "t", "a,b\nX,y\nx,Y\n").assert_prints("a,b\nX,y\n");
    on_file("count -i -k a", "t.jsonl", "{\"a\":\"É\"}\n{\"a\":\"\\u00e9\"}\n")
        .assert_prints("1\n");
}

#[test]
fn normalizing_merges_spellings_that_look_alike() {
    let keys = "138\n１３８\n\u{202d}138\u{202c}\n\u{3000}138\u{a0}\né\ne\u{301}\n";
    on_file("count", "t", keys).assert_prints("6\n");
    on_file("dedup --normalize", "t", keys).assert_prints("138\né\n");
    on_file("dedup --normalize -k id", "t", format!("id\n{keys}")).assert_prints("id\n138\né\n");
    // A full-width backslash must not come to look like an escaped TAB.
    on_file("count --normalize -k a -k b", "t", "a,b\nx＼ty,z\nx\ty,z\n").assert_prints("2\n");
}

#[test]
fn a_pattern_picks_its_first_group_or_its_match() {
    let log = "GET /a user=7\r\nGET /b user=8\nPUT /c user=7\n";
    on_file(r"dedup --pattern user=(\d+)$", "t", log)
        .assert_prints("GET /a user=7\r\nGET /b user=8\n");
    on_file(r"count --pattern ^\w+", "t", log).assert_prints("2\n");
    on_file("count -i -k mail --pattern @(.*)", "t", "v,mail\n@1,a@X\n@2,b@x\n")
        .assert_prints("1\n");
    on_file(r"count --pattern \d", "t.csv", "a,b\n\"x\n1\",2\ny,1\n").assert_prints("1\n");
}

#[test]
fn a_line_that_the_pattern_misses_is_kept() {
    let log = "start\nid=1\n\nstart\nid=1\nid=\n";
    let message = "3 records have an empty or missing key (the first at t:1)";
    on_file(r"dedup --pattern id=(\d*)", "t", log)
        .assert_prints_and_says("start\nid=1\nstart\nid=\n", message);
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    assert_refused("--pattern (a", "t", "", "--pattern: unclosed group");
    assert_refused("--pattern a -k a -k b", "t", "", "one -k at most");
    assert_refused("--format lines -k a", "t", "", "lines have no columns");
    assert_refused("--format jsonl -d ;", "t", "", "are for tables");
    assert_refused("-d ab", "t", "", "expected one ASCII character");
    assert_refused("--encoding klingon", "t", "", "such as gb18030");
}

#[test]
fn rewriting_long_keys_stays_within_the_cap() {
    let long = |letter: &str, bytes| format!("{}\n", letter.repeat(bytes));
    let input = long("A", 1 << 20) + &long("a", 1 << 20);
    assert_eq!(printed(&["count", "-i", "--memory", "64M"], input.as_bytes()), b"1\n");
    let input = input + &long("b", 16 << 20);
    assert_eq!(printed(&["count", "-i", "--memory", "1G"], input.as_bytes()), b"2\n");
    let outcome = run(&mut seenit(&["count", "-i", "--memory", "64M"]), input.as_bytes());
    outcome.assert_failed_with(":3: rewriting this key may take more than 1 MiB; raise --memory");
}
