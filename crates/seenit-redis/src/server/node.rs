//! The connection to one server process.

use std::time::{Duration, Instant};

use redis::{Connection, ConnectionLike, ErrorKind, RedisError, RedisResult, Value};

use super::{Outcome, Request};
use crate::address::Endpoint;
use crate::{Address, Error, Result};

/// A connection that has rested this long is tried before it is trusted with work. Servers close
/// idle ones, and a request written to such a one would be in doubt for no reason.
const REST: Duration = Duration::from_millis(200);
/// Requests are written together up to this size, since each write wakes the server.
const WRITE_BYTES: usize = 64 << 10;

pub struct Node {
    pub endpoint: Endpoint,
    connection: Option<Connection>,
    /// The connection's time-out for a read or a write.
    wait: Duration,
    last_used: Instant,
    unwritten: Vec<u8>,
    /// Why the connection broke, or could not be made.
    pub failure: Option<Error>,
    /// How many connections have broken.
    pub breaks: u64,
    /// Whether the present connection is the last.
    pub is_pinned: bool,
}

impl Node {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            connection: None,
            wait: Duration::ZERO,
            last_used: Instant::now(),
            unwritten: Vec::new(),
            failure: None,
            breaks: 0,
            is_pinned: false,
        }
    }

    pub fn unavailable(&self, cause: impl ToString) -> Error {
        Error::Unavailable { node: self.endpoint.to_string(), cause: cause.to_string() }
    }

    fn explain(&self, error: &RedisError) -> Error {
        let text = error.to_string();
        // A server that doesn't know AUTH quotes the password that came with it.
        let text = text.split(", with args").next().unwrap_or_default();
        match error.kind() {
            ErrorKind::AuthenticationFailed => {
                Error::Refused { code: "AUTH".into(), detail: format!("failed: {text}") }
            }
            ErrorKind::Parse => self.unavailable("what it sent is not the Redis protocol"),
            _ if error.is_timeout() => self.unavailable("it did not answer in time"),
            _ if error.is_connection_dropped() && !error.is_connection_refusal() => {
                self.unavailable(format_args!("the connection was closed: {text}"))
            }
            _ => self.unavailable(text),
        }
    }

    /// Any failure ends the connection, since later replies could be taken for earlier ones.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let Some(connection) = &mut self.connection else {
            return Err(self.failure.clone().unwrap_or_else(|| self.unavailable("not connected")));
        };
        work(connection).map_err(|error| {
            (self.connection, self.breaks) = (None, self.breaks + 1);
            self.failure.insert(self.explain(&error)).clone()
        })
    }

    pub fn set_wait(&mut self, wait: Duration) -> Result<()> {
        if std::mem::replace(&mut self.wait, wait) == wait {
            return Ok(());
        }
        self.attempt(|link| {
            link.set_read_timeout(Some(wait)).and(link.set_write_timeout(Some(wait)))
        })
    }

    /// Makes sure of a connection. `wait` says how long the next step may take.
    pub fn prepare(&mut self, address: &Address, wait: impl Fn() -> Duration) -> Result<()> {
        if self.connection.is_some() && self.last_used.elapsed() > REST {
            // A failure shows below.
            let _ = self.set_wait(wait()).and_then(|()| self.ask(&redis::cmd("PING")));
        }
        if self.connection.is_none() && !self.is_pinned {
            let made = address
                .client(&self.endpoint)
                .and_then(|client| client.get_connection_with_timeout(wait()));
            self.failure = made.as_ref().err().map(|error| self.explain(error));
            (self.connection, self.wait) = (made.ok(), Duration::ZERO);
        }
        self.last_used = Instant::now();
        self.attempt(|_| Ok(())).and_then(|()| self.set_wait(wait()))
    }

    pub fn ask(&mut self, command: &redis::Cmd) -> Result<Value> {
        self.attempt(|connection| connection.req_command(command))
    }

    /// Queues a request. A failure shows in [`receive`](Self::receive).
    pub fn send(&mut self, request: &Request, is_asking: bool) {
        if is_asking {
            redis::cmd("ASKING").write_packed_command(&mut self.unwritten);
        }
        request.write(&mut self.unwritten);
        if self.unwritten.len() >= WRITE_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let mut bytes = std::mem::take(&mut self.unwritten);
        if !bytes.is_empty() {
            let _ = self.attempt(|connection| connection.send_packed_command(&bytes));
        }
        bytes.clear();
        self.unwritten = bytes;
    }

    /// Reads the replies to the oldest request sent. The error is that of the connection.
    pub fn receive(&mut self, request: &Request, is_asking: bool) -> Result<Outcome> {
        if is_asking {
            self.attempt(Connection::recv_response)?;
        }
        let mut outcome = Outcome { reply: Ok(Value::Nil), is_in_doubt: false };
        for number in 0..request.replies {
            match self.attempt(Connection::recv_response)? {
                // The first error is the cause: EXEC only says that there was one.
                _ if outcome.reply.is_err() => {}
                Value::ServerError(error) => {
                    // If MULTI itself is refused, the commands after it run one by one.
                    outcome.is_in_doubt = number == 0 && request.replies > 1;
                    outcome.reply = Err(error.into());
                }
                reply => outcome.reply = Ok(reply),
            }
        }
        self.last_used = Instant::now();
        Ok(outcome)
    }
}
