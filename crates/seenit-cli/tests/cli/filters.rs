//! `dedup` with `--approx`, `--capacity` and `--window`.

use std::io::{BufRead, BufReader, Write};
use std::thread::sleep;
use std::time::Duration;

use crate::run::{printed, run, seenit};

fn lines(prefix: &str, numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    numbers.flat_map(|n| format!("{prefix}{n}\n").into_bytes()).collect()
}

#[test]
fn a_filter_drops_every_repeat_and_few_new_keys() {
    for prefix in ["", "user:"] {
        let input = lines(prefix, (0..600_000).chain(0..600_000));
        for flags in [&[][..], &["--capacity", "600k"], &["--window", "1h"]] {
            let output = printed(&[&["dedup", "--approx", "1%"], flags].concat(), &input);
            let kept = str::from_utf8(&output).unwrap().lines();
            let kept: Vec<u64> = kept.map(|line| line[prefix.len()..].parse().unwrap()).collect();
            assert!(kept.is_sorted_by(|a, b| a < b), "{flags:?}");
            assert!((594_000..600_000).contains(&kept.len()), "{flags:?}: {}", kept.len());
        }
    }
}

#[test]
fn a_filter_follows_the_key_rules() {
    let input = b"id,n\n7,a\n007,b\n,c\n 7 ,d\n,e\n";
    let outcome = run(&mut seenit(&["dedup", "--approx", "1e-9", "-k", "id"]), input);
    assert_eq!(outcome.stdout, b"id,n\n7,a\n007,b\n,c\n,e\n");
}

#[test]
fn a_full_filter_is_an_error_and_leaves_the_output_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("out.txt");
    let flags = ["dedup", "--approx", "1e-9", "--capacity", "3"];
    assert_eq!(printed(&flags, b"a\nb\nc\na\n"), b"a\nb\nc\n");
    let outcome = run(seenit(&flags).arg("-o").arg(&target), b"a\nb\nc\nd\n");
    outcome.assert_failed_with("more new keys than --capacity 3");
    assert!(!target.exists());
}

#[test]
fn a_filter_that_reaches_the_memory_cap_stops() {
    let flags = ["dedup", "--memory", "64M", "--approx", "1e-11"];
    let outcome = run(&mut seenit(&flags), &lines("", 0..6_000_000));
    outcome.assert_failed_with("the filter has reached --memory");
    // Doubling alone would have stopped at 1,835,008 keys.
    assert!(outcome.stdout.len() > lines("", 0..2_200_000).len(), "{}", outcome.stdout.len());
    run(seenit(&flags[..3]).args(["--approx", "1%", "--capacity", "1e9"]), b"")
        .assert_failed_with("the filter needs 1.16 GiB");
}

#[test]
fn an_exact_window_that_outgrows_the_memory_cap_goes_on() {
    let long = [vec![b'y'; 16 << 20], vec![b'\n']].concat();
    let distinct = [lines(&"x".repeat(1000), 0..80_000), long, lines("", 0..100_000)].concat();
    let mut command = seenit(&["dedup", "--memory", "64M", "--window", "1h", "--stats"]);
    let outcome = run(&mut command, &distinct.repeat(2));
    assert!(outcome.stdout == distinct && outcome.peak_mib() <= 64.0, "{}", outcome.stderr);
    assert_eq!(outcome.stderr.matches("have outgrown --memory").count(), 1);
}

#[test]
fn a_window_forgets_by_the_clock() {
    for flags in [&[][..], &["--approx", "1e-6"]] {
        let mut child = seenit(&["dedup", "--window", "400ms"]).args(flags).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        input.write_all(b"a\na\nb\n").unwrap();
        assert!(output.by_ref().take(2).eq(["a", "b"]));
        sleep(Duration::from_millis(520));
        input.write_all(b"b\nb\n").unwrap();
        drop(input);
        assert!(output.eq(["b"]) && child.wait().unwrap().success());
    }
}

#[test]
fn bad_values_are_refused_with_an_example() {
    for (flags, message) in [
        (&["--approx", "1"][..], "such as 1%"),
        (&["--approx", "1e-40"], "use an exact set"),
        (&["--capacity", "10"], "--approx"),
        (&["--approx", "1%", "--capacity", "0"], "the least is 1"),
        (&["--window", "24"], "with its unit"),
        (&["--window", "0s"], "with its unit"),
    ] {
        run(seenit(&["dedup"]).args(flags), b"").assert_failed_with(message);
    }
}
