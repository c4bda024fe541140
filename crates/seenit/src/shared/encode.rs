//! A shared filter's stored form: a head with the spec and the number of parts, and then each
//! part's own encoding.

use std::io::{self, Read, Write};

use super::{MOST_PARTS, SharedFilter};
use crate::encoding::{self, Allowance, Fields, Kind, NO_SUCH_PART, Part, Parts, require};
use crate::{Encode, Error, Filter, FilterSpec, Memory, Result};

impl<F: Filter> SharedFilter<F> {
    /// Writes the filter, which may be in use. The copy has every key added before the call.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        Head { spec: self.spec(), parts: self.parts.0.len() as u64 }.write_to(&mut writer)?;
        self.parts.each().try_for_each(|part| part.write_to(&mut writer))
    }

    /// What [`write_to`](Self::write_to) writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("writing to a vector can't fail");
        bytes
    }

    /// Reads a filter from a stream of at most `len` bytes, as [`Encode::read_from`] does.
    pub fn read_from(reader: impl Read, len: u64, memory: &Memory) -> io::Result<Self> {
        let mut reader = reader.take(len);
        let Head { spec, parts } = Head::read_from(&mut reader, len, memory)?;
        let parts = (0..parts).map(|_| {
            let left = reader.limit();
            F::read_from(&mut reader, left, memory)
        });
        Ok(Self::from_parts(spec, parts.collect::<io::Result<_>>()?))
    }

    /// Decodes what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let len = bytes.len() as u64;
        let filter = Self::read_from(&mut bytes, len, &Memory::default());
        let filter = filter
            .map_err(|error| error.downcast::<Error>().expect("reading a slice can't fail"))?;
        require(bytes.is_empty()).map(|()| filter)
    }
}

struct Head {
    spec: FilterSpec,
    parts: u64,
}

impl Parts for Head {
    const KIND: Kind = Kind::SHARED_FILTER;
    type Partial = Head;

    fn write_part(&self, _: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        self.spec.write(out);
        encoding::put(out, [self.parts]);
        Ok(None)
    }

    fn read_head(head: &mut Fields<'_>, _: &mut Allowance) -> Result<Head> {
        let (spec, [parts]) = (FilterSpec::read(head)?, head.words()?);
        require((1..=MOST_PARTS as u64).contains(&parts)).map(|()| Head { spec, parts })
    }

    fn read_part(_: &mut Head, _: Part<'_>, _: &mut Allowance) -> Result<()> {
        Err(NO_SUCH_PART)
    }

    fn finish(head: Head) -> Result<Head> {
        Ok(head)
    }
}
