//! A set on a server behind the interface of the local ones.

use seenit::{AsKey, KeyBatch, Seen, Stopped};

use crate::set_key::lock;
use crate::{Action, Answer, Error, Layout, RedisSet, Result, Spec, Store};

/// The most keys that go to the server before any reply is read.
const BLOCK: usize = 16_384;

impl RedisSet {
    /// Takes the latest failure of a [`Seen`] method that has no way to return one.
    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }

    fn noting<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| *lock(&self.failure) = Some(error)).ok()
    }

    fn remote(&self, error: Error) -> seenit::Error {
        seenit::Error::Remote(format!("{}: {error}", self.key.address()).into())
    }
}

/// Every call is a round trip, so pass many keys at once.
///
/// No failure ever reads as "not seen": while the server fails, every key may be contained, which
/// makes a [`Guard`](seenit::Guard) let look-ups through. [`RedisSet::take_failure`] has the cause.
/// A key whose reply was lost counts as new. After an error, the later keys that are marked new
/// may have been added too.
impl Seen for RedisSet {
    fn try_insert(&mut self, key: impl AsKey) -> seenit::Result<bool> {
        let mut new = [false];
        self.try_insert_many(&[key], &mut new)?;
        Ok(new[0])
    }

    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        assert_eq!(keys.len(), new.len(), "each key needs room for its verdict");
        new.fill(false);
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            let mut answers = vec![Answer::Present; keys.len()];
            let applied = self.apply(Action::Add, &KeyBatch::from_iter(keys), &mut answers);
            new.iter_mut().zip(answers).for_each(|(new, was)| *new = was != Answer::Present);
            applied.map_err(|error| Stopped { done: block * BLOCK, cause: self.remote(error) })?;
        }
        Ok(())
    }

    fn may_contain(&self, key: impl AsKey) -> bool {
        let mut found = [true];
        self.may_contain_many(&[key], &mut found);
        found[0]
    }

    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        assert_eq!(keys.len(), found.len(), "each key needs room for its answer");
        found.fill(true);
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            let mut answers = vec![Answer::Present; keys.len()];
            if self
                .noting(self.apply(Action::Ask, &KeyBatch::from_iter(keys), &mut answers))
                .is_none()
            {
                return;
            }
            found.iter_mut().zip(answers).for_each(|(found, was)| *found = was != Answer::Absent);
        }
    }

    /// `u64::MAX` on failure, so that the set is never taken for empty.
    fn len(&self) -> u64 {
        self.noting(self.size()).map_or(u64::MAX, |size| size.keys)
    }

    /// The memory on the servers, or 0 on failure.
    fn memory_bytes(&self) -> usize {
        self.noting(self.size()).map_or(0, |size| size.bytes as usize)
    }

    /// Empties the set for every worker.
    fn clear(&mut self) {
        let Layout { store, rate, capacity, window, parts } = self.layout();
        let spec = Spec { rate, capacity, window, ..Spec::default() };
        if self.noting(self.key.rebuild(&spec).and_then(|empty| empty.finish())).is_some() {
            *self.must_exist.get_mut() = store != Store::Set || parts > 1;
        }
    }

    /// Always an error, since a set on a server needs a name.
    fn empty_like(&self) -> seenit::Result<Self> {
        Err(self.remote(Error::unsuited("another set needs another name; see SetKey::rebuild")))
    }
}
