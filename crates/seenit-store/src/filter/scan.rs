//! Reads and writes a layer's blocks in rising order.

use std::sync::Arc;

use bytemuck::Zeroable;
use seenit::layers::{Block, Mark, Plan};

use super::marks::Source;
use super::pages::{PAGE_BYTES, PageReader, Table, TableWriter};
use crate::Result;
use crate::file::Volume;

pub(super) const BLOCK_BYTES: u64 = size_of::<Block>() as u64;
pub(super) const PAGE_BLOCKS: u64 = PAGE_BYTES as u64 / BLOCK_BYTES;
/// Streams go through this many blocks at a time.
pub(super) const SLAB_BLOCKS: u64 = 1 << 11;

/// Calls `visit` with room for each slab of a layer in turn, and the number of its first block.
pub(super) fn for_each_slab(
    plan: &Plan,
    mut visit: impl FnMut(u64, &mut [Block]) -> Result<()>,
) -> Result<()> {
    let mut slab = vec![Block::zeroed(); SLAB_BLOCKS.min(plan.blocks()) as usize];
    (0..plan.blocks()).step_by(SLAB_BLOCKS as usize).try_for_each(|first| {
        visit(first, &mut slab[..SLAB_BLOCKS.min(plan.blocks() - first) as usize])
    })
}

/// Writes a layer's pages, whose blocks `fill` gives.
pub(super) fn write_pages(
    plan: &Plan,
    volume: &Arc<Volume>,
    mut fill: impl FnMut(u64, &mut [Block]) -> Result<()>,
) -> Result<Table> {
    let mut writer = TableWriter::new(volume);
    for_each_slab(plan, |first, slab| {
        fill(first, slab)?;
        writer.push(bytemuck::cast_slice(slab))
    })?;
    writer.finish()
}

/// Reads a layer's blocks in rising order.
pub(super) struct Scan<'a> {
    /// With the marks to take back from it, last first.
    pub image: Option<(&'a [Block], Vec<Mark>)>,
    pub pages: Option<PageReader<'a>>,
    pub marks: Vec<Source<'a>>,
}

impl Scan<'_> {
    /// Gives the blocks from number `first` on.
    pub fn fill(&mut self, first: u64, blocks: &mut [Block]) -> Result<()> {
        if self.image.is_none() && self.pages.is_none() {
            bytemuck::fill_zeroes(blocks);
        }
        self.fill_zeroed(first, blocks)
    }

    /// The same, for blocks that are all zeros.
    #[inline(always)]
    pub fn fill_zeroed(&mut self, first: u64, blocks: &mut [Block]) -> Result<()> {
        let end = first + blocks.len() as u64;
        if let Some((image, staged)) = &mut self.image {
            blocks.copy_from_slice(&image[first as usize..end as usize]);
            while let Some(mark) = staged.pop_if(|mark| { mark.block } < end) {
                mark.block.checked_sub(first).inspect(|&at| mark.flip(&mut blocks[at as usize]));
            }
        }
        let mut next = first;
        while let Some(pages) = self.pages.as_mut().filter(|_| next < end) {
            let (page, skipped) = (pages.page(next / PAGE_BLOCKS)?, next % PAGE_BLOCKS);
            let own = page.as_chunks::<64>().0[skipped as usize..].iter();
            for (block, bytes) in blocks[(next - first) as usize..].iter_mut().zip(own) {
                *block = bytemuck::pod_read_unaligned(bytes);
            }
            next += PAGE_BLOCKS - skipped;
        }
        for source in &mut self.marks {
            source.visit(
                first..end,
                #[inline(always)]
                |mark| mark.flip(&mut blocks[(mark.block - first) as usize]),
            )?;
        }
        Ok(())
    }
}
