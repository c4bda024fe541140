//! Work past the memory cap: keys are put off to piles on disk, and judged at the end.

pub(crate) mod capped;
pub(crate) mod late;
pub(crate) mod pile;
pub(crate) mod strain;
pub(crate) mod tape;
