import asyncio
import contextlib
import logging

from extauthz.sessions.store import Activity, Written
from tests.clients.store.support import create, eventually, following, refused
from tests.support.real.redis import HOST, Redis


def every_call(store):
    return [
        create(store, "t"),
        store.add_cookie("acme", "s", "c", 60),
        store.session_by_cookie("acme", "c"),
        store.session_by_id("acme", "s"),
        store.find_sessions("acme"),
        store.replace_session("acme", "s", b"next", 1),
        store.record_activity([Activity("acme", "s", 2000, 60)]),
        store.end_sessions("acme", []),
        store.lock("acme", "l", "me", 60),
        store.unlock("acme", "l", "me"),
        store.claim_user("acme", "ann", "1", 5),
        store.user("acme", "ann"),
        store.users("acme"),
        store.release_users("acme", ["bob"]),
        store.put("acme", "kind", "k", b"v", ttl=60, cap=5),
        store.get("acme", "kind", "k"),
        store.take("acme", "kind", "k"),
        store.diagnose(),
    ]


@contextlib.asynccontextmanager
async def relay(server, deliver):
    """An address in front of `server`. `deliver(reply)` gives the bytes to pass on, or None to hang up."""

    async def pump(reader, writer, change):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while (data := await reader.read(65536)) and (data := change(data)) is not None:
                writer.write(data)

    async def serve(reader, writer):
        with contextlib.suppress(asyncio.CancelledError):
            replies, commands = await asyncio.open_connection(*server.address)
            await asyncio.gather(pump(reader, commands, bytes), pump(replies, writer, deliver))

    with contextlib.closing(await asyncio.start_server(serve, HOST, 0)) as listening:
        yield listening.sockets[0].getsockname()


async def test_a_restart_fails_no_call(own_redis, connect):
    store = connect(own_redis.address)
    await create(store, "s")
    await asyncio.gather(*every_call(store))
    own_redis.restart()  # blocks the loop, so the store has not seen its connections close
    await asyncio.gather(*every_call(store))
    assert (await store.session_by_cookie("acme", "c")).sealed == b"next"


async def test_a_dead_redis_refuses_and_the_feed_recovers(own_redis, connect, caplog):
    caplog.set_level(logging.INFO, "extauthz")
    store = connect(own_redis.address)
    await create(store, "s")
    async with following(store) as listener:
        resets = listener.resets
        own_redis.kill()
        await asyncio.gather(*map(refused, every_call(store)))
        await eventually(lambda: listener.resets == resets + 1)
        await asyncio.sleep(0.6)  # several attempts to reconnect
        own_redis.start()
        await listener.caught_up()
        assert listener.resets == resets + 2
        assert await store.end_sessions("acme", ["s"]) == 1
        await eventually(lambda: listener.ended)
    assert caplog.messages == ["store_feed_lost", "store_feed_restored"]


async def test_a_frozen_redis_times_out(own_redis, connect):
    store = connect(own_redis.address, timeout=1)
    await eventually(lambda: store.claim_user("acme", "ann", "1", 5))
    async with following(store) as listener:
        with own_redis.frozen():
            causes = await asyncio.gather(*map(refused, every_call(store)))
            assert all("no reply in 1 s" in cause for cause in causes)
            await eventually(lambda: listener.confirmed is None)
        await listener.caught_up()
    assert await eventually(lambda: store.user("acme", "ann")) == "1"


async def test_a_silent_subscription_is_replaced(redis, connect):
    silent = False
    async with (
        relay(redis, lambda reply: b"" if silent and b"message" in reply else reply) as address,
        following(connect(address)) as listener,
    ):
        silent = True
        await eventually(lambda: listener.confirmed is None)
        silent = False
        await listener.caught_up()


async def test_a_lost_reply_repeats_a_read_but_not_a_take(redis, connect):
    losses = []
    async with relay(redis, lambda reply: losses.pop() if losses and b"value" in reply else reply) as address:
        store = connect(address)
        await store.put("acme", "kind", "k", b"value", ttl=60, cap=5)
        losses.append(None)
        assert await store.get("acme", "kind", "k") == b"value"
        losses.append(None)
        await refused(store.take("acme", "kind", "k"))


async def test_a_full_redis_refuses_logins_but_serves_and_ends_sessions(own_redis, connect):
    store = connect(own_redis.address)
    await create(store, "s")
    async with following(store) as listener:
        own_redis.command("CONFIG", "SET", "maxmemory", 1)
        assert "maxmemory" in await refused(create(store, "t"))
        await refused(store.put("acme", "kind", "k", b"v", ttl=60, cap=5))
        await listener.caught_up()
        assert await store.lock("acme", "refresh", "me", 60)
        assert await store.replace_session("acme", "s", b"next", 1)
        await store.record_activity([Activity("acme", "s", 2000, 60)])
        assert await store.end_sessions("acme", await store.find_sessions("acme")) == 1


async def test_a_redis_that_is_loading_refuses(tmp_path, connect):
    slow = "key-load-delay 20000", "loading-process-events-interval-bytes 1024", "enable-debug-command yes"
    with Redis(tmp_path, *slow) as server:
        store = connect(server.address)
        for n in range(40):
            await create(store, f"s{n}", sealed=bytes(range(256)) * 4, labels=[])
        reload = asyncio.create_task(asyncio.to_thread(server.command, "DEBUG", "RELOAD"))
        outcomes = []
        while not reload.done():
            outcomes += await asyncio.gather(store.session_by_id("acme", "s39"), return_exceptions=True)
        assert None not in outcomes
        assert any("loading" in getattr(outcome, "cause", "") for outcome in outcomes)


async def test_a_primary_turned_replica_is_no_longer_read(redis, own_redis, connect):
    store = connect(own_redis.address)
    await create(store, "s")
    async with following(store) as listener:
        assert await store.session_by_id("acme", "s")
        own_redis.command("REPLICAOF", *redis.address)
        await eventually(lambda: listener.confirmed is None)
        assert "not a primary" in await refused(store.session_by_id("acme", "s"))


async def test_a_frozen_replica_fails_endings_only(tmp_path, own_redis, connect):
    store = connect(own_redis.address)
    with Redis(tmp_path, replica_of=own_redis) as replica:
        await asyncio.gather(*(create(store, f"s{n}") for n in range(50)))
        assert await store.end_sessions("acme", ["s0"]) == 1
        assert not replica.client.exists("extauthz:1:{acme}:s:s0")
        with replica.frozen():
            causes = await asyncio.gather(
                *(refused(store.end_sessions("acme", [f"s{n}"])) for n in range(40))
            )
            assert all("not confirmed" in cause for cause in causes)
            assert await store.session_by_id("acme", "s39") is None
            await refused(connect(own_redis.address).end_sessions("acme", []))
            own_redis.command("CONFIG", "RESETSTAT")
            assert await store.replace_session("acme", "s40", b"next", 1) is Written.UNCONFIRMED
            assert await store.claim_user("acme", "ann", "1", 5) == "1"
            await create(store, "t")
            assert own_redis.client.info("commandstats")["cmdstat_wait"]["calls"] == 2
            assert await asyncio.gather(store.lock("acme", "l", "me", 60), store.replicated("acme")) == [
                True,
                False,
            ]
        own_redis.wait_for_replicas(1)
        assert await store.end_sessions("acme", ["s1"]) == 0
    await eventually(lambda: own_redis.client.info()["connected_slaves"] == 0)
    assert await store.end_sessions("acme", ["t"]) == 1


async def test_a_lock_that_dies_with_its_primary_is_not_granted(tmp_path, own_redis, connect):
    store = connect(own_redis.address)
    with Redis(tmp_path, replica_of=own_redis) as replica, replica.frozen():
        locking = asyncio.create_task(store.lock("acme", "l", "me", 60))
        await eventually(lambda: locking.done() or own_redis.client.info()["blocked_clients"])
        own_redis.kill()
        await refused(locking)
