//! Works out where a few dozen keys belong, with vectors, and asks for their lines.

use super::directory::Finder;
use super::leaf::Leaf;
use super::mixer::Mixer;
use super::outline::{Form, Outline, Place};
use crate::cpu::prefetch;
use crate::line::Line;

/// Lines are asked for in bursts of this many. A prefetch holds up later instructions until its
/// page walk is done, so walks overlap only if the prefetches stand close together.
pub(super) const BURST: usize = 64;

/// Where each key of a burst belongs.
pub(super) struct Burst {
    pub(super) leaves: [usize; BURST],
    /// The form of all those leaves, if they have the same.
    pub(super) form: Option<Form>,
    codes: [u64; BURST],
    lines: [usize; BURST],
    /// The first line of each leaf, and then the line of each key.
    starts: [*const Line; BURST],
    outlines: [u64; BURST],
}

impl Burst {
    pub(super) const EMPTY: Self = Self {
        leaves: [0; BURST],
        form: None,
        codes: [0; BURST],
        lines: [0; BURST],
        starts: [std::ptr::null(); BURST],
        outlines: [0; BURST],
    };

    /// The leaves' fields are first copied side by side, so that the hashing runs on vectors.
    #[inline(always)]
    pub(super) fn fetch(&mut self, leaves: &[Leaf], finder: Finder, mixer: Mixer, keys: &[u64]) {
        let len = keys.len().min(BURST);
        finder.find_each(
            &keys[..len],
            #[inline(always)]
            |i, index| {
                let leaf = &leaves[index];
                (self.leaves[i], self.codes[i]) = (index, keys[i] - leaf.first);
                (self.starts[i], self.outlines[i]) = (leaf.lines.as_ptr(), leaf.outline.0);
            },
        );
        let (mut all, mut any) = (u64::MAX, 0);
        for i in 0..len {
            let outline = Outline(self.outlines[i]);
            Place { line: self.lines[i], code: self.codes[i] } =
                outline.place(&mixer, self.codes[i]);
            self.starts[i] = self.starts[i].wrapping_add(self.lines[i]);
            (all, any) = (all & outline.0, any | outline.0);
        }
        self.form = Outline::common_form(all, any);
        self.starts[..len].iter().for_each(|&line| prefetch(line));
    }

    #[inline(always)]
    pub(super) fn place(&self, i: usize) -> Place {
        Place { line: self.lines[i], code: self.codes[i] }
    }

    #[inline(always)]
    pub(super) fn line(&self, i: usize) -> *const Line {
        self.starts[i]
    }
}
