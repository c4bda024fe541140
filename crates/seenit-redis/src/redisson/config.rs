//! The hash that holds a Redisson filter's size.

use seenit::foreign::{Scheme, Shape};

use crate::{Result, SetKey};

pub fn config_name(key: &SetKey) -> String {
    let name = key.address().name();
    if name.contains('{') { format!("{name}:config") } else { format!("{{{name}}}:config") }
}

/// What Redisson's `tryInit` stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RedissonConfig {
    pub(super) shape: Shape,
    pub(super) capacity: u64,
    pub(super) rate: f64,
}

impl RedissonConfig {
    /// What `tryInit(capacity, rate)` would store.
    ///
    /// # Errors
    ///
    /// If Redisson would refuse these numbers.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Ok(Self { shape: Shape::for_capacity(Scheme::Redisson, capacity, rate)?, capacity, rate })
    }

    /// The numbers of bits and hashes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// `expectedInsertions`.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// `falseProbability`.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// The rate as Java prints a `double`.
    pub(super) fn rate_text(&self) -> String {
        let text = format!("{:E}", self.rate);
        match self.rate {
            0.001.. => self.rate.to_string(),
            _ if text.contains('.') => text,
            _ => text.replace('E', ".0E"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_printed_as_java_prints_them() {
        let texts = [0.5, 0.0055, 0.001, 1e-4, 2.5e-7]
            .map(|rate| RedissonConfig::new(9, rate).unwrap().rate_text());
        assert_eq!(texts, ["0.5", "0.0055", "0.001", "1.0E-4", "2.5E-7"]);
    }
}
