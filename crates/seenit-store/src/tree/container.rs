//! The low 16 bits of the integers that share a place: a rising array of up to 4,096, a bitmap
//! of more, and no data at all for all 65,536.

use std::ops::ControlFlow;

use super::{Item, Rule};

pub(super) const FULL: u32 = 1 << 16;
const MOST_IN_ARRAY: u32 = 4096;
const WORDS: usize = FULL as usize / 64;
/// A search looks first among this many values around where an even spread would put the key.
const WINDOW: usize = 64;

type Bits = [u64; WORDS];

#[inline(always)]
pub(super) fn data_len(count: u32) -> usize {
    match count {
        ..=MOST_IN_ARRAY => 2 * count as usize,
        FULL => 0,
        _ => size_of::<Bits>(),
    }
}

#[inline(always)]
fn array<'a>(item: Item<'a>) -> Option<&'a [[u8; 2]]> {
    (item.count <= MOST_IN_ARRAY).then_some(item.data.as_chunks().0)
}

#[inline(always)]
fn window_start(count: usize, low: u16) -> usize {
    ((usize::from(low) * count) >> 16).saturating_sub(WINDOW / 2).min(count.saturating_sub(WINDOW))
}

/// The first byte of the data that a search will read. It reads on for up to 128.
#[inline(always)]
pub(super) fn likely_byte(count: u32, low: u16) -> usize {
    if count <= MOST_IN_ARRAY {
        2 * window_start(count as usize, low)
    } else {
        usize::from(low / 8)
    }
}

#[inline(always)]
pub(super) fn contains(item: Item, low: u16) -> bool {
    let Some(values) = array(item) else {
        return item.data.get(usize::from(low / 8)).is_none_or(|byte| byte >> (low % 8) & 1 == 1);
    };
    // Without an early exit this is vector code.
    let among = |values: &[[u8; 2]]| {
        values.iter().fold(false, |any, &value| any | (u16::from_le_bytes(value) == low))
    };
    let start = window_start(values.len(), low);
    let Some(window) = values[start..].first_chunk::<WINDOW>() else { return among(values) };
    let rest = if low < u16::from_le_bytes(window[0]) {
        &values[..start]
    } else if low > u16::from_le_bytes(window[WINDOW - 1]) {
        &values[start + WINDOW..]
    } else {
        return among(window);
    };
    rest.binary_search_by_key(&low, |&value| u16::from_le_bytes(value)).is_ok()
}

#[inline(always)]
fn ones(bits: &Bits) -> impl Iterator<Item = u16> {
    bits.iter().enumerate().flat_map(|(number, &word)| {
        let words = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
        words
            .take_while(|&word| word != 0)
            .map(move |word| (number * 64) as u16 + word.trailing_zeros() as u16)
    })
}

#[inline(always)]
fn bits_of(item: Item) -> Bits {
    match array(item) {
        Some(values) => bits_of_lows(values.iter().map(|&value| u16::from_le_bytes(value))),
        None if item.count == FULL => [u64::MAX; WORDS],
        None => bytemuck::pod_read_unaligned(item.data),
    }
}

#[inline(always)]
fn bits_of_lows(lows: impl Iterator<Item = u16>) -> Bits {
    let mut bits = [0; WORDS];
    lows.for_each(|low| bits[usize::from(low / 64)] |= 1 << (low % 64));
    bits
}

impl Item<'_> {
    /// Visits a container's integers, rising.
    pub fn for_each_int(self, mut visit: impl FnMut(u64) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut visit = |low: u16| visit(self.place << 16 | u64::from(low));
        match array(self) {
            Some(values) => values.iter().try_for_each(|&value| visit(u16::from_le_bytes(value))),
            None => ones(&bits_of(self)).try_for_each(visit),
        }
    }
}

/// A container being worked out.
pub(crate) struct Container {
    count: u32,
    /// Room for an array, for a bitmap, or for two arrays merged.
    data: Box<[u16; 2 * MOST_IN_ARRAY as usize]>,
}

/// Which values an array has, a byte each: setting bytes doesn't wait on the store before, as
/// setting neighbouring bits does. A value is marked if its byte equals the stamp.
pub(super) struct Marks {
    bytes: Box<[u8; FULL as usize]>,
    stamp: u8,
}

impl Default for Marks {
    fn default() -> Self {
        Self { bytes: bytemuck::zeroed_box(), stamp: 0 }
    }
}

impl Marks {
    #[inline(always)]
    fn mark(&mut self, values: &[[u8; 2]]) -> impl Fn(u16) -> bool {
        if self.stamp == u8::MAX {
            self.bytes.fill(0);
            self.stamp = 0;
        }
        self.stamp += 1;
        let (bytes, stamp) = (&mut *self.bytes, self.stamp);
        values.iter().for_each(|&value| bytes[usize::from(u16::from_le_bytes(value))] = stamp);
        let bytes = &*bytes;
        move |low| bytes[usize::from(low)] == stamp
    }
}

impl Default for Container {
    fn default() -> Self {
        Self { count: 0, data: bytemuck::zeroed_box() }
    }
}

impl Container {
    /// The contents, which may be empty.
    #[inline(always)]
    pub fn item(&self, place: u64) -> Item<'_> {
        let data = &bytemuck::cast_slice(&self.data[..])[..data_len(self.count)];
        Item { place, count: self.count, data, home: None }
    }

    /// Takes values that rise.
    #[inline(always)]
    pub fn set_lows(&mut self, lows: impl ExactSizeIterator<Item = u16>) {
        self.count = lows.len() as u32;
        match self.count {
            ..=MOST_IN_ARRAY => self.data.iter_mut().zip(lows).for_each(|(slot, low)| *slot = low),
            FULL => {}
            _ => self.set_bits(&bits_of_lows(lows)),
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, item: Item) {
        self.count = item.count;
        bytemuck::cast_slice_mut(&mut self.data[..])[..item.data.len()].copy_from_slice(item.data);
    }

    #[inline(always)]
    fn set_bits(&mut self, bits: &Bits) {
        self.count = bits.iter().map(|word| word.count_ones()).sum();
        if self.count <= MOST_IN_ARRAY {
            ones(bits).enumerate().for_each(|(at, low)| self.data[at] = low);
        } else {
            self.data[..4 * WORDS].copy_from_slice(bytemuck::cast_slice(bits));
        }
    }

    /// Becomes what `rule` keeps of two containers.
    #[inline(always)]
    pub(super) fn combine(&mut self, rule: Rule, a: Item, b: Item, marks: &mut Marks) {
        let (a, b) = if rule == Rule::Both && b.count < a.count { (b, a) } else { (a, b) };
        match (rule, array(a), array(b)) {
            (Rule::Both | Rule::FirstOnly, Some(ours), Some(theirs)) => {
                let is_theirs = marks.mark(theirs);
                self.sift(ours, |low| is_theirs(low) == (rule == Rule::Both));
            }
            (Rule::Both | Rule::FirstOnly, Some(ours), None) => {
                self.sift(ours, |low| contains(b, low) == (rule == Rule::Both));
            }
            (_, Some(ours), Some(theirs)) if a.count + b.count <= MOST_IN_ARRAY => {
                self.interleave(ours, theirs, rule == Rule::Either);
            }
            _ => {
                let mut bits = bits_of(a);
                let theirs = bits_of(b);
                bits.iter_mut()
                    .zip(&theirs)
                    .for_each(|(ours, &theirs)| *ours = rule.keep(*ours, theirs));
                self.set_bits(&bits);
            }
        }
    }

    #[inline(always)]
    fn sift(&mut self, values: &[[u8; 2]], wanted: impl Fn(u16) -> bool) {
        let (data, mut kept) = (&mut *self.data, 0);
        for low in values.iter().map(|&value| u16::from_le_bytes(value)) {
            data[kept % data.len()] = low;
            kept += usize::from(wanted(low));
        }
        self.count = kept as u32;
    }

    /// Merges two arrays, with no branch on their values.
    #[inline(always)]
    fn interleave(&mut self, a: &[[u8; 2]], b: &[[u8; 2]], keep_shared: bool) {
        let (data, mut i, mut j, mut kept) = (&mut *self.data, 0, 0, 0);
        while let (Some(&x), Some(&y)) = (a.get(i), b.get(j)) {
            let (x, y) = (u16::from_le_bytes(x), u16::from_le_bytes(y));
            data[kept % data.len()] = x.min(y);
            kept += usize::from(keep_shared | (x != y));
            (i, j) = (i + usize::from(x <= y), j + usize::from(y <= x));
        }
        let rest = if i < a.len() { &a[i..] } else { &b[j..] };
        bytemuck::cast_slice_mut(&mut data[kept..][..rest.len()]).copy_from_slice(rest);
        self.count = (kept + rest.len()) as u32;
    }
}
