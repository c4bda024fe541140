"""Nothing that a client sends takes the server down."""

import random
import re
import zlib

import workload
from harness import Error, eventually, items, scan_dump


def test_huge_reserves_are_refused_by_default(server):
    for size in (10**12, 2**63 - 1):
        assert isinstance(server("BF.RESERVE k 0.01", size), Error)
        assert isinstance(server("CF.RESERVE k", size), Error)
        assert isinstance(server("SEEN.RESERVE k APPROX 0.01 WINDOW 1 CAPACITY", size), Error)
    assert isinstance(server("TOPK.RESERVE k 1", 2**32 - 1, 2**32 - 1, 0.9), Error)
    assert server("EXISTS k") == 0


def test_growth_stops_at_maxmemory_and_loses_nothing(start):
    server = start("--maxmemory 6mb")
    assert server("BF.RESERVE f 0.01 10000000") == "ERR Insufficient memory to create filter"
    assert "past maxmemory" in server("SEEN.RESERVE f APPROX 0.01 CAPACITY 10000000")
    server.ok("BF.RESERVE f 0.000001 1000 EXPANSION 32768")
    verdicts = server("BF.MADD f", *items("k", 1001), "k0")
    assert verdicts[999:] == [1, "ERR problem inserting into filter", 0]

    added = []
    for batch in range(1000):
        batch = items("x" * 200, 100, 100 * batch)
        verdicts = server("SEEN.ADD s", *batch)
        if isinstance(verdicts, Error):
            verdicts = [verdicts]
        added += [item for item, verdict in zip(batch, verdicts) if verdict == 1]
        if verdicts[-1] != 1:
            break
    assert verdicts[-1].startswith("OOM")
    assert server("MEMORY USAGE s") < 6 << 20
    server.ok("CONFIG SET maxmemory 0")
    assert server("SEEN.CARD s") == sum(server("SEEN.HAS s", *added)) == len(added) > 5000


def test_with_eviction_only_what_could_never_fit_is_refused(start):
    server = start("--maxmemory 20mb --maxmemory-policy volatile-random")
    for key in items("cache:", 150):
        server.ok("SET", key, "x" * 100_000, "EX", 100_000)
    assert isinstance(server("BF.RESERVE f 0.01 30000000"), Error)
    server.ok("BF.RESERVE f 0.01 5000000")
    assert server("BF.ADD f a") == 1
    assert int(server.info("evicted_keys")) > 0


def test_the_key_limit_covers_unions_copies_restores_and_chunks(server):
    server.ok("BF.RESERVE f 0.01 1000000")
    payload, (header, piece) = server("DUMP f"), scan_dump(server, "BF", "f")
    server.ok("CONFIG SET seenit.max-key-size 1mb")
    assert "max-key-size" in server("SEEN.UNION g f")
    assert isinstance(server("COPY f g"), Error)
    assert isinstance(server("RESTORE g 0", payload), Error)
    server.ok("BF.LOADCHUNK g", *header)
    assert "max-key-size" in server("BF.LOADCHUNK g", *piece)
    # Enough for the filter once, but not for its chunks and its tables side by side.
    server.ok("CONFIG SET seenit.max-key-size 2mb")
    server.ok("BF.LOADCHUNK g", *piece)


def damage(rng, data):
    """Changes a few bytes of one chunk, and mostly mends its checksum so that the damage goes deep."""
    start = rng.choice([found.start() for found in re.finditer(b"seenit\x01..{8}.{8}.{4}\0\0\0\0", data, re.S)])
    end = start + 32 + int.from_bytes(data[start + 24 : start + 32], "little")
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(start + 7, min(end, start + rng.choice([150, 10**6])))
        width = min(rng.choice([1, 1, 8]), end - at)
        data[at : at + width] = bytes([rng.choice([0, 1, 0xFF, rng.randrange(256)])]) * width
    if rng.random() < 0.9:
        data[end : end + 4] = zlib.crc32(data[start:end]).to_bytes(4, "little")
    return bytes(data)


USES = ["SEEN.ADD x", "SEEN.HAS x", "SEEN.REM x", "CF.INSERT x ITEMS", "CF.MEXISTS x", "TOPK.ADD x", "TOPK.COUNT x"]
VIEWS = ["SEEN.INFO x", "SEEN.SCAN x 0", "SEEN.UNION y x x", "BF.INFO x", "CF.DEL x 1", "CF.INFO x", "TOPK.LIST x", "COPY x y REPLACE"]


def test_damaged_payloads_and_chunks_are_refused_or_give_a_usable_value(start):
    server, rng = start("--rdbcompression no --seenit.max-key-size 8mb"), random.Random(1)
    server.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1")
    workload.fill(server)
    keys = sorted(set(server("KEYS *")) - {b"half-loaded"})
    sources = [("RESTORE x 0", None, server("DUMP", key)) for key in keys if server("TYPE", key).startswith("seenit")]
    for key in keys:
        header, (_, data) = scan_dump(server, "SEEN", key)
        sources.append(("SEEN.LOADCHUNK x 2", header, data))
    refused = 0
    for _ in range(600):
        load, header, data = rng.choice(sources)
        server("DEL x")
        if header:
            server.ok("SEEN.LOADCHUNK x", *header)
        if server(load, damage(rng, data)) != "OK":
            refused += 1
            assert server("EXISTS x") == 0 or "partly loaded" in server("SEEN.HAS x a")
            continue
        for command in USES:
            server(command, *workload.ITEMS[295:305], "new", 1)
        for command in VIEWS:
            server(command)
    assert 150 < refused < 600


def test_a_cut_off_payload_is_refused(start):
    server = start("--rdbcompression no")
    server.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1")
    server("BF.ADD f a")
    payload = server("DUMP f")
    for end in range(10, len(payload) - 30, 7):
        assert isinstance(server("RESTORE x 0", payload[:end] + payload[-10:]), Error)


def test_any_arguments_get_a_reply_and_leave_a_replica_equal(start):
    server, replica, rng = start("--seenit.max-key-size 1mb"), start(), random.Random(2)
    replica.follow(server)
    workload.fill(server)
    keys = sorted(server("KEYS *")) + items("new", 20)
    commands = sorted(server("COMMAND LIST FILTERBY MODULE seenit"))
    words = "ITEMS CAPACITY ERROR EXPANSION NONSCALING APPROX WINDOW SEED COUNT BEGIN ADD COMMIT TOKEN".split()
    numbers = [0, 1, 2, 3, 100, -1, 0.5, 1e-300, "inf", "", 2**32, 2**55, 2**63 - 1, -(2**63), 2**64 - 1, 2**128 - 1]
    for _ in range(5000):
        args = [rng.choice(rng.choice([words, numbers, numbers, keys])) for _ in range(rng.randrange(6))]
        server("", rng.choice(commands), rng.choice(keys), *args)
    assert server("PING") == "PONG"
    replica.catch_up(server)
    assert replica.digest() == server.digest()


def test_a_window_runs_for_ever_in_the_memory_of_five_generations(start):
    server = start()
    before = int(server.info("used_memory"))
    server.ok("SEEN.RESERVE w APPROX 0.01 CAPACITY 5000000 WINDOW 4")
    generation = int(server.info("used_memory")) - before
    server.ok("CONFIG SET maxmemory", before + int(5.5 * generation))
    # Each add frees the oldest generation, in the background, and needs its room at once.
    for second in range(20):
        assert server("SEEN.ADDAT w", 1000 * second, second) == [1]
    server.ok("CONFIG SET maxmemory 0")
    server("SEEN.ADDAT w 1000000 a")
    eventually(lambda: int(server.info("used_memory")) - before < 1.5 * generation)
