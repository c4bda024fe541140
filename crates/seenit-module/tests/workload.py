"""One key of every kind, in every state that a key can be in."""

import json
from pathlib import Path

from harness import Error, items, scan_dump

REDISBLOOM = Path(__file__).parent / "data" / "redisbloom"
ITEMS = items("user:", 300) + items("", 300, start=10**12) + ["", "\r\n"]
# A century, so that no test sees these windows forget.
LONG = 3e9
SEEN_KEYS = ["set", "bloom", "fixed", "window", "rough-window", "union", "set-rebuilding", "bloom-rebuilding"]


def recorded_pieces(key):
    """What RedisBloom's SCANDUMP gave."""
    lines = (REDISBLOOM / f"{key}.jsonl").read_text().splitlines()
    return [(piece["iter"], bytes.fromhex(piece["hex"])) for piece in map(json.loads, lines)]


def fill(server):
    """Returns what `finish` needs."""
    server.ok("SEEN.RESERVE fixed APPROX 1e-6 CAPACITY 2000")
    server.ok("SEEN.RESERVE window WINDOW", LONG)
    server.ok("SEEN.RESERVE rough-window APPROX 0.001 WINDOW", LONG)
    server.ok("TOPK.RESERVE top 5")
    server("BF.MADD bloom", *ITEMS)
    server("BF.INSERT bloom-rebuilding ERROR 1e-6 ITEMS", *ITEMS, "stale")
    server("CF.INSERT cuckoo CAPACITY 64 ITEMS", *ITEMS, *["repeat"] * 20)
    server("CF.DEL cuckoo repeat")
    server("TOPK.ADD top", *ITEMS, *ITEMS[:3] * 50)
    server("TOPK.INCRBY top heavy 1000 light x")
    for key in ("set", "fixed", "window", "rough-window", "set-rebuilding"):
        server("SEEN.ADD", key, *ITEMS, "stale")
    server("SEEN.REM set stale")
    server("SEEN.REM window stale")
    server("SEEN.UNION union set missing")
    server("SEEN.INTER empty set missing")
    server("EXPIRE set 1000000000")

    for key, source in [("imported-bloom", "bf-scaled"), ("imported-rebuilding", "bf-plain"), ("imported-cuckoo", "cf-scaled")]:
        for piece in recorded_pieces(source):
            server.ok(f"{source[:2]}.LOADCHUNK", key, *piece)

    tokens = {key: server("SEEN.REBUILD", key, "BEGIN") for key in ("set-rebuilding", "bloom-rebuilding", "imported-rebuilding")}
    for key, token in tokens.items():
        server("SEEN.REBUILD", key, "ADD", token, *ITEMS[:100])
        server("SEEN.ADD", key, *ITEMS[100:200])
    server("SEEN.REM set-rebuilding removed")

    header, (iterator, data) = scan_dump(server, "BF", "bloom")
    head = 36 + int.from_bytes(data[24:32], "little")
    server.ok("BF.LOADCHUNK half-loaded", *header)
    server.ok("BF.LOADCHUNK half-loaded", iterator, data[:head])
    return tokens, (iterator, data[head:])


def finish(server, unfinished):
    """Ends the rebuilds and the load, then checks every key's answers."""
    tokens, last_piece = unfinished
    assert isinstance(server("BF.EXISTS half-loaded", ITEMS[0]), Error)
    server.ok("BF.LOADCHUNK half-loaded", *last_piece)
    for key, token in tokens.items():
        server("SEEN.REBUILD", key, "ADD", token, *ITEMS[200:], "removed")
        assert server("SEEN.REBUILD", key, "COMMIT", token) >= len(ITEMS)
        assert server("SEEN.HAS", key, "stale") == [0]
    assert server("SEEN.HAS set-rebuilding removed") == [0]

    for key in SEEN_KEYS + ["half-loaded"]:
        assert server("SEEN.HAS", key, *ITEMS) == [1] * len(ITEMS), key
    assert server("SEEN.CARD set") == server("SEEN.CARD window") == len(ITEMS)
    assert server("CF.MEXISTS cuckoo", *ITEMS) == [1] * len(ITEMS)
    assert server("CF.COUNT cuckoo repeat") == 19
    assert server("TOPK.LIST top")[0] == b"heavy"
    assert server("SEEN.CARD empty") == 0
