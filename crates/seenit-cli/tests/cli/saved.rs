//! The commands on saved sets.

use std::collections::HashSet;
use std::fs;

use crate::folder::Folder;
use crate::memory::too_many_keys;

const KINDS: [&str; 4] =
    ["", " --window 1h", " --approx 1e-9", " --approx 1e-9 --capacity 100 --window 1h"];

#[test]
fn every_kind_of_set_remembers_between_runs() {
    for (flags, kind) in KINDS.into_iter().zip(["exact", "exact-window", "bloom", "bloom-window"]) {
        let folder = Folder::new();
        assert_eq!(folder.printed(&format!("dedup --set s{flags}"), "7\na\n7\n"), "7\na\n");
        assert_eq!(folder.printed("dedup --set s", "a\r\n007\n 7\nb"), "007\nb\n");
        assert_eq!(
            folder.printed(&format!("dedup --repeats --set s{flags}"), "c\nb\nc\n"),
            "b\nc\n"
        );
        folder.printed("add s --range 10..12 --range 11..13 -", "-5\n");
        assert_eq!(folder.printed("filter s", "z\n13\nc\n13\n14\n"), "13\nc\n13\n");
        assert_eq!(folder.printed("filter -v s", "z\n13\nc\nz\n"), "z\nz\n");

        let yes = if kind.starts_with("exact") { "yes\n" } else { "probably\n" };
        assert_eq!(folder.printed("has s 7 -5 a\r", ""), yes.repeat(3));
        let outcome = folder.run("has s 8 7", "");
        assert_eq!((outcome.status, outcome.stdout), (Some(1), format!("no\n{yes}").into_bytes()));

        let bytes = folder.path("s").metadata().unwrap().len();
        let json = folder.printed("info s --json", "");
        assert!(
            json.starts_with(&format!("{{\"kind\":\"{kind}\",\"keys\":10,\"bytes\":{bytes},")),
            "{json}"
        );
        assert_eq!(folder.printed("info s", "").contains("promised rate  1e-9"), yes != "yes\n");

        folder.printed("rebuild s", "1\n2\n3\n4\n5\n");
        assert_eq!(folder.printed("filter s", "7\n5\n"), "5\n");
        assert!(folder.printed("info s", "").contains(&format!("{kind}\n")));
        assert_eq!(folder.names().len(), 1);
    }
}

#[test]
fn exact_sets_are_listed_reduced_and_combined() {
    let folder = Folder::new();
    folder.printed("add a", "x\n100\n9\n18446744073709551615\n3\ngone\n");
    folder.printed("remove a", "gone\n3\nnever\n");
    assert_eq!(folder.printed("list a", ""), "9\n100\n18446744073709551615\nx\n");
    folder.printed("add b --window 1d", "x\ny\n9\n");
    for (command, size) in
        [("union a b", 5), ("intersect a b", 2), ("diff a b", 2), ("diff b a b", 0)]
    {
        assert_eq!(folder.printed(command, ""), format!("{size}\n"));
    }
    assert_eq!(folder.printed("intersect b a -o a", ""), "");
    assert_eq!(folder.printed("list -z a", ""), "9\0x\0");
    assert!(folder.printed("info a", "").starts_with("kind           exact\n"));
}

#[test]
fn four_billion_neighbours_are_added_at_once() {
    let folder = Folder::new();
    folder.printed("add s --range 0..3999999999", "");
    folder.printed("remove s", "12345\n");
    assert_eq!(folder.run("has s 3999999999 4000000000 12345", "").stdout, b"yes\nno\nno\n");
    assert!(folder.printed("info s", "").contains("keys           3999999999\n"));
    for (range, why) in [("5..4", "ends before"), ("5", "0..999"), ("0..1e15", "at most 2^40")] {
        folder.run(&format!("add t --range {range}"), "").assert_failed_with(why);
    }
    assert_eq!(folder.names().len(), 1);
}

#[test]
fn a_set_applies_its_own_key_rules() {
    let folder = Folder::new();
    folder.printed("add s -i --normalize", "Straße\n１３８\n");
    assert_eq!(folder.printed("dedup --set s", "STRASSE\n138\nNew\n"), "New\n");
    assert_eq!(folder.printed("has s NEW ｎｅｗ\u{3000}", ""), "yes\nyes\n");
    assert_eq!(folder.printed("filter s -k name", "id,name\n1,nEw\n3,old\n"), "id,name\n1,nEw\n");
    folder.printed("add raw --raw", "a \n\n");
    assert_eq!(folder.printed("dedup --set raw", "a\na \n\n"), "a\n");
    folder.run("union s raw", "").assert_failed_with("raw: its key rules");
}

#[test]
fn records_without_a_key_are_kept_and_never_stored() {
    let folder = Folder::new();
    let table = "id,mail\n1,\n2,a\n3,\n4,b\n5,a\n";
    assert_eq!(folder.run("dedup --set s -k mail", table).stdout, b"id,mail\n1,\n2,a\n3,\n4,b\n");
    assert_eq!(folder.run("dedup --set s -k mail", table).stdout, b"id,mail\n1,\n3,\n");
    assert_eq!(folder.run("filter s -k mail", table).stdout, b"id,mail\n2,a\n4,b\n5,a\n");
    assert_eq!(folder.keys("s"), HashSet::from(["a".into(), "b".into()]));
    folder.run("add pairs -k id -k mail", table);
    assert_eq!(folder.printed("has pairs 1\t 2\ta", ""), "yes\nyes\n");
}

#[test]
fn a_refused_command_says_why_and_changes_nothing() {
    let folder = Folder::new();
    folder.printed("add exact", "1\n2\n3\n");
    folder.printed("add bloom --approx 1% --capacity 5", "1\n");
    folder.printed("add recent --approx 1% --window 1h", "1\n");
    folder.write("text", "1\n2\n");
    folder.write("empty", "");
    let contents = || {
        ["exact", "bloom", "recent", "text", "empty"]
            .map(|name| fs::read(folder.path(name)).unwrap())
    };
    let before = contents();
    for (command, why) in [
        (
            "add exact --approx 1%",
            "exact: --approx 0.01 contradicts the set, which was made without",
        ),
        ("add bloom --approx 2%", "which was made with --approx 0.01"),
        ("dedup --set recent --window 2h", "which was made with --window 1h"),
        ("filter exact -i", "-i contradicts"),
        ("has exact 1 --raw", "--raw contradicts"),
        ("rebuild exact --normalize", "add --force"),
        ("rebuild exact /dev/null", "0 keys, under half of its 3"),
        ("rebuild bloom /dev/null", "under half"),
        ("list bloom", "can't be listed"),
        ("remove bloom", "can't forget a key"),
        ("intersect bloom bloom", "union only"),
        ("union exact bloom", "one is exact and one a filter"),
        ("union recent recent", "with a window can't be merged"),
        ("add bloom --range 1..100", "bloom: the filter is full"),
        ("add text", "text: this is not a seenit set"),
        ("add empty", "empty: this is not a seenit set"),
        ("add .", ".: this is not a seenit set"),
        ("dedup --set text", "not a seenit set"),
        ("rebuild text --force", "not a seenit set"),
        ("union exact exact -o text", "not a seenit set"),
        ("has text 1", "not a seenit set"),
        ("dedup --set exact -o text", "text: exists"),
        ("dedup --set new -o new", "new: is both the set and the output"),
        ("filter exact -o exact", "both the set and the output"),
        ("list exact -o exact", "both the set and the output"),
        ("add exact exact", "both the set and an input"),
        ("add new missing", "missing: No such file"),
        ("add no/such/folder", "no/such/folder: No such file"),
        ("remove new", "new: there is no such set"),
        ("filter new", "no such set"),
        ("has new 1", "no such set"),
        ("list new", "no such set"),
        ("info new", "no such set"),
        ("union exact new -o other", "no such set"),
    ] {
        let outcome = folder.run(command, "4\n5\n");
        outcome.assert_failed_with(why);
        assert!(
            outcome.stdout.is_empty() && contents() == before && folder.names().len() == 5,
            "{command}"
        );
    }
    folder
        .shell("echo 9 | \"$0\" dedup --set exact >> exact")
        .assert_failed_with("both the set and");
    folder.printed("rebuild bloom --force --approx 1e-6 --capacity 1000", "");
    assert!(folder.printed("info bloom --json", "").contains("\"capacity\":1000,\"rate\":1e-6,"));
}

#[test]
fn a_set_larger_than_memory_holds_the_cap() {
    let folder = Folder::new();
    let inputs = [1, 2].map(too_many_keys);
    folder.write("0", &inputs[0]);
    folder.write("1", &inputs[1]);
    let capped = |command, input| folder.capped(command, input);
    let lines = |input: usize| inputs[input].split_inclusive('\n');
    let (mut first, mut both) = (HashSet::new(), HashSet::new());
    // A stream is answered as it goes, and a file through piles.
    let new: String = lines(0).filter(|line| first.insert(*line)).collect();
    assert!(capped("dedup --set a", &inputs[0]) == new);
    assert!(folder.path("a").metadata().unwrap().len() > 64 << 20);
    assert!(
        capped("filter a 1", "") == String::from_iter(lines(1).filter(|line| first.contains(line)))
    );
    fs::copy(folder.path("a"), folder.path("b")).unwrap();
    let new: String = lines(1).filter(|line| !first.contains(line) && both.insert(*line)).collect();
    assert!(capped("dedup --set b 1", "") == new);

    capped("rebuild c 1", "");
    assert_eq!(capped("diff c a", ""), format!("{}\n", both.len()));
    capped("remove b 0", "");
    assert!(capped("list b", "").split_inclusive('\n').collect::<HashSet<_>>() == both);
}

#[test]
fn the_longest_records_are_saved_under_the_least_cap() {
    let folder = Folder::new();
    let [a, b, c] = ["a", "b", "c"].map(|end| "x".repeat((16 << 20) - 1) + end + "\n");
    let many = too_many_keys(5);
    let many = &many[..=many[..40 << 20].rfind('\n').unwrap()];
    folder.write("in", [many, &b, &a, &b].concat());
    assert!(folder.capped("dedup --set s", &[&a, "1\n", &a].concat()) == a.clone() + "1\n");
    assert!(folder.capped("dedup --set s in", "").ends_with(&format!("\n{b}")));
    assert!(folder.capped("filter s", &[&c[..], &b].concat()) == b);
    folder.capped("add t", &[&c[..], &a].concat());
    folder.capped("intersect t s -o both", "");
    assert!(folder.capped("list both", "") == a);
    folder.capped("remove t in", "");
    assert!(folder.capped("list t", "") == c);
}

#[test]
fn a_filter_larger_than_memory_holds_the_cap_and_gives_the_same_answers() {
    let folder = Folder::new();
    let lines = |keys: std::ops::Range<u32>| String::from_iter(keys.map(|key| format!("{key}\n")));
    folder.write("in", lines(0..700_000).repeat(2));
    let flags = "--approx 1e-9 --capacity 13e6";
    assert!(folder.capped(&format!("dedup --set a in {flags}"), "") == lines(0..700_000));
    assert!(folder.path("a").metadata().unwrap().len() > 64 << 20);
    assert!(folder.capped("dedup --set a", &lines(650_000..750_000)) == lines(700_000..750_000));
    folder.capped(&format!("rebuild b {flags}"), &lines(800_000..900_000));
    folder.capped("union a b -o b", "");
    folder.write("in", lines(600_000..1_000_000));
    assert!(folder.capped("filter b in", "") == lines(600_000..750_000) + &lines(800_000..900_000));

    let before = folder.path("b").metadata().unwrap().len();
    folder.printed("add b", "one more\n");
    assert!(folder.path("b").metadata().unwrap().len() - before < 2000);
    assert_eq!(folder.printed("has b 5 800000", ""), "probably\nprobably\n");
}

#[test]
fn a_copy_of_a_window_is_a_window() {
    for (flags, kind) in [("", "exact-window"), (" --approx 1%", "bloom-window")] {
        let folder = Folder::new();
        folder.printed(&format!("add s --window 1h{flags}"), "1\na\n");
        folder.printed("convert s copy", "");
        assert!(folder.printed("info copy", "").contains(kind));
        assert_eq!(folder.printed("filter copy", "1\n2\na\n"), "1\na\n");
    }
}

#[test]
fn a_year_of_daily_sets_is_combined_within_the_cap() {
    let folder = Folder::new();
    let ids = (0..40_000u64).map(|id| format!("{}\nuser {id}\n", id << 20));
    folder.printed("add day", &String::from_iter(ids));
    assert_eq!(folder.capped(&format!("union{}", " day".repeat(365)), ""), "80000\n");
}
