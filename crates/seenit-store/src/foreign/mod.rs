//! Sets in other tools' files.
//!
//! None of these formats can be appended to, so a commit puts a whole new file in place.

mod bits;
mod filter;
mod identify;
mod int_file;
mod int_writer;
mod loaded;
mod open_set;
mod pages;
mod replacer;
mod roaring;
mod roaring_writer;
#[doc(hidden)]
pub mod rules;
mod source;

use std::fmt;
use std::path::{Path, PathBuf};

use filter::{FilterReader, FilterWriter};
use int_file::IntFile;
use int_writer::IntWriter;
use loaded::Room;
use open_set::{Reading, Writing};
use replacer::Replacer;
use seenit::foreign::Format;
use source::Source;

use crate::{Access, Error, Limits, Operation, Options, Place, Result, Set, Settings};

/// The path of a set in another tool's format, which need not exist yet.
///
/// ```
/// use seenit_store::{Access, Commit, ForeignFile, Options, Place};
///
/// # let folder = tempfile::tempdir()?;
/// let file = ForeignFile::new(folder.path().join("ids.bin"), "roaring".parse()?);
/// let mut writer = file.open(Access::Add, &Options::default())?;
/// assert_eq!(writer.judge(&[7, 8, 7])?, [true, true, false]);
/// writer.commit(Commit::Last)?;
/// assert!(file.open(Access::Read, &Options::default())?.contains(8)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ForeignFile {
    path: PathBuf,
    format: Format,
}

impl ForeignFile {
    /// The set at `path`. Nothing is opened yet.
    pub fn new(path: impl Into<PathBuf>, format: Format) -> Self {
        Self { path: path.into(), format }
    }

    fn is_filter(&self) -> bool {
        self.format.keys().is_some()
    }

    fn unsuited(&self, why: impl ToString) -> Error {
        Error::unsuited(&self.path, why)
    }

    fn check(&self, access: Access, asked: &Settings) -> Result<()> {
        if let Format::Redisson(_) = self.format {
            return Err(self.unsuited(
                "a Redisson filter is two keys in a server, not a file; give its address, as in \
                 redis://localhost:6379#name",
            ));
        }
        rules::check_request(self.format, access, asked).map_err(|why| self.unsuited(why))
    }

    /// The same place, if `other` is a file that this one can be combined with.
    fn alike(&self, other: &dyn Place) -> Result<Self> {
        let format = other.format().filter(|format| format.keys() == self.format.keys());
        match other.path().zip(format) {
            Some((path, format)) if format == self.format || !self.is_filter() => {
                Ok(Self::new(path, format))
            }
            _ => Err(Error::unsuited(
                Path::new(&other.to_string()),
                format!("it is not a {} file, as {self} is", self.format),
            )),
        }
    }
}

impl Place for ForeignFile {
    fn open(&self, access: Access, options: &Options) -> Result<Box<dyn Set>> {
        self.check(access, &options.settings)?;
        if access == Access::Read {
            let source = Source::open(&self.path)?;
            return Ok(match self.is_filter() {
                true => Reading::boxed(FilterReader::open(source, self.format, options)?, options),
                false => {
                    let Limits { staging_bytes: bytes, scratch, .. } = options.limits.clone();
                    let file = IntFile::open(source, self.format, Some(Room { bytes, scratch }))?;
                    Reading::boxed(file, options)
                }
            });
        }
        let replacer = Replacer::lock(self, access != Access::Remove, options)?;
        match self.is_filter() {
            true => Writing::boxed(
                FilterWriter::open(&replacer, access, options)?,
                replacer,
                access,
                options,
            ),
            false => Writing::boxed(
                IntWriter::open(&replacer, access, options)?,
                replacer,
                access,
                options,
            ),
        }
    }

    fn settings(&self) -> Result<Option<Settings>> {
        // No format records a rate, and only opening the file gives a better bound.
        let settings = Settings { rate: self.is_filter().then_some(1.0), ..Settings::default() };
        Ok(self.path.exists().then_some(settings))
    }

    fn combine(
        &self,
        operation: Operation,
        others: &[&dyn Place],
        target: Option<&dyn Place>,
        options: &Options,
    ) -> Result<u64> {
        self.check(Access::Read, &Settings::default())?;
        rules::check_operation(self.format, operation).map_err(|why| self.unsuited(why))?;
        let others = others.iter().map(|&other| self.alike(other));
        let sources = [Ok(self.clone())].into_iter().chain(others).collect::<Result<Vec<_>>>()?;
        // The lock comes first, in case the target is also a source.
        let target =
            target.map(|to| Replacer::lock(&self.alike(to)?, true, options)).transpose()?;
        match self.is_filter() {
            true => filter::unite(&sources, target, options),
            false => int_file::combine(operation, &sources, target, options),
        }
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn format(&self) -> Option<Format> {
        Some(self.format)
    }
}

impl fmt::Display for ForeignFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
