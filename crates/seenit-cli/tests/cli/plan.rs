//! `seenit plan`.

use crate::run::{printed, run, seenit};

fn plan(flags: &str) -> String {
    let args: Vec<&str> = ["plan"].into_iter().chain(flags.split(' ')).collect();
    String::from_utf8(printed(&args, b"")).unwrap()
}

fn row<'a>(plan: &'a str, name: &str) -> &'a str {
    plan.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{plan}"))
}

#[test]
fn four_billion_ids_fit_a_gigabyte_as_a_bitmap() {
    let plan = plan("--keys 4e9 --max-key 2^32 --memory 1G");
    let bitmap = row(&plan, "exact set, as a bitmap");
    assert!(bitmap.contains("512.00 MiB") && bitmap.ends_with("none  yes"), "{plan}");
    assert!(plan.ends_with("Use the exact set, as a bitmap: seenit dedup --memory 1G\n"), "{plan}");
}

#[test]
fn a_billion_urls_fit_two_gigabytes_as_a_fixed_filter() {
    let plan = plan("--keys 1e9 --memory 2G");
    assert!(
        row(&plan, "exact set of text").ends_with("no") && row(&plan, "growing").ends_with("no")
    );
    assert!(
        row(&plan, "Use the fixed Bloom filter").ends_with("% --capacity 1000000000"),
        "{plan}"
    );
}

#[test]
fn the_command_advised_runs_within_the_memory() {
    for keys in ["1e7", "2e7", "3e7"] {
        let plan = plan(&format!("--keys {keys} --memory 64M"));
        let advice = row(&plan, "Use the fixed").split_once("seenit ").unwrap().1;
        assert_eq!(printed(&advice.split(' ').collect::<Vec<_>>(), b"a\na\n"), b"a\n");
    }
}

#[test]
fn says_when_nothing_fits_or_the_facts_contradict() {
    assert!(plan("--keys 1e12 --memory 64M").contains("Nothing fits in memory"));
    run(&mut seenit(&["plan", "--keys", "100", "--max-key", "5"]), b"")
        .assert_failed_with("that many integers");
}
