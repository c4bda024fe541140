//! Keeps a worker's claims on its own machine until their records are out.

mod log;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use log::{Log, Orphan};
use seenit::{KeyBatch, KeySet, Memory};

use crate::set_key::lock;
use crate::{Action, Answer, Error, RedisSet, Result, SetKey};

/// From when on the work for a batch would outlive a worker that is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// From [`Journal::confirm`], as when records are written to a file.
    Confirmed,
    /// From [`Journal::commit`], as when they may still be in a pipe.
    Committed,
}

/// A worker's record of the keys that it has claimed and not yet dealt with.
///
/// Once a key is in a shared set, every worker skips it. So [`claim`](Self::claim) first writes
/// the batch to a file. What a dead worker's file still holds is *owed*: the next workers that use
/// the same folder and set get those keys as new, until one has met them.
///
/// The files are not synced. They outlive a process, and not always a power cut.
pub struct Journal {
    folder: PathBuf,
    path: PathBuf,
    log: Mutex<Log>,
    debts: Mutex<Debts>,
}

/// A batch that is in the journal, and has no answers yet.
pub struct Entry {
    /// For each key, unless nothing was owed.
    was_owed: Vec<bool>,
}

struct Debts {
    keys: KeySet,
    /// The files that they came from. Others may be reading them too.
    files: Vec<PathBuf>,
    /// How many have been met since the files were brought up to date.
    paid: u64,
}

impl Journal {
    /// `$XDG_STATE_HOME/seenit/journals`, or the same under `~/.local/state`.
    ///
    /// # Errors
    ///
    /// If the user has no home.
    pub fn usual_folder() -> Result<PathBuf> {
        let named = std::env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty());
        let state =
            named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let homeless = || Error::unsuited("the journal needs a folder: set XDG_STATE_HOME");
        Ok(state.ok_or_else(homeless)?.join("seenit/journals"))
    }

    /// Starts a journal in `folder`, and reads what is owed into `memory`.
    ///
    /// # Errors
    ///
    /// If the folder can't be used, a journal in it is damaged, or the owed keys don't fit.
    pub fn open(folder: &Path, key: &SetKey, trust: Trust, memory: &Memory) -> Result<Self> {
        let mut label = vec![format!("{}#{}", key.address().database(), key.name())];
        label.extend(key.with_server(|server| server.identities()));
        let prefix = format!("{:08x}-", crc32fast::hash(label[0].as_bytes()));
        let unusable = |cause: io::Error| Error::Journal {
            path: folder.into(),
            cause: format!("{cause}; XDG_STATE_HOME names another place"),
        };
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
        let _turn = take_turn(folder).map_err(unusable)?;

        let mut debts = Debts { keys: KeySet::new_in(memory), files: Vec::new(), paid: 0 };
        for entry in fs::read_dir(folder).map_err(unusable)? {
            let entry = entry.map_err(unusable)?;
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                debts.adopt(&entry.path(), &label).map_err(Error::journal(entry.path()))?;
            }
        }
        let made =
            tempfile::Builder::new().prefix(&prefix).tempfile_in(folder).map_err(unusable)?;
        made.as_file().lock().map_err(unusable)?;
        let file = made.as_file().try_clone().map_err(unusable)?;
        let log = Log::create(file, &label, trust == Trust::Confirmed).map_err(unusable)?;
        let (_, path) = made.keep().map_err(|failed| unusable(failed.error))?;
        Ok(Self { folder: folder.into(), path, log: log.into(), debts: debts.into() })
    }

    /// How many keys dead workers left that this one has not met.
    pub fn owed(&self) -> u64 {
        lock(&self.debts).keys.len()
    }

    /// Forgets what is owed. That is right if the set was found missing after this journal opened.
    ///
    /// # Errors
    ///
    /// If the old journals can't be removed.
    pub fn forgive(&self) -> Result<()> {
        let debts = &mut *lock(&self.debts);
        debts.keys.clear();
        debts.write_off(&self.folder)
    }

    /// Journals a batch and adds it to the set. Do the work for every key that is not
    /// [`Answer::Present`]: an owed key is [`Answer::Absent`]. Claim one batch at a time.
    ///
    /// # Errors
    ///
    /// As for [`RedisSet::apply`], and if the journal can't be written. Claim no more after that.
    ///
    /// # Panics
    ///
    /// If there is not one answer for each key.
    pub fn claim(&self, set: &RedisSet, keys: &KeyBatch, answers: &mut [Answer]) -> Result<()> {
        self.claim_with(keys, answers, |answers| set.apply(Action::Add, keys, answers))
    }

    /// The same for any other kind of set, to which `add` adds the keys.
    ///
    /// # Errors
    ///
    /// Those of `add`, and if the journal can't be written.
    pub fn claim_with(
        &self,
        keys: &KeyBatch,
        answers: &mut [Answer],
        add: impl FnOnce(&mut [Answer]) -> Result<()>,
    ) -> Result<()> {
        let entry = self.record(keys)?;
        add(answers).and(self.settle(entry, answers))
    }

    pub(crate) fn record(&self, keys: &KeyBatch) -> Result<Entry> {
        self.write(|log| log.append(keys.iter()))?;
        let (debts, mut was_owed) = (&mut *lock(&self.debts), Vec::new());
        if !debts.keys.is_empty() {
            // This journal answers for them from here on.
            was_owed.resize(keys.len(), false);
            debts.keys.remove_many(&Vec::from_iter(keys.iter()), &mut was_owed);
            debts.paid += was_owed.iter().filter(|&&owed| owed).count() as u64;
        }
        Ok(Entry { was_owed })
    }

    /// Takes the answers to the oldest entry that has had none.
    pub(crate) fn settle(&self, entry: Entry, answers: &mut [Answer]) -> Result<()> {
        for (answer, _) in answers.iter_mut().zip(entry.was_owed).filter(|(_, owed)| *owed) {
            *answer = Answer::Absent;
        }
        self.write(|log| log.amend(answers.iter().map(|&answer| answer != Answer::Present)))
    }

    /// Hears that the work for the oldest batch has been done.
    ///
    /// # Errors
    ///
    /// If the journal can't be written.
    ///
    /// # Panics
    ///
    /// If every batch has been confirmed already.
    pub fn confirm(&self) -> Result<()> {
        self.write(Log::confirm)
    }

    /// Hears that the confirmed work is safe, and forgets its keys. If the journal is dropped, all
    /// keys since the last commit are owed.
    ///
    /// # Errors
    ///
    /// If a journal can't be written.
    pub fn commit(&self) -> Result<()> {
        self.write(Log::commit)?;
        let debts = &mut *lock(&self.debts);
        // Reading the old files again is worth it once a good share has been paid.
        if debts.paid > debts.keys.len() / 4 { debts.write_off(&self.folder) } else { Ok(()) }
    }

    fn write(&self, work: impl FnOnce(&mut Log) -> io::Result<()>) -> Result<()> {
        work(&mut lock(&self.log)).map_err(|cause| Error::journal(&self.path)(cause))
    }
}

impl Drop for Journal {
    /// A failure here can only make records repeat.
    fn drop(&mut self) {
        if lock(&self.log).close().is_ok_and(|owes| !owes) {
            let _ = fs::remove_file(&self.path);
        }
        let debts = &mut *lock(&self.debts);
        if debts.paid > 0 {
            let _ = debts.write_off(&self.folder);
        }
    }
}

/// Keeps other workers from taking a journal that is not yet locked for a dead one's.
fn take_turn(folder: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(folder.join("lock"))?;
    file.lock().map(|()| file)
}

/// Opens a journal, unless its worker is running or another has just removed it.
fn open_orphan(path: &Path) -> io::Result<Option<Orphan>> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // The worker may have removed it and ended since it was opened, or died before any write.
    if file.metadata()?.len() == 0 || !path.exists() {
        return fs::remove_file(path).map(|()| None).or(Ok(None));
    }
    Orphan::open(file).map(Some)
}

impl Debts {
    /// Takes on a dead worker's keys, if its set has this name and any one identity in common.
    fn adopt(&mut self, path: &Path, label: &[String]) -> io::Result<()> {
        let Some(mut orphan) = open_orphan(path)? else { return Ok(()) };
        let shares = |word: &String| orphan.label.iter().any(|theirs| theirs == word.as_bytes());
        if !shares(&label[0]) || !label[1..].iter().any(shares) {
            return Ok(());
        }
        let mut fits = true;
        let owes = orphan.retain(|key| {
            fits = fits && self.keys.try_insert(key).is_ok();
            true
        })?;
        if !fits {
            return Err(io::Error::other("its keys don't fit in memory; raise --memory"));
        }
        if owes {
            self.files.push(path.into());
            return Ok(());
        }
        fs::remove_file(path)
    }

    /// Strikes what is no longer owed out of the old files, and removes the empty ones.
    fn write_off(&mut self, folder: &Path) -> Result<()> {
        let _turn = take_turn(folder).map_err(Error::journal(folder))?;
        for path in &self.files {
            let update = || match open_orphan(path)?
                .map(|mut old| old.retain(|key| self.keys.contains(key)))
            {
                Some(Ok(false)) => fs::remove_file(path),
                other => other.transpose().map(drop),
            };
            update().map_err(Error::journal(path))?;
        }
        self.paid = 0;
        Ok(())
    }
}
