//! A top-k list's stored form.
//!
//! The head is k, the cells, the decay, the seed and the draws made, and then each listed key's
//! count, length and text. The sketch's buckets follow.

use super::sketch::Sketch;
use super::{TopK, TopKSpec};
use crate::Result;
use crate::encoding::{self, Allowance, Fields, Filled, Kind, Part, Parts, require};

impl Parts for TopK {
    const KIND: Kind = Kind::TOP_K;
    type Partial = (TopK, Filled);

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor > 0 {
            return encoding::write_tables(
                [bytemuck::cast_slice(&self.sketch.buckets)],
                cursor,
                out,
            );
        }
        let TopKSpec { k, cells, decay, seed } = self.spec;
        encoding::put(out, [k.into(), cells, decay.to_bits(), seed, self.sketch.draws]);
        for entry in self.list.entries() {
            let text = self.list.text(entry);
            encoding::put(out, [entry.count, text.len() as u64]);
            out.extend_from_slice(text);
        }
        Ok(Some(1))
    }

    fn read_head(head: &mut Fields<'_>, allowance: &mut Allowance) -> Result<Self::Partial> {
        let [k, cells, decay, seed, draws] = head.words()?;
        let spec = TopKSpec { k: k as u32, cells, decay: f64::from_bits(decay), seed };
        require(k <= u32::MAX.into() && spec.check().is_ok())?;
        let mut top = TopK::from_sketch(
            spec,
            Sketch::new(allowance.table(spec.buckets())?, spec.decay, draws),
        );
        while !head.is_empty() {
            let [count, len] = head.words()?;
            let text = head.bytes(len)?;
            let hash = top.hasher.hash(&text);
            require(count > 0 && !top.list.is_full() && top.list.place_of(hash).is_none())?;
            top.list.admit(hash, count, text)?;
        }
        Ok((top, Filled::default()))
    }

    fn read_part(
        (top, filled): &mut Self::Partial,
        part: Part<'_>,
        _: &mut Allowance,
    ) -> Result<()> {
        encoding::read_tables([bytemuck::cast_slice_mut(&mut top.sketch.buckets)], part, filled)
    }

    fn finish((top, filled): Self::Partial) -> Result<Self> {
        filled.require_all().map(|()| top)
    }
}
