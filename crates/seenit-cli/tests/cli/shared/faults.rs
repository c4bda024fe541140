//! One worker, and what can go wrong around it.

use std::fs::File;
use std::io::{BufRead, BufReader, PipeWriter, Read, Write};
use std::net::TcpListener;
use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};
use seenit_test_servers::{Mishap, Module, Relay, Server, eventually};

use super::{Machine, distinct, mixed, numbers, text, told};
use crate::run::{Outcome, finish, run};

/// A `dedup` that is fed a little at a time.
struct Stream(Child, BufReader<ChildStdout>);

impl Stream {
    /// Returns once the key `0` has come back, so that the set is open.
    fn start(machine: &Machine, flags: &str) -> Self {
        let mut child = machine.command(&format!("dedup --set {flags}")).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut stream = Self(child, output);
        assert_eq!(stream.exchange("0\n"), "0\n");
        stream
    }

    fn exchange(&mut self, line: &str) -> String {
        self.0.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        let mut answer = String::new();
        self.1.read_line(&mut answer).unwrap();
        answer
    }

    /// The rest of the output must fit a pipe.
    fn finish(mut self, input: &str) -> Outcome {
        let mut outcome = finish(self.0, input.as_bytes());
        self.1.read_to_end(&mut outcome.stdout).unwrap();
        outcome
    }
}

fn closed_pipe() -> PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_lost_reply_drops_no_record_and_says_how_many_may_repeat() {
    for (module, mishap, flags) in [
        (Module::Loaded, Mishap::Cut, ""),
        (Module::Loaded, Mishap::Silence, "--approx 1e-6 --parts 3"),
        (Module::Absent, Mishap::Cut, "--parts 3"),
        (Module::Absent, Mishap::Cut, "--as redis-bitmap"),
    ] {
        let (server, machine) = (Server::start(module), Machine::new());
        let relay = Relay::start(&server);
        let stream = Stream::start(&machine, &format!("{} {flags}", relay.address("s")));
        relay.plan(mishap);
        let outcome = stream.finish(&(numbers(0..300) + &numbers(0..300)));
        assert!(relay.has_struck());
        assert_eq!(
            (outcome.status, told(&outcome.stderr, "lost, so ")),
            (Some(0), 300),
            "{}",
            outcome.stderr
        );
        assert_eq!(text(outcome), numbers(0..300));
    }
}

#[test]
fn a_connection_that_closed_while_idle_puts_nothing_in_doubt() {
    let (server, machine) = (Server::start_with(Module::Loaded, "--timeout 1"), Machine::new());
    let stream = Stream::start(&machine, &server.address("s"));
    eventually(|| server.info("connected_clients") == "1");
    let outcome = stream.finish("0\n1\n");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    assert_eq!(text(outcome), "1\n");
}

#[test]
fn a_killed_workers_claims_are_printed_by_its_rerun_and_by_no_later_one() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine, keys) = (Server::start(module), Machine::new(), mixed(0..300_000));
        let count = if module == Module::Loaded { "SEEN.CARD s" } else { "SCARD s" };
        machine.write("input", &keys);
        // Nobody reads the pipe, so the worker gets stuck with keys claimed. It is killed once the
        // server has more than a pipe can take.
        let mut worker =
            machine.command(&format!("dedup --set {} input", server.address("s"))).spawn().unwrap();
        let capacity = 1 << 20;
        eventually(|| mixed(0..server.ask(count)).len() > capacity);
        worker.kill().unwrap();
        let before = text(finish(worker, b""));
        let before = &before[..before.rfind('\n').map_or(0, |end| end + 1)];
        assert!(before.lines().count() < server.ask(count));

        // A worker with other input leaves the debt, and another set has none.
        assert_eq!(
            text(machine.run(&format!("dedup --set {}", server.address("s")), "other\n")),
            "other\n"
        );
        machine.printed(&format!("dedup --set {}", server.address("t")), &mixed(0..10));
        let rerun =
            format!("dedup --set {} input", server.address("s").replace("127.0.0.1", "localhost"));
        let outcome = machine.run(&rerun, "");
        let (owed, both) = (told(&outcome.stderr, "claimed "), before.to_owned() + &text(outcome));
        assert_eq!(distinct(&both), distinct(&keys));
        assert!(both.lines().count() - 300_000 <= owed);
        assert_eq!((machine.printed(&rerun, "").as_str(), machine.journals()), ("", 0));
    }
}

#[test]
fn records_that_a_failed_output_lost_are_printed_by_the_rerun() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    machine.write("input", &mixed(0..2000));
    machine.write("bad.jsonl", "{\"id\":1}\n{\n");
    let dedup = |name: &str| format!("dedup --set {}", server.address(name));
    for name in ["full", "closed", "held"] {
        machine.printed(&dedup(name), &mixed(0..1000));
    }

    let mut command = machine.command(&format!("{} input", dedup("full")));
    let read_only = File::open(machine.0.path().join("bad.jsonl")).unwrap();
    run(command.stdout(read_only), b"").assert_failed_with("standard output");
    let mut command = machine.command(&format!("{} input", dedup("closed")));
    assert_eq!(run(command.stdout(closed_pipe()), b"").status, Some(0));
    for name in ["full", "closed"] {
        assert_eq!(text(machine.run(&dedup(name), &mixed(0..2000))), mixed(1000..2000));
    }

    machine.fails(&format!("{} -k id -o out bad.jsonl", dedup("held")), "", "bad.jsonl:2");
    assert_eq!(machine.run(&format!("{} -o out", dedup("held")), "0\n1\n").status, Some(0));
    assert_eq!((machine.read("out").as_str(), machine.journals()), ("1\n", 0));
}

#[test]
fn records_left_unread_in_a_pipe_stay_owed_however_long_they_lay_there() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    let Stream(mut worker, reader) = Stream::start(&machine, &server.address("s"));
    worker.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
    eventually(|| server.ask::<u8>("SEEN.CARD s") == 2);
    // Long enough for two commits.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    drop(reader);
    assert_eq!(finish(worker, b"2\n").status, Some(0));
    assert!(
        text(machine.run(&format!("dedup --set {}", server.address("s")), "0\n1\n2\n"))
            .ends_with("1\n2\n")
    );
}

#[test]
fn records_left_unread_stay_owed_if_the_reader_leaves_after_the_last_write_or_on_a_signal() {
    let (server, machine) = (Server::start(Module::Absent), Machine::new());
    for name in ["left", "signalled"] {
        let Stream(mut worker, reader) = Stream::start(&machine, &server.address(name));
        worker.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
        eventually(|| rustix::io::ioctl_fionread(reader.get_ref()) == Ok(2));
        if name == "left" {
            drop(reader);
        } else {
            kill_process(Pid::from_child(&worker), Signal::TERM).unwrap();
            eventually(|| worker.try_wait().unwrap().is_some());
        }
        finish(worker, b"");
        let rerun = machine.run(&format!("dedup --set {}", server.address(name)), "1\n");
        assert_eq!(text(rerun), "1\n", "{name}");
    }
}

#[test]
fn debts_end_with_their_set_and_stay_on_their_server() {
    let (server, other, machine) =
        (Server::start(Module::Absent), Server::start(Module::Absent), Machine::new());
    let dedup = |server: &Server| format!("dedup --set {}", server.address("s"));
    run(machine.command(&dedup(&server)).stdout(closed_pipe()), b"a\n");
    other.run("SADD s a");
    assert_eq!((machine.printed(&dedup(&other), "a\n").as_str(), machine.journals()), ("", 1));
    server.run("DEL s");
    assert_eq!((machine.printed(&dedup(&server), "b\n").as_str(), machine.journals()), ("b\n", 0));

    machine.write("file", "");
    let mut command = machine.command(&dedup(&server));
    run(command.env("XDG_STATE_HOME", "file"), b"c\n").assert_failed_with("XDG_STATE_HOME");
    assert!(!server.ask::<bool>("SISMEMBER s c"));
}

#[test]
fn the_memory_cap_holds_on_short_keys_and_long_ones() {
    let long = |n: u64| format!("{n}{}\n", "x".repeat(1_000_000));
    let keys = numbers(0..400_000) + &String::from_iter((0..70).map(long));
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine) = (Server::start(module), Machine::new());
        for command in ["dedup --set", "list"] {
            let outcome = machine
                .run(&format!("{command} {} --memory 64M --stats", server.address("s")), &keys);
            assert!(outcome.peak_mib() <= 64.0, "{command}: {}", outcome.stderr);
            assert_eq!(outcome.stdout.len(), keys.len());
        }
    }
}

#[test]
fn the_memory_cap_holds_on_reading_a_set_whose_every_key_is_long() {
    let keys = String::from_iter((0..700).map(|n| format!("{n}{}\n", "x".repeat(100_000))));
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine) = (Server::start(module), Machine::new());
        machine.printed(&format!("add {} --parts 8", server.address("s")), &keys);
        let outcome =
            machine.run(&format!("list {} --memory 64M --stats", server.address("s")), "");
        assert!(outcome.peak_mib() <= 64.0, "{module:?}: {}", outcome.stderr);
        assert_eq!(outcome.stdout.len(), keys.len());
    }
}

#[test]
fn a_server_that_is_down_or_silent_is_an_error_and_never_an_answer() {
    let (mut server, machine) = (Server::start(Module::Loaded), Machine::new());
    let set = server.address("s").replace('#', "?timeout=2s#");
    let stream = Stream::start(&machine, &set);
    server.kill();
    let outcome = stream.finish("0\n1\n");
    outcome.assert_failed_with("Connection refused");
    assert_eq!(text(outcome), "");
    for command in ["filter -v", "dedup --set", "list"] {
        machine.fails(&format!("{command} {set}"), "a\n", "Connection refused");
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let set = format!("redis://{}?timeout=200ms#s", silent.local_addr().unwrap());
    machine.fails(&format!("has {set} a"), "", "did not answer in time");
}

#[test]
fn a_full_or_read_only_server_is_an_error_and_the_rerun_loses_nothing() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine, keys) = (Server::start(module), Machine::new(), mixed(0..200_000));
        let dedup = format!("dedup --set {} --parts 2", server.address("s"));
        let used: u64 = server.info("used_memory").parse().unwrap();
        server.run(&format!("CONFIG SET maxmemory {}", used + 2_000_000));
        let first = machine.run(&dedup, &keys);
        first.assert_failed_with("out of memory");
        server.run("CONFIG SET maxmemory 0");

        let primary = TcpListener::bind("127.0.0.1:0").unwrap();
        server.run(&format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port()));
        machine.fails(&dedup, &keys, "read-only");
        assert_eq!(machine.printed(&format!("has {} 0", server.address("s")), ""), "yes\n");
        server.run("REPLICAOF NO ONE");
        assert_eq!(text(first) + &text(machine.run(&dedup, &keys)), keys);
    }
}

#[test]
fn a_set_that_has_lost_a_key_says_so_until_it_is_rebuilt() {
    let (ours, plain, machine) =
        (Server::start(Module::Loaded), Server::start(Module::Absent), Machine::new());
    for (server, kind, remake) in [
        (&ours, "", "SEEN.ADD"),
        (&ours, "--approx 1e-6", "SEEN.ADD"),
        (&plain, "", "SADD"),
        (&plain, "--as redis-bitmap", "APPEND"),
    ] {
        let set = server.address("s");
        server.run("FLUSHALL");
        let stream = Stream::start(&machine, &format!("{set} {kind}"));
        server.run("DEL s");
        stream.finish("0\n").assert_failed_with("its key s has been evicted or deleted");

        server.run("FLUSHALL");
        let stream = Stream::start(&machine, &format!("{set} {kind} --parts 3"));
        let part: String = server.ask("HGET s 1");
        server.run(&format!("DEL {part}"));
        let gone = format!("its key {part} has been evicted or deleted");
        stream.finish(&numbers(0..100)).assert_failed_with(&gone);
        // Another client's plain command makes the part anew, which must not hide the loss.
        server.run(&format!("{remake} {part} 5"));
        for command in ["dedup --set", "filter", "list", "info", "add"] {
            machine.fails(&format!("{command} {set}"), "0\n", &gone);
        }
        machine.printed(&format!("rebuild {set}"), &numbers(0..100));
        assert_eq!(machine.printed(&format!("filter {set}"), &numbers(0..200)), numbers(0..100));

        server.run("DEL s");
        for command in ["dedup --set", "dedup --parts 3 --set", "filter"] {
            machine.fails(
                &format!("{command} {set}"),
                "0\n",
                "its key s has been evicted or deleted",
            );
        }
        machine.printed(&format!("rebuild {set} {kind} --parts 3"), "7\n");
        assert_eq!(machine.printed(&format!("filter {set}"), &numbers(0..200)), "7\n");
    }
}

#[test]
fn a_part_that_the_server_evicts_is_noticed() {
    let (server, machine) =
        (Server::start_with(Module::Loaded, "--maxmemory-policy volatile-random"), Machine::new());
    machine.printed(&format!("add {} --parts 4", server.address("s")), &mixed(0..1000));
    server.run(&format!("EXPIRE {} 1000", server.ask::<String>("HGET s 2")));
    server.run("CONFIG SET maxmemory 1");
    eventually(|| server.info("evicted_keys") == "1");
    machine.fails(&format!("has {} 0", server.address("s")), "", "evicted or deleted");
}
