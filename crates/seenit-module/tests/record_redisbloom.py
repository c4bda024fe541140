"""Records data/redisbloom/history.*: what the real RedisBloom writes after one seeded history.

    python3 record_redisbloom.py /path/to/redis-server /path/to/redisbloom.so

Use Redis 7.0, whose RDB every later server reads.
"""

import gzip
import random
import sys
import tempfile
from pathlib import Path

import harness
from harness import Server, items, scan_dump


def live_through(server, rng):
    for reserve in [
        "BF.RESERVE b-doubles 0.001 20",
        "BF.RESERVE b-even 0.03 90 EXPANSION 1",
        "BF.RESERVE b-fixed 0.2 200 NONSCALING",
        "BF.RESERVE b-odd-words 0.01 50 UNKNOWN",
        "BF.INSERT b-cut-words CAP 70 ERR 0.002 EXP 3 I a",
        "BF.RESERVE b-32-bits 0.01 30",
        "CF.RESERVE c-one-slot 64 BUCKETSIZE 1 EXPANSION 3",
        "CF.RESERVE c-even 128 MAXITERATIONS 3 UNKNOWN 1",
        "CF.RESERVE c-fixed 300 BUCKETSIZE 3 EXPANSION 0",
        "CF.RESERVE c-wide 100 EXPANSION 2 BUCKETSIZE 11",
        "CF.INSERT c-cut-words CAP 200 I a",
        "TOPK.RESERVE top 3 50 4 0.9",
    ]:
        assert not isinstance(server(reserve), harness.Error), reserve
    # Only old data has 32-bit hashes.
    header = bytearray(server("BF.SCANDUMP b-32-bits 0")[1])
    header[12] &= ~4
    server("DEL b-32-bits")
    server.ok("BF.LOADCHUNK b-32-bits 1", bytes(header))

    for key in sorted(server("KEYS [bc]-*")) + [b"b-default", b"c-default"]:
        members = [rng.choice(["", "u:", "x" * rng.randrange(20)]) + str(rng.randrange(500)) for _ in range(700)]
        if key.startswith(b"b"):
            server("BF.ADD", key, members[0])
            server("BF.MADD", key, *members)
            continue
        server("CF.INSERT", key, "ITEMS", *members[:500])
        server("CF.INSERTNX", key, "ITEMS", *members[400:])
        for step, member in enumerate(members[:330]):
            server("CF.DEL", key, member)
            if step == 300:
                server("CF.COMPACT", key)
        server("CF.INSERT", key, "ITEMS", *items("late", 40))
    for piece in scan_dump(server, "BF", "b-doubles"):
        server.ok("BF.LOADCHUNK b-copy", *piece)
    server("TOPK.INCRBY top", "", 300, b"cut\0one", 200, b"cut\0two", 100, "unlisted", 50)


def main(program, module):
    harness.MODULE, data = module, Path(__file__).parent / "data" / "redisbloom"
    with tempfile.TemporaryDirectory() as folder:
        server = Server(program, folder, "--appendonly yes --appendfsync always --aof-use-rdb-preamble no")

        def keep(pattern, name):
            (data / name).write_bytes(gzip.compress(next(Path(folder).glob(pattern)).read_bytes(), mtime=0))

        try:
            live_through(server, random.Random(1))
            keep("*/*.incr.aof", "history.aof.gz")
            server.rewrite_aof()
            keep("*/*.base.aof", "history-rewritten.aof.gz")
            server.ok("SAVE")
            keep("dump.rdb", "history.rdb.gz")
        finally:
            server.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
