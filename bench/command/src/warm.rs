//! Evens out the cost of fresh memory.

use std::hint::black_box;

use seenit::memory::Buffer;
use seenit::{Memory, Result};

/// Touches `bytes` of memory and frees it, for whatever is timed next.
///
/// A virtual machine hands idle memory back to its host, and the first touch of such a page then
/// costs fifty times as much. Without this, a contender's time would depend on who ran before it.
pub fn warm_memory(bytes: usize) -> Result<()> {
    let mut memory = Buffer::<u8>::zeroed(bytes, &Memory::default())?;
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    black_box(&memory);
    Ok(())
}
