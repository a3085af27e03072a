import asyncio
from types import SimpleNamespace
from unittest import mock

import pytest

from extauthz.policy.reasons import Refusal
from tests.clients.store.support import create, eventually, following, refused, use_everything
from tests.support.real.redis import HOST, Certificate, Sentinel, SentinelSet


@pytest.fixture
def group(tmp_path):
    with SentinelSet(tmp_path) as group:
        yield group


@pytest.fixture
def through(connect):
    def opened(group, **changes):
        return connect(
            *group.addresses, **{"kind": "sentinel", "service_name": group.service_name, **changes}
        )

    return opened


async def outlast_dead_sentinels(store, alive):
    """Waits until the answers of dead sentinels no longer count, and the store has judged twice without."""
    sentinels = store._shards._shard.primary._sentinels
    await eventually(lambda: len(sentinels._fresh_views()) <= alive)
    with mock.patch.object(sentinels, "_ask_all", wraps=sentinels._ask_all) as rounds:
        await eventually(lambda: rounds.call_count > 2)


async def test_passwords_tls_and_a_wrong_name(tmp_path, through):
    tls = Certificate.create(tmp_path)
    passwords = {"password": "for-redis", "sentinel_password": "for-sentinel"}
    with SentinelSet(tmp_path, sentinels=1, tls=tls, **passwords) as group:
        options = {"tls": True, "ca_file": tls.cert_file, **passwords}
        await use_everything(through(group, **options))
        group.sentinels[0].add_user("asker", "pw", "+sentinel|master +sentinel|get-master-addr-by-name")
        asker = through(group, **{**options, "sentinel_username": "asker", "sentinel_password": "pw"})
        assert await asker.diagnose() == []
        assert "No such master" in await refused(through(group, service_name="typo", **options).diagnose())
        wrong = through(group, **{**options, "sentinel_password": "wrong"})
        assert "Authentication" in await refused(wrong.diagnose())


async def test_a_killed_primary_is_replaced(group, through):
    store = through(group)
    await create(store, "s")
    group.primary().wait_for_replicas(1)
    async with following(store) as listener:
        group.primary().kill()
        await refused(store.session_by_id("acme", "s"))
        assert await eventually(lambda: store.session_by_id("acme", "s"))
        await listener.caught_up()
        await eventually(lambda: store.end_sessions("acme", ["s"]))
        await eventually(lambda: listener.ended == [("acme", "s")])


async def test_an_old_primary_that_stays_up_is_left_and_no_confirmed_ending_is_lost(group, through):
    store, old = through(group), group.primary()
    await asyncio.gather(*(create(store, f"s{n}") for n in range(2000)))
    old.wait_for_replicas(1)
    async with following(store) as listener:
        resets, confirmed = listener.resets, []
        failover = asyncio.create_task(asyncio.to_thread(group.fail_over))
        for n in range(2000):
            try:
                await store.end_sessions("acme", [f"s{n}"])
                confirmed.append(f"s{n}")
            except Refusal:
                pass
            if listener.resets > resets:
                break
            await asyncio.sleep(0.01)  # paces the endings, so that they last until the failover
        new = await failover
        await listener.caught_up()
        assert listener.resets > resets
    assert not set(confirmed) & set(await store.find_sessions("acme"))
    await create(store, "later")
    assert new.client.exists("extauthz:1:{acme}:s:later")


async def test_without_sentinels_a_primary_serves_while_it_keeps_its_replicas(group, through):
    with group.sentinels[0].frozen():
        store = through(group, timeout=600)  # a call that waited for it would never end
        await create(store, "s")
    async with following(store) as listener:
        resets = listener.resets
        for sentinel in group.sentinels:
            sentinel.kill()
        await outlast_dead_sentinels(store, alive=0)
        assert await store.session_by_id("acme", "s")
        assert listener.resets == resets
        group.servers[1].command("REPLICAOF", "NO", "ONE")  # as sentinels beyond a partition would
        await eventually(lambda: listener.confirmed is None)
        assert "sentinels" in await refused(store.session_by_id("acme", "s"))
        for sentinel in group.sentinels:
            sentinel.start()
        assert await eventually(lambda: store.session_by_id("acme", "s"))


async def test_a_sentinel_that_missed_a_failover_does_not_lead_back(tmp_path, redis, own_redis, through):
    def sentinel(primary, epoch):
        settings = [f"sentinel monitor set {HOST} {primary.port} 2", f"sentinel config-epoch set {epoch}"]
        return Sentinel(tmp_path, settings, None, None)

    with sentinel(redis, 1) as behind, sentinel(own_redis, 2) as informed:
        store = through(SimpleNamespace(addresses=(behind.address, informed.address), service_name="set"))
        own_redis.client.hset("extauthz:1:{acme}:users", "bob", "2")
        await eventually(lambda: store.user("acme", "bob"))
        informed.kill()
        await outlast_dead_sentinels(store, alive=1)
        assert await store.user("acme", "bob") == "2"
