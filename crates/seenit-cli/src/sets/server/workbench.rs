//! A folder for temporary sets.

use seenit_store::{Access, Error, Options, Pace, Place, Result, Set, SetFile, Settings};
use tempfile::TempDir;

pub struct Workbench {
    folder: TempDir,
    pub options: Options,
}

impl Workbench {
    pub fn new(options: &Options) -> Result<Self> {
        let dir = options.limits.scratch.dir();
        let folder = tempfile::Builder::new().prefix("seenit-").tempdir_in(dir);
        let folder = folder.map_err(|cause| Error::Scratch { dir: dir.into(), cause })?;
        let mut options =
            Options { settings: Settings::default(), pace: Pace::Finite, ..options.clone() };
        // One set is read while another is written.
        options.limits.staging_bytes /= 2;
        options.limits.settling_bytes /= 2;
        Ok(Self { folder, options })
    }

    pub fn file(&self, name: &str) -> SetFile {
        SetFile::new(self.folder.path().join(name))
    }

    pub fn options_for(&self, settings: Settings) -> Options {
        Options { settings, ..self.options.clone() }
    }

    pub fn copy_keys(&self, source: &dyn Set, name: &str, raw: bool) -> Result<SetFile> {
        let (file, options) =
            (self.file(name), self.options_for(Settings { raw, ..Settings::default() }));
        file.open(Access::Add, &options)?.fill_from(|visit| source.scan(visit))?;
        Ok(file)
    }
}
