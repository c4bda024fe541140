//! And, or, xor and and-not.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Sub, SubAssign};

use super::{ALL_PAGES, Bitmap, granted, words};
use crate::Result;
use crate::cpu::Cpu;

impl Bitmap {
    /// Keeps only the bits that `other` has too, as `&=` does. It needs no memory.
    #[doc(alias = "and")]
    pub fn intersect_with(&mut self, other: &Self) {
        self.pages.for_each_mut(ALL_PAGES, |number, page| {
            let theirs = other.pages.get(number);
            words::combine(page, theirs, |a, b| a & b);
            page.iter_mut().skip(theirs.len()).for_each(|word| *word = 0);
        });
    }

    /// Clears the bits that `other` has, as `-=` does. It needs no memory.
    #[doc(alias = "andNot")]
    pub fn difference_with(&mut self, other: &Self) {
        self.pages.for_each_mut(ALL_PAGES, |number, page| {
            words::combine(page, other.pages.get(number), |a, b| a & !b);
        });
    }

    /// Sets the bits that `other` has, as `|=` does, or is an error if memory is refused.
    #[doc(alias = "or")]
    pub fn try_union_with(&mut self, other: &Self) -> Result<()> {
        self.grow_and_combine(other, |a, b| a | b)
    }

    /// Inverts the bits that `other` has, as `^=` does, or is an error if memory is refused.
    #[doc(alias = "xor")]
    pub fn try_symmetric_difference_with(&mut self, other: &Self) -> Result<()> {
        self.grow_and_combine(other, |a, b| a ^ b)
    }

    fn grow_and_combine(
        &mut self,
        other: &Self,
        operation: impl Fn(u64, u64) -> u64,
    ) -> Result<()> {
        self.reserve(other.used_pages().map(|(number, page)| (number, page.len())))?;
        for (number, theirs) in other.pages.range(ALL_PAGES) {
            words::combine(self.pages.get_mut(number), theirs, &operation);
        }
        Ok(())
    }

    /// A copy in the same memory, or an error if that is refused.
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = Self::new_in(self.pages.memory());
        for (number, page) in self.used_pages() {
            copy.pages.reserve(number, page.len())?;
            copy.pages.get_mut(number)[..page.len()].copy_from_slice(page);
        }
        Ok(copy)
    }

    /// For each of our pages, its words and how many of its bits `other` has too.
    fn overlaps<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a [u64], u64)> {
        self.pages.range(ALL_PAGES).map(|(number, page)| {
            (page, words::count_common(Cpu::best(), page, other.pages.get(number)))
        })
    }

    /// How many bits both have, without building the intersection.
    pub fn intersection_count(&self, other: &Self) -> u64 {
        self.overlaps(other).map(|(_, common)| common).sum()
    }

    /// Is any bit set in both?
    pub fn intersects(&self, other: &Self) -> bool {
        self.overlaps(other).any(|(_, common)| common > 0)
    }

    /// Does `other` have every bit that is set here?
    pub fn is_subset(&self, other: &Self) -> bool {
        self.overlaps(other).all(|(page, common)| common == words::count(Cpu::best(), page))
    }
}

macro_rules! operator {
    ($Op:ident $op:ident, $Assign:ident $assign:ident, $apply:expr) => {
        impl $Assign<&Bitmap> for Bitmap {
            fn $assign(&mut self, other: &Bitmap) {
                let apply: fn(&mut Bitmap, &Bitmap) = $apply;
                apply(self, other);
            }
        }

        impl $Assign for Bitmap {
            fn $assign(&mut self, other: Bitmap) {
                self.$assign(&other);
            }
        }

        impl<Other: std::borrow::Borrow<Bitmap>> $Op<Other> for Bitmap {
            type Output = Bitmap;

            fn $op(mut self, other: Other) -> Bitmap {
                self.$assign(other.borrow());
                self
            }
        }

        impl<Other: std::borrow::Borrow<Bitmap>> $Op<Other> for &Bitmap {
            type Output = Bitmap;

            fn $op(self, other: Other) -> Bitmap {
                self.clone().$op(other)
            }
        }
    };
}
operator!(BitAnd bitand, BitAndAssign bitand_assign, Bitmap::intersect_with);
operator!(Sub sub, SubAssign sub_assign, Bitmap::difference_with);
operator!(BitOr bitor, BitOrAssign bitor_assign, |a, b| granted(a.try_union_with(b)));
operator!(BitXor bitxor, BitXorAssign bitxor_assign, |a, b| {
    granted(a.try_symmetric_difference_with(b))
});
