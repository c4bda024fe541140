//! A key is remembered only after its record is out, however a run ends.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rustix::process::{Pid, Signal, kill_process};
use seenit_store::{Access, Options, Place, SetFile};

use crate::folder::Folder;
use crate::memory::too_many_keys;
use crate::run::finish;

fn numbered(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|n| if n % 2 == 0 { format!("{n}\n") } else { format!("key-{n}\n") }).collect()
}

/// Which of the lines the set `s` has.
fn held<'a>(folder: &Folder, lines: &'a str) -> HashSet<&'a str> {
    let keys: Vec<_> = lines.lines().collect();
    let absent = match SetFile::new(folder.path("s")).open(Access::Read, &Options::default()) {
        Err(seenit_store::Error::Missing { .. }) => return HashSet::new(),
        set => set.unwrap().judge(&keys).unwrap(),
    };
    keys.into_iter().zip(absent).filter(|(_, absent)| !absent).map(|(key, _)| key).collect()
}

pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

fn next_line(from: &mut impl BufRead) -> String {
    from.lines().next().unwrap().unwrap()
}

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn kill_9_at_any_moment_omits_no_record_and_leaves_no_half_run() {
    const KEYS: u32 = 12_000;
    let (mut random, all) = (SmallRng::seed_from_u64(1), numbered(0..KEYS));
    let (mut killed, mut patience) = (0, Duration::from_millis(10));
    for series in 0.. {
        let (folder, mut model) = (Folder::new(), HashSet::new());
        let (flags, is_exact) = [
            ("", true),
            (" --window 1d", true),
            (" --approx 1e-9", false),
            (" --approx 1e-9 --capacity 1e7 --window 1d", false),
        ][series % 4];
        for _ in 0..20 {
            let (first, count) = (random.random_range(0..KEYS), 1 << random.random_range(2..13));
            let input = numbered(first..KEYS.min(first + count));
            folder.write("in", &input);
            let given: HashSet<&str> = input.lines().collect();
            let given: HashSet<&str> = all.lines().filter(|key| given.contains(key)).collect();
            let _ = fs::remove_file(folder.path("out"));
            let (command, whole) = match random.random_range(0..6) {
                0 if is_exact && !model.is_empty() => ("remove s in".into(), &model - &given),
                1 => (format!("rebuild s in --force{flags}"), given.clone()),
                2 => (format!("add s in{flags}"), &model | &given),
                3 => (format!("dedup --set s in -o out{flags}"), &model | &given),
                _ => (format!("dedup --set s in{flags}"), &model | &given),
            };
            let stdout = File::create(folder.path("stdout")).unwrap();
            let mut child = folder.command(&command).stdout(stdout).spawn().unwrap();
            thread::sleep(patience.mul_f64(random.random()));
            child.kill().unwrap();
            let outcome = finish(child, b"");

            let left = held(&folder, &all);
            assert!(
                left == whole || left == model && outcome.status.is_none(),
                "{command}: {}",
                outcome.stderr
            );
            if command.starts_with("dedup") && left != model {
                let output = if command.contains("-o") { "out" } else { "stdout" };
                let printed = fs::read_to_string(folder.path(output)).unwrap();
                assert!(printed.lines().collect::<HashSet<_>>() == &left - &model, "{command}");
            }
            // The moments spread over a whole run, however fast the machine is today.
            killed += u32::from(outcome.status.is_none());
            patience = patience.mul_f64(if outcome.status.is_none() { 1.03 } else { 0.9 });
            model = left;
        }
        if killed >= 300 {
            break;
        }
    }
}

#[test]
fn a_live_stream_is_committed_as_it_goes_and_never_ahead_of_its_output() {
    for flags in ["", " --approx 1e-9"] {
        let (folder, input) = (Folder::new(), numbered(0..400_000));
        let mut child = folder.command(&format!("dedup --set s{flags}")).spawn().unwrap();
        let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        stdin.write_all(b"first\n").unwrap();
        wait_until(|| !held(&folder, "first").is_empty());
        thread::scope(|scope| {
            // No one reads the output, so the run gets stuck with keys staged and not printed.
            scope.spawn(|| stdin.write_all(input.as_bytes()));
            thread::sleep(Duration::from_millis(900));
            child.kill().unwrap();
            child.wait().unwrap();
        });
        let mut printed = String::new();
        stdout.read_to_string(&mut printed).unwrap();
        let whole_lines = printed.rsplit_once('\n').unwrap().0;
        assert!(held(&folder, &input).is_subset(&whole_lines.lines().collect()));
    }
}

#[test]
fn a_signal_saves_what_was_printed() {
    for (signal, flags) in [(Signal::TERM, ""), (Signal::TERM, " --approx 1e-9"), (Signal::INT, "")]
    {
        let folder = Folder::new();
        let mut command = folder.command(&format!("dedup --set s{flags}"));
        // SAFETY: `signal` may be called between fork and exec. Whatever started the tests may
        // have had Ctrl-C ignored.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            });
        }
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(b"printed\nunfinish").unwrap();
        assert_eq!(next_line(&mut BufReader::new(child.stdout.as_mut().unwrap())), "printed");
        send(&child, signal);
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(held(&folder, "printed\nunfinish"), HashSet::from(["printed"]));
    }
}

#[test]
fn a_signal_past_the_memory_cap_saves_no_record_that_was_held_back() {
    let (folder, input) = (Folder::new(), too_many_keys(4));
    folder.write("in", &input);
    let mut child = folder.command("dedup --set s in --memory 64M").spawn().unwrap();
    let (mut stdout, mut printed) = (child.stdout.take().unwrap(), String::new());
    // More than the cap could hold, so this is well into the late records.
    (&mut stdout).take(65 << 20).read_to_string(&mut printed).unwrap();
    send(&child, Signal::TERM);
    stdout.read_to_string(&mut printed).unwrap();
    child.wait().unwrap();
    let saved = held(&folder, &input);
    assert!(!saved.is_empty() && saved.is_subset(&printed.lines().collect()));
}

#[test]
fn with_an_output_file_a_signal_saves_nothing() {
    let folder = Folder::new();
    let mut child = folder.command("dedup --set s -o out").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // This is more than a pipe holds, so some of it has been judged.
    let input = numbered(0..400_000);
    stdin.write_all(input.as_bytes()).unwrap();
    send(&child, Signal::TERM);
    child.wait().unwrap();
    assert!(held(&folder, &input).is_empty() && !folder.path("out").exists());
    assert_eq!(folder.printed("dedup --set s", "0\n"), "0\n");
}

#[test]
fn a_failed_write_loses_no_record() {
    let input = numbered(0..60_000);
    for (script, cause) in [
        ("\"$0\" dedup --set s in > /dev/full", "standard output: No space left"),
        ("ulimit -f 400; \"$0\" dedup --set s in > out", "standard output: File too large"),
        ("ulimit -f 400; \"$0\" dedup --set s in -o out", "out: File too large"),
        ("ulimit -f 100; \"$0\" dedup --set s in", "s: File too large"),
        ("\"$0\" dedup --set s in /proc/self/mem", "Input/output error"),
    ] {
        let folder = Folder::new();
        folder.write("in", &input);
        folder.printed("add s", "old\n");
        let outcome = folder.shell(script);
        outcome.assert_failed_with(cause);
        let first = fs::read(folder.path("out")).unwrap_or(outcome.stdout);
        let (first, second) =
            (String::from_utf8(first).unwrap(), folder.printed("dedup --set s in", ""));
        let whole_lines = first.rsplit_once('\n').unwrap_or_default().0;
        let printed: HashSet<_> = whole_lines.lines().chain(second.lines()).collect();
        assert!(printed == input.lines().collect() && !held(&folder, "old").is_empty(), "{script}");
        // After bad input, what was printed has been saved.
        assert_eq!(second.is_empty(), script.contains("/proc"));
    }
}

#[test]
fn a_closed_pipe_remembers_nothing_that_may_not_have_been_read() {
    let (folder, input) = (Folder::new(), numbered(0..400_000));
    folder.write("in", &input);
    let outcome = folder.shell("\"$0\" dedup --set s in | head -n 1");
    assert_eq!((outcome.stdout, outcome.stderr), (b"0\n".to_vec(), String::new()));
    assert!(held(&folder, &input).is_empty());
}

#[test]
fn a_second_writer_waits_and_says_so() {
    let folder = Folder::new();
    let mut first = folder.command("dedup --set s -i").spawn().unwrap();
    first.stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
    assert_eq!(next_line(&mut BufReader::new(first.stdout.as_mut().unwrap())), "a");

    folder.write("in", "A\nB\nC\n");
    let mut second = folder.command("dedup --set s in").stdin(Stdio::null()).spawn().unwrap();
    let notice = next_line(&mut BufReader::new(second.stderr.as_mut().unwrap()));
    assert_eq!(notice, "seenit: s: waiting for another writer");
    assert_eq!(finish(first, b"b\n").stdout, b"b\n");
    assert_eq!(finish(second, b"").stdout, b"C\n");
}
