//! The filter that threads share.

use super::{BLOCK, Locked, MOST_PARTS, Refusals, Refused};
use crate::filter::batch::check_lengths;
use crate::filter::hash::{Hasher, reduce};
use crate::{AsKey, Bloom, Cuckoo, Error, Filter, FilterSpec, Memory, Result};

/// A fixed filter's parts need slack for getting more than their share. With this many keys in
/// each, that is under 5%.
const FEWEST_KEYS_IN_A_PART: u64 = 1 << 14;

/// A [`Bloom`] or [`Cuckoo`] filter that threads share, with the same promises.
///
/// ```
/// use seenit::{Bloom, SharedFilter};
///
/// let visited = SharedFilter::<Bloom>::growing(1e-6)?;
/// let winners = std::thread::scope(|scope| {
///     let racers = [(); 4].map(|()| scope.spawn(|| visited.insert("https://example.com/")));
///     racers.map(|racer| racer.join().unwrap())
/// });
/// assert_eq!(winners.iter().filter(|&won| *won == Ok(true)).count(), 1);
/// # Ok::<(), seenit::Error>(())
/// ```
#[derive(Debug)]
pub struct SharedFilter<F = Bloom> {
    pub(super) parts: Locked<F>,
    router: Hasher,
    spec: FilterSpec,
}

impl<F: Filter> SharedFilter<F> {
    /// A fixed filter for at least `capacity` keys, with false positives at `rate` or less.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::fixed(capacity, rate), &Memory::default())
    }

    /// A filter for any number of keys, with false positives at `rate` or less.
    pub fn growing(rate: f64) -> Result<Self> {
        Self::from_spec(FilterSpec::growing(rate), &Memory::default())
    }

    /// A filter with every setting given, in the host's memory.
    pub fn from_spec(spec: FilterSpec, memory: &Memory) -> Result<Self> {
        spec.check()?;
        let most = MOST_PARTS as u64;
        let parts = if spec.grows() {
            most
        } else {
            (spec.capacity / FEWEST_KEYS_IN_A_PART).clamp(1, most)
        };
        let share = spec.capacity.div_ceil(parts);
        // Six standard deviations: a part overflows early once in a billion filters.
        let slack = if parts > 1 { 6 * share.isqrt() } else { 0 };
        // A key is looked for in one part only, so each may have the whole rate.
        let of_part = FilterSpec { capacity: share + slack, ..spec };
        Ok(Self::from_parts(
            spec,
            (0..parts).map(|_| F::from_spec(of_part, memory)).collect::<Result<_>>()?,
        ))
    }

    pub(super) fn from_parts(spec: FilterSpec, parts: Locked<F>) -> Self {
        // Another seed, so that the choice of part says nothing of the place within it.
        Self { parts, router: Hasher::new(!spec.seed), spec }
    }

    #[inline(always)]
    fn part_of(&self, key: &impl AsKey) -> usize {
        reduce(self.router.hash(key), self.parts.0.len())
    }

    /// Speaks of the whole filter's capacity, not a part's.
    fn of_whole(&self, error: Error) -> Error {
        if let Error::Full { .. } = error {
            Error::Full { capacity: self.spec.capacity }
        } else {
            error
        }
    }

    /// Adds the key, and says whether it was new. Of threads that race, exactly one is told so.
    pub fn insert(&self, key: impl AsKey) -> Result<bool> {
        self.parts.write(self.part_of(&key)).try_insert(key).map_err(|error| self.of_whole(error))
    }

    /// Adds the keys, and sets `new[i]` to whether `keys[i]` was new.
    /// Batches of a few thousand keys are fastest.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn insert_many<K: AsKey>(&self, keys: &[K], new: &mut [bool]) -> Result<(), Refused> {
        check_lengths(keys, new);
        let mut refusals = Refusals::default();
        let mut verdicts = vec![false; keys.len().min(BLOCK)];
        for (block, (keys, new)) in keys.chunks(BLOCK).zip(new.chunks_mut(BLOCK)).enumerate() {
            let deal = Deal::new(keys, |key| self.part_of(key));
            self.parts.write_each(
                |part| !deal.hand(part).0.is_empty(),
                |part, filter| {
                    let (keys, rows) = deal.hand(part);
                    if let Err(stop) = filter.try_insert_many(keys, &mut verdicts[..keys.len()]) {
                        let rows =
                            rows[stop.done..].iter().map(|&row| block * BLOCK + usize::from(row));
                        refusals.note(self.of_whole(stop.cause), rows);
                    }
                    scatter(&verdicts, rows, new);
                },
            );
        }
        refusals.report(new)
    }

    /// Whether the key tests present. `false` is certain; `true` is wrong at the filter's rate.
    pub fn may_contain(&self, key: impl AsKey) -> bool {
        self.parts.read(self.part_of(&key)).may_contain(key)
    }

    /// [`may_contain`](Self::may_contain) on each key, with the answers in `found`.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn may_contain_many<K: AsKey>(&self, keys: &[K], found: &mut [bool]) {
        check_lengths(keys, found);
        let mut answers = vec![false; keys.len().min(BLOCK)];
        for (keys, found) in keys.chunks(BLOCK).zip(found.chunks_mut(BLOCK)) {
            let deal = Deal::new(keys, |key| self.part_of(key));
            for part in 0..self.parts.0.len() {
                let (keys, rows) = deal.hand(part);
                if !keys.is_empty() {
                    self.parts.read(part).may_contain_many(keys, &mut answers[..keys.len()]);
                    scatter(&answers, rows, found);
                }
            }
        }
    }

    /// How many keys were added as new.
    pub fn len(&self) -> u64 {
        self.parts.len()
    }

    /// Whether no key is held.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The chance of a false positive now. Reads the whole filter.
    pub fn current_rate(&self) -> f64 {
        self.parts.each().map(|part| part.current_rate()).sum::<f64>() / self.parts.0.len() as f64
    }

    /// The settings that the filter was made with.
    pub fn spec(&self) -> FilterSpec {
        self.spec
    }

    /// The bytes of the filter's tables.
    pub fn memory_bytes(&self) -> usize {
        self.parts.memory_bytes()
    }

    /// Forgets every key.
    pub fn clear(&self) {
        self.parts.clear();
    }
}

impl SharedFilter<Bloom> {
    /// Adds every key of `other`, as [`Bloom::union_with`] does.
    pub fn union_with(&mut self, other: &Self) -> Result<()> {
        if self.parts.0.len() != other.parts.0.len() {
            return Err(Error::Incompatible("their capacities differ"));
        }
        let theirs: Vec<_> = other.parts.each().collect();
        self.parts.each().zip(&theirs).try_for_each(|(ours, theirs)| ours.check_union(theirs))?;
        theirs
            .iter()
            .enumerate()
            .try_for_each(|(part, theirs)| self.parts.write(part).union_with(theirs))
    }

    /// The distinct keys added, estimated from the bits set. Reads the whole filter.
    pub fn estimated_len(&self) -> u64 {
        self.parts.each().map(|part| part.estimated_len()).sum()
    }
}

impl SharedFilter<Cuckoo> {
    /// Stores one more copy of the key, as [`Cuckoo::add`] does.
    pub fn add(&self, key: impl AsKey) -> Result<()> {
        self.parts.write(self.part_of(&key)).add(key).map_err(|error| self.of_whole(error))
    }

    /// Removes one copy of the key, and says whether there was one.
    pub fn remove(&self, key: impl AsKey) -> bool {
        self.parts.write(self.part_of(&key)).remove(key)
    }

    /// How many copies of the key are held, as [`Cuckoo::count`] gives it.
    pub fn count(&self, key: impl AsKey) -> u64 {
        self.parts.read(self.part_of(&key)).count(key)
    }
}

/// A block of keys sorted by part, keeping their order within each.
struct Deal<'a, K> {
    keys: Vec<&'a K>,
    rows: Vec<u16>,
    starts: [usize; MOST_PARTS + 1],
}

impl<'a, K> Deal<'a, K> {
    fn new(block: &'a [K], part_of: impl Fn(&K) -> usize) -> Self {
        let parts: Vec<u8> = block.iter().map(|key| part_of(key) as u8).collect();
        let mut starts = [0; MOST_PARTS + 1];
        parts.iter().for_each(|&part| starts[usize::from(part) % MOST_PARTS + 1] += 1);
        (0..MOST_PARTS).for_each(|part| starts[part + 1] += starts[part]);
        let (mut rows, mut next) = (vec![0; block.len()], starts);
        for (row, &part) in parts.iter().enumerate() {
            let next = &mut next[usize::from(part) % MOST_PARTS];
            rows[*next] = row as u16;
            *next += 1;
        }
        Self { keys: rows.iter().map(|&row| &block[usize::from(row)]).collect(), rows, starts }
    }

    fn hand(&self, part: usize) -> (&[&'a K], &[u16]) {
        let range = self.starts[part]..self.starts[part + 1];
        (&self.keys[range.clone()], &self.rows[range])
    }
}

fn scatter(answers: &[bool], rows: &[u16], by_row: &mut [bool]) {
    rows.iter().zip(answers).for_each(|(&row, &answer)| by_row[usize::from(row)] = answer);
}
