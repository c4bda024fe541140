//! A server on loopback, and pipelines timed by its CPU clock.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::keys::{bulk, header};

/// Ends every pipeline, so that replies can be read without parsing them while the clock runs.
const END: &[u8] = b"PING\r\n";
const END_REPLY: &[u8] = b"+PONG\r\n";

pub struct Server {
    stream: TcpStream,
    _process: seenit_test_servers::Server,
}

impl Server {
    pub fn start(program: &Path, module: Option<&Path>) -> Result<Self> {
        let process = seenit_test_servers::Server::start_program(program, module);
        let stream = TcpStream::connect(("127.0.0.1", process.port))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, _process: process })
    }

    /// Sends commands, and returns their replies unparsed. They must be text, and none an error.
    pub fn pipe(&self, commands: &[u8]) -> Result<Vec<u8>> {
        let replies = self.exchange(commands)?;
        if let Some(error) = lines(&replies).find(|line| line.starts_with(b"-")) {
            bail!("the server replied {}", error.escape_ascii());
        }
        Ok(replies)
    }

    fn exchange(&self, commands: &[u8]) -> Result<Vec<u8>> {
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                [commands, END].iter().try_for_each(|part| (&self.stream).write_all(part))
            });
            let (mut replies, mut buffer) = (Vec::new(), vec![0; 1 << 18]);
            while !replies.ends_with(END_REPLY) {
                let len = (&self.stream).read(&mut buffer)?;
                ensure!(len > 0, "the server closed the connection");
                replies.extend_from_slice(&buffer[..len]);
                // A reader that is always asleep in `read` costs the server a wake-up for each write.
                thread::sleep(Duration::from_millis(1));
            }
            writer.join().expect("writing does not panic")?;
            replies.truncate(replies.len() - END_REPLY.len());
            Ok(replies)
        })
    }

    pub fn call(&self, command: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.pipe(format!("{command}\r\n").as_bytes())?).into())
    }

    /// Replaces a key with the one in another server, through `DUMP` and `RESTORE`.
    pub fn copy_from(&self, source: &Self, key: &str) -> Result<()> {
        let reply = source.exchange(format!("DUMP {key}\r\n").as_bytes())?;
        let start = reply.iter().position(|&byte| byte == b'\n').context("DUMP gave nothing")? + 1;
        let mut restore = Vec::new();
        header(&mut restore, b'*', 5);
        for word in [b"RESTORE", key.as_bytes(), b"0", &reply[start..reply.len() - 2], b"REPLACE"] {
            bulk(&mut restore, word);
        }
        self.pipe(&restore).map(drop)
    }

    /// A field of `INFO`.
    pub fn info(&self, section: &str, field: &str) -> Result<String> {
        let info = self.call(&format!("INFO {section}"))?;
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("INFO has no {field}"))?.into())
    }

    pub fn used_memory(&self) -> Result<f64> {
        Ok(self.info("memory", "used_memory")?.parse()?)
    }

    /// The CPU seconds, user and system, that the server takes over `commands`; and its replies.
    pub fn time(&self, commands: &[u8]) -> Result<(f64, Vec<u8>)> {
        let clock = || -> Result<f64> {
            Ok(self.info("cpu", "used_cpu_user")?.parse::<f64>()?
                + self.info("cpu", "used_cpu_sys")?.parse::<f64>()?)
        };
        let start = clock()?;
        let replies = self.pipe(commands)?;
        Ok((clock()? - start, replies))
    }
}

pub fn lines(replies: &[u8]) -> impl Iterator<Item = &[u8]> {
    replies.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end)
}

/// The integers in some replies.
pub fn integers(replies: &[u8]) -> impl Iterator<Item = i64> {
    lines(replies).filter_map(|line| str::from_utf8(line.strip_prefix(b":")?).ok()?.parse().ok())
}
