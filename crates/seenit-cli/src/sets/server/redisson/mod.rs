//! A live Redisson filter behind the interface that the commands use.

mod draft;
mod live;

use std::any::Any;
use std::fmt;
use std::path::Path;

use draft::Draft;
use live::Live;
use seenit::foreign::{ClassicBloom, Format, KeyEncoding, Scheme};
use seenit::{Key, Memory};
use seenit_redis::{Error, RedissonConfig, RedissonFilter, SetKey};
use seenit_store::foreign::rules;
use seenit_store::{Access, Operation, Options, Place, Result, Set, Settings};

use super::claims::Claims;
use super::{ServerPlace, blame};

const NO_ROOM: &str = "the filter does not fit in memory; raise --memory";
const IN_USE: &str = "a Redisson filter is never replaced, since Java services remember its size \
                      and may be adding to it; add to it, or build one under another name";

pub struct RedissonPlace {
    server: ServerPlace,
    encoding: KeyEncoding,
}

fn settings_of(config: RedissonConfig, raw: bool) -> Settings {
    Settings {
        rate: Some(config.rate()),
        capacity: Some(config.capacity()),
        raw,
        ..Settings::default()
    }
}

fn unfit_key(encoding: KeyEncoding, key: Key, cause: &seenit::Error) -> Error {
    Error::Unsuited(rules::unfit_key(Format::Redisson(encoding), key, cause))
}

impl RedissonPlace {
    pub fn new(server: ServerPlace, encoding: KeyEncoding) -> Self {
        Self { server, encoding }
    }

    fn find(&self) -> Result<Option<RedissonFilter>> {
        RedissonFilter::open(self.server.key()?, self.encoding).map_err(blame(self))
    }

    fn existing(&self) -> Result<RedissonFilter> {
        self.find()?
            .ok_or_else(|| blame(self)("there is no Redisson filter of this name; add makes one"))
    }

    /// The config of a new filter.
    fn plan(&self, asked: &Settings) -> Result<RedissonConfig> {
        rules::settle_shape(Scheme::Redisson, None, Access::Add, asked).map_err(blame(self))?;
        let (capacity, rate) = asked.capacity.zip(asked.rate).unwrap_or_default();
        RedissonConfig::new(capacity, rate).map_err(blame(self))
    }

    fn alike<'a>(&self, other: &'a dyn Place) -> Result<&'a Self> {
        let why = "a Redisson filter goes only with others on servers";
        (other as &dyn Any).downcast_ref().ok_or_else(|| blame(&other)(why))
    }
}

impl Place for RedissonPlace {
    fn open(&self, access: Access, options: &Options) -> Result<Box<dyn Set>> {
        let (asked, encoding) = (&options.settings, self.encoding);
        rules::check_request(Format::Redisson(encoding), access, asked).map_err(blame(self))?;
        let (key, memory) = (self.server.key()?, Memory::capped(options.limits.staging_bytes));
        let mut filter = match access {
            Access::Read | Access::Remove => self.existing()?,
            Access::Add => match self.find()? {
                Some(filter) => filter,
                None => {
                    RedissonFilter::create(key, encoding, self.plan(asked)?).map_err(blame(self))?
                }
            },
            Access::Rebuild { .. } if self.find()?.is_some() => return Err(blame(self)(IN_USE)),
            Access::Rebuild { .. } => {
                let config = self.plan(asked)?;
                let local = ClassicBloom::with_shape(config.shape(), encoding, &memory);
                let local = local.map_err(|_| blame(self)(NO_ROOM))?.into();
                let (key, options) = (key.clone(), options.clone());
                return Ok(Box::new(Draft { key, encoding, config, access, options, local }));
            }
        };
        let config = filter.config();
        rules::settle_shape(Scheme::Redisson, Some(config.shape()), access, asked)
            .map_err(blame(self))?;
        if options.overfill {
            filter.allow_overfill();
        }
        Ok(Box::new(Live::new(filter, encoding, access, Claims::new(key.clone(), options))))
    }

    fn settings(&self) -> Result<Option<Settings>> {
        Ok(self.find()?.map(|filter| settings_of(filter.config(), false)))
    }

    fn combine(
        &self,
        operation: Operation,
        others: &[&dyn Place],
        target: Option<&dyn Place>,
        options: &Options,
    ) -> Result<u64> {
        rules::check_operation(Format::Redisson(self.encoding), operation).map_err(blame(self))?;
        let others = others.iter().map(|&other| self.alike(other)).collect::<Result<Vec<_>>>()?;
        let target = target.map(|target| self.alike(target)).transpose()?;
        if let Some(target) = target
            && [self].iter().chain(&others).all(|source| source.to_string() != target.to_string())
            && target.find()?.is_some()
        {
            return Err(blame(target)(format!(
                "{IN_USE}, or name it among the sets to merge into it"
            )));
        }
        let memory = Memory::capped(options.limits.staging_bytes);
        let download = |place: &Self| -> Result<_> {
            let filter = place.existing()?;
            let local = filter.download(&memory).map_err(blame(place))?;
            Ok((local.ok_or_else(|| blame(place)(NO_ROOM))?, filter.config()))
        };
        let (mut union, config) = download(self)?;
        for &other in &others {
            union.union_with(&download(other)?.0).map_err(blame(other))?;
        }
        if let Some(target) = target {
            publish(target.server.key()?, config, &union, options.overfill || others.is_empty())?;
        }
        Ok(rules::info_of(config.shape(), union.ones(), 0).keys)
    }

    fn path(&self) -> Option<&Path> {
        None
    }

    fn format(&self) -> Option<Format> {
        Some(Format::Redisson(self.encoding))
    }
}

impl fmt::Display for RedissonPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.fmt(f)
    }
}

fn publish(
    key: &SetKey,
    config: RedissonConfig,
    local: &ClassicBloom,
    overfill: bool,
) -> Result<()> {
    if local.ones() > config.shape().most_ones() && !overfill {
        return Err(blame(key.address())(rules::overfull(config.shape(), local.ones())));
    }
    RedissonFilter::merge(key, config, local).map_err(blame(key.address()))
}
