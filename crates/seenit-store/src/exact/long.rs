//! A lane's changed keys that are too long to keep in memory.

use seenit::Key;

use super::runs::Runs;
use crate::file::Volume;
use crate::tree::FarText;
use crate::{Result, Scratch};

#[derive(Default)]
pub(super) struct LongKeys {
    volume: Option<Volume>,
    /// Each one's place, offset and length. There is at most one for each MiB of input.
    list: Vec<[u64; 3]>,
}

impl LongKeys {
    /// Adds a text, and says whether it was new.
    pub fn insert(&mut self, text: &[u8], order: &Runs, scratch: &Scratch) -> Result<bool> {
        let volume = match &mut self.volume {
            Some(volume) => volume,
            none => none.insert(scratch.volume()?),
        };
        let place = order.sides[1].place(Key::Bytes(text));
        for &[_, offset, len] in self.list.iter().filter(|[own, ..]| *own == place) {
            if (FarText { volume, offset, len }).equals(text)? {
                return Ok(false);
            }
        }
        let FarText { offset, len, .. } = FarText::write(volume, text)?;
        self.list.push([place, offset, len]);
        Ok(true)
    }
}
