"""What managed services take away, imitated on a real Redis, and a Redis that is full or far away."""

import asyncio

from extauthz.clients.store.redis import scripts
from extauthz.clients.store.redis.connection import Link
from extauthz.sessions.store import Activity
from tests.clients.store.support import create, use_everything
from tests.support.browser import Browser
from tests.support.callers import answer
from tests.support.processes import wait_until
from tests.support.real.redis import Redis
from tests.support.stack import Stack, two_tenants


async def test_everything_works_where_wait_is_turned_off(tmp_path, connect):
    with (
        Redis(tmp_path, 'rename-command WAIT ""') as primary,
        Redis(tmp_path, f"replicaof 127.0.0.1 {primary.port}"),
    ):
        wait_until(lambda: primary.client.info().get("slave0", {}).get("state") == "online", "the replica")
        await use_everything(connect(primary.address))


async def test_every_script_has_a_key_and_none_runs_info(redis, connect, monkeypatch):
    sent, send = [], Link.send
    monkeypatch.setattr(Link, "send", lambda link, *words: sent.append(words) or send(link, *words))
    redis.command("SCRIPT", "FLUSH")
    await use_everything(store := connect(redis.address))
    await store.diagnose()
    run = [words for words in sent if words[0] == "EVAL"]
    assert scripts.HEARTBEAT in [words[1] for words in run]
    assert [words[1] for words in run if not words[2] or "'INFO'" in words[1]] == []


async def test_the_activity_of_many_tenants_is_sent_without_waiting_for_each(redis, connect):
    store, realms = connect(redis.address), [f"tenant{number}" for number in range(50)]
    await asyncio.gather(*(create(store, "s", realm=realm) for realm in realms))
    await store.record_activity([Activity(realms[0], "s", 1500, 900)])
    link = await (await store._shards.of("")).main.link()
    with redis.frozen():
        writing = asyncio.create_task(
            store.record_activity([Activity(realm, "s", 2000, 900) for realm in realms])
        )
        async with asyncio.timeout(10):
            while len(link._unanswered) < len(realms):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    await writing
    assert {(await store.session_by_id(realm, "s")).last_seen for realm in realms} == {2000}


def test_a_replica_that_starts_on_a_full_redis_is_ready_and_reads(tmp_path, provider):
    with (
        Redis(tmp_path) as redis,
        Stack(tmp_path, two_tenants(provider.issuer, store={"url": redis.url})) as stack,
    ):
        alice, url = Browser("alice"), stack.url("datalab.tenanta")
        assert answer(alice.open(url)) == "alice"
        stack.service.close()
        redis.command("CONFIG", "SET", "maxmemory", "1")
        stack.service.start()
        wait_until(lambda: alice.fetch(url).status == 200, "an allow")
        assert stack.cli("sessions", "revoke", "--tenant", "tenantA", "--all").returncode == 0
        assert alice.fetch(url).reason == "login_required"
