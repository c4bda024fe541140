//! A filter's layers together. It grows and forgets as the library's `Bloom` and `Window` do, and
//! gives their very answers, however much of it is in memory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use seenit::layers::{Outline, Plan};
use seenit::{FilterSpec, Memory, collision_rate, union_rate};

use super::layer::{Body, Layer, MOST_BLOCKS, MOST_KEYS};
use super::sweep::MOST_SWEPT_KEYS;
use crate::window::{is_live, slice_at};
use crate::{Error, Limits, Result, Scratch};

/// A batch sweeps a layer to add keys if it has at least one key for this many bytes of it.
const SWEPT_BYTES_PER_KEY: u64 = 2048;

/// What a sieve may use.
#[derive(Clone)]
pub(super) struct Means {
    /// The set, for messages.
    pub path: PathBuf,
    pub images: Memory,
    /// For marks, and for sorting keys.
    working_bytes: usize,
    /// More keys than this go through a layer in one sweep, whose bits can't be taken back.
    pub bulk_from: Option<usize>,
    pub threads: usize,
    pub scratch: Scratch,
}

impl Means {
    /// The means of a sieve that takes batches as they come.
    pub fn for_staging(path: &Path, bytes: usize, limits: &Limits) -> Self {
        let working_bytes = (bytes / 4).min(128 << 20);
        let images = Memory::capped(bytes - working_bytes);
        Self { images, ..Self::for_settling(path, working_bytes, limits) }
    }

    /// The means of a sieve that has no images, and so the largest batches.
    pub fn for_settling(path: &Path, working_bytes: usize, limits: &Limits) -> Self {
        Self {
            path: path.into(),
            images: Memory::capped(0),
            working_bytes,
            bulk_from: None,
            threads: limits.threads,
            scratch: limits.scratch.clone(),
        }
    }

    pub fn is_bulk(&self, keys: usize) -> bool {
        self.bulk_from.is_some_and(|least| keys > least)
    }
}

pub(super) struct Sieve {
    /// Of one generation.
    pub spec: FilterSpec,
    pub window: Option<Duration>,
    /// The latest slice of time that it has seen.
    pub latest: u64,
    /// Never empty, and oldest first. Those of one slice are a generation.
    pub layers: Vec<Layer>,
    pub means: Means,
    /// How many batches it has been given, and how many of those are confirmed.
    staged: u64,
    confirmed: u64,
    /// Working space, which is too large to ask the system for at each batch.
    left: Left,
}

impl Sieve {
    /// A sieve with no layers yet.
    pub fn bare(spec: FilterSpec, window: Option<Duration>, latest: u64, means: Means) -> Self {
        Self {
            spec,
            window,
            latest,
            layers: Vec::new(),
            means,
            staged: 0,
            confirmed: 0,
            left: Left::default(),
        }
    }

    pub fn new(spec: FilterSpec, window: Option<Duration>, means: Means) -> Result<Self> {
        let mut sieve = Self::bare(spec, window, 0, means);
        sieve.grow().map(|()| sieve)
    }

    pub fn generations(&self) -> impl Iterator<Item = &[Layer]> {
        self.layers.chunk_by(|a, b| a.slice == b.slice)
    }

    /// A generation without its staged keys.
    pub fn outline(&self, generation: &[Layer]) -> Outline {
        Outline { spec: self.spec, layers: generation.iter().map(Layer::confirmed_plan).collect() }
    }

    /// The confirmed keys.
    pub fn len(&self) -> u64 {
        self.layers.iter().map(|layer| layer.confirmed_plan().len).fold(0, u64::saturating_add)
    }

    /// The chance of a false positive.
    pub fn rate(&self) -> Result<f64> {
        let rates = self.layers.iter().map(Layer::rate).collect::<Result<Vec<_>>>()?;
        Ok(union_rate(rates.into_iter().chain([collision_rate(self.len())])))
    }

    /// Moves the clock on, and drops the layers that are too old.
    pub fn advance(&mut self, now: Duration) {
        self.latest = slice_at(self.window, now).max(self.latest);
        let mut first = self.layers[0].plan;
        self.layers.retain(|layer| is_live(layer.slice, self.latest));
        if self.layers.is_empty() {
            first.len = 0;
            self.layers.push(Layer::new(self.latest, first, Body::default()));
        }
    }

    /// Adds a layer to the current generation, which may be its first.
    fn grow(&mut self) -> Result<()> {
        let own = self.layers.iter().filter(|layer| layer.slice == self.latest);
        let outline = Outline { spec: self.spec, layers: own.map(|layer| layer.plan).collect() };
        let plan = outline.next_layer().map_err(|refusal| match refusal {
            seenit::Error::Full { .. } => {
                format!("{refusal}; rebuild it with --force and a larger --capacity")
            }
            _ => refusal.to_string(),
        });
        let fits = |plan: Plan| match plan.blocks() {
            ..MOST_BLOCKS => Ok(plan),
            _ => Err("the filter would take over 256 TiB; lower --capacity".into()),
        };
        let plan = plan.and_then(fits).map_err(|why| Error::unsuited(&self.means.path, why))?;
        self.layers.push(Layer::new(self.latest, plan, Body::default()));
        Ok(())
    }

    /// Loads the layers that so many more keys make worth it. Says whether any had no room.
    pub fn expect(&mut self, keys: usize) -> Result<bool> {
        let mut is_strained = false;
        for layer in &mut self.layers {
            is_strained |= layer.expect(keys, &self.means.images)?;
        }
        Ok(is_strained)
    }

    pub fn pages(&self) -> u64 {
        self.layers.iter().map(|layer| Layer::page_count(&layer.plan)).sum()
    }

    /// How many more keys are sure not to be refused.
    pub fn sure_room(&self, adds: bool) -> u64 {
        let last = &self.layers[self.layers.len() - 1];
        match adds && !self.spec.grows() {
            true if last.slice == self.latest => last.room(),
            true => self.spec.capacity,
            false => u64::MAX,
        }
    }

    /// The next layer may have one probe more than any so far.
    fn most_probes(&self) -> usize {
        self.layers.iter().map(|layer| layer.plan.probes()).fold(0, usize::max) + 1
    }

    /// How many keys can be judged at once. The more there are, the more of them share a read.
    pub fn batch_keys(&self) -> usize {
        (self.means.working_bytes / 4 * 3 / (40 + 16 * self.most_probes())).clamp(256, MOST_KEYS)
    }

    /// The same for the next of so many `waiting` keys, which will all be [applied](Self::apply).
    /// Where sweeps pay, it turns them on: they need no marks, so the batch is several times larger.
    pub fn plan_batch(&mut self, adds: bool, waiting: u64) -> usize {
        let (bytes, last) = (self.means.working_bytes, &self.layers[self.layers.len() - 1]);
        // A key has a hash, an answer, flags and a visit for each probe. It is listed again if it
        // meets several layers.
        let fitting = |each: usize| (bytes / 8 * 7 / each).clamp(256, MOST_SWEPT_KEYS);
        let alone = fitting(11 + 4 * last.plan.probes());
        let has_room = last.slice == self.latest && last.room() >= waiting.min(alone as u64);
        let bulk = match self.layers.len() == 1 && (has_room || !adds) {
            true => alone,
            false => fitting(24 + 4 * self.most_probes()),
        };
        let pays =
            !adds || last.would_ripen(waiting) && last.bytes() / SWEPT_BYTES_PER_KEY <= bulk as u64;
        let few = (bytes / 8 / (16 + 16 * self.most_probes())).clamp(1, MOST_KEYS);
        self.means.bulk_from = pays.then_some(few);
        let keys = if pays { bulk } else { self.batch_keys() };
        if self.left.hashes.capacity() > 2 * keys {
            self.left = Left::default();
        }
        keys
    }

    /// Goes on with other means, and without the working space of the old.
    pub fn change_means(&mut self, means: Means) -> Means {
        self.left = Left::default();
        std::mem::replace(&mut self.means, means)
    }

    /// Says whether each hash is absent, and stages it if the batch `adds`.
    pub fn judge(&mut self, hashes: &[u64], adds: bool, absent: &mut [bool]) -> Result<()> {
        self.staged += 1;
        absent.fill(false);
        if adds
            && let [only] = &mut self.layers[..]
            && only.plan.len == 0
        {
            only.slice = self.latest;
        }
        let mut left = std::mem::take(&mut self.left);
        let piece = if self.means.bulk_from.is_some() { MOST_SWEPT_KEYS } else { MOST_KEYS };
        for (hashes, absent) in hashes.chunks(piece).zip(absent.chunks_mut(piece)) {
            if let [only] = &mut self.layers[..] {
                if !adds {
                    only.test(hashes, absent, &self.means)?;
                    absent.iter_mut().for_each(|found| *found = !*found);
                    continue;
                } else if only.slice == self.latest && only.room() >= hashes.len() as u64 {
                    only.insert(self.staged, hashes, absent, &self.means)?;
                    continue;
                }
            }
            left.start_with(hashes);
            let open = usize::from(adds && current(&mut self.layers, self.latest).is_some());
            let mut closed = self.layers.iter().rev().skip(open);
            closed.try_for_each(|layer| left.sift(layer, &self.means))?;
            if adds {
                self.insert(&mut left, absent)?;
            } else {
                left.rows.iter().for_each(|&row| absent[row as usize] = true);
            }
        }
        self.left = left;
        Ok(())
    }

    fn insert(&mut self, left: &mut Left, new: &mut [bool]) -> Result<()> {
        let batch = self.staged;
        while !left.rows.is_empty() {
            if let Some(layer) = current(&mut self.layers, self.latest) {
                // A layer that fills up must still answer for the rest of the batch.
                if left.rows.len() as u64 > layer.room() {
                    left.sift(layer, &self.means)?;
                }
                let count = layer.room().min(left.rows.len() as u64) as usize;
                if count > 0 {
                    let answers = &mut left.answers[..count];
                    layer.insert(batch, &left.hashes[..count], answers, &self.means)?;
                    left.hashes.drain(..count);
                    left.rows
                        .drain(..count)
                        .zip(&left.answers)
                        .for_each(|(row, &is)| new[row as usize] = is);
                }
                if count > 0 || left.rows.is_empty() {
                    continue;
                }
            }
            self.grow()?;
            self.expect(left.rows.len())?;
        }
        Ok(())
    }

    /// Keeps the keys of so many of the oldest staged batches, or of all if there are fewer.
    pub fn confirm(&mut self, batches: u64) {
        self.confirmed = self.staged.min(self.confirmed + batches);
        self.layers.iter_mut().for_each(|layer| layer.confirm(self.confirmed));
    }

    /// Moves the confirmed marks to temporary files, if they take too much memory.
    pub fn relieve(&mut self) -> Result<()> {
        // Merging the lists takes as much again, and half that to sort them.
        let held: u64 = self.layers.iter().map(Layer::held_bytes).sum();
        if held > self.means.working_bytes as u64 / 8 {
            self.layers.iter_mut().try_for_each(|layer| layer.spill(&self.means.scratch))?;
        }
        Ok(())
    }

    /// Takes hashes through every step but the commit. No batch may be in flight.
    pub fn apply(&mut self, hashes: &[u64], adds: bool, absent: &mut Vec<bool>) -> Result<u64> {
        absent.resize(hashes.len(), false);
        self.expect(hashes.len())?;
        self.judge(hashes, adds, absent)?;
        self.confirm(1);
        self.relieve()?;
        Ok(absent.iter().map(|&is| u64::from(is)).sum())
    }

    /// Gives up its memory, and returns a copy that shares its files. No batch may be in flight.
    pub fn fork(&mut self) -> Result<Sieve> {
        let layers = self.layers.iter_mut().map(|layer| layer.fork(&self.means.scratch));
        let layers = layers.collect::<Result<_>>()?;
        Ok(Sieve { layers, ..Sieve::bare(self.spec, self.window, self.latest, self.means.clone()) })
    }
}

/// The layer that takes new keys, unless the `latest` slice has none yet.
fn current(layers: &mut [Layer], latest: u64) -> Option<&mut Layer> {
    layers.last_mut().filter(|layer| layer.slice == latest)
}

/// The keys of a batch that no layer has matched yet, in order.
#[derive(Default)]
struct Left {
    hashes: Vec<u64>,
    rows: Vec<u32>,
    answers: Vec<bool>,
}

impl Left {
    fn start_with(&mut self, hashes: &[u64]) {
        hashes.clone_into(&mut self.hashes);
        self.rows.clear();
        self.rows.extend(0..hashes.len() as u32);
        self.answers.resize(hashes.len(), false);
    }

    /// Drops the keys that test present in a layer.
    fn sift(&mut self, layer: &Layer, means: &Means) -> Result<()> {
        let Left { hashes, rows, answers } = self;
        let found = &mut answers[..rows.len()];
        layer.test(hashes, found, means)?;
        let (mut kept, mut next) = (0, 0);
        if found.iter().map(|&found| u32::from(found)).sum::<u32>() as usize * 32 < found.len() {
            // Few are found in most layers, and the stretches between them move whole.
            for end in memchr::memchr_iter(1, bytemuck::cast_slice(found)) {
                hashes.copy_within(next..end, kept);
                rows.copy_within(next..end, kept);
                (kept, next) = (kept + end - next, end + 1);
            }
            hashes.drain(kept..next);
            rows.drain(kept..next);
            return Ok(());
        }
        for (at, &found) in found.iter().enumerate() {
            (hashes[kept], rows[kept]) = (hashes[at], rows[at]);
            kept += usize::from(!found);
        }
        hashes.truncate(kept);
        rows.truncate(kept);
        Ok(())
    }
}
