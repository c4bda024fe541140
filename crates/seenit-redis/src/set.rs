//! An open set on a server.

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::Value;
use seenit::{Key, KeyBatch};

use crate::batch::{Piece, deal};
use crate::manifest::Shape;
use crate::{Error, Layout, Request, Result, Server, SetKey, Store};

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
        let prepared = self.prepare(action, keys).inspect_err(|_| answers.fill(Answer::Present))?;
        let replies = self.key.with_server(|server| self.exchange(server, action, prepared));
        answers.copy_from_slice(&replies.answers);
        replies.whole().map(drop)
    }

    pub(crate) fn prepare(&self, action: Action, keys: &KeyBatch) -> Result<Prepared> {
        let layout = &self.shape.layout;
        if action == Action::Remove && layout.rate.is_some() {
            return Err(Error::unsuited(
                "a Bloom filter can't forget a key, since keys share its bits; rebuild it from the \
                 keys that stay, or use an exact set",
            ));
        }
        let pieces = if action == Action::Remove && layout.store == Store::Bitmap {
            deal(layout, action, &self.blank_absent(keys)?)?
        } else {
            deal(layout, action, keys)?
        };
        // Spelling out each member is slow, and best not left to the thread that sends them.
        let spelled = if layout.store == Store::Module { &[] } else { &pieces[..] };
        let requests = spelled.iter().map(|piece| self.request(piece, action)).collect();
        Ok(Prepared { rows: keys.len(), pieces, requests })
    }

    fn request(&self, piece: &Piece, action: Action) -> Request {
        piece.request(&self.shape.layout, &self.shape.keys[piece.part], action)
    }

    /// Clearing a bit past a string's end makes it grow, to as much as 512 MiB. So each key that
    /// a bitmap lacks becomes one that it can't hold, which is not sent.
    fn blank_absent(&self, keys: &KeyBatch) -> Result<KeyBatch> {
        let mut found = vec![Answer::Absent; keys.len()];
        self.apply(Action::Ask, keys, &mut found)?;
        let blank = |(key, was)| if was == Answer::Present { key } else { Key::Bytes(b"") };
        Ok(keys.iter().zip(found).map(blank).collect())
    }

    /// Sends a batch in one round trip.
    pub(crate) fn exchange(&self, server: &mut Server, action: Action, batch: Prepared) -> Replies {
        let (layout, Prepared { rows, pieces, mut requests }) = (&self.shape.layout, batch);
        if action == Action::Remove && layout.store == Store::Set && layout.parts == 1 {
            self.must_exist.store(false, Relaxed);
        }
        requests.extend(pieces[requests.len()..].iter().map(|piece| self.request(piece, action)));
        let must_exist = self.must_exist.load(Relaxed);
        let outcomes = server.run(&requests);
        // The answer that a key gets once the action has been done to it.
        let echo = if action == Action::Add { Answer::Present } else { Answer::Absent };
        let has_doubts = outcomes.iter().any(|outcome| outcome.is_in_doubt);
        let (mut answers, mut doubts, mut failures) =
            (vec![echo; rows], Doubts::new(echo), Vec::new());
        for (piece, outcome) in pieces.iter().zip(outcomes) {
            let read = outcome
                .reply
                .and_then(|reply| self.read(piece, action, &reply, must_exist, &mut answers));
            let is_in_doubt = outcome.is_in_doubt || read == Err(Error::StrangeReply);
            if action != Action::Ask && (has_doubts || is_in_doubt) {
                for (&row, member) in piece.rows.iter().zip(piece.members()) {
                    doubts.review((piece.part, member), &mut answers[row as usize], is_in_doubt);
                }
            }
            if let Err(error) = read {
                failures.push((piece.rows[0] as usize, self.shape.explain(piece.part, error)));
            }
        }
        if action == Action::Add && failures.is_empty() && !pieces.is_empty() {
            self.must_exist.store(true, Relaxed);
        }
        Replies { answers, failure: failures.into_iter().min_by_key(|&(row, _)| row) }
    }

    fn read(
        &self,
        piece: &Piece,
        action: Action,
        reply: &Value,
        must_exist: bool,
        answers: &mut [Answer],
    ) -> Result<()> {
        let reading = piece.read(&self.shape.layout, action, reply);
        for (&row, &present) in piece.rows.iter().zip(&reading.present) {
            answers[row as usize] = if present { Answer::Present } else { Answer::Absent };
        }
        if must_exist && !reading.is_intact {
            return Err(Error::Incomplete { key: self.shape.keys[piece.part].clone() });
        }
        reading.fault.map_or(Ok(()), Err)
    }
}

/// Decides which answers a lost reply makes [`Answer::Unsure`]: one for each key is enough.
pub struct Doubts<K> {
    /// The answer that a key gets once the action has been done to it.
    echo: Answer,
    /// The keys that have had any other answer.
    taken: HashSet<K>,
}

impl<K: Hash + Eq> Doubts<K> {
    pub fn new(echo: Answer) -> Self {
        Self { echo, taken: HashSet::new() }
    }

    /// Takes the keys in order. An earlier echo settles nothing: its request may have been turned
    /// away, or sent again, while the one in doubt ran.
    pub fn review(&mut self, key: K, answer: &mut Answer, is_in_doubt: bool) {
        if *answer != self.echo {
            self.taken.insert(key);
        } else if is_in_doubt && self.taken.insert(key) {
            *answer = Answer::Unsure;
        }
    }
}

/// A batch as commands.
#[derive(Default)]
pub struct Prepared {
    pub rows: usize,
    pieces: Vec<Piece>,
    /// One for each piece, or none while the pieces can still be merged.
    requests: Vec<Request>,
}

impl Prepared {
    /// The batches as one. A part gets as few of the module's commands as will hold its members,
    /// since with many parts each batch has too few to be worth one.
    pub fn join(batches: Vec<Prepared>, parts: usize) -> Self {
        let (mut all, mut latest) = (Self::default(), vec![usize::MAX; parts]);
        for Prepared { rows, pieces, requests } in batches {
            for mut piece in pieces {
                piece.rows.iter_mut().for_each(|row| *row += all.rows as u32);
                let open = all.pieces.get_mut(latest[piece.part]).filter(|_| requests.is_empty());
                if !open.is_some_and(|open| open.absorb(&piece)) {
                    latest[piece.part] = all.pieces.len();
                    all.pieces.push(piece);
                }
            }
            all.rows += rows;
            all.requests.extend(requests);
        }
        all
    }
}

/// What became of a batch.
pub struct Replies {
    /// One for each key, even after a failure.
    pub answers: Vec<Answer>,
    /// The first row that may not have been dealt with, and why.
    pub failure: Option<(usize, Error)>,
}

impl Replies {
    pub fn whole(self) -> Result<Vec<Answer>> {
        self.failure.map_or(Ok(self.answers), |(_, error)| Err(error))
    }
}

impl fmt::Debug for RedisSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisSet").field(self.key.address()).field(&self.shape.layout).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::{Absent, Present, Unsure};
    use super::*;

    #[test]
    fn joined_batches_share_commands_and_keep_each_parts_order() {
        let layout = Layout { parts: 3, ..Layout::single(Store::Module) };
        let keys = KeyBatch::from_iter(0..15_600);
        let batches = [0..300, 300..600, 600..15_600].map(|range| {
            let pieces = deal(&layout, Action::Add, &range.clone().collect()).unwrap();
            Prepared { rows: range.count(), pieces, requests: Vec::new() }
        });
        let all = Prepared::join(batches.into(), layout.parts);
        let sizes = Vec::from_iter(all.pieces.iter().map(|piece| piece.rows.len()));
        assert_eq!((all.rows, &sizes[..]), (15_600, &[[200; 3], [4096; 3], [904; 3]].concat()[..]));
        for piece in &all.pieces {
            for (&row, member) in piece.rows.iter().zip(piece.members()) {
                assert_eq!(crate::part_of(keys.key(row as usize), 3), (piece.part, member));
            }
        }
    }

    #[test]
    fn a_key_in_doubt_is_answered_as_other_than_present_once() {
        for (given, expected) in [
            ([(Present, false), (Present, true)], [Present, Unsure]),
            ([(Present, true), (Present, true)], [Unsure, Present]),
            ([(Absent, false), (Present, true)], [Absent, Present]),
            ([(Absent, true), (Present, true)], [Absent, Present]),
        ] {
            let mut doubts = Doubts::new(Present);
            let reviewed = given.map(|(mut answer, is_in_doubt)| {
                doubts.review("key", &mut answer, is_in_doubt);
                answer
            });
            assert_eq!(reviewed, expected);
        }
    }
}
