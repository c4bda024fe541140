//! A Redisson filter that is being built.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Mutex, MutexGuard};

use seenit::foreign::{ClassicBloom, KeyEncoding};
use seenit::{Hand, Key, KeyBatch};
use seenit_redis::{RedissonConfig, SetKey};
use seenit_store::foreign::rules;
use seenit_store::{Access, Commit, Info, Ledger, Options, Result, Set, Settings, Verdict};

use super::{publish, settings_of, unfit_key};
use crate::sets::server::{add_range, blame};

/// A new filter that is built here, and appears on the server whole at the commit.
pub struct Draft {
    pub key: SetKey,
    pub encoding: KeyEncoding,
    pub config: RedissonConfig,
    pub access: Access,
    pub options: Options,
    pub local: Mutex<ClassicBloom>,
}

impl Draft {
    fn local(&self) -> MutexGuard<'_, ClassicBloom> {
        self.local.lock().expect("a panic ends the process")
    }
}

impl Ledger for Draft {
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let (keys, mut new) = (Vec::from_iter(batch.iter()), vec![false; batch.len()]);
        let inserted = self.local().insert_many(&keys, &mut new);
        let inserted =
            inserted.map_err(|stop| unfit_key(self.encoding, keys[stop.done], &stop.cause));
        verdicts.iter_mut().zip(new).for_each(|(verdict, new)| *verdict = new.into());
        inserted.map_err(blame(self.key.address()))
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        publish(&self.key, self.config, &self.local(), self.options.overfill).map(|()| true)
    }
}

impl Set for Draft {
    fn settings(&self) -> Settings {
        settings_of(self.config, self.options.settings.raw)
    }

    fn access(&self) -> Access {
        self.access
    }

    fn info(&self) -> Result<Info> {
        Ok(rules::info_of(self.config.shape(), 0, 0))
    }

    fn list(&self, _: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        Err(blame(self.key.address())(rules::NO_KEYS))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        add_range(self, self.key.address(), range)
    }
}
