"""The source keeps its tenants while the API server is away, and catches up afterwards."""

import asyncio
import contextlib

from extauthz.clients.kubernetes import api
from extauthz.clients.kubernetes.errors import KubernetesError
from tests.clients.kubernetes.support import (
    SERVING,
    catch_up,
    until,
    using,
)
from tests.support.api_front import ApiFront


async def test_what_happened_during_a_lost_watch_is_found(ns, link, start, logged):
    ns.add_secret("s", b"one")
    for name, spec in (("same", {}), ("gone", {}), ("reborn", {}), ("rotated", using("s"))):
        ns.add(name, spec)
    replica = await start(ns, link.kubeconfig)
    before = replica.seen
    link.cut()
    await until(lambda: logged("no link to the API server"))
    ns.tenant("DELETE", "gone")
    ns.tenant("DELETE", "reborn")
    ns.add("reborn")
    ns.secret("PATCH", "s", {"stringData": {"key": "two"}})
    assert replica.seen is before
    link.open = True
    await until(lambda: "gone" not in replica.seen and "two" in replica.seen["rotated"].secrets.values())
    assert replica.seen["same"] is before["same"]
    assert replica.seen["reborn"] is not before["reborn"]


async def test_a_silent_connection_is_given_up(ns, link, start, logged, monkeypatch):
    monkeypatch.setattr(api, "WATCH_SECONDS", 1)
    monkeypatch.setattr(api, "SILENCE_SECONDS", 2)
    replica = await start(ns, link.kubeconfig)
    await catch_up(replica)
    link.freeze()
    await catch_up(replica)
    assert logged("does not answer")


async def test_after_429_the_watch_waits_as_asked_and_goes_on_with_no_list(ns, start, logged):
    with ApiFront(ns.cluster) as front:
        replica = await start(ns, front.kubeconfig_for(ns.name, "service"))
        await catch_up(replica)
        front.refuse = lambda call: (429, {"Retry-After": "2"})
        await until(lambda: front.end_watches() or len(logged("(429)")) == 2)
        front.refuse = lambda call: None
        await catch_up(replica)
        calls = [call for call in front.calls if call.path.endswith("/tenants")]
        refused, resumed = calls[-2:]
        assert resumed.time - refused.time >= 2
        assert resumed.query["resourceVersion"] == refused.query["resourceVersion"]
        assert [call.verb for call in front.calls].count("list") == 2  # the first of Tenants and of Secrets


async def test_a_restart_of_the_api_server_and_410_gone(ns, start, logged, monkeypatch):
    old = ns.add("a")["metadata"]["resourceVersion"]
    ns.add("b")
    replica = await start(ns)
    before = replica.seen
    ns.cluster.stop()
    try:
        await until(lambda: logged("no link to the API server"))
        replica.report(a=SERVING)
        assert replica.watcher.synced
        assert replica.watcher.resources() == list(before.values())
    finally:
        await asyncio.to_thread(ns.cluster.start)
    await until(lambda: ns.ready("a"))
    await catch_up(replica)
    assert replica.seen["b"] is before["b"]

    # The restarted server has forgotten `old`. A Tenant is deleted where no watch can tell of it.
    watch, statuses = api.Api.watch, []

    @contextlib.asynccontextmanager
    async def too_late(self, kind, version):
        if kind is api.TENANTS and not statuses:
            ns.tenant("DELETE", "b")
            version = old
        try:
            async with watch(self, kind, version) as events:
                yield events
        except KubernetesError as error:
            statuses.append(error.status)
            raise

    monkeypatch.setattr(api.Api, "watch", too_late)
    late = await start(ns)
    await until(lambda: "b" not in late.seen)
    assert statuses == [410]
