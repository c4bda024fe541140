//! Each command on each kind of set.

use std::io::Write;

use seenit_test_servers::{Cluster, Module, Server, eventually};

use super::{Machine, distinct, mixed, numbers, text};
use crate::run::finish;

/// Takes an exact set through its life. `make` has the flags that create it.
fn exercise_exact(
    machine: &Machine,
    set: &str,
    make: &str,
    keys: fn(std::ops::Range<u64>) -> String,
) {
    let printed = |words: &str, input: &str| machine.printed(&words.replace("SET", set), input);
    machine.fails(&format!("has {set} 1"), "", "no such set");
    assert_eq!(
        printed(&format!("dedup --set SET {make}"), &(keys(0..9000) + &keys(0..9000))),
        keys(0..9000)
    );
    assert_eq!(printed("dedup --set SET", &keys(8000..10_000)), keys(9000..10_000));
    assert_eq!(printed("dedup --set SET --repeats", &keys(9998..10_002)), keys(9998..10_000));
    printed("add SET --range 4000000..4000002", "");
    printed("remove SET", &(keys(2..10_000) + "absent\n"));
    assert_eq!(printed("filter -v SET", &(keys(0..4) + "absent\n")), keys(2..4) + "absent\n");
    let answers = machine.run(&format!("has {set} 0 2 00 18446744073709551615 4000002"), "");
    assert_eq!((answers.status, text(answers).as_str()), (Some(1), "yes\nno\nno\nno\nyes\n"));
    let kept = keys(0..2) + &keys(10_000..10_002) + &numbers(4_000_000..4_000_003);
    let listed = printed("list SET", "");
    assert_eq!((distinct(&listed), listed.len()), (distinct(&kept), kept.len()));
    assert!(listed.lines().map(|key| key.parse().unwrap_or(u64::MAX)).is_sorted());
    assert!(printed("info SET --json", "").contains(r#""keys":7,"bytes":"#));

    machine.fails(&format!("rebuild {set}"), "1\n", "under half");
    printed("rebuild SET", &numbers((5..3000).chain(5..9)));
    assert_eq!(printed("list SET", ""), numbers(5..3000));
    assert_eq!(machine.journals(), 0);
}

#[test]
fn exact_sets_work_in_every_store_whole_and_in_parts() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine) = (Server::start(module), Machine::new());
        exercise_exact(&machine, &server.address("whole"), "", mixed);
        exercise_exact(&machine, &server.address("{odd}name"), "--parts 5", mixed);
        if module == Module::Loaded {
            exercise_exact(&machine, &server.address("window"), "--window 1h --parts 2", mixed);
            assert_eq!(server.ask::<Vec<u8>>("SEEN.HAS whole 4 5"), [0, 1]);
        } else {
            exercise_exact(&machine, &server.address("bits"), "--as redis-bitmap", numbers);
            exercise_exact(
                &machine,
                &server.address("spread"),
                "--as redis-bitmap --parts 3",
                numbers,
            );
            assert_eq!(server.ask::<Vec<u8>>("SMISMEMBER whole 4 5"), [0, 1]);
            assert_eq!([4, 5].map(|bit| server.ask::<u8>(&format!("GETBIT bits {bit}"))), [0, 1]);
        }
        assert_eq!(server.ask::<Vec<String>>("KEYS *new*"), [""; 0]);
    }
}

#[test]
fn a_cluster_is_found_from_any_node_and_its_primaries_share_the_keys() {
    for module in [Module::Loaded, Module::Absent] {
        let (cluster, machine) = (Cluster::start(module, false), Machine::new());
        for (node, name) in cluster.nodes.iter().zip(["a", "b", "c"]) {
            exercise_exact(
                &machine,
                &node.address(name),
                if name == "a" { "" } else { "--parts 6" },
                mixed,
            );
        }
        let count = if module == Module::Loaded { "SEEN.CARD" } else { "SCARD" };
        for node in &cluster.nodes {
            let parts = node.ask::<Vec<String>>("KEYS b:*").into_iter();
            let share: u64 = parts.map(|part| node.ask::<u64>(&format!("{count} {part}"))).sum();
            assert!((990..1010).contains(&share), "{share}");
        }
        let other_database = cluster.nodes[0].address("a").replace("/0#", "/1#");
        machine.fails(&format!("has {other_database} 1"), "", "refused to switch database");
    }
}

/// A server with `BF.*` of its own: RedisBloom if it is at hand, or else our module with `SEEN.*` denied.
fn server_with_own_filters() -> Server {
    if let Ok(path) = std::env::var("REDISBLOOM_MODULE") {
        return Server::start_with(Module::Absent, &format!("--loadmodule {path}"));
    }
    let server = Server::start(Module::Loaded);
    for command in server.ask::<Vec<String>>("COMMAND LIST FILTERBY PATTERN seen.*") {
        server.run(&format!("ACL SETUSER default -{command}"));
    }
    server
}

#[test]
fn filters_work_through_the_module_or_the_servers_own_commands() {
    let (ours, own, machine) =
        (Server::start(Module::Loaded), server_with_own_filters(), Machine::new());
    let kinds = ["", "--capacity 5000", "--parts 4", "--capacity 5000 --parts 4"];
    let sets = kinds
        .iter()
        .flat_map(|&kind| [(&ours, kind), (&own, kind)])
        .chain([(&ours, "--window 1h")]);
    for (number, (server, kind)) in sets.enumerate() {
        let set = server.address(&format!("f{number}"));
        let dedup = format!("dedup --set {set} --approx 1e-6 {kind}");
        assert_eq!(machine.printed(&dedup, &mixed(0..3000)), mixed(0..3000));
        assert_eq!(machine.printed(&dedup, &mixed(2000..5000)), mixed(3000..5000));
        assert_eq!(machine.printed(&format!("has {set} 2"), ""), "probably\n");
        let info = machine.printed(&format!("info {set} --json"), "");
        assert!(info.contains(r#""keys":5000,"#) && info.contains(r#""kind":"bloom"#), "{info}");
        assert_eq!(
            info.contains(r#""rate":1e-6,"current_rate":"#),
            server.port == ours.port,
            "{info}"
        );
        machine.fails(&format!("list {set}"), "", "can't be listed");
        machine.fails(&format!("remove {set}"), "2\n", "can't forget");
        machine.printed(&format!("rebuild {set} --approx 1e-6"), &mixed(1..4000));
        assert_eq!(machine.printed(&format!("filter {set}"), &mixed(0..5000)), mixed(1..4000));
        if kind.contains("--capacity") {
            for command in ["add", "rebuild --approx 1e-6"] {
                let cause = if server.port == ours.port { "made for 5000 keys" } else { "full" };
                machine.fails(&format!("{command} {set}"), &mixed(0..9000), cause);
            }
            machine.printed(
                &format!("rebuild {set} --force --approx 1e-6 --capacity 9000"),
                &mixed(0..9000),
            );
            assert!(
                machine.printed(&format!("info {set} --json"), "").contains(r#""capacity":9000"#)
            );
        }
    }
    if own.try_ask::<()>("BF.DEBUG f1").is_err() {
        machine.fails(&format!("rebuild {}", own.address("f1")), "", "give it with --approx");
    }
    assert_eq!(own.ask::<Vec<u8>>("BF.MEXISTS f1 0 2"), [0, 1]);
}

#[test]
fn a_window_forgets_by_the_servers_clock() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    let dedup = format!("dedup --set {} --window 200ms", server.address("w"));
    assert_eq!(machine.printed(&dedup, "a\na\n"), "a\n");
    eventually(|| machine.printed(&dedup, "a\n") == "a\n");
}

#[test]
fn an_existing_key_is_used_as_what_it_is() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    for words in ["SADD plain 7 x", "SETBIT bits 7 1", "BF.ADD bloom 7", "EXPIRE plain 1000"] {
        server.run(words);
    }
    for name in ["plain", "bits", "bloom"] {
        assert_eq!(
            machine.printed(&format!("dedup --set {}", server.address(name)), "7\n8\n"),
            "8\n"
        );
        machine.printed(&format!("rebuild {}", server.address(name)), "8\n9\n");
    }
    let found = ["SISMEMBER plain 9", "GETBIT bits 9", "BF.EXISTS bloom 9"]
        .map(|words| server.ask::<u8>(words));
    assert_eq!(found, [1; 3]);
    assert!(server.ask::<i64>("TTL plain") > 0);

    for words in [
        "LPUSH list a",
        "HSET hash a b",
        "PFADD hll a",
        "SETBIT java 1 1",
        "HSET {java}:config hashIterations 7",
        "HSET {unused}:config hashIterations 7",
        r#"SET json {"user":"ann","cart":[1,2]}"#,
    ] {
        server.run(words);
    }
    for (name, cause) in [
        ("list", "a list"),
        ("hash", "a hash"),
        ("hll", "HyperLogLog"),
        ("java", "Redisson"),
        ("unused", "Redisson"),
        ("json", "holds text"),
    ] {
        for command in ["add", "rebuild --force", "filter"] {
            machine.fails(&format!("{command} {}", server.address(name)), "1\n", cause);
        }
    }
}

#[test]
fn what_cannot_work_says_what_would_and_changes_nothing() {
    let (server, machine) = (Server::start(Module::Absent), Machine::new());
    let (set, old, bits) = (server.address("new"), server.address("old"), server.address("bits"));
    machine.printed(&format!("add {old}"), "a\n");
    machine.printed(&format!("add {bits} --as redis-bitmap"), "1\n");
    for (words, cause) in [
        (format!("add {set} -i"), "no -i or --normalize"),
        (format!("filter {old} --normalize"), "no -i or --normalize"),
        (format!("add {set} --window 1h"), "needs the seenit module"),
        (format!("add {set} --as redis-bitmap --approx 1%"), "leave out --approx"),
        (format!("add {set} --parts 0"), "from 1 to 1024"),
        (format!("add {old} --parts 2"), "--parts 2 contradicts"),
        (format!("add {old} --approx 1%"), "contradicts"),
        (format!("add {old} --as redis-bitmap"), "contradicts"),
        (format!("add {bits}"), "standard input:2: redis-bitmap can't hold the key"),
        (format!("rebuild {bits}"), "standard input:2: redis-bitmap can't hold the key"),
        (format!("add {bits} --range 2..2^32"), "\"4294967296\" is not one"),
        (format!("remove {set}"), "no such set"),
        (format!("add {}", server.address("")), "the set's name"),
        ("add file.seen --parts 2".into(), "for a set on a server"),
    ] {
        machine.fails(&words, "2\nx\n", cause);
    }
    if server.try_ask::<()>("BF.EXISTS a b").is_err() {
        machine.fails(&format!("add {set} --approx 1%"), "", "--as redis-bitmap");
    }
    assert_eq!(
        ["DBSIZE", "SCARD old", "BITCOUNT bits"].map(|words| server.ask::<u8>(words)),
        [2, 1, 1]
    );
}

#[test]
fn a_plain_command_on_the_name_of_a_set_in_parts_is_an_error() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    machine.printed(&format!("add {} --parts 6", server.address("p")), "1000\napple\n");
    for command in
        ["SEEN.HAS", "SEEN.ADD", "SISMEMBER", "SADD", "GETBIT", "BF.EXISTS", "BF.MEXISTS", "BF.ADD"]
    {
        let error = server.try_ask::<()>(&format!("{command} p 1000")).unwrap_err();
        assert_eq!(error.code(), Some("WRONGTYPE"), "{command}");
    }
    // As the manual tells a client in another language.
    for (part, member) in [(1, "166"), (2, "apple")] {
        let key: String = server.ask(&format!("HGET p {part}"));
        assert_eq!(server.ask::<Vec<u8>>(&format!("SEEN.HAS {key} {member} {}", u64::MAX)), [1, 1]);
    }
}

#[test]
fn a_bitmap_answers_for_each_bit_of_a_run_up_to_the_last_id() {
    let (server, machine) = (Server::start(Module::Absent), Machine::new());
    let (set, ids) = (server.address("bits"), || (3..200).chain(u64::from(u32::MAX) - 70..1 << 32));
    machine
        .printed(&format!("add {set} --as redis-bitmap"), &numbers(ids().filter(|id| id % 7 == 0)));
    let rest = numbers(ids().filter(|id| id % 7 != 0));
    assert_eq!(machine.printed(&format!("dedup --set {set}"), &numbers(ids())), rest);
    assert_eq!(server.ask::<usize>("BITCOUNT bits"), ids().count());
}

#[test]
fn dense_integers_stay_dense_in_parts() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    for (name, flags) in [("module", ""), ("bitmap", "--as redis-bitmap")] {
        machine.printed(
            &format!("add {} --parts 3 {flags} --range 0..999999", server.address(name)),
            "",
        );
        let info = machine.printed(&format!("info {}", server.address(name)), "");
        let bytes = info.lines().find_map(|line| line.strip_prefix("bytes")).unwrap();
        assert!(bytes.trim().parse::<u64>().unwrap() < 250_000, "{info}");
    }
}

#[test]
fn a_write_during_a_rebuild_is_kept_by_the_module_and_stops_the_swap_without_it() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, cluster, machine) =
            (Server::start(module), Cluster::start(module, false), Machine::new());
        for (name, node, parts) in
            [("a", &server, 1), ("b", &server, 4), ("c", &cluster.nodes[0], 6)]
        {
            let set = node.address(name);
            machine.printed(&format!("add {set} --parts {parts}"), &numbers(0..100));
            let mut rebuild = machine.command(&format!("rebuild {set}")).spawn().unwrap();
            // A full pipe shows that the rebuild has begun to read.
            rebuild.stdin.as_mut().unwrap().write_all("99\n".repeat(1 << 20).as_bytes()).unwrap();
            machine.printed(&format!("add {set}"), "777\n");
            assert_eq!(machine.printed(&format!("has {set} 0"), ""), "yes\n");
            let outcome = finish(rebuild, numbers(40..100).as_bytes());
            let first = if module == Module::Loaded { 40 } else { 0 };
            if module == Module::Absent {
                outcome.assert_failed_with("left as it was, because another client wrote");
            }
            assert_eq!(
                machine.printed(&format!("list {set}"), ""),
                numbers((first..100).chain([777]))
            );
            assert_eq!(node.ask::<Vec<String>>("KEYS *new*"), [""; 0]);
        }
    }
}

#[test]
fn removing_a_key_that_a_bitmap_lacks_does_not_make_it_grow() {
    let (server, machine) = (Server::start(Module::Absent), Machine::new());
    let set = server.address("bits");
    machine.printed(&format!("add {set} --as redis-bitmap"), "5\n6\n");
    let outcome = machine.run(&format!("remove {set} --stats"), "80000000\n5\nx\n5\n");
    assert!(outcome.stderr.contains("removed 1"), "{}", outcome.stderr);
    assert_eq!(machine.printed(&format!("list {set}"), ""), "6\n");
    assert_eq!(server.ask::<u64>("STRLEN bits"), 1);
}
