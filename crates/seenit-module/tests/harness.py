"""Real servers on loopback, and a client that shows replies exactly as they came."""

import os
import random
import socket
import subprocess
import time
from pathlib import Path

MODULE = os.environ.get("SEENIT_MODULE", "")
# Generous, so that a busy machine fails no test. Nothing waits this long when all is well.
PATIENCE = 60


class Error(str):
    """An error reply."""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def items(prefix, count, start=0):
    return [f"{prefix}{n}" for n in range(start, start + count)]


class Client:
    """Simple strings come back as str, bulk strings as bytes and errors as Error."""

    def __init__(self, port, resp=2):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.file = self.socket.makefile("rb")
        if resp == 3:
            assert self("HELLO 3")[b"proto"] == 3

    def __call__(self, words, *more):
        """Sends `words`, split at spaces, and then each of `more` as one argument."""
        args = [arg if isinstance(arg, bytes) else str(arg).encode() for arg in (*words.split(), *more)]
        parts = (b"$%d\r\n%s\r\n" % (len(arg), arg) for arg in args)
        self.socket.sendall(b"*%d\r\n" % len(args) + b"".join(parts))
        return self.read()

    def ok(self, words, *more):
        assert (reply := self(words, *more)) == "OK", reply

    def pairs(self, words, *more):
        reply = self(words, *more)
        return dict(zip(reply[::2], reply[1::2]))

    def info(self, field, section="default"):
        reply = self("INFO", section)
        lines = reply.decode().splitlines() if isinstance(reply, bytes) else []
        return dict(line.split(":", 1) for line in lines if ":" in line).get(field)

    def read(self):
        line = self.file.readline()
        if not line:
            raise ConnectionError("the server closed the connection")
        tag, rest = chr(line[0]), line[1:-2].decode("latin-1")
        if tag == "_" or (tag in "$*" and rest == "-1"):
            return None
        if tag in "$=":
            return self.file.read(int(rest) + 2)[:-2]
        if tag in "*~>":
            return [self.read() for _ in range(int(rest))]
        if tag == "%":
            return dict((self.read(), self.read()) for _ in range(int(rest)))
        return {"+": str, "-": Error, ":": int, ",": float, "#": "t".__eq__}[tag](rest)

    def close(self):
        self.file.close()
        self.socket.close()


class Server:
    """A server with the module loaded. Calling it sends a command."""

    def __init__(self, program, folder, *options, module_args=(), cluster=False):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [program, "--bind", "127.0.0.1", "--dir", str(folder), "--save", ""]
        self.command += ["--enable-debug-command", "local", "--repl-diskless-sync-delay", "0"]
        self.command += ["--loadmodule", MODULE, *module_args, *" ".join(options).split()]
        self.cluster = cluster
        self.start()

    def start(self):
        for _ in range(20):
            # Below the range that the kernel gives to outgoing connections.
            self.port = random.SystemRandom().randrange(15000, 32000, 2)
            ports = ["--port", str(self.port)]
            if self.cluster:
                ports += ["--cluster-enabled", "yes", "--cluster-port", str(self.port + 1)]
            with open(self.folder / "log", "wb") as log:
                self.process = subprocess.Popen(self.command + ports, stdout=log, stderr=log)
            eventually(lambda: self.process.poll() is not None or "Ready to accept" in self.log())
            if self.process.poll() is None:
                self.client = Client(self.port)
                self.ok, self.pairs, self.info = self.client.ok, self.client.pairs, self.client.info
                return
            if "Address already in use" not in self.log():
                break
        raise RuntimeError(f"the server did not start:\n{self.log()}")

    def __call__(self, words, *more):
        return self.client(words, *more)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def kill(self):
        """As `kill -9` does."""
        self.client.close()
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def digest(self):
        return self("DEBUG DIGEST")

    def setting(self, name):
        """RedisBloom's settings are bare on Redis 8, and have our prefix elsewhere."""
        return name if self("CONFIG GET", name) else f"seenit.{name}"

    def follow(self, primary):
        self.ok("REPLICAOF 127.0.0.1", primary.port)
        self.catch_up(primary)

    def catch_up(self, primary):
        primary("PUBLISH mark 1")
        offset = int(primary.info("master_repl_offset"))
        eventually(lambda: self.info("master_link_status") == "up" and int(self.info("slave_repl_offset")) >= offset)

    def rewrite_aof(self):
        eventually(lambda: self.info("aof_rewrite_in_progress") == self.info("aof_rewrite_scheduled") == "0")
        self("BGREWRITEAOF")
        eventually(lambda: self.info("aof_rewrite_in_progress") == self.info("aof_rewrite_scheduled") == "0")
        assert self.info("aof_last_bgrewrite_status") == "ok"


def scan_dump(client, family, key):
    pieces, iterator = [], 0
    while True:
        iterator, data = client(f"{family}.SCANDUMP", key, iterator)
        if int(iterator) == 0:
            return pieces
        pieces.append((iterator, data))


def scan(client, key, count=100, cursor=0):
    found = []
    while True:
        cursor, more = client("SEEN.SCAN", key, cursor, "COUNT", count)
        found += more
        if cursor == b"0":
            return found
