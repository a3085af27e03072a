"""Replicas write each Tenant's Ready condition, with no leader."""

import asyncio
import time
from datetime import datetime

import pytest

from extauthz.clients.kubernetes import api, status
from extauthz.clients.kubernetes.watcher import TenantWatcher
from extauthz.config.sources.resources import ResourceStatus
from tests.clients.kubernetes.support import BROKEN, SERVING, catch_up, until


async def test_the_ready_condition(ns, start):
    ns.add("a")
    foreign = {"type": "Billed", "status": "True"}
    ns.tenant("PATCH", "a/status", {"status": {"conditions": [foreign]}})
    replica = await start(ns)
    replica.report(a=SERVING)
    ready = await until(lambda: ns.ready("a"))
    assert ready.pop("lastTransitionTime").endswith("Z")
    expected = {"type": "Ready", "status": "True", "reason": "Serving", "observedGeneration": 1}
    assert ready == {**expected, "message": "Serving lab.a.example.com"}
    assert foreign in ns.tenant("GET", "a")["status"]["conditions"]

    replica.report(a=BROKEN)
    await until(lambda: ns.ready("a")["reason"] == "Invalid")
    ready = ns.ready("a")
    assert (ready["status"], ready["message"]) == ("False", "oidc: unknown key; uid: empty")

    long_ago = {"lastTransitionTime": "2001-01-01T00:00:00Z"}
    ns.tenant("PATCH", "a/status", {"status": {"conditions": [ready | long_ago]}})
    replica.report(a=ResourceStatus(("x" * 50_000,), True, ()))
    await until(lambda: ns.ready("a")["reason"] == "InvalidUpdate")
    assert long_ago.items() <= ns.ready("a").items()
    assert len(ns.ready("a")["message"]) < 32_768

    ns.tenant("PATCH", "a/status", {"status": None})
    await until(lambda: ns.ready("a"))
    assert replica.changes == 1


@pytest.mark.parametrize("watch_has_seen_it", [False, True])
async def test_a_verdict_never_lands_on_a_newer_spec(ns, link, watches, watch_has_seen_it):
    ns.add("a")
    ns.add("b")
    changes = []
    watcher = TenantWatcher(ns.name, str(link.kubeconfig), lambda: changes.append(None))
    task = asyncio.create_task(watcher.run())
    try:
        await until(lambda: watcher.synced)
        a, b = watcher.resources()
        if not watch_has_seen_it:
            await until(lambda: len({each.kind.plural for each in watches if each.accepted}) == 2)
            link.freeze()
        ns.tenant("PATCH", "a", {"spec": {"state": "suspended"}})
        await until(lambda: len(changes) == 1 + watch_has_seen_it)
        watcher.report({b.origin: SERVING})
        watcher.report({a.origin: SERVING})  # the newest is written first
        await until(lambda: ns.ready("b"))
        assert ns.ready("a") == {}
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_replicas_that_agree_write_once(ns, start):
    ns.add("a")
    replicas = [await start(ns) for _ in range(3)]
    for replica in replicas:
        replica.report(a=SERVING)
    await until(lambda: ns.ready("a"))
    version = ns.version("a")
    # Once this second is over, a second write would have another lastTransitionTime.
    written_at = datetime.fromisoformat(ns.ready("a")["lastTransitionTime"]).timestamp()
    await until(lambda: time.time() >= written_at + 1)
    late = await start(ns)
    late.report(a=SERVING)
    await catch_up(late, *replicas)
    await until(lambda: not any(replica.is_writing() for replica in (late, *replicas)))
    assert ns.version("a") == version


async def test_replicas_that_disagree_come_to_rest(ns, start, monkeypatch):
    monkeypatch.setattr(status, "REWRITE_SECONDS", 0.1)
    written = []
    patch_status = api.Api.patch_status

    async def counted(self, *arguments):
        reply = await patch_status(self, *arguments)
        written.extend([reply["status"]["conditions"][0]["reason"]] if reply else [])
        return reply

    loop, timers = asyncio.get_running_loop(), []
    call_later = loop.call_later

    def noted(delay, *arguments, **options):
        timer = call_later(delay, *arguments, **options)
        timers.extend([timer] if delay == status.REWRITE_SECONDS else [])
        return timer

    monkeypatch.setattr(api.Api, "patch_status", counted)
    monkeypatch.setattr(loop, "call_later", noted)
    ns.add("a")
    one, other = await start(ns), await start(ns)
    one.report(a=SERVING)
    await until(lambda: written)
    other.report(a=BROKEN)
    await until(lambda: len(written) >= 4)
    one.report(a=SERVING)
    await catch_up(one, other)
    await until(lambda: timers[-1].when() < loop.time())
    await catch_up(one, other)
    await until(lambda: not one.is_writing() and not other.is_writing())
    assert written == ["Serving", "Invalid"] * 2
