//! Exact counts of keys.

use std::fmt;

use crate::filter::batch::check_lengths;
use crate::filter::hash::{Hasher, mix};
use crate::filter::word_map::WordMap;
use crate::memory::Buffer;
use crate::{AsKey, Key, Memory, Result, Stopped, cpu, seed};

/// Integers and texts have this many maps each, so that growing one needs little spare memory.
const SHARDS: usize = 256;
const PAGE: usize = 256 << 10;
/// A text's entry is its count, its length and its bytes.
const HEADER: usize = 16;
/// The keys whose memory is loaded together.
const BLOCK: usize = 128;

/// How often each key has occurred, exactly. Where the keys won't fit, use [`TopK`](crate::TopK).
///
/// ```
/// let mut counter = seenit::Counter::new();
/// counter.add_many(&["b", "7", "b"], &mut [false; 3])?;
/// assert_eq!([counter.count("b"), counter.count(7), counter.count("c")], [2, 1, 0]);
/// # Ok::<(), seenit::Error>(())
/// ```
pub struct Counter {
    /// First from an integer, xor the seed, to its count. Then from a text's hash to its address
    /// plus 1; where another text has that hash, from the next free hash in its shard.
    maps: Vec<WordMap>,
    /// Entries, and how many bytes of each page they fill.
    pages: Vec<(Buffer<u8>, usize)>,
    seed: u64,
    hasher: Hasher,
    memory: Memory,
}

/// A key's map, and what the map calls it.
#[derive(Clone, Copy, Default)]
struct Place {
    map: usize,
    id: u64,
}

impl Counter {
    /// A counter with no keys.
    pub fn new() -> Self {
        Self::new_in(&Memory::default())
    }

    /// A counter with no keys, in a host's memory.
    pub fn new_in(memory: &Memory) -> Self {
        let (seed, maps) =
            (seed::random(), (0..2 * SHARDS).map(|_| WordMap::new(memory)).collect());
        Self { maps, pages: Vec::new(), seed, hasher: Hasher::new(seed), memory: memory.clone() }
    }

    #[inline(always)]
    fn place(&self, key: Key<'_>) -> Place {
        match key {
            Key::Int(number) => {
                Place { map: mix(number ^ self.seed) as usize % SHARDS, id: number ^ self.seed }
            }
            Key::Bytes(text) => {
                let id = self.hasher.hash_text(text);
                Place { map: SHARDS + id as usize % SHARDS, id }
            }
        }
    }

    /// The page and offset that a text's map value stands for.
    #[inline(always)]
    fn entry_at(value: u64) -> (usize, usize) {
        ((value - 1) as usize / PAGE, (value - 1) as usize % PAGE)
    }

    #[inline(always)]
    fn entry(&self, value: u64) -> (&[u8], u64) {
        let (page, offset) = Self::entry_at(value);
        let (header, rest) = self.pages[page].0[offset..].split_at(HEADER);
        let [count, len]: [u64; 2] = bytemuck::pod_read_unaligned(header);
        (&rest[..len as usize], count)
    }

    /// The text's map value, or else the id under which it would go.
    #[inline(always)]
    fn find_text(&self, Place { map, mut id }: Place, text: &[u8]) -> Result<u64, u64> {
        loop {
            match self.maps[map].get(id) {
                0 => return Err(id),
                value if self.entry(value).0 == text => return Ok(value),
                _ => id = id.wrapping_add(SHARDS as u64),
            }
        }
    }

    /// Counts a text that is known, or else gives the id under which it would go.
    #[inline(always)]
    fn raise_text(&mut self, place: Place, text: &[u8]) -> Result<(), u64> {
        let value = self.find_text(place, text)?;
        let ((page, offset), count) = (Self::entry_at(value), self.entry(value).1);
        self.pages[page].0[offset..][..8].copy_from_slice(&(count + 1).to_ne_bytes());
        Ok(())
    }

    /// Counts a key, and says whether it was new.
    #[inline(always)]
    fn add(&mut self, place: Place, key: Key<'_>) -> Result<bool> {
        let Key::Bytes(text) = key else { return self.maps[place.map].count(place.id) };
        let Err(id) = self.raise_text(place, text) else { return Ok(false) };
        let len = HEADER + text.len();
        if self.pages.last().is_none_or(|(page, used)| used + len > page.len()) {
            self.pages.push((Buffer::zeroed(len.max(PAGE), &self.memory)?, 0));
        }
        let number = self.pages.len() - 1;
        let (page, used) = &mut self.pages[number];
        self.maps[place.map].set(id, (number * PAGE + *used) as u64 + 1)?;
        let (header, rest) = page[*used..][..len].split_at_mut(HEADER);
        header.copy_from_slice(bytemuck::bytes_of(&[1, text.len() as u64]));
        rest.copy_from_slice(text);
        cpu::prefetch(rest.as_ptr().wrapping_add(1024));
        *used += len;
        Ok(true)
    }

    /// Finds the places of a block of keys, and starts loading their slots.
    #[inline(always)]
    fn fetch_slots<K: AsKey>(&self, keys: &[K], places: &mut [Place; BLOCK]) {
        let mut slots = [std::ptr::null(); BLOCK];
        for ((place, slot), key) in places.iter_mut().zip(&mut slots).zip(keys) {
            *place = key.with_key(
                #[inline(always)]
                |key| self.place(key),
            );
            *slot = self.maps[place.map].home_pointer(place.id);
        }
        // Page walks overlap only if the prefetches stand close together.
        slots[..keys.len()].iter().for_each(|&slot| cpu::prefetch(slot));
    }

    /// Starts loading the entries of the texts that are known.
    #[inline(always)]
    fn fetch_entries(&self, places: &[Place]) {
        let (mut values, mut count) = ([0; BLOCK], 0);
        for place in places.iter().filter(|place| place.map >= SHARDS) {
            values[count % BLOCK] = self.maps[place.map].get(place.id);
            count += usize::from(values[count % BLOCK] != 0);
        }
        for (page, offset) in values[..count].iter().map(|&value| Self::entry_at(value)) {
            let entry = self.pages[page].0.as_ptr().wrapping_add(offset);
            cpu::prefetch(entry);
            cpu::prefetch(entry.wrapping_add(64));
        }
    }

    /// Calls `apply` on each key in order, once its slot and its entry are on their way.
    #[inline(always)]
    fn for_each<K: AsKey>(
        &mut self,
        keys: &[K],
        answers: &mut [bool],
        apply: impl Fn(&mut Self, Place, Key<'_>) -> Result<bool>,
    ) -> Result<(), Stopped> {
        check_lengths(keys, answers);
        let (mut places, mut ahead) = ([[Place::default(); BLOCK]; 2], keys.chunks(BLOCK));
        self.fetch_slots(ahead.next().unwrap_or_default(), &mut places[0]);
        for (block, (keys, answers)) in
            keys.chunks(BLOCK).zip(answers.chunks_mut(BLOCK)).enumerate()
        {
            self.fetch_entries(&places[block % 2][..keys.len()]);
            self.fetch_slots(ahead.next().unwrap_or_default(), &mut places[(block + 1) % 2]);
            for (at, (key, answer)) in keys.iter().zip(answers).enumerate() {
                let applied = key.with_key(
                    #[inline(always)]
                    |key| apply(self, places[block % 2][at], key),
                );
                *answer = applied.map_err(|cause| Stopped { done: block * BLOCK + at, cause })?;
            }
        }
        Ok(())
    }

    /// Counts each key, and sets `new[i]` to whether `keys[i]` was new.
    /// Stops at the first key that memory has no room for.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn add_many<K: AsKey>(&mut self, keys: &[K], new: &mut [bool]) -> Result<(), Stopped> {
        self.for_each(keys, new, Self::add)
    }

    /// Counts only the keys that have been counted before, and sets `known[i]` for those.
    /// This needs no memory.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn add_known<K: AsKey>(&mut self, keys: &[K], known: &mut [bool]) {
        let counted = self.for_each(
            keys,
            known,
            #[inline(always)]
            |counter, place, key| match key {
                Key::Int(_) => Ok(counter.maps[place.map].raise(place.id)),
                Key::Bytes(text) => Ok(counter.raise_text(place, text).is_ok()),
            },
        );
        counted.expect("raising a count can't fail");
    }

    /// How often the key has been counted.
    pub fn count(&self, key: impl AsKey) -> u64 {
        key.with_key(|key| match (key, self.place(key)) {
            (Key::Int(_), place) => self.maps[place.map].get(place.id),
            (Key::Bytes(text), place) => {
                self.find_text(place, text).map_or(0, |value| self.entry(value).1)
            }
        })
    }

    /// The keys and their counts, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = (Key<'_>, u64)> {
        let ints = self.maps[..SHARDS].iter().flat_map(WordMap::entries);
        let texts = self.pages.iter().enumerate().flat_map(move |(number, &(_, used))| {
            let mut offset = 0;
            std::iter::from_fn(move || {
                let (text, count) =
                    (offset < used).then(|| self.entry((number * PAGE + offset) as u64 + 1))?;
                offset += HEADER + text.len();
                Some((Key::Bytes(text), count))
            })
        });
        ints.map(|slot| (Key::Int(slot.key ^ self.seed), slot.value)).chain(texts)
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn counts_as_a_map_does_up_to_its_memory_and_beyond() {
        let mut random = SmallRng::seed_from_u64(1);
        let key = |n: usize| match n % 4 {
            0 | 1 => n.to_string(),
            _ => format!("{n}{}", ":".repeat(if n == 2 { 2 * PAGE } else { n % 90 })),
        };
        let keys: Vec<String> =
            (0..200_000).map(|at| key(random.random_range(0..at / 2 + 9))).collect();
        let (mut counter, mut answers) =
            (Counter::new_in(&Memory::capped(3 << 20)), vec![false; keys.len()]);
        let done = counter.add_many(&keys, &mut answers).unwrap_err().done;
        counter.add_known(&keys[done..], &mut answers[done..]);

        let mut model = BTreeMap::new();
        for (at, key) in keys.iter().map(|key| Key::new(key.as_bytes())).enumerate() {
            assert_eq!(answers[at], model.contains_key(&key) == (at >= done));
            if at < done || answers[at] {
                *model.entry(key).or_insert(0) += 1;
            }
        }
        assert!(done > 10_000 && counter.iter().count() == model.len());
        assert!(
            counter.iter().all(|(key, count)| model[&key] == count && counter.count(key) == count)
        );
    }

    #[test]
    fn texts_with_one_hash_stay_apart() {
        let (mut counter, place) = (Counter::new(), Place { map: SHARDS, id: 0 });
        for text in [b"a", b"b", b"c", b"b"] {
            counter.add(place, Key::Bytes(text)).unwrap();
        }
        assert!(
            counter
                .iter()
                .eq([(b"a", 1), (b"b", 2), (b"c", 1)].map(|(text, n)| (Key::Bytes(text), n)))
        );
    }
}
