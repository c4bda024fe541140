//! Keeps the server busy with one batch while the next are made ready.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use seenit::KeyBatch;

use crate::journal::Entry;
use crate::set::{Prepared, Replies};
use crate::set_key::lock;
use crate::{Action, Answer, Error, Journal, RedisSet, Result};

/// The most batches that share a round trip. More would all be in doubt if its reply were lost.
const GROUP: usize = 3;
const STOPPED: Error = Error::Abandoned("an earlier batch failed");

/// A batch that is ready to go, and its place in the journal.
type Parcel = Result<(Prepared, Option<Entry>)>;

/// [`RedisSet::apply`] or [`Journal::claim`] on a stream of batches, several of which may be on
/// their way at once. They reach the set in order. After one has failed, no more are sent.
pub struct Conveyor {
    line: Arc<Line>,
    parcels: Option<Sender<Parcel>>,
    answers: Mutex<Receiver<Result<Vec<Answer>>>>,
    carrier: Option<JoinHandle<()>>,
}

struct Line {
    set: Arc<RedisSet>,
    action: Action,
    journal: Option<Arc<Journal>>,
    is_stopped: AtomicBool,
}

impl Conveyor {
    /// Starts the thread that talks to the server. A journal is for [`Action::Add`].
    ///
    /// # Errors
    ///
    /// If the system refuses a thread.
    pub fn start(
        set: Arc<RedisSet>,
        action: Action,
        journal: Option<Arc<Journal>>,
    ) -> Result<Self> {
        let line = Arc::new(Line { set, action, journal, is_stopped: false.into() });
        let ((parcels, inbox), (outbox, answers), own) = (channel(), channel(), line.clone());
        let carrier = thread::Builder::new().spawn(move || own.carry(&inbox, &outbox));
        let carrier = Some(carrier.map_err(Error::no_thread)?);
        Ok(Self { line, parcels: Some(parcels), answers: answers.into(), carrier })
    }

    /// Journals a batch and puts it on its way. Send one at a time. A failure shows in its answers.
    pub fn send(&self, keys: &KeyBatch) {
        let Line { set, action, journal, .. } = &*self.line;
        let parcel = set.prepare(*action, keys).and_then(|prepared| {
            Ok((prepared, journal.as_ref().map(|journal| journal.record(keys)).transpose()?))
        });
        // The carrier ends only once this is dropped.
        self.parcels.iter().zip([parcel]).for_each(|(parcels, parcel)| _ = parcels.send(parcel));
    }

    /// Waits for the answers to the oldest batch that has been sent.
    ///
    /// # Errors
    ///
    /// As for [`Journal::claim`].
    pub fn receive(&self) -> Result<Vec<Answer>> {
        lock(&self.answers).recv().unwrap_or(Err(STOPPED))
    }
}

impl Line {
    fn carry(&self, inbox: &Receiver<Parcel>, outbox: &Sender<Result<Vec<Answer>>>) {
        while let Ok(first) = inbox.recv() {
            let (mut batches, mut entries, mut flaw) = (Vec::new(), Vec::new(), None);
            for parcel in [first].into_iter().chain(inbox.try_iter()).take(GROUP) {
                let Ok((prepared, entry)) = parcel.map_err(|error| flaw = Some(error)) else {
                    break;
                };
                entries.push((prepared.rows, entry));
                batches.push(prepared);
            }
            let batch = Prepared::join(batches, self.set.layout().parts);
            let Replies { mut answers, failure } = if self.is_stopped.load(Relaxed) {
                Replies { answers: vec![Answer::Present; batch.rows], failure: Some((0, STOPPED)) }
            } else {
                self.set.key.with_server(|server| self.set.exchange(server, self.action, batch))
            };
            let mut end = 0;
            let outcomes = entries.into_iter().map(|(rows, entry)| {
                end += rows;
                let own = &mut answers[end - rows..end];
                let journaled = self.journal.as_ref().zip(entry);
                let settled =
                    journaled.map_or(Ok(()), |(journal, entry)| journal.settle(entry, own));
                match &failure {
                    Some((row, error)) if *row < end => Err(error.clone()),
                    _ => settled.map(|()| own.to_vec()),
                }
            });
            for outcome in outcomes.chain(flaw.map(Err)) {
                self.is_stopped.fetch_or(outcome.is_err(), Relaxed);
                let _ = outbox.send(outcome);
            }
        }
    }
}

impl Drop for Conveyor {
    /// Waits for the batches that have left, so that the journal owes only what they claimed.
    fn drop(&mut self) {
        self.line.is_stopped.store(true, Relaxed);
        self.parcels = None;
        let _ = self.carrier.take().map(JoinHandle::join);
    }
}
