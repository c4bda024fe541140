//! Deals keys to the parts of a set that is split between threads, or between files.

use std::ops::Range;

use super::KeySet;
use super::picks::Pick;
use super::select::{self, BLOCK};
use super::text_set::TextHasher;
use crate::cpu::Cpu;
use crate::{Key, KeyBatch, KeyRows, Memory, seed};

/// Runs of this many integers, one bitmap word, stay together.
const RUN_BITS: u32 = 6;

/// A rule that sends each key to one of 2^n parts, evenly, and keeps dense integers dense.
///
/// Each group of 2^n neighbouring runs of 64 integers gives one run to each part, in an order
/// that depends on the seed. The part then implies n bits of the integer, and holds it without them.
#[derive(Clone)]
pub struct Splitter {
    bits: u32,
    seed: u64,
    factor: u64,
    hasher: TextHasher,
}

/// The keys of a batch that fall to one part of a split set, hashed and ready for it.
#[derive(Default)]
pub struct Hand {
    pub(super) ints: Vec<u64>,
    pub(super) int_rows: Vec<u32>,
    pub(super) texts: Vec<Pick>,
    pub(super) seed: u64,
}

impl Hand {
    /// The rows of the batch that this hand holds, in order, each with the key as the part holds it.
    pub fn keys<'a>(&self, batch: &'a KeyBatch) -> impl Iterator<Item = (usize, Key<'a>)> {
        let mut ints = self.int_rows.iter().map(|&row| row as usize).zip(&self.ints).peekable();
        let mut texts = self.texts.iter().map(|pick| pick.row as usize).peekable();
        std::iter::from_fn(move || {
            match ints.next_if(|(row, _)| texts.peek().is_none_or(|text| row < text)) {
                Some((row, &int)) => Some((row, Key::Int(int))),
                None => texts.next().map(|row| (row, batch.key(row))),
            }
        })
    }

    /// The rows of the batch that this hand holds: those of its integers, then the others.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.int_rows
            .iter()
            .map(|&row| row as usize)
            .chain(self.texts.iter().map(|pick| pick.row as usize))
    }

    /// Replaces this hand with the keys of `from` whose rows are `wanted`.
    pub fn select(&mut self, from: &Hand, wanted: impl Fn(usize) -> bool) {
        fn keep<T: Copy>(out: &mut Vec<T>, from: &[T], wanted: impl Fn(usize) -> bool) {
            from.clone_into(out);
            let mut kept = 0;
            for (at, &item) in from.iter().enumerate() {
                out[kept] = item;
                kept += usize::from(wanted(at));
            }
            out.truncate(kept);
        }
        keep(&mut self.ints, &from.ints, |at| wanted(from.int_rows[at] as usize));
        keep(&mut self.int_rows, &from.int_rows, |at| wanted(from.int_rows[at] as usize));
        keep(&mut self.texts, &from.texts, |at| wanted(from.texts[at].row as usize));
        self.seed = from.seed;
    }

    /// If most texts equal the one before them, leaves those out, since they can't be new.
    pub fn skip_runs(&mut self, batch: &KeyBatch) {
        let repeats = self.texts.array_windows().filter(|[a, b]| a.hash == b.hash).count();
        if repeats > self.texts.len() / 2 {
            let key = |pick: &Pick| batch.key(pick.row as usize);
            self.texts.dedup_by(|a, b| a.hash == b.hash && key(a) == key(b));
        }
    }

    /// Whether no key of the batch fell to this part.
    pub fn is_empty(&self) -> bool {
        self.ints.is_empty() && self.texts.is_empty()
    }
}

impl Splitter {
    /// A rule for 2^`bits` parts, with a secret seed.
    ///
    /// # Panics
    ///
    /// If `bits` is over 16.
    pub fn new(bits: u32) -> Self {
        assert!(bits <= 16, "at most 65,536 parts");
        let seed = seed::random();
        Self { bits, factor: seed::derive(seed, 2) | 1, ..Self::whole(seed, TextHasher::new(seed)) }
    }

    /// The rule for one part.
    pub(super) fn whole(seed: u64, hasher: TextHasher) -> Self {
        Self { bits: 0, seed, factor: 0, hasher }
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        1 << self.bits
    }

    /// An empty set that can take this rule's hands.
    pub fn new_part(&self, memory: &Memory) -> KeySet {
        let mut part = KeySet::with_seed_in(self.seed, memory);
        part.texts.is_patient = true;
        part
    }

    /// The part that a key falls to, and the key as that part holds it.
    #[inline]
    pub fn split<'a>(&self, key: Key<'a>) -> (usize, Key<'a>) {
        match key {
            Key::Int(int) => {
                let (part, held) = self.split_int(int);
                (part, Key::Int(held))
            }
            Key::Bytes(text) => (self.part_of_hash(self.hasher.hash(text)), key),
        }
    }

    /// The key that `part` holds as `held`: the inverse of [`split`](Self::split).
    pub fn join<'a>(&self, part: usize, held: Key<'a>) -> Key<'a> {
        let Key::Int(held) = held else { return held };
        let group = held >> RUN_BITS;
        let run = group << self.bits | self.part_of_hash(part as u64 ^ self.shuffle(group)) as u64;
        Key::Int(run << RUN_BITS | (held % (1 << RUN_BITS)))
    }

    /// Sorts a batch into one hand for each part, reusing the memory of `hands`.
    ///
    /// # Panics
    ///
    /// If there are 2^32 keys or more.
    pub fn deal<K: KeyRows + ?Sized>(&self, keys: &K, hands: &mut Vec<Hand>) {
        assert!(u32::try_from(keys.rows()).is_ok(), "a batch has under 2^32 keys");
        hands.resize_with(self.parts(), Hand::default);
        for hand in hands.iter_mut() {
            hand.ints.clear();
            hand.int_rows.clear();
            hand.texts.clear();
            hand.seed = self.seed;
        }
        Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for first in (0..keys.rows()).step_by(BLOCK) {
                    let rows = first..keys.rows().min(first + BLOCK);
                    match keys.ints_in(rows.clone()).and_then(<[u64]>::first_chunk) {
                        Some(ints) if hands.len() <= select::most_labels(cpu) => {
                            self.deal_ints(cpu, ints, first, hands)
                        }
                        _ => self.deal_singly(keys, rows, hands),
                    }
                }
            },
        );
        // Or keys that favour one list after another would leave each as large as a batch.
        for hand in hands {
            hand.ints.shrink_to(2 * hand.ints.len() + 64);
            hand.int_rows.shrink_to(2 * hand.ints.len() + 64);
            hand.texts.shrink_to(2 * hand.texts.len() + 64);
        }
    }

    #[inline(always)]
    fn deal_singly<K: KeyRows + ?Sized>(&self, keys: &K, rows: Range<usize>, hands: &mut [Hand]) {
        for row in rows {
            keys.with_row(
                row,
                #[inline(always)]
                |key| match key {
                    Key::Int(int) => {
                        let (part, held) = self.split_int(int);
                        let hand = &mut hands[part];
                        hand.ints.push(held);
                        hand.int_rows.push(row as u32);
                    }
                    Key::Bytes(text) => {
                        let hash = self.hasher.hash(text);
                        hands[self.part_of_hash(hash)].texts.push(Pick::new(hash, row, text));
                    }
                },
            );
        }
    }

    /// Deals a block of integers one part at a time, with vectors.
    #[inline(always)]
    fn deal_ints(&self, cpu: Cpu, ints: &[u64; BLOCK], first_row: usize, hands: &mut [Hand]) {
        let (mut parts, mut held) = ([0; BLOCK], [0; BLOCK]);
        for ((part, held), &int) in parts.iter_mut().zip(&mut held).zip(ints) {
            let split = self.split_int(int);
            (*part, *held) = (split.0 as u32, split.1);
        }
        for (part, hand) in hands.iter_mut().enumerate() {
            select::append(cpu, (&parts, &held), part as u32, first_row as u32, hand);
        }
    }

    #[inline(always)]
    fn split_int(&self, int: u64) -> (usize, u64) {
        let run = int >> RUN_BITS;
        let group = run >> self.bits;
        (self.part_of_hash(run ^ self.shuffle(group)), group << RUN_BITS | (int % (1 << RUN_BITS)))
    }

    #[inline(always)]
    fn shuffle(&self, group: u64) -> u64 {
        // The top bits of a product depend on every bit of the group.
        group.wrapping_mul(self.factor).rotate_left(self.bits)
    }

    #[inline(always)]
    fn part_of_hash(&self, hash: u64) -> usize {
        hash as usize & (self.parts() - 1)
    }
}
