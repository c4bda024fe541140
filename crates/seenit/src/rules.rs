//! Looser ways to compare text, and keys made of several parts.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use caseless::Caseless;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

/// What some editors put at the start of UTF-8 text.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Text without its [`BYTE_ORDER_MARK`].
#[inline]
pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// Which spellings count as one key. The default tells all apart.
///
/// ```
/// use seenit::KeyRules;
///
/// let rules = KeyRules { ignore_case: true, normalize: true };
/// assert_eq!(rules.apply("\u{202d}ＡＢ１３８\u{202c}"), "ab138");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyRules {
    /// Compare after Unicode's full case folding, which is the same in every language.
    pub ignore_case: bool,
    /// Compare after NFKC, without invisible (default ignorable) characters.
    pub normalize: bool,
}

impl KeyRules {
    /// Do these rules leave every text as it is?
    pub fn is_plain(self) -> bool {
        self == Self::default()
    }

    /// The one spelling that stands for `text` and all that equal it.
    pub fn apply(self, text: &str) -> String {
        let mut spelling = Vec::with_capacity(text.len());
        self.spell(text, &mut spelling);
        String::from_utf8(spelling).expect("only whole characters are written")
    }

    /// Appends what [`apply`](Self::apply) gives, or is an error if `text` is not UTF-8.
    #[inline]
    pub fn append(self, text: &[u8], key: &mut Vec<u8>) -> Result<(), std::str::Utf8Error> {
        if !text.is_ascii() {
            self.spell(str::from_utf8(text)?, key);
        } else if self.ignore_case {
            key.extend(text.iter().map(u8::to_ascii_lowercase));
        } else {
            key.extend_from_slice(text);
        }
        Ok(())
    }

    /// Goes letter by letter, unless a character's spelling may depend on its neighbours.
    fn spell(self, text: &str, key: &mut Vec<u8>) {
        let start = key.len();
        for c in text.chars() {
            let Some(spelled) = self.letter(c) else {
                key.truncate(start);
                return self.spell_in_context(text, |c| push_char(c, key));
            };
            push_char(spelled, key);
        }
    }

    /// The one character that `c` becomes wherever it stands, if there is one.
    #[inline]
    fn letter(self, c: char) -> Option<char> {
        /// For each rule and character: 0 until it is worked out, and a surrogate for `None`.
        static KNOWN: [[AtomicU16; 1 << 16]; 4] = [const { [const { AtomicU16::new(0) }; _] }; _];
        let known = &KNOWN[2 * usize::from(self.normalize) + usize::from(self.ignore_case)];
        let known = known.get(c as usize)?;
        if known.load(Relaxed) == 0 {
            let letter = self.work_out_letter(c).and_then(|letter| letter.try_into().ok());
            known.store(letter.unwrap_or(0xd800), Relaxed);
        }
        char::from_u32(known.load(Relaxed).into())
    }

    #[cold]
    fn work_out_letter(self, c: char) -> Option<char> {
        let mut spelling = Vec::new();
        self.spell_in_context(c.encode_utf8(&mut [0; 4]), |c| spelling.push(c));
        let [letter] = spelling[..] else { return None };
        // Such a character neither moves past the one before it, nor combines with it.
        let stands_alone = [c, letter].map(canonical_combining_class) == [0, 0]
            && is_nfkc_quick([letter].into_iter()) == IsNormalized::Yes;
        (stands_alone || !self.normalize).then_some(letter)
    }

    /// The definition of the rules.
    fn spell_in_context(self, text: &str, put: impl FnMut(char)) {
        let visible = text.chars().filter(|&c| !is_invisible(c));
        match (self.normalize, self.ignore_case) {
            (false, false) => text.chars().for_each(put),
            (false, true) => text.chars().default_case_fold().for_each(put),
            (true, false) => visible.nfkc().for_each(put),
            // Folding and decomposing can each undo the other, so Unicode's compatibility
            // caseless match (definition D146) does both twice.
            (true, true) => {
                visible.nfd().default_case_fold().nfkd().default_case_fold().nfkc().for_each(put);
            }
        }
    }
}

#[inline(always)]
fn push_char(c: char, key: &mut Vec<u8>) {
    // A copy of a fixed length needs no call.
    let mut bytes = [0; 4];
    let end = key.len() + c.encode_utf8(&mut bytes).len();
    key.extend_from_slice(&bytes);
    key.truncate(end);
}

/// Unicode's `Default_Ignorable_Code_Point` property.
fn is_invisible(c: char) -> bool {
    matches!(
        u32::from(c),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

/// Appends one part of a compound key. The caller puts a TAB between parts.
///
/// TAB, newline and backslash become `\t`, `\n` and `\\`, so different parts never give one key.
#[inline]
pub fn append_key_part(part: &[u8], key: &mut Vec<u8>) {
    // Without an early exit this is vector code.
    if !part.iter().fold(false, |found, byte| found | matches!(byte, b'\t' | b'\n' | b'\\')) {
        return key.extend_from_slice(part);
    }
    for &byte in part {
        match byte {
            b'\t' => key.extend_from_slice(b"\\t"),
            b'\n' => key.extend_from_slice(b"\\n"),
            b'\\' => key.extend_from_slice(b"\\\\"),
            _ => key.push(byte),
        }
    }
}

/// The key that stands for several values together, as the command makes it from several `-k`.
///
/// ```
/// assert_eq!(seenit::compound_key(["user 7", "spring"]), b"user 7\tspring");
/// ```
pub fn compound_key(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut key = Vec::new();
    for part in parts {
        append_key_part(part.as_ref(), &mut key);
        key.push(b'\t');
    }
    key.pop();
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASE: KeyRules = KeyRules { ignore_case: true, normalize: false };
    const NORMAL: KeyRules = KeyRules { ignore_case: false, normalize: true };
    const BOTH: KeyRules = KeyRules { ignore_case: true, normalize: true };

    #[test]
    fn each_rule_merges_its_own_kind_of_spelling() {
        for (text, folded, normal, both) in [
            ("Ab", "ab", "Ab", "ab"),
            ("Straße", "strasse", "Straße", "strasse"),
            ("ΟΔΟΣ οδος", "οδοσ οδοσ", "ΟΔΟΣ οδος", "οδοσ οδοσ"),
            ("１３８", "１３８", "138", "138"),
            ("\u{202d}138\u{202c}", "\u{202d}138\u{202c}", "138", "138"),
            ("E\u{200b}\u{301}", "e\u{200b}\u{301}", "É", "é"),
            ("张三A㎒", "张三a㎒", "张三AMHz", "张三amhz"),
        ] {
            for (rules, expected) in [(CASE, folded), (NORMAL, normal), (BOTH, both)] {
                let mut appended = Vec::new();
                rules.append(text.as_bytes(), &mut appended).unwrap();
                assert_eq!((&*rules.apply(text), &*appended), (expected, expected.as_bytes()));
            }
        }
    }

    #[test]
    fn applying_rules_twice_changes_nothing() {
        for c in ('\0'..'\u{20000}').chain('\u{e0000}'..'\u{e1000}') {
            for rules in [CASE, NORMAL, BOTH] {
                let once = rules.apply(c.encode_utf8(&mut [0; 4]));
                assert_eq!(rules.apply(&once), once, "{c:?}");
            }
        }
    }

    #[test]
    fn going_letter_by_letter_changes_no_spelling() {
        // Letters that others combine with, marks of several classes, and the halves of syllables.
        let neighbours = "aΑᾳéＡ\u{301}\u{323}\u{345}ᄀ가ᅡᆨカｶ\u{9c7}\u{9be}\0";
        for (c, neighbour) in ('\0'..='\u{ffff}').zip(neighbours.chars().cycle()) {
            let few = if c < '\u{3400}' { neighbours } else { "" };
            for other in few.chars().chain([neighbour]) {
                let text = String::from_iter([other, c, other]);
                for rules in [CASE, NORMAL, BOTH] {
                    let mut defined = String::new();
                    rules.spell_in_context(&text, |c| defined.push(c));
                    assert_eq!(rules.apply(&text), defined, "{text:?}");
                }
            }
        }
    }

    #[test]
    fn other_encodings_are_refused() {
        assert!(CASE.append(b"\x81\x41", &mut Vec::new()).is_err());
    }

    #[test]
    fn different_parts_give_different_keys() {
        let texts = ["", "a", "\t", "\\", "t", "\\t", "\n", "\\n", "a\t", "a\\"];
        let pairs = texts.iter().flat_map(|a| texts.iter().map(move |b| compound_key([a, b])));
        assert_eq!(pairs.collect::<std::collections::HashSet<_>>().len(), texts.len().pow(2));
    }
}
