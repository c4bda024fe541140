//! Everything that goes to standard error.

pub mod passwords;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::flags::ResourceFlags;
use crate::system;

/// Work that ends sooner shows no bar.
const LONG_WORK: Duration = Duration::from_millis(500);

/// Prints one message. Control characters, as a file's name may hold, are shown escaped.
pub fn say(message: impl Display) {
    let mut line = String::from("seenit: ");
    for c in passwords::hide(message.to_string()).chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.push('\n');
    // There is nowhere to report a failure to report.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The progress bar and the summary of one run.
pub struct Report {
    started: Instant,
    interactive: bool,
    summary: bool,
    bar: ProgressBar,
}

impl Report {
    /// `total_bytes` is the size of the input, if known.
    pub fn new(flags: &ResourceFlags, total_bytes: Option<u64>) -> Self {
        let interactive = !flags.quiet && io::stderr().is_terminal();
        let bar = ProgressBar::with_draw_target(total_bytes, ProgressDrawTarget::hidden());
        Self { started: Instant::now(), interactive, summary: interactive || flags.stats, bar }
    }

    /// Shows how many bytes of input are done.
    pub fn progress(&self, bytes: u64) {
        if !self.interactive {
            return;
        }
        self.bar.set_position(bytes);
        if self.bar.is_hidden() && self.started.elapsed() > LONG_WORK {
            self.show(match self.bar.length() {
                Some(_) => "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, ETA {eta}",
                None => "{spinner} {bytes}, {bytes_per_sec}, {elapsed}",
            });
        }
    }

    /// Shows that the input has ended and the work on disk has begun.
    pub fn settling(&self) {
        if self.interactive {
            self.show("{spinner} read {bytes}; working through the keys on disk, {elapsed}");
            self.bar.enable_steady_tick(Duration::from_millis(200));
        }
    }

    fn show(&self, template: &str) {
        self.bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        self.bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(8));
    }

    /// Prints a message above the bar.
    pub fn note(&self, message: impl Display) {
        self.bar.suspend(|| say(message));
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
    }

    pub fn summarize(&self, counts: &[(&str, u64)]) {
        if self.summary {
            let counts =
                counts.iter().map(|&(name, count)| format!("{name} {}", HumanCount(count)));
            let time = format!("{:.2} s", self.started.elapsed().as_secs_f64());
            let peak =
                system::peak_memory().map(|bytes| format!("peak memory {}", HumanBytes(bytes)));
            say(counts.chain([time]).chain(peak).collect::<Vec<_>>().join(", "));
        }
    }
}
