//! Keys that are fields of JSON Lines. Every line is checked to its end.

mod template;

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use seenit::cpu::Cpu;
use template::{Slot, Template};

use super::keys::{KeyMaker, Refusal};
use super::notes::{Sign, Signs};

pub const ARRAY: &str = "this is a JSON array, not JSON Lines; convert it with `jq -c '.[]'`";

/// jiter's limit on the arrays and objects within a field.
const MOST_DEPTH: usize = 200;

/// The fields that make the key.
pub struct Fields {
    /// Each may reach into objects: `user.id` is `id` in `user`, or a field of that very name.
    paths: Vec<String>,
    /// No value is doubted.
    raw: bool,
}

/// What is reused from line to line.
#[derive(Default)]
pub struct Scratch {
    /// For each path, where its value is written in the line.
    values: Vec<Range<usize>>,
    unescaped: Vec<u8>,
    template: Template,
}

/// One line being searched.
struct Search<'a> {
    paths: &'a [String],
    parser: Jiter<'a>,
    values: &'a mut [Range<usize>],
    /// Every value passed over, if a template is to be made.
    slots: Option<&'a mut Vec<Slot>>,
}

impl Search<'_> {
    /// Reads an object, to which the `within` of a path leads: nothing, or names with their dots.
    #[inline(always)]
    fn object(&mut self, within: &[u8]) -> Result<(), JiterError> {
        let paths = self.paths;
        let mut name = self.parser.next_object_bytes()?;
        while let Some(written) = name {
            let unescaped;
            let name_text = if has_backslash(written) {
                unescaped = unescape_name(written, paths);
                &unescaped
            } else {
                written
            };
            let (mut wanted, mut deeper) = (0u64, None);
            for (number, path) in paths.iter().map(String::as_bytes).enumerate() {
                let end = within.len() + name_text.len();
                // Comparing the first bytes spares most calls of `memcmp`.
                if matches!(path.get(end), None | Some(b'.'))
                    && path.get(within.len()) == name_text.first()
                    && path.get(within.len()..end) == Some(name_text)
                    && (within.is_empty() || path.starts_with(within))
                {
                    match path.get(..=end) {
                        Some(inner) => deeper = Some(inner),
                        None => wanted |= 1 << number,
                    }
                }
            }
            let peek = self.parser.peek()?;
            let start = self.parser.current_index();
            // Each level takes a dot of the path, so its length bounds the recursion.
            let inner = deeper.filter(|inner| peek == Peek::Object && inner.len() < 4096);
            match inner {
                Some(inner) => self.inner_object(inner)?,
                None => self.parser.known_skip(peek)?,
            }
            if let Some(slots) = &mut self.slots
                && (inner.is_none() || wanted != 0)
            {
                let written = start..self.parser.current_index();
                slots.push(Slot { written, wanted, on_path: deeper.is_some() });
            }
            while wanted != 0 {
                self.values[wanted.trailing_zeros() as usize] = start..self.parser.current_index();
                wanted &= wanted - 1;
            }
            name = self.parser.next_key_bytes()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn inner_object(&mut self, within: &[u8]) -> Result<(), JiterError> {
        self.object(within)
    }
}

/// Checks a line, and puts in `values` where each path's value is. False if it has no fields.
fn search(
    paths: &[String],
    line: &[u8],
    values: &mut [Range<usize>],
    slots: Option<&mut Vec<Slot>>,
) -> Result<bool, JiterError> {
    // Python writes NaN and Infinity unless told not to.
    let mut search = Search { paths, parser: Jiter::new(line).with_allow_inf_nan(), values, slots };
    match search.parser.peek()? {
        Peek::Object => search.object(b"")?,
        peek if peek == Peek::Null || paths.is_empty() => search.parser.known_skip(peek)?,
        _ => return Ok(false),
    }
    search.parser.finish().map(|()| true)
}

/// JSON allows half a surrogate pair, as a string cut in mid-emoji has, but jiter doesn't. This
/// gives the line with other escapes of the same length in their place.
#[cold]
fn without_surrogates(line: &[u8]) -> Vec<u8> {
    let mut copy = line.to_vec();
    for at in memchr::memmem::find_iter(line, br"\u") {
        if let Some([digit @ (b'd' | b'D'), b'8'..=b'f']) = copy.get_mut(at + 2..at + 4) {
            *digit = b'e';
        }
    }
    copy
}

/// For short texts this beats a call of `memchr`.
#[inline(always)]
fn has_backslash(text: &[u8]) -> bool {
    text.iter().fold(false, |found, &byte| found | (byte == b'\\'))
}

/// A name with escapes, as text. One too long to be in any path is left as it is.
#[cold]
fn unescape_name(written: &[u8], paths: &[String]) -> Vec<u8> {
    let longest = paths.iter().map(String::len).max().unwrap_or(0) * r"\u0000".len();
    let written = &written[..written.len().min(longest + 1)];
    let quoted = [b"\"", written, b"\""].concat();
    Jiter::new(&quoted).next_str().map_or(quoted.clone(), |name| name.as_bytes().to_vec())
}

#[cold]
fn refusal(error: &JiterError, line: &[u8]) -> Refusal {
    match &error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            format!("the JSON is nested more than {MOST_DEPTH} deep")
        }
        cause if error.index >= line.len() => {
            format!("broken JSON: {cause}; each record must be whole, on one line")
        }
        cause => format!("broken JSON: {cause}, at byte {} of the line", error.index + 1),
    }
    .into()
}

impl Fields {
    /// A line's search keeps a bit for each path.
    pub const MOST: usize = 64;

    pub fn new(paths: &[String], raw: bool) -> Self {
        Self { paths: paths.to_vec(), raw }
    }

    /// Finds the values in a line that the template doesn't fit.
    #[inline(never)]
    fn parse(&self, line: &[u8], scratch: &mut Scratch, keys: &KeyMaker) -> Result<(), Refusal> {
        let Scratch { values, template, .. } = scratch;
        values.fill(0..0);
        let mut slots = template.miss(line).then(Vec::new);
        let has_fields = match search(&self.paths, line, values, slots.as_mut()) {
            Ok(has_fields) => {
                slots.inspect(|slots| template.learn(line, slots));
                has_fields
            }
            Err(error) if keys.check_room(line.len()).is_err() => {
                return Err(refusal(&error, line));
            }
            Err(_) => search(&self.paths, &without_surrogates(line), values, None)
                .map_err(|error| refusal(&error, line))?,
        };
        match line.trim_ascii_start() {
            _ if has_fields => Ok(()),
            [b'[', ..] => Err(ARRAY.into()),
            _ => Err("the line is not a JSON object".into()),
        }
    }

    /// Adds a record whose JSON is at `json` in the chunk. Without paths, that is its own key.
    #[inline(always)]
    pub fn add(
        &self,
        cpu: Cpu,
        record: Range<usize>,
        json: Range<usize>,
        scratch: &mut Scratch,
        signs: &mut Signs,
        keys: &mut KeyMaker,
    ) -> Result<(), Refusal> {
        let (line, onward) = (&keys.text[json.clone()], &keys.text[json.start..]);
        scratch.values.resize(self.paths.len(), 0..0);
        scratch.values.fill(0..0);
        if scratch.template.read(cpu, onward, line.len(), &mut scratch.values).is_none() {
            self.parse(line, scratch, keys)?;
        }
        let Scratch { values, unescaped, .. } = scratch;
        if values.is_empty() {
            return keys.add(record, line);
        }
        keys.begin();
        for (part, written) in values.iter().enumerate() {
            let value = match &line[written.clone()] {
                b"null" => &line[..0],
                written @ [b'"', text @ .., b'"'] if has_backslash(text) => {
                    keys.check_room(text.len())?;
                    let mut parser = Jiter::new(written);
                    let text =
                        parser.next_str().map_err(|_| "the key has half a surrogate pair")?;
                    unescaped.clear();
                    unescaped.extend_from_slice(text.as_bytes());
                    &unescaped[..]
                }
                [b'"', text @ .., b'"'] | text => text,
            };
            if !self.raw {
                signs.check_number(value, part, record.start)?;
                if value.trim_ascii().len() < value.len() {
                    signs.see(Sign::Padded, 1, record.start);
                }
            }
            if values.len() == 1 {
                return keys.add(record, value);
            }
            keys.part(value)?;
        }
        keys.end(record);
        Ok(())
    }
}
