//! Bad input, failed writes and `-o`.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use crate::run::{BINARY, finish, printed, run, seenit};

#[test]
fn a_record_over_16_mib_is_refused_with_its_line() {
    let before = "a\n\n".repeat(300_000);
    let longest = "x".repeat(16 << 20);
    assert_eq!(printed(&["count"], format!("{before}{longest}\r\n").as_bytes()), b"2\n");
    for rest in ["x", "x\nb\n", &longest] {
        let outcome = run(&mut seenit(&["dedup"]), format!("{before}{longest}{rest}").as_bytes());
        outcome.assert_failed_with("standard input:600001: the record is longer than 16 MiB");
        assert_eq!(outcome.stdout, b"a\n");
    }
    run(&mut seenit(&["count", "/dev/zero"]), b"").assert_failed_with("/dev/zero:1: ");
}

#[test]
fn an_output_file_may_be_an_input_and_keeps_its_mode_and_links() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("ids");
    fs::write(&file, "1\n2\n1\n").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("ids", dir.path().join("link")).unwrap();
    let outcome = run(seenit(&["dedup", "ids", "-o", "link"]).current_dir(&dir), b"");
    assert_eq!((outcome.status, outcome.stdout.len()), (Some(0), 0));
    assert_eq!(fs::read(&file).unwrap(), b"1\n2\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    assert_eq!(printed(&["dedup", "-o", "/dev/stdout"], b"1\n1\n"), b"1\n");
}

#[test]
fn a_failed_run_leaves_the_output_file_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("out"), "old\n").unwrap();
    let ids: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    for (script, cause) in [
        ("exec \"$0\" dedup - missing -o out", "missing: No such file"),
        ("exec \"$0\" dedup - . -o out", ".: is a directory"),
        ("exec \"$0\" dedup - /proc/self/mem -o out", "/proc/self/mem: Input/output error"),
        ("ulimit -f 8; exec \"$0\" dedup -o out", "out: File too large"),
    ] {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script, BINARY])
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stderr(Stdio::piped());
        run(&mut shell, ids.as_bytes()).assert_failed_with(cause);
        assert_eq!(fs::read(dir.path().join("out")).unwrap(), b"old\n");
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn naming_standard_output_keeps_what_it_appends_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "old\n").unwrap();
    let appended = File::options().append(true).open(&file).unwrap();
    run(seenit(&["dedup", "-o", "/dev/stdout"]).stdout(appended), b"a\na\n");
    assert_eq!(fs::read(&file).unwrap(), b"old\na\n");
}

#[test]
fn a_non_blocking_output_waits_for_its_reader() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::NONBLOCK).unwrap();
    let ids: String = (0..500_000).map(|n| format!("{n}\n")).collect();
    let child = seenit(&["dedup"]).stdout(writer).spawn().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(finish(child, ids.as_bytes()).status, Some(0)));
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert!(std::io::read_to_string(&mut reader).unwrap() == ids);
    });
}

#[test]
fn a_full_disk_is_an_error() {
    for command in ["dedup", "count"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        run(seenit(&[command]).stdout(full), b"a\n")
            .assert_failed_with("standard output: No space left");
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_though_the_input_is_still_open() {
    let mut child = seenit(&["dedup"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all("a\n".repeat(500_000).as_bytes()).unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    stdin.write_all(b"b\n").unwrap();
    let outcome = finish(child, b"");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
}

#[test]
fn appending_to_an_input_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "a\na\n").unwrap();
    let appended = File::options().append(true).open(&file).unwrap();
    let outcome = run(seenit(&["dedup", "--repeats"]).arg(file.path()).stdout(appended), b"");
    outcome.assert_failed_with("is also the output");
    assert_eq!(fs::read(&file).unwrap(), b"a\na\n");
}

#[test]
fn sizes_read_as_people_write_them() {
    for size in ["64M", "64m", "1G", "512MiB", "1.5 GB", "4e9", "1000T"] {
        assert_eq!(printed(&["count", "--memory", size], b"a\n"), b"1\n");
    }
    run(&mut seenit(&["count", "--memory", "63M"]), b"").assert_failed_with("the least is 64M");
    run(&mut seenit(&["count", "--memory", "lots"]), b"").assert_failed_with("expected a size");
    run(&mut seenit(&["count", "--temp-dir", "/no/such"]), b"").assert_failed_with("/no/such");
}

#[test]
fn a_file_name_cannot_steer_the_terminal() {
    run(&mut seenit(&["count", "\x1b[2J\n"]), b"").assert_failed_with("seenit: \\u{1b}[2J\\n: ");
}
