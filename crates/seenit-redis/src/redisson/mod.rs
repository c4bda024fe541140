//! Redisson's `RBloomFilter`: a string of bits, and a hash with its size.

mod config;
mod scripts;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use config::{RedissonConfig, config_name};
use redis::{Cmd, cmd};
use scripts::{APPLY, CREATE, MERGE};
use seenit::foreign::{BitOrder, ClassicBloom, KeyEncoding, Scheme, Shape};
use seenit::{KeyBatch, Memory};

use crate::set::Doubts;
use crate::{Action, Answer, Error, Request, Result, SetKey};

/// Lua passes a command under 8,000 arguments, and a bit takes four.
const MOST_BITS_A_CALL: u64 = 1900;
/// Bits are set evenly, so so many bytes tell how full the filter is, to about 0.1%.
const SAMPLE_BYTES: u64 = 32 << 10;
/// The string is moved and counted in pieces of this size, so that other clients get their turns.
const PIECE_BYTES: usize = 1 << 20;
/// An upload that is cut off vanishes after this long.
const UPLOAD_SECONDS: u32 = 600;
const LOST: Error = Error::Abandoned("the upload was evicted, or its reply was lost");

/// A Redisson `RBloomFilter` on a server, which Java services may be using at the same time.
///
/// Keys are tested and set by a script that first checks the config, as Redisson's own does. So of
/// any callers that add a key, here or in Java, one is told that it was absent.
pub struct RedissonFilter {
    key: SetKey,
    encoding: KeyEncoding,
    config: RedissonConfig,
    may_overfill: bool,
    /// The string is missing until the first add.
    has_had_bits: AtomicBool,
}

impl RedissonFilter {
    /// The filter of this name, if there is one.
    ///
    /// # Errors
    ///
    /// If the server fails, or the config is not Redisson's.
    pub fn open(key: &SetKey, encoding: KeyEncoding) -> Result<Option<Self>> {
        let name = config_name(key);
        let wanted = ("size", "hashIterations", "expectedInsertions", "falseProbability");
        let fields: Vec<Option<String>> =
            key.with_server(|server| server.ask(&name, cmd("HMGET").arg(&name).arg(wanted)))?;
        if fields.iter().all(Option::is_none) {
            return Ok(None);
        }
        let field = |at: usize| fields.get(at)?.as_deref();
        let parse = || {
            let shape =
                Shape::new(Scheme::Redisson, field(0)?.parse().ok()?, field(1)?.parse().ok()?);
            let (capacity, rate) = (field(2)?.parse().ok()?, field(3)?.parse().ok()?);
            Some(RedissonConfig { shape: shape.ok()?, capacity, rate })
        };
        let foreign = || Error::Unsuited(format!("{name} is not the config of a Redisson filter"));
        Ok(Some(Self::new(key, encoding, parse().ok_or_else(foreign)?)))
    }

    /// Makes the filter unless it exists, as `tryInit` does, and opens it as it then is.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open), and if the name holds something else.
    pub fn create(key: &SetKey, encoding: KeyEncoding, config: RedissonConfig) -> Result<Self> {
        let planned = Self::new(key, encoding, config);
        planned
            .ask::<()>(planned.script(CREATE, None).arg((config.capacity, config.rate_text())))?;
        Self::open(key, encoding)?.ok_or(Error::Missing)
    }

    /// Adds the keys of a local filter of the config's shape, in one step. A missing filter is made.
    ///
    /// # Errors
    ///
    /// If the server fails, or the filter there has another shape.
    pub fn merge(key: &SetKey, config: RedissonConfig, local: &ClassicBloom) -> Result<()> {
        if local.shape() != config.shape {
            return Err(Error::unsuited("the filters differ in size"));
        }
        let planned = Self::new(key, KeyEncoding::Raw, config);
        let upload = format!("{}:upload:{:x}", config_name(key), RandomState::new().hash_one(()));
        let bytes = local.as_bytes();
        let bytes = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        // Were the upload evicted half-way, it would start again with a gap.
        let send = |(number, piece): (usize, &[u8])| {
            let (offset, mut piece) = (number * PIECE_BYTES, piece.to_vec());
            BitOrder::HighFirst.rearrange(&mut piece);
            let steps = [
                cmd("STRLEN").arg(&upload).take(),
                cmd("SETRANGE").arg((&upload, offset, &piece)).take(),
                cmd("EXPIRE").arg((&upload, UPLOAD_SECONDS)).take(),
            ];
            let request = Request::transaction(&upload, &steps);
            let replies: Vec<(usize, (), ())> =
                key.with_server(|server| server.ask_all([request]))?;
            if replies[0].0 < offset { Err(LOST) } else { Ok(()) }
        };
        let rest = (config.capacity, config.rate_text(), bytes.len());
        let merged = (bytes.chunks(PIECE_BYTES).enumerate().try_for_each(send))
            .and_then(|()| planned.ask(planned.script(MERGE, Some(&upload)).arg(rest)));
        if merged.as_ref().is_err_and(|error| !matches!(error, Error::Unavailable { .. })) {
            let _ = planned.ask::<()>(cmd("DEL").arg(&upload));
        }
        merged
    }

    fn new(key: &SetKey, encoding: KeyEncoding, config: RedissonConfig) -> Self {
        Self { key: key.clone(), encoding, config, may_overfill: false, has_had_bits: false.into() }
    }

    /// Lets it take keys with over 60% of its bits set, as Redisson does.
    pub fn allow_overfill(&mut self) {
        self.may_overfill = true;
    }

    /// What it was made with.
    pub fn config(&self) -> RedissonConfig {
        self.config
    }

    fn name(&self) -> &str {
        self.key.address().name()
    }

    fn script(&self, text: &str, upload: Option<&str>) -> Cmd {
        let (shape, keys) = (self.config.shape, 2 + usize::from(upload.is_some()));
        let mut script = cmd("EVAL");
        script.arg((text, keys, self.name(), config_name(&self.key), upload));
        script.arg((shape.bits(), shape.hashes())).take()
    }

    fn ask<T: redis::FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let reply = self.key.with_server(|server| server.ask(self.name(), command));
        reply.map_err(|error| self.explained(error))
    }

    fn sample_bits(&self) -> u64 {
        self.config.shape.bits().min(8 * SAMPLE_BYTES)
    }

    fn explained(&self, error: Error) -> Error {
        let Error::Refused { code, detail } = &error else { return error };
        match code.as_str() {
            "CHANGED" => Error::unsuited("the filter has been deleted, or made with another size"),
            "GONE" => Error::Incomplete { key: self.name().into() },
            "TAKEN" => Error::Unsuited(format!(
                "the key exists without {}, so it is no Redisson filter, and was left untouched",
                config_name(&self.key)
            )),
            "LOST" => LOST,
            "OVERFULL" => {
                let sampled: u64 = detail.parse().unwrap_or(0);
                Error::Overfull { ones: sampled * self.config.shape.bits() / self.sample_bits() }
            }
            _ => error,
        }
    }

    /// Tests or adds each key in order, as [`RedisSet::apply`](crate::RedisSet::apply) does.
    ///
    /// # Errors
    ///
    /// As there; and [`Error::Overfull`] or [`Error::UnfitKey`].
    ///
    /// # Panics
    ///
    /// If there is not one answer for each key.
    pub fn apply(&self, action: Action, keys: &KeyBatch, answers: &mut [Answer]) -> Result<()> {
        assert_eq!(keys.len(), answers.len(), "each key needs room for its answer");
        let (adds, shape) = (action == Action::Add, self.config.shape);
        answers.fill(if adds { Answer::Present } else { Answer::Absent });
        if action == Action::Remove {
            return Err(Error::unsuited("a Bloom filter can't forget a key"));
        }
        let mut bytes = Vec::new();
        let digests = keys.iter().enumerate().map(|(row, key)| {
            self.encoding
                .encode(key, &mut bytes)
                .map_err(|cause| Error::UnfitKey { row, cause })?;
            Ok(Scheme::Redisson.digest(&bytes))
        });
        let digests = digests.collect::<Result<Vec<_>>>()?;

        // No call may set more than 1% of the bits, since fullness is checked between calls.
        let step =
            (MOST_BITS_A_CALL.min(shape.bits() / 100) / u64::from(shape.hashes())).max(1) as usize;
        let most_ones = if self.may_overfill {
            8 * SAMPLE_BYTES
        } else {
            shape.most_ones() * self.sample_bits() / shape.bits()
        };
        let mut fault = None;
        let mut has_doubts = false;
        // A few calls are in flight at a time, which bounds the memory here and on the server.
        for (digests, answers) in digests.chunks(32 * step).zip(answers.chunks_mut(32 * step)) {
            let opening = (adds, self.has_had_bits.load(Relaxed), SAMPLE_BYTES - 1, most_ones);
            let requests = digests.chunks(step).map(|digests| {
                let mut script = self.script(APPLY, None);
                script.arg(opening);
                digests
                    .iter()
                    .flat_map(|&key| shape.indexes(key))
                    .for_each(|index| _ = script.arg(index));
                Request::new(self.name(), &script)
            });
            let outcomes = self.key.with_server(|server| server.run(&Vec::from_iter(requests)));
            for (outcome, answers) in outcomes.into_iter().zip(answers.chunks_mut(step)) {
                let is_in_doubt = adds && outcome.is_in_doubt;
                let read =
                    outcome.read::<Vec<u8>>().and_then(|digits| self.take(&digits, adds, answers));
                if is_in_doubt || adds && read == Err(Error::StrangeReply) {
                    has_doubts = true;
                    let echoes = answers.iter_mut().filter(|answer| **answer == Answer::Present);
                    echoes.for_each(|answer| *answer = Answer::Unsure);
                }
                fault = fault.or(read.err());
            }
            if fault.is_some() {
                break;
            }
        }
        if has_doubts {
            let mut doubts = Doubts::new(Answer::Present);
            for (key, answer) in keys.iter().zip(answers) {
                let is_in_doubt = *answer == Answer::Unsure;
                if is_in_doubt {
                    *answer = Answer::Present;
                }
                doubts.review(key, answer, is_in_doubt);
            }
        }
        fault.map_or(Ok(()), |error| Err(self.explained(error)))
    }

    fn take(&self, digits: &[u8], adds: bool, answers: &mut [Answer]) -> Result<()> {
        if digits.len() != answers.len() {
            return Err(Error::StrangeReply);
        }
        self.has_had_bits.fetch_or(adds || digits.contains(&b'1'), Relaxed);
        for (answer, &digit) in answers.iter_mut().zip(digits) {
            *answer = if digit == b'1' { Answer::Present } else { Answer::Absent };
        }
        Ok(())
    }

    /// Runs a command on each piece of the string, and checks that the filter lasts meanwhile.
    fn for_each_piece<T: redis::FromRedisValue>(
        &self,
        command: &str,
        mut visit: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<u64> {
        let (shape, mut longest) = (self.config.shape, 0);
        for start in (0..shape.bits().div_ceil(8) as usize).step_by(PIECE_BYTES) {
            let steps = [
                cmd("HMGET").arg((config_name(&self.key), "size", "hashIterations")).take(),
                cmd("STRLEN").arg(self.name()).take(),
                cmd(command).arg((self.name(), start, start + PIECE_BYTES - 1)).take(),
            ];
            let request = Request::transaction(self.name(), &steps);
            let outcome = self.key.with_server(|server| server.run(&[request])).remove(0);
            let ((bits, hashes), len, piece): ((Option<u64>, Option<u32>), u64, T) =
                outcome.read()?;
            if (bits, hashes) != (Some(shape.bits()), Some(shape.hashes())) || len < longest {
                return Err(Error::unsuited(
                    "the filter was deleted or replaced while it was read",
                ));
            }
            longest = len;
            visit(start, piece)?;
        }
        Ok(longest)
    }

    /// How many bits are set, and the length of the string in bytes.
    ///
    /// # Errors
    ///
    /// If the server fails, or the filter is deleted meanwhile.
    pub fn count(&self) -> Result<(u64, u64)> {
        let mut ones = 0;
        let add = |_, more: u64| {
            ones += more;
            Ok(())
        };
        self.for_each_piece("BITCOUNT", add).map(|len| (ones, len))
    }

    /// A local copy, with at least the keys that were added before the call. `None` if it doesn't fit.
    ///
    /// # Errors
    ///
    /// As for [`count`](Self::count).
    pub fn download(&self, memory: &Memory) -> Result<Option<ClassicBloom>> {
        let Ok(mut local) = ClassicBloom::with_shape(self.config.shape, self.encoding, memory)
        else {
            return Ok(None);
        };
        self.for_each_piece("GETRANGE", |start, mut piece: Vec<u8>| {
            BitOrder::HighFirst.rearrange(&mut piece);
            Ok(local.write_bytes(start, &piece)?)
        })?;
        Ok(Some(local))
    }
}
