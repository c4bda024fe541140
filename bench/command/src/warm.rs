//! Evens out the cost of fresh memory.

use std::hint::black_box;
use std::time::Instant;

use seenit::memory::Buffer;
use seenit::{Memory, Result};

/// Warm memory is touched faster than this, and cold memory far slower.
const WARM_BYTES_A_SECOND: f64 = 5e9;

/// Touches `bytes` of memory and frees it, for whatever is timed next.
///
/// A virtual machine hands idle memory back to its host, and the first touch of such a page then
/// costs fifty times as much. Without this, a contender's time would depend on who ran before it.
pub fn warm_memory(bytes: usize) -> Result<()> {
    // The pages may be handed back just as they are freed, so go on until they come back warm.
    for _ in 0..4 {
        let started = Instant::now();
        let mut memory = Buffer::<u8>::zeroed(bytes, &Memory::default())?;
        memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
        black_box(&memory);
        if started.elapsed().as_secs_f64() < bytes as f64 / WARM_BYTES_A_SECOND {
            break;
        }
    }
    Ok(())
}
