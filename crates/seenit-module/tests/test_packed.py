"""Items packed into one argument."""


def pack(*items):
    """Integers, and texts of under 127 bytes."""
    return b"".join(b"\0" + item.to_bytes(8, "little") if isinstance(item, int) else bytes([len(item) + 1]) + item for item in items)


def test_packed_items_are_the_same_items_on_every_kind_and_on_a_replica(start):
    primary, replica = start(), start()
    replica.follow(primary)
    for key, options in {"set": "", "window": "WINDOW 900", "filter": "APPROX 1e-9", "both": "APPROX 1e-9 WINDOW 900"}.items():
        primary.ok(f"SEEN.RESERVE {key} {options}")
        assert primary("SEEN.ADDPACKED", key, pack(7, b"7", b"", b"a", 2**64 - 1)) == b"\1\0\1\1\1"
        assert primary("SEEN.HAS", key, 7, "", "a", 2**64 - 1, 8) == [1, 1, 1, 1, 0]
        assert primary("SEEN.HASPACKED", key, pack(b"a", 8)) == b"\1\0"
    assert primary("SEEN.REMPACKED set", pack(b"", 7, 7, 2**64 - 1)) == b"\1\1\0\1"
    assert primary("SEEN.SCAN set 0 COUNT 1000 PACKED") == [b"0", pack(b"a")]

    token = primary("SEEN.REBUILD set BEGIN")
    assert primary("SEEN.REBUILD set ADDPACKED", token, pack(5, b"5", b"e")) == 2
    assert (primary("SEEN.REBUILD set COMMIT", token), primary("SEEN.HAS set 5 e a")) == (2, [1, 1, 0])

    primary.ok("SEEN.RESERVE small APPROX 1e-9 CAPACITY 2")
    added, error = primary("SEEN.ADDPACKED small", pack(1, 1, b"b", 3, 1))
    assert added == b"\1\0\1" and "full" in error
    replica.catch_up(primary)
    assert replica.digest() == primary.digest()


def test_a_missing_key_or_cut_off_items_change_nothing(server):
    server("SEEN.ADD set a")
    for command in ("SEEN.ADDPACKED", "SEEN.HASPACKED", "SEEN.REMPACKED"):
        assert server(command, "gone", pack(1)) == "ERR not found"
        assert "cut off" in server(command, "set", pack(b"a", b"b", 1)[:-1])
    assert (server("DBSIZE"), server("SEEN.HAS set a b")) == (1, [1, 0])


def test_the_name_of_a_set_in_parts_never_answers_absent(server):
    server("HSET parted seenit version=1")
    server("HSET other field value")
    assert (server("BF.EXISTS parted a")[:9], server("BF.EXISTS other a")) == ("WRONGTYPE", 0)
