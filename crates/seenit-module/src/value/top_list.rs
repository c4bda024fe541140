//! A top-k list, and the counts that it may have inherited from RedisBloom.

use seenit::encoding::{self, Allowance, Fields, Kind};
use seenit::foreign::redisbloom::{ConvertedTopK, InheritedCounts};
use seenit::{Key, Result, Stopped, TopK};

use super::described::{Described, Notes};
use crate::server::Arg;

pub type TopList = Described<TopK, TopNotes>;

pub struct TopNotes {
    pub width: u64,
    pub depth: u64,
    /// An item claims its count from here when it is next added.
    inherited: Option<InheritedCounts>,
}

/// Set in the stored width if inherited counts follow the depth.
const INHERITS: u64 = 1 << 63;

impl Notes for TopNotes {
    const KIND: Kind = Kind::hosted(1);

    fn write(&self, out: &mut Vec<u8>) {
        let flag = if self.inherited.is_some() { INHERITS } else { 0 };
        encoding::put(out, [self.width | flag, self.depth]);
        self.inherited.iter().for_each(|counts| counts.write(out));
    }

    fn read(head: &mut Fields<'_>, allowance: &Allowance) -> Result<Self> {
        let [width, depth] = head.words()?;
        let inherited =
            (width & INHERITS != 0).then(|| InheritedCounts::read(head, allowance.memory()));
        Ok(Self { width: width & !INHERITS, depth, inherited: inherited.transpose()? })
    }
}

impl From<ConvertedTopK> for TopList {
    fn from(ConvertedTopK { list, inherited, width, depth }: ConvertedTopK) -> Self {
        Self { inner: list, notes: TopNotes { width, depth, inherited: Some(inherited) } }
    }
}

impl TopList {
    pub fn new(inner: TopK, width: u64, depth: u64) -> Self {
        Self { inner, notes: TopNotes { width, depth, inherited: None } }
    }

    fn inherited(&self, item: &Arg) -> u64 {
        self.notes.inherited.as_ref().map_or(0, |counts| counts.count(item))
    }

    pub fn count(&self, item: &Arg) -> u64 {
        self.inner.count(item).saturating_add(self.inherited(item))
    }

    /// Counts the item, and shows `expelled` the one that it pushed off the list.
    pub fn add_by(&mut self, item: &Arg, times: u64, expelled: impl FnOnce(Key<'_>)) -> Result<()> {
        let inherited = self.inherited(item);
        self.inner.add_by(item, times + inherited)?.map(expelled);
        // If our sketch had no cell for it, the count waits for the item's next turn.
        if let Some(counts) = &mut self.notes.inherited
            && inherited > 0
            && self.inner.count(item) > 0
        {
            counts.forget(item);
        }
        Ok(())
    }

    /// Counts each item once, and shows `expelled` its index and the one that it pushed off.
    pub fn add_many(
        &mut self,
        items: &[Arg],
        mut expelled: impl FnMut(usize, Key<'_>),
    ) -> Result<(), Stopped> {
        let mut start = 0;
        loop {
            let heir = match self.notes.inherited {
                Some(_) => (start..items.len()).find(|&at| self.inherited(&items[at]) > 0),
                None => None,
            };
            let plain = &items[start..heir.unwrap_or(items.len())];
            let added = self.inner.add_many(plain, |index, key| expelled(start + index, key));
            added.map_err(|stop| Stopped { done: start + stop.done, ..stop })?;
            let Some(done) = heir else { return Ok(()) };
            let added = self.add_by(&items[done], 1, |key| expelled(done, key));
            added.map_err(|cause| Stopped { done, cause })?;
            start = done + 1;
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let inherited = self.notes.inherited.as_ref();
        self.inner.memory_bytes() + inherited.map_or(0, InheritedCounts::memory_bytes)
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        let inherited =
            self.notes.inherited.as_ref().map(InheritedCounts::try_clone).transpose()?;
        Ok(Self { inner: self.inner.try_clone()?, notes: TopNotes { inherited, ..self.notes } })
    }
}
