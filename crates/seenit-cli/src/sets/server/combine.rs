//! Combines and copies sets of which any is on a server.
//!
//! The work is done here. `SUNIONSTORE` and its kin would hold the server up for seconds, and can't
//! reach across slots or servers.

use std::any::Any;
use std::ops::ControlFlow;

use seenit_redis::{Answer, Rebuild, Spec};
use seenit_store::{Access, Error, Operation, Options, Place, Result, SetFile, Settings};

use super::pieces::Pieces;
use super::refill::Refill;
use super::sift::Sieve;
use super::workbench::Workbench;
use super::{ServerPlace, as_server, blame, window};

/// Reading a key from a server into a temporary set costs as much as asking about so many.
const ASKS_A_READ: u64 = 4;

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
                let mut reader = Pieces::new(set.dump(part).map_err(blame(server))?);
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
        self.combine_some(&Vec::from_iter(0..self.sources.len()), part, target)
    }

    fn combine_some(
        &self,
        numbers: &[usize],
        part: usize,
        target: Option<&dyn Place>,
    ) -> Result<u64> {
        let files = numbers.iter().map(|&number| self.fetch(number, part, None));
        let files = files.collect::<Result<Vec<_>>>()?;
        let others: Vec<&dyn Place> = files[1..].iter().map(|file| file as _).collect();
        files[0].combine(self.operation, &others, target, &self.bench.options)
    }

    /// The numbers of the sources that are read, and the others. Those are only asked about keys.
    fn divide(&self) -> Result<(Vec<usize>, Vec<&ServerPlace>)> {
        let numbers = 0..self.sources.len();
        // Kinds that don't go together are for the store to refuse.
        let is_plain = |kind: &Settings| kind.rate.is_none() && kind.rules.is_plain();
        if self.operation == Operation::Union || !self.kinds.iter().all(is_plain) {
            return Ok((numbers.collect(), Vec::new()));
        }
        let size =
            |source: &&dyn Place| Ok(source.open(Access::Read, &self.bench.options)?.info()?.keys);
        let sizes = self.sources.iter().map(size).collect::<Result<Vec<_>>>()?;
        let server = |number: usize| as_server(self.sources[number]);
        let reading = |number: usize| sizes[number] * server(number).map_or(1, |_| ASKS_A_READ);
        // The result has no more keys than this one.
        let cheapest = numbers.clone().min_by_key(|&number| reading(number));
        let lead = cheapest.filter(|_| self.operation == Operation::Intersect).unwrap_or(0);
        let asked =
            |number| server(number).filter(|_| number != lead && reading(number) >= sizes[lead]);
        let read = numbers.clone().filter(|&number| asked(number).is_none());
        Ok((read.collect(), numbers.filter_map(asked).collect()))
    }

    fn combine_keys(&self, target: Option<&dyn Place>) -> Result<u64> {
        let ((read, asked), file) = (self.divide()?, target.and_then(as_file));
        let (rules, raw) = (self.kinds[0].rules, file.is_some() && self.is_raw());
        let settings = Settings { rules, raw, ..Settings::default() };
        // A merge replaces a file's settings, where a rebuild would keep them.
        let is_alike =
            |file: &SetFile| file.settings().is_ok_and(|old| old.is_none_or(|old| old == settings));
        let is_merge = match file {
            Some(file) => asked.is_empty() || !is_alike(file),
            None => asked.is_empty() && target.is_none(),
        };
        if is_merge {
            return self.combine_files(0, target);
        }
        // The rebuild starts first, in case the target is also a source that others add to.
        let rebuild = |target: &dyn Place| match as_server(target) {
            Some(server) => Ok(Box::new(Refill::start(server, settings, true)?) as _),
            None => target.open(Access::Rebuild { force: true }, &self.bench.options_for(settings)),
        };
        let target = target.map(rebuild).transpose()?;
        let candidates = match read[..] {
            [only] => self.sources[only].open(Access::Read, &self.bench.options)?,
            _ => {
                let result = self.bench.file("result");
                self.combine_some(&read, 0, Some(&result))?;
                result.open(Access::Read, &self.bench.options)?
            }
        };
        let wanted =
            if self.operation == Operation::Diff { Answer::Absent } else { Answer::Present };
        let sieve = Sieve::new(&asked, wanted, &self.bench.options)?;
        if let Some(target) = target {
            return target.fill_from(move |visit| sieve.sift(&*candidates, visit));
        }
        let mut keys = 0;
        sieve.sift(&*candidates, &mut |_| {
            keys += 1;
            ControlFlow::Continue(())
        })?;
        Ok(keys)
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
