"""A real Redis Cluster: slots that move, shards that fail, and the way there from one Redis."""

import asyncio
import json
import re
import shlex
import subprocess
import sys

import pytest

from extauthz.clients.store.redis import scripts
from extauthz.clients.store.redis.cluster import slot_of
from extauthz.clients.store.redis.diagnosis import ACL_RULES, Risk
from extauthz.config.schema.store_location import parse_store_url
from extauthz.sessions.store import Written
from tests.clients.store.support import create, eventually, following, refused, use_everything
from tests.support.browser import Browser
from tests.support.callers import answer
from tests.support.processes import free_port, wait_until
from tests.support.real.redis import Certificate, Redis
from tests.support.real.redis_cluster import RedisCluster
from tests.support.stack import Stack, two_tenants
from tests.support.tools import ROOT, program

MANUAL = (ROOT / "docs/storage.md").read_text()


def test_the_url_names_several_nodes_and_no_database():
    location = parse_store_url("rediss+cluster://user:pw@a:7000,b,[::1]:7002")
    assert (location.kind, location.tls, location.password) == ("cluster", True, "pw")
    assert location.addresses == (("a", 7000), ("b", 6379), ("::1", 7002))
    with pytest.raises(ValueError, match="only database 0"):
        parse_store_url("redis+cluster://a/3")


async def test_one_living_address_is_enough(cluster, connect):
    await use_everything(connect(("127.0.0.1", free_port()), cluster.addresses[2], kind="cluster"))


async def test_each_kind_of_url_on_the_other_kind_of_server_names_the_fix(cluster, redis, connect):
    assert "start store.url with redis+cluster://" in await refused(
        connect(cluster.addresses[0]).user("a", "b")
    )
    assert "drop +cluster" in await refused(connect(redis.address, kind="cluster").user("a", "b"))


def test_serve_refuses_a_cluster_behind_a_plain_url(cluster, tmp_path):
    listen = {name: f"127.0.0.1:{free_port()}" for name in ("web", "grpc", "admin")}
    config = two_tenants("https://sso.example.test", store={"url": cluster.nodes[0].url}, listen=listen)
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "extauthz", "serve", "--config", tmp_path / "c.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "start store.url with redis+cluster://" in done.stderr) == (1, True)


async def test_a_slot_on_the_move_is_waited_for_and_never_read_as_empty(cluster, connect):
    store, impatient = (
        connect(*cluster.addresses, kind="cluster"),
        connect(*cluster.addresses, kind="cluster", timeout=1),
    )
    elsewhere = cluster.realm_apart_from("acme")
    await create(store, "s")
    await store.add_cookie("acme", "s", "cookie", 600)
    await store.claim_user("acme", "ann", "first", 5)
    async with following(store) as listener:
        resets = listener.resets
        with cluster.moving("acme", cluster.other("acme")):
            calls = [
                impatient.session_by_cookie("acme", "cookie"),
                impatient.claim_user("acme", "ann", "x", 5),
            ]
            assert all("AskError" in cause for cause in await asyncio.gather(*map(refused, calls)))
            waiting = asyncio.gather(
                store.session_by_cookie("acme", "cookie"), store.claim_user("acme", "ann", "x", 5)
            )
            await create(store, "other", realm=elsewhere)
            assert not waiting.done()
        session, holder = await waiting
        assert (session.id, holder, listener.resets > resets) == ("s", "first", True)
        await listener.caught_up()
        assert await impatient.end_sessions("acme", ["s"]) == 1
        await eventually(lambda: ("acme", "s") in listener.ended)


async def test_clusterdown_refuses_and_is_never_read_as_empty(cluster, connect):
    store, owner = connect(*cluster.addresses, kind="cluster"), cluster.owner("acme")
    await create(store, "s")
    owner.command("CLUSTER", "DELSLOTS", slot_of("acme"))
    try:
        assert "ClusterDownError" in await refused(store.session_by_id("acme", "s"))
    finally:
        owner.command("CLUSTER", "ADDSLOTS", slot_of("acme"))
    assert (await store.session_by_id("acme", "s")).id == "s"


async def test_tryagain_is_tried_again(cluster, connect, monkeypatch):
    """Redis says it only of a command with several keys that a move has parted, so a script says it here."""
    once = "if redis.call('INCR', KEYS[1]) == 1 then return redis.error_reply('TRYAGAIN later') end "
    monkeypatch.setattr(scripts, "TIME", scripts.Script(once, "return {7, 0}"))
    assert await connect(*cluster.addresses, kind="cluster").time("acme") == 7


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_a_shard_that_is_down_touches_only_its_tenants(tmp_path, connect, fault):
    with RedisCluster(tmp_path) as cluster:
        store, apart = (
            connect(*cluster.addresses, kind="cluster", timeout=3),
            cluster.realm_apart_from("acme"),
        )
        await create(store, "s")
        async with following(store) as listener:
            await eventually(lambda: listener.confirmed_for(apart))
            getattr(cluster.owner("acme"), fault)()
            await refused(store.session_by_id("acme", "s"))
            await eventually(lambda: not listener.confirmed)
            asking = cluster.owner(
                apart, next(n for n in cluster.nodes if store.shard_of(apart).endswith(str(n.port)))
            )
            await eventually(lambda: b"cluster_slots_fail:0" not in asking.command("CLUSTER", "INFO"))
            await create(store, "t", realm=apart)
            before = listener.confirmed_for(apart)
            assert await store.end_sessions(apart, ["t"]) == 1
            await eventually(lambda: (listener.confirmed_for(apart) or 0) > (before or 0))
            assert ((apart, "t") in listener.ended, listener.confirmed) == (True, None)


async def test_sessions_and_endings_outlive_a_shards_failover(tmp_path, connect):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        store, primary = connect(*cluster.addresses, kind="cluster", timeout=3), cluster.owner("acme")
        replica = next(
            node for node in cluster.nodes if node.client.info().get("master_port") == primary.port
        )
        await create(store, "kept")
        await create(store, "ended")
        with replica.frozen():
            # A repeated logout has nothing left to delete, and must still wait for the replica.
            for each in (store, connect(*cluster.addresses, kind="cluster", timeout=3)):
                assert "not confirmed" in await refused(each.end_sessions("acme", ["ended"]))
        await eventually(cluster.is_whole)
        assert await store.end_sessions("acme", ["ended"]) == 0
        async with following(store) as listener:
            primary.freeze()
            await eventually(lambda: store.shard_of("acme").endswith(f":{replica.port}"))
            assert (await eventually(lambda: store.session_by_id("acme", "kept"))).id == "kept"
            assert await store.session_by_id("acme", "ended") is None
            await listener.caught_up()


async def test_a_primary_that_does_not_know_of_its_replacement_confirms_nothing(tmp_path, connect):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        store, primary = connect(*cluster.addresses, kind="cluster"), cluster.owner("acme")
        replica = next(
            node for node in cluster.nodes if node.client.info().get("master_port") == primary.port
        )
        await create(store, "s")
        # Like a primary that has just been thawed, it has not heard from the node that took its place.
        primary.command("CLUSTER", "FORGET", replica.command("CLUSTER", "MYID"))
        replica.command("CLUSTER", "FAILOVER", "TAKEOVER")
        await eventually(lambda: not primary.client.info()["connected_slaves"])
        assert await store.replace_session("acme", "s", b"next", 1) is Written.UNCONFIRMED
        assert "has replaced" in await refused(store.end_sessions("acme", ["s"]))


async def test_tls_the_documented_acl_and_the_coverage_setting(tmp_path, connect):
    tls, (extra,) = Certificate.create(tmp_path), re.findall(r"cluster, the user also needs `(.*?)`", MANUAL)
    with RedisCluster(tmp_path, password="admin", tls=tls) as cluster:
        for node in cluster.nodes:
            node.add_user("extauthz", "s3cret", f"{ACL_RULES} {extra}")
        options = {"kind": "cluster", "tls": True, "ca_file": tls.cert_file}
        store = connect(*cluster.addresses, username="extauthz", password="s3cret", **options)
        await use_everything(store)
        assert [node.command("ACL", "LOG") for node in cluster.nodes] == [[], [], []]
        assert await store.diagnose() == []
        cluster.nodes[1].command("CONFIG", "SET", "cluster-require-full-coverage", "yes")
        (finding,) = await connect(*cluster.addresses, password="admin", **options).diagnose()
        assert isinstance(finding, Risk) and "cluster-require-full-coverage no" in finding


def test_the_documented_move_from_one_redis_signs_nobody_out(cluster, tmp_path, provider):
    with (
        Redis(tmp_path) as old,
        Stack(tmp_path, two_tenants(provider.issuer, store={"url": old.url})) as stack,
    ):
        people = {"alice": stack.url("datalab.tenanta"), "bob": stack.url("datalab.tenantb")}
        browsers = {name: Browser(name) for name in people}

        def answers():
            return [answer(browsers[name].fetch(url)) for name, url in people.items()]

        assert [answer(browsers[name].open(url)) for name, url in people.items()] == ["alice", "bob"]
        holders, logins = stack.cli("users", "list", "--tenant", "tenantA").stdout, provider.calls["token"]
        stack.service.process.stop()
        line = re.search(r"redis-cli --cluster import .*", MANUAL)[0]
        line = line.replace("NODE:6379", f"127.0.0.1:{cluster.nodes[0].port}").replace(
            "OLD:6379", f"127.0.0.1:{old.port}"
        )
        subprocess.run(
            [program("redis-cli"), *shlex.split(line)[1:]], check=True, capture_output=True, timeout=60
        )
        stack.config["store"] = {"url": cluster.url}
        stack.write_config()
        old.kill()
        stack.service.start()
        wait_until(lambda: answers() == ["alice", "bob"], "both sessions")
        assert (stack.cli("users", "list", "--tenant", "tenantA").stdout, provider.calls["token"]) == (
            holders,
            logins,
        )
        assert stack.cli("sessions", "revoke", "--tenant", "tenantA", "--all").returncode == 0
        wait_until(lambda: answers() == ["login_required", "bob"], "the revocation")
