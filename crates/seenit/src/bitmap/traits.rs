//! The standard traits. Equality and hashing see the bits, not how they are held.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Bitmap, granted};

impl Default for Bitmap {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Bitmap {
    fn clone(&self) -> Self {
        granted(self.try_clone())
    }
}

impl PartialEq for Bitmap {
    fn eq(&self, other: &Self) -> bool {
        self.used_pages().eq(other.used_pages())
    }
}

impl Eq for Bitmap {}

impl Hash for Bitmap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.used_pages().for_each(|page| page.hash(state));
        // No page has this number, so it marks the end.
        state.write_u64(u64::MAX);
    }
}

impl fmt::Debug for Bitmap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self).finish()
    }
}

impl Extend<u64> for Bitmap {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, indexes: I) {
        const BATCH: usize = 512;
        let (mut batch, mut len) = ([0; BATCH], 0);
        for index in indexes {
            batch[len] = index;
            len = (len + 1) % BATCH;
            if len == 0 {
                self.insert_many(&batch, &mut [false; BATCH]);
            }
        }
        self.insert_many(&batch[..len], &mut [false; BATCH][..len]);
    }
}

impl<'a> Extend<&'a u64> for Bitmap {
    fn extend<I: IntoIterator<Item = &'a u64>>(&mut self, indexes: I) {
        self.extend(indexes.into_iter().copied());
    }
}

impl FromIterator<u64> for Bitmap {
    fn from_iter<I: IntoIterator<Item = u64>>(indexes: I) -> Self {
        let mut bitmap = Self::new();
        bitmap.extend(indexes);
        bitmap
    }
}

impl<const N: usize> From<[u64; N]> for Bitmap {
    fn from(indexes: [u64; N]) -> Self {
        Self::from_iter(indexes)
    }
}
