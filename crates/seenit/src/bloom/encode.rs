//! A Bloom filter's stored form.
//!
//! The head is the spec and then, for each layer from the oldest, its probes, bits, segment,
//! capacity and length. The layers' blocks follow. Shapes are stored rather than worked out again,
//! so that better sizing never makes old filters unreadable.

use super::Bloom;
use super::layer::Layer;
use super::probe::LANES;
use super::sizing::{MAX_PROBES, Shape};
use crate::encoding::{self, Allowance, Fields, Filled, Kind, Part, Parts, require};
use crate::{FilterSpec, Result};

impl Parts for Bloom {
    const KIND: Kind = Kind::BLOOM;
    type Partial = (Bloom, Filled);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            let tables = self.all_layers().map(|layer| bytemuck::cast_slice(&layer.blocks));
            return encoding::write_tables(tables, cursor, out);
        }
        self.spec.write(out);
        for &Layer { shape, capacity, len, .. } in self.all_layers() {
            encoding::put(
                out,
                [shape.probes.into(), shape.bits.into(), shape.segment, capacity, len],
            );
        }
        Ok(Some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let spec = FilterSpec::read(head)?;
        let mut older = Vec::new();
        loop {
            let [probes, bits, segment, capacity, len] = head.words()?;
            require(
                (1..=MAX_PROBES as u64).contains(&probes) && (1..=LANES as u64).contains(&bits),
            )?;
            require(segment > 0 && capacity > 0 && len <= capacity)?;
            let shape = Shape { probes: probes as u32, bits: bits as u32, segment };
            let blocks = allowance.table(shape.blocks())?;
            let layer = Layer { len, ..Layer::from_blocks(older.len(), shape, capacity, blocks) };
            if head.is_empty() {
                return Ok((Bloom::from_layers(spec, older, layer), Filled::default()));
            }
            require(spec.grows())?;
            older.push(layer);
        }
    }

    fn read_part(
        (filter, filled): &mut Self::Partial,
        part: Part<'_>,
        _: &mut Allowance,
    ) -> Result<()> {
        let layers = filter.older.iter_mut().chain([&mut filter.newest]);
        encoding::read_tables(
            layers.map(|layer| bytemuck::cast_slice_mut(&mut layer.blocks)),
            part,
            filled,
        )
    }

    fn finish((filter, filled): Self::Partial) -> Result<Self> {
        filled.require_all().map(|()| filter)
    }
}
