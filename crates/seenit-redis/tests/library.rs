//! The library on real servers. The command's tests cover clusters and most faults.

use std::thread;

use seenit::{KeyBatch, KeySet, Memory, Seen};
use seenit_redis::{Action, Answer, Error, Journal, SetKey, Spec, Trust};
use seenit_test_servers::{Mishap, Module, Relay, Server};

fn connect(address: &str) -> SetKey {
    SetKey::connect(&address.parse().unwrap()).unwrap()
}

fn observe(set: &mut impl Seen, keys: &[String]) -> (Vec<bool>, Vec<bool>, [u64; 2], bool) {
    let (mut new, mut found) = (vec![false; keys.len() / 2], vec![false; keys.len()]);
    set.try_insert_many(&keys[..keys.len() / 2], &mut new).unwrap();
    set.may_contain_many(keys, &mut found);
    let len = set.len();
    set.clear();
    (new, found, [len, set.len()], set.try_insert(&keys[0]).unwrap() && set.may_contain(&keys[0]))
}

#[test]
fn a_set_on_a_server_answers_as_a_local_one_does() {
    let spell = |n: u64| match n % 4 {
        0 => n.to_string(),
        1 => (u64::MAX - n / 4).to_string(),
        2 => format!("0{n}\r\n\0 é"),
        _ => "x".repeat(n as usize % 300 / 4),
    };
    let keys: Vec<_> = (0..40_000u64).map(|n| spell(n * n % 30_011)).collect();
    let expected = observe(&mut KeySet::new(), &keys);
    for module in [Module::Loaded, Module::Absent] {
        let server = Server::start(module);
        for parts in [1, 7, 1024] {
            let spec = Spec { parts: Some(parts), ..Spec::default() };
            let mut set = connect(&server.address(&format!("s{parts}"))).create(&spec).unwrap();
            assert!(observe(&mut set, &keys) == expected, "{module:?}, {parts} parts");
            assert_eq!(set.take_failure(), None);
        }
    }
}

#[test]
fn threads_that_create_and_fill_one_set_share_out_the_new_keys() {
    for module in [Module::Loaded, Module::Absent] {
        let server = Server::start(module);
        let (key, keys) = (connect(&server.address("s")), KeyBatch::from_iter(0..20_000));
        let work = |parts| {
            let set = key.create(&Spec { parts: Some(parts), ..Spec::default() }).unwrap();
            let mut answers = vec![Answer::Unsure; keys.len()];
            set.apply(Action::Add, &keys, &mut answers).unwrap();
            answers.into_iter().filter(|&answer| answer == Answer::Absent).count()
        };
        let new = thread::scope(|scope| {
            [2, 3, 4, 5]
                .map(|parts| scope.spawn(move || work(parts)))
                .map(|done| done.join().unwrap())
        });
        assert_eq!(new.iter().sum::<usize>(), 20_000);
    }
}

#[test]
fn a_set_whose_maker_died_is_finished_by_the_next() {
    let server = Server::start(Module::Absent);
    let key = connect(&server.address("s"));
    let description = ("s", "seenit", "version=1 store=set parts=3");
    key.with_server(|server| server.ask::<()>("s", redis::cmd("HSET").arg(description))).unwrap();
    assert_eq!(key.open().unwrap_err(), Error::Missing);
    let set = key.create(&Spec::default()).unwrap();
    assert_eq!(set.part_names(), ["s:0:{46920}", "s:1:{44886}", "s:2:{23609}"]);
}

#[test]
fn a_failure_never_reads_as_not_seen() {
    let mut server = Server::start(Module::Loaded);
    let key = connect(&server.address("s").replace('#', "?timeout=1s#"));
    let mut set = key.create(&Spec::default()).unwrap();
    assert!(!set.may_contain("a"));
    server.run("DEL s");
    assert!(set.may_contain("a") && !set.is_empty());
    assert_eq!(set.take_failure(), Some(Error::Incomplete { key: "s".into() }));
    server.kill();
    assert!(set.try_insert("a").unwrap_err().to_string().contains("#s: no service from"));
}

#[test]
fn a_rebuild_whose_connection_broke_leaves_the_set_as_it_was() {
    for module in [Module::Loaded, Module::Absent] {
        let server = Server::start(module);
        let relay = Relay::start(&server);
        let key = connect(&relay.address("s"));
        let mut set = key.create(&Spec::default()).unwrap();
        set.try_insert("old").unwrap();
        let mut rebuild = key.rebuild(&Spec::default()).unwrap();
        relay.plan(Mishap::Cut);
        assert!(matches!(rebuild.fill(&KeyBatch::from_iter(["new"])), Err(Error::Abandoned(_))));
        assert!(rebuild.finish().is_err());
        assert_eq!((set.may_contain("old"), set.len(), server.ask("DBSIZE")), (true, 1, 1));
    }
}

#[test]
fn only_a_dead_workers_claims_are_owed_and_each_until_someone_commits_it() {
    let server = Server::start(Module::Loaded);
    let key = connect(&server.address("s"));
    let set = key.create(&Spec::default()).unwrap();
    let open =
        || Journal::open(server.folder(), &key, Trust::Confirmed, &Memory::default()).unwrap();
    let claim = |journal: &Journal, keys: &[&str]| {
        let mut answers = vec![Answer::Unsure; keys.len()];
        journal.claim(&set, &KeyBatch::from_iter(keys), &mut answers).unwrap();
        Vec::from_iter(answers.into_iter().map(|answer| answer == Answer::Absent))
    };
    let first = open();
    claim(&first, &["a", "b"]);
    assert_eq!(open().owed(), 0);
    drop(first);

    let (second, third) = (open(), open());
    assert_eq!(claim(&second, &["a", "a"]), [true, false]);
    assert_eq!(claim(&third, &["b"]), [true]);
    second.confirm().and_then(|()| second.commit()).unwrap();
    drop((second, third));
    assert_eq!(claim(&open(), &["a", "b"]), [false, true]);
}
