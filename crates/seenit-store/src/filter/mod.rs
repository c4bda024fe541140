//! A Bloom filter in a file, with or without a window, of any size in bounded memory.
//!
//! A layer lies in the file as checked pages of blocks, and as runs of *marks*: the bits that keys
//! have set since. A layer that is asked often is loaded, if there is room. If there is none and
//! verdicts may be late, the keys' hashes wait on a tape and are judged in large batches, each of
//! which [sweeps](sweep) the file.

mod encoding;
mod layer;
mod marks;
mod pages;
mod root;
mod scan;
mod sieve;
mod sweep;
mod whole;

use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use root::Saver;
use seenit::layers::hash_keys;
use seenit::{Hand, Key, KeyBatch};
use sieve::{Means, Sieve};
pub(crate) use whole::{dump, restore, unite};

use crate::batches::BATCH_KEYS;
use crate::checks::{check_range, check_shrinkage};
use crate::overflow::strain::Strain;
use crate::parallel::lock;
use crate::set_file::Opening;
use crate::writing::Writing;
use crate::{
    Access, Commit, Error, Info, Late, Ledger, Options, Result, Set, Settings, TapeReader,
    TapeWriter, Verdict,
};

pub(crate) struct SavedFilter {
    path: PathBuf,
    settings: Settings,
    access: Access,
    options: Options,
    /// Taken before the state.
    saver: Writing<Saver>,
    state: Mutex<State>,
    /// Confirmations that the sieve has yet to hear of. The output need not wait for its lock.
    unheard: AtomicU64,
    /// The keys with late verdicts that have been confirmed as held.
    held: AtomicU64,
    strain: Strain,
    lent_bytes: AtomicUsize,
    /// What a rebuilt filter must have half of.
    old_keys: u64,
}

struct State {
    sieve: Sieve,
    /// The hashes of the keys whose verdicts are late, and their number.
    late: Option<(TapeWriter, u64)>,
    /// The same once they are judged, and the sieve that has them all.
    settled: Option<(TapeReader, u64, Sieve)>,
    committed_bytes: u64,
    /// Working space.
    hashes: Vec<u64>,
    absent: Vec<bool>,
}

impl SavedFilter {
    pub fn open(opening: Opening, options: &Options) -> Result<Self> {
        let Opening { path, stored, editor, settings, access, old_keys } = opening;
        let means = Means::for_staging(&path, options.limits.staging_bytes, &options.limits);
        let sieve = match (&stored, settings.filter_spec()) {
            (Some(stored), _) => root::open(stored, means)?,
            (None, spec) => Sieve::new(spec.expect("the set is a filter"), settings.window, means)?,
        };
        let state = State {
            sieve,
            late: None,
            settled: None,
            committed_bytes: stored.map_or(0, |stored| stored.header.end),
            hashes: Vec::new(),
            absent: Vec::new(),
        };
        Ok(Self {
            saver: Writing::new(&path, editor.map(Saver::new)),
            state: Mutex::new(state),
            unheard: AtomicU64::new(0),
            held: AtomicU64::new(0),
            strain: Strain::default(),
            lent_bytes: AtomicUsize::new(0),
            options: options.clone(),
            path,
            settings,
            access,
            old_keys,
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.sieve.confirm(self.unheard.swap(0, Relaxed));
        state
    }

    /// Whether a batch of so many keys, for which some layer has no room, should be put off.
    fn should_put_off(&self, keys: usize, sieve: &Sieve) -> bool {
        // A round reads every page, which costs what the searches have then spent.
        let is_strained = self.strain.reads() > sieve.pages() / 16;
        self.strain.add(keys as u64, keys);
        self.options.pace.may_be_late(&self.settings)
            || is_strained && self.options.allows_round(&self.settings)
    }

    /// Judges and confirms the first `count` hashes of a tape, and hands on the answers with how
    /// many are new.
    fn apply_tape(
        &self,
        sieve: &mut Sieve,
        mut tape: TapeReader,
        mut count: u64,
        mut take: impl FnMut(&[bool], u64) -> Result<()>,
    ) -> Result<()> {
        let limits = &self.options.limits;
        // The allocator may keep what the batches had, and in a round the caller's buffers go on.
        let bytes = match self.options.pace.may_be_late(&self.settings) {
            true => limits.settling_bytes.min(limits.staging_bytes / 4 * 5),
            false => limits.staging_bytes / 8 * 7 + self.lent_bytes.load(Relaxed),
        };
        let usual = sieve.change_means(Means::for_settling(&self.path, bytes, limits));
        let (mut hashes, mut absent) = (Vec::new(), Vec::new());
        while count > 0 {
            // A batch that fills a fixed filter is refused whole, so that one must be small.
            let most = count.min(sieve.sure_room(self.access.adds()).max(BATCH_KEYS as u64));
            let keys = most.min(sieve.plan_batch(self.access.adds(), most) as u64) as usize;
            hashes.resize(keys, 0);
            hashes.shrink_to_fit();
            tape.read_into(bytemuck::cast_slice_mut(&mut hashes))?;
            count -= keys as u64;
            let new_keys = sieve.apply(&hashes, self.access.adds(), &mut absent)?;
            take(&absent, new_keys)?;
        }
        sieve.change_means(usual);
        Ok(())
    }
}

impl Ledger for SavedFilter {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let State { sieve, late, hashes, absent, .. } = &mut *self.state();
        hash_keys(&sieve.spec, batch, hashes);
        if late.is_none() {
            sieve.relieve()?;
            sieve.advance((self.options.clock)());
            let keys = hashes.len();
            if sieve.expect(keys)? && keys > 0 && self.should_put_off(keys, sieve) {
                *late = Some((self.options.limits.scratch.wide_tape(), 0));
            }
        }
        if let Some((tape, count)) = late {
            verdicts.fill(Verdict::late(0));
            *count += hashes.len() as u64;
            return tape.write(bytemuck::cast_slice(hashes));
        }
        absent.resize(hashes.len(), false);
        sieve.judge(hashes, self.access.adds(), absent)?;
        verdicts.iter_mut().zip(absent).for_each(|(verdict, absent)| *verdict = (*absent).into());
        Ok(())
    }

    fn note_wait(&self, waited: Duration) {
        self.strain.rest(waited);
    }

    fn lend_memory(&self, bytes: usize) {
        self.lent_bytes.store(bytes, Relaxed);
    }

    /// A copy of the sieve does the work, since the records of these keys are not yet out.
    fn settle(&self) -> Result<Late> {
        let State { sieve, late, settled, .. } = &mut *self.state();
        let Some((tape, count)) = late.take() else { return Ok(Late::default()) };
        self.strain.clear();
        let (tape, mut copy) = (tape.rewind()?, sieve.fork()?);
        let mut verdicts = self.options.limits.scratch.tape();
        let (mut judged, mut new_keys) = (0, 0);
        let applied = self.apply_tape(&mut copy, tape.clone(), count, |absent, new| {
            judged += absent.len() as u64;
            new_keys += new;
            verdicts.write(bytemuck::cast_slice(absent))
        });
        let refusal = match applied {
            Err(full @ Error::Unsuited { .. }) => Some((judged, full)),
            other => other.map(|()| None)?,
        };
        *settled = self.access.adds().then_some((tape, count, copy));
        Ok(Late::of_one_pile(verdicts.rewind()?, new_keys, refusal))
    }

    fn confirm(&self, _: &KeyBatch, verdicts: &[Verdict]) -> Result<()> {
        match verdicts.first() {
            Some(first) if first.is_late() => self.held.fetch_add(verdicts.len() as u64, Relaxed),
            _ => self.unheard.fetch_add(1, Relaxed),
        };
        Ok(())
    }

    fn confirm_held(&self, tickets: u64) -> Result<()> {
        let tickets = tickets.min(self.held.swap(0, Relaxed));
        self.saver.with(|_| {
            let State { sieve, settled, .. } = &mut *self.state();
            match settled.take() {
                Some((_, count, whole)) if tickets == count => *sieve = whole,
                Some((tape, _, whole)) => {
                    drop(whole);
                    self.apply_tape(sieve, tape, tickets, |_, _| Ok(()))?;
                }
                None => {}
            }
            Ok(())
        })
    }

    fn commit(&self, when: Commit) -> Result<bool> {
        self.saver.with(|saver| {
            let State { sieve, committed_bytes, .. } = &mut *self.state();
            check_shrinkage(&self.path, self.old_keys, sieve.len())?;
            saver.commit(sieve, when, &self.options)?;
            *committed_bytes = saver.editor.volume().end();
            Ok(())
        })?;
        Ok(true)
    }
}

impl Set for SavedFilter {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        let State { sieve, committed_bytes, .. } = &mut *self.state();
        sieve.advance((self.options.clock)());
        Ok(Info { keys: sieve.len(), bytes: *committed_bytes, current_rate: Some(sieve.rate()?) })
    }

    fn list(&self, _: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let why = "a Bloom filter doesn't hold its keys, so they can't be listed; pass candidates \
                   to `seenit filter`, or use an exact set";
        Err(Error::unsuited(&self.path, why))
    }

    fn add_range(&self, mut range: RangeInclusive<u64>) -> Result<u64> {
        check_range(&self.path, self.access, &range)?;
        let (mut batch, mut added) = (KeyBatch::default(), 0);
        self.saver.with(|_| {
            let State { sieve, hashes, absent, .. } = &mut *self.state();
            while !range.is_empty() {
                let count = if sieve.expect(0)? { sieve.batch_keys() / 2 } else { 1 << 14 };
                batch.clear_keys();
                range.by_ref().take(count).for_each(|int| batch.push_int(int));
                hash_keys(&sieve.spec, &batch, hashes);
                sieve.advance((self.options.clock)());
                added += sieve.apply(hashes, true, absent)?;
            }
            Ok(())
        })?;
        Ok(added)
    }
}
