//! Times a process and asks the kernel what it used.

use std::io;
use std::process::Child;
use std::time::Instant;

use anyhow::{Result, ensure};

/// What one run cost.
#[derive(Clone, Copy)]
pub struct Usage {
    /// By the wall clock.
    pub seconds: f64,
    /// In the program and in the kernel, on all cores.
    pub cpu_seconds: f64,
    /// Peak resident memory. Linux starts a child's figure at its parent's, so this program keeps
    /// itself down to a few MiB.
    pub peak_mib: f64,
    /// As the kernel counts them.
    pub bytes_written_to_disk: u64,
}

/// Waits for `child`, which must succeed.
pub fn finish(child: Child, started: Instant) -> Result<Usage> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    let seconds = started.elapsed().as_secs_f64();
    ensure!(waited > 0, io::Error::last_os_error());
    ensure!(status == 0, "ended with wait status {status:#x}");
    let spent = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let rss_unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    Ok(Usage {
        seconds,
        cpu_seconds: spent(usage.ru_utime) + spent(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 * rss_unit / f64::from(1 << 20),
        bytes_written_to_disk: usage.ru_oublock as u64 * 512,
    })
}

/// The run of median time, with the highest peak memory of any.
pub fn median(mut runs: Vec<Usage>) -> Usage {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let peak_mib = runs.iter().map(|run| run.peak_mib).fold(0.0, f64::max);
    Usage { peak_mib, ..runs[runs.len() / 2] }
}

/// A time and a peak, as tables show them.
pub fn show(usage: Usage) -> String {
    match usage.seconds {
        ..0.1 => format!("{:.2} ms, {:.1} MiB", usage.seconds * 1e3, usage.peak_mib),
        _ => format!("{:.2} s, {:.0} MiB", usage.seconds, usage.peak_mib),
    }
}

/// How tables say whether a target was reached.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "missed" }
}
