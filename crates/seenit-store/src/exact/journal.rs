//! Collects distinct keys in any order, and writes them as trees.

use std::sync::Arc;

use bytemuck::Pod;
use seenit::cpu::{Cpu, prefetch};
use seenit::memory::Buffer;
use seenit::sort::{partition, sort};
use seenit::{Key, Memory};

use crate::Result;
use crate::file::Volume;
use crate::parallel::in_parallel;
use crate::tree::{Builder, Container, FarText, Item, LONGEST_NEAR, Segment, Side, Tree};

/// More room would save little, and offsets in the arena have 32 bits.
const MOST_ROOM: usize = 2 << 30;
/// Each key has a word to sort, and the sort needs a copy.
const SORT_BYTES: usize = 16;
/// A text lies in the arena after its hash and its length.
const TEXT_HEAD: usize = 12;
/// A thread is worth starting for this many keys.
const KEYS_PER_THREAD: usize = 1 << 15;
const AHEAD: usize = 16;

pub(super) struct Journal {
    sides: [Side; 2],
    pub room: usize,
    /// What is sorted on each side: the integers, and for each text the top half of its hash
    /// above its offset in the arena.
    words: [Stack<u64>; 2],
    arena: Stack<u8>,
}

/// A list that starts small and then takes its full size at once, in huge pages that cost
/// nothing until they are touched.
struct Stack<T: Pod> {
    items: Buffer<T>,
    len: usize,
    most: usize,
}

impl<T: Pod> Stack<T> {
    const FIRST_BYTES: usize = 128 << 10;

    fn new(most: usize) -> Self {
        Self { items: Buffer::empty(&Memory::default()), len: 0, most }
    }

    #[inline(always)]
    fn extend(&mut self, count: usize) -> Result<&mut [T]> {
        if self.len + count > self.items.len() {
            self.grow(self.len + count)?;
        }
        self.len += count;
        Ok(&mut self.items[self.len - count..self.len])
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let first = Self::FIRST_BYTES / size_of::<T>();
        let len = if needed <= first { first } else { self.most };
        let mut items = Buffer::zeroed(len, self.items.memory())?;
        items[..self.len].copy_from_slice(&self.items[..self.len]);
        self.items = items;
        Ok(())
    }
}

impl Journal {
    /// A journal that is full at about `room` bytes.
    pub fn new(sides: [Side; 2], room: usize) -> Self {
        let room = room.min(MOST_ROOM);
        let words = [(); 2].map(|()| Stack::new(room / SORT_BYTES + 1));
        Self { sides, room, words, arena: Stack::new(room + TEXT_HEAD + LONGEST_NEAR) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.words[0].len + self.words[1].len
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len() * SORT_BYTES + self.arena.len > self.room
    }

    /// The journal must not be full, nor the key too long for a leaf.
    #[inline(always)]
    pub fn push(&mut self, key: Key) -> Result<()> {
        match key {
            Key::Int(int) => self.words[0].extend(1)?[0] = int,
            Key::Bytes(text) => {
                let (hash, offset) = (self.sides[1].place(key), self.arena.len as u64);
                let entry = self.arena.extend(TEXT_HEAD + text.len())?;
                entry[..8].copy_from_slice(&hash.to_le_bytes());
                entry[8..TEXT_HEAD].copy_from_slice(&(text.len() as u32).to_le_bytes());
                entry[TEXT_HEAD..].copy_from_slice(text);
                self.words[1].extend(1)?[0] = hash >> 32 << 32 | offset;
            }
        }
        Ok(())
    }

    /// Writes a tree for each side, gives its memory back, and starts again empty.
    pub fn drain(&mut self, volume: &Arc<Volume>, threads: usize) -> Result<[Tree; 2]> {
        let mut full = std::mem::replace(self, Journal::new(self.sides, self.room));
        let ints = write_sorted(volume, self.sides[0], &mut full.words[0], threads, emit_ints)?;
        let texts = full.drain_texts(volume, threads)?;
        Ok([Tree::write(volume, self.sides[0], ints)?, Tree::write(volume, self.sides[1], texts)?])
    }

    /// Writes just the texts, without a directory, and keeps their memory for the next.
    pub fn drain_texts(&mut self, volume: &Volume, threads: usize) -> Result<Vec<Segment>> {
        let Journal { sides: [_, side], words: [_, texts], arena, .. } = self;
        arena.len = 0;
        let emit =
            |words: &mut [u64], builder: &mut Builder| emit_texts(words, &arena.items, builder);
        write_sorted(volume, *side, texts, threads, emit)
    }
}

/// The trees of just one text, which is too long for a leaf.
#[cold]
pub(super) fn lone_text(sides: [Side; 2], text: &[u8], volume: &Arc<Volume>) -> Result<[Tree; 2]> {
    let mut builder = Builder::new(volume, sides[1]);
    builder.push_far(sides[1].place(Key::Bytes(text)), FarText::write(volume, text)?)?;
    Ok([
        Tree::write(volume, sides[0], Vec::new())?,
        Tree::write(volume, sides[1], builder.finish()?)?,
    ])
}

/// Sorts the words a bucket at a time, and has `emit` turn each bucket into items. That empties them.
fn write_sorted(
    volume: &Volume,
    side: Side,
    words: &mut Stack<u64>,
    threads: usize,
    emit: impl Fn(&mut [u64], &mut Builder) -> Result<()> + Sync,
) -> Result<Vec<Segment>> {
    let len = std::mem::take(&mut words.len);
    let mut copy = Buffer::<u64>::zeroed(len, &Memory::default())?;
    let (mut spare, mut values) = (&mut words.items[..len], &mut copy[..]);
    let ends = Cpu::best().run(
        #[inline(always)]
        |_| partition(spare, values, if side.is_ints() { 16 } else { 32 }),
    );
    let share = len.div_ceil(threads.max(1)).max(KEYS_PER_THREAD);
    let tasks = ends.chunk_by(|a, b| a.saturating_sub(1) / share == (b - 1) / share).map(|ends| {
        let start = len - values.len();
        let own = ..ends[ends.len() - 1] - start;
        let parts = values.split_off_mut(own).zip(spare.split_off_mut(own));
        (start, ends, parts.expect("the buckets cover the values"))
    });
    let segments = in_parallel(threads, tasks, |(offset, ends, (values, spare))| {
        let (mut builder, mut start) = (Builder::new(volume, side), 0);
        for end in ends.iter().map(|end| end - offset) {
            sort(&mut values[start..end], &mut spare[..end - start]);
            emit(&mut values[start..end], &mut builder)?;
            start = end;
        }
        builder.finish()
    })?;
    Ok(segments.concat())
}

fn emit_ints(ints: &mut [u64], builder: &mut Builder) -> Result<()> {
    let mut container = Container::default();
    ints.chunk_by(|a, b| a >> 16 == b >> 16).try_for_each(|ints| {
        container.set_lows(ints.iter().map(|&int| int as u16));
        builder.push(container.item(ints[0] >> 16))
    })
}

fn emit_texts(words: &mut [u64], arena: &[u8], builder: &mut Builder) -> Result<()> {
    let entry = |word: u64| {
        let (head, rest) = arena[word as u32 as usize..].split_at(TEXT_HEAD);
        let len: u32 = bytemuck::pod_read_unaligned(&head[8..]);
        (bytemuck::pod_read_unaligned::<u64>(&head[..8]), &rest[..len as usize])
    };
    for tied in words.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|&word| entry(word));
    }
    for (at, &word) in words.iter().enumerate() {
        if let Some(&later) = words.get(at + AHEAD) {
            let start = arena.as_ptr().wrapping_add(later as u32 as usize);
            [0, 48, 96].into_iter().for_each(|ahead| prefetch(start.wrapping_add(ahead)));
        }
        let (place, data) = entry(word);
        builder.push(Item { place, count: 1, data, home: None })?;
    }
    Ok(())
}
