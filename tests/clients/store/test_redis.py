"""One Redis: its keys, its settings and its users."""

import asyncio
import re

import pytest

from extauthz.clients.store.redis.diagnosis import ACL_RULES
from tests.clients.store.support import create, following, location, refused, use_everything
from tests.support.real.redis import Certificate, Redis
from tests.support.tools import ROOT

MANUAL = (ROOT / "docs/storage.md").read_text()


async def test_keys_carry_version_and_realm_and_only_user_ids_last(redis, connect):
    store = connect(redis.address)
    await create(store, "s")
    await store.add_cookie("acme", "s", "c", 60)
    await store.replace_session("acme", "s", b"next", 1)
    await store.put("acme", "kind", "k", b"v", ttl=600, cap=5)
    await store.lock("acme", "l", "me", 600)
    await store.claim_user("acme", "ann", "1", 5)
    expiring = {key.decode(): redis.client.ttl(key) > 0 for key in redis.client.keys()}  # noqa: SIM118
    names = ["s:s", "c:c", "l:user", "all", "v:kind:k", "x:kind", "lock:l", "users"]
    assert expiring == {f"extauthz:1:{{acme}}:{name}": name != "users" for name in names}


async def test_indexes_shed_dead_ids_and_outlast_their_sessions(redis, connect):
    store = connect(redis.address)
    await create(store, "lasting", labels=["first", "shared"], max_ttl=9000)
    for n in range(300):
        await create(store, f"s{n}", labels=[f"user{n}", "shared"])
        redis.command("DEL", f"extauthz:1:{{acme}}:s:s{n}")  # as expiry would
    for index in ("all", "l:shared"):
        assert redis.client.zcard(f"extauthz:1:{{acme}}:{index}") < 10
        assert redis.client.ttl(f"extauthz:1:{{acme}}:{index}") > 8000
    assert await store.find_sessions("acme", "shared") == ["lasting"]


async def test_a_cookie_lookup_is_one_command_and_survives_a_script_flush(redis, connect):
    store = connect(redis.address)
    await create(store, "s")
    await store.add_cookie("acme", "s", "c", 60)
    redis.command("SCRIPT", "FLUSH")
    assert await store.session_by_cookie("acme", "c")
    redis.command("CONFIG", "RESETSTAT")
    assert await store.session_by_cookie("acme", "c")
    calls = {name: stats["calls"] for name, stats in redis.client.info("commandstats").items()}
    assert calls == {"cmdstat_evalsha": 1, "cmdstat_get": 2, "cmdstat_config|resetstat": 1}


async def test_a_burst_shares_a_few_connections_and_cancelling_mixes_up_no_replies(redis, connect):
    store = connect(redis.address)
    before = redis.client.info()["total_connections_received"]
    await asyncio.gather(*(create(store, f"s{n}", sealed=b"%d" % n) for n in range(3000)))
    await store.user("acme", "ann")
    reads = [asyncio.create_task(store.session_by_id("acme", f"s{n}")) for n in range(3000)]
    await asyncio.sleep(0)
    for read in reads[::2]:
        read.cancel()
    assert [s.sealed for s in await asyncio.gather(*reads[1::2])] == [b"%d" % n for n in range(1, 3000, 2)]
    assert redis.client.info()["total_connections_received"] - before == 2


async def test_databases_do_not_hear_each_other(redis, connect):
    first, second = connect(redis.address), connect(redis.address, database=3)
    await create(second, "s")
    assert await first.session_by_id("acme", "s") is None
    async with following(first) as listener:
        assert await second.end_sessions("acme", ["s"]) == 1
        await listener.caught_up()
        assert listener.ended == []


async def test_the_documented_acl_is_enough(tmp_path, connect):
    rules = " ".join(re.search(r"ACL SETUSER extauthz on >PASSWORD(.*?)```", MANUAL, re.DOTALL)[1].split())
    assert rules == ACL_RULES
    with Redis(tmp_path, password="admin") as server, Redis(tmp_path, password="admin", replica_of=server):
        server.add_user("extauthz", "s3cret", rules)
        store = connect(server.address, username="extauthz", password="s3cret", database=2)
        await use_everything(store)
        assert await store.diagnose() == []
        assert server.command("ACL", "LOG") == []


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("resetchannels", "publish, subscribe"),
        ("-eval", "cannot run scripts"),
        ("-evalsha", "not run evalsha"),
        ("-wait", "not run wait"),
        ("-info", "refuses INFO"),
        ("resetkeys", "not run del"),
    ],
)
async def test_diagnosis_names_a_missing_right(redis, connect, change, named):
    redis.add_user("limited", "s3cret", f"{ACL_RULES} {change}")
    assert named in (await connect(redis.address, username="limited", password="s3cret").diagnose())[0]


async def test_diagnosis_names_unsafe_settings_without_config(tmp_path, connect):
    settings = "maxmemory-policy allkeys-lru", 'rename-command CONFIG ""'
    with Redis(tmp_path, *settings, persistent=False) as server:
        store = connect(server.address)
        persistence, policy = await store.diagnose()
    assert "appendonly yes" in persistence
    assert "allkeys-lru" in policy
    assert str(server.port) in await refused(store.diagnose())


async def test_a_wrong_password_is_named_but_not_quoted_and_a_new_one_is_used(redis, connect):
    redis.add_user("rotating", "new-s3cret", ACL_RULES)
    store = connect(redis.address, username="rotating", password="old-s3cret")
    cause = await refused(store.user("acme", "ann"))
    assert "Authentication" in cause
    assert "s3cret" not in cause
    store.set_credentials(location(redis.address, username="rotating", password="new-s3cret"))
    assert await store.user("acme", "ann") is None


async def test_errors_quote_no_key_or_argument(tmp_path, redis, connect):
    redis.add_user("keyless", "pw", f"{ACL_RULES} resetkeys")
    store = connect(redis.address, username="keyless", password="pw")
    assert "ticket" not in await refused(store.get("acme", "kind", "ticket"))
    with Redis(tmp_path, 'rename-command EVALSHA ""') as server:
        assert "ticket" not in await refused(connect(server.address).take("acme", "kind", "ticket"))


async def test_tls(tmp_path, connect):
    ours, other = Certificate.create(tmp_path), Certificate.create(tmp_path)
    client = {"tls": True, "cert_file": ours.cert_file, "key_file": ours.key_file}
    with Redis(tmp_path, "tls-auth-clients yes", tls=ours) as server:
        store = connect(server.address, ca_file=ours.cert_file, **client)
        await use_everything(store)
        server.restart()
        assert await store.lock("acme", "l", "me", 60)
        stranger = connect(server.address, ca_file=other.cert_file, **client)
        assert "certificate verify failed" in await refused(stranger.diagnose())
        wrong_name = connect(("localhost", server.port), ca_file=ours.cert_file, **client)
        assert "mismatch" in await refused(wrong_name.diagnose())
        await refused(connect(server.address, tls=True, ca_file=ours.cert_file).diagnose())
        await refused(connect(server.address, tls=True, ca_file=str(tmp_path / "missing")).diagnose())
        await refused(connect(server.address).diagnose())
