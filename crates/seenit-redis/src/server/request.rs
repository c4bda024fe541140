//! Commands on their way to a node, and what became of them.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue, Value};

use crate::{Error, Result};

/// A cluster's number of hash slots.
pub const SLOTS: usize = 16_384;

/// The hash slot of a key: that of its first `{tag}`, if it has one that is not empty.
pub fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(hashed.as_bytes()) % SLOTS as u16
}

/// A command, or a transaction, for the node that holds a key.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) slot: u16,
    bytes: Vec<u8>,
    /// A large last argument, which is not copied until it is sent.
    data: Option<Arc<Vec<u8>>>,
    pub(super) replies: usize,
}

impl Request {
    /// One command, whose keys are in the same hash slot as `key`.
    pub fn new(key: &str, command: &Cmd) -> Self {
        Self { slot: slot_of(key), bytes: command.get_packed_command(), data: None, replies: 1 }
    }

    /// One command with `data` as a further argument.
    pub fn with_data(key: &str, command: &Cmd, data: Arc<Vec<u8>>) -> Self {
        let mut bytes = command.clone().arg("").get_packed_command();
        bytes.truncate(bytes.len() - b"0\r\n\r\n".len());
        bytes.extend(itoa::Buffer::new().format(data.len()).bytes().chain(*b"\r\n"));
        Self { slot: slot_of(key), bytes, data: Some(data), replies: 1 }
    }

    /// Commands that run as one step. The reply is an array of theirs.
    pub fn transaction(key: &str, commands: &[Cmd]) -> Self {
        let mut bytes = redis::cmd("MULTI").get_packed_command();
        commands.iter().for_each(|command| command.write_packed_command(&mut bytes));
        redis::cmd("EXEC").write_packed_command(&mut bytes);
        Self { slot: slot_of(key), bytes, data: None, replies: commands.len() + 2 }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.bytes);
        if let Some(data) = &self.data {
            out.extend_from_slice(data);
            out.extend_from_slice(b"\r\n");
        }
    }
}

/// What became of a [`Request`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The reply to the last try.
    pub reply: Result<Value>,
    /// Whether the request may have run with no reply to show for it. If it was sent again, the
    /// reply may describe what it did itself: a key that it added then looks seen.
    pub is_in_doubt: bool,
}

impl Outcome {
    /// The reply as a `T`.
    ///
    /// # Errors
    ///
    /// If there is none, it is or holds an error, or it is no `T`.
    pub fn read<T: FromRedisValue>(self) -> Result<T> {
        let reply = self.reply?;
        first_error(&reply).map_or_else(|| Ok(T::from_redis_value(reply)?), Err)
    }
}

pub fn first_error(reply: &Value) -> Option<Error> {
    match reply {
        Value::ServerError(error) => Some(error.clone().into()),
        Value::Array(replies) => replies.iter().find_map(first_error),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_that_cluster_keyslot_gives() {
        let keys = ["123456789", "a{123456789}{b}", "foo", "foo{}{bar}", "foo{{bar}}"];
        assert_eq!(keys.map(slot_of), [12739, 12739, 12182, 8363, 4015]);
    }
}
