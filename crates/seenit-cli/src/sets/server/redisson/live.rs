//! A Redisson filter that is open for reading or adding.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seenit::foreign::{ClassicBloom, KeyEncoding};
use seenit::{Hand, Key, KeyBatch, Memory};
use seenit_redis::{Action, Answer, Error, Journal, RedissonFilter};
use seenit_store::foreign::rules;
use seenit_store::{Access, Commit, Info, Ledger, Pace, Result, Set, Settings, Verdict};

use super::{settings_of, unfit_key};
use crate::sets::server::add_range;
use crate::sets::server::claims::Claims;

/// The server takes about as long over one key as over sending this many bytes of the filter.
const BYTES_PER_LOOKUP: u64 = 2048;

/// Asks the server, until a job has asked enough for a local copy to be cheaper.
pub struct Live {
    filter: RedissonFilter,
    encoding: KeyEncoding,
    access: Access,
    claims: Claims,
    /// Present if a copy will do.
    room: Option<Memory>,
    lookups: AtomicU64,
    copy: OnceLock<Option<ClassicBloom>>,
}

impl Live {
    pub fn new(
        filter: RedissonFilter,
        encoding: KeyEncoding,
        access: Access,
        claims: Claims,
    ) -> Self {
        // A stream may go on for days, and should see the keys that others add meanwhile.
        let room = (access == Access::Read && claims.options.pace == Pace::Finite)
            .then(|| Memory::capped(claims.options.limits.staging_bytes));
        Self { filter, encoding, access, claims, room, lookups: 0.into(), copy: OnceLock::new() }
    }

    fn copy(&self, keys: u64) -> seenit_redis::Result<Option<&ClassicBloom>> {
        let lookups = self.lookups.fetch_add(keys, Relaxed) + keys;
        if let (Some(memory), None) = (&self.room, self.copy.get())
            && lookups > self.filter.config().shape().bits() / 8 / BYTES_PER_LOOKUP
        {
            let _ = self.copy.set(self.filter.download(memory)?);
        }
        Ok(self.copy.get().and_then(Option::as_ref))
    }

    fn apply(&self, batch: &KeyBatch, answers: &mut [Answer]) -> seenit_redis::Result<()> {
        if let Some(copy) = self.copy(batch.len() as u64)? {
            let (keys, mut found) = (Vec::from_iter(batch.iter()), vec![false; batch.len()]);
            let asked = copy.may_contain_many(&keys, &mut found);
            asked.map_err(|stop| unfit_key(self.encoding, keys[stop.done], &stop.cause))?;
            for (answer, is_found) in answers.iter_mut().zip(found) {
                *answer = if is_found { Answer::Present } else { Answer::Absent };
            }
            return Ok(());
        }
        let action = if self.access == Access::Add { Action::Add } else { Action::Ask };
        self.filter.apply(action, batch, answers).map_err(|error| match error {
            Error::Overfull { ones } => {
                Error::Unsuited(rules::overfull(self.filter.config().shape(), ones))
            }
            Error::UnfitKey { row, cause } => unfit_key(self.encoding, batch.key(row), &cause),
            other => other,
        })
    }
}

impl Ledger for Live {
    fn hold_claims(&self, is_written_to_file: bool) -> Result<bool> {
        self.claims.hold(self, is_written_to_file)
    }

    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let mut answers = vec![Answer::Present; batch.len()];
        self.claims.named(match self.claims.journal.get() {
            Some(journal) => {
                journal.claim_with(batch, &mut answers, |answers| self.apply(batch, answers))
            }
            None => self.apply(batch, &mut answers),
        })?;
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

impl Set for Live {
    fn settings(&self) -> Settings {
        settings_of(self.filter.config(), self.claims.options.settings.raw)
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        let (ones, bytes) = self.claims.named(self.filter.count())?;
        Ok(rules::info_of(self.filter.config().shape(), ones, bytes))
    }

    fn list(&self, _: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        self.claims.named(Err(Error::Unsuited(rules::NO_KEYS.into())))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        add_range(self, self.claims.key.address(), range)
    }
}
