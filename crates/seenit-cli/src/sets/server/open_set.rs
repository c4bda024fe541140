//! A set on a server that is open for reading, adding or removing.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};

use seenit::{Hand, Key, KeyBatch, KeySet, Memory};
use seenit_redis::{Action, Conveyor, Journal, RedisSet, SetKey};
use seenit_store::{Access, Commit, Info, Ledger, Options, Place, Result, Set, Settings, Verdict};

use super::claims::Claims;
use super::workbench::Workbench;
use super::{MOST_KEY_BYTES, add_range, blame, longest_question};

/// Room for the replies of a scan.
const SCAN_BYTES: usize = 16 << 20;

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

    /// The keys, unless they don't fit.
    fn copy_in_memory(&self) -> Result<Option<KeySet>> {
        let room = self.claims.options.limits.staging_bytes.saturating_sub(SCAN_BYTES);
        let (mut keys, mut fits) = (KeySet::new_in(&Memory::capped(room)), true);
        self.claims.named(self.set.scan(|batch| {
            let rows = Vec::from_iter(batch.iter());
            fits = keys.try_insert_many(&rows, &mut vec![false; rows.len()]).is_ok();
            if fits { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }))?;
        Ok(fits.then_some(keys))
    }
}

/// Every key is the second lane's, which waits for the answers. The first runs ahead and only sends,
/// so that the server has its next batch at hand.
impl Ledger for OpenSet {
    fn lanes(&self) -> usize {
        self.staged.len()
    }

    fn batch_scale(&self) -> usize {
        super::batch_scale(self.set.layout())
    }

    fn longest_key(&self) -> usize {
        if self.access == Access::Add {
            MOST_KEY_BYTES
        } else {
            longest_question(&self.claims.options)
        }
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

    /// A server gives its keys in no order, and may give one twice. A local set mends both.
    fn list(&self, visit: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        if let Some(keys) = self.copy_in_memory()? {
            let _ = keys.iter().try_for_each(visit);
            return Ok(());
        }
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
