//! Four workers with overlapping input, while things happen to their servers.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use seenit_test_servers::{Cluster, Mishap, Module, Relay, Server, eventually};

use super::{Machine, distinct, mixed, text, told};
use crate::run::finish;

/// What a worker reads at one step. Neighbours overlap, and each also has keys of its own.
fn portion(worker: u64, step: u64) -> String {
    let first = step * 1000 + worker * 100;
    mixed((first..first + 400).chain((0..10).map(|own| step * 1000 + 900 + worker * 10 + own)))
}

struct Race<'a> {
    machine: &'a Machine,
    steps: &'a [AtomicU64; 4],
}

impl Race<'_> {
    /// Waits until every worker has printed something of what it is given from now on.
    fn go_on(&self) {
        for (worker, step) in self.steps.iter().enumerate() {
            let (from, name) = (step.load(Relaxed) * 1000, format!("out{worker}"));
            let is_later =
                |line: &str| line.trim_start_matches("key ").parse().is_ok_and(|n: u64| n > from);
            eventually(|| self.machine.read(&name).lines().rev().take(2).any(is_later));
        }
    }
}

/// Feeds four workers until `meanwhile` is over, and checks that no key was lost and that each
/// printed in input order. Returns how many records were repeated, and what the workers said.
fn race(
    machine: &Machine,
    flags: [String; 4],
    meanwhile: impl FnOnce(&Race, &mut [Child]),
) -> (usize, String) {
    let start = |(worker, flags)| {
        let output = File::create(machine.0.path().join(format!("out{worker}"))).unwrap();
        machine.command(&format!("dedup --set {flags}")).stdout(output).spawn().unwrap()
    };
    let mut workers: Vec<Child> = flags.iter().enumerate().map(start).collect();
    let (steps, is_over) = ([0; 4].map(AtomicU64::new), AtomicBool::new(false));
    thread::scope(|scope| {
        for (worker, child) in workers.iter_mut().enumerate() {
            let (mut input, step, is_over) =
                (child.stdin.take().unwrap(), &steps[worker], &is_over);
            let mut feed = move || {
                input.write_all(portion(worker as u64, step.fetch_add(1, Relaxed)).as_bytes())
            };
            scope.spawn(move || {
                while !is_over.load(Relaxed) && feed().is_ok() {
                    thread::sleep(Duration::from_millis(5));
                }
            });
        }
        let race = Race { machine, steps: &steps };
        let run = std::panic::AssertUnwindSafe(|| {
            race.go_on();
            meanwhile(&race, &mut workers);
        });
        let outcome = std::panic::catch_unwind(run);
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });

    let (mut inputs, mut outputs, mut said) = (String::new(), String::new(), String::new());
    for (worker, child) in workers.into_iter().enumerate() {
        let input: String =
            (0..steps[worker].load(Relaxed)).map(|step| portion(worker as u64, step)).collect();
        let (mut outcome, mut output) = (finish(child, b""), machine.read(&format!("out{worker}")));
        if outcome.status.is_none() {
            outputs += &output[..output.rfind('\n').map_or(0, |end| end + 1)];
            outcome = machine.run(&format!("dedup --set {}", flags[worker]), &input);
            output = String::from_utf8(std::mem::take(&mut outcome.stdout)).unwrap();
        }
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        let mut given = input.lines();
        assert!(output.lines().all(|line| given.any(|key| key == line)), "out of order");
        (inputs, outputs, said) = (inputs + &input, outputs + &output, said + &outcome.stderr);
    }
    let (given, printed): (HashSet<_>, _) = (distinct(&inputs), distinct(&outputs));
    assert_eq!(given.difference(&printed).count(), 0, "records were lost; {said}");
    (outputs.lines().count() - printed.len(), said)
}

#[test]
fn on_one_node_exactly_one_worker_prints_each_key() {
    for module in [Module::Loaded, Module::Absent] {
        let (server, machine) = (Server::start(module), Machine::new());
        for parts in [1, 8] {
            let flags = format!("{} --parts {parts}", server.address(&format!("s{parts}")));
            assert_eq!(
                race(&machine, [(); 4].map(|()| flags.clone()), |race, _| race.go_on()),
                (0, "".into())
            );
        }
    }
}

#[test]
fn a_cut_connection_and_a_killed_worker_lose_nothing() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    let relay = Relay::start(&server);
    let (_, said) = race(&machine, [(); 4].map(|()| relay.address("s")), |race, workers| {
        for _ in 0..3 {
            relay.plan(Mishap::Cut);
            eventually(|| relay.has_struck());
            race.go_on();
        }
        // Once the reply is swallowed, some worker has claims that it knows nothing of.
        relay.plan(Mishap::Silence);
        eventually(|| relay.has_struck());
        workers.iter_mut().for_each(|worker| worker.kill().unwrap());
    });
    assert!(told(&said, "claimed ") > 0, "{said}");
    assert_eq!(machine.journals(), 0);
}

fn reshard_and_fail_over(module: Module) {
    let (mut cluster, machine) = (Cluster::start(module, true), Machine::new());
    let flags = |cluster: &Cluster| {
        [0, 1, 2, 3].map(|node| format!("{} --parts 6", cluster.nodes[node].address("s")))
    };
    let resharding = race(&machine, flags(&cluster), |race, _| {
        for (slot, from, to) in [(8, 0, 1), (5469, 1, 2)] {
            cluster.move_slot(slot, from, to, || race.go_on());
            race.go_on();
        }
    });
    assert_eq!(resharding, (0, "".into()));

    let flags = flags(&cluster).map(|flags| flags.replace("#s", "#t"));
    let (_, said) = race(&machine, flags, |race, _| {
        // A replica that lacks the parts themselves would be an error, and rightly so.
        eventually(|| cluster.nodes[3].ask::<Vec<String>>("KEYS t:*").len() == 1);
        cluster.nodes.iter().for_each(|node| node.run("CONFIG SET cluster-node-timeout 2000"));
        cluster.nodes[0].kill();
        race.go_on();
    });
    assert!(said.lines().all(|line| line.contains("may repeat")), "{said}");
    assert_eq!(cluster.nodes[3].info("role"), "master");
    assert_eq!(text(machine.run(&format!("has {} 0", cluster.nodes[1].address("s")), "")), "yes\n");
}

#[test]
fn resharding_repeats_nothing_and_a_killed_primary_loses_nothing() {
    reshard_and_fail_over(Module::Loaded);
}

#[test]
fn the_same_holds_in_a_cluster_without_the_module() {
    reshard_and_fail_over(Module::Absent);
}
