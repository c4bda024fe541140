"""SEEN.*"""

import random
import time

import pytest
from harness import Client, Error, eventually, items, scan, scan_dump


def test_an_exact_set_agrees_with_a_python_set(server):
    rng, model = random.Random(1), set()
    universe = [b"", b"\0", b"7", b"007", b"-7", b"7.0", b"%d" % (2**64 - 1), b"%d" % 2**64, b"x" * 70_000]
    universe += [b"%d" % n for n in range(10_000)] + [b"%d" % rng.getrandbits(60) for _ in range(3000)]
    universe += [b"https://example.com/%d" % n for n in range(30_000)]
    for _ in range(150):
        command, batch = rng.choice(["ADD", "ADD", "ADD", "HAS", "REM"]), rng.choices(universe, k=rng.choice([1, 900]))
        batch += rng.choices(universe[:9], k=rng.randrange(2))
        expected = []
        for item in batch:
            expected.append(int((item in model) != (command == "ADD")))
            {"ADD": model.add, "REM": model.discard, "HAS": len}[command](item)
        assert server(f"SEEN.{command} s", *batch) == expected
    assert server("SEEN.CARD s") == len(model)
    assert sorted(scan(server, "s", 500)) == sorted(model)


def test_small_sets_agree_with_python_sets_as_they_grow_shrink_and_reload(server):
    rng, models = random.Random(1), [set() for _ in range(12)]
    universe = [b"", b"\0", b"7", b"007", b"%d" % (2**64 - 1), *(b"x" * size for size in (200, 254, 255, 256)), *(b"%d" % n for n in range(70))]
    for step in range(2500):
        key, command = rng.randrange(len(models)), rng.choice(["ADD", "HAS", "REM"])
        model, batch, expected = models[key], rng.choices(universe[key:][: 7 * key + 3], k=rng.choice([1, 3, 40])), []
        for item in batch:
            expected.append(int((item in model) != (command == "ADD")))
            {"ADD": model.add, "REM": model.discard, "HAS": len}[command](item)
        assert (server(f"SEEN.{command}", key, *batch), server("SEEN.CARD", key)) == (expected, len(model))
        if step % 100 == 0:
            before = server.digest()
            server.ok("DEBUG RELOAD")
            assert (server.digest(), sorted(scan(server, key))) == (before, sorted(model))


def test_a_tiny_set_stays_tiny_through_a_reload_and_a_union(server):
    server("SEEN.ADD s a 7")
    server("SEEN.UNION t s")
    server.ok("DEBUG RELOAD")
    assert max(server("MEMORY USAGE", key) for key in "st") < 160


def test_verdicts_are_integers_in_resp3_too(server):
    client = Client(server.port, 3)
    assert [type(verdict) for verdict in client("SEEN.ADD s a a")] == [int, int]
    client.ok("SEEN.RESERVE w APPROX 0.01 CAPACITY 50 WINDOW 1.5")
    info = client("SEEN.INFO w")
    assert info.pop("bytes") > 0
    assert info == {"kind": "bloom", "keys": 0, "rate": 0.01, "capacity": 50, "window": 1.5, "rebuilt": None, "current_rate": 0}


def test_missing_keys_are_empty_and_other_types_are_errors(server):
    assert server("SEEN.HAS s a") == server("SEEN.REM s a") == [0]
    assert (server("SEEN.CARD s"), server("SEEN.SCAN s 0"), server("EXISTS s")) == (0, [b"0", []], 0)
    server("SADD native a")
    server("CF.ADD cuckoo a")
    for key in ("native", "cuckoo"):
        for command in ("ADD % a", "HAS % a", "REM % a", "CARD %", "INFO %", "SCAN % 0", "RESERVE %", "UNION d %", "REBUILD % BEGIN"):
            assert server("SEEN." + command.replace("%", key)).startswith("WRONGTYPE")
    server("SEEN.ADD s a")
    assert server("BF.EXISTS s a").startswith("WRONGTYPE")


@pytest.mark.parametrize(
    "options, cause",
    [("APPROX 1", "APPROX must"), ("APPROX 1e-300", "use an exact set"), ("CAPACITY 0", "CAPACITY must"),
     ("WINDOW 0", "WINDOW must"), ("WINDOW inf", "WINDOW must"), ("WINDOW", "syntax"), ("TTL 5", "syntax")],
)
def test_bad_options_are_named_and_create_nothing(server, options, cause):
    assert cause in server("SEEN.RESERVE s " + options)
    assert server("EXISTS s") == 0


def test_a_full_filter_refuses_only_the_new_items(server):
    server.ok("SEEN.RESERVE f APPROX 1e-9 CAPACITY 2")
    full = "ERR the filter is full: it was made for 2 keys"
    assert server("SEEN.ADD f a b c a d") == [1, 1, full, 0, full]
    assert server("BF.MEXISTS f a c") == [1, 0]
    assert "can't remove" in server("SEEN.REM f a")


def test_set_algebra(server):
    sets = {name: {f"{prefix}{n}".encode() for prefix in ("", "k") for n in range(0, 3000, step)}
            for name, step in [("a", 2), ("b", 3), ("c", 5)]}
    for name, members in sets.items():
        server("SEEN.ADD", name, *members)
    sets["none"] = set()
    for sources in ("a", "a b", "c b a", "a a", "a none", "none a", "none"):
        for command, operation in [("UNION", set.union), ("INTER", set.intersection), ("DIFF", set.difference)]:
            expected = operation(*(sets[name] for name in sources.split()))
            server.ok("SET d text EX 1000")
            assert server(f"SEEN.{command} d {sources}") == len(expected)
            assert (set(scan(server, "d", 5000)), server("TTL d")) == (expected, -1)
    assert server("SEEN.DIFF a a b") == len(sets["a"] - sets["b"])


def test_union_merges_bloom_filters_or_says_why_not(server):
    for key, capacity in [("a", 1000), ("b", 1000), ("other", 5000)]:
        server.ok("BF.RESERVE", key, 0.001, capacity)
        server("BF.MADD", key, *items(key, 400))
    assert 760 < server("SEEN.UNION both a b") < 840
    assert all(server("BF.MEXISTS both", *items("a", 400), *items("b", 400)))
    server("SEEN.ADD exact x")
    before = server("DEBUG DIGEST-VALUE both")
    assert "shapes differ" in server("SEEN.UNION both a other")
    assert "can't be merged" in server("SEEN.UNION both a exact")
    assert "no intersection" in server("SEEN.INTER both a b")
    server("BF.MADD a", *items("more", 590))
    assert "rate would be" in server("SEEN.UNION both a b")
    assert server("DEBUG DIGEST-VALUE both") == before


@pytest.mark.parametrize("kind", ["", "APPROX 1e-6"])
def test_a_window_forgets_after_one_to_one_and_a_quarter_windows(server, kind):
    server.ok(f"SEEN.RESERVE w WINDOW 100 {kind}")
    start = 4_000_000_000_000 + 12_345
    assert server("SEEN.ADDAT w", start, "a") == [1]
    assert server("SEEN.ADDAT w", start + 100_000, "a", "b") == [0, 1]
    assert server("SEEN.ADDAT w", start + 125_000, "a", "b") == [1, 0]
    assert server("SEEN.ADDAT w", start, "a", "b") == [0, 0]


def test_a_window_follows_the_clock_without_a_write(server):
    server.ok("SEEN.RESERVE w WINDOW 0.2")
    added = time.time()
    assert server("SEEN.ADD w a") == [1]
    eventually(lambda: server("SEEN.HAS w a") == [0])
    assert time.time() - added >= 0.199
    assert (server("SEEN.CARD w"), scan(server, "w"), server("SEEN.REM w a")) == (0, [], [0])


def test_a_window_is_scanned_across_its_generations(server):
    server.ok("SEEN.RESERVE w WINDOW 100")
    for quarter in range(7):
        server("SEEN.ADDAT w", 4_000_000_000_000 + 25_000 * quarter, f"text{quarter}", *items("", 1000, 1000 * quarter))
    assert server("SEEN.REM w text1 text2") == [0, 1]
    assert sorted(scan(server, "w")) == sorted(item.encode() for item in items("", 5000, 2000) + items("text", 4, 3))


@pytest.mark.parametrize("kind", ["", "APPROX 1e-6"])
def test_a_rebuild_keeps_what_others_add_meanwhile(server, kind):
    server.ok(f"SEEN.RESERVE s {kind}")
    server("SEEN.ADD s stale true again")
    token = server("SEEN.REBUILD s BEGIN")
    assert server("SEEN.REBUILD s ADD", token, "true", "fresh") == 2
    assert server("SEEN.ADD s late again") == [1, 0]
    assert server("SEEN.HAS s stale true fresh late") == [1, 1, 0, 1]
    assert server("SEEN.REBUILD s COMMIT", token) == 4
    assert server("SEEN.HAS s stale true fresh late again") == [0, 1, 1, 1, 1]


def test_a_rebuild_does_not_bring_back_what_others_removed(server):
    server("SEEN.ADD s gone back")
    token = server("SEEN.REBUILD s BEGIN")
    server("SEEN.REM s gone back")
    server("SEEN.ADD s back")
    server("SEEN.REBUILD s ADD", token, "gone")
    server("SEEN.REBUILD s COMMIT", token)
    assert scan(server, "s") == [b"back"]


def test_an_abandoned_rebuild_changes_nothing(server):
    server("BF.MADD f a b")
    before = server.digest()
    first = server("SEEN.REBUILD f BEGIN CAPACITY 100000")
    second = server("SEEN.REBUILD f BEGIN")
    assert isinstance(server("SEEN.REBUILD f COMMIT", first), Error)
    server.ok("SEEN.REBUILD f ABORT", second)
    assert server.digest() == before

    server.ok("CONFIG SET seenit.rebuild-timeout 1")
    third = server("SEEN.REBUILD f BEGIN")
    eventually(lambda: server("BF.ADD f a") == 0 and server.pairs("SEEN.INFO f")["rebuilt"] is None)
    assert isinstance(server("SEEN.REBUILD f COMMIT", third), Error)
    assert server.digest() == before


def test_a_rebuild_that_missed_an_add_cannot_commit(server):
    server.ok("SEEN.RESERVE f APPROX 1e-6 CAPACITY 100")
    token = server("SEEN.REBUILD f BEGIN CAPACITY 2")
    assert server("BF.MADD f a b c") == [1, 1, 1]
    assert isinstance(server("SEEN.REBUILD f COMMIT", token), Error)
    assert "the filter is full" in server.log()
    assert server("SEEN.HAS f a b c") == [1, 1, 1]


@pytest.mark.parametrize("kind", ["", "APPROX 0.01", "WINDOW 1000", "APPROX 0.01 WINDOW 1000"])
def test_chunks_restore_every_kind(server, kind):
    server.ok(f"SEEN.RESERVE s {kind}")
    server("SEEN.ADD s", *items("", 3000), *items("k", 3000), *(letter * 6_000_000 for letter in "abcd"))
    for piece in scan_dump(server, "SEEN", "s"):
        server.ok("SEEN.LOADCHUNK copy", *piece)
    original, copy = server("DEBUG DIGEST-VALUE s copy")
    assert original == copy


def test_a_scan_across_a_commit_misses_nothing(server):
    members = items("k", 40_000)
    server("SEEN.ADD s", *members)
    token = server("SEEN.REBUILD s BEGIN")
    server("SEEN.REBUILD s ADD", token, *members)
    cursor, found = 0, []
    for _ in range(200):
        cursor, more = server("SEEN.SCAN s", cursor)
        found += more
    server("SEEN.REBUILD s COMMIT", token)
    assert cursor != b"0"
    assert len({*found, *scan(server, "s", cursor=cursor)}) == len(members)


def test_one_step_of_a_scan_is_bounded(server):
    for start in range(0, 300_000, 100_000):
        server("SEEN.ADD s", *range(start, start + 100_000))
    assert 0 < len(server("SEEN.SCAN s 0 COUNT", 2**62)[1]) < 150_000
    server("SEEN.ADD long", *items("x" * 2000, 5000))
    assert 200 < len(server("SEEN.SCAN long 0 COUNT 100000")[1]) < 1000


def test_a_time_in_microseconds_does_not_stop_a_windows_clock(server):
    server.ok("SEEN.RESERVE w WINDOW 1000")
    server("SEEN.ADD w a")
    assert "milliseconds" in server("SEEN.ADDAT w", int(time.time() * 1e6), "b")
    assert server("SEEN.HAS w a b") == [1, 0]


def test_sparse_integers_take_under_eight_bytes_each(server):
    rng = random.Random(1)
    server.ok("SEEN.RESERVE s SEED 1")
    for step in range(1, 13):
        server("SEEN.ADD s", *(rng.getrandbits(32) for _ in range(40_000)))
        assert step < 6 or server("MEMORY USAGE s") < 8 * 40_000 * step


def test_the_current_rate_of_a_large_filter_is_near_the_measured_one(server):
    server.ok("SEEN.RESERVE g APPROX 0.2 CAPACITY 700000")
    for start in range(0, 600_000, 100_000):
        server("SEEN.ADD g", *range(start, start + 100_000))
    measured = sum(server("SEEN.HAS g", *items("other", 50_000))) / 50_000
    assert float(server.pairs("SEEN.INFO g")["current_rate"]) == pytest.approx(measured, rel=0.1)
