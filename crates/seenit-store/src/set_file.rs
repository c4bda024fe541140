//! A set that is a file.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::exact::ExactSet;
use crate::file::{Editor, Stored};
use crate::filter::{self, SavedFilter};
use crate::{Access, Error, Operation, Options, Place, Result, Set, Settings, algebra};

/// The path of a saved set, which need not exist yet.
#[derive(Clone, Debug)]
pub struct SetFile(PathBuf);

impl SetFile {
    /// The set at `path`. Nothing is opened yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Gives `take` each chunk of the library's [encoding](seenit::encoding) of a saved filter:
    /// that of a [`Bloom`](seenit::Bloom), or of a [`Window`](seenit::Window) of them. Returns the
    /// filter's number of keys.
    ///
    /// # Errors
    ///
    /// If the set is missing, damaged or exact, or `take` fails.
    pub fn dump_filter(
        &self,
        options: &Options,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let stored = Stored::open(&self.0)?;
        if stored.header.settings.rate.is_none() {
            return Err(Error::unsuited(&self.0, "the set is exact, and not a filter"));
        }
        filter::dump(&stored, options, take)
    }

    /// Makes the set the filter whose chunks `encoding` reads, all or nothing, and returns its
    /// number of keys. Of the options' settings only the key rules count.
    ///
    /// # Errors
    ///
    /// If the encoding is damaged or of another structure, or the file can't be written.
    pub fn load_filter(&self, encoding: &mut dyn Read, options: &Options) -> Result<u64> {
        filter::restore(&self.0, encoding, Editor::lock(&self.0, true, options)?, options)
    }

    /// The settings that the opened set will have.
    fn settle_on(
        &self,
        old: Option<&Stored>,
        access: Access,
        asked: &Settings,
    ) -> Result<Settings> {
        let made = old.map_or(*asked, |old| old.header.settings);
        made.for_access(access, asked).map_err(|why| Error::unsuited(&self.0, why))
    }
}

/// What either kind of set is opened from.
pub(crate) struct Opening {
    pub path: PathBuf,
    /// What it starts with, unless it starts empty.
    pub stored: Option<Stored>,
    /// Absent for a reader.
    pub editor: Option<Editor>,
    pub settings: Settings,
    pub access: Access,
    /// The keys that a rebuilt set must have half of.
    pub old_keys: u64,
}

impl Opening {
    fn for_reading(stored: Stored) -> Self {
        let (path, settings) = (stored.volume.path().into(), stored.header.settings);
        Self {
            path,
            stored: Some(stored),
            editor: None,
            settings,
            access: Access::Read,
            old_keys: 0,
        }
    }

    fn finish(self, options: &Options) -> Result<Box<dyn Set>> {
        Ok(match self.settings.rate {
            None => Box::new(ExactSet::open(self, options)?),
            Some(_) => Box::new(SavedFilter::open(self, options)?),
        })
    }
}

impl Place for SetFile {
    fn open(&self, access: Access, options: &Options) -> Result<Box<dyn Set>> {
        if access == Access::Read {
            let stored = Stored::open(&self.0)?;
            self.settle_on(Some(&stored), access, &options.settings)?;
            return Opening::for_reading(stored).finish(options);
        }
        let mut editor = Editor::lock(&self.0, access != Access::Remove, options)?;
        let (mut stored, mut old_keys) = (editor.stored().cloned(), 0);
        let settings = self.settle_on(stored.as_ref(), access, &options.settings)?;
        if let Access::Rebuild { force } = access
            && let Some(old) = stored.take()
            && !force
        {
            old_keys = Opening::for_reading(old).finish(options)?.info()?.keys;
        }
        if stored.is_none() {
            editor.start_afresh(settings, None)?;
        }
        let (path, editor) = (self.0.clone(), Some(editor));
        Opening { path, stored, editor, settings, access, old_keys }.finish(options)
    }

    fn settings(&self) -> Result<Option<Settings>> {
        match Stored::open(&self.0) {
            Err(Error::Missing { .. }) => Ok(None),
            stored => stored.map(|stored| Some(stored.header.settings)),
        }
    }

    fn combine(
        &self,
        operation: Operation,
        others: &[&dyn Place],
        target: Option<&dyn Place>,
        options: &Options,
    ) -> Result<u64> {
        fn path_of(place: &dyn Place) -> Result<&Path> {
            let why = "it can't be combined with a set in one of seenit's own files";
            place
                .path()
                .filter(|_| place.format().is_none())
                .ok_or_else(|| Error::unsuited(Path::new(&place.to_string()), why))
        }
        // The lock comes first, in case the target is also a source.
        let editor = target.map(|to| Editor::lock(path_of(to)?, true, options)).transpose()?;
        let paths = [Ok(&*self.0)].into_iter().chain(others.iter().map(|&other| path_of(other)));
        let sources = paths.map(|path| Stored::open(path?)).collect::<Result<Vec<_>>>()?;
        algebra::combine(operation, &sources, editor, options)
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

impl fmt::Display for SetFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
