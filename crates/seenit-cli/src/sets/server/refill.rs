//! A set on a server that is being rebuilt.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seenit::{Hand, Key, KeyBatch};
use seenit_redis::{Address, Error, Rebuild};
use seenit_store::{Access, Commit, Info, Ledger, Result, Set, Settings, Verdict, check_shrinkage};

use super::{ServerPlace, add_range, blame};

pub struct Refill {
    address: Address,
    settings: Settings,
    force: bool,
    /// What the result must have half of.
    old_keys: u64,
    new_keys: AtomicU64,
    /// Gone after the commit.
    rebuild: Mutex<Option<Rebuild>>,
}

impl Refill {
    pub fn start(place: &ServerPlace, settings: Settings, force: bool) -> Result<Self> {
        let old_keys = match (!force).then_some(place.key()?).map(|key| key.open()?.size()) {
            // A rebuild is how a set that has lost a part is mended.
            None | Some(Err(Error::Missing | Error::Incomplete { .. })) => 0,
            Some(size) => size.map_err(blame(place))?.keys,
        };
        let rebuild = place.key()?.rebuild(&place.spec(&settings)?).map_err(blame(place))?;
        place.store.get_or_init(|| rebuild.layout().store);
        let (address, rebuild) = (place.address.clone(), Mutex::new(Some(rebuild)));
        Ok(Self { address, settings, force, old_keys, new_keys: 0.into(), rebuild })
    }

    fn rebuild(&self) -> std::sync::MutexGuard<'_, Option<Rebuild>> {
        self.rebuild.lock().expect("a panic ends the process")
    }
}

impl Ledger for Refill {
    fn longest_key(&self) -> usize {
        super::MOST_KEY_BYTES
    }

    fn batch_scale(&self) -> usize {
        self.rebuild().as_ref().map_or(1, |rebuild| super::batch_scale(rebuild.layout()))
    }

    /// The server tells how many keys were new, but not which. Only their number is ever used.
    fn stage(
        &self,
        _: usize,
        batch: &KeyBatch,
        _: &[Hand],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let mut rebuild = self.rebuild();
        let rebuild = rebuild.as_mut().expect("no batch follows the commit");
        rebuild.fill(batch).map_err(blame(&self.address))?;
        let new = rebuild.keys().saturating_sub(self.new_keys.swap(rebuild.keys(), Relaxed));
        verdicts[..batch.len().min(new as usize)].fill(Verdict::NEW);
        Ok(())
    }

    fn commit(&self, _: Commit) -> Result<bool> {
        let name = self.address.to_string();
        check_shrinkage(Path::new(&name), self.old_keys, self.new_keys.load(Relaxed))?;
        self.rebuild().take().map_or(Ok(()), Rebuild::finish).map_err(blame(&name))?;
        Ok(true)
    }
}

impl Set for Refill {
    fn settings(&self) -> Settings {
        self.settings
    }

    fn access(&self) -> Access {
        Access::Rebuild { force: self.force }
    }

    fn info(&self) -> Result<Info> {
        Err(blame(&self.address)("a set that is being rebuilt has no size yet"))
    }

    fn list(&self, _: &mut dyn FnMut(Key<'_>) -> ControlFlow<()>) -> Result<()> {
        Err(blame(&self.address)("a set that is being rebuilt can't be listed"))
    }

    fn add_range(&self, range: RangeInclusive<u64>) -> Result<u64> {
        add_range(self, &self.address, range)
    }
}
