"""What every store promises: memory, one Redis, Valkey and a Redis Cluster."""

import asyncio
import time

import pytest

from extauthz.common.limits import COOKIES_PER_SESSION
from extauthz.sessions.store import Activity, Holdings, StoredSession, Swap
from tests.clients.store.support import create, eventually, following, use_everything

BINARY = bytes(range(256)) * 2


async def gone(read):
    async def is_none():
        return await read() is None

    await eventually(is_none)


async def test_every_operation(store):
    await use_everything(store)


@pytest.mark.parametrize("sealed", [BINARY, b"", b"\n"], ids=["binary", "empty", "newline"])
async def test_a_session_comes_back_as_stored(store, sealed):
    now = 1_800_000_000.123456
    assert await create(store, "s", sealed=sealed, now=now) == []
    assert await store.add_cookie("acme", "s", "one", 60)
    assert await store.add_cookie("acme", "s", "two", 60)
    expected = StoredSession("s", sealed, 1, now)
    assert await store.session_by_id("acme", "s") == expected
    assert await store.session_by_cookie("acme", "one") == expected
    assert await store.session_by_cookie("acme", "two") == expected
    assert await store.session_by_cookie("acme", "three") is None


async def test_realms_share_nothing(store):
    await create(store, "s")
    await store.add_cookie("acme", "s", "c", 60)
    await store.claim_user("acme", "ann", "1", 5)
    await store.put("acme", "kind", "k", b"v", ttl=60, cap=5)
    await store.lock("acme", "l", "me", 60)
    assert await store.session_by_cookie("other", "c") is None
    assert await store.find_sessions("other", "user") == await store.find_sessions("other") == []
    assert await store.end_sessions("other", ["s"]) == 0
    assert await store.users("other") == {}
    assert await store.take("other", "kind", "k") is None
    assert await store.lock("other", "l", "you", 60)
    assert await store.session_by_cookie("acme", "c")


async def test_nothing_brings_an_ended_session_back(store):
    await create(store, "s")
    await store.add_cookie("acme", "s", "c", 60)
    assert await store.end_sessions("acme", ["s", "s", "unknown"]) == 1
    assert not await store.replace_session("acme", "s", b"next", 1)
    assert not await store.add_cookie("acme", "s", "d", 60)
    await store.record_activity([Activity("acme", "s", 2000, 60)])
    assert await store.session_by_id("acme", "s") is None
    assert await store.find_sessions("acme") == await store.find_sessions("acme", "user") == []
    assert await store.end_sessions("acme", ["s"]) == await store.end_sessions("acme", []) == 0
    await create(store, "s")
    assert await store.session_by_cookie("acme", "c") is None


async def test_one_of_many_replacements_wins(store):
    await create(store, "s")
    await store.add_cookie("acme", "s", "c", 60)
    won = await asyncio.gather(*(store.replace_session("acme", "s", b"%d" % n, 1) for n in range(20)))
    assert won.count(True) == 1
    assert await store.session_by_cookie("acme", "c") == StoredSession(
        "s", b"%d" % won.index(True), 2, 1000.25
    )


async def test_a_revision_can_look_like_a_newline(store):
    await create(store, "s")
    for revision in range(1, 12):
        assert await store.replace_session("acme", "s", BINARY, revision)
        assert await store.add_cookie("acme", "s", "c", 60)
        assert (await store.session_by_cookie("acme", "c")).sealed == BINARY


async def test_the_limit_ends_the_oldest_under_the_first_label(store):
    async with following(store) as one, following(store) as two:
        for name in "zyx":
            assert await create(store, name, labels=["ann", "shared"], limit=3) == []
        await create(store, "bob", labels=["bob", "shared"], limit=1)
        await store.end_sessions("acme", ["y"])
        assert await create(store, "w", labels=["ann", "shared"], limit=3) == []
        assert await create(store, "v", labels=["ann", "shared"], limit=2) == ["z", "x"]
        await eventually(lambda: one.ended == two.ended == [("acme", name) for name in "yzx"])
    assert await store.find_sessions("acme", "ann") == ["w", "v"]
    assert (
        await store.find_sessions("acme", "shared") == await store.find_sessions("acme") == ["bob", "w", "v"]
    )


async def test_long_lists(store):
    ids = [f"s{n}" for n in range(1000, 0, -1)]
    for session_id in ids:
        await create(store, session_id)
    await store.record_activity([Activity("acme", session_id, 2000, 60) for session_id in ids])
    assert (await store.session_by_id("acme", ids[-1])).last_seen == 2000
    async with following(store) as listener:
        assert await store.end_sessions("acme", ids[:600]) == 600
        await eventually(lambda: listener.ended == [("acme", session_id) for session_id in ids[:600]])
    assert await store.find_sessions("acme", "user") == await store.find_sessions("acme") == ids[600:]
    await asyncio.gather(*(store.claim_user("acme", key, key, 5000) for key in ids))
    assert await store.users("acme") == {key: key for key in ids}
    assert await store.release_users("acme", ids) == len(ids)


async def test_everything_with_a_lifetime_expires(store):
    await create(store, "idle", ttl=0.05)
    await create(store, "old", ttl=600, max_ttl=0.2)
    await store.record_activity([Activity("acme", "old", 2000, 600)])
    await create(store, "live")
    await store.add_cookie("acme", "live", "c", 0.05)
    await store.put("acme", "kind", "k", b"v", ttl=0.05, cap=5)
    await store.lock("acme", "l", "me", 0.05)
    await gone(lambda: store.session_by_id("acme", "idle"))
    await gone(lambda: store.session_by_id("acme", "old"))
    await gone(lambda: store.session_by_cookie("acme", "c"))
    await gone(lambda: store.get("acme", "kind", "k"))
    await eventually(lambda: store.lock("acme", "l", "you", 60))
    assert await store.find_sessions("acme", "user") == ["live"]
    assert await store.put("acme", "kind", "k", b"v", ttl=60, cap=5)


async def test_activity_moves_forward_only(store):
    await create(store, "s", ttl=1.5)
    await store.record_activity([Activity("acme", "s", 3000.5, 600), Activity("acme", "s", 2000, 0.001)])
    await create(store, "untouched", ttl=1.5)
    await gone(lambda: store.session_by_id("acme", "untouched"))
    assert await store.session_by_id("acme", "s") == StoredSession("s", b"sealed", 1, 3000.5)


async def test_a_session_keeps_its_newest_cookies(store):
    await create(store, "s")
    for n in range(COOKIES_PER_SESSION + 1):
        await store.add_cookie("acme", "s", f"c{n}", 60)
    assert await store.session_by_cookie("acme", "c0") is None
    assert await store.session_by_cookie("acme", "c1")


async def test_only_its_holder_frees_a_lock(store):
    assert await store.lock("acme", "l", "me", 60)
    await store.unlock("acme", "l", "you")
    assert not await store.lock("acme", "l", "you", 60)
    await store.unlock("acme", "l", "me")
    assert await store.lock("acme", "l", "you", 60)


@pytest.mark.parametrize("key", ["ann", "", "å {x} \n\0 😀", "\ud800"], ids=ascii)
async def test_the_first_claim_holds_a_user_id(store, key):
    assert await store.claim_user("acme", key, f"first {key}", 1) == f"first {key}"
    assert await store.claim_user("acme", key, "second", 1) == f"first {key}"
    assert await store.claim_user("acme", "another", "third", 1) is None
    assert await store.users("acme") == {key: f"first {key}"}
    assert await store.release_users("acme", [key, "another"]) == 1
    assert await store.user("acme", key) is None


async def test_a_user_id_and_its_subject_records_are_written_together_or_not_at_all(store):
    first, stale = [Swap("a", None, "a1")], [Swap("b", None, "b1"), Swap("a", None, "a2")]
    assert await store.claim_user("acme", "ann", "1", 5, first) == "1"
    assert await store.claim_user("acme", "ann", "2", 5, stale[:1]) == "1"
    assert await store.claim_user("acme", "bea", "2", 1, stale[:1]) is None
    assert await store.claim_user("acme", "bea", "2", 5, stale) is None
    assert not await store.swap_subjects("acme", stale)
    assert await store.holdings("acme", ["bea", "ann"], ["b", "a"]) == Holdings(
        {"ann": "1"}, {"a": "a1"}, 1, 0
    )
    await store.claim_user("acme", "bea", "2", 5)
    assert await store.holdings("acme", [], []) == Holdings({}, {}, 2, 1)
    assert await store.holdings("other", ["ann"], ["a"]) == Holdings({}, {}, 0, 0)


async def test_one_of_many_takes_a_value(store):
    assert await store.put("acme", "kind", "k", b"first", ttl=60, cap=5)
    assert not await store.put("acme", "kind", "k", b"", ttl=60, cap=5)
    taken = await asyncio.gather(*(store.take("acme", "kind", "k") for _ in range(20)))
    assert [value for value in taken if value is not None] == [b""]


async def test_the_cap_drops_the_values_nearest_to_expiry(store):
    await store.put("acme", "other", "k", b"v", ttl=60, cap=2)
    await store.put("acme", "kind", "taken", b"v", ttl=9000, cap=2)
    await store.take("acme", "kind", "taken")
    for key, ttl in [("long", 900), ("short", 300), ("middle", 600)]:
        await store.put("acme", "kind", key, b"v", ttl=ttl, cap=2)
    assert [await store.get("acme", "kind", key) for key in ("long", "short", "middle")] == [b"v", None, b"v"]
    assert await store.get("acme", "other", "k") == b"v"


async def test_a_confirmation_comes_after_the_endings_that_it_covers(store):
    async with following(store) as listener:
        await create(store, "s")
        await store.end_sessions("acme", ["s"])
        now = time.monotonic()
        await eventually(lambda: listener.confirmed >= now)
        assert listener.ended == [("acme", "s")]
    assert listener.confirmed is None


async def test_an_expired_lock_lingers_for_its_holder_until_it_is_taken_over(store):
    assert await store.lock("acme", "l", "me", 60, linger=60)
    assert not await store.lock("acme", "l", "you", 60, take_over=True)
    assert await store.lock("acme", "l", "me", 0.001, linger=60)
    await asyncio.sleep(0.01)
    assert not await store.lock("acme", "l", "you", 60)
    assert await store.lock("acme", "l", "you", 60, linger=60, take_over=True)
    assert not await store.lock("acme", "l", "me", 60)
    await store.unlock("acme", "l", "you")
    assert await store.lock("acme", "l", "me", 60)
    assert await store.replicated("acme")
