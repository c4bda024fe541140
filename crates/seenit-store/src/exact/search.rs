//! Looks the keys of a batch up in a set's runs.

use seenit::{Key, KeyBatch, Memory};

use super::runs::Runs;
use crate::Result;
use crate::tree::{Finder, LONGEST_NEAR, Query, Side};

/// One thread's means of looking keys up in runs.
#[derive(Default)]
pub(super) struct Search {
    pub finder: Finder,
    queries: [Vec<Query>; 2],
    /// The answers by row.
    pub found: Vec<bool>,
}

impl Search {
    /// A search that keeps what is asked often in `memory`, which has so many bytes.
    pub fn caching_in(memory: &Memory, bytes: usize) -> Self {
        Self { finder: Finder::caching_in(memory, bytes), ..Self::default() }
    }

    /// Looks up some rows of a batch. The others are left as not found.
    pub fn run(
        &mut self,
        runs: &Runs,
        now: u64,
        batch: &KeyBatch,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        self.found.clear();
        self.found.resize(batch.len(), false);
        self.queries.iter_mut().for_each(Vec::clear);
        if runs.list.is_empty() {
            return Ok(());
        }
        rows.for_each(|row| {
            let key = batch.key(row);
            let side = Side::of(key);
            self.queries[side].push(Query { place: runs.sides[side].place(key), row });
        });
        if batch.bytes.len() > LONGEST_NEAR {
            let is_far = |query: &mut Query| far_text(batch, query.row).is_some();
            for Query { place, row } in self.queries[1].extract_if(.., is_far) {
                let text = far_text(batch, row).expect("the key is far");
                for run in runs.live(now) {
                    self.found[row] ^= self.finder.find_far(&run.trees[1], place, text)?;
                }
            }
        }
        let keys = runs.live(now).map(|run| run.gain.unsigned_abs() as f64).sum();
        self.finder.share_among(runs.live(now).flat_map(|run| &run.trees), keys);
        for (tree, queries) in runs.live(now).flat_map(|run| run.trees.iter().zip(&self.queries)) {
            self.finder.flip(tree, batch, queries, &mut self.found)?;
        }
        Ok(())
    }
}

/// A row's key, if it is too long for a leaf.
pub(super) fn far_text(batch: &KeyBatch, row: usize) -> Option<&[u8]> {
    match batch.key(row) {
        Key::Bytes(text) if text.len() > LONGEST_NEAR => Some(text),
        _ => None,
    }
}
