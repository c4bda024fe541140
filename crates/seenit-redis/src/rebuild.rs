//! Replaces a set while it goes on serving.

use std::time::Duration;

use redis::{Cmd, cmd};
use seenit::KeyBatch;

use crate::batch::deal;
use crate::layout::{MARKER, Report};
use crate::manifest::Shape;
use crate::parts::part_names;
use crate::set_key::{Found, check_parts, create_parts};
use crate::swap::{Swap, partly_swapped};
use crate::{Action, Answer, Error, Layout, Request, Result, Server, SetKey, Spec, Store};

/// A replacement for a set, under construction. Dropping it changes nothing.
///
/// The module's exact sets and filters are rebuilt by `SEEN.REBUILD`, which keeps what others add
/// meanwhile. Any other set, or one that changes its kind, is swapped only if nobody wrote to it.
#[must_use = "the rebuild is abandoned unless it is finished"]
pub struct Rebuild {
    key: SetKey,
    target: Shape,
    /// After a broken connection, a failover may have undone part of the work. So the rebuild has
    /// connections of its own, and ends if one breaks.
    server: Server,
    way: Way,
    /// The replacement's size in each part.
    sizes: Vec<u64>,
    failure: Option<Error>,
}

enum Way {
    /// With the token of each part.
    InPlace(Vec<u64>),
    Beside(Box<Swap>),
    Finished,
}

impl Rebuild {
    pub(crate) fn start(key: &SetKey, spec: &Spec, is_loaded: bool) -> Result<Self> {
        let mut server = key.with_server(|server| server.another());
        let old = match key.look(&mut server)? {
            Found::Set(shape) | Found::Unfinished(shape) => Some(shape),
            Found::Nothing(_) => None,
        };
        let target = plan(key, &mut server, old.as_ref(), spec, is_loaded)?;
        let kind = |layout: &Layout| {
            (layout.store, layout.rate.is_some(), layout.capacity.is_some(), layout.window)
        };
        let is_in_place = !is_loaded
            && matches!(kind(&target.layout), (Store::Module, _, _, None))
            && old.is_some_and(|old| {
                kind(&old.layout) == kind(&target.layout) && check_parts(&mut server, &old).is_ok()
            });
        let way = if is_in_place {
            let begin = |part: &String| {
                let begin = cmd("SEEN.REBUILD").arg(part).arg("BEGIN").take();
                Request::new(part, &target.layout.with_options(begin))
            };
            Way::InPlace(server.ask_all(target.keys.iter().map(begin))?)
        } else {
            Way::Beside(Swap::start(key, &server, target.clone())?.into())
        };
        let sizes = vec![0; target.keys.len()];
        let mut rebuild = Self { key: key.clone(), target, server, way, sizes, failure: None };
        match &mut rebuild.way {
            Way::Beside(_) if is_loaded => {}
            Way::Beside(swap) => {
                create_parts(&mut rebuild.server, &swap.draft.shape)?;
                swap.tend(&mut rebuild.server)?;
            }
            _ if rebuild.target.layout.is_marked() => rebuild.step_all("ADD", Some(MARKER))?,
            _ => {}
        }
        Ok(rebuild)
    }

    /// What the new set is.
    pub fn layout(&self) -> Layout {
        self.target.layout
    }

    /// The number of keys that [`fill`](Self::fill) has put in the new set, with any that the
    /// module kept for others.
    pub fn keys(&self) -> u64 {
        self.sizes.iter().sum()
    }

    /// Adds true keys.
    ///
    /// # Errors
    ///
    /// If the server fails or refuses a key. The rebuild can then only be dropped.
    pub fn fill(&mut self, keys: &KeyBatch) -> Result<()> {
        self.guarded(|Self { target, server, way, sizes, .. }| {
            match way {
                Way::InPlace(tokens) => {
                    let pieces = deal(&target.layout, Action::Add, keys)?;
                    let requests = pieces.iter().map(|piece| {
                        let part = &target.keys[piece.part];
                        piece.packed_onto(part, &step(part, "ADDPACKED", tokens[piece.part]))
                    });
                    for (piece, outcome) in pieces.iter().zip(server.run(&Vec::from_iter(requests)))
                    {
                        let size: u64 =
                            outcome.read().map_err(|error| target.explain(piece.part, error))?;
                        sizes[piece.part] = size.saturating_sub(target.layout.is_marked().into());
                    }
                }
                Way::Beside(swap) => {
                    let prepared = swap.draft.prepare(Action::Add, keys)?;
                    let answers = swap.draft.exchange(server, Action::Add, prepared).whole()?;
                    sizes[0] += answers.iter().filter(|&&was| was == Answer::Absent).count() as u64;
                }
                Way::Finished => {}
            }
            Ok(())
        })
    }

    /// Adds keys to a window as new at a time since 1970. Give the oldest first.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill), and if the set is no window.
    pub fn fill_at(&mut self, keys: &KeyBatch, time: Duration) -> Result<()> {
        self.guarded(|Self { server, way, sizes, .. }| {
            let Shape { layout, keys: parts } = draft_of(way)?;
            let pieces = deal(layout, Action::Add, keys)?;
            let requests = pieces.iter().map(|piece| {
                let (part, time) = (&parts[piece.part], time.as_millis() as u64);
                Request::new(part, &piece.appended_to(cmd("SEEN.ADDAT").arg(part).arg(time)))
            });
            sizes[0] += server.ask_all::<Vec<u64>>(requests)?.iter().flatten().sum::<u64>();
            Ok(())
        })
    }

    /// Takes the next whole chunks of a part's [encoding](seenit::encoding), after
    /// [`SetKey::restore`].
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill), and if the chunks are damaged or out of order.
    ///
    /// # Panics
    ///
    /// If there is no such part.
    pub fn load(&mut self, part: usize, chunks: &[u8]) -> Result<()> {
        self.guarded(|Self { server, way, .. }| {
            let key = &draft_of(way)?.keys[part];
            let load = |iterator: u8, data: &[u8]| {
                Request::new(key, cmd("SEEN.LOADCHUNK").arg(key).arg(iterator).arg(data))
            };
            // The first chunk is the one at cursor 0. Its first eight bytes are the dump's header.
            let header = chunks.first_chunk::<16>().filter(|start| start[8..] == [0; 8]);
            let requests =
                header.map(|start| load(1, &start[..8])).into_iter().chain([load(2, chunks)]);
            server.ask_all::<()>(requests).map(drop)
        })
    }

    /// Puts the new set in the old one's place: at once, or in a cluster part by part.
    ///
    /// # Errors
    ///
    /// If an earlier step failed, the server fails, or another client's writes would be lost.
    pub fn finish(mut self) -> Result<()> {
        self.guarded(|rebuild| match rebuild.way {
            Way::InPlace(_) if rebuild.target.layout.parts > 1 => {
                // Better to find now that a part's rebuild has been given up than half way through.
                let report = |part: &String| Request::new(part, cmd("SEEN.INFO").arg(part));
                let reports: Vec<Report> =
                    rebuild.server.ask_all(rebuild.target.keys.iter().map(report))?;
                let is_whole = reports.iter().all(|report| report.get::<u64>("rebuilt").is_some());
                is_whole.then_some(()).ok_or(Error::Abandoned("the server gave the rebuild up"))
            }
            _ => Ok(()),
        })?;
        if let Way::Beside(swap) = &mut self.way {
            swap.finish(&mut self.server)?;
        } else if self.target.layout.parts == 1 {
            self.step_all("COMMIT", None)?;
        } else {
            self.step_all("COMMIT", None).map_err(|cause| partly_swapped(&cause))?;
            self.server.ask::<()>(self.key.name(), &self.target.publication(self.key.name()))?;
        }
        self.way = Way::Finished;
        Ok(())
    }

    fn step_all(&mut self, name: &str, member: Option<u64>) -> Result<()> {
        let Way::InPlace(tokens) = &self.way else { return Ok(()) };
        let steps = self.target.keys.iter().zip(tokens);
        let requests =
            steps.map(|(part, &token)| Request::new(part, step(part, name, token).arg(member)));
        self.server.ask_all::<()>(requests).map(drop)
    }

    /// Runs a step, unless an earlier one failed and so left keys out.
    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            let done = work(self).and_then(|()| match &mut self.way {
                _ if self.server.breaks() > 0 => Err(Error::Abandoned("a connection broke")),
                Way::Beside(swap) => swap.tend(&mut self.server),
                _ => Ok(()),
            });
            self.failure = done.err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Rebuild {
    /// Frees the server's memory now, if it still answers. Otherwise it does so itself, later.
    fn drop(&mut self) {
        if matches!(self.failure, Some(Error::Unavailable { .. })) {
            return;
        }
        if let Way::Beside(swap) = &self.way {
            let unlink = |key: &String| Request::new(key, cmd("UNLINK").arg(key));
            self.server.run(&Vec::from_iter(swap.draft.part_names().iter().map(unlink)));
        }
        let _ = self.step_all("ABORT", None);
    }
}

fn step(part: &str, name: &str, token: u64) -> Cmd {
    cmd("SEEN.REBUILD").arg(part).arg(name).arg(token).take()
}

fn draft_of(way: &Way) -> Result<&Shape> {
    match way {
        Way::Beside(swap) if swap.draft.layout().store == Store::Module => Ok(&swap.draft.shape),
        _ => Err(Error::unsuited("this rebuild takes only keys")),
    }
}

/// The new set. It stays what other clients know it as, unless it must change.
fn plan(
    key: &SetKey,
    server: &mut Server,
    old: Option<&Shape>,
    spec: &Spec,
    is_loaded: bool,
) -> Result<Shape> {
    let (mut offer, mut spec) = (key.offer(server)?, *spec);
    if is_loaded && !offer.module {
        return Err(Error::unsuited(
            "a filter can be copied only to a server with the seenit module; load it, or build \
             the filter there from the true keys",
        ));
    }
    let Some(old) = old else {
        if spec.parts.unwrap_or(1) == 1 {
            key.refuse_remains(server, &part_names(key.name(), 1)).map_err(|_| {
                Error::unsuited("only parts of the set are left; give --parts to rebuild it")
            })?;
        }
        return Ok(Shape::new(key.name(), spec.layout(offer)?));
    };
    let parts = old.layout.parts;
    if *spec.parts.get_or_insert(parts) != parts {
        return Err(Error::Unsuited(format!(
            "the set was made with --parts {parts}, and workers rely on that; convert it to \
             another name"
        )));
    }
    match (old.layout.store, spec.rate, spec.window) {
        _ if is_loaded => {}
        (Store::Bitmap, None, None) => spec.bitmap = true,
        (Store::Set, None, None) | (Store::Bf, Some(_), None) => offer.module = false,
        _ => {}
    }
    Ok(Shape { layout: spec.layout(offer)?, keys: old.keys.clone() })
}
