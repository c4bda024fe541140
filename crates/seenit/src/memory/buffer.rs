//! An owned, zeroed, cache-aligned slice.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::{LINE, Memory};
use crate::{Error, Result};

/// A fixed-length slice of plain data in a host's [`Memory`], aligned to a cache line.
pub struct Buffer<T: Pod> {
    start: NonNull<T>,
    len: usize,
    memory: Memory,
}

// SAFETY: a buffer owns its block, as a `Box<[T]>` does, and its source is `Send + Sync`.
unsafe impl<T: Pod + Send> Send for Buffer<T> {}
// SAFETY: as above; `&Buffer` only lends out `&[T]`.
unsafe impl<T: Pod + Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    /// A buffer of no items, which allocates nothing.
    pub fn empty(memory: &Memory) -> Self {
        const { assert!(align_of::<T>() <= LINE && size_of::<T>() > 0) };
        Self { start: NonNull::dangling(), len: 0, memory: memory.clone() }
    }

    /// `len` zeroed items, or [`Error::OutOfMemory`].
    pub fn zeroed(len: usize, memory: &Memory) -> Result<Self> {
        let mut buffer = Self::empty(memory);
        if len > 0 {
            let bytes = len.saturating_mul(size_of::<T>());
            let block = (bytes <= isize::MAX as usize - LINE)
                .then(|| memory.source().allocate(bytes.next_multiple_of(LINE)));
            buffer.start = block.flatten().ok_or(Error::OutOfMemory { bytes })?.cast();
            buffer.len = len;
        }
        Ok(buffer)
    }

    /// A copy in the same memory, or [`Error::OutOfMemory`].
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = Self::zeroed(self.len, &self.memory)?;
        copy.copy_from_slice(self);
        Ok(copy)
    }

    /// The memory that this buffer lives in.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Where an item is, if there is one. Whoever holds the buffer mutably may write there.
    #[inline(always)]
    pub(crate) fn pointer(&self, at: usize) -> Option<NonNull<T>> {
        // SAFETY: the item is within the block.
        (at < self.len).then(|| unsafe { self.start.add(at) })
    }

    /// The bytes taken from that memory.
    pub fn bytes(&self) -> usize {
        (self.len * size_of::<T>()).next_multiple_of(LINE)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the block is ours, aligned and `len` items long, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `&mut self` makes the borrow unique.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: `zeroed` took this block, of this size, from this source.
            unsafe { self.memory.source().release(self.start.cast(), self.bytes()) }
        }
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}
