//! A set on a server that is open for reading, adding or removing.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};

use seenit::{Hand, Key, KeyBatch};
use seenit_redis::{Action, Conveyor, Journal, RedisSet, SetKey};
use seenit_store::{Access, Commit, Info, Ledger, Options, Place, Result, Set, Settings, Verdict};

use super::claims::Claims;
use super::combine::Workbench;
use super::{add_range, blame};

pub struct OpenSet {
    claims: Claims,
    set: Arc<RedisSet>,
    settings: Settings,
    access: Access,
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
            claims: Claims::new(key, options),
            set: set.into(),
            settings,
            access,
            conveyor: OnceLock::new(),
            sending: Mutex::default(),
            sent: 0.into(),
            staged: Default::default(),
        }
    }

    fn conveyor(&self) -> Result<&Conveyor> {
        let action = match self.access {
            Access::Add => Action::Add,
            Access::Remove => Action::Remove,
            _ => Action::Ask,
        };
        let start =
            || Conveyor::start(self.set.clone(), action, self.claims.journal.get().cloned());
        self.conveyor.get_or_init(start).as_ref().map_err(blame(self.claims.key.address()))
    }
}

/// Every key is the second lane's, which waits for the answers. The first runs ahead and only sends,
/// so that the server has its next batch at hand.
impl Ledger for OpenSet {
    fn lanes(&self) -> usize {
        self.staged.len()
    }

    /// Each part gets a command, whose fixed cost needs a few hundred keys to share it.
    fn batch_scale(&self) -> usize {
        self.set.layout().parts.div_ceil(16)
    }

    /// A key is copied several times on its way, so a longer one is looked up only if there is room.
    fn longest_key(&self) -> usize {
        let room = if self.access == Access::Add {
            0
        } else {
            self.claims.options.limits.staging_bytes / 16
        };
        room.max(super::MOST_KEY_BYTES)
    }

    fn hold_claims(&self, is_written_to_file: bool) -> Result<bool> {
        self.claims.hold(self, is_written_to_file)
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
        let answers = self.claims.named(conveyor.receive())?;
        self.claims.judge(answers, verdicts);
        Ok(())
    }

    fn confirm(&self, _: &KeyBatch, _: &[Verdict]) -> Result<()> {
        self.claims.with_journal(Journal::confirm)
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        self.claims.with_journal(Journal::commit).map(|()| true)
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
        let size = self.claims.named(self.set.size())?;
        Ok(Info::new(size.keys, size.bytes, size.current_rate))
    }

    /// A server gives its keys in no order, and may give one twice. A temporary set mends both.
    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        let bench = Workbench::new(&self.claims.options)?;
        let sorted = bench.copy_keys(self, "sorted", false)?.open(Access::Read, &bench.options)?;
        // The open file needs no name, and then no signal can leave it behind.
        drop(bench);
        sorted.list(visit)
    }

    fn scan(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        self.claims.named(self.set.scan(|batch| batch.iter().try_for_each(&mut *visit)))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        add_range(self, self.claims.key.address(), range)
    }
}
