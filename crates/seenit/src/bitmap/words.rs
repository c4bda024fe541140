//! Loops over runs of words, which the compiler turns into vector code at each [`Cpu`] level.

use crate::cpu::Cpu;

/// Words that a search tests at once, with one branch.
const STRIDE: usize = 32;

pub(super) fn count(cpu: Cpu, words: &[u64]) -> u64 {
    cpu.run(
        #[inline(always)]
        |_| words.iter().fold(0, |sum, word| sum + u64::from(word.count_ones())),
    )
}

/// Counts the bits set in both.
pub(super) fn count_common(cpu: Cpu, left: &[u64], right: &[u64]) -> u64 {
    cpu.run(
        #[inline(always)]
        |_| left.iter().zip(right).fold(0, |sum, (a, b)| sum + u64::from((a & b).count_ones())),
    )
}

/// Applies `operation` as far as both runs reach.
pub(super) fn combine(left: &mut [u64], right: &[u64], operation: impl Fn(u64, u64) -> u64) {
    Cpu::best().run(
        #[inline(always)]
        |_| left.iter_mut().zip(right).for_each(|(a, b)| *a = operation(*a, *b)),
    );
}

#[inline(always)]
fn all_equal(words: &[u64], blank: u64) -> bool {
    words.iter().fold(0, |differing, word| differing | (word ^ blank)) == 0
}

/// The first word that isn't `blank`.
#[inline]
pub(super) fn first_other_than(blank: u64, words: &[u64]) -> Option<usize> {
    if *words.first()? != blank {
        return Some(0);
    }
    let skipped = STRIDE
        * Cpu::best().run(
            #[inline(always)]
            |_| words.as_chunks::<STRIDE>().0.iter().take_while(|w| all_equal(*w, blank)).count(),
        );
    words[skipped..].iter().position(|&word| word != blank).map(|at| skipped + at)
}

/// The last word that isn't `blank`.
#[inline]
pub(super) fn last_other_than(blank: u64, words: &[u64]) -> Option<usize> {
    if *words.last()? != blank {
        return Some(words.len() - 1);
    }
    let strides = words.as_rchunks::<STRIDE>().1.iter().rev();
    let skipped = STRIDE
        * Cpu::best().run(
            #[inline(always)]
            |_| strides.take_while(|stride| all_equal(*stride, blank)).count(),
        );
    words[..words.len() - skipped].iter().rposition(|&word| word != blank)
}

pub(super) fn are_zero(words: &[u64]) -> bool {
    first_other_than(0, words).is_none()
}

/// `words` without the zeros at its end.
pub(super) fn trimmed(words: &[u64]) -> &[u64] {
    &words[..last_other_than(0, words).map_or(0, |last| last + 1)]
}
