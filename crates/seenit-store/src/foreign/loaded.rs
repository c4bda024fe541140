//! The keys of a file of integers that is asked often, in a form that is quick to search.

use seenit::{IntSet, KeyBatch, Memory};

use super::pages::Pages;
use crate::batches::BATCH_KEYS;
use crate::tree::{Builder, Container, Finder, Query, Side, Tree};
use crate::{Result, Scratch};

/// The memory that keys may be loaded into.
pub(super) struct Room {
    pub bytes: usize,
    pub scratch: Scratch,
}

pub(super) enum Loaded {
    Set(IntSet),
    /// A copy in a temporary file. Its images are about as small as the original, and where even
    /// they have no room, a key is one read away.
    Tree {
        tree: Box<Tree>,
        finder: Finder,
        keys: u64,
    },
}

impl Loaded {
    /// `None` if the keys don't fit, and no temporary file can be made.
    pub fn new<'a>(pages: impl Fn() -> Pages<'a>, room: &Room) -> Result<Option<Self>> {
        let memory = Memory::capped(room.bytes);
        if let Some(set) = int_set(pages(), &memory)? {
            return Ok(Some(Loaded::Set(set)));
        }
        let Ok(volume) = room.scratch.volume().map(std::sync::Arc::new) else { return Ok(None) };
        let (mut builder, mut container) =
            (Builder::new(&volume, Side::Ints), Container::default());
        let mut keys = 0;
        for page in pages() {
            let page = page?;
            keys += page.lows.len();
            container.set_lows(page.lows.iter().map(|low| low as u16));
            builder.push(container.item(page.start >> 16))?;
        }
        let tree = Box::new(Tree::write(&volume, Side::Ints, builder.finish()?)?);
        Ok(Some(Loaded::Tree { tree, finder: Finder::caching_in(&memory, room.bytes), keys }))
    }

    /// Says which of the integers it has. `found` starts as all `false`.
    pub fn look_up(&mut self, ints: &[u64], found: &mut [bool]) -> Result<()> {
        match self {
            Loaded::Set(set) => set.contains_many(ints, found),
            Loaded::Tree { tree, finder, keys } => {
                let query = |(row, int): (usize, &u64)| Query { place: int >> 16, row };
                let queries = Vec::from_iter(ints.iter().enumerate().map(query));
                finder.share_among([&**tree].into_iter(), *keys as f64);
                finder.flip(tree, &KeyBatch::from_iter(ints), &queries, found)?;
            }
        }
        Ok(())
    }
}

/// `None` if it doesn't fit.
fn int_set(pages: Pages, memory: &Memory) -> Result<Option<IntSet>> {
    let (mut set, mut keys, mut new) = (IntSet::new_in(memory), Vec::new(), Vec::new());
    let mut pages = pages.peekable();
    while let Some(page) = pages.next() {
        keys.extend(page?.keys());
        if keys.len() >= BATCH_KEYS || pages.peek().is_none() {
            new.resize(keys.len(), false);
            if set.try_insert_many(&keys, &mut new).is_err() {
                return Ok(None);
            }
            keys.clear();
        }
    }
    Ok(Some(set))
}
