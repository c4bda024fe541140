"""Replicas end up identical to their primary."""

import zlib

import workload
from harness import Error, eventually, items, scan_dump

# Defaults and limits that would show if a replica used its own.
ODD = ["INITIAL_SIZE", "3", "bf-expansion-factor", "0", "cf-bucket-size", "200", "CF_MAX_EXPANSIONS", "1", "max-key-size", "64"]


def test_a_replica_follows_command_by_command_and_can_take_over(start):
    primary, replica = start(), start(module_args=ODD)
    replica.follow(primary)
    unfinished = workload.fill(primary)
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()
    assert primary.info("sync_full") == "1"
    assert replica("SEEN.HAS set user:1 stale") == [1, 0]
    assert replica("SEEN.ADD set x").startswith("READONLY")

    primary.kill()
    replica.ok("REPLICAOF NO ONE")
    replica.ok("CONFIG SET seenit.max-key-size 0")
    workload.finish(replica, unfinished)


def test_a_replica_that_joins_in_mid_rebuild_sees_it_through(start):
    primary, replica = start(), start("--repl-diskless-load swapdb", module_args=ODD)
    unfinished = workload.fill(primary)
    replica.follow(primary)
    workload.finish(primary, unfinished)
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()

    primary.ok("FAILOVER TO 127.0.0.1", replica.port)
    eventually(lambda: replica.info("role") == "master" and primary.info("master_link_status") == "up")
    assert replica("SEEN.ADD set user:1") == [0]


def test_many_creations_in_one_script_each_keep_their_own_settings(start):
    primary, replica = start(), start(module_args=ODD)
    replica.follow(primary)
    script = "for n = 1, 70000 do redis.call('BF.RESERVE', n, 1 / (5 + n % 7), 1 + n % 199) end"
    assert primary("EVAL", script, 0) is None
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()


def test_windows_keep_the_primarys_time(start):
    primary, replica = start(), start()
    replica.follow(primary)
    primary.ok("SEEN.RESERVE w WINDOW 0.004")
    replica.ok("CLIENT PAUSE 60000 WRITE")
    for item in items("k", 200):
        primary("SEEN.ADD w", item, "repeat")
    replica.ok("CLIENT UNPAUSE")
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()


def test_only_the_items_applied_are_replicated(start):
    primary, replica = start("--seenit.max-key-size 16kb"), start()
    replica.follow(primary)
    primary.ok("SEEN.RESERVE window WINDOW 1000")
    primary.ok("TOPK.RESERVE top 100000")
    primary("SEEN.ADD rebuilt", *items("k", 200))
    token = primary("SEEN.REBUILD rebuilt BEGIN")
    mixed = [item for pair in zip(items("k", 10_000), range(0, 10**15, 10**11)) for item in pair]
    for add in ("SEEN.ADD set", "SEEN.ADD window", "SEEN.ADD rebuilt", "BF.MADD bloom", "TOPK.ADD top"):
        assert isinstance(primary(add, *mixed)[-1], Error), add
    assert primary("CF.INSERT cuckoo ITEMS", *mixed)[-1] == -1
    assert isinstance(primary("SEEN.REBUILD rebuilt ADD", token, *mixed), Error)
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()


def test_a_cluster_routes_by_key_and_migrates_values(start):
    first, second = start(cluster=True), start(cluster=True)
    first.ok("CLUSTER ADDSLOTSRANGE 0 16383")
    first.ok("CLUSTER MEET 127.0.0.1", second.port, second.port + 1)
    ids = [node("CLUSTER MYID") for node in (first, second)]
    for node, other in [(first, ids[1]), (second, ids[0])]:
        eventually(lambda: b"cluster_state:ok" in node("CLUSTER INFO") and other in node("CLUSTER NODES"))

    first("SEEN.ADD {a}1 x y")
    assert second("SEEN.HAS {a}1 x").startswith("MOVED")
    assert first("SEEN.UNION {a}2 {a}1 {b}1").startswith("CROSSSLOT")
    assert first("SEEN.UNION {a}2 {a}1") == 2

    slot = first("CLUSTER KEYSLOT a")
    second.ok("CLUSTER SETSLOT", slot, "IMPORTING", ids[0])
    first.ok("CLUSTER SETSLOT", slot, "MIGRATING", ids[1])
    first.ok("MIGRATE 127.0.0.1", second.port, "", 0, 60000, "KEYS", "{a}1", "{a}2")
    second.ok("CLUSTER SETSLOT", slot, "NODE", ids[1])
    assert second("SEEN.HAS {a}2 x z") == [1, 0]


def test_repeats_in_a_window_are_not_replicated(server):
    server.ok("SEEN.RESERVE w WINDOW 4")
    server("SEEN.ADDAT w 0 a")
    changes = int(server.info("rdb_changes_since_last_save"))
    # Only the last moves the clock to another quarter.
    assert [server("SEEN.ADDAT w", time, "a") for time in (0, 500, 999, 1000)] == [[0]] * 4
    assert int(server.info("rdb_changes_since_last_save")) == changes + 1


def test_a_load_that_starts_again_keeps_its_deadline(start):
    primary, replica = start(), start()
    replica.follow(primary)
    primary("SEEN.ADD s a")
    header, (iterator, data) = scan_dump(primary, "SEEN", "s")
    # The head is whole, and claims a key too many.
    head = data[:40] + b"\2" + data[41:48]
    primary.ok("SEEN.LOADCHUNK copy", *header)
    primary("EXPIRE copy 100000")
    assert "contradicts" in primary("SEEN.LOADCHUNK copy", iterator, head + zlib.crc32(head).to_bytes(4, "little") + data[52:])
    replica.catch_up(primary)
    assert replica("PEXPIRETIME copy") == primary("PEXPIRETIME copy") > 0
