//! Real servers and clusters on loopback, for tests and benchmarks. Any failure is a panic.
//!
//! The server is the first in `SEENIT_TEST_SERVERS`, or else the one that `scripts/get-servers`
//! finds or installs. The module is `SEENIT_MODULE`, or else the debug build.

mod cluster;
mod relay;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use cluster::Cluster;
use redis::{FromRedisValue, RedisResult};
pub use relay::{Mishap, Relay};
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Generous, so that a busy machine fails no test. Nothing waits this long when all is well.
const PATIENCE: Duration = Duration::from_secs(90);

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let programs = env::var("SEENIT_TEST_SERVERS")
        .unwrap_or_else(|_| output_of(&mut Command::new(format!("{ROOT}/scripts/get-servers"))));
    programs.lines().next().expect("a server is named").into()
});

static MODULE: LazyLock<PathBuf> = LazyLock::new(|| {
    let named = env::var_os("SEENIT_MODULE").map(PathBuf::from);
    let path = named.unwrap_or_else(|| {
        let build = ["build", "--quiet", "--message-format=json", "-p", "seenit-module"];
        let report = output_of(Command::new(env!("CARGO")).args(build).current_dir(ROOT));
        let is_module = |text: &&str| {
            text.ends_with("seenit_module.so") || text.ends_with("seenit_module.dylib")
        };
        report.split('"').find(is_module).expect("cargo names what it built").into()
    });
    path.canonicalize().expect("the module exists")
});

fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Waits until a condition holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a server has the seenit module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    /// It has.
    Loaded,
    /// It is as a managed service would be.
    Absent,
}

impl Module {
    fn path(self) -> Option<&'static Path> {
        (self == Module::Loaded).then(|| MODULE.as_path())
    }
}

fn new_folder() -> TempDir {
    tempfile::tempdir().expect("there is a temporary folder")
}

/// A running server, which is killed when this is dropped.
pub struct Server {
    /// Its plain port. A cluster's bus, or TLS, is on the next.
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl Server {
    /// Starts a server with nothing special.
    pub fn start(module: Module) -> Self {
        Self::start_with(module, "")
    }

    /// Starts a server with more options, in which `NEXT_PORT` stands for the port after its own.
    pub fn start_with(module: Module, options: &str) -> Self {
        Self::start_in(new_folder(), Path::new(&*PROGRAM), module.path(), options)
    }

    /// Starts another server than the usual one, with any module or none.
    pub fn start_program(program: &Path, module: Option<&Path>) -> Self {
        // The server runs in a folder of its own.
        let program = &program.canonicalize().unwrap_or(program.into());
        let module = module.map(|path| path.canonicalize().expect("the module exists"));
        Self::start_in(new_folder(), program, module.as_deref(), "")
    }

    /// Starts a server that also speaks TLS as `localhost`, and wants a client's certificate. The
    /// self-signed `cert.pem` and its `key.pem`, in its [folder](Self::folder), serve both sides.
    pub fn start_with_tls(module: Module) -> Self {
        let folder = new_folder();
        let made =
            rcgen::generate_simple_self_signed(["localhost".into()]).expect("the name is valid");
        for (file, pem) in
            [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())]
        {
            fs::write(folder.path().join(file), pem).expect("the folder can be written");
        }
        let options = "--tls-port NEXT_PORT --tls-cert-file cert.pem --tls-key-file key.pem \
                       --tls-ca-cert-file cert.pem";
        Self::start_in(folder, Path::new(&*PROGRAM), module.path(), options)
    }

    fn start_in(folder: TempDir, program: &Path, module: Option<&Path>, options: &str) -> Self {
        let log_path = folder.path().join("log");
        let log = || fs::read_to_string(&log_path).unwrap_or_default();
        loop {
            // Below the range that the kernel gives to outgoing connections.
            let port = 15_000 + 2 * (RandomState::new().hash_one(()) % 8000) as u16;
            let mut command = Command::new(program);
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
            command.args(options.replace("NEXT_PORT", &(port + 1).to_string()).split_whitespace());
            if let Some(module) = module {
                command.arg("--loadmodule").arg(module);
            }
            let file = fs::File::create(&log_path).expect("the folder can be written");
            command.current_dir(&folder).stderr(file.try_clone().expect("a file can be shared"));
            let mut process = command.stdout(file).spawn().expect("the server's program starts");
            let mut has_ended = || process.try_wait().is_ok_and(|status| status.is_some());
            eventually(|| has_ended() || log().contains("Ready to accept"));
            if !has_ended() {
                return Self { port, process, folder };
            }
            assert!(log().contains("Address already in use"), "{command:?} failed:\n{}", log());
        }
    }

    /// Its working folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The address of a set on it.
    pub fn address(&self, name: &str) -> String {
        format!("redis://127.0.0.1:{}/0#{name}", self.port)
    }

    /// Sends a command whose words are separated by spaces.
    ///
    /// # Errors
    ///
    /// If the server is down or answers with an error.
    pub fn try_ask<T: FromRedisValue>(&self, words: &str) -> RedisResult<T> {
        let mut connection = redis::Client::open(("127.0.0.1", self.port))?.get_connection()?;
        redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).query(&mut connection)
    }

    /// Sends a command that must succeed, and returns its reply.
    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, words: &str) -> T {
        self.try_ask(words).unwrap_or_else(|error| panic!("{words}: {error}"))
    }

    /// Sends a command that must succeed.
    #[track_caller]
    pub fn run(&self, words: &str) {
        self.ask(words)
    }

    /// A field of `INFO`, or nothing.
    pub fn info(&self, field: &str) -> String {
        let info: String = self.ask("INFO everything");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().into()
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
