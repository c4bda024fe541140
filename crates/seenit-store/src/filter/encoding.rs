//! Streams a filter to and from the library's encoding, which format 1 also used.

use std::io::{Read, Take};
use std::path::Path;
use std::time::Duration;

use bytemuck::Zeroable;
use seenit::encoding::{
    Fields, Kind, PART_BYTES, Part, frame, put, read_chunk, require, take_chunk,
};
use seenit::layers::{Block, Outline, hash_keys};
use seenit::{Key, KeyBatch};

use super::layer::{Layer, MOST_BLOCKS};
use super::sieve::{Means, Sieve};
use crate::file::{Extent, ReadFrom, Stored};
use crate::{Error, Result};

/// A window's generations have their number, from 1, in the top byte of their cursors.
const GENERATION: u64 = 1 << 56;
/// No chunk that the library writes is this long.
const MOST_CHUNK_BYTES: u64 = 2 * PART_BYTES as u64;

/// Gives `take` the chunks that the library would write for the confirmed keys.
pub(super) fn dump(sieve: &Sieve, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let kind = if sieve.window.is_some() { Kind::BLOOM.windowed() } else { Kind::BLOOM };
    let mut send = |cursor, next, bytes: &[u8]| take(&frame(kind, Part { cursor, next, bytes }));
    let (generations, mut head, mut base) = (Vec::from_iter(sieve.generations()), Vec::new(), 0);
    if let Some(span) = sieve.window {
        put(&mut head, [span.as_secs(), span.subsec_nanos().into(), sieve.latest]);
        generations.iter().for_each(|layers| put(&mut head, [layers[0].slice]));
        base = GENERATION;
        send(0, Some(base), &head)?;
    }
    let mut blocks = vec![Block::zeroed(); PART_BYTES / size_of::<Block>()];
    for (number, layers) in generations.iter().enumerate() {
        head.clear();
        sieve.outline(layers).write(&mut head);
        let mut cursor = base + 1;
        send(base, Some(cursor), &head)?;
        let end = cursor + layers.iter().map(Layer::bytes).sum::<u64>();
        base += GENERATION;
        for layer in *layers {
            let mut scan = layer.scan(u64::MAX);
            for first in (0..layer.plan.blocks()).step_by(blocks.len()) {
                let count = blocks.len().min((layer.plan.blocks() - first) as usize);
                scan.fill(first, &mut blocks[..count])?;
                let part: &[u8] = bytemuck::cast_slice(&blocks[..count]);
                let after = cursor + part.len() as u64;
                let following = (number + 1 < generations.len()).then_some(base);
                send(cursor, if after < end { Some(after) } else { following }, part)?;
                cursor = after;
            }
        }
    }
    Ok(())
}

/// Reads the parts of an encoding, each checked and in its turn.
struct Parts<'a, R> {
    reader: Take<R>,
    path: &'a Path,
    kind: Option<Kind>,
    next: Option<u64>,
    chunk: Vec<u8>,
    /// What is left of the last part.
    rest: Vec<u8>,
    taken: usize,
}

impl<R: Read> Parts<'_, R> {
    /// Moves on to the next part, and gives it whole.
    fn turn(&mut self) -> Result<&[u8]> {
        require(self.taken == self.rest.len() && self.next.is_some())?;
        self.reader.set_limit(MOST_CHUNK_BYTES);
        read_chunk(&mut self.reader, &mut self.chunk).map_err(|cause| {
            match cause.downcast::<seenit::Error>() {
                Ok(refusal) => refusal.into(),
                Err(cause) => Error::file(self.path)(cause),
            }
        })?;
        let kind = *self.kind.get_or_insert(Kind::of(&self.chunk)?);
        let part = take_chunk(&mut &self.chunk[..], kind)?;
        require(Some(part.cursor) == self.next)?;
        part.bytes.clone_into(&mut self.rest);
        (self.next, self.taken) = (part.next, self.rest.len());
        Ok(&self.rest)
    }

    fn fill(&mut self, mut bytes: &mut [u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.taken == self.rest.len() {
                self.turn()?;
                self.taken = 0;
            }
            let len = bytes.len().min(self.rest.len() - self.taken);
            let own = bytes.split_off_mut(..len).expect("that many are left");
            own.copy_from_slice(&self.rest[self.taken..][..len]);
            self.taken += len;
        }
        Ok(())
    }
}

/// Reads an encoding whose blocks take at most `most_bytes`. Bad data is an [`Error::Refused`].
pub(super) fn restore(reader: impl Read, mut most_bytes: u64, means: &Means) -> Result<Sieve> {
    let (reader, path, chunk, rest) = (reader.take(0), &means.path, Vec::new(), Vec::new());
    let mut parts = Parts { reader, path, kind: None, next: Some(0), chunk, rest, taken: 0 };
    let first = parts.turn()?.to_vec();
    let (mut window, mut latest, mut slices) = (None, 0, vec![0]);
    if parts.kind == Some(Kind::BLOOM.windowed()) {
        let mut head = Fields::new(&first);
        let [seconds, nanos, newest] = head.words()?;
        require(nanos < 1_000_000_000 && (seconds, nanos) != (0, 0))?;
        (window, latest, slices) = (Some(Duration::new(seconds, nanos as u32)), newest, Vec::new());
        while slices.is_empty() || !head.is_empty() {
            slices.extend(head.words::<1>()?);
        }
        require(slices.is_sorted_by(|a, b| a < b) && slices.last() <= Some(&latest))?;
    } else if parts.kind != Some(Kind::BLOOM) {
        return Err(
            seenit::Error::Undecodable("it holds something other than a Bloom filter").into()
        );
    }
    let mut sieve = None;
    for slice in slices {
        let head = if window.is_some() { parts.turn()? } else { &first };
        let Outline { spec, layers } = Outline::read(&mut Fields::new(head))?;
        let sieve = sieve.get_or_insert_with(|| Sieve::bare(spec, window, latest, means.clone()));
        require(spec == sieve.spec)?;
        for plan in layers {
            let bytes = plan.blocks().saturating_mul(size_of::<Block>() as u64);
            require(plan.blocks() < MOST_BLOCKS && bytes <= most_bytes)?;
            most_bytes -= bytes;
            let fill = |blocks: &mut [Block]| parts.fill(bytemuck::cast_slice_mut(blocks));
            sieve.layers.push(Layer::filled((slice, plan), &means.images, &means.scratch, fill)?);
        }
    }
    require(parts.next.is_none() && parts.taken == parts.rest.len())?;
    Ok(sieve.expect("there is a slice"))
}

/// Reads a file of format 1: an encoding, and then a log of the keys that came after it.
pub(super) fn open_first_format(Stored { volume, header }: &Stored, means: Means) -> Result<Sieve> {
    let Extent { offset, len } = header.root;
    let restored = restore(ReadFrom(volume.file(), offset).take(len), len, &means);
    let mut sieve = restored.map_err(|error| match error {
        Error::Refused(_) => volume.damaged("its filter is unreadable"),
        _ => error,
    })?;
    if sieve.window != header.settings.window {
        return Err(volume.inconsistent());
    }
    let (mut offset, mut buffer, mut hashes) = (header.root.end(), Vec::new(), Vec::new());
    while offset < header.end {
        let mut len = [0; 8];
        volume.read_at(offset, &mut len)?;
        let block = Extent { offset, len: u64::from_le_bytes(len) };
        let batch = parse_batch(volume.read_block(block, &mut buffer)?);
        let (now, keys) = batch.map_err(|_| volume.inconsistent())?;
        hash_keys(&sieve.spec, &keys, &mut hashes);
        sieve.advance(now);
        sieve.apply(&hashes, true, &mut Vec::new())?;
        offset = block.end();
    }
    sieve.layers.iter_mut().for_each(Layer::note_commit);
    Ok(sieve)
}

/// A block of the log: its own length, the time in nanoseconds, and the keys as text.
fn parse_batch(block: &[u8]) -> seenit::Result<(Duration, KeyBatch)> {
    let (mut fields, mut keys) = (Fields::new(block), KeyBatch::default());
    let [_, nanos] = fields.words()?;
    while !fields.is_empty() {
        keys.push(Key::new(fields.varint().and_then(|len| fields.bytes(len))?));
    }
    Ok((Duration::from_nanos(nanos), keys))
}
