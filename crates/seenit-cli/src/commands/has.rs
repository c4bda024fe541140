//! `seenit has`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use seenit::KeyRules;
use seenit::foreign::Format;
use seenit_store::{Access, Options, Settings};

use crate::flags::ResourceFlags;
use crate::records::line_key;
use crate::sets::saved::{PlaceFlags, locate, open_output, options};
use crate::streams::output::ClosedPipe;

#[derive(clap::Args)]
pub struct Has {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// The keys. The parts of a compound key are joined by TAB
    #[arg(value_name = "KEY", required = true, allow_negative_numbers = true)]
    keys: Vec<OsString>,

    /// Insist that the set ignores case. Its own rules apply in any event
    #[arg(short, long)]
    ignore_case: bool,

    /// Insist that the set compares after Unicode NFKC
    #[arg(long)]
    normalize: bool,

    /// Insist that the set compares byte for byte
    #[arg(long)]
    raw: bool,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl Has {
    pub fn run(self) -> Result<ExitCode> {
        let rules = KeyRules { ignore_case: self.ignore_case, normalize: self.normalize };
        let settings = Settings { rules, raw: self.raw, ..Settings::default() };
        let mut set = locate(&self.set, &self.place)?
            .open(Access::Read, &Options { settings, ..options(&self.resources)? })?;
        let settings = set.settings();

        let (mut answers, mut has_all) = (String::new(), true);
        let (mut spellings, encoding) = (Vec::new(), self.place.format.and_then(Format::keys));
        for key in &self.keys {
            let mut whole = Vec::new();
            if settings.rules.is_plain() {
                whole.extend_from_slice(key.as_bytes());
            } else {
                let why =
                    || format!("the key {key:?} is not UTF-8, which the set's key rules need");
                settings.rules.append(key.as_bytes(), &mut whole).ok().with_context(why)?;
            }
            // A key from a line has lost its trailing white space. One from JSON, or a compound
            // key with an empty last part, has not.
            let trimmed = if settings.raw { whole.clone() } else { line_key(&whole).to_vec() };
            // Another tool's filter of numbers has no bytes for one with white space.
            let is_unfit =
                encoding.is_some_and(|keys| keys.encode(&whole, &mut Vec::new()).is_err());
            spellings.extend([trimmed.clone(), if is_unfit { trimmed } else { whole }]);
        }
        for absent in set.judge(&spellings)?.chunks(2) {
            let is_there = absent.contains(&false);
            has_all &= is_there;
            answers += match (is_there, settings.rate) {
                (false, _) => "no\n",
                (true, None) => "yes\n",
                (true, Some(_)) => "probably\n",
            };
        }
        match open_output(None, &self.set)?.write(answers.as_bytes()) {
            // The status is the answer, whether or not anyone reads the rest.
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ => Ok(ExitCode::from(u8::from(!has_all))),
        }
    }
}
