//! A structure, with the numbers that only RedisBloom's INFO commands need.

use seenit::encoding::{self, Allowance, Fields, Kind, Part, Parts};
use seenit::{Cuckoo, Result};

/// In the stored form, the notes come first in the structure's own head.
pub struct Described<T, N> {
    pub inner: T,
    pub notes: N,
}

pub type CuckooFilter = Described<Cuckoo, CuckooNotes>;

#[derive(Clone, Copy)]
pub struct CuckooNotes {
    pub bucket_size: u64,
    pub max_iterations: u64,
    pub expansion: u64,
    /// Since the last `CF.COMPACT`.
    pub deletes: u64,
}

impl CuckooNotes {
    /// The expansion as RedisBloom applies and reports it.
    pub fn rounded_expansion(&self) -> u64 {
        self.expansion.checked_next_power_of_two().filter(|_| self.expansion > 0).unwrap_or(0)
    }
}

pub trait Notes: Sized {
    const KIND: Kind;
    fn write(&self, out: &mut Vec<u8>);
    fn read(head: &mut Fields<'_>, allowance: &Allowance) -> Result<Self>;
}

impl Notes for CuckooNotes {
    const KIND: Kind = Kind::hosted(0);

    fn write(&self, out: &mut Vec<u8>) {
        encoding::put(out, [self.bucket_size, self.max_iterations, self.expansion, self.deletes]);
    }

    fn read(head: &mut Fields<'_>, _: &Allowance) -> Result<Self> {
        let [bucket_size, max_iterations, expansion, deletes] = head.words()?;
        Ok(Self { bucket_size, max_iterations, expansion, deletes })
    }
}

impl<T: Parts, N: Notes> Parts for Described<T, N> {
    const KIND: Kind = N::KIND;
    type Partial = (T::Partial, N);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor == 0 {
            self.notes.write(out);
        }
        self.inner.write_part(cursor, out)
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let notes = N::read(head, allowance)?;
        Ok((T::read_head(head, allowance)?, notes))
    }

    fn read_part(
        (inner, _): &mut Self::Partial,
        part: Part<'_>,
        allowance: &mut Allowance,
    ) -> Result<()> {
        T::read_part(inner, part, allowance)
    }

    fn finish((inner, notes): Self::Partial) -> Result<Self> {
        Ok(Self { inner: T::finish(inner)?, notes })
    }
}
