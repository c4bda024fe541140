//! The values that a module type is made of, in an RDB file or a `DUMP` payload.

use std::ops::Deref;

use crate::{Memory, Result};

/// Reads the values of one key, in order, as the server's module interface does.
/// Asking for a value of another type than the next is an error.
pub trait RdbReader {
    /// The next value, an unsigned integer.
    fn unsigned(&mut self) -> Result<u64>;

    /// The next value, a double.
    fn double(&mut self) -> Result<f64>;

    /// The next value, a string.
    fn string(&mut self) -> Result<impl Deref<Target = [u8]> + use<Self>>;

    /// The next `N` values, all unsigned integers.
    fn numbers<const N: usize>(&mut self) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.unsigned()?;
        }
        Ok(numbers)
    }
}

/// One value to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RdbValue<'a> {
    /// An unsigned integer.
    Unsigned(u64),
    /// A double.
    Double(f64),
    /// A string.
    String(&'a [u8]),
}

/// A filter that RedisBloom keeps in an RDB.
pub trait Rdb: Sized {
    /// The encoding version that [`write_rdb`](Self::write_rdb) writes, and the last that is read.
    const VERSION: u32 = 4;

    /// Reads a filter that was written with this encoding version.
    fn read_rdb(reader: &mut impl RdbReader, version: u32, memory: &Memory) -> Result<Self>;

    /// Gives the filter's values in order.
    fn write_rdb(&self, write: impl FnMut(RdbValue<'_>));
}
