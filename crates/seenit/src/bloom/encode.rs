//! A Bloom filter's stored form.
//!
//! The head is the spec and then, for each layer from the oldest, its probes, bits, segment,
//! capacity and length. The layers' blocks follow. Shapes are stored rather than worked out again,
//! so that better sizing never makes old filters unreadable.

use super::Bloom;
use super::layer::Layer;
use super::layers::Outline;
use crate::Result;
use crate::encoding::{self, Allowance, Fields, Filled, Kind, Part, Parts};

impl Parts for Bloom {
    const KIND: Kind = Kind::BLOOM;
    type Partial = (Bloom, Filled);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            let tables = self.all_layers().map(|layer| bytemuck::cast_slice(layer.blocks()));
            return encoding::write_tables(tables, cursor, out);
        }
        self.outline().write(out);
        Ok(Some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let (Outline { spec, layers: plans }, mut layers) = (Outline::read(head)?, Vec::new());
        for plan in plans {
            layers.push(Layer::from_plan(layers.len(), plan, allowance.table(plan.blocks())?));
        }
        let newest = layers.pop().expect("an outline that was read has a layer");
        Ok((Bloom::from_layers(spec, layers, newest), Filled::default()))
    }

    fn read_part(
        (filter, filled): &mut Self::Partial,
        part: Part<'_>,
        _: &mut Allowance,
    ) -> Result<()> {
        let layers = filter.older.iter_mut().chain([&mut filter.newest]);
        encoding::read_tables(
            layers.map(|layer| bytemuck::cast_slice_mut(layer.blocks_mut())),
            part,
            filled,
        )
    }

    fn finish((filter, filled): Self::Partial) -> Result<Self> {
        filled.require_all().map(|()| filter)
    }
}
