"""BF.*, CF.* and TOPK.* behave as RedisBloom's do."""

import itertools
import json

import pytest
from harness import Client, Error, items, scan_dump
from workload import REDISBLOOM

TRANSCRIPT = REDISBLOOM / "transcript.jsonl"


def raw(text):
    return bytes.fromhex(text["hex"]) if isinstance(text, dict) else text.encode()


def recorded(reply):
    """A recorded reply, as `Client` would return it."""
    ((kind, value),) = reply.items()
    if kind == "array":
        return [recorded(element) for element in value]
    if kind == "map":
        return {recorded(label): recorded(element) for label, element in value}
    convert = {"error": Error, "bulk": raw, "double": float, "null": lambda _: None}
    return convert.get(kind, lambda same: same)(value)


def comparable(reply, free):
    """Adds types, and blanks the values that may differ: all if `free` is true, or those it labels."""
    if not isinstance(reply, (list, dict)):
        return type(reply), None if free is True and not isinstance(reply, str) else reply
    flat = reply if isinstance(reply, list) else [part for pair in reply.items() for part in pair]
    return type(reply), [
        # Redis 7.0 prints 0.9 as 0.90000000000000002.
        (type(value), float(value)) if label == "decay" else comparable(value, free is True or label in free or [])
        for label, value in zip([None] + flat, flat)
    ]


def test_replies_match_those_recorded_from_redisbloom(server):
    rows = [json.loads(line) for line in TRANSCRIPT.read_text().splitlines()]
    assert len(rows) > 300
    for (case, resp), lines in itertools.groupby(rows, lambda row: (row["case"], row["resp"])):
        client = Client(server.port, resp)
        client.ok("FLUSHALL")
        for row in lines:
            free = row.get("free", True) if row["compare"] == "shape" else []
            reply = client("", *map(raw, row["cmd"]))
            assert comparable(reply, free) == comparable(recorded(row["reply"]), free), (case, row["cmd"])
        client.close()


@pytest.mark.parametrize(
    "reserve, add, count, rate",
    [
        ("BF.RESERVE f 0.001 8 NONSCALING", "BF.MADD f", 8, 0.001),
        ("BF.RESERVE f 0.01 10", "BF.MADD f", 20_000, 0.01),
        ("CF.RESERVE f 1024", "CF.INSERT f ITEMS", 20_000, 0.01),
    ],
)
def test_the_rate_holds_when_tiny_and_after_growth(server, reserve, add, count, rate):
    members, others, exists = items("user:", count), items("other:", 50_000), f"{reserve[:2]}.MEXISTS f"
    server.ok(reserve)
    server(add, *members)
    assert all(server(exists, *members))
    assert sum(server(exists, *others)) <= rate * len(others)


def test_capacity_may_pass_2_to_the_30(server):
    server.ok("CONFIG SET seenit.max-key-size 0")
    server.ok("BF.RESERVE f 0.25", 2**30 + 1, "NONSCALING")
    assert server("BF.MADD f a a") == [1, 0]
    assert server("BF.INFO f CAPACITY") == [2**30 + 1]


def test_a_full_cuckoo_filter_marks_each_item_and_loses_none(server):
    server.ok("CF.RESERVE f 100 EXPANSION 0")
    members = items("a", 400)
    verdicts = server("CF.INSERT f ITEMS", *members)
    assert verdicts[:100] == [1] * 100 and verdicts[-1] == -1
    assert all(server("CF.MEXISTS f", *(item for item, verdict in zip(members, verdicts) if verdict == 1)))
    assert server("CF.ADD f", members[-1]) == "Filter is full"
    assert server("CF.INSERTNX f ITEMS", members[-1], members[0]) == [-1, 0]
    assert Client(server.port, 3)("CF.INSERT f ITEMS", members[-1])[0] is False


def test_settings_change_the_defaults(start):
    server = start(module_args=["ERROR_RATE", "0.5", "INITIAL_SIZE", "7", "cf-max-expansions", "2"])
    assert server("CONFIG GET", server.setting("bf-error-rate"))[1] == b"0.25"
    server.ok("CONFIG SET", server.setting("bf-expansion-factor"), 0, server.setting("cf-initial-size"), 16)
    server("BF.ADD b a")
    assert (server("BF.INFO b CAPACITY"), server("BF.INFO b EXPANSION")) == ([7], [None])
    assert server("BF.RESERVE c 0.1 10 EXPANSION 2") == "Nonscaling filters cannot expand"
    server("CF.INSERT c ITEMS", *items("a", 100))
    assert server("CF.ADD c b") == "Maximum expansions reached"
    for name, value in [("bf-error-rate", 1), ("bf-initial-size", 0), ("cf-bucket-size", 9), ("cf-initial-size", 3)]:
        assert isinstance(server("CONFIG SET", server.setting(name), value), Error)


def test_a_bad_load_argument_stops_the_server_and_is_named(start):
    with pytest.raises(RuntimeError, match="load argument 'INITIAL_SIZE': give a whole number from 1"):
        start(module_args=["INITIAL_SIZE", "0"])


def test_only_seen_is_served_where_bf_is_taken(start):
    server = start("--rename-command ECHO BF.ADD")
    assert "another module has BF.*" in server.log()
    assert server("BF.ADD theirs") == b"theirs"
    assert server("CF.ADD c a").startswith("ERR unknown command")
    server.ok("SEEN.RESERVE s APPROX 0.01")
    assert server("SEEN.ADD s a a") == [1, 0]


@pytest.mark.parametrize("family, reserve", [("BF", "0.01 20000000"), ("CF", "20000000"), ("BF", "0.01 10")])
def test_chunks_restore_a_filter_that_answers_nothing_until_it_is_whole(server, family, reserve):
    members = items("a", 2000)
    server.ok(f"{family}.RESERVE f {reserve}")
    server(f"{family}.INSERT f ITEMS", *members)
    pieces = scan_dump(server, family, "f")
    assert all(iterator < 2**53 and len(data) <= 17 << 20 for iterator, data in pieces)
    for index, piece in enumerate(pieces):
        if index:
            assert "partly loaded" in server(f"{family}.EXISTS copy a0")
            assert "partly loaded" in server(f"{family}.ADD copy a0")
            damaged = piece[1][:-9] + bytes([piece[1][-9] ^ 1]) + piece[1][-8:]
            assert isinstance(server(f"{family}.LOADCHUNK copy", piece[0], damaged), Error)
        server.ok(f"{family}.LOADCHUNK copy", *piece)
    assert all(server(f"{family}.MEXISTS copy", *members))
    assert server(f"{family}.INFO copy") == server(f"{family}.INFO f")


def test_a_dump_of_several_steps_fails_if_the_filter_changes(server):
    server.ok("BF.RESERVE f 0.01 20000000")
    iterator, _ = server("BF.SCANDUMP f 1")
    server("BF.ADD f a")
    assert "changed during the dump" in server("BF.SCANDUMP f", iterator)


def test_a_misspelt_option_is_refused(server):
    assert server("BF.RESERVE f 0.01 100 NONSCALE") == "Unknown argument received"
    assert server("CF.RESERVE f 100 EXPAND 0") == "Unknown argument received"
