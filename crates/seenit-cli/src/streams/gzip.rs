//! Writes one gzip member on several threads.
//!
//! Each piece is deflated alone, knowing the window before it, and ends on a byte boundary. So
//! the pieces join into one stream, which is the same for any number of threads.

use std::io::{self, Write};
use std::thread;

use flate2::{Compress, Compression, Crc, FlushCompress};

const PIECE: usize = 256 << 10;
const WINDOW: usize = 32 << 10;
/// A piece, what it is packed to, and the compressor's state.
pub const BYTES_A_THREAD: usize = 1 << 20;

/// The magic number and deflate; no name or time; from Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// An empty last block.
const END: [u8; 2] = [3, 0];

#[derive(Default)]
pub struct Gzip {
    /// The window, and then the text that waits.
    text: Vec<u8>,
    window: usize,
    crc: Crc,
}

impl Gzip {
    pub fn write(
        &mut self,
        mut bytes: &[u8],
        threads: usize,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = (self.window + threads * PIECE).saturating_sub(self.text.len());
            self.text.extend(bytes.split_off(..room.min(bytes.len())).unwrap_or_default());
            if !bytes.is_empty() {
                self.pack(out)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.pack(out)?;
        let (sum, len) = (self.crc.sum().to_le_bytes(), self.crc.amount().to_le_bytes());
        out.write_all(&[&END[..], &sum, &len].concat())
    }

    fn pack(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.window == 0 {
            out.write_all(&HEADER)?;
        }
        let text = &self.text[..];
        let job = |start: usize| {
            let piece = &text[start..text.len().min(start + PIECE)];
            move || deflate(&text[start.saturating_sub(WINDOW)..start], piece)
        };
        thread::scope(|scope| {
            let mut starts = (self.window..text.len()).step_by(PIECE);
            let Some(first) = starts.next() else { return Ok(()) };
            let spawn = |start| (thread::Builder::new().spawn_scoped(scope, job(start)), start);
            let others = Vec::from_iter(starts.map(spawn));
            out.write_all(&job(first)()?)?;
            others.into_iter().try_for_each(|(thread, start)| match thread {
                Ok(thread) => out.write_all(&thread.join().expect("a panic ends the process")?),
                // The system refused a thread.
                Err(_) => out.write_all(&job(start)()?),
            })
        })?;
        self.crc.update(&text[self.window..]);
        self.text.drain(..text.len().saturating_sub(WINDOW));
        self.window = self.text.len();
        Ok(())
    }
}

fn deflate(window: &[u8], piece: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflater = Compress::new(Compression::default(), false);
    deflater.set_dictionary(window)?;
    let mut packed = Vec::new();
    // The flush is complete once it leaves room.
    while packed.len() == packed.capacity() {
        packed.reserve_exact(PIECE / 2);
        let rest = &piece[deflater.total_in() as usize..];
        deflater.compress_vec(rest, &mut packed, FlushCompress::Sync)?;
    }
    Ok(packed)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn any_text_comes_back_from_one_member_whatever_the_threads() {
        let mut random = SmallRng::seed_from_u64(1);
        for (len, letters) in [(0, 1), (9, 3), (PIECE, 0), (2 * PIECE, 255), (3 * PIECE + 1, 1)] {
            let text = Vec::from_iter((0..len).map(|_| random.random_range(0..=letters)));
            let [one, three] = [1, 3].map(|threads| {
                let (mut gzip, mut packed) = (Gzip::default(), Vec::new());
                text.chunks(100_003)
                    .for_each(|text| gzip.write(text, threads, &mut packed).unwrap());
                gzip.finish(&mut packed).unwrap();
                packed
            });
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&one[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == text && one == three, "{len}");
        }
    }
}
