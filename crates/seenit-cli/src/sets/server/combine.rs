//! Combines and copies sets of which any is on a server.
//!
//! The work is done here, in temporary files. `SUNIONSTORE` and its kin would hold the server up
//! for seconds, and can't reach across slots or servers.

use std::any::Any;
use std::io::{self, Read};

use seenit_redis::{Rebuild, Spec};
use seenit_store::{
    Access, Error, Operation, Options, Pace, Place, Result, Set, SetFile, Settings,
};
use tempfile::TempDir;

use super::refill::Refill;
use super::{ServerPlace, as_server, blame, window};

/// As [`Place::combine`] on the first source, wherever the sets are.
pub fn combine(
    operation: Operation,
    sources: &[&dyn Place],
    target: Option<&dyn Place>,
    options: &Options,
) -> Result<u64> {
    if !sources.iter().chain(&target).any(|&place| as_server(place).is_some()) {
        return sources[0].combine(operation, &sources[1..], target, options);
    }
    let missing = |source: &dyn Place| Error::Missing { path: source.to_string().into() };
    let kinds = sources.iter().map(|&source| source.settings()?.ok_or_else(|| missing(source)));
    let kinds = kinds.collect::<Result<Vec<_>>>()?;
    let job = Job { operation, sources, kinds: &kinds, bench: Workbench::new(options)? };
    let done = match (kinds[0], target) {
        (Settings { rate: Some(_), .. }, _) => job.unite_filters(target),
        (kind @ Settings { window: Some(_), .. }, Some(target)) if sources.len() == 1 => {
            window::copy(sources[0], kind, target, &job.bench.options)
        }
        _ => job.combine_keys(target),
    };
    done.map_err(|error| job.with_true_names(error))
}

fn as_file(place: &dyn Place) -> Option<&SetFile> {
    (place as &dyn Any).downcast_ref()
}

/// A folder for temporary sets.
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

    fn file(&self, name: &str) -> SetFile {
        SetFile::new(self.folder.path().join(name))
    }

    fn options_for(&self, settings: Settings) -> Options {
        Options { settings, ..self.options.clone() }
    }

    pub fn copy_keys(&self, source: &dyn Set, name: &str, raw: bool) -> Result<SetFile> {
        let (file, options) =
            (self.file(name), self.options_for(Settings { raw, ..Settings::default() }));
        file.open(Access::Add, &options)?.fill_from(|visit| source.scan(visit))?;
        Ok(file)
    }
}

struct Job<'a> {
    operation: Operation,
    sources: &'a [&'a dyn Place],
    kinds: &'a [Settings],
    bench: Workbench,
}

impl Job<'_> {
    /// A server's keys go with those of a file, whether or not that is `--raw`.
    fn is_raw(&self) -> bool {
        self.kinds.iter().any(|kind| kind.raw)
    }

    fn copy_name(number: usize) -> String {
        format!("{number}.seen")
    }

    /// One of the sources as a file: all of an exact set, or one part of a filter.
    fn fetch(&self, number: usize, part: usize, into: Option<&SetFile>) -> Result<SetFile> {
        let (source, name) = (self.sources[number], Self::copy_name(number));
        match (as_file(source), as_server(source)) {
            (Some(file), _) => Ok(file.clone()),
            (_, Some(server)) if self.kinds[number].rate.is_some() => {
                let set = server.key()?.open().map_err(blame(server))?;
                let pieces = set.dump(part).map_err(blame(server))?;
                let mut reader = Pieces { pieces, piece: io::Cursor::default(), failure: None };
                let file = into.cloned().unwrap_or_else(|| self.bench.file(&name));
                let rules = Settings { raw: self.is_raw(), ..Settings::default() };
                let loaded = file.load_filter(&mut reader, &self.bench.options_for(rules));
                reader.failure.map(blame(server)).map_or(loaded, Err).map(|_| file)
            }
            _ => {
                let set = source.open(Access::Read, &self.bench.options)?;
                self.bench.copy_keys(&*set, &name, self.is_raw())
            }
        }
    }

    fn combine_files(&self, part: usize, target: Option<&dyn Place>) -> Result<u64> {
        let files = (0..self.sources.len()).map(|number| self.fetch(number, part, None));
        let files = files.collect::<Result<Vec<_>>>()?;
        let others: Vec<&dyn Place> = files[1..].iter().map(|file| file as _).collect();
        files[0].combine(self.operation, &others, target, &self.bench.options)
    }

    fn combine_keys(&self, target: Option<&dyn Place>) -> Result<u64> {
        let Some(target) = target.filter(|&target| as_file(target).is_none()) else {
            return self.combine_files(0, target);
        };
        // The rebuild starts first, in case the target is also a source that others add to.
        let settings = Settings { rules: self.kinds[0].rules, ..Settings::default() };
        let set = match as_server(target) {
            Some(server) => Box::new(Refill::start(server, settings, true)?),
            None => {
                target.open(Access::Rebuild { force: true }, &self.bench.options_for(settings))?
            }
        };
        let result = self.bench.file("result");
        self.combine_files(0, Some(&result))?;
        set.fill_from(|visit| result.open(Access::Read, &self.bench.options)?.scan(visit))
    }

    /// Each part is a filter of its own, so filters go together only part by part.
    fn unite_filters(&self, target: Option<&dyn Place>) -> Result<u64> {
        let parts_of = |place| -> Result<usize> {
            let layout = as_server(place).map(ServerPlace::layout).transpose()?.flatten();
            Ok(layout.map_or(1, |layout| layout.parts))
        };
        let parts = parts_of(self.sources[0])?;
        let misfit = |place: &dyn Place| {
            blame(&place)(format!(
                "a filter's keys can't be dealt anew, and {} has {parts} part(s); use as many, or \
                 rebuild it from the true keys",
                self.sources[0]
            ))
        };
        for &source in self.sources {
            (parts_of(source)? == parts).then_some(()).ok_or_else(|| misfit(source))?;
        }
        match target.map(|target| (target, as_server(target))) {
            None => (0..parts).map(|part| self.combine_files(part, None)).sum(),
            Some((_, Some(server))) if server.parts.is_none_or(|asked| asked == parts) => {
                let spec = Spec { parts: Some(parts), ..server.spec(&self.kinds[0])? };
                let mut rebuild = server.key()?.restore(&spec).map_err(blame(server))?;
                let sent = (0..parts).map(|part| self.send_filter(part, server, &mut rebuild));
                let keys = sent.sum::<Result<u64>>()?;
                rebuild.finish().map_err(blame(server)).map(|()| keys)
            }
            Some((target, None)) if parts == 1 => {
                match (as_file(target), as_server(self.sources[0])) {
                    (Some(file), Some(source)) if self.sources.len() == 1 => {
                        self.fetch(0, 0, Some(file))?;
                        Ok(source.open(Access::Read, &self.bench.options)?.info()?.keys)
                    }
                    _ => self.combine_files(0, Some(target)),
                }
            }
            Some((target, _)) => Err(misfit(target)),
        }
    }

    fn send_filter(&self, part: usize, server: &ServerPlace, rebuild: &mut Rebuild) -> Result<u64> {
        let mut result = self.bench.file("result");
        if self.sources.len() == 1 {
            result = self.fetch(0, part, None)?;
        } else {
            self.combine_files(part, Some(&result))?;
        }
        let mut send = |chunk: &[u8]| rebuild.load(part, chunk).map_err(blame(server));
        result.dump_filter(&self.bench.options, &mut send)
    }

    /// An objection to a temporary copy is one to its source.
    fn with_true_names(&self, error: Error) -> Error {
        let Error::Unsuited { path, why } = error else { return error };
        let rename = |text: String| {
            self.sources.iter().enumerate().fold(text, |text, (number, source)| {
                text.replace(
                    &self.bench.file(&Self::copy_name(number)).to_string(),
                    &source.to_string(),
                )
            })
        };
        Error::Unsuited { path: rename(path.display().to_string()).into(), why: rename(why) }
    }
}

/// The pieces of a dump as one stream.
pub struct Pieces<I> {
    pub pieces: I,
    pub piece: io::Cursor<Vec<u8>>,
    /// Why the stream ended early.
    pub failure: Option<seenit_redis::Error>,
}

impl<I: Iterator<Item = seenit_redis::Result<Vec<u8>>>> Read for Pieces<I> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            // A piece can be 15 MiB, so the old one goes before the next comes.
            self.piece = io::Cursor::default();
            match self.pieces.next() {
                Some(Ok(piece)) => self.piece = io::Cursor::new(piece),
                Some(Err(error)) => self.failure = Some(error),
                None => {}
            }
        }
        self.piece.read(bytes)
    }
}
