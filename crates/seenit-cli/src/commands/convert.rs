//! `seenit convert`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use seenit::foreign::Format;
use seenit_store::{Access, Operation, Options, Pace, Place, Set, Settings};

use crate::flags::ResourceFlags;
use crate::report::Report;
use crate::sets::saved::{OverfillFlag, PlaceFlags, locate, options};
use crate::sets::server::combine;
use crate::sets::transient::SetFlags;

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
    force: OverfillFlag,

    #[command(flatten)]
    kind: SetFlags,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let report = Report::new(&self.resources, None);
        let source = locate(&self.source, &PlaceFlags { parts: None, ..self.place })?;
        let target = locate(&self.target, &PlaceFlags { format: self.to, ..self.place })?;
        // A filter that is sized for the very keys it gets is never too small.
        let asked = self.kind.settings();
        let overfill = self.force.overfill || asked.rate.is_some() && asked.capacity.is_none();
        let options = Options { overfill, ..options(&self.resources)? };
        let is_whole =
            |made: Settings| made.rate.is_some() || made.window.is_some() && self.to.is_none();
        let keys = if source.settings()?.is_some_and(is_whole) {
            // A list would lack a filter's keys, and the ages of a window's.
            ensure!(
                self.place.format == self.to,
                "{source}: a filter doesn't hold its keys, and each format hashes them its own \
                 way, so --to must be the same as --as; to change format, add the keys again"
            );
            ensure!(
                asked == Settings::default(),
                "{source}: a filter or a window is copied as it is; leave out --approx, \
                 --capacity and --window"
            );
            combine(Operation::Union, &[&*source], Some(&*target), &options)?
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
            self.to.is_some() || settings.contradiction(&target.settings()).is_none(),
            "{to}: is a set of another kind, or with other key rules; delete it first"
        );
        Ok(target.fill_from(move |visit| source.scan(visit))?)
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
