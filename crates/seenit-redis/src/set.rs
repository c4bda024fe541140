//! An open set on a server.

use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seenit::KeyBatch;

use crate::batch::deal;
use crate::manifest::Shape;
use crate::{Error, Layout, Result, Server, SetKey, Store};

/// What to do with each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    Ask,
    /// Add it. Of any number of workers that add a key, one finds it absent.
    Add,
    /// Remove it.
    Remove,
}

/// Whether a set had a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It did. A filter is wrong about this at its rate.
    Present,
    /// It didn't.
    Absent,
    /// A reply was lost, so the key may have been added or removed by this very call.
    /// To lose nothing, treat a key that was being added as new.
    Unsure,
}

/// A set or a filter on a server, which threads may share. [`SetKey`] opens one.
pub struct RedisSet {
    pub(crate) key: SetKey,
    pub(crate) shape: Shape,
    /// False for a plain set that may be empty, since the server has no key for that.
    pub(crate) must_exist: AtomicBool,
    /// The latest failure of a call that has no way to return one.
    pub(crate) failure: Mutex<Option<Error>>,
}

impl RedisSet {
    pub(crate) fn new(key: SetKey, shape: Shape, must_exist: bool) -> Self {
        Self { key, shape, must_exist: must_exist.into(), failure: Mutex::default() }
    }

    /// What the set is.
    pub fn layout(&self) -> Layout {
        self.shape.layout
    }

    /// The server's keys that hold it, one for each part.
    pub fn part_names(&self) -> &[String] {
        &self.shape.keys
    }

    /// Acts on each key in order, and says whether the set had it just before.
    ///
    /// # Errors
    ///
    /// If the server fails or refuses, or a part of the set is gone. Some keys may have been added
    /// all the same: none of those is then [`Answer::Present`], and all the others are.
    ///
    /// # Panics
    ///
    /// If there is not one answer for each key.
    pub fn apply(&self, action: Action, keys: &KeyBatch, answers: &mut [Answer]) -> Result<()> {
        self.key.with_server(|server| self.apply_through(server, action, keys, answers))
    }

    pub(crate) fn apply_through(
        &self,
        server: &mut Server,
        action: Action,
        keys: &KeyBatch,
        answers: &mut [Answer],
    ) -> Result<()> {
        assert_eq!(keys.len(), answers.len(), "each key needs room for its answer");
        let Shape { layout, keys: parts } = &self.shape;
        answers.fill(if action == Action::Add { Answer::Present } else { Answer::Absent });
        if action == Action::Remove && layout.rate.is_some() {
            return Err(Error::unsuited(
                "a Bloom filter can't forget a key, since keys share its bits; rebuild it from the \
                 keys that stay, or use an exact set",
            ));
        }
        let may_vanish = layout.store == Store::Set && layout.parts == 1;
        if may_vanish && action == Action::Remove {
            self.must_exist.store(false, Relaxed);
        }
        let must_exist = self.must_exist.load(Relaxed);
        let pieces = deal(layout, action, keys)?;
        let requests = pieces.iter().map(|piece| piece.request(layout, &parts[piece.part], action));
        let (mut fault, mut has_doubts) = (None, false);
        for (piece, outcome) in pieces.iter().zip(server.run(&Vec::from_iter(requests))) {
            let part = &parts[piece.part];
            let own_fault = outcome.reply.map_or_else(Some, |reply| {
                let reading = piece.read(layout, action, &reply);
                for (&row, &present) in piece.rows.iter().zip(&reading.present) {
                    answers[row as usize] = if present { Answer::Present } else { Answer::Absent };
                }
                let is_gone = must_exist && !reading.is_intact;
                is_gone.then(|| Error::Incomplete { key: part.clone() }).or(reading.fault)
            });
            let is_unread = own_fault == Some(Error::StrangeReply);
            if (outcome.is_in_doubt || is_unread) && action != Action::Ask {
                has_doubts = true;
                // The answer that a second try gives, whatever the first would have.
                let echo = if action == Action::Add { Answer::Present } else { Answer::Absent };
                for &row in &piece.rows {
                    if answers[row as usize] == echo {
                        answers[row as usize] = Answer::Unsure;
                    }
                }
            }
            fault = fault.or(own_fault.map(|error| error.on_part(part)));
        }
        if has_doubts {
            settle_repeats(action, keys, answers);
        }
        if action == Action::Add && fault.is_none() && !pieces.is_empty() {
            self.must_exist.store(true, Relaxed);
        }
        fault.map_or(Ok(()), Err)
    }
}

/// There is no doubt about a key that came earlier in the same batch.
fn settle_repeats(action: Action, keys: &KeyBatch, answers: &mut [Answer]) {
    let mut met = HashSet::new();
    for (key, answer) in keys.iter().zip(answers) {
        if !met.insert(key) && *answer == Answer::Unsure {
            *answer = if action == Action::Add { Answer::Present } else { Answer::Absent };
        }
    }
}

impl fmt::Debug for RedisSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisSet").field(self.key.address()).field(&self.shape.layout).finish()
    }
}
