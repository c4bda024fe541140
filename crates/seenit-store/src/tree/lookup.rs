//! Finds keys in a tree. A segment answers from the file until its reads have cost as much as
//! loading it would, and then from memory, while there is room.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seenit::cpu::Cpu;
use seenit::{KeyBatch, Memory};

use super::Tree;
use super::image::Image;
use super::leaf::{Entry, Leaves, Piece};
use crate::Result;

/// This many searches take each step together, so that their cache misses overlap.
const GROUP: usize = 64;

/// What is known of a segment's use.
#[derive(Default)]
pub(super) struct Cached {
    image: OnceLock<Box<Image>>,
    searches: AtomicUsize,
    /// Whether someone has tried to load it.
    claimed: AtomicBool,
}

/// A key of a batch, and its place.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub place: u64,
    pub row: usize,
}

/// One thread's means of searching.
#[derive(Default)]
pub(crate) struct Finder {
    /// Where images go. Without it, none is loaded.
    memory: Option<Memory>,
    /// The leaves that were read because their segment had no room in memory.
    pub strain: u64,
    /// The queries that no image answered, with their segments.
    cold: Vec<(usize, Query)>,
    piece: Piece,
}

impl Finder {
    pub fn caching_in(memory: &Memory) -> Self {
        Self { memory: Some(memory.clone()), ..Self::default() }
    }

    /// Flips `found[row]` for each query whose key the tree has.
    pub fn flip(
        &mut self,
        tree: &Tree,
        batch: &KeyBatch,
        queries: &[Query],
        found: &mut [bool],
    ) -> Result<()> {
        if tree.is_empty() {
            return Ok(());
        }
        let mut cold = std::mem::take(&mut self.cold);
        cold.clear();
        Cpu::best().run(
            #[inline(always)]
            |_| {
                for queries in queries.chunks(GROUP) {
                    search_images(tree, batch, queries, found, &mut cold);
                }
            },
        );
        cold.sort_unstable_by_key(|(_, query)| query.place);
        for queries in cold.chunk_by(|a, b| a.0 == b.0) {
            self.search_file(tree, batch, queries, found)?;
        }
        self.cold = cold;
        Ok(())
    }

    /// Answers sorted queries of one segment, reading no leaf twice.
    fn search_file(
        &mut self,
        tree: &Tree,
        batch: &KeyBatch,
        mut queries: &[(usize, Query)],
        found: &mut [bool],
    ) -> Result<()> {
        let (segment, cached) = (&tree.segments[queries[0].0], &tree.cache[queries[0].0]);
        // A search reads the index and a leaf, and loading reads each leaf for less.
        let searches = cached.searches.fetch_add(queries.len(), Relaxed) + queries.len();
        let wants_image = searches > segment.leaves as usize / 8 + 4;
        if let Some(memory) = &self.memory
            && wants_image
            && !cached.claimed.swap(true, Relaxed)
            && let Some(image) = Image::load(tree, segment, memory)?
        {
            cached.image.get_or_init(|| Box::new(image));
        }

        let index = tree.read_index(segment, &mut self.piece.bytes)?;
        while let Some((_, first)) = queries.first() {
            let next = index.partition_point(|leaf| leaf.first <= first.place);
            let in_leaf =
                |query: &Query| index.get(next).is_none_or(|leaf| query.place < leaf.first);
            let here;
            (here, queries) =
                queries.split_at(queries.partition_point(|(_, query)| in_leaf(query)));
            self.piece.load(tree, &Leaves { segment, index: &index, numbers: next - 1..next })?;
            self.strain += u64::from(wants_image && cached.image.get().is_none());
            let Piece { bytes, entries } = &self.piece;
            for &(_, Query { place, row }) in here {
                let entries = &entries[entries.partition_point(|entry| entry.place < place)..];
                found[row] ^= tree.side.holds(entries, bytes, place, batch.key(row));
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn search_images(
    tree: &Tree,
    batch: &KeyBatch,
    queries: &[Query],
    found: &mut [bool],
    cold: &mut Vec<(usize, Query)>,
) {
    // The binary searches go level by level, so that none waits for its own last step.
    let (mut numbers, mut left) = ([0; GROUP], tree.segments.len());
    while left > 1 {
        let half = left / 2;
        for (number, query) in numbers.iter_mut().zip(queries) {
            let is_past = tree.segments[*number + half].first <= query.place;
            *number = std::hint::select_unpredictable(is_past, *number + half, *number);
        }
        left -= half;
    }
    let mut images: [Option<&Image>; GROUP] = [None; GROUP];
    for ((number, image), &query) in numbers.iter_mut().zip(&mut images).zip(queries) {
        let segment = &tree.segments[*number];
        if (segment.first..=segment.last).contains(&query.place) {
            *image = tree.cache[*number].image.get().map(Box::as_ref);
            match image {
                Some(image) => *number = image.find_bucket(query.place),
                None => cold.push((*number, query)),
            }
        }
    }
    let mut entries: [&[Entry]; GROUP] = [&[]; GROUP];
    for ((entries, image), &bucket) in entries.iter_mut().zip(&images).zip(&numbers) {
        if let Some(image) = image {
            *entries = image.read_bucket(bucket);
        }
    }
    let (mut likely, mut count) = ([0; GROUP], 0);
    for (at, (image, query)) in images.iter().zip(queries).enumerate() {
        if let Some(image) = image
            && let Some(narrowed) = image.narrow(entries[at], query.place, batch.key(query.row))
        {
            (entries[at], likely[count]) = (narrowed, at);
            count += 1;
        }
    }
    for &at in &likely[..count] {
        let Query { place, row } = queries[at];
        if let Some(image) = images[at] {
            found[row] ^= image.holds(&tree.side, entries[at], place, batch.key(row));
        }
    }
}
