//! What a key holds.

mod described;
mod live;
mod loading;
mod stored;

use seenit::{Bloom, KeySet, Result, Window};

pub use described::{CuckooFilter, CuckooNotes, TopList, TopNotes};
pub use live::{Live, Member, Pending};
pub use loading::Loading;
pub use stored::read;

use crate::server::{Refusal, Stored, WrongType};

pub enum Value {
    Bloom(Box<Live<Bloom>>),
    Set(Box<Live<KeySet>>),
    BloomWindow(Window<Bloom>),
    SetWindow(Window<KeySet>),
    Cuckoo(Box<CuckooFilter>),
    TopK(Box<TopList>),
    /// A dump whose chunks have not all come. It answers no question.
    Loading(Loading),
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
    pub fn bloom(filter: Bloom) -> Self {
        Self::Bloom(Box::new(Live::new(filter)))
    }

    pub fn set(set: KeySet) -> Self {
        Self::Set(Box::new(Live::new(set)))
    }

    /// What is left in the place of a value that has moved out.
    pub fn nothing() -> Self {
        Self::set(KeySet::with_seed_in(0, crate::server::memory()))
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
                Self::Cuckoo(filter) => size_of_val(&**filter) + filter.inner.memory_bytes(),
                Self::TopK(list) => size_of_val(&**list) + list.inner.memory_bytes(),
                Self::Loading(loading) => loading.memory_bytes(),
            }
    }

    /// A copy, without any rebuild that is under way.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Bloom(live) => Self::bloom(live.set.try_clone()?),
            Self::Set(live) => Self::set(live.set.try_clone()?),
            Self::BloomWindow(window) => {
                Self::BloomWindow(window.try_clone_with(Bloom::try_clone)?)
            }
            Self::SetWindow(window) => Self::SetWindow(window.try_clone_with(KeySet::try_clone)?),
            Self::Cuckoo(filter) => Self::Cuckoo(Box::new(CuckooFilter {
                inner: filter.inner.try_clone()?,
                ..**filter
            })),
            Self::TopK(list) => {
                Self::TopK(Box::new(TopList { inner: list.inner.try_clone()?, ..**list }))
            }
            Self::Loading(loading) => Self::Loading(loading.try_clone()?),
        })
    }

    /// Describes the contents for `DEBUG DIGEST`, as sequences whose order does not matter.
    pub fn digest(&self, sequence: Sequences<'_>) {
        match self {
            Self::Bloom(live) => live.digest(sequence),
            Self::Set(live) => live.digest(sequence),
            Self::BloomWindow(window) => digest_window(window, sequence),
            Self::SetWindow(window) => digest_window(window, sequence),
            Self::Cuckoo(_) | Self::TopK(_) | Self::Loading(_) => {
                self.save(|chunk| sequence(&[chunk]))
            }
        }
    }
}

/// Takes sequences of byte strings.
pub type Sequences<'a> = &'a mut dyn FnMut(&[&[u8]]);

fn window_bytes<S: Member>(window: &Window<S>) -> usize {
    window.memory_bytes() + window.numbered_generations().count() * size_of::<S>()
}

fn digest_window<S: Member>(window: &Window<S>, sequence: Sequences<'_>) {
    sequence(&[&window.span().as_nanos().to_le_bytes()]);
    // An add that the primary refused can leave it an empty generation that replicas lack.
    for (number, set) in window.numbered_generations().filter(|(_, set)| !set.is_empty()) {
        set.digest(&number.to_le_bytes(), sequence);
    }
}
