//! A set on a server that is open for reading, adding or removing.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};

use indicatif::HumanCount;
use seenit::{Hand, Key, KeyBatch, Memory};
use seenit_redis::{Action, Answer, Conveyor, Journal, RedisSet, SetKey, Trust};
use seenit_store::{
    Access, Commit, Info, Ledger, MOST_SAVED_KEY_BYTES, Options, Place, Result, Set, Settings,
    Verdict,
};

use super::combine::Workbench;
use super::{add_range, blame};

pub struct OpenSet {
    key: SetKey,
    set: Arc<RedisSet>,
    settings: Settings,
    access: Access,
    options: Options,
    /// Present if the records of new keys are printed.
    journal: OnceLock<Arc<Journal>>,
    conveyor: OnceLock<seenit_redis::Result<Conveyor>>,
    sending: Mutex<()>,
    /// How many batches have been sent.
    sent: AtomicU64,
    /// How many batches each lane has had.
    staged: [AtomicU64; 2],
}

impl OpenSet {
    pub fn new(
        key: SetKey,
        set: RedisSet,
        settings: Settings,
        access: Access,
        options: &Options,
    ) -> Self {
        Self {
            key,
            set: set.into(),
            settings,
            access,
            options: options.clone(),
            journal: OnceLock::new(),
            conveyor: OnceLock::new(),
            sending: Mutex::default(),
            sent: 0.into(),
            staged: Default::default(),
        }
    }

    fn named<T>(&self, outcome: seenit_redis::Result<T>) -> Result<T> {
        outcome.map_err(blame(self.key.address()))
    }

    fn notice(&self, message: std::fmt::Arguments) {
        (self.options.notice)(format!("{}: {message}", self.key.address()));
    }

    fn with_journal(&self, work: impl FnOnce(&Journal) -> seenit_redis::Result<()>) -> Result<()> {
        self.named(self.journal.get().map_or(Ok(()), |journal| work(journal)))
    }

    fn conveyor(&self) -> Result<&Conveyor> {
        let action = match self.access {
            Access::Add => Action::Add,
            Access::Remove => Action::Remove,
            _ => Action::Ask,
        };
        let start = || Conveyor::start(self.set.clone(), action, self.journal.get().cloned());
        self.conveyor.get_or_init(start).as_ref().map_err(blame(self.key.address()))
    }
}

/// Every key is the second lane's, which waits for the answers. The first runs ahead and only sends,
/// so that the server has its next batch at hand.
impl Ledger for OpenSet {
    fn lanes(&self) -> usize {
        self.staged.len()
    }

    /// A key is copied several times on its way, so a longer one is looked up only if there is room.
    fn longest_key(&self) -> usize {
        let room =
            if self.access == Access::Add { 0 } else { self.options.limits.staging_bytes / 16 };
        room.max(MOST_SAVED_KEY_BYTES)
    }

    fn hold_claims(&self, is_written_to_file: bool) -> Result<bool> {
        let trust = if is_written_to_file { Trust::Confirmed } else { Trust::Committed };
        let folder = self.named(Journal::usual_folder())?;
        let memory = Memory::capped(self.options.limits.staging_bytes);
        let journal = self.named(Journal::open(&folder, &self.key, trust, &memory))?;
        if journal.owed() > 0 && self.info()?.keys == 0 {
            self.named(journal.forgive())?;
        }
        if journal.owed() > 0 {
            self.notice(format_args!(
                "an earlier run claimed {} keys and may not have printed them; those in this input \
                 are printed now, and may repeat (the journal is in {})",
                HumanCount(journal.owed()),
                folder.display()
            ));
        }
        Ok(self.journal.set(journal.into()).is_ok())
    }

    fn stage(
        &self,
        lane: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let (conveyor, number) = (self.conveyor()?, self.staged[lane].fetch_add(1, Relaxed));
        if number >= self.sent.load(Acquire) {
            // Whichever lane comes first sends the batch.
            let _turn = self.sending.lock().expect("a panic ends the process");
            if number == self.sent.load(Acquire) {
                conveyor.send(batch);
                self.sent.store(number + 1, Release);
            }
        }
        if lane == 0 {
            return Ok(());
        }
        let answers = self.named(conveyor.receive())?;
        // A record in doubt is printed: as new, or else by --repeats as seen.
        let (prints_new, mut unsure) = (self.journal.get().is_some(), 0);
        for (verdict, answer) in verdicts.iter_mut().zip(answers) {
            unsure += u64::from(answer == Answer::Unsure);
            *verdict =
                ((answer == Answer::Absent) | (prints_new & (answer == Answer::Unsure))).into();
        }
        match (HumanCount(unsure), prints_new) {
            (HumanCount(0), _) => {}
            (count, true) => self.notice(format_args!(
                "a reply was lost, so {count} records that may repeat are printed rather than dropped"
            )),
            (count, false) => self.notice(format_args!(
                "a reply was lost and the keys were sent again, so {count} count as seen that may \
                 not have been"
            )),
        }
        Ok(())
    }

    fn confirm(&self, _: &KeyBatch, _: &[Verdict]) -> Result<()> {
        self.with_journal(Journal::confirm)
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        self.with_journal(Journal::commit).map(|()| true)
    }
}

impl Set for OpenSet {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        let size = self.named(self.set.size())?;
        Ok(Info::new(size.keys, size.bytes, size.current_rate))
    }

    /// A server gives its keys in no order, and may give one twice. A temporary set mends both.
    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let bench = Workbench::new(&self.options)?;
        let sorted = bench.copy_keys(self, "sorted", false)?.open(Access::Read, &bench.options)?;
        // The open file needs no name, and then no signal can leave it behind.
        drop(bench);
        sorted.list(visit)
    }

    fn scan(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        self.named(self.set.scan(|batch| batch.iter().try_for_each(&mut *visit)))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        add_range(self, self.key.address(), range)
    }
}
