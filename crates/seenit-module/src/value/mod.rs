//! What a key holds.

mod described;
mod filters;
mod live;
mod loading;
mod set;
mod stored;
mod top_list;

use seenit::foreign::redisbloom::{BloomChain, CuckooChain};
use seenit::{Bloom, KeySet, Result, Seen, Window};

pub use described::{CuckooFilter, CuckooNotes};
pub use filters::{AnyBloom, AnyCuckoo};
pub use live::{Live, Member, Pending};
pub use loading::Loading;
pub use set::AnySet;
pub use stored::read;
pub use top_list::TopList;

use crate::server::{Refusal, Stored, WrongType};

/// Every kind is boxed, so that a key pays for no larger one.
pub enum Value {
    Bloom(Box<Live<AnyBloom>>),
    Set(Box<Live<AnySet>>),
    BloomWindow(Box<Window<Bloom>>),
    SetWindow(Box<Window<KeySet>>),
    Cuckoo(Box<AnyCuckoo>),
    TopK(Box<TopList>),
    /// A dump whose chunks have not all come. It answers no question.
    Loading(Box<Loading>),
}

/// The types that the server knows our values by.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Bloom,
    Cuckoo,
    TopK,
    Set,
    Window,
}

impl Value {
    pub fn bloom(filter: AnyBloom) -> Self {
        Self::Bloom(Box::new(Live::new(filter)))
    }

    pub fn cuckoo(filter: AnyCuckoo) -> Self {
        Self::Cuckoo(Box::new(filter))
    }

    pub fn set(set: AnySet) -> Self {
        Self::Set(Box::new(Live::new(set)))
    }

    /// What is left in the place of a value that has moved out.
    pub fn nothing() -> Self {
        Self::set(AnySet::new(0))
    }

    /// The Bloom filter, if it is in RedisBloom's layout.
    pub fn bloom_chain(&self) -> Option<&BloomChain> {
        let Self::Bloom(live) = self else { return None };
        if let AnyBloom::Imported(chain) = &live.set { Some(chain) } else { None }
    }

    /// The cuckoo filter, if it is in RedisBloom's layout.
    pub fn cuckoo_chain(&self) -> Option<&CuckooChain> {
        let Self::Cuckoo(filter) = self else { return None };
        if let AnyCuckoo::Imported(chain) = &**filter { Some(chain) } else { None }
    }

    pub fn family(&self) -> Family {
        match self {
            Self::Bloom(_) => Family::Bloom,
            Self::Set(_) => Family::Set,
            Self::BloomWindow(_) | Self::SetWindow(_) => Family::Window,
            Self::Cuckoo(_) => Family::Cuckoo,
            Self::TopK(_) => Family::TopK,
            Self::Loading(loading) => loading.family(),
        }
    }

    /// The reply to a command that is not for this value.
    pub fn mismatch(&self) -> Refusal {
        match self {
            Self::Loading(_) => {
                c"ERR the key is only partly loaded: send the rest of its chunks".into()
            }
            _ => WrongType.into(),
        }
    }

    /// The reply to a command that would create a value of `family` here.
    pub fn taken(&self, family: Family) -> Refusal {
        if self.family() == family { c"ERR item exists".into() } else { WrongType.into() }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Stored>()
            + match self {
                Self::Bloom(live) => size_of_val(&**live) + live.memory_bytes(),
                Self::Set(live) => size_of_val(&**live) + live.memory_bytes(),
                Self::BloomWindow(window) => window_bytes(window),
                Self::SetWindow(window) => window_bytes(window),
                Self::Cuckoo(filter) => size_of_val(&**filter) + filter.memory_bytes(),
                Self::TopK(list) => size_of_val(&**list) + list.memory_bytes(),
                Self::Loading(loading) => size_of_val(&**loading) + loading.memory_bytes(),
            }
    }

    /// A copy, without any rebuild that is under way.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Bloom(live) => Self::bloom(live.set.try_clone()?),
            Self::Set(live) => Self::set(live.set.try_clone()?),
            Self::BloomWindow(window) => {
                Self::BloomWindow(window.try_clone_with(Bloom::try_clone)?.into())
            }
            Self::SetWindow(window) => {
                Self::SetWindow(window.try_clone_with(KeySet::try_clone)?.into())
            }
            Self::Cuckoo(filter) => Self::cuckoo(filter.try_clone()?),
            Self::TopK(list) => Self::TopK(Box::new(list.try_clone()?)),
            Self::Loading(loading) => Self::Loading(loading.try_clone()?.into()),
        })
    }

    /// Describes the contents for `DEBUG DIGEST`, as sequences whose order does not matter.
    pub fn digest(&self, sequence: Sequences<'_>) {
        match self {
            Self::Bloom(live) => live.digest(sequence),
            Self::Set(live) => live.digest(sequence),
            Self::BloomWindow(window) => {
                digest_window(window, sequence, |filter, tag, sequence| {
                    stored::each_chunk(filter, |chunk| sequence(&[tag, chunk]))
                })
            }
            Self::SetWindow(window) => digest_window(window, sequence, live::digest_keys),
            Self::Cuckoo(_) | Self::TopK(_) | Self::Loading(_) => {
                self.save(|chunk| sequence(&[chunk]))
            }
        }
    }
}

/// Takes sequences of byte strings.
pub type Sequences<'a> = &'a mut dyn FnMut(&[&[u8]]);

fn window_bytes<S: Seen>(window: &Window<S>) -> usize {
    size_of_val(window)
        + window.memory_bytes()
        + window.numbered_generations().count() * size_of::<S>()
}

fn digest_window<S: Seen>(
    window: &Window<S>,
    sequence: Sequences<'_>,
    digest: fn(&S, &[u8], Sequences<'_>),
) {
    sequence(&[&window.span().as_nanos().to_le_bytes()]);
    // An add that the primary refused can leave it an empty generation that replicas lack.
    for (number, set) in window.numbered_generations().filter(|(_, set)| !set.is_empty()) {
        digest(set, &number.to_le_bytes(), sequence);
    }
}
