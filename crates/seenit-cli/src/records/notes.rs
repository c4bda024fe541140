//! Signs that keys aren't what their owner thinks, gathered by chunk and told once at the end.

use std::sync::Arc;

use indicatif::HumanCount;
use seenit::Key;

use super::keys::Refusal;
use super::{Origin, Records};

/// Something worth a message.
#[derive(Clone, Copy)]
pub enum Sign {
    Keyless,
    PointZero,
    Padded,
    InnerCr,
    LongRow,
    HeaderAgain,
    Footer,
    GuessedHeader,
    NumericHeader,
}

const SIGNS: usize = Sign::NumericHeader as usize + 1;

/// What one chunk showed.
#[derive(Default)]
pub struct Signs {
    /// For each sign, how often it was seen and where first: an offset, until made a line.
    seen: [(u64, usize); SIGNS],
    /// A bit for each part of the key that held an integer, and for each that held one with `.0`.
    integers: u64,
    point_zeros: u64,
    /// Whether some key is UTF-8 beyond ASCII, and whether some key isn't UTF-8.
    utf8: bool,
    not_utf8: bool,
}

impl Signs {
    pub fn see(&mut self, sign: Sign, times: usize, offset: usize) {
        let (count, first) = &mut self.seen[sign as usize];
        *first = if *count == 0 { offset } else { *first };
        *count += times as u64;
    }

    pub fn turn_offsets_into_lines(&mut self, line_of: impl Fn(usize) -> u64) {
        for (_, first) in self.seen.iter_mut().filter(|(count, _)| *count > 0) {
            *first = line_of(*first) as usize;
        }
    }

    /// Looks for the damage that spreadsheets and data frames do to ids, in one `part` of a key.
    #[inline(always)]
    pub fn check_number(&mut self, value: &[u8], part: usize, at: usize) -> Result<(), Refusal> {
        let bit = 1 << (part % 64);
        if self.integers & bit == 0 && is_digits(value) {
            self.integers |= bit;
        }
        // Tests without branches between them, since each alone would be hard to predict.
        if let ([first, second, third, ..], [.., point, zero]) = (value, value)
            && first.is_ascii_digit()
                & (matches!(second, b'.' | b',') | (*third == b'+') | ([*point, *zero] == *b".0"))
        {
            return self.check_closely(value, bit, at);
        }
        Ok(())
    }

    #[cold]
    fn check_closely(&mut self, value: &[u8], bit: u64, at: usize) -> Result<(), Refusal> {
        if is_rounded(value) {
            return Err(format!(
                "the key {} is a long number that a spreadsheet has rounded, so different ids \
                 would merge; export the column as text, or use --raw to compare it as it is",
                value.escape_ascii()
            )
            .into());
        }
        if value.strip_suffix(b".0").is_some_and(is_digits) {
            self.point_zeros |= bit;
            self.see(Sign::PointZero, 1, at);
        }
        Ok(())
    }

    pub fn check_encoding<'a>(&mut self, keys: impl Iterator<Item = Key<'a>>) {
        for key in keys {
            if let Key::Bytes(text) = key
                && !text.is_ascii()
            {
                *if str::from_utf8(text).is_ok() { &mut self.utf8 } else { &mut self.not_utf8 } =
                    true;
            }
        }
    }
}

#[inline(always)]
pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Whether `value` stands for 12 digits or more, where Excel starts to round, and shows fewer.
fn is_rounded(value: &[u8]) -> bool {
    let Some(e) = value.iter().position(|byte| matches!(byte, b'E' | b'e')) else { return false };
    let exponent = &value[e + 1..];
    let (decimals, exponent) = match (&value[..e], exponent.strip_prefix(b"+")) {
        ([_, b'.' | b',', decimals @ ..], plus) if is_digits(decimals) => {
            (decimals.len(), plus.unwrap_or(exponent))
        }
        ([_], Some(exponent)) => (0, exponent),
        _ => return false,
    };
    let exponent = str::from_utf8(exponent).ok().and_then(|digits| digits.parse::<u8>().ok());
    exponent.is_some_and(|exponent| exponent >= 11 && decimals < exponent.into())
}

/// What a whole run showed.
#[derive(Default)]
pub struct Notes {
    /// For each sign, how often it was seen, and the file and line where first.
    seen: [(u64, String); SIGNS],
    integers: u64,
    point_zeros: u64,
    /// The first input with UTF-8 keys beyond ASCII, and the first with keys that aren't UTF-8.
    utf8: Option<Arc<Origin>>,
    not_utf8: Option<Arc<Origin>>,
    /// The input whose latest row so far looks like a footer.
    footer_in: Option<Arc<Origin>>,
}

impl Notes {
    /// Takes in a chunk that has this many lines of its input before it.
    pub fn add(&mut self, chunk: &Records, lines_before: u64) {
        let (signs, Some(origin)) = (&chunk.signs, &chunk.origin) else { return };
        if !chunk.spans.is_empty()
            && self.footer_in.take().is_some_and(|held| Arc::ptr_eq(&held, origin))
        {
            // More rows have come, so that one wasn't the last.
            self.seen[Sign::Footer as usize].0 -= 1;
        }
        if signs.seen[Sign::Footer as usize].0 > 0 {
            self.footer_in = Some(origin.clone());
        }
        for ((total, place), &(count, line)) in self.seen.iter_mut().zip(&signs.seen) {
            if *total == 0 && count > 0 {
                *place = format!("{}:{}", origin.name, lines_before + line as u64 + 1);
            }
            *total += count;
        }
        self.integers |= signs.integers;
        self.point_zeros |= signs.point_zeros;
        // A short key in another encoding can be valid UTF-8 by chance.
        let is_this = |held: &mut Arc<Origin>| Arc::ptr_eq(held, origin);
        if signs.not_utf8 {
            self.utf8.take_if(is_this);
            self.not_utf8.get_or_insert_with(|| origin.clone());
        } else if signs.utf8 && !self.not_utf8.as_mut().is_some_and(is_this) {
            self.utf8.get_or_insert_with(|| origin.clone());
        }
    }

    /// `saved_set` names the set, if its keys may have come from other runs' text.
    pub fn messages(&self, saved_set: Option<&str>) -> Vec<String> {
        let mut messages = Vec::new();
        let mut tell = |sign: Sign, one: &str, many: &str, rest: &str| match &self.seen
            [sign as usize]
        {
            (0, _) => {}
            (1, place) => messages.push(format!("1 {one} ({place}){rest}")),
            (count, place) => {
                messages
                    .push(format!("{} {many} (the first at {place}){rest}", HumanCount(*count)));
            }
        };
        tell(
            Sign::Keyless,
            "record has an empty or missing key",
            "records have an empty or missing key",
            "; such a record is nobody's duplicate, and is not counted as a key",
        );
        if self.integers & self.point_zeros != 0 {
            tell(
                Sign::PointZero,
                "key ends in .0",
                "keys end in .0",
                " among plain integers; keys are text, so 123 and 123.0 differ. The column was \
                 probably saved as floating-point numbers",
            );
        }
        tell(
            Sign::Padded,
            "key begins or ends with white space",
            "keys begin or end with white space",
            ", which counts in a JSON string",
        );
        tell(
            Sign::InnerCr,
            "line holds a lone CR",
            "lines hold a lone CR",
            ", taken as part of the line since the first line ends with LF",
        );
        tell(
            Sign::LongRow,
            "row has more cells than the header",
            "rows have more cells than the header",
            "; a separator that isn't in quotes shifts the columns after it",
        );
        tell(
            Sign::Footer,
            "last row looks like a total or a code fence",
            "last rows look like totals or code fences",
            "; it is a record like any other",
        );
        tell(
            Sign::GuessedHeader,
            "header was found under what looks like a title",
            "headers were found under what looks like a title",
            "; naming a column with -k settles which row it is",
        );
        let no_header = "; use --no-header if the first row is a record";
        tell(Sign::HeaderAgain, "row equals the header", "rows equal the header", no_header);
        tell(
            Sign::NumericHeader,
            "header has a number for a name",
            "headers have a number for a name",
            no_header,
        );
        if let (Some(utf8), Some(other)) = (&self.utf8, &self.not_utf8) {
            messages.push(format!(
                "{} is UTF-8 and {} is not, so the same text in both makes different keys; the \
                 likely cause is another encoding, such as GB18030: convert that file with --encoding",
                utf8.name, other.name
            ));
        } else if let (Some(set), Some(other)) = (saved_set, &self.not_utf8) {
            messages.push(format!(
                "{} is not UTF-8, so its keys don't match the same text in UTF-8 in {set}; the \
                 likely cause is another encoding, such as GB18030: name it with --encoding",
                other.name
            ));
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_numbers_that_lost_digits_count_as_rounded() {
        let refused = |value: &str| Signs::default().check_number(value.as_bytes(), 0, 0).is_err();
        for value in ["2.02603E+17", "2,02603E+17", "2.02603e17", "2E+17", "1.38001E+11"] {
            assert!(refused(value), "{value}");
        }
        for value in
            ["0012E3", "2E17", "1.5E+03", "1.23456789012E+11", "1.5E-17", "1.E+17", "1.2.3e+17"]
        {
            assert!(!refused(value), "{value}");
        }
    }
}
