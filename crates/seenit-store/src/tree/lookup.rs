//! Finds keys in a tree. A segment answers from the file until its reads have cost as much as
//! loading it would, and then from memory, while there is room. Where the images of all segments
//! would not fit, each gets a sketch first.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seenit::cpu::{Cpu, prefetch};
use seenit::{Key, KeyBatch, Memory};

use super::image::Image;
use super::leaf::{Entry, Leaves, Piece};
use super::sketch::{MOST_BITS, Sketch};
use super::{LeafEntry, Tree};
use crate::Result;

/// This many searches take each step together, so that their cache misses overlap.
const GROUP: usize = 64;
/// Up to this many searches of a leaf each go through it, where more would have it parsed.
const FEW_SEEKS: usize = 3;

/// What is known of a segment's use.
#[derive(Default)]
pub(super) struct Cached {
    image: OnceLock<Box<Image>>,
    sketch: OnceLock<Box<Sketch>>,
    /// The searches that went to the file, and those of them that found nothing.
    searches: AtomicUsize,
    misses: AtomicUsize,
    /// Whether someone has loaded either, or is doing so.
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
    /// Where images and sketches go, and its size. Without it, none is loaded.
    memory: Option<(Memory, usize)>,
    /// The share of each tree's segments that get images, and the bits for each key of the others.
    image_share: f64,
    sketch_bits: f64,
    /// The leaves that were read because their segment had no room in memory.
    pub strain: u64,
    /// The queries that need the file.
    cold: Vec<Query>,
    piece: Piece,
}

impl Finder {
    pub fn caching_in(memory: &Memory, bytes: usize) -> Self {
        Self { memory: Some((memory.clone(), bytes)), ..Self::default() }
    }

    /// Divides the memory among the trees that will be searched, which have so many keys in all.
    pub fn share_among<'a>(&mut self, trees: impl Iterator<Item = &'a Tree>, keys: f64) {
        // Some is lost to gaps, and to runs that a merge has just replaced.
        let room = self.memory.as_ref().map_or(0.0, |&(_, bytes)| bytes as f64 * 0.9);
        let (mut images, mut indexes) = (0.0, 0.0);
        for tree in trees {
            images += tree.bytes as f64 + tree.items as f64 * (size_of::<Entry>() + 6) as f64;
            indexes += tree.leaves as f64 * size_of::<LeafEntry>() as f64;
        }
        self.sketch_bits = (8.0 * (room - indexes) / keys).min(MOST_BITS);
        let sketches = (indexes + keys * MOST_BITS / 8.0).min(images / 2.0);
        self.image_share = (room - sketches) / (images - sketches);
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
        let mut put_off = |segment: usize, query: Query| {
            let sketch = tree.cache[segment].sketch.get();
            if sketch.is_none_or(|sketch| sketch.may_hold(query.place, batch.key(query.row))) {
                cold.push(query);
            }
        };
        Cpu::best().run(
            #[inline(always)]
            |_| {
                for queries in queries.chunks(GROUP) {
                    search_images(tree, batch, queries, found, &mut put_off);
                }
            },
        );
        cold.sort_unstable_by_key(|query| query.place);
        self.flip_in_file(tree, batch, &cold, found)?;
        self.cold = cold;
        Ok(())
    }

    /// The same for queries in the order of their places, which all go to the file.
    pub fn flip_in_file(
        &mut self,
        tree: &Tree,
        batch: &KeyBatch,
        mut queries: &[Query],
        found: &mut [bool],
    ) -> Result<()> {
        while let Some(first) = queries.first() {
            let number = tree.segments.partition_point(|segment| segment.last < first.place);
            let Some(segment) = tree.segments.get(number) else { break };
            let start = queries.partition_point(|query| query.place < segment.first);
            let end = queries.partition_point(|query| query.place <= segment.last);
            if start < end {
                self.search_file(tree, number, batch, &queries[start..end], found)?;
            }
            queries = &queries[end..];
        }
        Ok(())
    }

    /// Whether the tree has a text that is too long for a leaf.
    pub fn find_far(&mut self, tree: &Tree, place: u64, text: &[u8]) -> Result<bool> {
        let later = tree.segments.partition_point(|segment| segment.first <= place);
        let Some(segment) = tree.segments[..later].last() else { return Ok(false) };
        let index = tree.read_index(segment, &mut self.piece.bytes)?;
        let next = index.partition_point(|leaf| leaf.first <= place);
        let leaf = Leaves { segment, index: &index, numbers: next - 1..next }.extent();
        tree.seek(tree.volume.read_block(leaf, &mut self.piece.bytes)?, place, Key::Bytes(text))
    }

    /// Counts searches of a segment's file, and gives it an image or a sketch once they have cost
    /// as much as that would. Says whether it is left without the image that it has earned.
    fn load_if_due(&self, tree: &Tree, number: usize, searches: usize) -> Result<bool> {
        let (segment, cached) = (&tree.segments[number], &tree.cache[number]);
        let searches = cached.searches.fetch_add(searches, Relaxed) + searches;
        // A search reads the index and a leaf, and loading reads each leaf for less.
        let leaves = segment.leaves as usize;
        let Some((memory, _)) = self.memory.as_ref().filter(|_| searches > leaves / 8 + 4) else {
            return Ok(false);
        };
        let gets_image = (number as f64) < self.image_share * tree.segments.len() as f64;
        // A sketch spares a key that is there only the reading of the index.
        let is_due =
            gets_image || cached.misses.load(Relaxed) > leaves / 4 + 4 || searches > leaves + 4;
        if !is_due || cached.sketch.get().is_some() {
            return Ok(true);
        } else if cached.claimed.swap(true, Relaxed) {
            return Ok(!gets_image);
        }
        if gets_image && let Some(image) = Image::load(tree, segment, memory)? {
            cached.image.get_or_init(|| Box::new(image));
            return Ok(false);
        }
        match Sketch::load(tree, segment, self.sketch_bits, memory)? {
            Some(sketch) => _ = cached.sketch.get_or_init(|| Box::new(sketch)),
            // A merge may free some room.
            None => cached.claimed.store(false, Relaxed),
        }
        Ok(true)
    }

    /// Answers sorted queries of one segment, reading no leaf twice.
    fn search_file(
        &mut self,
        tree: &Tree,
        number: usize,
        batch: &KeyBatch,
        mut queries: &[Query],
        found: &mut [bool],
    ) -> Result<()> {
        let (segment, cached) = (&tree.segments[number], &tree.cache[number]);
        let (is_refused, mut misses) = (self.load_if_due(tree, number, queries.len())?, 0);
        let mut answer = |row: usize, holds: bool| {
            found[row] ^= holds;
            misses += usize::from(!holds);
        };
        let read_index;
        let index = match cached.sketch.get() {
            Some(sketch) => &sketch.index[..],
            None => {
                read_index = tree.read_index(segment, &mut self.piece.bytes)?;
                &read_index
            }
        };
        let is_sweep = queries.len() > FEW_SEEKS * index.len();
        while let Some(first) = queries.first() {
            let number = index.partition_point(|leaf| leaf.first <= first.place) - 1;
            let leaves = match is_sweep {
                true => Leaves::piece(segment, index, number),
                false => Leaves { segment, index, numbers: number..number + 1 },
            };
            let next = index.get(leaves.numbers.end);
            let is_here = |query: &Query| next.is_none_or(|leaf| query.place < leaf.first);
            let here;
            (here, queries) = queries.split_at(queries.partition_point(is_here));
            self.strain += u64::from(is_refused) * leaves.numbers.len() as u64;
            for query in here {
                if let Key::Bytes(text) = batch.key(query.row) {
                    prefetch(text.as_ptr());
                    prefetch(text.as_ptr_range().end);
                }
            }
            if here.len() <= FEW_SEEKS && !is_sweep {
                let leaf = tree.volume.read_block(leaves.extent(), &mut self.piece.bytes)?;
                for &Query { place, row } in here {
                    answer(row, tree.seek(leaf, place, batch.key(row))?);
                }
                continue;
            }
            self.piece.load(tree, &leaves)?;
            let (bytes, mut entries) = (&self.piece.bytes, &self.piece.entries[..]);
            for &Query { place, row } in here {
                entries =
                    &entries[entries.iter().take_while(|entry| entry.place < place).count()..];
                answer(row, tree.holds(entries, bytes, place, batch.key(row)));
            }
        }
        cached.misses.fetch_add(misses, Relaxed);
        Ok(())
    }
}

/// Answers what images can, and gives `put_off` each other query and its segment.
#[inline(always)]
fn search_images(
    tree: &Tree,
    batch: &KeyBatch,
    queries: &[Query],
    found: &mut [bool],
    put_off: &mut impl FnMut(usize, Query),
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
                None => put_off(*number, query),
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
            found[row] ^= image.holds(tree, entries[at], place, batch.key(row));
        }
    }
}
