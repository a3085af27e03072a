"""What every store promises about tables."""

from extauthz.people.store import ABSENT, STANDING_CHANGED, Table, Write, Written
from tests.clients.store.support import create, eventually, following, refused
from tests.clients.store.test_contract import BINARY

NOTHING, DONE, FULL = Written
SMALL, EVICTING, DECIDING = Table("a", 3), Table("b", 3, evicts=True), Table("c", 3, decides=True)


async def keys_of(store, table, after="", limit=10, **options):
    return [key for key, _ in await store.page_rows("acme", table, after, limit, **options)]


async def test_rows_come_back_in_order_and_only_in_their_realm(store):
    await store.write_rows("acme", SMALL, [Write(key, BINARY) for key in ("ž", "a b", "m")])
    assert await store.read_rows("acme", SMALL, ["x", "m", "ž"]) == {"m": BINARY, "ž": BINARY}
    assert await keys_of(store, SMALL, limit=2) == ["a b", "m"]
    assert await keys_of(store, SMALL, "m") == await keys_of(store, SMALL, limit=1, descending=True) == ["ž"]
    assert await keys_of(store, SMALL, "ž", descending=True) == ["m", "a b"]
    assert await store.page_rows("other", SMALL, "", 5) == await keys_of(store, EVICTING) == []


async def test_a_tag_places_its_row_for_as_long_as_the_row_has_it(store):
    await store.write_rows("acme", SMALL, [Write("a", b"#y#1"), Write("b", b"#x#2"), Write("c", b"3")])
    assert await keys_of(store, SMALL) == ["b", "a", "c"]
    assert await store.page_rows("acme", SMALL, "#y#", 1) == [("a", b"#y#1")]
    assert await keys_of(store, SMALL, "#x#b") == ["a", "c"]
    await store.write_rows("acme", SMALL, [Write("a", b"#w#1"), Write("b", None), Write("c", b"#v#3")])
    await store.write_rows("acme", SMALL, [Write("b", b"#z#2")])
    assert await keys_of(store, SMALL) == ["c", "a", "b"]


async def test_tagged_rows_that_end_leave_nothing_in_the_order(store):
    """There are more of them than one write clears away."""
    table, keys = Table("d", 1000), [f"{number:03}" for number in range(250)]
    await store.write_rows("acme", table, [Write("kept", b"v"), *(Write(k, b"#old#", 0.2) for k in keys)])

    async def have_ended():
        return await keys_of(store, table) == ["kept"]

    await eventually(have_ended)
    await store.write_rows("acme", table, [Write(key, b"#new#") for key in keys])
    assert await keys_of(store, table, limit=1000) == [*keys, "kept"]


async def test_a_write_counts_only_if_the_row_is_as_expected(store):
    def swap(value, expected):
        return Write("k", value, 60, expected, ("2030-01 *", "2030-01 lab"))

    writes = [swap(b"1", ABSENT), swap(b"2", ABSENT), swap(b"3", b"2"), swap(b"4", b"1")]
    assert await store.write_rows("acme", SMALL, writes) == [DONE, NOTHING, NOTHING, DONE]
    assert await store.counters("acme") == {"2030-01 *": 2, "2030-01 lab": 2}
    assert await store.write_rows("acme", SMALL, [Write("k", None)] * 2) == [DONE, NOTHING]


async def test_a_full_table_refuses_or_evicts(store):
    writes = [Write(key, b"v", ttl) for key, ttl in (("a", 90), ("b", 60), ("c", 70), ("d", 80), ("a", 90))]
    assert await store.write_rows("acme", SMALL, writes) == [DONE, DONE, DONE, FULL, DONE]
    await store.write_rows("acme", EVICTING, writes)
    assert await keys_of(store, EVICTING) == ["a", "c", "d"]


async def test_a_row_ends_and_leaves_no_gap_in_a_page(store):
    await store.write_rows(
        "acme", SMALL, [Write("a", b"v", 0.2), Write("a", b"w", None), Write("b", b"v"), Write("c", b"v")]
    )

    async def has_ended():
        return await keys_of(store, SMALL, limit=2) == ["b", "c"]

    await eventually(has_ended)
    assert await store.write_rows("acme", SMALL, [Write("d", b"v")]) == [DONE]


async def test_a_table_that_decides_is_versioned_and_announced(store):
    async with following(store) as listener:
        versions = []
        for table in (SMALL, DECIDING, DECIDING):
            await store.write_rows("acme", table, [Write("k", b"v")])
            versions.append(await store.standing_version("acme"))
        assert (versions[0], len(set(versions))) == (None, 3)
        await eventually(lambda: ("acme", STANDING_CHANGED) in listener.ended)


async def test_user_ids_are_searched_and_paged(store):
    for name in ("bo", "al", "a.*", "cal", "gone"):
        await store.claim_user("acme", name, name.upper(), 10)
    await store.release_users("acme", ["gone"])
    assert await store.page_users("acme", "", "al", 1) == ([("bo", "BO")], 4)
    assert await store.page_users("acme", "al", "", 5) == ([("al", "AL"), ("cal", "CAL")], 4)
    assert await store.page_users("acme", ".*", "", 5) == ([("a.*", "A.*")], 4)


async def test_a_purge_takes_one_realm_whole(store):
    for realm in ("acme", "acme/2"):
        await create(store, "s", realm=realm)
        await store.claim_user(realm, "ann", "1", 5)
        await store.write_rows(realm, DECIDING, [Write("k", b"v")])
    assert await store.purge("acme")
    assert not await store.purge("acme")
    for realm, count in (("acme", 0), ("acme/2", 1)):
        left = (
            await store.find_sessions(realm),
            await store.users(realm),
            await store.page_rows(realm, DECIDING, "", 5),
        )
        assert list(map(len, left)) == [count] * 3


async def test_user_ids_that_the_release_claims_or_frees_are_found(redis, connect):
    store, users = connect(redis.address), "extauthz:1:{acme}:users"
    names = [f"user{number:04}" for number in range(5000)]
    redis.command("HSET", users, *(word for name in names for word in (name, "{}")))
    assert await store.page_users("acme", "4999", "", 5) == ([("user4999", "{}")], 5000)
    redis.command("HDEL", users, "user0000")
    assert await store.page_users("acme", "", "", 1) == ([("user0001", "{}")], 4999)


async def test_user_ids_are_kept_in_order_only_for_a_while_after_a_listing(own_redis, connect):
    store, index = connect(own_redis.address), "extauthz:1:{acme}:names"
    await store.claim_user("acme", "bo", "1", 5)
    assert not own_redis.client.exists(index)
    own_redis.command("CONFIG", "SET", "maxmemory", "1")
    assert await store.page_users("acme", "", "", 5) == ([("bo", "1")], 1)
    own_redis.command("CONFIG", "SET", "maxmemory", "0")
    await store.claim_user("acme", "al", "2", 5)
    assert own_redis.client.zrange(index, 0, -1) == [b"al", b"bo"]
    assert 0 < own_redis.client.ttl(index) <= 3600


async def test_a_redis_that_refuses_writes_lists_user_ids_while_their_index_lasts(own_redis, connect):
    store = connect(own_redis.address)
    await store.claim_user("acme", "bo", "1", 5)
    listing = await store.page_users("acme", "", "", 5)
    own_redis.command("CONFIG", "SET", "min-replicas-to-write", "1")
    assert await store.page_users("acme", "", "", 5) == listing == ([("bo", "1")], 1)
    own_redis.command("CONFIG", "SET", "min-replicas-to-write", "0")
    own_redis.command("EXPIRE", "extauthz:1:{acme}:names", 30)
    own_redis.command("CONFIG", "SET", "min-replicas-to-write", "1")
    assert "NOREPLICAS" in await refused(store.page_users("acme", "", "", 5))


async def test_a_full_redis_still_takes_a_block(own_redis, connect):
    store = connect(own_redis.address)
    own_redis.command("CONFIG", "SET", "maxmemory", "1")
    assert await store.write_rows("acme", DECIDING, [Write("k", b"v")]) == [DONE]
    assert await keys_of(store, DECIDING) == ["k"]
