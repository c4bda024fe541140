//! The rule that spreads a set over several keys. It is a stored format, and never changes.

use seenit::Key;

use crate::server::{SLOTS, slot_of};

/// The most keys that a set is spread over.
pub const MOST_PARTS: usize = 1024;
/// 2^64 divided by the golden ratio.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
/// Part 0 is in this slot whatever the number of parts, so its name shows that a set was there.
/// The others follow at even steps. Each is then just inside an even share of the slots.
const FIRST_SLOT: usize = 8;

/// Which of a set's `parts` holds a key, and the member that stands for it there.
///
/// Text goes as it is to part `crc32(text) mod parts`. An integer `n` is held as `q = n div parts`,
/// so that dense integers stay dense, in part `(n + turn) mod parts`. The turn spreads keys that
/// share a stride: it is `((q * 0x9E3779B97F4A7C15 mod 2^64) div 2^32) * parts div 2^32`.
///
/// ```
/// use seenit::Key;
/// use seenit_redis::part_of;
///
/// assert_eq!(part_of(Key::new(b"apple"), 6), (2, Key::new(b"apple")));
/// assert_eq!(part_of(Key::Int(1000), 6), (1, Key::Int(166)));
/// ```
#[inline]
pub fn part_of(key: Key<'_>, parts: usize) -> (usize, Key<'_>) {
    let count = parts as u64;
    match key {
        _ if parts == 1 => (0, key),
        Key::Bytes(text) => ((crc32fast::hash(text) % parts as u32) as usize, key),
        Key::Int(int) => {
            let sum = int % count + turn(int / count, count);
            (sum.min(sum.wrapping_sub(count)) as usize, Key::Int(int / count))
        }
    }
}

/// The key that a member of a part stands for, unless the rule would never put it there.
#[inline]
pub fn key_of(member: Key<'_>, part: usize, parts: usize) -> Option<Key<'_>> {
    let Key::Int(quotient) = member else { return Some(member) };
    let count = parts as u64;
    let remainder = (part as u64 + count - turn(quotient, count)) % count;
    quotient.checked_mul(count)?.checked_add(remainder).map(Key::Int)
}

#[inline]
fn turn(quotient: u64, parts: u64) -> u64 {
    ((quotient.wrapping_mul(GOLDEN) >> 32) * parts) >> 32
}

/// The names of a set's parts. Their slots are evenly spaced, which hashed names would not be.
pub fn part_names(name: &str, parts: usize) -> Vec<String> {
    let slots: Vec<_> = (0..parts).map(|part| (FIRST_SLOT + part * SLOTS / parts) as u16).collect();
    let tags = tags_for(&slots).into_iter().enumerate();
    tags.map(|(part, tag)| tagged(&format!("{name}:{part}"), tag)).collect()
}

/// A name that starts with `key` if it can, ends with `suffix` and is in the same slot.
pub fn name_beside(key: &str, suffix: &str) -> String {
    let (name, slot) = (format!("{key}:{suffix}"), slot_of(key));
    if slot_of(&name) == slot { name } else { tagged(&name, tags_for(&[slot])[0]) }
}

/// The tag goes last, so that an ACL pattern such as `urls*` covers the name, unless an earlier
/// brace would win.
fn tagged(name: &str, tag: u32) -> String {
    if name.contains('{') { format!("{{{tag}}}{name}") } else { format!("{name}:{{{tag}}}") }
}

/// For each of these rising slots, the least number whose digits hash to it.
fn tags_for(slots: &[u16]) -> Vec<u32> {
    let (mut tags, mut left) = (vec![None; slots.len()], slots.len());
    let mut candidates = 0u32..;
    while left > 0
        && let Some(tag) = candidates.next()
    {
        if let Ok(at) = slots.binary_search(&slot_of(itoa::Buffer::new().format(tag)))
            && tags[at].is_none()
        {
            (tags[at], left) = (Some(tag), left - 1);
        }
    }
    tags.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_integer_comes_back_and_strides_spread_evenly() {
        for parts in [2, 3, 16, 1000] {
            for stride in [1, 2, 3, 1000, 1 << 22, 1 << 40] {
                let mut shares = vec![0; parts];
                for int in (0..200_000).map(|step| step * stride).chain([u64::MAX]) {
                    let (part, member) = part_of(Key::Int(int), parts);
                    assert_eq!(key_of(member, part, parts), Some(Key::Int(int)));
                    shares[part] += 1;
                }
                let most = shares.into_iter().max().unwrap();
                assert!(most <= 200_000 / parts * 5 / 4, "{parts} parts, stride {stride}: {most}");
            }
        }
    }

    #[test]
    fn names_fall_in_their_slots_whatever_braces_they_have() {
        for name in ["urls", "{a}b", "a{", "a}", "{}"] {
            let slots: Vec<_> = part_names(name, 3).iter().map(|part| slot_of(part)).collect();
            assert_eq!(slots, [8, 5469, 10930]);
            assert_eq!(slot_of(&name_beside(name, "new")), slot_of(name));
        }
        assert_eq!(part_names("urls", MOST_PARTS)[0], part_names("urls", 2)[0]);
    }
}
