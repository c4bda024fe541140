//! What surrounds a filter's bits when it is stored.

use super::{BitOrder, Format, Scheme, Shape};
use crate::{Error, Result, without_mark};

/// What a gob stream says before the first value of a type that encodes itself, and that type's tag.
const GOB_TYPE: &[u8] = b"\x0a\xff\x81\x05\x01\x02\xff\x84\0\0\0";
const GOB_TAG: u64 = 0x82;

/// Go grows a bit set that is shorter than its filter. A header can't claim more than this that way.
const MOST_UNSTORED_BITS: u64 = 1 << 23;

const CUT_OFF: Error = Error::Undecodable("it is cut off, or its header claims more than it holds");
const TOO_LONG: Error = Error::Undecodable("it is longer than its header says");

/// One of the ways in which a Go program saves a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoForm {
    /// `WriteTo` or `MarshalBinary`.
    Binary,
    /// A `gob.Encoder`'s stream, with the filter as its only value.
    Gob,
    /// `MarshalJSON`.
    Json,
}

#[derive(Clone, Debug)]
pub(super) enum Wrapper {
    Plain,
    /// With the messages that define the type, and the value's tag.
    Gob(Vec<u8>, u64),
    Json {
        is_url_safe: bool,
    },
}

impl Wrapper {
    pub(super) fn form(&self) -> GoForm {
        match self {
            Self::Plain => GoForm::Binary,
            Self::Gob(..) => GoForm::Gob,
            Self::Json { .. } => GoForm::Json,
        }
    }
}

impl From<GoForm> for Wrapper {
    fn from(form: GoForm) -> Self {
        match form {
            GoForm::Binary => Self::Plain,
            GoForm::Gob => Self::Gob(GOB_TYPE.into(), GOB_TAG),
            GoForm::Json => Self::Json { is_url_safe: true },
        }
    }
}

/// What it takes to write a filter back as it came.
#[derive(Clone, Debug)]
pub(super) struct Framing {
    pub(super) wrapper: Wrapper,
    pub(super) order: BitOrder,
    /// The length of Go's bit set, which need not be the filter's.
    pub(super) stored_bits: u64,
}

impl Framing {
    pub(super) fn new(shape: &Shape) -> Self {
        let order = match shape.scheme() {
            Scheme::Guava | Scheme::Guava32 | Scheme::GoBloom => BitOrder::BigEndianWords,
            Scheme::Redisson => BitOrder::HighFirst,
            Scheme::RedisBloom | Scheme::RedisBloom32 => BitOrder::LowFirst,
        };
        Self { wrapper: Wrapper::Plain, order, stored_bits: shape.bits() }
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.stored_bits.div_ceil(64) * 8
    }

    /// Go's word for the length of a bit set.
    pub(super) fn length_word(&self, bits: u64) -> [u8; 8] {
        let mut word = bits.to_le_bytes();
        self.order.rearrange(&mut word);
        word
    }

    /// What comes before the words of a Guava or Go filter that stores so many bits, unless in JSON.
    pub(super) fn header(&self, shape: &Shape, bits: u64) -> Vec<u8> {
        let mut header = Vec::new();
        if shape.scheme() != Scheme::GoBloom {
            header.extend([u8::from(shape.scheme() == Scheme::Guava), shape.hashes() as u8]);
            header.extend(((bits / 64) as u32).to_be_bytes());
            return header;
        }
        if let Wrapper::Gob(types, tag) = &self.wrapper {
            let len = 24 + bits.div_ceil(64) * 8;
            let opening = [gob_number(*tag), vec![0], gob_number(len)].concat();
            header = [types.clone(), gob_number(opening.len() as u64 + len), opening].concat();
        }
        header.extend([shape.bits(), shape.hashes().into()].map(u64::to_be_bytes).as_flattened());
        header.extend(self.length_word(bits));
        header
    }
}

/// The start of a stored filter, with which single bits can be read without loading the rest.
#[derive(Clone, Debug)]
pub struct Header {
    pub(super) shape: Shape,
    pub(super) framing: Framing,
    /// Where the words start.
    pub(super) offset: u64,
}

impl Header {
    /// How much of the start [`parse`](Self::parse) needs.
    pub const BYTES: usize = 512;

    /// Reads the `start` of a stored filter that is `len` bytes long in all. JSON gives `None`,
    /// since it can only be read whole.
    ///
    /// # Errors
    ///
    /// [`Error::Undecodable`] or [`Error::BadArgument`] unless it is a whole filter of this format.
    pub fn parse(format: Format, start: &[u8], len: u64) -> Result<Option<Self>> {
        match format {
            Format::Guava(_) => Self::guava(start, len).map(Some),
            // No filter has 2^56 bits.
            Format::GoBloom(_) if matches!(start, [] | [0, ..]) => Self::go(start, len).map(Some),
            // A gob stream may well start with a line end's byte, but not with `{` after it.
            Format::GoBloom(_) if without_mark(start).trim_ascii_start().starts_with(b"{") => {
                Ok(None)
            }
            Format::GoBloom(_) => Self::gob(start, len).map(Some),
            _ => Err(Error::BadArgument("only Guava and Go filters are stored with a header")),
        }
    }

    /// The filter's shape.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The form, if the filter is Go's.
    pub fn go_form(&self) -> GoForm {
        self.framing.wrapper.form()
    }

    /// The offset of a bit's byte in the stored filter, and its mask. A bit that has none is clear.
    pub fn place(&self, index: u64) -> Option<(u64, u8)> {
        let (byte, mask) = self.framing.order.place(index);
        (index < self.framing.stored_bits).then_some((self.offset + byte, mask))
    }

    /// The offset of the words that hold the bits. They reach to the end.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn guava(mut start: &[u8], len: u64) -> Result<Self> {
        let [strategy, hashes, words @ ..] = take::<6>(&mut start)?;
        let scheme = match strategy {
            0 => Scheme::Guava32,
            1 => Scheme::Guava,
            _ => return Err(Error::Undecodable("its first byte is not one of Guava's strategies")),
        };
        let words = u64::from(u32::from_be_bytes(words));
        check_length(len, 6 + 8 * words)?;
        let shape = Shape::new(scheme, 64 * words, hashes.into())?;
        Ok(Self { shape, framing: Framing::new(&shape), offset: 6 })
    }

    fn go(mut start: &[u8], len: u64) -> Result<Self> {
        let bits = u64::from_be_bytes(take(&mut start)?);
        let hashes = u64::from_be_bytes(take(&mut start)?);
        let header = Self::go_bit_set(bits, hashes, take(&mut start)?, len.saturating_sub(16))?;
        Ok(Self { offset: 24, ..header })
    }

    /// The header of a bit set of `len` bytes that opens with `length`. Its byte order is not
    /// recorded, but only one fits.
    pub(super) fn go_bit_set(bits: u64, hashes: u64, length: [u8; 8], len: u64) -> Result<Self> {
        let fits = |stored_bits: u64| check_length(len, 8 + stored_bits.div_ceil(64) * 8);
        let (big, little) = (u64::from_be_bytes(length), u64::from_le_bytes(length));
        let (order, stored_bits) = match fits(big) {
            Ok(()) => (BitOrder::BigEndianWords, big),
            Err(_) => fits(little.min(big)).map(|()| (BitOrder::LowFirst, little))?,
        };
        if bits.saturating_sub(stored_bits) > MOST_UNSTORED_BITS {
            return Err(CUT_OFF);
        }
        let shape = Shape::new(Scheme::GoBloom, bits, hashes.try_into().unwrap_or(u32::MAX))?;
        Ok(Self {
            shape,
            framing: Framing { wrapper: Wrapper::Plain, order, stored_bits },
            offset: 8,
        })
    }

    fn gob(start: &[u8], len: u64) -> Result<Self> {
        const NOT_GOB: Error =
            Error::Undecodable("it is neither binary, nor JSON, nor a gob stream of one filter");
        let read = |rest: &[u8]| start.len() - rest.len();
        let mut rest = start;
        loop {
            let types = &start[..read(rest)];
            let message_len = take_gob_number(&mut rest).ok_or(NOT_GOB)?;
            let mut message = rest;
            let tag = take_gob_number(&mut message).ok_or(NOT_GOB)?;
            // An odd tag defines a type.
            if tag % 2 == 1 {
                let skipped = usize::try_from(message_len).ok().and_then(|len| rest.get(len..));
                rest = skipped.ok_or(NOT_GOB)?;
                continue;
            }
            message = message.strip_prefix(&[0]).filter(|_| !types.is_empty()).ok_or(NOT_GOB)?;
            let value_len = take_gob_number(&mut message).ok_or(NOT_GOB)?;
            check_length(len, message_len.saturating_add(read(rest) as u64))?;
            check_length(len, value_len.saturating_add(read(message) as u64))?;
            let mut header = Self::go(message, value_len)?;
            header.framing.wrapper = Wrapper::Gob(types.into(), tag);
            header.offset += read(message) as u64;
            return Ok(header);
        }
    }
}

fn check_length(len: u64, claimed: u64) -> Result<()> {
    match len.cmp(&claimed) {
        std::cmp::Ordering::Less => Err(CUT_OFF),
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(TOO_LONG),
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().ok_or(CUT_OFF)?;
    *bytes = rest;
    Ok(*taken)
}

/// One byte if it is under 128, or else a negated count and that many bytes, big-endian.
fn take_gob_number(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        small @ ..0x80 => Some(small.into()),
        count @ 0xf8.. => {
            let digits = bytes.split_off(..count.wrapping_neg().into())?;
            Some(digits.iter().fold(0, |number, &digit| number << 8 | u64::from(digit)))
        }
        _ => None,
    }
}

fn gob_number(number: u64) -> Vec<u8> {
    let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    if number < 0x80 {
        vec![number as u8]
    } else {
        [&[(digits.len() as u8).wrapping_neg()], digits].concat()
    }
}
