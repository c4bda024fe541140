//! Cuts the inputs into chunks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use super::{Fault, Lines, MOST_RECORD_BYTES, Origin, Records};
use crate::input::{Feed, Input};

/// The first read is small, so that a small input touches little memory.
const FIRST_READ: usize = 16 << 10;

pub struct Reader<'a> {
    waiting: std::slice::Iter<'a, Input>,
    open: Option<(Arc<Origin>, Box<dyn Read + Send>)>,
    lines: Lines,
    /// The start of a record that the last chunk didn't finish.
    carried: Vec<u8>,
    read_bytes: usize,
    chunk_bytes: usize,
    feed: Arc<Feed>,
}

impl<'a> Reader<'a> {
    pub fn new(inputs: &'a [Input], lines: Lines, chunk_bytes: usize, feed: Arc<Feed>) -> Self {
        let read_bytes = FIRST_READ.min(chunk_bytes);
        Self {
            waiting: inputs.iter(),
            open: None,
            lines,
            carried: Vec::new(),
            read_bytes,
            chunk_bytes,
            feed,
        }
    }

    /// Refills `chunk`, waiting only until it has one whole record. False once there is no more
    /// input, or after a chunk with a fault.
    pub fn fill(&mut self, chunk: &mut Records) -> bool {
        (chunk.len, chunk.fault) = (0, None);
        while chunk.len == 0 && chunk.fault.is_none() {
            let result = match self.open.take() {
                Some((origin, source)) => {
                    chunk.origin = Some(origin.clone());
                    self.read_records(origin, source, chunk)
                }
                None => {
                    let Some(input) = self.waiting.next() else { return false };
                    let origin = Arc::new(Origin { name: input.name.clone(), lines: self.lines });
                    chunk.origin = Some(origin.clone());
                    input
                        .open(&self.feed)
                        .map(|source| self.open = Some((origin, source)))
                        .map_err(Fault::from)
                }
            };
            if let Err(fault) = result {
                chunk.fault = Some(fault);
                self.waiting = [].iter();
            }
        }
        chunk.oversized = chunk.keys.bytes.len() > 4 * self.chunk_bytes;
        true
    }

    /// Puts the source back as the open one unless it has ended.
    fn read_records(
        &mut self,
        origin: Arc<Origin>,
        mut source: Box<dyn Read + Send>,
        chunk: &mut Records,
    ) -> Result<(), Fault> {
        let bytes = &mut chunk.keys.bytes;
        let mut filled = self.carried.len();
        at_least(bytes, filled)[..filled].copy_from_slice(&self.carried);
        self.carried.clear();
        loop {
            // A chunk stays within its size unless one record is most of it.
            let room = self.read_bytes.saturating_sub(filled).max(self.read_bytes / 2);
            let read = match source.read(&mut at_least(bytes, filled + room)[filled..filled + room])
            {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            if read == room {
                self.read_bytes = (2 * self.read_bytes).min(self.chunk_bytes);
            }
            if read == 0 {
                let missing = self.lines.missing_end(&bytes[..filled]);
                chunk.len = filled + missing.len();
                at_least(bytes, chunk.len)[filled..chunk.len].copy_from_slice(missing);
                return Ok(());
            }
            let searched = filled;
            filled += read;
            if let Some(cut) = self.lines.last_end(&bytes[..filled], searched) {
                self.carried.extend_from_slice(&bytes[cut..filled]);
                chunk.len = cut;
                self.open = Some((origin, source));
                return Ok(());
            }
            // One byte may be the CR of a line end.
            if filled > MOST_RECORD_BYTES + 1 {
                return Err(Fault { line: Some(0), cause: Records::too_long() });
            }
        }
    }
}

/// Never shortens the buffer, so that it is zeroed only once.
fn at_least(bytes: &mut Vec<u8>, len: usize) -> &mut [u8] {
    bytes.resize(bytes.len().max(len), 0);
    bytes
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Fault { line: None, cause: error.to_string() }
    }
}
