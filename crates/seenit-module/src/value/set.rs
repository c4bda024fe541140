//! An exact set. A server may hold millions of tiny ones, so those are plain lists.

use std::borrow::Cow;
use std::ops::Range;

use seenit::{AsKey, Key, KeySet, Result, Seen, Stopped};

use crate::server;

/// The most that a list holds. Searching it then costs about what the server spends on an item.
const MOST_ITEMS: usize = 32;
const MOST_BYTES: usize = 1024;

/// No answer and no stored byte tells the two apart, so a replica need not have the same one.
pub enum AnySet {
    Few(List),
    Many(Box<KeySet>),
}

#[derive(Clone)]
pub struct List {
    seed: u64,
    /// Each item's length in one byte, and its text.
    bytes: Box<[u8]>,
}

impl List {
    /// Where each item's text lies.
    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let span_at = |at: usize| Some(at + 1..at + 1 + usize::from(*self.bytes.get(at)?));
        std::iter::successors(span_at(0), move |span| span_at(span.end))
    }

    fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        // Items of one length tend to differ at the end.
        self.spans().find(|span| {
            let item = &self.bytes[span.clone()];
            item.last() == text.last() && item == text
        })
    }

    /// Whether the item was new, or `None` if it is new and there is no room.
    fn insert(&mut self, text: &[u8]) -> Option<bool> {
        if self.find(text).is_some() {
            return Some(false);
        }
        let fits = self.bytes.len() + text.len() < MOST_BYTES && self.spans().count() < MOST_ITEMS;
        let len = u8::try_from(text.len()).ok().filter(|_| fits)?;
        self.bytes = [&self.bytes[..], &[len], text].concat().into();
        Some(true)
    }

    fn remove(&mut self, text: &[u8]) -> bool {
        let Some(span) = self.find(text) else { return false };
        self.bytes = [&self.bytes[..span.start - 1], &self.bytes[span.end..]].concat().into();
        true
    }

    fn to_set(&self) -> Result<KeySet> {
        let mut set = KeySet::with_seed_in(self.seed, server::memory());
        self.spans().try_for_each(|span| set.try_insert(Key::new(&self.bytes[span])).map(drop))?;
        Ok(set)
    }
}

fn with_text<R>(key: impl AsKey, read: impl FnOnce(&[u8]) -> R) -> R {
    key.with_key(|key| key.with_text(read))
}

impl From<KeySet> for AnySet {
    fn from(set: KeySet) -> Self {
        let mut list = List { seed: set.seed(), bytes: Box::default() };
        let fits = set.len() <= MOST_ITEMS as u64
            && set.iter().all(|key| key.with_text(|text| list.insert(text).is_some()));
        if fits { Self::Few(list) } else { Self::Many(set.into()) }
    }
}

impl AnySet {
    pub fn new(seed: u64) -> Self {
        Self::Few(List { seed, bytes: Box::default() })
    }

    pub fn seed(&self) -> u64 {
        match self {
            Self::Few(list) => list.seed,
            Self::Many(set) => set.seed(),
        }
    }

    /// The library's set of these items, which for a list is made on the spot.
    pub fn keys(&self) -> Result<Cow<'_, KeySet>> {
        match self {
            Self::Few(list) => list.to_set().map(Cow::Owned),
            Self::Many(set) => Ok(Cow::Borrowed(set)),
        }
    }

    pub fn remove(&mut self, key: impl AsKey) -> bool {
        match self {
            Self::Few(list) => with_text(key, |text| list.remove(text)),
            Self::Many(set) => set.remove(key),
        }
    }

    pub fn remove_many<K: AsKey>(&mut self, keys: &[K], removed: &mut [bool]) {
        match self {
            Self::Many(set) => set.remove_many(keys, removed),
            _ => keys.iter().zip(removed).for_each(|(key, removed)| *removed = self.remove(key)),
        }
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Few(list) => Self::Few(list.clone()),
            Self::Many(set) => Self::Many(set.try_clone()?.into()),
        })
    }
}

impl Seen for AnySet {
    fn try_insert(&mut self, key: impl AsKey) -> Result<bool> {
        loop {
            match self {
                Self::Many(set) => return set.try_insert(key),
                Self::Few(list) => match with_text(&key, |text| list.insert(text)) {
                    Some(new) => return Ok(new),
                    None => *self = Self::Many(list.to_set()?.into()),
                },
            }
        }
    }

    fn try_insert_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        for (done, key) in keys.iter().enumerate() {
            if let Self::Many(set) = self {
                let rest = set.try_insert_many(&keys[done..], &mut new[done..]);
                return rest.map_err(|stop| Stopped { done: done + stop.done, ..stop });
            }
            new[done] = self.try_insert(key).map_err(|cause| Stopped { done, cause })?;
        }
        Ok(())
    }

    fn may_contain(&self, key: impl AsKey) -> bool {
        match self {
            Self::Few(list) => with_text(key, |text| list.find(text).is_some()),
            Self::Many(set) => set.contains(key),
        }
    }

    fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        match self {
            Self::Many(set) => set.contains_many(keys, found),
            _ => keys.iter().zip(found).for_each(|(key, found)| *found = self.may_contain(key)),
        }
    }

    fn len(&self) -> u64 {
        match self {
            Self::Few(list) => list.spans().count() as u64,
            Self::Many(set) => set.len(),
        }
    }

    fn memory_bytes(&self) -> usize {
        match self {
            Self::Few(list) => list.bytes.len(),
            Self::Many(set) => size_of::<KeySet>() + set.memory_bytes(),
        }
    }

    fn clear(&mut self) {
        *self = Self::new(self.seed());
    }

    fn empty_like(&self) -> Result<Self> {
        Ok(Self::new(self.seed()))
    }
}
