//! Live Redisson filters, on real servers with no module.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use seenit_redis::redis::{self, Commands};
use seenit_test_servers::{Cluster, Mishap, Module, Relay, Server};

use super::manifest::{Entry, entries, sha256};
use super::{Folder, joined, lines, members_as_lines};
use crate::run::{finish, run};

const NEW: &str = "--as redisson:utf8 --approx 1e-9 --capacity";

/// Puts an entry's two keys on the node that serves them, as Redisson left them.
fn restore<'a>(nodes: &'a [Server], entry: &Entry) -> &'a Server {
    let (name, config) = (entry.text("redis_key"), entry.text("config_key"));
    let node = nodes
        .iter()
        .find(|node| node.try_ask::<()>(&format!("DEL {name} {config}")).is_ok())
        .unwrap();
    for (field, value) in entry.0["config"].as_object().unwrap() {
        node.run(&format!("HSET {config} {field} {}", value.as_str().unwrap()));
    }
    let mut connection =
        redis::Client::open(("127.0.0.1", node.port)).unwrap().get_connection().unwrap();
    connection.set::<_, _, ()>(name, entry.bytes()).unwrap();
    node
}

fn check_recorded_filters(nodes: &[Server]) {
    let folder = Folder::new();
    for entry in entries(&["redisson"]) {
        let (node, name) = (restore(nodes, &entry), entry.text("redis_key"));
        let set = format!("{} --as {}", nodes[0].address(name), entry.format());
        let bits = || sha256(&node.ask::<Vec<u8>>(&format!("GET {name}")));
        let config = || {
            node.ask::<HashMap<String, String>>(&format!("HGETALL {}", entry.text("config_key")))
        };
        // A stream is answered by the server, and a file from a copy.
        folder.assert_answers(&set, &entry);
        folder.write("probes", joined(entry.sequence("probes")));
        assert!(folder.bytes(&format!("filter {set} probes"), "") == joined(entry.true_probes()));
        assert_eq!(folder.info(&set, "keys"), entry.number("estimated_count"));
        folder.bytes(&format!("add {set} --force"), joined(entry.sequence("extra")));
        assert_eq!(bits(), entry.text("sha256_after_extra"), "{set}");

        // Some of these members have a line end in them.
        if entry.text("key_set") == "bytes" {
            continue;
        }
        let (theirs, params) = (config(), &entry.0["params"]);
        for command in ["dedup --set", "rebuild"] {
            node.run(&format!("DEL {name} {}", entry.text("config_key")));
            let make = format!(
                "{command} {set} --approx {} --capacity {} --raw --force",
                params["p"], params["n"]
            );
            let printed = folder.bytes(&make, members_as_lines(&entry));
            assert_eq!((bits().as_str(), &config()), (entry.text("sha256"), &theirs), "{make}");
            let new = printed.iter().filter(|&&byte| byte == b'\n').count() as u64;
            assert!(command == "rebuild" || new == entry.number("adds_reporting_new"));
        }
    }
}

#[test]
fn recorded_filters_answer_grow_and_are_made_as_in_redisson() {
    check_recorded_filters(&[Server::start(Module::Absent)]);
}

#[test]
fn the_same_holds_on_a_cluster() {
    check_recorded_filters(&Cluster::start(Module::Absent, false).nodes);
}

#[test]
fn of_racing_workers_one_prints_each_key() {
    let (server, folder) = (Server::start(Module::Absent), Folder::new());
    let dedup = format!("dedup --set {} {NEW} 20000", server.address("f"));
    let mut printed: Vec<u32> = std::thread::scope(|scope| {
        let workers = [(); 4].map(|()| scope.spawn(|| folder.text(&dedup, lines(0..5000))));
        let outputs = workers.map(|worker| worker.join().unwrap()).concat();
        outputs.lines().map(|line| line.parse().unwrap()).collect()
    });
    printed.sort_unstable();
    assert!(printed.into_iter().eq(0..5000));
}

/// A `dedup` that has printed the key `first`.
fn stream(folder: &Folder, set: &str) -> Child {
    let mut child = folder.command(&format!("dedup --set {set}")).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"first\n").unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "first\n");
    child
}

#[test]
fn no_record_vanishes_with_a_lost_reply_or_a_failed_output() {
    let (server, folder) = (Server::start(Module::Absent), Folder::new());
    let relay = Relay::start(&server);
    let child = stream(&folder, &format!("{} {NEW} 1000", relay.address("f")));
    relay.plan(Mishap::Cut);
    let outcome = finish(child, b"a\nb\na\n");
    assert!(relay.has_struck() && outcome.stderr.contains("may repeat"), "{}", outcome.stderr);
    assert_eq!((outcome.status, &outcome.stdout[..]), (Some(0), &b"a\nb\n"[..]));

    let dedup = format!("dedup --set {} --as redisson:utf8", server.address("f"));
    let full = std::fs::File::create("/dev/full").unwrap();
    run(folder.command(&dedup).stdout(full), b"a\nc\n").assert_failed_with("No space");
    assert_eq!(folder.text(&dedup, "a\nc\n"), "c\n");
}

#[test]
fn a_filter_that_changes_under_a_run_stops_it() {
    let server = Server::start(Module::Absent);
    for (change, message) in
        [("HSET {f}:config size 999", "another size"), ("FLUSHDB", "deleted"), ("DEL f", "evicted")]
    {
        server.run("FLUSHDB");
        let folder = Folder::new();
        let child = stream(&folder, &format!("{} {NEW} 1000", server.address("f")));
        server.run(change);
        let before: Vec<u8> = server.ask("GET f");
        finish(child, b"first\nsecond\n").assert_failed_with(message);
        assert_eq!(server.ask::<Vec<u8>>("GET f"), before);
    }
}

#[test]
fn what_would_give_wrong_answers_is_refused() {
    let (server, folder) = (Server::start(Module::Absent), Folder::new());
    let [f, g, other] = ["f", "g", "other"].map(|name| server.address(name));
    folder.bytes(&format!("add {f} --as redisson:kryo5 --approx 1% --capacity 1000"), "ann\n");
    assert_eq!(folder.text(&format!("has {f} --as redisson:kryo5 ann"), ""), "probably\n");
    server.run("SET other text");
    server.run("HSET {g}:config size many");
    let before: Vec<u8> = server.ask("GET f");
    for (line, message) in [
        (format!("add {f} --as redisson"), "redisson:kryo5-long"),
        (format!("add {f} --as redisson:kryo5"), r#"the key "42" doesn't suit redisson:kryo5"#),
        (format!("add {f}"), "--as redisson:KEYS"),
        (format!("add {f} --as redisson:raw --parts 2"), "no --parts"),
        (format!("add {f} {NEW} 1000"), "contradict"),
        (format!("remove {f} --as redisson:raw"), "can't forget"),
        (format!("list {f} --as redisson:raw"), "can't be listed"),
        (format!("rebuild {f} --as redisson:raw --force"), "never replaced"),
        (format!("add {g} --as redisson:raw"), "not the config of a Redisson filter"),
        (format!("has {other} --as redisson:raw a"), "no Redisson filter"),
        (format!("add {other} {NEW} 10"), "left untouched"),
        (format!("rebuild {other} {NEW} 10"), "left untouched"),
        (format!("add {other} {NEW} 1e9"), "4,294,967,294 bits"),
    ] {
        folder.run(&line, "bob\n42\n").assert_failed_with(message);
    }
    assert_eq!((server.ask::<Vec<u8>>("GET f"), server.ask::<u64>("DBSIZE")), (before, 4));

    for (name, capacity) in [("small", 300), ("sampled", 8000)] {
        let set = format!("{} {NEW} {capacity}", server.address(name));
        folder.run(&format!("dedup --set {set}"), lines(0..20_000)).assert_failed_with("overfull");
        let fill = folder.info(&format!("{} --as redisson:utf8", server.address(name)), "keys")
            * 100
            / capacity;
        // 60% of the bits are set at 1.32 times the capacity.
        assert!((128..140).contains(&fill), "{fill}");
    }
}

#[test]
fn a_union_is_merged_in_and_keeps_the_filters_expiry() {
    let (server, folder) = (Server::start(Module::Absent), Folder::new());
    let [a, b, c, all] = ["a", "b", "c", "all"].map(|name| server.address(name));
    // Over one piece of the upload.
    folder.bytes(&format!("add {a} {NEW} 300000"), lines(0..400));
    folder.bytes(&format!("add {b} {NEW} 300000"), lines(300..900));
    folder.bytes("add own --range 0..899", "");
    folder.bytes(
        &format!("convert own {all} --to redisson:utf8 --approx 1e-9 --capacity 300000"),
        "",
    );
    assert_eq!(folder.text(&format!("union {a} {b} --as redisson:utf8"), ""), "900\n");
    folder
        .run(&format!("union {a} {b} -o {all} --as redisson:utf8"), "")
        .assert_failed_with("never replaced");
    ["a", "{a}:config"].iter().for_each(|key| server.run(&format!("EXPIRE {key} 1000")));
    for (target, name) in [(&c, "c"), (&a, "a")] {
        folder.bytes(&format!("union {a} {b} -o {target} --as redisson:utf8"), "");
        assert!(server.ask::<Vec<u8>>(&format!("GET {name}")) == server.ask::<Vec<u8>>("GET all"));
    }
    assert!(server.ask::<i64>("TTL a") > 0 && server.ask::<i64>("TTL c") == -1);
    assert_eq!(server.ask::<u64>("DBSIZE"), 8);
}
