//! What the operating system knows about this process, and how it should treat it.

use std::fs;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The machine's memory, or the limit of this process's cgroup if that is lower.
pub fn memory_allowed() -> u64 {
    // SAFETY: `sysconf` takes any name and touches no memory of ours.
    let [pages, page_size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let machine = pages.max(0) as u64 * page_size.max(0) as u64;
    let limit = seenit::memory::cgroup_limit(|file| fs::read_to_string(file).ok());
    limit.map_or(machine, |limit| limit.min(machine))
}

/// The most memory that this process has had resident, where the system tells.
pub fn peak_memory() -> Option<u64> {
    // `getrusage` would count the parent's memory at the time of the fork.
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// Makes large buffers go back to the system when freed. By default glibc learns to keep blocks
/// of up to 32 MiB for each thread, which no memory cap could account for.
pub fn return_freed_memory() {
    // SAFETY: this sets an allocator option, before any other thread starts.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}

/// Makes a write past `ulimit -f` an error like a full disk, rather than the end of the process.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

static DEFERRED_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Makes Ctrl-C, SIGTERM and a hang-up wait for [`die_of`], unless they are being ignored.
/// A second Ctrl-C doesn't wait. A supervisor may well send the others twice.
pub fn defer_signals() {
    extern "C" fn defer(signal: libc::c_int) {
        DEFERRED_SIGNAL.store(signal, Relaxed);
    }
    for (signal, once) in
        [(libc::SIGINT, libc::SA_RESETHAND), (libc::SIGTERM, 0), (libc::SIGHUP, 0)]
    {
        // SAFETY: all zeros is a valid `sigaction`, the pointers outlive the calls, and the
        // handler only stores to an atomic.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = defer as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_RESTART | once;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

pub fn deferred_signal() -> Option<i32> {
    Some(DEFERRED_SIGNAL.load(Relaxed)).filter(|&signal| signal != 0)
}

/// Ends the process as the signal would have, so that a shell stops its script too.
pub fn die_of(signal: i32) -> ! {
    // SAFETY: restoring a signal's default action installs no code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
