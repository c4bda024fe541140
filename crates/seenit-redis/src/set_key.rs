//! Finds out what a name holds, and makes a set there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use redis::{Value, cmd};
use seenit::foreign::{TEXT_SAMPLE_BYTES, is_text};

use crate::layout::{Offer, Report};
use crate::manifest::{DESCRIPTION, Shape};
use crate::parts::part_names;
use crate::redisson::config_name;
use crate::{Address, Error, Layout, Rebuild, RedisSet, Request, Result, Server, Spec, Store};

/// The name of a set on a server, which need not exist yet. Clones share their connections, and
/// each thread that uses them at one time gets its own.
#[derive(Clone)]
pub struct SetKey {
    address: Address,
    /// Never empty: the first only serves as a pattern for more.
    idle: Arc<Mutex<Vec<Server>>>,
}

/// What a name holds.
pub enum Found {
    Nothing(Offer),
    /// A set in parts whose maker is at work, or died.
    Unfinished(Shape),
    Set(Shape),
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SetKey {
    /// Connects to the server, or to its cluster.
    ///
    /// # Errors
    ///
    /// If it can't be reached, or turns the user away.
    pub fn connect(address: &Address) -> Result<Self> {
        let server = Server::connect(address)?;
        Ok(Self { address: address.clone(), idle: Arc::new(vec![server.another(), server].into()) })
    }

    /// Where the set is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Lends connections to the server.
    pub fn with_server<T>(&self, work: impl FnOnce(&mut Server) -> T) -> T {
        let mut server = {
            let mut idle = lock(&self.idle);
            if idle.len() > 1 { idle.pop() } else { None }.unwrap_or_else(|| idle[0].another())
        };
        let done = work(&mut server);
        lock(&self.idle).push(server);
        done
    }

    /// What the set is, or `None` if there is none. Its parts are not checked.
    ///
    /// # Errors
    ///
    /// If the server fails, or the key holds something that is not a set.
    pub fn layout(&self) -> Result<Option<Layout>> {
        Ok(match self.with_server(|server| self.look(server))? {
            Found::Set(shape) => Some(shape.layout),
            _ => None,
        })
    }

    /// Opens the set as what it is.
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if the set or any part of it is missing.
    pub fn open(&self) -> Result<RedisSet> {
        self.with_server(|server| match self.look(server)? {
            Found::Set(shape) => self.checked(server, shape),
            _ => self.refuse_remains(server, &part_names(self.name(), 1)).and(Err(Error::Missing)),
        })
    }

    /// Opens the set as what it is, or makes it if there is none. Many workers may do so at once.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open), and if the server can't hold such a set.
    pub fn create(&self, spec: &Spec) -> Result<RedisSet> {
        let name = self.name();
        self.with_server(|server| {
            // Each step leads to a later one, unless the set is being deleted meanwhile.
            for _ in 0..8 {
                match self.look(server)? {
                    Found::Set(shape) => return self.checked(server, shape),
                    Found::Unfinished(shape) => {
                        create_parts(server, &shape)?;
                        server.ask::<()>(name, &shape.publication(name))?;
                    }
                    Found::Nothing(offer) => {
                        let shape = Shape::new(name, spec.layout(offer)?);
                        if shape.layout.parts > 1 {
                            self.refuse_remains(server, &shape.keys)?;
                            let description = (DESCRIPTION, shape.description());
                            tolerate_rival(
                                server.ask(name, cmd("HSETNX").arg(name).arg(description)),
                            )?;
                            continue;
                        }
                        self.refuse_remains(server, &part_names(name, 1))?;
                        if shape.layout.store == Store::Set {
                            return Ok(RedisSet::new(self.clone(), shape, false));
                        }
                        create_parts(server, &shape)?;
                    }
                }
            }
            Err(Error::Incomplete { key: name.into() })
        })
    }

    /// Starts to build a set that will take this one's place, or be made if there is none.
    /// Read the source of the true keys only after this returns.
    ///
    /// # Errors
    ///
    /// If the server fails, the key holds something that is not a set, or `spec` has another
    /// number of parts than the set.
    pub fn rebuild(&self, spec: &Spec) -> Result<Rebuild> {
        Rebuild::start(self, spec, false)
    }

    /// As [`rebuild`](Self::rebuild), for a set that is given by [`Rebuild::load`].
    ///
    /// # Errors
    ///
    /// Also if the server lacks the module.
    pub fn restore(&self, spec: &Spec) -> Result<Rebuild> {
        Rebuild::start(self, spec, true)
    }

    pub(crate) fn name(&self) -> &str {
        self.address.name()
    }

    fn checked(&self, server: &mut Server, shape: Shape) -> Result<RedisSet> {
        if shape.layout.parts > 1 {
            check_parts(server, &shape)?;
        }
        Ok(RedisSet::new(self.clone(), shape, true))
    }

    /// Fails if any of these parts has outlived its manifest.
    pub(crate) fn refuse_remains(&self, server: &mut Server, parts: &[String]) -> Result<()> {
        let exists = |key: &str| Request::new(key, cmd("EXISTS").arg(key));
        let outcomes = server.run(&Vec::from_iter(parts.iter().map(|part| exists(part))));
        // A user may have a right to the one name alone, and the part's node may be down.
        let remain = outcomes.into_iter().any(|outcome| outcome.reply == Ok(Value::Int(1)));
        // A rival may have made the whole set just now.
        if remain && server.ask_all([exists(self.name())]) == Ok(vec![false]) {
            return Err(Error::Incomplete { key: self.name().into() });
        }
        Ok(())
    }

    pub(crate) fn look(&self, server: &mut Server) -> Result<Found> {
        let name = self.name();
        let questions = ["TYPE", "SEEN.INFO", "BF.INFO"];
        let requests = questions.map(|question| Request::new(name, cmd(question).arg(name)));
        let mut outcomes = server.run(&requests);
        let kind: String = outcomes.remove(0).read()?;
        let [module, bf] = [(); 2].map(|()| outcomes.remove(0).read::<Report>());
        let single = |layout| Ok(Found::Set(Shape::new(name, layout)));
        match (kind.as_str(), module, bf) {
            ("none", module, bf) => {
                // A Redisson filter has only its config until the first add.
                self.refuse_other_strings(server)?;
                Ok(Found::Nothing(Offer { module: is_offered(module)?, bf: is_offered(bf)? }))
            }
            ("set", ..) => single(Layout::single(Store::Set)),
            ("string", ..) => {
                self.refuse_other_strings(server).and(single(Layout::single(Store::Bitmap)))
            }
            ("hash", ..) if server.ask(name, cmd("HEXISTS").arg(name).arg(DESCRIPTION))? => {
                let fields: HashMap<_, _> = server.ask(name, cmd("HGETALL").arg(name))?;
                let (shape, is_whole) = Shape::read(name, &fields)?;
                Ok(if is_whole { Found::Set(shape) } else { Found::Unfinished(shape) })
            }
            (_, Ok(report), _) => single(report.module_layout()),
            (_, _, Ok(report)) => {
                let debug = server.ask::<Vec<String>>(name, cmd("BF.DEBUG").arg(name));
                single(report.bf_layout(&debug.unwrap_or_default()))
            }
            (_, Err(error), _) if !lacks_command(&error) && error.code() != Some("WRONGTYPE") => {
                Err(error)
            }
            // It may well be a set, which this user can't ask.
            (_, Err(error), _) | (_, _, Err(error))
                if error.code() == Some("NOPERM")
                    && !["list", "zset", "hash", "stream"].contains(&kind.as_str()) =>
            {
                Err(error)
            }
            _ => Err(Error::Unsuited(format!(
                "the key holds a {kind}, which is not a set, and was left untouched; name another"
            ))),
        }
    }

    /// Strings have no type of their own, but these give themselves away.
    fn refuse_other_strings(&self, server: &mut Server) -> Result<()> {
        let (name, config) = (self.name(), config_name(self));
        let mut outcomes = server.run(&[
            Request::new(name, cmd("GETRANGE").arg(name).arg(0).arg(TEXT_SAMPLE_BYTES - 1)),
            Request::new(&config, cmd("HEXISTS").arg(&config).arg("hashIterations")),
        ]);
        // The user may have no right to look for the config.
        Err(Error::unsuited(match [(); 2].map(|()| outcomes.remove(0).reply) {
            [_, Ok(Value::Int(1))] => "the key holds a Redisson filter; add --as redisson:KEYS",
            [Ok(Value::BulkString(start)), _] if start.starts_with(b"HYLL") => {
                "the key holds a HyperLogLog, which can't say what it has seen"
            }
            [Ok(Value::BulkString(start)), _] if is_text(&start) => {
                "the key holds text, which is not a set, and was left untouched; name another"
            }
            [Err(error @ Error::Unavailable { .. }), _]
            | [_, Err(error @ Error::Unavailable { .. })] => return Err(error),
            _ => return Ok(()),
        }))
    }

    pub(crate) fn offer(&self, server: &mut Server) -> Result<Offer> {
        let mut offers =
            |command| is_offered(server.ask(self.name(), cmd(command).arg(self.name())));
        Ok(Offer { module: offers("SEEN.INFO")?, bf: offers("BF.INFO")? })
    }
}

fn lacks_command(error: &Error) -> bool {
    matches!(error, Error::Refused { code, detail }
        if code == "NOPERM" || detail.starts_with("unknown command"))
}

fn is_offered(reply: Result<Report>) -> Result<bool> {
    match reply {
        Err(error @ Error::Refused { .. }) => Ok(!lacks_command(&error)),
        reply => reply.map(|_| true),
    }
}

/// Another worker may have got there first, perhaps with another kind of set.
fn tolerate_rival(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::Refused { code, detail })
            if code == "WRONGTYPE" || detail.contains("exists") =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

pub fn create_parts(server: &mut Server, shape: &Shape) -> Result<()> {
    let creation = |key: &String| Some(Request::new(key, &shape.layout.creation(key)?));
    let outcomes = server.run(&Vec::from_iter(shape.keys.iter().filter_map(creation)));
    outcomes.into_iter().try_for_each(|outcome| tolerate_rival(outcome.read()))
}

/// Fails unless every part is there.
pub fn check_parts(server: &mut Server, shape: &Shape) -> Result<()> {
    let checks = shape.keys.iter().map(|key| Request::new(key, &shape.layout.check(key)));
    for (part, outcome) in server.run(&Vec::from_iter(checks)).into_iter().enumerate() {
        if !shape.layout.is_intact(&outcome.reply.map_err(|error| shape.explain(part, error))?) {
            return Err(Error::Incomplete { key: shape.keys[part].clone() });
        }
    }
    Ok(())
}
