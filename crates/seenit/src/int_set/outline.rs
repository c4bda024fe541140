//! What form a leaf has, and where in it a key belongs.

use super::leaf::ALIGN;
use super::mixer::Mixer;
use super::table;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Bitmap,
    Narrow,
    Middle,
    Broad,
    Wide,
}

impl Form {
    /// Calls `work` with `form` as a constant, so that a loop in it is compiled for each.
    #[inline(always)]
    pub(super) fn specialize(form: Option<Form>, work: impl FnOnce(Option<Form>)) {
        match form {
            Some(Form::Bitmap) => work(Some(Form::Bitmap)),
            Some(Form::Narrow) => work(Some(Form::Narrow)),
            Some(Form::Middle) => work(Some(Form::Middle)),
            Some(Form::Broad) => work(Some(Form::Broad)),
            Some(Form::Wide) => work(Some(Form::Wide)),
            None => work(None),
        }
    }
}

/// What it takes to place a key, in one word that vectors can take apart: the form, above the
/// spare bits, above 32 bits with a table's number of lines.
#[derive(Clone, Copy)]
pub(super) struct Outline(pub(super) u64);

impl Outline {
    pub(super) fn new(form: Form, spare: u32, lines: usize) -> Self {
        Self((form as u64) << 40 | u64::from(spare) << 32 | u64::from(lines as u32))
    }

    #[inline(always)]
    pub(super) fn form(self) -> Form {
        match self.0 >> 40 {
            0 => Form::Bitmap,
            1 => Form::Narrow,
            2 => Form::Middle,
            3 => Form::Broad,
            _ => Form::Wide,
        }
    }

    /// The form of some outlines, if they have the same, given the bits set in `all` and in `any`.
    #[inline(always)]
    pub(super) fn common_form(all: u64, any: u64) -> Option<Form> {
        (all >> 40 == any >> 40).then(|| Self(all).form())
    }

    /// The leading bits that are zero in every key's distance from the leaf's first.
    #[inline(always)]
    pub(super) fn spare(self) -> u32 {
        (self.0 >> 32) as u32 % 64
    }

    /// The place of the key at this distance.
    #[inline(always)]
    pub(super) fn place(self, mixer: &Mixer, offset: u64) -> Place {
        if self.form() == Form::Bitmap {
            return Place { line: (offset / ALIGN) as usize, code: offset };
        }
        let hash = mixer.mix(offset, self.spare());
        Place { line: table::home(hash, self.spare(), self.0 as u32 as usize), code: hash }
    }
}

/// Where in its leaf a key belongs. Stale once the leaf is rebuilt.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) line: usize,
    /// The key's hash in a table; its distance from `first` in a bitmap.
    pub(super) code: u64,
}

impl Place {
    pub(super) const NONE: Place = Place { line: 0, code: 0 };

    /// The word of the line, and the bit of the word, in a bitmap.
    #[inline(always)]
    pub(super) fn bit(self) -> (usize, u64) {
        ((self.code / 64 % 8) as usize, 1 << (self.code % 64))
    }
}
