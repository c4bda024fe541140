//! A Bloom filter in a file, with or without a window: a snapshot, and a log of the keys since.
//!
//! Replaying the log in order, each batch at its own time, sets the very bits that the writer set.
//! Once the log is large for the filter, the next commit writes a new snapshot instead.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use seenit::encoding::{Fields, put, put_varint};
use seenit::{Bloom, Encode, Hand, Key, KeyBatch, Memory, Stopped, Window};

use crate::exact::for_each_row;
use crate::file::{CHECKSUM_BYTES, Editor, Extent, Stored, Volume};
use crate::set::{BATCH_KEYS, check_range, check_shrinkage, judge_batch};
use crate::set_file::{Opening, Writing, lock};
use crate::{Access, Commit, Error, Info, Ledger, Options, Result, Set, Settings, Verdict};

/// The log may reach this fraction of the snapshot, which keeps replaying it a small part of opening.
const LOG_SHARE: u64 = 8;

/// Either kind of filter.
pub(crate) enum Sieve {
    Lasting(Bloom),
    Windowed(Window<Bloom>),
}

impl Sieve {
    fn new(settings: &Settings, memory: &Memory) -> seenit::Result<Sieve> {
        let spec = settings.filter_spec().expect("the set is a filter");
        match settings.window {
            None => Bloom::from_spec(spec, memory).map(Sieve::Lasting),
            Some(span) => Window::approximate(spec, span, memory).map(Sieve::Windowed),
        }
    }

    fn insert(&mut self, keys: &[Key], new: &mut [bool], now: Duration) -> Result<(), Stopped> {
        match self {
            Sieve::Lasting(filter) => filter.insert_many(keys, new),
            Sieve::Windowed(window) => window.insert_many(keys, new, now),
        }
    }

    fn look_up(&self, keys: &[Key], found: &mut [bool], now: Duration) {
        match self {
            Sieve::Lasting(filter) => filter.may_contain_many(keys, found),
            Sieve::Windowed(window) => window.may_contain_many(keys, found, now),
        }
    }

    /// The filters that hold keys at a time.
    fn filters(&self, now: Duration) -> Vec<&Bloom> {
        match self {
            Sieve::Lasting(filter) => vec![filter],
            Sieve::Windowed(window) => window.generations(now).collect(),
        }
    }

    fn len(&self, now: Duration) -> u64 {
        self.filters(now).iter().fold(0, |keys, filter| keys.saturating_add(filter.len()))
    }

    /// Appends the snapshot, whose chunks have checksums of their own.
    pub fn append_to(&self, volume: &Volume) -> Result<Extent> {
        let (offset, append) = (volume.end(), |chunk: &[u8]| volume.append(chunk).map(drop));
        match self {
            Sieve::Lasting(filter) => filter.for_each_chunk(append)?,
            Sieve::Windowed(window) => window.for_each_chunk(append)?,
        }
        Ok(Extent { offset, len: volume.end() - offset })
    }
}

/// Reads a volume from an offset on.
struct Stream<'a>(&'a Volume, u64);

impl Read for Stream<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = std::os::unix::fs::FileExt::read_at(self.0.file(), bytes, self.1)?;
        self.1 += len as u64;
        Ok(len)
    }
}

/// A filter must be in memory whole: every key touches it at random.
fn explain(path: &std::path::Path, refusal: seenit::Error) -> Error {
    match refusal {
        seenit::Error::OutOfMemory { .. } => {
            Error::unsuited(path, "the filter does not fit in memory; raise --memory")
        }
        seenit::Error::Full { .. } => Error::unsuited(
            path,
            format!("{refusal}; rebuild it with --force and a larger --capacity"),
        ),
        _ => Error::unsuited(path, refusal),
    }
}

/// Reads the snapshot and replays the log.
pub(crate) fn load(Stored { volume, header }: &Stored, memory: &Memory) -> Result<Sieve> {
    let (snapshot, len) = (Stream(volume, header.root.offset), header.root.len);
    let loaded = match header.settings.window {
        None => Bloom::read_from(snapshot, len, memory).map(Sieve::Lasting),
        Some(_) => Window::read_from(snapshot, len, memory).map(Sieve::Windowed),
    };
    let mut sieve = loaded.map_err(|cause| match cause.kind() {
        ErrorKind::InvalidData => volume.damaged("its filter is unreadable"),
        ErrorKind::OutOfMemory => explain(volume.path(), seenit::Error::OutOfMemory { bytes: 0 }),
        _ => Error::file(volume.path())(cause),
    })?;
    let (mut offset, mut buffer) = (header.root.end(), Vec::new());
    while offset < header.end {
        let mut len = [0; 8];
        volume.read_at(offset, &mut len)?;
        let block = Extent { offset, len: u64::from_le_bytes(len) };
        let batch = parse_batch(volume.read_block(block, &mut buffer)?);
        let (now, keys) = batch.map_err(|_| volume.inconsistent())?;
        let inserted = sieve.insert(&keys, &mut vec![false; keys.len()], now);
        inserted.map_err(|stop| explain(volume.path(), stop.cause))?;
        offset = block.end();
    }
    Ok(sieve)
}

pub(crate) fn dump(
    stored: &Stored,
    options: &Options,
    take: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let sieve = load(stored, &Memory::capped(options.limits.staging_bytes))?;
    match &sieve {
        Sieve::Lasting(filter) => filter.for_each_chunk(take)?,
        Sieve::Windowed(window) => window.for_each_chunk(take)?,
    }
    Ok(sieve.len((options.clock)()))
}

pub(crate) fn restore(
    path: &std::path::Path,
    encoding: &mut dyn Read,
    mut editor: Editor,
    options: &Options,
) -> Result<u64> {
    let (mut prefix, memory) = ([0; 8], Memory::capped(options.limits.staging_bytes));
    encoding.read_exact(&mut prefix).map_err(Error::file(path))?;
    let whole = prefix.chain(encoding);
    let sieve = match prefix == seenit::encoding::Kind::BLOOM.prefix() {
        true => Bloom::read_from(whole, u64::MAX, &memory).map(Sieve::Lasting),
        false => Window::read_from(whole, u64::MAX, &memory).map(Sieve::Windowed),
    };
    let sieve = sieve.map_err(Error::file(path))?;
    let (spec, window) = match &sieve {
        Sieve::Lasting(filter) => (filter.spec(), None),
        Sieve::Windowed(window) => (window.spec(), Some(window.span())),
    };
    let capacity = (!spec.grows()).then_some(spec.capacity);
    let settings = Settings { rate: Some(spec.rate), capacity, window, ..options.settings };
    editor.start_afresh(settings, None)?;
    editor.commit(sieve.append_to(editor.volume())?)?;
    Ok(sieve.len((options.clock)()))
}

/// A block of the log: its own length, the time in nanoseconds, and the keys as text.
fn parse_batch(block: &[u8]) -> seenit::Result<(Duration, Vec<Key<'_>>)> {
    let (mut fields, mut keys) = (Fields::new(block), Vec::new());
    let [_, nanos] = fields.words()?;
    while !fields.is_empty() {
        keys.push(Key::new(fields.varint().and_then(|len| fields.bytes(len))?));
    }
    Ok((Duration::from_nanos(nanos), keys))
}

pub(crate) struct SavedFilter {
    path: PathBuf,
    settings: Settings,
    access: Access,
    options: Options,
    state: Mutex<State>,
    /// Taken before the state.
    log: Writing<Log>,
    wants_pause: AtomicBool,
    /// What a rebuilt filter must have half of.
    old_keys: u64,
}

struct State {
    sieve: Sieve,
    /// When each batch that is staged and not yet confirmed arrived.
    in_flight: VecDeque<Duration>,
    /// The latest time of any batch.
    latest: Duration,
    committed_bytes: u64,
}

struct Log {
    editor: Editor,
    /// `None` once there are confirmed keys that only a new snapshot will save.
    snapshot: Option<Extent>,
    changed: bool,
}

impl SavedFilter {
    pub fn open(opening: Opening, options: &Options) -> Result<Self> {
        let Opening { path, stored, editor, settings, access, old_keys } = opening;
        let memory = Memory::capped(options.limits.staging_bytes);
        let sieve = match &stored {
            Some(stored) => load(stored, &memory)?,
            None => Sieve::new(&settings, &memory).map_err(|refusal| explain(&path, refusal))?,
        };
        let header = stored.map(|stored| stored.header);
        let snapshot = header.map(|header| header.root);
        let log = editor.map(|editor| Log { editor, snapshot, changed: snapshot.is_none() });
        let committed_bytes = header.map_or(0, |header| header.end);
        let state =
            State { sieve, in_flight: VecDeque::new(), latest: Duration::ZERO, committed_bytes };
        Ok(Self {
            log: Writing::new(&path, log),
            state: Mutex::new(state),
            wants_pause: AtomicBool::new(false),
            options: options.clone(),
            path,
            settings,
            access,
            old_keys,
        })
    }

    fn now(&self, state: &mut State) -> Duration {
        if self.settings.window.is_some() {
            state.latest = (self.options.clock)().max(state.latest);
        }
        state.latest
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
        let (keys, mut answers): (Vec<Key>, _) = (batch.iter().collect(), vec![false; batch.len()]);
        let state = &mut *lock(&self.state);
        let (now, reads) = (self.now(state), self.access == Access::Read);
        state.in_flight.push_back(now);
        if reads {
            state.sieve.look_up(&keys, &mut answers, now);
        } else {
            let inserted = state.sieve.insert(&keys, &mut answers, now);
            inserted.map_err(|stop| explain(&self.path, stop.cause))?;
        }
        verdicts
            .iter_mut()
            .zip(answers)
            .for_each(|(verdict, yes)| *verdict = (yes != reads).into());
        Ok(())
    }

    fn confirm(&self, batch: &KeyBatch, verdicts: &[Verdict]) -> Result<()> {
        let now = lock(&self.state).in_flight.pop_front().expect("the batch was staged");
        if !verdicts.contains(&Verdict::NEW) {
            return Ok(());
        }
        self.log.with(|log| {
            log.changed = true;
            let (Some(snapshot), volume) = (log.snapshot, log.editor.volume()) else {
                return Ok(());
            };
            let room = (snapshot.end() + snapshot.len / LOG_SHARE).saturating_sub(volume.end());
            let (mut block, mut wanted) = (Vec::new(), 0);
            put(&mut block, [0, now.as_nanos() as u64]);
            for_each_row(
                verdicts,
                |verdict| verdict == Verdict::NEW,
                |row| {
                    batch.key(row).with_text(|text| {
                        wanted += text.len() as u64;
                        if wanted <= room {
                            put_varint(&mut block, text.len() as u64);
                            block.extend_from_slice(text);
                        }
                    });
                    Ok(())
                },
            )?;
            let len = (block.len() + CHECKSUM_BYTES) as u64;
            if wanted.max(len) > room {
                log.snapshot = None;
                return Ok(());
            }
            block[..8].copy_from_slice(&len.to_le_bytes());
            volume.append_block(block).map(drop)
        })
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        let mut waits = false;
        self.log.with(|log| {
            if !log.changed {
                return Ok(());
            }
            let state = lock(&self.state);
            // A window may have forgotten most of its snapshot.
            let filters = state.sieve.filters(state.latest).into_iter();
            let bytes: usize = filters.map(Bloom::memory_bytes).sum();
            let snapshot = match log.snapshot.filter(|old| old.len <= 2 * bytes as u64 + 4096) {
                Some(snapshot) => snapshot,
                None => {
                    // The filter has the keys of every staged batch, printed or not.
                    waits = !state.in_flight.is_empty();
                    self.wants_pause.store(waits, Relaxed);
                    if waits {
                        return Ok(());
                    }
                    check_shrinkage(&self.path, self.old_keys, state.sieve.len(state.latest))?;
                    if !log.editor.is_unpublished() {
                        log.editor.adopt(log.editor.new_draft()?);
                    }
                    state.sieve.append_to(log.editor.volume())?
                }
            };
            drop(state);
            log.editor.commit(snapshot)?;
            (log.snapshot, log.changed) = (Some(snapshot), false);
            lock(&self.state).committed_bytes = log.editor.volume().end();
            Ok(())
        })?;
        Ok(!waits)
    }

    fn wants_pause(&self) -> bool {
        self.wants_pause.load(Relaxed)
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
        let state = &mut *lock(&self.state);
        let now = self.now(state);
        let rates = state.sieve.filters(now).into_iter().map(Bloom::current_rate);
        let rate = rates.fold(0.0, |either, rate| either + rate - either * rate);
        Ok(Info {
            keys: state.sieve.len(now),
            bytes: state.committed_bytes,
            current_rate: Some(rate),
        })
    }

    fn list(&self, _: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let why = "a Bloom filter doesn't hold its keys, so they can't be listed; pass candidates \
                   to `seenit filter`, or use an exact set";
        Err(Error::unsuited(&self.path, why))
    }

    fn add_range(&self, mut range: RangeInclusive<u64>) -> Result<u64> {
        check_range(&self.path, self.access, &range)?;
        let (mut batch, mut added) = (KeyBatch::default(), 0);
        while !range.is_empty() {
            batch.clear_keys();
            range.by_ref().take(BATCH_KEYS).for_each(|int| batch.push_int(int));
            added +=
                judge_batch(self, &batch)?.iter().filter(|&&is| is == Verdict::NEW).count() as u64;
        }
        Ok(added)
    }
}
