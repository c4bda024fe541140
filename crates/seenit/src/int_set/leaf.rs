//! One range of the integers, held as a bitmap or as a table.

use super::bucket::{Broad, Middle, Narrow, Wide};
use super::mixer::Mixer;
use super::outline::{Form, Outline, Place};
use super::table::{self, Glance};
use crate::bits::ones;
use crate::cpu::Cpu;
use crate::line::Line;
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
    pub(super) outline: Outline,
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
            Form::Broad => {
                type $bucket = Broad;
                $table
            }
            Form::Wide => {
                type $bucket = Wide;
                $table
            }
        }
    };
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
    let table = [Form::Narrow, Form::Middle, Form::Broad, Form::Wide].into_iter().find_map(table);
    let table = table.expect("a wide slot holds any hash");
    if largest / ALIGN < table.1 as u64 * 4 / 3 {
        (Form::Bitmap, (largest / ALIGN) as usize + 1)
    } else {
        table
    }
}

/// Fewer lines than planned, if the host wants that. They leave a table at most 73% full.
fn snug_lines(largest: u64, keys: usize, planned: (Form, usize), memory: &Memory) -> Option<usize> {
    // Narrow tables are planned 44% full, and the others 58%.
    let tighter = plan(largest, keys - keys * 23 / 100, 0);
    let are_narrow = planned.0 == Form::Narrow && tighter.0 == Form::Narrow;
    memory.snug_lines(if are_narrow { tighter.1 } else { planned.1 })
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
        let (form, mut lines) = plan(last - first, keys, fewest_lines);
        if form != Form::Bitmap && fewest_lines == 0 {
            lines = snug_lines(last - first, keys, (form, lines), memory).unwrap_or(lines);
        }
        let limit = by_form!(form, bitmap => 0, B => table::capacity::<B>(lines) as u32);
        let outline = Outline::new(form, (last - first).leading_zeros(), lines);
        Ok(Leaf { first, last, lines: Buffer::zeroed(lines, memory)?, len: 0, limit, outline })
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

    /// Whether there is no key left, or under one for each of many lines.
    #[inline(always)]
    pub(super) fn is_mostly_empty(&self) -> bool {
        self.len == 0 || (self.len as usize) < self.lines.len() && self.lines.len() > 4
    }

    /// Whether the other leaf has the same bytes for the same range, as a copy does.
    pub(super) fn is_twin_of(&self, other: &Leaf) -> bool {
        let layout = |leaf: &Leaf| (leaf.first, leaf.outline.0, leaf.len);
        layout(self) == layout(other) && self.lines[..] == other.lines[..]
    }

    /// The bitmap's words, unless this is a table.
    pub(super) fn words(&self) -> Option<&[u64]> {
        (self.outline.form() == Form::Bitmap).then(|| self.lines.as_flattened())
    }

    #[inline(always)]
    pub(super) fn place(&self, mixer: &Mixer, key: u64) -> Place {
        self.outline.place(mixer, key - self.first)
    }

    /// The key's first line, for prefetching.
    #[inline(always)]
    pub(super) fn line(&self, place: Place) -> *const Line {
        self.lines.as_ptr().wrapping_add(place.line)
    }

    /// Looks at the key's first line only. A caller that knows the `form` spares a branch.
    #[inline(always)]
    pub(super) fn glance(&self, cpu: Cpu, form: Option<Form>, place: Place) -> Glance {
        let Some(line) = self.lines.get(place.line) else {
            return Glance { found: false, settled: true };
        };
        by_form!(form.unwrap_or(self.outline.form()),
            bitmap => Glance { found: line[place.bit().0] & place.bit().1 != 0, settled: true },
            B => table::glance::<B>(cpu, line, place.code),
        )
    }

    /// Adds the key if its first line can settle that.
    #[inline(always)]
    pub(super) fn glance_and_add(&mut self, cpu: Cpu, form: Option<Form>, place: Place) -> Glance {
        let form = form.unwrap_or(self.outline.form());
        let Some(line) = self.lines.get_mut(place.line) else {
            return Glance { found: false, settled: false };
        };
        let glance = by_form!(form,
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
        by_form!(self.outline.form(),
            bitmap => self.glance(cpu, None, place).found,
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
        let added = by_form!(self.outline.form(),
            bitmap => {
                self.lines[place.line][place.bit().0] |= place.bit().1;
                true
            },
            B => table::append::<B>(&mut self.lines, place.line, place.code),
        );
        self.len += u32::from(added);
        added
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, cpu: Cpu, place: Place) -> bool {
        let removed = by_form!(self.outline.form(),
            bitmap => {
                let word = &mut self.lines[place.line][place.bit().0];
                std::mem::replace(word, *word & !place.bit().1) != *word
            },
            B => table::remove::<B>(cpu, &mut self.lines, place.line, place.code),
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
        if self.outline.form() == Form::Bitmap || old.outline.form() == Form::Bitmap {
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
        let (lines, spare) = (&mut self.lines[..], self.outline.spare());
        while let Some(hashes) = blocks.next_hashes() {
            by_form!(self.outline.form(), bitmap => unreachable!("both are tables"), B => {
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
    pub(super) fn next(&mut self) -> Option<&[u64]> {
        Cpu::best().run(
            #[inline(always)]
            |_| self.next_keys(),
        )
    }

    #[inline(always)]
    fn next_keys(&mut self) -> Option<&[u64]> {
        let (&Leaf { first, outline, ref lines, .. }, mixer) = (self.leaf, *self.mixer);
        if outline.form() != Form::Bitmap {
            let keys = self.next_hashes()?;
            for key in keys.iter_mut() {
                *key = first + mixer.unmix(*key, outline.spare());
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
        let Leaf { lines, outline, .. } = self.leaf;
        lines.get(self.line)?;
        let count;
        (count, self.line) = by_form!(outline.form(),
            bitmap => return None,
            B => table::hashes::<B>(lines, outline.spare(), self.line, &mut self.block),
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
