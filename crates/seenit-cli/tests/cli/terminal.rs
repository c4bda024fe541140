//! The progress bar and the summary, on a real pseudo-terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::run::seenit;

/// What a terminal on standard error shows while 40 lines arrive over two seconds.
fn shown(args: &[&str]) -> String {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap();
    let terminal = File::options().write(true).open(OsStr::from_bytes(name.to_bytes())).unwrap();
    let mut child =
        seenit(args).env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal).spawn().unwrap();
    for n in 0..40 {
        writeln!(child.stdin.as_mut().unwrap(), "{}", n % 30).unwrap();
        thread::sleep(Duration::from_millis(50));
    }
    assert!(child.wait().unwrap().success());
    let mut shown = Vec::new();
    // A terminal whose other end is closed ends with an error.
    let _ = File::from(screen).read_to_end(&mut shown);
    String::from_utf8(shown).unwrap()
}

#[test]
fn long_work_shows_progress_and_a_summary() {
    let shown = shown(&["dedup"]);
    assert!(shown.contains("B/s"), "{shown:?}");
    assert!(shown.contains("seenit: read 40, kept 30, dropped 10, "), "{shown:?}");
}

#[test]
fn quiet_shows_neither() {
    assert_eq!(shown(&["dedup", "-q"]), "");
}
