//! A relay in front of a server, which can lose its replies.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Server;

/// What becomes of the reply to a command that the server has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The connection is closed in its place.
    Cut,
    /// Nothing more comes, and the connection stays open.
    Silence,
}

/// Passes connections on to a server until the process ends.
pub struct Relay {
    port: u16,
    planned: Arc<Mutex<Option<Mishap>>>,
}

impl Relay {
    /// Listens on loopback.
    pub fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let port = listener.local_addr().expect("it is bound").port();
        let (relay, target) = (Self { port, planned: Arc::default() }, server.port);
        let planned = relay.planned.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let planned = planned.clone();
                thread::spawn(move || pass_on(&client, target, &planned));
            }
        });
        relay
    }

    /// The address of a set through the relay, with a short time-out.
    pub fn address(&self, name: &str) -> String {
        format!("redis://127.0.0.1:{}/0?timeout=4s#{name}", self.port)
    }

    /// Has this happen to the next reply that is not to a `PING`.
    pub fn plan(&self, mishap: Mishap) {
        *self.planned.lock().expect("no thread has panicked") = Some(mishap);
    }

    /// Whether the planned mishap has happened.
    pub fn has_struck(&self) -> bool {
        self.planned.lock().expect("no thread has panicked").is_none()
    }
}

fn pass_on(mut client: &TcpStream, port: u16, planned: &Mutex<Option<Mishap>>) -> io::Result<()> {
    let mut server = &TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(move || {
            io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Write))
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = server.read(&mut buffer) {
            let mishap = planned
                .lock()
                .expect("no thread has panicked")
                .take_if(|_| &buffer[..len] != b"+PONG\r\n");
            match mishap {
                None => client.write_all(&buffer[..len])?,
                Some(Mishap::Cut) => break,
                Some(Mishap::Silence) => _ = io::copy(&mut server, &mut io::sink()),
            }
        }
        client.shutdown(Shutdown::Both)
    })
}
