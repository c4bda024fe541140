//! Takes all memory from the server's allocator, so that `used_memory` and `maxmemory` count it.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;

use seenit::Memory;
use seenit::memory::{LINE, Source};

use super::api::api;
use super::{budget, reaper};

/// What a command frees beyond this is left to the background.
const FREED_IN_PLACE: usize = 4 << 20;

/// The memory that every structure lives in. Its blocks are charged to the open [`budget`].
pub fn memory() -> &'static Memory {
    static MEMORY: LazyLock<Memory> = LazyLock::new(|| {
        Memory::from_source(Blocks::new(Heap { allocate: api().TryAlloc, free: api().Free }))
    });
    &MEMORY
}

/// A C allocator, whose blocks are aligned to a pointer at least.
#[derive(Clone, Copy)]
struct Heap {
    allocate: unsafe extern "C" fn(usize) -> *mut u8,
    free: unsafe extern "C" fn(*mut u8),
}

impl Heap {
    /// A block inside a larger one, whose address is kept just before it. Null if refused.
    fn allocate_padded(self, bytes: usize, align: usize) -> *mut u8 {
        // SAFETY: `align` exceeds a pointer's size, so rounding up skips between one pointer and
        // `align` bytes: there is room for the address before the block, and for `bytes` in it.
        unsafe {
            let outer = (self.allocate)(bytes + align);
            if outer.is_null() {
                return outer;
            }
            let block = outer.add(align - outer.addr() % align);
            block.cast::<*mut u8>().sub(1).write(outer);
            block
        }
    }

    /// # Safety
    ///
    /// `block` must come from `allocate_padded`, and is not used again.
    unsafe fn free_padded(self, block: *mut u8) {
        // SAFETY: `allocate_padded` left the outer block's address there.
        unsafe { (self.free)(block.cast::<*mut u8>().sub(1).read()) }
    }

    /// Whether whole cache lines come aligned, as jemalloc's do and glibc's don't.
    fn aligns_lines(self) -> bool {
        // SAFETY: each block is freed once and never read.
        unsafe {
            let samples = [1, 1, 1, 1, 2, 3, 5, 7, 9, 17, 65, 257, 4097, 65537];
            let blocks = samples.map(|lines| (self.allocate)(lines * LINE));
            blocks.iter().for_each(|&block| (self.free)(block));
            blocks.iter().all(|block| block.addr().is_multiple_of(LINE))
        }
    }
}

/// Zeroed, aligned blocks for the structures.
#[derive(Clone, Copy)]
struct Blocks {
    heap: Heap,
    /// Padding would push a power of two into jemalloc's next size class, a quarter larger.
    padded: bool,
}

impl Blocks {
    fn new(heap: Heap) -> Self {
        Self { heap, padded: !heap.aligns_lines() }
    }

    /// # Safety
    ///
    /// `block` must come from this heap, padded if `self.padded`, and is not used again.
    unsafe fn free(&self, block: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { if self.padded { self.heap.free_padded(block) } else { (self.heap.free)(block) } }
    }
}

// SAFETY: `allocate` checks the alignment and zeroes the block, which the heap gave to us alone.
unsafe impl Source for Blocks {
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        if !budget::key_has_room(bytes) {
            return None;
        }
        // SAFETY: a block that is not null has `bytes` bytes, and is either freed or handed out.
        unsafe {
            let block = NonNull::new(match self.padded {
                true => self.heap.allocate_padded(bytes, LINE),
                false => (self.heap.allocate)(bytes),
            })?;
            // The block is counted but untouched, so asking now costs nothing and is exact.
            if !block.addr().get().is_multiple_of(LINE) || !budget::charge(bytes) {
                self.free(block.as_ptr());
                return None;
            }
            zero(block.as_ptr(), bytes);
            Some(block)
        }
    }

    unsafe fn release(&self, block: NonNull<u8>, bytes: usize) {
        let (blocks, block) = (*self, AtomicPtr::new(block.as_ptr()));
        // SAFETY: the block came from `allocate`, and any thread may free it.
        let free = move || unsafe { blocks.free(block.into_inner()) };
        if budget::refund(bytes) > FREED_IN_PLACE { reaper::defer(free) } else { free() }
    }

    /// jemalloc rounds up to one of four sizes in each doubling.
    fn snug(&self, bytes: usize) -> Option<usize> {
        let step = (1 << bytes.max(1).ilog2()) / 4;
        Some(if self.padded || step <= LINE { bytes } else { bytes / step * step })
    }
}

/// Zeroes a block. Writing a large one would stall the server, so Linux is asked to drop its pages
/// instead: they come back zeroed, one by one, as they are touched. A middling one is mostly a
/// table that is filled at once. Its pages may be there already, and the rest come in one call.
///
/// # Safety
///
/// The block must be `bytes` long, ours alone, and in private anonymous memory, as a heap's is.
unsafe fn zero(block: *mut u8, bytes: usize) {
    // SAFETY: the three ranges lie within the block, and together they cover it.
    unsafe {
        #[cfg(target_os = "linux")]
        if bytes >= 16 << 10
            && let page = system_number(libc::_SC_PAGESIZE)
            && bytes >= 4 * page
        {
            let head = block.align_offset(page);
            let middle = (bytes - head) / page * page;
            let is_large = bytes > 4 << 20;
            let advice = if is_large { libc::MADV_DONTNEED } else { libc::MADV_POPULATE_WRITE };
            if libc::madvise(block.add(head).cast(), middle, advice) == 0 && is_large {
                block.write_bytes(0, head);
                return block.add(head + middle).write_bytes(0, bytes - head - middle);
            }
        }
        block.write_bytes(0, bytes);
    }
}

fn system_number(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` only reads.
    unsafe { libc::sysconf(name) }.max(1) as usize
}

/// The machine's memory, or the limit of the server's cgroup if that is lower.
pub fn memory_allowed() -> u64 {
    let machine = system_number(libc::_SC_PHYS_PAGES) * system_number(libc::_SC_PAGESIZE);
    let limit = seenit::memory::cgroup_limit(|file| std::fs::read_to_string(file).ok());
    limit.unwrap_or(u64::MAX).min(machine as u64)
}

/// Rust's own allocations: boxes, replies and the structures' directories.
#[cfg_attr(test, allow(dead_code))]
struct Global;

#[cfg(not(test))]
#[global_allocator]
static GLOBAL: Global = Global;

// SAFETY: the server's blocks are aligned to a pointer; stricter layouts are padded, both ways.
unsafe impl GlobalAlloc for Global {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let heap = Heap { allocate: api().TryAlloc, free: api().Free };
        if layout.align() > size_of::<usize>() {
            return heap.allocate_padded(layout.size(), layout.align());
        }
        // SAFETY: any size may be asked for, on any thread.
        unsafe { (heap.allocate)(layout.size()) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let heap = Heap { allocate: api().TryAlloc, free: api().Free };
        // SAFETY: the same layout leads to the way in which the block was made.
        unsafe {
            match layout.align() > size_of::<usize>() {
                true => heap.free_padded(block),
                false => (heap.free)(block),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use seenit::memory::Buffer;

    use super::*;

    /// The C library's `malloc`, leaving every byte dirty.
    unsafe extern "C" fn dirty_malloc(bytes: usize) -> *mut u8 {
        // SAFETY: the test's sizes are small enough to be granted.
        unsafe { libc::memset(libc::malloc(bytes), 0xff, bytes).cast() }
    }

    unsafe extern "C" fn free(block: *mut u8) {
        // SAFETY: the block came from `malloc`.
        unsafe { libc::free(block.cast()) }
    }

    #[test]
    fn a_server_built_on_libc_malloc_gives_aligned_zeroed_blocks() {
        let memory = Memory::from_source(Blocks::new(Heap { allocate: dirty_malloc, free }));
        for bytes in [1, 64, 100, 4096, 70_000, 1 << 20, (5 << 20) + 64] {
            let buffer = Buffer::<u8>::zeroed(bytes, &memory).unwrap();
            assert!(buffer.as_ptr().addr().is_multiple_of(LINE));
            assert!(buffer.iter().all(|&byte| byte == 0));
        }
    }
}
