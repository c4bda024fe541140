//! Where a structure's memory comes from, and how much it may have.

mod buffer;
mod cgroup;
mod list;
mod pool;

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

pub use buffer::Buffer;
#[doc(hidden)]
pub use cgroup::cgroup_limit;
pub(crate) use list::{List, list, list_bytes, reserve};
use pool::Pool;

/// The size of a cache line, and the alignment of every block.
pub const LINE: usize = 64;

/// A host's allocator.
///
/// # Safety
///
/// A block from `allocate` must be zeroed, aligned to [`LINE`], at least as long as asked, and
/// the caller's alone until it is released.
pub unsafe trait Source: Send + Sync {
    /// A zeroed block, or `None` to refuse. `bytes` is a positive multiple of [`LINE`].
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>>;

    /// Takes a block back.
    ///
    /// # Safety
    ///
    /// `block` must come from `allocate(bytes)` on this source, and is not used again.
    unsafe fn release(&self, block: NonNull<u8>, bytes: usize);

    /// A host that values memory over the speed of growth gives the largest size, up to `bytes`,
    /// that it serves without waste. That must be whole lines, at least four fifths of `bytes`,
    /// and no less than the power of two below it. Tables then start fuller.
    fn snug(&self, bytes: usize) -> Option<usize> {
        let _ = bytes;
        None
    }
}

/// A handle on a source of memory. Clones share the source, and so its limit.
///
/// The default has no limit. It takes small blocks from the global allocator and large ones
/// from huge pages, which spare big tables most of their TLB misses.
#[derive(Clone, Default)]
pub struct Memory(
    /// Boxed so that the handle, which every buffer holds, is one word.
    Option<Arc<Box<dyn Source>>>,
);

impl Memory {
    /// Memory that never has more than `bytes` mapped, gaps between blocks included.
    pub fn capped(bytes: usize) -> Self {
        Self::from_source(Pool::new(bytes))
    }

    /// Memory from the host's own allocator.
    pub fn from_source(source: impl Source + 'static) -> Self {
        Self(Some(Arc::new(Box::new(source))))
    }

    /// [`Source::snug`], in lines.
    pub(crate) fn snug_lines(&self, lines: usize) -> Option<usize> {
        Some(self.source().snug(lines.saturating_mul(LINE))? / LINE)
    }

    fn source(&self) -> &dyn Source {
        self.0.as_deref().map_or(&Unlimited, Box::as_ref)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}

/// The default source.
struct Unlimited;

static SHARED_POOL: Pool = Pool::new(usize::MAX);

impl Unlimited {
    /// The layout of a block small enough for the global allocator.
    fn small(bytes: usize) -> Option<Layout> {
        Layout::from_size_align(bytes, LINE).ok().filter(|_| bytes <= 4096)
    }
}

// SAFETY: both allocators give zeroed, aligned blocks, and a block's size says which owns it.
unsafe impl Source for Unlimited {
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        match Self::small(bytes) {
            // SAFETY: only this module reaches this private source, and it never asks for 0 bytes.
            Some(layout) => NonNull::new(unsafe { alloc::alloc_zeroed(layout) }),
            None => SHARED_POOL.allocate(bytes),
        }
    }

    unsafe fn release(&self, block: NonNull<u8>, bytes: usize) {
        // SAFETY: the same size leads to the allocator that gave the block.
        unsafe {
            match Self::small(bytes) {
                Some(layout) => alloc::dealloc(block.as_ptr(), layout),
                None => SHARED_POOL.release(block, bytes),
            }
        }
    }
}
