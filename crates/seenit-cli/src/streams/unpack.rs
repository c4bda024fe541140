//! Turns a stream into text: decompresses it, decodes it, or says what it is instead.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::bufread::MultiGzDecoder;

pub type Stream = Box<dyn Read + Send>;

/// The first read is small, so that a small input touches little memory.
pub const FIRST_READ: usize = 16 << 10;
/// The size of the buffer between a file and its decompressor or decoder.
const BUFFER: usize = 128 << 10;
/// Inflating starts each block slowly, until its window lies within it, so those are larger.
const GZIP_BLOCK: usize = 3 * BUFFER;

/// What the first bytes of a stream reveal.
#[derive(Clone, Copy)]
enum Signature {
    Gzip,
    Zstd,
    Mark(&'static Encoding),
    /// What it is, and what to do about it.
    Foreign(&'static str),
}

const WORKBOOK: &str = "this is a zip archive, such as an .xlsx workbook; save the sheet as CSV, \
    or unpack the archive";

/// The first that matches counts.
static SIGNATURES: [(&[u8], Signature); 13] = [
    (b"\x1f\x8b\x08", Signature::Gzip),
    (b"\x28\xb5\x2f\xfd", Signature::Zstd),
    // pzstd starts with a skippable frame.
    (b"\x50\x2a\x4d\x18", Signature::Zstd),
    (
        b"\xff\xfe\0\0",
        Signature::Foreign("this is UTF-32; convert it with `iconv -f utf-32 -t utf-8`"),
    ),
    (b"\xff\xfe", Signature::Mark(UTF_16LE)),
    (b"\xfe\xff", Signature::Mark(UTF_16BE)),
    (b"\xef\xbb\xbf", Signature::Mark(UTF_8)),
    (b"PK\x03\x04", Signature::Foreign(WORKBOOK)),
    (
        b"\xd0\xcf\x11\xe0\xa1\xb1",
        Signature::Foreign("this is an .xls workbook; save the sheet as CSV"),
    ),
    (b"\xfd7zXZ\0", Signature::Foreign("this is xz data; pipe it through `xz -dc`")),
    (b"BZh91AY&SY", Signature::Foreign("this is bzip2 data; pipe it through `bzip2 -dc`")),
    (b"\x04\x22\x4d\x18", Signature::Foreign("this is LZ4 data; pipe it through `lz4 -dc`")),
    (b"PAR1\x15", Signature::Foreign("this is a Parquet file; export it as CSV")),
];

/// How inputs are turned into text.
#[derive(Clone, Copy)]
pub struct Unpacking {
    /// The encoding of an input that has no byte-order mark. Without it bytes pass unchanged.
    pub encoding: Option<&'static Encoding>,
    /// Only compression is undone: no byte-order mark is heeded, and nothing is refused.
    pub raw: bool,
    /// The most history that a zstd stream may need. A power of two.
    pub zstd_window: usize,
}

impl Unpacking {
    /// The memory that an input needs if it starts like this, or whatever it starts like.
    pub fn memory_for(self, start: Option<[u8; 4]>) -> usize {
        let buffers = ReadAhead::BLOCKS * GZIP_BLOCK + 8 * BUFFER;
        match start.map(|start| signature_of(&start)) {
            None | Some(Some(Signature::Zstd)) => self.zstd_window + buffers,
            Some(Some(Signature::Gzip)) => buffers,
            Some(_) => 0,
        }
    }

    /// Like its source, the text is readable as soon as any of it has arrived.
    pub fn open(self, source: Stream) -> io::Result<Stream> {
        let buffered = |source| BufReader::with_capacity(BUFFER, source);
        let (signature, text) = match sniff(source)? {
            (Some(Signature::Gzip), source) => {
                let decoder = MultiGzDecoder::new(buffered(source));
                sniff(ReadAhead::start(Inflating("gzip", decoder), GZIP_BLOCK)?)?
            }
            (Some(Signature::Zstd), source) => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(source))?;
                decoder.window_log_max(self.zstd_window.ilog2())?;
                sniff(ReadAhead::start(Inflating("zstd", decoder), BUFFER)?)?
            }
            plain => plain,
        };
        let encoding = match signature {
            _ if self.raw => self.encoding,
            Some(Signature::Mark(marked)) => Some(marked).filter(|&marked| marked != UTF_8),
            Some(Signature::Foreign(what)) => return Err(io::Error::other(what)),
            Some(_) => return Err(io::Error::other("this is compressed twice; unpack it once")),
            None => self.encoding,
        };
        Ok(match encoding {
            Some(encoding) => Box::new(Decoding::new(encoding, buffered(text))),
            None => text,
        })
    }
}

fn signature_of(start: &[u8]) -> Option<Signature> {
    SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, signature)| signature)
}

/// Looks at a stream's first bytes, and gives the stream back whole. It waits for more only while
/// they are the beginning of a signature.
fn sniff(mut source: Stream) -> io::Result<(Option<Signature>, Stream)> {
    let (mut start, mut len) = (vec![0; FIRST_READ], 0);
    while SIGNATURES.iter().any(|(magic, _)| len < magic.len() && magic.starts_with(&start[..len]))
    {
        match read_some(&mut source, &mut start[len..])? {
            0 => {
                // A terminal would wait for a second Ctrl-D.
                source = Box::new(io::empty());
                break;
            }
            read => len += read,
        }
    }
    start.truncate(len);
    Ok((signature_of(&start), Box::new(Cursor::new(start).chain(source))))
}

/// One read that no signal cuts short.
pub fn read_some(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match source.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read,
        }
    }
}

/// A decompressor whose errors name its format.
struct Inflating<R>(&'static str, R);

impl<R: Read> Read for Inflating<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(format, decoder) = self;
        decoder.read(buffer).map_err(|error| {
            io::Error::other(match error.kind() {
                _ if error.raw_os_error().is_some() => return error,
                io::ErrorKind::UnexpectedEof => format!("the {format} stream is cut off"),
                _ if error.to_string().contains("too much memory") => format!(
                    "the {format} stream's window doesn't fit; raise --memory, or pipe it through \
                     `zstd -dc --long=31`"
                ),
                _ => format!("the {format} stream is damaged: {error}"),
            })
        })
    }
}

/// Reads on a thread of its own. Decompressing is the slowest step and can't be shared, so it
/// should never wait for a worker to be free.
struct ReadAhead {
    /// Blocks with how much of each is filled. An empty one is the last.
    filled: Receiver<io::Result<(Vec<u8>, usize)>>,
    spent: Sender<Vec<u8>>,
    block: Vec<u8>,
    unread: Range<usize>,
    ended: bool,
}

impl ReadAhead {
    const BLOCKS: usize = 6;

    fn start(mut source: impl Read + Send + 'static, block_bytes: usize) -> io::Result<Stream> {
        let ((fill, filled), (spent, free)) = (mpsc::channel(), mpsc::channel::<Vec<u8>>());
        // It ends when the reader is dropped, and with it `spent`.
        thread::Builder::new().spawn(move || {
            let fresh = (0..Self::BLOCKS).map(|_| vec![0; block_bytes]);
            for mut block in fresh.chain(free) {
                let read = read_some(&mut source, &mut block);
                if !matches!(read, Ok(1..)) {
                    // The next input's window must not come on top of this one.
                    drop(source);
                    return drop(fill.send(read.map(|len| (block, len))));
                }
                let _ = fill.send(read.map(|len| (block, len)));
            }
        })?;
        Ok(Box::new(Self { filled, spent, block: Vec::new(), unread: 0..0, ended: false }))
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && !self.ended {
            let (block, len) = self.filled.recv().map_err(io::Error::other)??;
            let spent = std::mem::replace(&mut self.block, block);
            if !spent.is_empty() {
                let _ = self.spent.send(spent);
            }
            (self.unread, self.ended) = (0..len, len == 0);
        }
        let len = (&self.block[self.unread.clone()]).read(buffer)?;
        self.unread.start += len;
        Ok(len)
    }
}

/// Decodes to UTF-8. A malformed byte is an error: replacing it would merge different keys.
struct Decoding {
    decoder: Decoder,
    source: BufReader<Stream>,
    /// How the last call of the decoder ended.
    last: DecoderResult,
    ended: bool,
}

impl Decoding {
    fn new(encoding: &'static Encoding, source: BufReader<Stream>) -> Self {
        let decoder = encoding.new_decoder_with_bom_removal();
        Self { decoder, source, last: DecoderResult::InputEmpty, ended: false }
    }
}

impl Read for Decoding {
    /// `buffer` must have room for a whole character.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let DecoderResult::Malformed(..) = self.last {
                let name = self.decoder.encoding().name();
                return Err(io::Error::other(format!("the text is not valid {name}")));
            }
            if self.ended {
                return Ok(0);
            }
            let bytes = self.source.fill_buf()?;
            let at_end = bytes.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, buffer, at_end);
            self.source.consume(read);
            self.last = result;
            self.ended = at_end && self.last == DecoderResult::InputEmpty;
            if written > 0 {
                return Ok(written);
            }
        }
    }
}
