//! The marks that a layer has gained since its blocks were written, in the order of their blocks.
//!
//! In a file they form a *run*. Each mark has a home page, in proportion to its block's number,
//! and lies there or, if that is full, in the next with room. So a run needs no index.

use std::ops::Range;
use std::sync::Arc;

use seenit::layers::Mark;

use super::pages::{PAGE_BYTES, PageReader, Table, TableWriter};
use crate::Result;
use crate::file::Volume;

pub(super) const MARK_BYTES: u64 = size_of::<Mark>() as u64;
const PAGE_MARKS: usize = PAGE_BYTES / MARK_BYTES as usize;
/// A run has a home page for this many marks. One page in a hundred then overflows.
const HOME_MARKS: u64 = 48;
/// A merge sorts about this many marks at a time.
const MERGE_MARKS: u64 = 4096;

#[derive(Clone)]
pub(super) struct Run {
    pub table: Table,
    pub marks: u64,
}

/// Gives each block of a layer its home page in a run.
#[derive(Clone, Copy)]
struct Homes {
    count: u64,
    /// Pages for each block, times 2^32.
    step: u64,
}

impl Homes {
    fn new(marks: u64, blocks: u64) -> Self {
        let count = marks.div_ceil(HOME_MARKS);
        Self { count, step: ((u128::from(count) << 32) / u128::from(blocks)) as u64 }
    }

    #[inline(always)]
    fn of(self, block: u64) -> u64 {
        ((u128::from(block) * u128::from(self.step)) >> 32) as u64
    }
}

impl Run {
    pub fn is_sound(&self) -> bool {
        (1..=self.table.pages).contains(&self.marks.div_ceil(HOME_MARKS))
    }

    /// Writes the `marks` of all the sources, for a layer of so many `blocks`.
    pub fn merge(
        sources: &mut [Source],
        marks: u64,
        blocks: u64,
        volume: &Arc<Volume>,
    ) -> Result<Run> {
        let (homes, mut writer) = (Homes::new(marks, blocks), TableWriter::new(volume));
        let (mut piece, mut page) = (Vec::new(), Vec::with_capacity(PAGE_MARKS));
        let turn = |writer: &mut TableWriter, page: &mut Vec<Mark>| {
            page.resize(PAGE_MARKS, bytemuck::cast([u64::MAX; 2]));
            writer.push(bytemuck::cast_slice(page)).map(|()| page.clear())
        };
        let width = blocks.div_ceil(marks.div_ceil(MERGE_MARKS));
        for first in (0..blocks).step_by(width as usize) {
            piece.clear();
            for source in &mut *sources {
                source.visit(first..blocks.min(first + width), |mark| piece.push(mark))?;
            }
            // This sort merges stretches that are in order already.
            piece.sort_by_key(|mark| mark.block);
            for &mark in &piece {
                while page.len() == PAGE_MARKS || writer.pages() < homes.of(mark.block) {
                    turn(&mut writer, &mut page)?;
                }
                page.push(mark);
            }
        }
        while !page.is_empty() || writer.pages() < homes.count {
            turn(&mut writer, &mut page)?;
        }
        Ok(Run { table: writer.finish()?, marks })
    }

    /// A source that will be asked about so many times, for a layer of so many `blocks`.
    pub fn source(&self, visits: u64, blocks: u64) -> Source<'_> {
        let (reader, homes) = (self.table.reader(visits), Homes::new(self.marks, blocks));
        Source::Run(RunReader { reader, homes, pages: self.table.pages, page: 0, at: 0 })
    }
}

/// Marks in order, read from the front.
pub(super) enum Source<'a> {
    Memory(&'a [Mark]),
    Run(RunReader<'a>),
}

pub(super) struct RunReader<'a> {
    reader: PageReader<'a>,
    homes: Homes,
    pages: u64,
    /// Where the next mark is.
    page: u64,
    at: usize,
}

impl Source<'_> {
    /// Visits the marks of some blocks, which come after all those of earlier calls.
    #[inline(always)]
    pub fn visit(&mut self, blocks: Range<u64>, mut visit: impl FnMut(Mark)) -> Result<()> {
        let RunReader { reader, homes, pages, page, at } = match self {
            Source::Run(run) => run,
            Source::Memory(marks) => {
                *marks = &marks[visit_within(marks, &blocks, &mut visit)..];
                return Ok(());
            }
        };
        let (first_home, last_home) = (homes.of(blocks.start), homes.of(blocks.end - 1));
        if *page < first_home {
            (*page, *at) = (first_home, 0);
        }
        while *page < *pages {
            let marks: &[Mark] = bytemuck::cast_slice(reader.page(*page)?);
            *at += visit_within(&marks[*at..], &blocks, &mut visit);
            // The unused part of a page is all ones.
            if marks.get(*at).is_some_and(|next| { next.block } != u64::MAX || *page >= last_home) {
                break;
            }
            (*page, *at) = (*page + 1, 0);
        }
        Ok(())
    }
}

/// Visits the marks of some blocks, and says how many marks that passes.
#[inline(always)]
fn visit_within(marks: &[Mark], blocks: &Range<u64>, visit: &mut impl FnMut(Mark)) -> usize {
    let is_before = |mark: &Mark| { mark.block } < blocks.start;
    let (mut passed, mut leap) = (0, 1);
    while marks.get(passed + leap - 1).is_some_and(is_before) {
        (passed, leap) = (passed + leap, 2 * leap);
    }
    passed += marks[passed..marks.len().min(passed + leap - 1)].partition_point(is_before);
    while let Some(&mark) = marks.get(passed).filter(|mark| blocks.contains(&{ mark.block })) {
        visit(mark);
        passed += 1;
    }
    passed
}
