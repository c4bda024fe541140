//! One range of the integers, held as a bitmap or as a table.

use super::bucket::{Middle, Narrow, Wide};
use super::mixer::Mixer;
use super::table::{self, Glance};
use crate::cpu::Cpu;
use crate::line::{Line, ones};
use crate::memory::Buffer;
use crate::{Memory, Result};

/// Ranges start on a multiple of this, the bits in a line, so that all bitmaps' words align.
pub(super) const ALIGN: u64 = 512;
/// How many keys a leaf hands out at a time.
pub(super) const BLOCK: usize = 512;

#[repr(align(64))]
pub(super) struct Leaf {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) lines: Buffer<Line>,
    pub(super) len: u32,
    /// From this length on, a table grows rather than overflow a bucket. Removals lower it too,
    /// so that a table under churn is also rebuilt in time, and sheds its overflow marks.
    limit: u32,
    form: Form,
    /// The leading bits that are zero in every key's distance from `first`.
    spare: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bitmap,
    Narrow,
    Middle,
    Wide,
}

/// Evaluates `$table` with `$bucket` as the layout of a table's buckets, or else `$bitmap`.
macro_rules! by_form {
    ($form:expr, bitmap => $bitmap:expr, $bucket:ident => $table:expr $(,)?) => {
        match $form {
            Form::Bitmap => $bitmap,
            Form::Narrow => {
                type $bucket = Narrow;
                $table
            }
            Form::Middle => {
                type $bucket = Middle;
                $table
            }
            Form::Wide => {
                type $bucket = Wide;
                $table
            }
        }
    };
}

/// Where in its leaf a key belongs. Stale once the leaf is rebuilt.
#[derive(Clone, Copy)]
pub(super) struct Place {
    line: usize,
    /// The key's hash in a table; its distance from `first` in a bitmap.
    code: u64,
}

impl Place {
    pub(super) const NONE: Place = Place { line: 0, code: 0 };

    /// The word of the line, and the bit of the word, in a bitmap.
    #[inline(always)]
    fn bit(self) -> (usize, u64) {
        ((self.code / 64 % 8) as usize, 1 << (self.code % 64))
    }
}

/// The form, and its number of lines, for `keys` numbers of at most `largest`.
///
/// A bitmap may be a third larger than the table: it is faster and never grows. So the tables of
/// a range that fills up, and the gaps between them, never take more than its bitmaps will.
fn plan(largest: u64, keys: usize, fewest_lines: usize) -> (Form, usize) {
    let bits = (largest | 1).ilog2() + 1;
    let table = |form| {
        Some((
            form,
            by_form!(form, bitmap => None, B => table::plan::<B>(bits, keys, fewest_lines))?,
        ))
    };
    let table = [Form::Narrow, Form::Middle, Form::Wide].into_iter().find_map(table);
    let table = table.expect("a wide slot holds any hash");
    if largest / ALIGN < table.1 as u64 * 4 / 3 {
        (Form::Bitmap, (largest / ALIGN) as usize + 1)
    } else {
        table
    }
}

impl Leaf {
    /// An empty leaf for about `keys` keys, as a bitmap or a table.
    pub(super) fn new(
        first: u64,
        last: u64,
        keys: usize,
        fewest_lines: usize,
        memory: &Memory,
    ) -> Result<Leaf> {
        let (form, lines) = plan(last - first, keys, fewest_lines);
        let limit = by_form!(form, bitmap => 0, B => table::capacity::<B>(lines) as u32);
        let spare = (last - first).leading_zeros() as u8;
        Ok(Leaf { first, last, lines: Buffer::zeroed(lines, memory)?, len: 0, limit, form, spare })
    }

    /// A leaf with no keys and no memory.
    pub(super) fn vacant(first: u64, last: u64, memory: &Memory) -> Leaf {
        Leaf::new(first, last, 0, 0, memory).expect("no keys need no memory")
    }

    pub(super) fn try_clone(&self) -> Result<Leaf> {
        Ok(Leaf { lines: self.lines.try_clone()?, ..*self })
    }

    /// Whether rebuilding this leaf would give a bitmap.
    pub(super) fn is_dense(&self) -> bool {
        plan(self.last - self.first, self.len as usize, 0).0 == Form::Bitmap
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.len >= self.limit
    }

    /// The bitmap's words, unless this is a table.
    pub(super) fn words(&self) -> Option<&[u64]> {
        (self.form == Form::Bitmap).then(|| self.lines.as_flattened())
    }

    #[inline(always)]
    pub(super) fn place(&self, mixer: &Mixer, key: u64) -> Place {
        let offset = key - self.first;
        if self.form == Form::Bitmap {
            return Place { line: (offset / ALIGN) as usize, code: offset };
        }
        let hash = mixer.mix(offset, self.spare.into());
        Place { line: table::home(hash, self.spare.into(), self.lines.len()), code: hash }
    }

    /// The key's first line, for prefetching.
    #[inline(always)]
    pub(super) fn line(&self, place: Place) -> *const Line {
        self.lines.as_ptr().wrapping_add(place.line)
    }

    /// Looks at the key's first line only.
    #[inline(always)]
    pub(super) fn glance(&self, cpu: Cpu, place: Place) -> Glance {
        let Some(line) = self.lines.get(place.line) else {
            return Glance { found: false, settled: true };
        };
        by_form!(self.form,
            bitmap => Glance { found: line[place.bit().0] & place.bit().1 != 0, settled: true },
            B => table::glance::<B>(cpu, line, place.code),
        )
    }

    /// Adds the key if its first line can settle that.
    #[inline(always)]
    pub(super) fn glance_and_add(&mut self, cpu: Cpu, place: Place) -> Glance {
        let Some(line) = self.lines.get_mut(place.line) else {
            return Glance { found: false, settled: false };
        };
        let glance = by_form!(self.form,
            bitmap => {
                let (word, bit) = place.bit();
                let found = line[word] & bit != 0;
                line[word] |= bit;
                Glance { found, settled: true }
            },
            B => table::glance_and_add::<B>(cpu, line, place.code),
        );
        self.len += u32::from(glance.settled & !glance.found);
        glance
    }

    #[inline(always)]
    pub(super) fn contains(&self, cpu: Cpu, place: Place) -> bool {
        by_form!(self.form,
            bitmap => self.glance(cpu, place).found,
            B => table::find::<B>(cpu, &self.lines, place.line, place.code).is_some(),
        )
    }

    /// Adds a key that a glance didn't settle. Says whether it was new, unless the leaf must grow.
    #[inline(always)]
    pub(super) fn overflow(&mut self, cpu: Cpu, place: Place) -> Option<bool> {
        if self.contains(cpu, place) {
            return Some(false);
        }
        (!self.is_at_limit() && self.append(place)).then_some(true)
    }

    /// Adds a key known to be absent. False if the table has no room near it.
    #[inline(always)]
    pub(super) fn append(&mut self, place: Place) -> bool {
        let added = by_form!(self.form,
            bitmap => {
                self.lines[place.line][place.bit().0] |= place.bit().1;
                true
            },
            B => table::append::<B>(&mut self.lines, place.line, place.code),
        );
        self.len += u32::from(added);
        added
    }

    pub(super) fn remove(&mut self, place: Place) -> bool {
        let removed = by_form!(self.form,
            bitmap => {
                let word = &mut self.lines[place.line][place.bit().0];
                std::mem::replace(word, *word & !place.bit().1) != *word
            },
            B => table::remove::<B>(&mut self.lines, place.line, place.code),
        );
        self.len -= u32::from(removed);
        self.limit = self.limit.saturating_sub(removed.into());
        removed
    }

    /// Fills this empty leaf with the keys of another over the same range.
    /// False if the table had no room near one of them.
    #[inline(always)]
    pub(super) fn copy_from(&mut self, old: &Leaf, mixer: &Mixer) -> bool {
        let mut blocks = old.blocks(mixer);
        if self.form == Form::Bitmap || old.form == Form::Bitmap {
            while let Some(keys) = blocks.next() {
                for &key in keys {
                    if !self.append(self.place(mixer, key)) {
                        return false;
                    }
                }
            }
            return true;
        }
        // Hashes don't depend on a table's size, so growing reads and writes in order.
        let (lines, spare) = (&mut self.lines[..], self.spare.into());
        while let Some(hashes) = blocks.next_hashes() {
            by_form!(self.form, bitmap => unreachable!("both are tables"), B => {
                for &mut hash in hashes {
                    if !table::append::<B>(lines, table::home(hash, spare, lines.len()), hash) {
                        return false;
                    }
                }
            });
        }
        self.len = old.len;
        true
    }

    /// The keys: rising from a bitmap, shuffled from a table.
    #[inline(always)]
    pub(super) fn blocks<'a>(&'a self, mixer: &'a Mixer) -> Blocks<'a> {
        Blocks { leaf: self, mixer, line: 0, block: [0; BLOCK] }
    }
}

/// Lends out a leaf's keys, at most [`BLOCK`] at a time.
pub(super) struct Blocks<'a> {
    leaf: &'a Leaf,
    mixer: &'a Mixer,
    line: usize,
    block: [u64; BLOCK],
}

impl Blocks<'_> {
    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<&[u64]> {
        let (&Leaf { first, form, spare, ref lines, .. }, mixer) = (self.leaf, *self.mixer);
        if form != Form::Bitmap {
            let keys = self.next_hashes()?;
            for key in keys.iter_mut() {
                *key = first + mixer.unmix(*key, spare.into());
            }
            return Some(keys);
        }
        let (line, mut count) = (lines.get(self.line)?, 0);
        for key in keys_of_words(first + self.line as u64 * ALIGN, line) {
            self.block[count] = key;
            count += 1;
        }
        self.line += 1;
        Some(&self.block[..count])
    }

    #[inline(always)]
    fn next_hashes(&mut self) -> Option<&mut [u64]> {
        let Leaf { lines, form, spare, .. } = self.leaf;
        lines.get(self.line)?;
        let count;
        (count, self.line) = by_form!(*form,
            bitmap => return None,
            B => table::hashes::<B>(lines, (*spare).into(), self.line, &mut self.block),
        );
        Some(&mut self.block[..count])
    }
}

/// The keys of a bitmap whose lowest bit stands for `first`.
#[inline(always)]
pub(super) fn keys_of_words(first: u64, words: &[u64]) -> impl Iterator<Item = u64> {
    let words = words.iter().enumerate();
    words.flat_map(move |(i, &word)| ones(word).map(move |bit| first + (i * 64 + bit) as u64))
}
