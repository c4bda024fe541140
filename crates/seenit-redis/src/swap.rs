//! Builds a set under other names, and renames it into place if nobody wrote meanwhile.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use redis::{Cmd, Value, cmd};

use crate::manifest::Shape;
use crate::parts::name_beside;
use crate::{Error, RedisSet, Request, Result, Server, SetKey};

/// A draft whose maker has died is dropped by the server after this many seconds.
const DRAFT_SECONDS: u64 = 24 * 3600;
/// How often the draft's life is renewed, and the watching connections are kept from idling.
const UPKEEP: Duration = Duration::from_secs(1);
const WRITTEN: Error = Error::Abandoned("another client wrote to it meanwhile");

pub struct Swap {
    pub draft: RedisSet,
    target: Shape,
    /// A cluster's transaction has one slot, and ends every watch on its connection. So there each
    /// key has a watcher. The manifest's comes last.
    watchers: Vec<Watcher>,
    tended: Option<Instant>,
}

struct Watcher {
    server: Server,
    /// One of the keys that it watches, which leads to their node.
    key: String,
    parts: Vec<usize>,
    has_manifest: bool,
}

impl Watcher {
    fn ask<T: redis::FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        self.server.ask(&self.key, command)
    }
}

impl Swap {
    /// Starts to watch the target. The draft's parts are not made yet.
    pub fn start(key: &SetKey, server: &Server, target: Shape) -> Result<Self> {
        let suffix = format!("new:{:x}", RandomState::new().hash_one(()));
        let keys = target.keys.iter().map(|part| name_beside(part, &suffix)).collect();
        let must_exist = target.layout.creation("").is_some();
        let draft = RedisSet::new(key.clone(), Shape { layout: target.layout, keys }, must_exist);

        let watcher = |key: &str, parts, has_manifest| Watcher {
            server: server.another(),
            key: key.into(),
            parts,
            has_manifest,
        };
        let (all, is_parted) = (0..target.keys.len(), target.keys.len() > 1);
        let mut watchers = if server.is_cluster() && is_parted {
            let parts = all.map(|part| watcher(&target.keys[part], vec![part], false));
            parts.chain([watcher(key.name(), vec![], true)]).collect()
        } else {
            vec![watcher(key.name(), all.collect(), is_parted)]
        };
        for watcher in &mut watchers {
            let parts: Vec<_> = watcher.parts.iter().map(|&part| &target.keys[part]).collect();
            watcher
                .ask::<()>(cmd("WATCH").arg(parts).arg(watcher.has_manifest.then(|| key.name())))?;
            watcher.server.pin();
        }
        Ok(Self { draft, target, watchers, tended: None })
    }

    /// Call after each write to the draft.
    pub fn tend(&mut self, server: &mut Server) -> Result<()> {
        if self.tended.is_none_or(|then| then.elapsed() >= UPKEEP) {
            let renew = |key: &String| Request::new(key, cmd("EXPIRE").arg(key).arg(DRAFT_SECONDS));
            let renewed = server.ask_all::<bool>(self.draft.part_names().iter().map(renew))?;
            self.tended = (!renewed.contains(&false)).then(Instant::now);
            self.check_watches()?;
        }
        Ok(())
    }

    /// The flag `d` on a connection says that its transaction is doomed. Seeing that beforehand
    /// keeps a cluster from swapping some parts and not others.
    fn check_watches(&mut self) -> Result<()> {
        for watcher in &mut self.watchers {
            let info = match watcher.ask::<String>(cmd("CLIENT").arg("INFO")) {
                Err(Error::Refused { .. }) => continue,
                info => {
                    info.map_err(|_| Error::Abandoned("the connection that watched it broke"))?
                }
            };
            let flags = info.split(' ').find_map(|field| field.strip_prefix("flags="));
            if flags.is_some_and(|flags| flags.contains('d')) {
                return Err(WRITTEN);
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, server: &mut Server) -> Result<()> {
        let (drafts, name) = (self.draft.part_names().to_vec(), self.draft.key.name().to_owned());
        for watcher in self.watchers.iter_mut().filter(|watcher| !watcher.parts.is_empty()) {
            // If a draft were evicted from here on, the old part would be unlinked for nothing.
            let own: Vec<_> = watcher.parts.iter().map(|&part| &drafts[part]).collect();
            watcher.ask::<()>(cmd("WATCH").arg(own))?;
        }
        self.draft.check(server)?;
        let lifetime = |key: &String| Request::new(key, cmd("PTTL").arg(key));
        let lifetimes: Vec<i64> = server.ask_all(self.target.keys.iter().map(lifetime))?;
        self.check_watches()?;

        for (done, watcher) in self.watchers.iter_mut().enumerate() {
            let mut steps = Vec::new();
            for &part in &watcher.parts {
                let key = &self.target.keys[part];
                // RENAME alone would free a large set before it answered.
                steps.push(cmd("UNLINK").arg(key).take());
                if self.draft.must_exist.load(Relaxed) {
                    steps.push(cmd("RENAME").arg(&drafts[part]).arg(key).take());
                    steps.push(match lifetimes[part] {
                        left @ 1.. => cmd("PEXPIRE").arg(key).arg(left).take(),
                        _ => cmd("PERSIST").arg(key).take(),
                    });
                }
            }
            steps.extend(watcher.has_manifest.then(|| self.target.publication(&name)));
            let outcome =
                watcher.server.run(&[Request::transaction(&watcher.key, &steps)]).remove(0);
            let is_in_doubt = outcome.is_in_doubt;
            let error = match outcome.read() {
                Ok(Value::Nil) => WRITTEN,
                Ok(_) => continue,
                Err(error) => error,
            };
            return Err(if done == 0 && !is_in_doubt { error } else { partly_swapped(&error) });
        }
        Ok(())
    }
}

/// Each part is whole, old or new.
pub fn partly_swapped(cause: &Error) -> Error {
    let cause = match cause {
        Error::Abandoned(why) => why.to_string(),
        other => other.to_string(),
    };
    Error::Unsuited(format!(
        "the new keys may be in place in only some parts, since {cause}; try again"
    ))
}
