"""Real client libraries work unchanged."""

import os
import subprocess
from pathlib import Path

import pytest
import redis
from harness import PATIENCE, items


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(server, protocol):
    client = redis.Redis("127.0.0.1", server.port, protocol=protocol, socket_timeout=PATIENCE)
    bloom, cuckoo, top = client.bf(), client.cf(), client.topk()
    field = lambda info, attribute, label: info[label] if isinstance(info, dict) else getattr(info, attribute)

    assert bloom.create("b", 0.001, 100, expansion=4)
    assert (bloom.add("b", "a"), bloom.madd("b", "a", "b"), bloom.card("b")) == (1, [0, 1], 2)
    assert bloom.insert("b2", ["a"], capacity=10, error=0.01, noScale=True) == [1]
    assert field(bloom.info("b"), "expansionRate", b"Expansion rate") == 4
    bloom.madd("b", *items("k", 1000))
    iterator = 0
    while (piece := bloom.scandump("b", iterator))[0]:
        iterator = piece[0]
        bloom.loadchunk("copy", *piece)
    assert bloom.mexists("copy", "a", "k999", "absent") == [1, 1, 0]

    assert cuckoo.create("c", 1000, bucket_size=4)
    assert (cuckoo.add("c", "a"), cuckoo.addnx("c", "a"), cuckoo.insert("c", ["a"])) == (1, 0, [1])
    assert (cuckoo.delete("c", "a"), cuckoo.count("c", "a")) == (1, 1)
    assert field(cuckoo.info("c"), "bucketSize", b"Bucket size") == 4

    assert top.reserve("t", 2, 100, 4, 0.9)
    top.incrby("t", ["a", "b", "c"], [5, 3, 1])
    assert top.query("t", "a", "c") == [1, 0]
    assert top.list("t", withcount=True)[1::2] == [5, 3]
    assert client.execute_command("SEEN.ADD", "s", "a", "a") == [1, 0]
    client.close()


@pytest.mark.skipif("SEENIT_NODE_CLIENTS" not in os.environ, reason="needs Node.js 20 with npm, or micromamba")
def test_node_redis_and_ioredis(server, monkeypatch):
    monkeypatch.setenv("NODE_PATH", os.environ["SEENIT_NODE_CLIENTS"])
    script = Path(__file__).parent / "clients" / "clients.cjs"
    done = subprocess.run(["node", script, str(server.port)], capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr
