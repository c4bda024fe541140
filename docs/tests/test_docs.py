"""Runs what the README, the manual and `--help` show. `scripts/test-docs` sets that up.

Each page gets a copy of examples/ to work in, and a server in place of localhost:6379.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MODULE, PATIENCE, Server, eventually
from pages import PAGES, ROOT, Step, anchors, blocks, commands_outside_blocks, links, steps

SERVER = os.environ["SEENIT_TEST_SERVERS"]
BUILT = Path(MODULE).parent
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class Reader:
    """Someone who follows one page."""

    def __init__(self, folder):
        self.folder = shutil.copytree(ROOT / "examples", folder / "examples")
        self.server = Server(SERVER, folder / "server")
        self.env = {**os.environ, "PATH": f"{BUILT}:{os.environ['PATH']}", "XDG_STATE_HOME": str(folder)}
        client = shlex.quote(re.sub("server$", "cli", SERVER))
        # `tail -f` ends when the process that it is told to watch has gone.
        self.prelude = f"""set -o pipefail
            redis-cli() {{ {client} -p {self.server.port} "$@"; }}
            tail() {{ command tail --pid=$(sh -c 'echo $$') "$@"; }}
        """

    def localize(self, text):
        text = text.replace("localhost:6379", f"127.0.0.1:{self.server.port}")
        text = text.replace("$PWD/target/release", str(BUILT))
        return text.replace(" --release", "")

    def follow(self, step):
        command = self.localize(step.command)
        if re.match(r"(\w+=\S+ )*(scripts/|\.ci/|bench/|cargo (install|doc) )", command):
            return check_that_it_exists(command)
        if command.startswith("redis-server"):
            return self.start_and_stop(command)
        folder = ROOT if command.startswith("cargo") else self.folder
        done = self.run(["bash", "-c", self.prelude + command], folder)
        printed = done.stdout.replace(f"127.0.0.1:{self.server.port}", "localhost:6379")
        # Status 1 is how `has` says no.
        assert done.returncode == ("no" in printed.split() and "seenit has" in command), (command, done.stderr)
        assert step.output in (None, printed), (command, printed)

    def run(self, command, folder):
        pipes = dict(stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        return subprocess.run(command, cwd=folder, env=self.env, timeout=10 * PATIENCE, **pipes)

    def start_and_stop(self, command):
        log = self.folder / "server.log"
        log.touch()
        words = shlex.split(command, comments=True)[1:]
        options = ["--port", "0", "--unixsocket", "server.sock", "--logfile", log]
        with subprocess.Popen([SERVER, *(word for word in words if word != "&"), *options], cwd=self.folder) as server:
            try:
                eventually(lambda: server.poll() is not None or "to accept" in log.read_text())
                assert server.poll() is None, log.read_text()
            finally:
                server.kill()


def check_that_it_exists(command):
    """Tests and installing are run by .ci/run. A benchmark would take minutes."""
    for script in re.findall(r"(?:scripts|\.ci|bench)/\S+", command):
        assert os.access(ROOT / script, os.X_OK), command
    for benchmark in re.findall(r"bench/run (\w+)", command):
        assert (ROOT / "bench" / benchmark).is_dir(), command


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    reader.server.kill()


@pytest.fixture(scope="session")
def libraries():
    """The flags that give rustc our crates."""
    build = ["cargo", "build", "--locked", "--message-format=json"]
    messages = subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    flags = ["-L", BUILT / "deps"]
    for message in map(json.loads, messages):
        if message.get("target", {}).get("kind") == ["lib"] and message["target"]["name"].startswith("seenit"):
            flags += ["--extern", f"{message['target']['name']}={message['filenames'][0]}"]
    return flags


@each_page
def test_commands_and_programs(page, reader, libraries):
    assert commands_outside_blocks(page) == [], "put these in a sh or console block"
    for step in steps(page):
        reader.follow(step)
    for _, body in blocks(page, "python"):
        done = reader.run(["python3", "-c", reader.localize(body)], reader.folder)
        assert done.returncode == 0, done.stderr
    if programs := ["{\n" + reader.localize(body) + "}\n" for _, body in blocks(page, "rust")]:
        source = reader.folder / "main.rs"
        source.write_text("fn main() -> Result<(), Box<dyn std::error::Error>> {" + "".join(programs) + "Ok(()) }")
        for command in (["rustc", "--edition=2024", source, *libraries], ["./main"]):
            done = reader.run(command, reader.folder)
            assert done.returncode == 0, done.stderr


@each_page
def test_links(page):
    for path, anchor in links(page):
        assert path.exists() and (not anchor or anchor in anchors(path)), (path, anchor)


def test_examples_in_help(reader):
    for name in ("monday", "tuesday"):
        reader.follow(Step(f"seenit add {name}.seen {name}.txt"))
    overview = reader.run(["seenit", "--help"], reader.folder).stdout
    names = re.findall(r"(?m)^  ([a-z]+)  ", overview)
    assert "dedup" in names
    for name in filter("help".__ne__, names):
        example = reader.run(["seenit", name, "--help"], reader.folder).stdout.splitlines()[0]
        reader.follow(Step(example.removeprefix("Example: ")))
