//! Reads a line that is laid out like an earlier one, several times faster than a parser can.
//!
//! One program writes most JSON Lines, so from line to line only the values change. A line that
//! has an earlier line's text between its values, and valid values, is itself valid.

use std::ops::Range;

use jiter::Jiter;
use seenit::cpu::Cpu;

use crate::records::line_ends::{matching, positions};

/// A longer line is not worth a template's memory.
const LONGEST_LINE: usize = 16 << 10;
/// This many lines in a row must miss before one is learnt, so that a mixed file loses little.
const PATIENCE: u32 = 16;

/// A value that the parser came across.
#[derive(Clone)]
pub struct Slot {
    pub written: Range<usize>,
    /// A bit for each path that it is the value of.
    pub wanted: u64,
    /// Whether a path would lead into it, were it an object.
    pub on_path: bool,
}

/// Up to 16 fixed bytes, and perhaps a value after them.
struct Step {
    bytes: u128,
    mask: u128,
    len: usize,
    slot: Option<Slot>,
}

#[derive(Default)]
pub struct Template {
    steps: Vec<Step>,
    /// How many more lines may miss.
    credit: u32,
}

impl Template {
    /// Notes a miss, and says whether that line should be learnt.
    pub fn miss(&mut self, line: &[u8]) -> bool {
        self.credit = self.credit.saturating_sub(1);
        self.credit == 0 && line.len() <= LONGEST_LINE
    }

    /// Takes the layout of a valid `line`. Its `slots` are in order.
    pub fn learn(&mut self, line: &[u8], slots: &[Slot]) {
        self.steps.clear();
        self.credit = PATIENCE;
        // One within another is an object that is both a key and the way to a key.
        if slots.is_empty()
            || slots.windows(2).any(|pair| pair[1].written.start < pair[0].written.end)
        {
            return;
        }
        let mut from = 0;
        for slot in slots.iter().map(Some).chain([None]) {
            let fixed = &line[from..slot.map_or(line.len(), |slot| slot.written.start)];
            self.steps.extend(fixed.chunks(16).map(|piece| {
                let mut bytes = [0; 16];
                bytes[..piece.len()].copy_from_slice(piece);
                let mask = u128::MAX >> (128 - 8 * piece.len());
                Step { bytes: u128::from_le_bytes(bytes), mask, len: piece.len(), slot: None }
            }));
            if let (Some(slot), Some(last)) = (slot, self.steps.last_mut()) {
                (last.slot, from) = (Some(slot.clone()), slot.written.end);
            }
        }
    }

    /// Fills in `values` if the line that is the first `len` bytes of `text` fits.
    #[inline(always)]
    pub fn read(
        &mut self,
        cpu: Cpu,
        text: &[u8],
        len: usize,
        values: &mut [Range<usize>],
    ) -> Option<()> {
        let mut at = 0;
        for step in &self.steps {
            if u128::from_le_bytes(*text.get(at..)?.first_chunk()?) & step.mask != step.bytes {
                return None;
            }
            at += step.len;
            let Some(slot) = &step.slot else { continue };
            let start = at;
            at += match simple_value(cpu, text.get(at..)?) {
                Some(len) => len,
                None => other_value(text.get(at..len)?, slot.on_path)?,
            };
            let mut wanted = slot.wanted;
            while wanted != 0 {
                values[wanted.trailing_zeros() as usize] = start..at;
                wanted &= wanted - 1;
            }
        }
        (at == len).then(|| self.credit = PATIENCE)
    }
}

/// The length of a string without escapes, or of a short number without an exponent.
#[inline(always)]
fn simple_value(cpu: Cpu, text: &[u8]) -> Option<usize> {
    if *text.first()? == b'"' {
        for (number, block) in text[1..].as_chunks().0.iter().enumerate() {
            let quotes = positions(cpu, block, b'"');
            let controls = matching::<true>(cpu, block, b' ') & !matching::<true>(cpu, block, 0);
            let others = controls | positions(cpu, block, b'\\');
            if quotes | others != 0 {
                let len = number * 64 + quotes.trailing_zeros() as usize + 2;
                return (quotes.trailing_zeros() < others.trailing_zeros()).then_some(len);
            }
        }
        return None;
    }
    let block = text.first_chunk()?;
    let digits = matching::<true>(cpu, block, b'9' + 1) & !matching::<true>(cpu, block, b'0');
    let digits_from = |at: usize| digits.unbounded_shr(at as u32).trailing_ones() as usize;
    let sign = usize::from(block[0] == b'-');
    let whole = digits_from(sign);
    if whole == 0 || (whole > 1) & (block[sign] == b'0') {
        return None;
    }
    let mut len = sign + whole;
    if *block.get(len)? == b'.' {
        len += 1 + Some(digits_from(len + 1)).filter(|&decimals| decimals > 0)?;
    }
    (*block.get(len)? | 0x20 != b'e').then_some(len)
}

#[inline(never)]
fn other_value(text: &[u8], on_path: bool) -> Option<usize> {
    let first = *text.first()?;
    if first.is_ascii_whitespace() || first == b'{' && on_path {
        return None;
    }
    let mut parser = Jiter::new(text).with_allow_inf_nan();
    parser.next_skip().ok().map(|()| parser.current_index())
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::super::search;
    use super::*;

    #[test]
    fn a_line_that_fits_reads_as_the_parser_reads_it() {
        let mut random = SmallRng::seed_from_u64(1);
        let long = format!("\"{}\"", "é".repeat(70));
        let values = [
            "0",
            "-12",
            "3.25",
            "1e9",
            "null",
            "\"\"",
            "\"a b\"",
            r#""\"\u00e9""#,
            "[1, {}]",
            r#"{"x":7}"#,
            &long,
        ];
        let paths = ["id".to_owned(), "user.x".to_owned()];
        let (mut template, mut fitted) = (Template::default(), 0);
        for round in 0..30_000 {
            let [a, b, c] = [(); 3].map(|()| values[random.random_range(0..values.len())]);
            let mut line =
                format!(r#"{{"a rather long name for a field": {a},"id":{b},"user":{c}}}"#)
                    .into_bytes();
            if round % 50 == 0 {
                let mut slots = Vec::new();
                search(&paths, &line, &mut [0..0, 0..0], Some(&mut slots)).unwrap();
                template.learn(&line, &slots);
            }
            if random.random() {
                let (at, noise) = (random.random_range(0..line.len()), b"\"\\01.-e, \t{}");
                let byte =
                    Some(noise[random.random_range(0..noise.len())]).filter(|_| random.random());
                line.splice(at..at + random.random_range(0..2), byte);
            }
            let mut expected = [0..0, 0..0];
            let valid = search(&paths, &line, &mut expected, None).is_ok_and(|object| object);
            let text = [&line[..], b"\n", &[b'"'; 80]].concat();
            for cpu in Cpu::all() {
                let mut found = [0..0, 0..0];
                if cpu.run(|cpu| template.read(cpu, &text, line.len(), &mut found)).is_some() {
                    assert!(valid && found == expected, "{}", line.escape_ascii());
                    fitted += usize::from(cpu == Cpu::PLAIN);
                }
            }
        }
        assert!(fitted > 10_000, "{fitted}");
    }
}
