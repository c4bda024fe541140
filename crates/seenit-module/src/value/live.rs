//! A set or a Bloom filter in service, and the rebuild that may be under way beside it.

use seenit::encoding::Kind;
use seenit::{AsKey, Error, KeySet, Rebuild, Result, Seen};

use super::stored::each_chunk;
use super::{AnyBloom, AnySet, Sequences};
use crate::{config, server};

/// What `SEEN.*` holds items in.
pub trait Member: Seen {
    /// The kind of the chunk that opens the stored form while a rebuild is under way.
    const REBUILDING: Kind;

    /// Gives the chunks of its encoding.
    fn save(&self, take: impl FnMut(&[u8]));

    /// Describes the contents, with `tag` in each sequence.
    fn digest(&self, tag: &[u8], sequence: Sequences<'_>);

    /// Takes out the keys that were removed during a rebuild.
    fn forget(&mut self, removed: &KeySet);
}

impl Member for AnyBloom {
    const REBUILDING: Kind = Kind::hosted(2);

    fn save(&self, take: impl FnMut(&[u8])) {
        self.save(take);
    }

    fn digest(&self, tag: &[u8], sequence: Sequences<'_>) {
        self.save(|chunk| sequence(&[tag, chunk]));
    }

    /// Nothing can be removed from a Bloom filter, so there are none.
    fn forget(&mut self, _: &KeySet) {}
}

impl Member for AnySet {
    const REBUILDING: Kind = Kind::hosted(3);

    fn save(&self, take: impl FnMut(&[u8])) {
        each_chunk(&*self.keys().expect(NO_LIMIT), take);
    }

    fn digest(&self, tag: &[u8], sequence: Sequences<'_>) {
        digest_keys(&self.keys().expect(NO_LIMIT), tag, sequence);
    }

    fn forget(&mut self, removed: &KeySet) {
        removed.iter().for_each(|key| _ = self.remove(key));
    }
}

const NO_LIMIT: &str = "memory is limited only while a key is written";

/// Key by key, as the stored form's order depends on the set's history.
pub(super) fn digest_keys(set: &KeySet, tag: &[u8], sequence: Sequences<'_>) {
    sequence(&[tag, b"seed", &set.seed().to_le_bytes()]);
    set.iter().for_each(|key| key.with_text(|text| sequence(&[tag, text])));
}

pub struct Live<S> {
    pub set: S,
    pub rebuild: Option<Box<Pending<S>>>,
}

/// A rebuild between its `BEGIN` and its `COMMIT`.
pub struct Pending<S> {
    /// Tells this rebuild from the one that it replaced, whose feeder may still be running.
    pub token: u64,
    pub replacement: Rebuild<S>,
    /// The keys removed meanwhile, which a feeder with an older snapshot would bring back.
    pub removed: KeySet,
    /// When the feeder was last heard from, by this server's clock.
    pub fed_at: u64,
}

impl<S: Member> Pending<S> {
    pub fn new(token: u64, replacement: S, removed: KeySet) -> Box<Self> {
        Box::new(Self {
            token,
            replacement: Rebuild::start(replacement),
            removed,
            fed_at: server::now(),
        })
    }

    pub fn is_abandoned(&self) -> bool {
        server::now().saturating_sub(self.fed_at) > 1000 * config::REBUILD_TIMEOUT.get()
    }

    /// Notes keys that a client added to the live set.
    pub fn add<K: AsKey>(&mut self, keys: &[K]) -> Result<()> {
        if !self.removed.is_empty() {
            self.removed.remove_many(keys, &mut vec![false; keys.len()]);
        }
        self.replacement.add(keys)
    }

    /// Notes keys that a client removed from the live set.
    pub fn remove<K: AsKey>(&mut self, keys: &[K]) -> Result<()> {
        self.removed.try_insert_many(keys, &mut vec![false; keys.len()]).map_err(Error::from)
    }

    pub fn finish(self) -> Result<S> {
        let mut set = self.replacement.finish()?;
        set.forget(&self.removed);
        Ok(set)
    }
}

impl<S: Member> Live<S> {
    pub fn new(set: S) -> Self {
        Self { set, rebuild: None }
    }

    /// The rebuild that is under way, and its replacement so far.
    pub fn pending(&self) -> Option<(&Pending<S>, &S)> {
        let pending = self.rebuild.as_deref()?;
        Some((pending, pending.replacement.fresh().ok()?))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let rebuild = self.pending().map_or(0, |(pending, replacement)| {
            size_of_val(pending) + replacement.memory_bytes() + pending.removed.memory_bytes()
        });
        self.set.memory_bytes() + rebuild
    }

    pub(super) fn digest(&self, sequence: Sequences<'_>) {
        self.set.digest(b"live", sequence);
        if let Some((pending, replacement)) = self.pending() {
            replacement.digest(&pending.token.to_le_bytes(), sequence);
            digest_keys(&pending.removed, b"removed", sequence);
        }
    }
}
