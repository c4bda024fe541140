//! `seenit convert`.

use std::ops::ControlFlow::{Break, Continue};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use seenit::foreign::Format;
use seenit::{Key, KeyBatch};
use seenit_store::{Access, Commit, Operation, Options, Pace, Place, Set, Settings};

use crate::flags::ResourceFlags;
use crate::report::Report;
use crate::saved::{PlaceFlags, locate, options};
use crate::sets::SetFlags;

const BATCH_KEYS: usize = 1 << 14;
const BATCH_BYTES: usize = 1 << 18;

#[derive(clap::Args)]
pub struct Convert {
    /// The set to copy
    #[arg(value_name = "SET")]
    source: PathBuf,

    /// Where the copy goes, all or nothing. A set that is there is replaced
    #[arg(value_name = "TARGET")]
    target: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// Write the copy in another tool's format, named as for --as [default: seenit's own]
    #[arg(long, value_name = "FORMAT[:KEYS]")]
    to: Option<Format>,

    #[command(flatten)]
    kind: SetFlags,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let report = Report::new(&self.resources, None);
        let source = locate(&self.source, &self.place)?;
        let target = locate(&self.target, &PlaceFlags { format: self.to })?;
        let options = options(&self.resources)?;
        let is_whole = |made: Settings| made.rate.is_some() || made.window.is_some();
        let keys = if source.settings()?.is_some_and(is_whole) {
            // A list would lack a filter's keys, and the ages of a window's.
            ensure!(
                self.kind.settings() == Settings::default(),
                "{source}: a filter or a window is copied as it is; leave out --approx, \
                 --capacity and --window"
            );
            source.combine(Operation::Union, &[], Some(&*target), &options)?
        } else {
            self.copy_keys(&*source, &*target, options)?
        };
        report.summarize(&[("keys", keys)]);
        Ok(())
    }

    fn copy_keys(&self, from: &dyn Place, to: &dyn Place, mut options: Options) -> Result<u64> {
        // Both sets are open at once.
        options.limits.staging_bytes /= 2;
        options.limits.settling_bytes /= 2;
        let source = from.open(Access::Read, &options)?;
        let settings = self.target_settings(&*source)?;
        let options = Options { settings, pace: Pace::Finite, ..options };
        let target = to.open(Access::Rebuild { force: true }, &options)?;
        // A rebuilt set keeps whatever settings the old one had.
        ensure!(
            settings.contradiction(&target.settings()).is_none(),
            "{to}: is a set of another kind, or with other key rules; delete it first"
        );

        let (mut batch, mut keys, mut outcome) = (KeyBatch::default(), 0, Ok(()));
        let mut has_late = false;
        let mut flush = |batch: &mut KeyBatch| {
            let verdicts = target.stage_all(batch)?;
            target.confirm(batch, &verdicts)?;
            has_late |= verdicts.iter().any(|verdict| verdict.is_late());
            keys += batch.len() as u64;
            batch.clear_keys();
            batch.bytes.clear();
            seenit_store::Result::<()>::Ok(())
        };
        source.list(&mut |key| {
            push(&mut batch, key);
            if batch.len() < BATCH_KEYS && batch.bytes.len() < BATCH_BYTES {
                return Continue(());
            }
            outcome = flush(&mut batch);
            if outcome.is_ok() { Continue(()) } else { Break(()) }
        })?;
        outcome.and_then(|()| flush(&mut batch))?;
        drop(source);
        if has_late {
            target.settle()?;
            target.confirm_held(u64::MAX)?;
        }
        target.commit(Commit::Last)?;
        Ok(keys)
    }

    fn target_settings(&self, source: &dyn Set) -> Result<Settings> {
        let (asked, Settings { rules, raw, .. }) = (self.kind.settings(), source.settings());
        Ok(match self.to.map(Format::keys) {
            None => Settings { rules, raw, ..asked },
            // Key rules leave an integer as it is.
            Some(None) => asked,
            // Other tools' filters don't grow.
            Some(Some(_)) => {
                let capacity = asked.capacity.unwrap_or(source.info()?.keys.max(1));
                Settings { rules, capacity: asked.rate.and(Some(capacity)), ..asked }
            }
        })
    }
}

#[inline]
fn push(batch: &mut KeyBatch, key: Key) {
    match key {
        Key::Int(int) => batch.push_int(int),
        Key::Bytes(text) => {
            let start = batch.bytes.len() as u32;
            batch.bytes.extend_from_slice(text);
            batch.extend_from_ranges(std::iter::once(start..batch.bytes.len() as u32));
        }
    }
}
