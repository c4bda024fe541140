//! The filters' dump headers and RDB values. Both ways in go through the same checks.
//!
//! Headers are little-endian and unpadded.

use bytemuck::{Pod, bytes_of};

use super::bloom::{self, LayerRecord, scheme};
use super::cuckoo::{self, MAX_LAYERS};
use super::dump::Layout;
use super::{BloomChain, CuckooChain, CuckooSettings, Rdb, RdbReader, RdbValue};
use crate::encoding::{Allowance, Fields, Kind, require};
use crate::foreign::Shape;
use crate::memory::Buffer;
use crate::{Error, Memory, Result, Seen};

const LATER_VERSION: Error = Error::Undecodable("it is from a later version of RedisBloom");
const OUT_OF_RANGE: Error = Error::Undecodable("a setting of the filter is out of range");

fn field<T: Pod>(fields: &mut Fields<'_>) -> Result<T> {
    fields.bytes(size_of::<T>() as u64).map(bytemuck::pod_read_unaligned)
}

fn narrow<T: TryFrom<u64>>(number: u64) -> Result<T> {
    number.try_into().map_err(|_| OUT_OF_RANGE)
}

pub struct BloomHeader {
    options: u32,
    expansion: u32,
    layers: Vec<(Shape, LayerRecord)>,
}

impl BloomHeader {
    fn new(options: u32, expansion: u32) -> Result<Self> {
        require(options < 16).map(|()| Self { options, expansion, layers: Vec::new() })
    }

    fn push(&mut self, layer: LayerRecord) -> Result<()> {
        let used = match layer.exponent {
            0 => layer.bits,
            exponent => 1u64.checked_shl(exponent.into()).ok_or(OUT_OF_RANGE)?,
        };
        let shape =
            Shape::new(scheme(self.options), used, layer.hashes).map_err(|_| OUT_OF_RANGE)?;
        require(layer.rate > 0.0 && layer.rate < 1.0 && layer.capacity > 0)?;
        require(
            (layer.bits_per_key * std::f64::consts::LN_2 - f64::from(layer.hashes)).abs() < 1.001,
        )?;
        // Old versions did not round the bits up to whole words.
        require(used <= layer.bits && layer.bits.div_ceil(8) <= layer.bytes)?;
        require(layer.bytes <= used.div_ceil(64) * 8)?;
        self.layers.push((shape, layer));
        Ok(())
    }

    fn check_total(&self, len: u64) -> Result<()> {
        let sum = self.layers.iter().try_fold(0u64, |sum, (_, layer)| sum.checked_add(layer.len));
        require(!self.layers.is_empty() && sum == Some(len))
    }

    fn chain(&self, layers: Vec<bloom::Layer>, memory: &Memory) -> BloomChain {
        let Self { options, expansion, .. } = *self;
        BloomChain { layers, options, expansion, memory: memory.clone() }
    }
}

impl Layout for BloomChain {
    const KIND: Kind = Kind::REDISBLOOM_BLOOM;
    type Header = BloomHeader;

    fn write_header(&self, out: &mut Vec<u8>) {
        out.extend(self.len().to_le_bytes());
        out.extend(bytes_of(&[self.layers.len() as u32, self.options, self.expansion]));
        for bloom::Layer { record, .. } in &self.layers {
            out.extend(bytes_of(&[record.bytes, record.bits, record.len]));
            out.extend(bytes_of(&[record.rate, record.bits_per_key]));
            out.extend(record.hashes.to_le_bytes());
            out.extend(record.capacity.to_le_bytes());
            out.push(record.exponent);
        }
    }

    fn read_header(fields: &mut Fields<'_>) -> Result<BloomHeader> {
        let (len, [layers, options, expansion]) = (field(fields)?, field(fields)?);
        let mut header = BloomHeader::new(options, expansion)?;
        for _ in 0..layers {
            header.push(LayerRecord {
                bytes: field(fields)?,
                bits: field(fields)?,
                len: field(fields)?,
                rate: field(fields)?,
                bits_per_key: field(fields)?,
                hashes: field(fields)?,
                capacity: field(fields)?,
                exponent: field(fields)?,
            })?;
        }
        require(fields.is_empty())?;
        header.check_total(len).map(|()| header)
    }

    fn table_sizes(header: &BloomHeader) -> impl Iterator<Item = u64> {
        header.layers.iter().map(|(_, layer)| layer.bytes)
    }

    fn is_new(header: &BloomHeader) -> bool {
        matches!(header.layers[..], [(_, LayerRecord { len: 0, .. })])
    }

    fn zeroed(header: BloomHeader, allowance: &mut Allowance) -> Result<Self> {
        Self::table_sizes(&header).try_for_each(|bytes| allowance.claim(bytes))?;
        let memory = allowance.memory();
        let layers = header
            .layers
            .iter()
            .map(|&(shape, record)| bloom::Layer::zeroed(shape, record, memory));
        Ok(header.chain(layers.collect::<Result<_>>()?, memory))
    }

    fn tables(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().map(bloom::Layer::table)
    }

    fn write_table(&mut self, layer: usize, offset: usize, bytes: &[u8]) {
        self.layers[layer].filter.write_bytes(offset, bytes).expect("the bytes have been placed");
    }
}

impl Rdb for BloomChain {
    fn read_rdb(reader: &mut impl RdbReader, version: u32, memory: &Memory) -> Result<Self> {
        if version > Self::VERSION {
            return Err(LATER_VERSION);
        }
        let [len, count] = reader.numbers()?;
        let options = if version >= 2 { narrow(reader.unsigned()?)? } else { 0 };
        let expansion = if version >= 4 { narrow(reader.unsigned()?)? } else { 2 };
        let (mut header, mut layers) = (BloomHeader::new(options, expansion)?, Vec::new());
        for _ in 0..count {
            let (capacity, rate) = (reader.unsigned()?, reader.double()?);
            let (hashes, bits_per_key) = (narrow(reader.unsigned()?)?, reader.double()?);
            let [bits, exponent] = match version {
                0 => [(capacity as f64 * bits_per_key) as u64, 0],
                _ => reader.numbers()?,
            };
            let (table, len, exponent) = (reader.string()?, reader.unsigned()?, narrow(exponent)?);
            let bytes = table.len() as u64;
            let record =
                LayerRecord { bytes, bits, len, rate, bits_per_key, hashes, capacity, exponent };
            header.push(record)?;
            let mut layer = bloom::Layer::zeroed(header.layers[layers.len()].0, record, memory)?;
            layer.filter.write_bytes(0, &table)?;
            layers.push(layer);
        }
        header.check_total(len).map(|()| header.chain(layers, memory))
    }

    fn write_rdb(&self, mut write: impl FnMut(RdbValue<'_>)) {
        use RdbValue::{Double, String, Unsigned};
        let head =
            [self.len(), self.layers.len() as u64, self.options.into(), self.expansion.into()];
        head.into_iter().map(Unsigned).for_each(&mut write);
        for layer @ bloom::Layer { record, .. } in &self.layers {
            let values = [
                Unsigned(record.capacity),
                Double(record.rate),
                Unsigned(record.hashes.into()),
                Double(record.bits_per_key),
                Unsigned(record.bits),
                Unsigned(record.exponent.into()),
                String(layer.table()),
                Unsigned(record.len),
            ];
            values.into_iter().for_each(&mut write);
        }
    }
}

pub struct CuckooHeader {
    len: u64,
    deletes: u64,
    settings: CuckooSettings,
    /// The bytes of each layer.
    sizes: Vec<u64>,
}

impl CuckooHeader {
    fn new([len, buckets, deletes, layers]: [u64; 4], settings: [u64; 3]) -> Result<Self> {
        let settings = CuckooSettings::new(settings).ok_or(OUT_OF_RANGE)?;
        require(buckets.is_power_of_two() && (1..=MAX_LAYERS).contains(&layers))?;
        let first = buckets.checked_mul(settings.bucket_size.into());
        let sizes =
            std::iter::successors(first, |size| size.checked_mul(settings.expansion.into()));
        let sizes: Vec<_> =
            sizes.take(layers as usize).take_while(|size| (1..1 << 56).contains(size)).collect();
        require(sizes.len() as u64 == layers).map(|()| Self { len, deletes, settings, sizes })
    }

    /// The filter whose tables `table` makes from their sizes.
    fn chain(self, mut table: impl FnMut(u64) -> Result<Buffer<u8>>) -> Result<CuckooChain> {
        let Self { len, deletes, settings, sizes } = self;
        let layers = sizes.into_iter().map(|size| Ok(cuckoo::Layer::new(table(size)?, settings)));
        Ok(CuckooChain { layers: layers.collect::<Result<_>>()?, settings, len, deletes })
    }
}

impl Layout for CuckooChain {
    const KIND: Kind = Kind::REDISBLOOM_CUCKOO;
    type Header = CuckooHeader;

    fn write_header(&self, out: &mut Vec<u8>) {
        out.extend(bytes_of(&[self.len, self.first_buckets(), self.deletes, self.layers() as u64]));
        out.extend(bytes_of(&self.settings.numbers().map(|setting| setting as u16)));
    }

    fn read_header(fields: &mut Fields<'_>) -> Result<CuckooHeader> {
        let (counts, settings): (_, [u16; 3]) = (fields.words()?, field(fields)?);
        require(fields.is_empty())?;
        CuckooHeader::new(counts, settings.map(u64::from))
    }

    fn table_sizes(header: &CuckooHeader) -> impl Iterator<Item = u64> {
        header.sizes.iter().copied()
    }

    fn is_new(header: &CuckooHeader) -> bool {
        header.len == 0 && header.sizes.len() == 1
    }

    fn zeroed(header: CuckooHeader, allowance: &mut Allowance) -> Result<Self> {
        header.chain(|size| allowance.table(size))
    }

    fn tables(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().map(|layer| &*layer.slots)
    }

    fn write_table(&mut self, layer: usize, offset: usize, bytes: &[u8]) {
        self.layers[layer].slots[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Rdb for CuckooChain {
    fn read_rdb(reader: &mut impl RdbReader, version: u32, memory: &Memory) -> Result<Self> {
        if version > Self::VERSION {
            return Err(LATER_VERSION);
        }
        let is_old = version < Self::VERSION;
        let [layers, buckets, len] = reader.numbers()?;
        let [deletes, settings @ ..] = if is_old { [0, 2, 20, 1] } else { reader.numbers()? };
        CuckooHeader::new([len, buckets, deletes, layers], settings)?.chain(|size| {
            require(is_old || reader.unsigned()? == size / settings[0])?;
            let stored = reader.string()?;
            require(stored.len() as u64 == size)?;
            let mut table = Buffer::zeroed(stored.len(), memory)?;
            table.copy_from_slice(&stored);
            Ok(table)
        })
    }

    fn write_rdb(&self, mut write: impl FnMut(RdbValue<'_>)) {
        let counts = [self.layers() as u64, self.first_buckets(), self.len, self.deletes];
        counts
            .into_iter()
            .chain(self.settings.numbers())
            .map(RdbValue::Unsigned)
            .for_each(&mut write);
        for layer in &self.layers {
            write(RdbValue::Unsigned(layer.buckets()));
            write(RdbValue::String(&layer.slots));
        }
    }
}
