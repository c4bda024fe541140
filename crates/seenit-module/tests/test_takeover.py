"""The module takes over RedisBloom's data. Everything in data/redisbloom was written by RedisBloom."""

import gzip
import json
import random
import struct

import pytest
from harness import Error, items, scan_dump
from workload import REDISBLOOM, recorded_pieces

MANIFEST = json.loads((REDISBLOOM / "manifest.json").read_text())["keys"]
FILTERS = {key: entry for key, entry in MANIFEST.items() if "dump" in entry}
LISTS = {key: entry for key, entry in MANIFEST.items() if "list" in entry}
MEMBERS = items("item:", 5000)


def start_on(start, name, *options):
    """A server whose folder held one of the recorded files when it started."""
    data, server = (REDISBLOOM / name).read_bytes(), start(*options)
    server.kill()
    is_aof = ".aof" in name
    (server.folder / ("appendonly.aof" if is_aof else "dump.rdb")).write_bytes(gzip.decompress(data) if name.endswith(".gz") else data)
    server.command += ["--appendonly", "yes"] * is_aof
    server.start()
    return server


def ones(flags):
    return [index for index, flag in enumerate(flags) if flag]


def check_filter(server, key, entry):
    family, deleted = entry["type"], 300 if "deleted" in entry else 0
    assert ones(server(f"{family}.MEXISTS", key, *MEMBERS)) == entry.get("deleted_answering_1", []) + list(range(deleted, 5000))
    assert ones(server(f"{family}.MEXISTS", key, *items("miss:", 10_000))) == entry["probes_answering_1"]
    assert {**server.pairs(f"{family}.INFO", key), "Size": 0} == {**entry["info"], "Size": 0}
    assert scan_dump(server, family, key) == recorded_pieces(key)


def check_all(server):
    for key, entry in FILTERS.items():
        check_filter(server, key, entry)
    for key, entry in LISTS.items():
        assert server("TOPK.LIST", key, "WITHCOUNT") == [part for name, count in entry["list"] for part in (name.encode(), count)]
        assert server("TOPK.COUNT", key, *MEMBERS[: len(entry["counts_of_added"])]) == entry["counts_of_added"]
        assert {label: float(value) for label, value in server.pairs("TOPK.INFO", key).items()} == entry["info"]
    assert server("GET plain-string") == b"hello"


def test_its_rdb_gives_the_recorded_answers_however_it_is_passed_on(start):
    server, replica, target = start_on(start, "redis70.rdb", "--aof-use-rdb-preamble no"), start(), start()
    check_all(server)
    replica.follow(server)
    check_all(replica)
    for key in MANIFEST:
        server("COPY", key, "copy", "REPLACE")
        target.ok("RESTORE", key, 0, server("DUMP copy"))
    check_all(target)
    server.ok("SAVE")
    server.restart()
    check_all(server)
    server.ok("CONFIG SET appendonly yes")
    server.rewrite_aof()
    server.command += ["--appendonly", "yes"]
    server.restart()
    check_all(server)


def test_filters_are_saved_as_redisbloom_saved_them(start):
    server, rdb = start_on(start, "redis70.rdb"), (REDISBLOOM / "redis70.rdb").read_bytes()
    for key in FILTERS:
        # A payload is the type's byte, the value, and ten bytes of version and checksum.
        assert server("DUMP", key)[1:-10] in rdb, key


@pytest.mark.parametrize("key", FILTERS)
def test_its_pieces_make_a_filter_that_answers_nothing_until_it_is_whole(start, key):
    server, replica, family = start(), start(), FILTERS[key]["type"]
    replica.follow(server)
    header, *pieces = recorded_pieces(key)
    server.ok(f"{family}.LOADCHUNK", key, *header)
    server("EXPIRE", key, 100_000)
    deadline = server("PEXPIRETIME", key)
    for iterator, data in pieces:
        assert isinstance(server(f"{family}.LOADCHUNK", key, iterator, data[100:]), Error)
        server.ok(f"{family}.LOADCHUNK", key, iterator - len(data) + 100, data[:100])
        server.ok("DEBUG RELOAD")
        assert "partly loaded" in server(f"{family}.EXISTS", key, "item:4999")
        server.ok(f"{family}.LOADCHUNK", key, iterator, data[100:])
    replica.catch_up(server)
    for node in (server, replica):
        check_filter(node, key, FILTERS[key])
        assert node("TYPE", key).startswith("MBbloom") and node("PEXPIRETIME", key) == deadline


@pytest.mark.parametrize("name", ["history.aof.gz", "history-rewritten.aof.gz"])
def test_replaying_its_aof_leaves_the_bytes_that_it_had(start, name):
    """The history has growth, evictions, full filters, deletes and compactions."""
    replayed, saved = start_on(start, name), start_on(start, "history.rdb.gz")
    keys = sorted(saved("KEYS [bc]-*"))
    assert len(keys) == 14 and replayed("DBSIZE") == 15
    for key in keys:
        assert replayed("DUMP", key) == saved("DUMP", key), key
    assert replayed("TOPK.COUNT top", "", "unlisted") == [300, 50]


def test_a_fixed_cuckoo_filter_in_an_aof_holds_all_that_it_took(start):
    server = start("--appendonly yes --appendfsync always")
    server.ok("CF.RESERVE ours 100 EXPANSION 0")
    server.kill()
    # RedisBloom rounds this up to 256 slots.
    commands = ["CF.RESERVE c 132 BUCKETSIZE 4 MAXITERATIONS 20 EXPANSION 0".split(), ["CF.INSERT", "c", "ITEMS", *MEMBERS[:200]]]
    with next(server.folder.glob("*/*.incr.aof")).open("ab") as aof:
        for words in commands:
            aof.write(f"*{len(words)}\r\n".encode() + "".join(f"${len(word)}\r\n{word}\r\n" for word in words).encode())
    server.start()
    assert all(server("CF.MEXISTS c", *MEMBERS[:200]))
    assert (server("TYPE ours"), server.pairs("CF.INFO ours")["Expansion rate"]) == ("seenit-cf", 0)


def payload(like, version, values):
    """A DUMP payload of the same type as `like`, with no checksum."""
    number = lambda value: b"\x81" + value.to_bytes(8, "big")
    spell = {
        int: lambda value: b"\2" + number(value),
        float: lambda value: b"\4" + struct.pack("<d", value),
        bytes: lambda value: b"\5" + number(len(value)) + value,
    }
    type_id = int.from_bytes(like[2:10], "big") >> 10 << 10 | version
    return b"\7" + number(type_id) + b"".join(spell[type(value)](value) for value in values) + b"\0" + like[-10:]


def test_older_encodings_load_and_later_ones_do_not(start):
    server = start_on(start, "history.rdb.gz")
    server.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1")
    (_, header), *tables = scan_dump(server, "BF", "b-32-bits")
    total, layers, options, _ = struct.unpack_from("<Q3I", header)
    cases = []
    for version in (1, 2, 3):
        values = [total, layers] + [options] * (version > 1)
        for (_, bits, count, rate, bits_per_key, hashes, capacity, exponent), (_, table) in zip(struct.iter_unpack("<3Q2dIQB", header[20:]), tables):
            values += [capacity, rate, hashes, bits_per_key, bits, exponent, table, count]
        cases.append(("BF", "b-32-bits", version, values))
    (_, header), *tables = scan_dump(server, "CF", "c-default")
    total, buckets, _, layers = struct.unpack_from("<4Q", header)
    cases.append(("CF", "c-default", 3, [layers, buckets, total, *(table for _, table in tables)]))

    probes = items("", 500) + items("u:", 500)
    for family, key, version, values in cases:
        server.ok("RESTORE old 0", payload(server("DUMP", key), version, values), "REPLACE")
        assert server(f"{family}.MEXISTS old", *probes) == server(f"{family}.MEXISTS", key, *probes)
        assert isinstance(server("RESTORE new 0", payload(server("DUMP", key), 5, values)), Error)


def test_what_our_first_version_saved_in_mid_takeover_still_loads(start):
    """The file has the converted lists, bf-scaled in mid-rebuild, and the first layer of cf-scaled."""
    server = start_on(start, "../takeover-v1.rdb.gz")
    for piece in recorded_pieces("cf-scaled")[2:]:
        server.ok("CF.LOADCHUNK cf-scaled", *piece)
    check_all(server)
    assert server("SEEN.REBUILD bf-scaled COMMIT 1") == 1


def test_filters_go_on_growing_and_replicas_agree(start):
    server, replica, more = start_on(start, "redis70.rdb"), start(), items("more:", 12_000)
    replica.follow(server)
    for key in ("bf-plain", "bf-scaled"):
        assert sum(server("SEEN.ADD", key, *more)) > 11_800
        assert all(server("SEEN.HAS", key, *MEMBERS, *more))
    assert server("BF.MADD bf-nonscaling", *more)[-1] == "ERR non scaling filter is full"
    server("CF.INSERT cf-plain ITEMS", *more)
    assert server("CF.DEL cf-plain item:0") == 1 and all(server("CF.MEXISTS cf-plain", *MEMBERS[1:], *more))
    server.ok("CONFIG SET seenit.max-key-size 8kb")
    verdicts = server("CF.INSERT cf-scaled ITEMS", *more)
    assert verdicts[-1] == -1 and all(server("CF.MEXISTS cf-scaled", *MEMBERS[300:]))
    server("TOPK.ADD topk", *more, *MEMBERS)
    replica.catch_up(server)
    assert replica.digest() == server.digest()


def test_an_unlisted_item_goes_on_from_its_count(start):
    server = start_on(start, "redis70.rdb")
    assert server("TOPK.ADD topk new item:10 item:10 new") == [None] * 4
    assert server("TOPK.COUNT topk item:10 item:11 new") == [911, 833, 2]
    assert server("TOPK.INCRBY topk item:11 200") == [b"item:9"]
    assert server("TOPK.ADD topk new", *["item:10"] * 125).count(b"item:11") == 1


def test_an_item_whose_name_redisbloom_cut_short_gets_it_back(start):
    server = start_on(start, "history.rdb.gz")
    assert server("TOPK.LIST top") == [b"", b"cut"]
    server("TOPK.ADD top", b"cut\0one")
    assert server("TOPK.LIST top WITHCOUNT")[:4] == [b"", 300, b"cut\0one", 201]


def test_a_rebuild_moves_a_filter_to_our_layout(start):
    server, replica = start_on(start, "redis70.rdb"), start()
    replica.follow(server)
    server("EXPIRE bf-scaled 100000")
    server.ok("SEEN.REBUILD bf-scaled ABORT", server("SEEN.REBUILD bf-scaled BEGIN"))
    assert server("TYPE bf-scaled") == "MBbloom--"
    token = server("SEEN.REBUILD bf-scaled BEGIN")
    server("SEEN.REBUILD bf-scaled ADD", token, *MEMBERS[:1000])
    server.ok("DEBUG RELOAD")
    check_filter(server, "bf-scaled", FILTERS["bf-scaled"])
    server("BF.ADD bf-scaled late")
    server("SEEN.REBUILD bf-scaled COMMIT", token)
    server.ok("DEBUG RELOAD")
    assert all(server("BF.MEXISTS bf-scaled late", *MEMBERS[:1000])) and sum(server("BF.MEXISTS bf-scaled", *MEMBERS[1000:])) < 40
    assert (server("TYPE bf-scaled"), server.pairs("SEEN.INFO bf-scaled")["rate"]) == ("seenit-bf", b"0.01")
    replica.catch_up(server)
    assert replica.digest() == server.digest() and replica("TTL bf-scaled") > 0


def test_filters_that_were_reserved_alike_merge(start):
    server = start_on(start, "redis70.rdb")
    server("COPY bf-plain other")
    server("BF.MADD bf-plain", *items("a", 300))
    server("BF.MADD other", *items("b", 300))
    assert 5500 < server("SEEN.UNION both bf-plain other") < 5700
    assert all(server("BF.MEXISTS both", *MEMBERS, *items("a", 300), *items("b", 300)))
    server("BF.MADD other", *items("c", 690))
    server.ok("BF.RESERVE ours 0.01 6000")
    for source, cause in [("other", "rate would be"), ("bf-scaled", "has grown"), ("bf-nonscaling", "differ"), ("ours", "RedisBloom")]:
        assert cause in server("SEEN.UNION both bf-plain", source)


def test_a_header_that_claims_much_takes_no_memory(server):
    for count in (0, 1):
        for buckets, layers in [(2**40, 1), (2**19, 60_000), (2**63, 2), (3, 1)]:
            server("CF.LOADCHUNK c 1", struct.pack("<4Q3H", count, buckets, 0, layers, 1, 20, 1))
            assert (server("MEMORY USAGE c") or 0) < 1000


def test_damaged_headers_and_payloads_are_refused_or_give_a_usable_value(start):
    server, rng = start_on(start, "history.rdb.gz", "--rdbcompression no --seenit.max-key-size 8mb"), random.Random(1)
    server.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1")
    rdb = gzip.decompress((REDISBLOOM / "history.rdb.gz").read_bytes())
    sources = [(family, server("DUMP", key), scan_dump(server, family, key)) for family in ("BF", "CF") for key in sorted(server(f"KEYS {family[0].lower()}-*"))]
    # Our dump of the list is converted already. This is RedisBloom's, with what follows it in the file.
    top = b"\7" + rdb[rdb.index(b"\7\3top") + 5 :][:2000] + sources[0][1][-10:]
    server.ok("RESTORE whole 0", top)
    sources += [("TOPK", top, None)] * 4

    def damage(data, end):
        data = bytearray(data)
        for _ in range(rng.choice([1, 1, 3])):
            data[rng.randrange(min(end, rng.choice([40, 10**6])))] = rng.choice([0, 1, 2, 0x40, 0x80, 0xFF, rng.randrange(256)])
        return bytes(data)

    loaded = 0
    for _ in range(1000):
        family, payload, pieces = rng.choice(sources)
        server("DEL x")
        if pieces and rng.random() < 0.5:
            for iterator, data in [(1, damage(pieces[0][1], len(pieces[0][1]))), *pieces[1:]]:
                server(f"{family}.LOADCHUNK x", iterator, data)
        else:
            # The type's id is left alone.
            server("RESTORE x 0", payload[:10] + damage(payload[10:], len(payload) - 20))
        loaded += not isinstance(server(f"{family}.INFO x"), Error)
        for command in ("BF.MADD x", "CF.INSERT x ITEMS", "CF.MEXISTS x", "TOPK.ADD x", "TOPK.COUNT x"):
            server(command, *MEMBERS[:40])
        for command in ("CF.DEL x item:0", "CF.COMPACT x", "SEEN.INFO x", "SEEN.UNION y x x", "TOPK.LIST x"):
            server(command)
        if dump := server("DUMP x"):
            server.ok("RESTORE y 0", dump, "REPLACE")
    assert 200 < loaded < 900
