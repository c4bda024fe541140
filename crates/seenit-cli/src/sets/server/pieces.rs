//! The pieces of a server's dump as one stream.

use std::io::{self, Read};

pub struct Pieces<I> {
    pieces: I,
    piece: io::Cursor<Vec<u8>>,
    /// Why the stream ended early.
    pub failure: Option<seenit_redis::Error>,
}

impl<I> Pieces<I> {
    pub fn new(pieces: I) -> Self {
        Self { pieces, piece: io::Cursor::default(), failure: None }
    }
}

impl<I: Iterator<Item = seenit_redis::Result<Vec<u8>>>> Read for Pieces<I> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            // A piece can be 15 MiB, so the old one goes before the next comes.
            self.piece = io::Cursor::default();
            match self.pieces.next() {
                Some(Ok(piece)) => self.piece = io::Cursor::new(piece),
                Some(Err(error)) => self.failure = Some(error),
                None => {}
            }
        }
        self.piece.read(bytes)
    }
}
