//! Finds the leaf whose range holds a key, without a branch that depends on the key.

use std::hint::select_unpredictable;

use super::leaf::Leaf;
use crate::memory::{List, list, list_bytes, reserve};
use crate::{Memory, Result};

/// With several cells for each leaf, evenly spread leaves need one compare to tell apart.
const CELLS_A_LEAF: usize = 4;

/// A table of equal cells gives the first candidate, and a binary search of fixed length the
/// rest. However the ranges bunch up, the search is never worse than one over all of them.
pub(super) struct Directory {
    /// The last key of each leaf, then `u64::MAX` as far as a search can read.
    lasts: List<u64>,
    cells: List<u32>,
    /// The first key of the first cell, and the log of a cell's width.
    origin: u64,
    shift: u32,
    /// Half the length of the search: a power of two, or zero.
    stride: usize,
}

impl Directory {
    /// The directory of a single leaf, which needs no memory.
    pub(super) fn new(memory: &Memory) -> Self {
        Self { lasts: list(memory), cells: list(memory), origin: 0, shift: 0, stride: 0 }
    }

    /// Makes room, so that indexing up to `leaves` leaves can't fail.
    pub(super) fn reserve(&mut self, leaves: usize) -> Result<()> {
        if leaves > 1 {
            reserve(&mut self.lasts, 3 * leaves)?;
            reserve(&mut self.cells, 2 * CELLS_A_LEAF * leaves)?;
        }
        Ok(())
    }

    pub(super) fn index(&mut self, leaves: &[Leaf]) {
        self.lasts.clear();
        self.cells.clear();
        self.stride = 0;
        let [_, second, ..] = leaves else { return };
        self.lasts.extend(leaves.iter().map(|leaf| leaf.last));
        self.origin = second.first;
        let span = leaves[leaves.len() - 1].first - self.origin;
        self.shift = (span / (CELLS_A_LEAF * leaves.len()) as u64).max(1).ilog2() + 1;

        let (mut leaf, mut most) = (0, 1);
        let last_cell = span >> self.shift;
        for cell in 0..=last_cell {
            let first = leaf;
            self.cells.push(first as u32);
            let next_cell =
                if cell < last_cell { self.origin + ((cell + 1) << self.shift) } else { u64::MAX };
            while self.lasts[leaf] < next_cell {
                leaf += 1;
            }
            most = most.max(leaf - first + 1);
        }
        self.stride = most.next_power_of_two() / 2;
        self.lasts.resize(leaves.len() + 2 * self.stride, u64::MAX);
    }

    #[inline(always)]
    pub(super) fn finder(&self) -> Finder<'_> {
        let cells = if self.cells.is_empty() { &[0] } else { &self.cells[..] };
        Finder {
            lasts: &self.lasts,
            cells,
            origin: self.origin,
            shift: self.shift,
            stride: self.stride,
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, key: u64) -> usize {
        self.finder().find(key)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        list_bytes(&self.lasts) + list_bytes(&self.cells)
    }
}

/// A copy of a directory's fields, which a loop that writes to leaves can keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Finder<'a> {
    lasts: &'a [u64],
    cells: &'a [u32],
    origin: u64,
    shift: u32,
    stride: usize,
}

impl Finder<'_> {
    #[inline(always)]
    pub(super) fn find(self, key: u64) -> usize {
        let cell = key.saturating_sub(self.origin) >> self.shift;
        let mut leaf = self.cells[cell.min(self.cells.len() as u64 - 1) as usize] as usize;
        let mut stride = self.stride;
        while stride > 0 {
            leaf = select_unpredictable(self.lasts[leaf + stride - 1] < key, leaf + stride, leaf);
            stride /= 2;
        }
        leaf
    }

    /// Calls `found` with each key's position and leaf.
    #[inline(always)]
    pub(super) fn find_each(self, keys: &[u64], mut found: impl FnMut(usize, usize)) {
        // Evenly spread leaves take one step, and a loop that knows so is much shorter.
        if self.stride == 1 {
            for (i, &key) in keys.iter().enumerate() {
                found(i, Self { stride: 1, ..self }.find(key));
            }
        } else {
            for (i, &key) in keys.iter().enumerate() {
                found(i, self.find(key));
            }
        }
    }
}
