//! From the values that a format finds to keys: `--pattern`, `-i`, `--normalize` and joining.

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex};
use seenit::{KeyRules, append_key_part};

use super::MOST_RECORD_BYTES;

/// NFKC makes no character's UTF-8 more than this many times longer.
const MOST_GROWTH: usize = 11;

/// What is done to a value to make it a key.
pub struct Spelling {
    pub rules: KeyRules,
    pub pattern: Option<Regex>,
    /// The longest key that may be built, as opposed to found in its record as it stands.
    pub most_bytes: usize,
}

impl Spelling {
    pub fn is_plain(&self) -> bool {
        self.rules.is_plain() && self.pattern.is_none()
    }
}

/// Why a record has no usable key.
pub type Refusal = Box<str>;

pub fn not_utf8(needed_by: &str) -> Refusal {
    format!(
        "the text is not UTF-8, which {needed_by} needs; name its encoding, as in --encoding gb18030"
    )
    .into()
}

/// The records of a chunk and their keys, as they are found. The buffers are reused.
#[derive(Default)]
pub struct Found {
    /// The records that have a key, and where in the chunk that is.
    pub spans: Vec<Range<u32>>,
    pub ranges: Vec<Range<u32>>,
    pub keyless: Vec<Range<u32>>,
    /// Keys that don't stand in the chunk's text. Their ranges count as if they followed it.
    pub built: Vec<u8>,
    respelled: Vec<u8>,
    /// A copy of the pattern, so that threads don't share its caches.
    matcher: Option<(Regex, CaptureLocations)>,
}

/// Adds to a [`Found`].
pub struct KeyMaker<'a> {
    /// The chunk.
    pub text: &'a [u8],
    spelling: &'a Spelling,
    plain: bool,
    /// The format's own trimming, done again since normalising can uncover white space.
    trim: fn(&[u8]) -> &[u8],
    found: &'a mut Found,
    /// Where the compound key in the making starts in `built`, and whether a part has any text.
    compound: (usize, bool),
}

impl<'a> KeyMaker<'a> {
    pub fn new(
        text: &'a [u8],
        spelling: &'a Spelling,
        trim: fn(&[u8]) -> &[u8],
        found: &'a mut Found,
    ) -> Self {
        if let (None, Some(pattern)) = (&found.matcher, &spelling.pattern) {
            found.matcher = Some((pattern.clone(), pattern.capture_locations()));
        }
        Self { text, spelling, plain: spelling.is_plain(), trim, found, compound: (0, false) }
    }

    /// Refuses to build a key of this length, unless the memory for it has been set aside.
    #[inline(always)]
    pub fn check_room(&self, bytes: usize) -> Result<(), Refusal> {
        #[cold]
        fn refuse(most: usize) -> Refusal {
            let advice = if most < MOST_RECORD_BYTES { "; raise --memory" } else { "" };
            format!("rewriting this key may take more than {} MiB{advice}", most >> 20).into()
        }
        let most = self.spelling.most_bytes;
        if bytes <= most { Ok(()) } else { Err(refuse(most)) }
    }

    /// Adds a record whose key comes from one value.
    #[inline(always)]
    pub fn add(&mut self, record: Range<usize>, value: &[u8]) -> Result<(), Refusal> {
        let offset = value.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if self.plain && offset < self.text.len() {
            self.push(record, offset..offset + value.len());
            return Ok(());
        }
        self.add_reworked(record, value)
    }

    fn add_reworked(&mut self, record: Range<usize>, mut value: &[u8]) -> Result<(), Refusal> {
        if let Some((pattern, groups)) = &mut self.found.matcher {
            let found = match groups.len() {
                1 => pattern.find(value).map(|found| (found.start(), found.end())),
                _ => pattern.captures_read(groups, value).and_then(|_| groups.get(1)),
            };
            value = found.map_or(&value[..0], |(start, end)| &value[start..end]);
        }
        let rules = self.spelling.rules;
        // Normalising leaves ASCII as it is, so that needs no copy either.
        let as_it_stands = !rules.ignore_case && (!rules.normalize || value.is_ascii());
        if as_it_stands && rules.normalize {
            value = (self.trim)(value);
        }
        let offset = value.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if as_it_stands && offset < self.text.len() {
            self.push(record, offset..offset + value.len());
            return Ok(());
        }
        let start = self.found.built.len();
        self.build(value, |value, built| built.extend_from_slice(value))?;
        self.push_built(record, start);
        Ok(())
    }

    /// Applies the rules to `value`, and has `append` put the result on `built`.
    #[inline(always)]
    fn build(&mut self, value: &[u8], append: impl Fn(&[u8], &mut Vec<u8>)) -> Result<(), Refusal> {
        let rules = self.spelling.rules;
        if rules.is_plain() {
            self.check_room(value.len())?;
            append(value, &mut self.found.built);
            return Ok(());
        }
        if value.len() * MOST_GROWTH > self.spelling.most_bytes {
            self.check_room(value.len() * if value.is_ascii() { 1 } else { MOST_GROWTH })?;
        }
        let Found { respelled, built, .. } = self.found;
        respelled.clear();
        let flag = if rules.normalize { "--normalize" } else { "-i" };
        rules.append(value, respelled).map_err(|_| not_utf8(flag))?;
        append(if rules.normalize { (self.trim)(respelled) } else { respelled }, built);
        Ok(())
    }

    /// Starts a key of several [`part`](Self::part)s.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.compound = (self.found.built.len(), false);
    }

    #[inline(always)]
    pub fn part(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let before = self.found.built.len();
        self.build(value, append_key_part)?;
        self.compound.1 |= self.found.built.len() > before;
        self.check_room(self.found.built.len() - self.compound.0)?;
        self.found.built.push(b'\t');
        Ok(())
    }

    /// Adds the record that the parts came from. It has no key if they were all empty.
    #[inline(always)]
    pub fn end(&mut self, record: Range<usize>) {
        let (start, has_text) = self.compound;
        self.found.built.truncate(if has_text { self.found.built.len() - 1 } else { start });
        self.push_built(record, start);
    }

    #[inline(always)]
    fn push_built(&mut self, record: Range<usize>, start: usize) {
        self.push(record, self.text.len() + start..self.text.len() + self.found.built.len());
    }

    #[inline(always)]
    fn push(&mut self, record: Range<usize>, key: Range<usize>) {
        if key.is_empty() {
            self.found.keyless.push(record.start as u32..record.end as u32);
        } else {
            self.push_even_if_empty(record, key);
        }
    }

    #[inline(always)]
    pub fn push_even_if_empty(&mut self, record: Range<usize>, key: Range<usize>) {
        self.found.spans.push(record.start as u32..record.end as u32);
        self.found.ranges.push(key.start as u32..key.end as u32);
    }
}
