"""The server's own features work on our keys and commands."""

import re
from pathlib import Path

import workload
from harness import Client, Error, eventually, items

DOCS = Path(__file__).parents[3] / "docs" / "module"


def test_types_have_our_own_names(server):
    workload.fill(server)
    types = [server("TYPE", key) for key in ("bloom", "cuckoo", "top", "set", "window")]
    assert types == ["seenit-bf", "seenit-cf", "seenit-tk", "seenit-ks", "seenit-wn"]


def test_deadlines_outlive_writes_and_renames(server):
    server("SEEN.ADD s a")
    server("EXPIRE s 100000")
    server("SEEN.REBUILD s COMMIT", server("SEEN.REBUILD s BEGIN"))
    server.ok("RENAME s t")
    assert server("TTL t") > 0
    server("SEEN.ADD t a")
    server("PEXPIRE t 1")
    eventually(lambda: server("SEEN.HAS t a") == [0])


def test_transactions_and_scripts_run_and_replicate(start):
    server, replica = start(), start()
    replica.follow(server)
    server.ok("MULTI")
    server("SEEN.ADD s a a")
    server("BF.ADD f a")
    assert server("EXEC") == [[1, 0], 1]
    script = "redis.call('CF.ADD', KEYS[2], 'a') return redis.call('SEEN.ADD', KEYS[1], 'a', 'b')"
    assert server("EVAL", script, 2, "t", "c") == [1, 1]
    replica.catch_up(server)
    assert replica.digest() == server.digest()

    server.ok("WATCH s")
    Client(server.port)("SEEN.ADD s z")
    server.ok("MULTI")
    assert server("EXEC") is None


def test_memory_is_counted_and_large_values_are_freed_lazily(server):
    used = lambda: int(server.info("used_memory"))
    before = used()
    server.ok("BF.RESERVE f 0.01 10000000")
    for batch in range(20):
        server("SEEN.ADD s", *items("https://example.com/", 5000, 5000 * batch))
    usage = server("MEMORY USAGE f") + server("MEMORY USAGE s")
    assert 15e6 < usage < used() - before < 1.4 * usage
    assert server("UNLINK f s") == 2
    eventually(lambda: server.info("lazyfreed_objects") == "2" and used() - before < 500_000)


def test_changes_send_keyspace_events(start):
    server = start("--notify-keyspace-events Kd")
    listener = Client(server.port)
    listener("SUBSCRIBE __keyspace@0__:k")
    steps = [("SEEN.ADD k a", "seen.add"), ("SEEN.ADD k a", None), ("SEEN.REM k a", "seen.rem"),
             ("SEEN.DIFF k k", "seen.diff"), ("DEL k", None), ("BF.RESERVE k 0.1 9", "bf.reserve"),
             ("BF.MADD k a", "bf.add"), ("DEL k", None), ("CF.ADD k a", "cf.add"), ("CF.DEL k a", "cf.del")]
    for command, event in steps:
        server(command)
        if event:
            assert listener.read()[2] == event.encode()


def test_every_command_is_described_and_in_the_manual(server):
    names = [name.decode() for name in server("COMMAND LIST FILTERBY MODULE seenit")]
    manual = set(re.findall(r"`((?:SEEN|BF|CF|TOPK)\.[A-Z]+)", (DOCS / "commands.md").read_text()))
    assert {name.upper() for name in names} == manual
    for name, docs in Client(server.port, 3)("COMMAND DOCS", *names).items():
        assert docs[b"summary"] and docs[b"complexity"] and docs[b"arguments"][0][b"type"] == b"key", name
    assert server("COMMAND GETKEYSANDFLAGS SEEN.INTER d a b") == [
        [b"d", ["OW", "update"]], [b"a", ["RO", "access"]], [b"b", ["RO", "access"]]]


def test_acls_guard_keys_and_categories(server):
    server("SEEN.ADD public a")
    server.ok("ACL SETUSER user on nopass +@all %R~public ~own")
    client = Client(server.port)
    client.ok("AUTH user x")
    assert client("SEEN.UNION own public") == 1
    for command in ("SEEN.ADD public b", "SEEN.UNION own private", "SEEN.UNION public own"):
        assert client(command).startswith("NOPERM")

    if server.info("redis_version").startswith("7.0."):
        # That version lets no module join a category.
        assert isinstance(server("ACL CAT seen"), Error)
        return
    server.ok("ACL SETUSER user -@all +@read +@bloom")
    assert (client("SEEN.HAS own a"), client("BF.INFO own")[:9]) == ([1], "WRONGTYPE")
    assert client("SEEN.ADD own b").startswith("NOPERM")
    assert [len(server("ACL CAT", name)) for name in ("seen", "bloom", "cuckoo", "topk")] == [17, 10, 13, 7]
