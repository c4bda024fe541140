//! `seenit top`.

use std::fmt::Write;

use crate::run::{printed, run, seenit};

#[test]
fn prints_counts_from_the_highest_with_ties_in_order_of_key() {
    let input = b"b\n10\nc\r\nc\n\n9\na\nc\n007\n";
    assert_eq!(printed(&["top"], input), b"3\tc\n1\t9\n1\t10\n1\t007\n1\ta\n1\tb\n");
    assert_eq!(printed(&["top", "-n", "2"], input), b"3\tc\n1\t9\n");
    assert_eq!(printed(&["top", "-z"], b"a\nb\0a\nb\0"), b"2\ta\nb\0");
    assert_eq!(printed(&["top"], b""), b"");
    let alike = b"long-key-2\nlong-key\n\0\nlong-key-1\nlong\n5\n";
    let sorted = b"1\t5\n1\t\0\n1\tlong\n1\tlong-key\n1\tlong-key-1\n";
    assert_eq!(printed(&["top", "--raw", "-n", "5"], alike), sorted);
}

#[test]
fn counts_a_column_and_keeps_each_key_on_one_line() {
    let input = b"city,n\nOslo,1\n\"two\nlines\",2\nOSLO,3\n";
    assert_eq!(printed(&["top", "-k", "city", "-i"], input), b"2\toslo\n1\ttwo\\nlines\n");
}

#[test]
fn a_list_longer_than_a_page_is_whole() {
    let input: String = (0..50_000).chain(25_000..50_000).map(|n| format!("{n}\n")).collect();
    let twice = (25_000..50_000).map(|n| format!("2\t{n}\n"));
    let expected: String = twice.chain((0..25_000).map(|n| format!("1\t{n}\n"))).collect();
    assert!(
        printed(&["top", "-n", "1e18", "--memory", "64M"], input.as_bytes()) == expected.as_bytes()
    );
}

#[test]
fn past_the_memory_cap_it_still_finds_the_leaders_and_says_it_estimates() {
    let mut input = String::new();
    for n in 0..1_500_000 {
        writeln!(input, "rare-{n}").unwrap();
        input += if n % 100 == 0 { "early\n" } else { "" };
        input += if n % 10 == 0 && n >= 1_300_000 { "late\n" } else { "" };
    }
    let outcome =
        run(&mut seenit(&["top", "-n", "2", "--memory", "64M", "--stats"]), input.as_bytes());
    let output = str::from_utf8(&outcome.stdout).unwrap();
    let (late, rest) = output.split_once('\t').unwrap();
    assert!(
        (19_950..=20_000).contains(&late.parse().unwrap()) && rest == "late\n15000\tearly\n",
        "{output}"
    );
    assert!(outcome.stderr.contains("the counts are estimates") && outcome.peak_mib() <= 64.0);
}
