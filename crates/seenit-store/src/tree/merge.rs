//! Streams the items of several trees into one order, combining those of one place.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::mem::swap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use seenit::cpu::Cpu;

use super::container::Marks;
use super::cursor::Cursor;
use super::{Builder, Container, Item, Side, Tree};
use crate::Result;
use crate::file::Volume;
use crate::parallel::in_parallel;

/// Which keys of two sets are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Either,
    Both,
    FirstOnly,
    ExactlyOne,
}

impl Rule {
    #[inline(always)]
    pub(super) fn keep(self, a: u64, b: u64) -> u64 {
        match self {
            Rule::Either => a | b,
            Rule::Both => a & b,
            Rule::FirstOnly => a & !b,
            Rule::ExactlyOne => a ^ b,
        }
    }
}

/// Sets of one side, folded from the left by a rule. Each holds the keys that are in an odd
/// number of its trees.
pub(crate) struct Merge<'a> {
    pub side: Side,
    pub sets: Vec<Vec<&'a Tree>>,
    pub rule: Rule,
    /// The places that are looked at.
    pub within: RangeInclusive<u64>,
}

/// Each cursor that has items left, with the number of its set.
type Cursors<'a> = Vec<(usize, Cursor<'a>)>;

/// Where a cursor is.
#[derive(Clone, Copy)]
struct Head {
    place: u64,
    /// Whether an item that no other cursor has is kept.
    is_kept_alone: bool,
}

/// The number of the first head with the least place, and whether it alone has that.
#[inline(always)]
fn least_of(heads: &[Head]) -> Option<(usize, bool)> {
    let (mut least, mut place, mut is_alone) = (0, heads.first()?.place, true);
    for (number, head) in heads.iter().enumerate().skip(1) {
        let is_less = head.place < place;
        is_alone = is_less | is_alone & (head.place != place);
        (least, place) = select_unpredictable(is_less, (number, head.place), (least, place));
    }
    Some((least, is_alone))
}

impl Merge<'_> {
    /// Writes the result as a tree, and counts its keys.
    pub fn write(&self, volume: &Arc<Volume>, threads: usize) -> Result<(Tree, u64)> {
        let parts = in_parallel(threads, self.ranges(threads), |range| {
            let mut builder = Builder::new(volume, self.side);
            let keys = self.run(
                range,
                #[inline(always)]
                |item| builder.push(item).map(|()| true),
            )?;
            Ok((builder.finish()?, keys))
        })?;
        let (segments, keys): (Vec<_>, Vec<u64>) = parts.into_iter().unzip();
        Ok((Tree::write(volume, self.side, segments.concat())?, keys.iter().sum()))
    }

    pub fn count(&self, threads: usize) -> Result<u64> {
        Ok(in_parallel(threads, self.ranges(threads), |range| self.run(range, |_| Ok(true)))?
            .iter()
            .sum())
    }

    /// Cuts the places into a range for each thread.
    pub fn ranges(&self, threads: usize) -> Vec<RangeInclusive<u64>> {
        let largest = self.sets.iter().flatten().max_by_key(|tree| tree.bytes);
        let mut cuts = largest.map_or(Vec::new(), |tree| tree.cuts(threads));
        cuts.retain(|cut| self.within.contains(cut));
        let lasts = cuts.iter().map(|cut| cut - 1).chain([*self.within.end()]);
        [*self.within.start()]
            .iter()
            .chain(&cuts)
            .zip(lasts)
            .map(|(&first, last)| first..=last)
            .collect()
    }

    /// Visits the result's items in a range of places, while `visit` says to go on. Counts their keys.
    pub fn run(
        &self,
        places: RangeInclusive<u64>,
        mut visit: impl FnMut(Item) -> Result<bool>,
    ) -> Result<u64> {
        let mut cursors = Cursors::new();
        for (set, trees) in self.sets.iter().enumerate() {
            for tree in trees.iter().filter(|tree| !tree.is_empty()) {
                cursors.push((set, Cursor::new(tree, *places.start())?));
            }
        }
        let (mut due, mut keys, mut bench) = (Vec::new(), 0, None);
        cursors.retain(|(_, cursor)| cursor.place().is_some());
        let head = |(set, cursor): &(usize, Cursor)| Head {
            place: cursor.place().unwrap_or_default(),
            is_kept_alone: self.keeps(1, *set == 0),
        };
        let mut heads = Vec::from_iter(cursors.iter().map(head));
        Cpu::best().run(
            #[inline(always)]
            |_| {
                while let Some((least, is_alone)) = least_of(&heads) {
                    let Head { place, is_kept_alone } = heads[least];
                    if place > *places.end() {
                        break;
                    }
                    let item = if is_alone {
                        due.clear();
                        due.push(least);
                        if is_kept_alone { Some(cursors[least].1.item()) } else { None }
                    } else {
                        self.find_due(&cursors, &heads, place, &mut due)?;
                        let sets = due.chunk_by(|&a, &b| cursors[a].0 == cursors[b].0);
                        if self.side.is_ints() {
                            self.containers(&cursors, sets, place, bench.get_or_insert_default())
                        } else if self.keeps_whole(&cursors, sets) {
                            Some(cursors[due[0]].1.item())
                        } else {
                            None
                        }
                    };
                    if let Some(item @ Item { count: 1.., .. }) = item {
                        keys += u64::from(item.count);
                        if !visit(item)? {
                            break;
                        }
                    }
                    for &number in due.iter().rev() {
                        cursors[number].1.advance()?;
                        match cursors[number].1.place() {
                            Some(place) => heads[number].place = place,
                            None => drop((cursors.remove(number), heads.remove(number))),
                        }
                    }
                }
                Ok(keys)
            },
        )
    }

    /// Lists, in order, the cursors that are on the least item at a place.
    #[inline(always)]
    fn find_due(
        &self,
        cursors: &Cursors,
        heads: &[Head],
        place: u64,
        due: &mut Vec<usize>,
    ) -> Result<()> {
        due.resize(heads.len(), 0);
        let mut count = 0;
        for (number, head) in heads.iter().enumerate() {
            due[count] = number;
            count += usize::from(head.place == place);
        }
        if !self.side.is_ints() {
            // Equal hashes are not equal keys.
            for at in 1..std::mem::replace(&mut count, 1) {
                match cursors[due[at]].1.item().compare(cursors[due[0]].1.item())? {
                    Ordering::Less => (due[0], count) = (due[at], 1),
                    Ordering::Equal => (due[count], count) = (due[at], count + 1),
                    Ordering::Greater => {}
                }
            }
        }
        due.truncate(count);
        Ok(())
    }

    /// Whether an item is kept, given the cursors of each set that have just that item.
    #[inline(always)]
    fn keeps_whole<'d>(&self, cursors: &Cursors, sets: impl Iterator<Item = &'d [usize]>) -> bool {
        let (mut holders, mut first_holds) = (0, false);
        for due in sets.filter(|due| due.len() % 2 == 1) {
            holders += 1;
            first_holds |= cursors[due[0]].0 == 0;
        }
        self.keeps(holders, first_holds)
    }

    /// Whether a key that so many sets hold is kept.
    #[inline(always)]
    fn keeps(&self, holders: usize, first_holds: bool) -> bool {
        match self.rule {
            Rule::Either => holders > 0,
            Rule::Both => holders == self.sets.len(),
            Rule::FirstOnly => holders == 1 && first_holds,
            Rule::ExactlyOne => holders % 2 == 1,
        }
    }

    #[inline(always)]
    fn containers<'b, 'd>(
        &self,
        cursors: &Cursors,
        sets: impl Iterator<Item = &'d [usize]>,
        place: u64,
        Bench { result, own, spare, marks }: &'b mut Bench,
    ) -> Option<Item<'b>> {
        let mut folded = 0;
        for due in sets {
            let (set, first) = &cursors[due[0]];
            let mut item = first.item();
            for &cursor in &due[1..] {
                spare.combine(Rule::ExactlyOne, item, cursors[cursor].1.item(), marks);
                swap(own, spare);
                item = own.item(place);
            }
            if folded > 0 {
                spare.combine(self.rule, result.item(place), item, marks);
                swap(result, spare);
            } else if self.rule == Rule::FirstOnly && *set > 0 {
                return None;
            } else {
                result.set(item);
            }
            folded += 1;
        }
        (self.rule != Rule::Both || folded == self.sets.len()).then(|| result.item(place))
    }
}

/// Room to combine containers in.
#[derive(Default)]
struct Bench {
    result: Container,
    own: Container,
    spare: Container,
    marks: Marks,
}
