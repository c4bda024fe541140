"""Values survive restarts, crashes and moves between servers."""

import shutil
from pathlib import Path

import pytest
import workload
from harness import items, scan_dump


def test_an_rdb_restores_everything(server):
    unfinished = workload.fill(server)
    before = server.digest()
    server.ok("SAVE")
    server.restart()
    assert server.digest() == before
    workload.finish(server, unfinished)


@pytest.mark.parametrize("rewrite", [None, "with a preamble", "as commands"])
def test_an_aof_survives_kill_9(start, rewrite):
    preamble = "no" if rewrite == "as commands" else "yes"
    server = start("--appendonly yes --appendfsync always --aof-use-rdb-preamble", preamble)
    # Replay must not depend on the defaults, which the restart takes back.
    server.ok("CONFIG SET", server.setting("bf-initial-size"), 33, server.setting("cf-bucket-size"), 3)
    unfinished = workload.fill(server)
    if rewrite:
        server.rewrite_aof()
    server("SEEN.ADD last-word a")
    before = server.digest()
    server.restart()
    assert server.digest() == before
    workload.finish(server, unfinished)


def test_dump_and_restore_move_every_key(start):
    source, target = start(), start()
    unfinished = workload.fill(source)
    source("PERSIST set")
    for key in source("KEYS *"):
        target.ok("RESTORE", key, 0, source("DUMP", key))
    assert target.digest() == source.digest()
    workload.finish(target, unfinished)


def test_a_copy_is_equal_and_separate(server):
    workload.fill(server)
    for key in ("set", "bloom", "window", "rough-window", "cuckoo", "top", "half-loaded"):
        assert server("COPY", key, "copy", "REPLACE") == 1
        original, copy = server("DEBUG DIGEST-VALUE", key, "copy")
        assert original == copy, key
    server("COPY set copy REPLACE")
    server("SEEN.ADD copy only-here")
    assert server("SEEN.HAS set only-here") == [0]


def test_the_digest_sees_every_change(server):
    workload.fill(server)
    changes = [f"SEEN.ADD {key} another" for key in workload.SEEN_KEYS]
    digests = {server.digest()}
    for change in changes + ["CF.ADD cuckoo another", "TOPK.ADD top heavy"]:
        server(change)
        assert server.digest() not in digests, change
        digests.add(server.digest())


def test_an_rdb_from_the_first_version_still_loads(server):
    server.kill()
    shutil.copy(Path(__file__).parent / "data" / "v1.rdb", server.folder / "dump.rdb")
    server.start()
    _, (iterator, data) = scan_dump(server, "BF", "bloom")
    tokens = {key: int(server("GET", f"token:{key}")) for key in ("set-rebuilding", "bloom-rebuilding")}
    workload.finish(server, (tokens, (iterator, data[36 + int.from_bytes(data[24:32], "little") :])))


def test_limits_do_not_apply_to_loading(start):
    server = start("--appendonly yes --appendfsync always")
    server.ok("BF.RESERVE saved 0.01 3000000")
    server.rewrite_aof()
    server("SEEN.ADD replayed", *items("k", 20_000))
    before = server.digest()
    server.command += ["--maxmemory", "1mb", "--seenit.max-key-size", "1kb"]
    server.restart()
    assert server.digest() == before
