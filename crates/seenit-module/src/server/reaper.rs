//! Frees blocks in the background, for a command that lets go of much memory at once: an add that
//! ends a window's generation, or the commit of a rebuild.

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

/// Work that frees one block.
type Job = Box<dyn FnOnce() + Send>;

static JOBS: Mutex<Vec<Job>> = Mutex::new(Vec::new());
static WAKE: Condvar = Condvar::new();
/// Held from taking a job until it is done, so that [`finish`] leaves none in flight.
static WORKING: Mutex<()> = Mutex::new(());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `job` on the background thread, or here if there can be none.
pub fn defer(job: impl FnOnce() + Send + 'static) {
    static STARTED: OnceLock<bool> = OnceLock::new();
    let serve = || {
        loop {
            drop(WAKE.wait_while(lock(&JOBS), |jobs| jobs.is_empty()));
            finish();
        }
    };
    if !STARTED
        .get_or_init(|| thread::Builder::new().name("seenit-free".into()).spawn(serve).is_ok())
    {
        return job();
    }
    let mut jobs = lock(&JOBS);
    jobs.push(Box::new(job));
    if jobs.len() == 1 {
        WAKE.notify_one();
    }
}

/// Returns once every block that was deferred is free.
pub fn finish() {
    let _working = lock(&WORKING);
    let jobs = std::mem::take(&mut *lock(&JOBS));
    jobs.into_iter().for_each(|job| job());
}
