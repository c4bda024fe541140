//! Sees to it that no record vanishes once its key is in a set on a server.

use std::sync::{Arc, OnceLock};

use indicatif::HumanCount;
use seenit::Memory;
use seenit_redis::{Answer, Journal, SetKey, Trust};
use seenit_store::{Options, Result, Set, Verdict};

use super::blame;

pub struct Claims {
    pub key: SetKey,
    pub options: Options,
    /// Present if the records of new keys are printed.
    pub journal: OnceLock<Arc<Journal>>,
}

impl Claims {
    pub fn new(key: SetKey, options: &Options) -> Self {
        Self { key, options: options.clone(), journal: OnceLock::new() }
    }

    pub fn named<T>(&self, outcome: seenit_redis::Result<T>) -> Result<T> {
        outcome.map_err(blame(self.key.address()))
    }

    fn notice(&self, message: std::fmt::Arguments) {
        (self.options.notice)(format!("{}: {message}", self.key.address()));
    }

    pub fn with_journal(
        &self,
        work: impl FnOnce(&Journal) -> seenit_redis::Result<()>,
    ) -> Result<()> {
        self.named(self.journal.get().map_or(Ok(()), |journal| work(journal)))
    }

    /// Opens the journal.
    pub fn hold(&self, set: &dyn Set, is_written_to_file: bool) -> Result<bool> {
        let trust = if is_written_to_file { Trust::Confirmed } else { Trust::Committed };
        let folder = self.named(Journal::usual_folder())?;
        let memory = Memory::capped(self.options.limits.staging_bytes);
        let journal = self.named(Journal::open(&folder, &self.key, trust, &memory))?;
        if journal.owed() > 0 && set.info()?.keys == 0 {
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

    /// Turns the server's answers into verdicts.
    pub fn judge(&self, answers: Vec<Answer>, verdicts: &mut [Verdict]) {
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
    }
}
