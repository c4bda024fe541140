//! Work on several threads.

use std::sync::{Mutex, MutexGuard};
use std::thread;

use crate::Result;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread has panicked")
}

/// Does the tasks on up to so many threads, and gives the results in order. A failure drops the
/// tasks that have not begun.
pub(crate) fn in_parallel<T: Send, R: Send>(
    threads: usize,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    in_parallel_with(threads, tasks, || (), |(), task| work(task))
}

/// The same, where each thread has buffers for all its tasks. Fresh memory is slow to touch.
pub(crate) fn in_parallel_with<T: Send, B, R: Send>(
    threads: usize,
    tasks: impl IntoIterator<Item = T>,
    buffers: impl Fn() -> B + Sync,
    work: impl Fn(&mut B, T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let tasks = Vec::from_iter(tasks);
    let (threads, waiting) = (threads.min(tasks.len()), Mutex::new(tasks.into_iter().enumerate()));
    let take_turns = || -> Result<Vec<(usize, R)>> {
        let (tasks, own) = (std::iter::from_fn(|| lock(&waiting).next()), &mut buffers());
        let done: Result<_> = tasks.map(|(number, task)| Ok((number, work(own, task)?))).collect();
        done.inspect_err(|_| lock(&waiting).by_ref().for_each(drop))
    };
    let mut done = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = take_turns()?;
        for other in others {
            done.extend(other.join().expect("no thread has panicked")?);
        }
        Result::<_>::Ok(done)
    })?;
    done.sort_unstable_by_key(|&(number, _)| number);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
