//! A cuckoo filter's stored form.
//!
//! The head is the spec; the copies held, and the first table's buckets and fingerprint bits; and
//! for each table from the oldest, its doublings, bits, capacity, slots in use and the size of its
//! map of extra copies. Each table's buckets and then its map follow.

use super::Cuckoo;
use super::sizing::{MAX_BITS, MAX_BUCKETS, MIN_BITS, SLOTS, Shape};
use super::table::Table;
use crate::encoding::{self, Allowance, Fields, Filled, Kind, Part, Parts, require};
use crate::filter::word_map::WordMap;
use crate::{FilterSpec, Result};

impl Parts for Cuckoo {
    const KIND: Kind = Kind::CUCKOO;
    type Partial = (Cuckoo, Filled);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            let tables = self
                .tables()
                .flat_map(|table| [&*table.bytes, bytemuck::cast_slice(&table.extra_copies.slots)]);
            return encoding::write_tables(tables, cursor, out);
        }
        self.spec.write(out);
        encoding::put(out, [self.len, self.first_buckets(), self.newest.shape.first_bits.into()]);
        for Table { shape, used, extra_copies, .. } in self.tables() {
            let extra_slots = extra_copies.slots.len() as u64;
            encoding::put(
                out,
                [shape.doublings.into(), shape.bits.into(), shape.capacity, *used, extra_slots],
            );
        }
        Ok(Some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let spec = FilterSpec::read(head)?;
        let [len, first_buckets, first_bits] = head.words()?;
        require((2..=MAX_BUCKETS).contains(&first_buckets) && first_buckets % 2 == 0)?;
        require(first_bits >= MIN_BITS.into())?;
        let most_doublings = (MAX_BUCKETS / first_buckets).ilog2().into();
        let (mut older, mut last_doublings, mut last_bits) = (Vec::new(), 0, first_bits);
        loop {
            let [doublings, bits, capacity, used, extra_slots] = head.words()?;
            require((last_doublings..=most_doublings).contains(&doublings))?;
            require((last_bits..=MAX_BITS.into()).contains(&bits))?;
            (last_doublings, last_bits) = (doublings, bits);
            let [first_bits, doublings, bits] =
                [first_bits, doublings, bits].map(|small| small as u32);
            let shape = Shape { first_buckets, first_bits, doublings, bits, capacity };
            require((1..=shape.buckets() * SLOTS).contains(&capacity) && used <= capacity)?;
            let (bytes, extra_slots) =
                (allowance.table(shape.bytes())?, allowance.table(extra_slots)?);
            let mut table = Table::from_buffers(shape, bytes, WordMap::unfilled(extra_slots));
            table.used = used;
            if head.is_empty() {
                return Ok((
                    Cuckoo { len, ..Cuckoo::from_tables(spec, older, table) },
                    Filled::default(),
                ));
            }
            require(spec.grows())?;
            older.push(table);
        }
    }

    fn read_part(
        (filter, filled): &mut Self::Partial,
        part: Part<'_>,
        _: &mut Allowance,
    ) -> Result<()> {
        let tables = filter.older.iter_mut().chain([&mut filter.newest]);
        let tables = tables.flat_map(|table| {
            [&mut *table.bytes, bytemuck::cast_slice_mut(&mut table.extra_copies.slots)]
        });
        encoding::read_tables(tables, part, filled)
    }

    fn finish((mut filter, filled): Self::Partial) -> Result<Self> {
        filled.require_all()?;
        let mut copies = 0u64;
        for table in filter.older.iter_mut().chain([&mut filter.newest]) {
            require(table.extra_copies.recount() && table.count_used() == table.used)?;
            let extra = table.extra_copies.entries().map(|slot| slot.value);
            copies = extra.chain([table.used]).fold(copies, u64::saturating_add);
        }
        require(copies == filter.len).map(|()| filter)
    }
}
