//! `convert` and the set operations, between files and servers.

use std::time::{Duration, SystemTime};

use seenit_test_servers::{Module, Server};

use super::{Machine, distinct, mixed, numbers};

#[test]
fn an_exact_set_goes_through_every_store_and_comes_back() {
    let (ours, plain, machine) =
        (Server::start(Module::Loaded), Server::start(Module::Absent), Machine::new());
    let keys = mixed(0..40_000) + "007\n18446744073709551615\n";
    machine.printed("add first", &keys);
    machine.printed(&format!("add {}", plain.address("a")), "replaced\n");
    let stops = [
        ours.address("a"),
        plain.address("a"),
        plain.address("b"),
        ours.address("b"),
        "last".into(),
    ];
    let mut from = "first";
    for to in &stops {
        machine.printed(
            &format!("convert {from} {to} {}", if to.ends_with("#b") { "--parts 3" } else { "" }),
            "",
        );
        from = to;
    }
    assert_eq!(distinct(&machine.printed("list last", "")), distinct(&keys));

    let (bits, ids) = (plain.address("bits"), numbers((0..2_000_000).step_by(97)));
    machine.fails(&format!("convert first {bits} --to redis-bitmap"), "", "below 2^32");
    machine.printed("add ids", &ids);
    machine.printed(&format!("convert ids {bits} --to redis-bitmap"), "");
    machine.printed(&format!("convert {bits} ids-again"), "");
    assert_eq!((machine.printed("list ids-again", ""), plain.ask("GETBIT bits 97")), (ids, 1));

    machine.printed("add folded -i", "Ann\n");
    machine.fails(&format!("convert folded {}", ours.address("c")), "", "no -i or --normalize");
}

#[test]
fn sets_combine_wherever_they_are() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine) = (Server::start(module), Machine::new());
        let [a, b, c] = ["a", "b", "c"].map(|name| server.address(name));
        machine.printed(&format!("add {a}"), &mixed(0..600));
        machine.printed(&format!("add {b} --parts 4"), &mixed(400..1000));
        machine.printed("add file --raw", &mixed(500..2000));
        assert_eq!(machine.printed(&format!("union {a} {b}"), ""), "1000\n");
        assert_eq!(machine.printed(&format!("intersect file {a} {b}"), ""), "100\n");
        machine.printed(&format!("diff {b} file -o {c} --parts 2"), "");
        machine.printed(&format!("diff {a} {c} -o {a}"), "");
        machine.printed(&format!("union {a} {a} -o out"), "");
        assert_eq!(
            distinct(&machine.printed("list out", "")),
            distinct(&mixed((0..400).chain(500..600)))
        );
        machine.fails(
            &format!("union {a} {}", server.address("typo")),
            "",
            "#typo: there is no such set",
        );
        machine.printed("add folded -i", "Ann\n");
        machine.fails(&format!("union folded {a}"), "", "#a: its key rules");
    }
}

#[test]
fn the_result_is_the_same_whichever_sets_are_read_and_whichever_are_asked() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    let sets = [
        (server.address("large"), "--parts 3", 0..50_000),
        (server.address("small"), "", 49_900..50_100),
        ("file".into(), "", 20_000..50_050),
    ];
    for (set, flags, range) in &sets {
        machine.printed(&format!("add {set} {flags}"), &mixed(range.clone()));
    }
    machine.printed("add folded -i", "Ann\n");
    let orders = [&[0, 1][..], &[1, 0], &[0, 2], &[2, 0], &[2, 1], &[2, 0, 1], &[0, 2, 1]];
    let targets = ["out".into(), server.address("out"), "folded".into()];
    for (order, target) in orders.into_iter().zip(targets.iter().cycle()) {
        let names = Vec::from_iter(order.iter().map(|&set| &*sets[set].0)).join(" ");
        for (command, wanted) in [("intersect", true), ("diff", false)] {
            let passes =
                |key: &u64| order[1..].iter().all(|&set| sets[set].2.contains(key) == wanted);
            let expected = mixed(sets[order[0]].2.clone().filter(passes));
            let (words, expected) = (format!("{command} {names}"), distinct(&expected));
            assert_eq!(machine.printed(&words, ""), format!("{}\n", expected.len()), "{words}");
            machine.printed(&format!("{words} -o {target}"), "");
            assert!(
                distinct(&machine.printed(&format!("list {target}"), "")) == expected,
                "{words}"
            );
        }
    }
    assert_eq!(machine.run("add folded -i", "").status, Some(2), "its key rules were replaced");
    machine.printed(&format!("diff file {} -o file", sets[0].0), "");
    assert_eq!(distinct(&machine.printed("list file", "")), distinct(&mixed(50_000..50_050)));
}

#[test]
fn filters_are_copied_and_merged_bit_for_bit() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    // The first is large enough to travel in several pieces.
    for (number, kind) in ["--capacity 8e6", "", "--window 1h"].into_iter().enumerate() {
        let (file, set) = (format!("file{number}"), server.address(&format!("f{number}")));
        machine.printed(&format!("add {file} --approx 1e-4 {kind}"), &mixed(0..500));
        machine.printed(&format!("convert {file} {set}"), "");
        assert_eq!(
            machine.printed(&format!("dedup --set {set} --approx 1e-4 {kind}"), &mixed(0..600)),
            mixed(500..600)
        );
        machine.printed(&format!("convert {set} {file}"), "");
        assert_eq!(machine.printed(&format!("filter {file} -v"), &mixed(0..610)), mixed(600..610));
    }
    let [a, b, both] = ["a", "b", "both"].map(|name| server.address(name));
    machine.printed(&format!("add {a} --approx 1e-6 --capacity 1000 --parts 3"), &mixed(0..300));
    machine.printed(&format!("add {b} --approx 1e-6 --capacity 1000 --parts 3"), &mixed(300..600));
    machine.printed(&format!("union {a} {b} -o {both}"), "");
    assert_eq!(machine.printed(&format!("filter {both}"), &mixed(0..900)), mixed(0..600));
    machine.fails(&format!("intersect {a} {b}"), "", "#a: filters have union only");
    machine.fails(&format!("convert {a} one-file"), "", "can't be dealt anew");
    let plain = Server::start(Module::Absent);
    machine.fails(&format!("convert file1 {}", plain.address("f")), "", "with the seenit module");
}

#[test]
fn a_copied_window_keeps_the_age_of_each_key() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    let quarter = Duration::from_secs(90 * 86_400).as_millis();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    server.run("SEEN.RESERVE w WINDOW 31104000");
    for (age, key) in [(6, "gone"), (3, "old"), (1, "77"), (0, "fresh")] {
        server.run(&format!("SEEN.ADDAT w {} {key}", now - age * quarter));
    }
    machine.printed(&format!("convert {} file", server.address("w")), "");
    machine.printed(&format!("convert file {} --parts 3", server.address("parted")), "");
    machine
        .printed(&format!("convert {} {}", server.address("parted"), server.address("copy")), "");
    for (later, answers) in [(0, [0, 1, 1, 1]), (2, [0, 0, 1, 1]), (4, [0, 0, 0, 1])] {
        server.run(&format!("SEEN.ADDAT copy {}", now + later * quarter));
        assert_eq!(server.ask::<Vec<u8>>("SEEN.HAS copy gone old 77 fresh"), answers);
    }
}
