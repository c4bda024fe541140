//! Growable lists that count against a host's memory.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::{LINE, Memory};
use crate::{Error, Result};

/// A `Vec` in a host's [`Memory`]. Call [`reserve`] before adding to it.
pub(crate) type List<T> = allocator_api2::vec::Vec<T, ListMemory>;

#[derive(Clone)]
pub(crate) struct ListMemory(Memory);

/// An empty list, which allocates nothing.
pub(crate) fn list<T>(memory: &Memory) -> List<T> {
    List::new_in(ListMemory(memory.clone()))
}

/// Makes room for `len` items in all.
pub(crate) fn reserve<T>(list: &mut List<T>, len: usize) -> Result<()> {
    let more = len.saturating_sub(list.len());
    let reserved = if len == 1 { list.try_reserve_exact(more) } else { list.try_reserve(more) };
    reserved.map_err(|_| Error::OutOfMemory { bytes: len * size_of::<T>() })
}

/// The bytes that a list takes from its memory.
pub(crate) fn list_bytes<T>(list: &List<T>) -> usize {
    (list.capacity() * size_of::<T>()).next_multiple_of(LINE)
}

fn block_size(layout: Layout) -> usize {
    layout.size().max(1).next_multiple_of(LINE)
}

// SAFETY: a source's blocks stay valid until released, and clones share one source.
unsafe impl Allocator for ListMemory {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        assert!(layout.align() <= LINE);
        let block = self.0.source().allocate(block_size(layout)).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller passes the layout that the block was allocated with.
        unsafe { self.0.source().release(block, block_size(layout)) }
    }
}
