//! Cuts the inputs into chunks of whole records.

use std::io;
use std::sync::Arc;

use super::format::Opening;
use super::lines::FirstEnd;
use super::table::Progress;
use super::{Content, Fault, Format, MOST_RECORD_BYTES, Origin, Records, Shape};
use crate::streams::input::{Feed, Input};
use crate::streams::unpack::{FIRST_READ, Stream, read_some};

/// The encoding of an input's keys is judged by this much of it.
const EARLY_BYTES: usize = 64 << 10;

pub struct Reader<'a> {
    waiting: std::slice::Iter<'a, Input>,
    open: Option<(Arc<Origin>, Stream)>,
    /// How much of the open input has gone into chunks, up to [`EARLY_BYTES`].
    given: usize,
    first_end: FirstEnd,
    format: Arc<Format>,
    /// Whether the records are printed, so that all inputs must be written alike.
    printing: bool,
    /// The first input that isn't plain lines.
    first: Option<Arc<Origin>>,
    /// What has been read and is in no chunk yet.
    carried: Vec<u8>,
    read_bytes: usize,
    chunk_bytes: usize,
    feed: Arc<Feed>,
}

impl<'a> Reader<'a> {
    pub fn new(
        inputs: &'a [Input],
        format: Arc<Format>,
        printing: bool,
        chunk_bytes: usize,
        feed: Arc<Feed>,
    ) -> Self {
        Self {
            waiting: inputs.iter(),
            open: None,
            given: 0,
            first_end: FirstEnd::Unseen,
            format,
            printing,
            first: None,
            carried: Vec::new(),
            read_bytes: FIRST_READ.min(chunk_bytes),
            chunk_bytes,
            feed,
        }
    }

    /// Refills `chunk`, waiting only until it has one whole record. False once there is no more
    /// input, or after a chunk with a fault.
    pub fn fill(&mut self, chunk: &mut Records) -> bool {
        (chunk.len, chunk.fault) = (0, None);
        // The keys built for its last records don't make a chunk oversized.
        chunk.keys.bytes.truncate(4 * self.chunk_bytes);
        while chunk.len == 0 && chunk.fault.is_none() {
            chunk.content = Content::Records;
            let result = match self.open.take() {
                Some((origin, source)) => {
                    chunk.origin = Some(origin.clone());
                    self.read_records(origin, source, chunk)
                }
                None => {
                    let Some(input) = self.waiting.next() else { return false };
                    chunk.origin = Some(self.origin(input, Shape::Lines));
                    self.begin(input, chunk)
                }
            };
            if let Err(fault) = result {
                chunk.fault = Some(fault);
                self.waiting = [].iter();
            }
        }
        chunk.oversized = chunk.keys.bytes.len() > 4 * self.chunk_bytes;
        chunk.early = self.given < EARLY_BYTES;
        self.given = EARLY_BYTES.min(self.given + chunk.len);
        true
    }

    fn origin(&self, input: &Input, shape: Shape) -> Arc<Origin> {
        Arc::new(Origin { name: input.name.clone(), shape, format: self.format.clone() })
    }

    /// Opens an input and reads until its shape is known. A heading goes into `chunk`.
    fn begin(&mut self, input: &Input, chunk: &mut Records) -> Result<(), Fault> {
        let source = input.open(&self.feed).and_then(|source| self.format.unpacking.open(source));
        let (mut source, mut start, mut ended) =
            (source.map_err(Fault::of_file)?, Vec::new(), false);
        let Opening { shape, heading_bytes, heading_lines } = loop {
            if let Some(opening) = self.format.recognise(&input.name, &start, ended)? {
                break opening;
            }
            let filled = start.len();
            start.resize(filled + filled.max(FIRST_READ), 0);
            let read = read_some(&mut source, &mut start[filled..]).map_err(|error| {
                Fault::of_reading(error, memchr::memchr_iter(b'\n', &start[..filled]).count())
            })?;
            start.truncate(filled + read);
            if read == 0 {
                (ended, source) = (true, Box::new(io::empty()));
                start.extend_from_slice(self.format.lines.with_lone_cr(true).missing_end(&start));
            }
        };
        let origin = self.origin(input, shape);
        chunk.content = self.admit(&origin)?;
        (chunk.origin, chunk.len, chunk.lines) =
            (Some(origin.clone()), heading_bytes, heading_lines);
        at_least(&mut chunk.keys.bytes, chunk.len)[..chunk.len]
            .copy_from_slice(&start[..chunk.len]);
        if !start.is_empty() {
            source = Box::new(io::Read::chain(io::Cursor::new(start.split_off(chunk.len)), source));
        }
        (self.open, self.given, self.first_end) = (Some((origin, source)), 0, FirstEnd::Unseen);
        Ok(())
    }

    /// Checks that an input goes with the first, and says what its heading is.
    fn admit(&mut self, origin: &Arc<Origin>) -> Result<Content, Fault> {
        let clash =
            match (&origin.shape, self.first.as_ref().map(|first| (&first.shape, &first.name))) {
                (Shape::Lines, _) => None,
                (_, None) => {
                    self.first = Some(origin.clone());
                    return Ok(Content::FirstHeading);
                }
                (Shape::Table(table), Some((Shape::Table(first), name))) => {
                    table.clash_with(first, name, self.printing)
                }
                (Shape::Json(_), Some((Shape::Json(_), _))) => None,
                (_, Some((_, name))) => self.printing.then(|| {
                    format!(
                        "can't be printed after {name}: one is a table and the other JSON Lines"
                    )
                }),
            };
        clash.map_or(Ok(Content::LaterHeading), |cause| Err(Fault::of_file(cause)))
    }

    /// Puts the source back as the open one unless it has ended.
    fn read_records(
        &mut self,
        origin: Arc<Origin>,
        mut source: Stream,
        chunk: &mut Records,
    ) -> Result<(), Fault> {
        let bytes = &mut chunk.keys.bytes;
        let mut filled = self.carried.len();
        at_least(bytes, filled)[..filled].copy_from_slice(&self.carried);
        self.carried.clear();
        let (lines, mut progress) = (self.format.lines_of(&origin.shape), Progress::default());
        loop {
            // A chunk stays within its size unless one record is most of it.
            let room = self.read_bytes.saturating_sub(filled).max(self.read_bytes / 2);
            let read =
                read_some(&mut source, &mut at_least(bytes, filled + room)[filled..filled + room])
                    .map_err(|error| Fault::of_reading(error, 0))?;
            if read == room {
                self.read_bytes = (2 * self.read_bytes).min(self.chunk_bytes);
            }
            if read == 0 {
                // With no LF after them, CRs end lines whatever came before.
                chunk.lone_cr = true;
                let missing = lines.with_lone_cr(true).missing_end(&bytes[..filled]);
                chunk.len = filled + missing.len();
                at_least(bytes, chunk.len)[filled..chunk.len].copy_from_slice(missing);
                return Ok(());
            }
            let searched = filled;
            filled += read;
            let cut = match &origin.shape {
                Shape::Table(table) => table.dialect.whole_rows(&bytes[..filled], &mut progress),
                _ => lines.cut(&bytes[..filled], searched, &mut self.first_end)?,
            };
            if cut > 0 {
                self.carried.extend_from_slice(&bytes[cut..filled]);
                (chunk.len, chunk.lone_cr) = (cut, self.first_end != FirstEnd::Lf);
                self.open = Some((origin, source));
                return Ok(());
            }
            // One byte may be the CR of a line end.
            if filled > MOST_RECORD_BYTES + 1 {
                let why =
                    if progress.is_in_quotes() { ": a quote in it is not closed" } else { "" };
                return Err(Fault { line: Some(0), cause: Records::too_long() + why });
            }
        }
    }
}

/// Never shortens the buffer, so that it is zeroed only once.
fn at_least(bytes: &mut Vec<u8>, len: usize) -> &mut [u8] {
    bytes.resize(bytes.len().max(len), 0);
    bytes
}

impl Fault {
    /// Damage to the text has a line. A failure of the system has none.
    fn of_reading(error: io::Error, line: usize) -> Self {
        Fault {
            line: error.raw_os_error().is_none().then_some(line as u64),
            cause: error.to_string(),
        }
    }
}
