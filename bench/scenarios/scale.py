"""Many tenants, reloads of them, and many sessions."""

import subprocess
import sys
import time

from bench.contenders import HOME, Extauthz
from bench.load import Load, NotAllowed, alternate
from bench.machine import cpu_seconds, memory_mib
from bench.seeding import seed, session_of
from extauthz.config.sources.loading import load as load_configuration
from tests.support.browser import Browser
from tests.support.processes import free_port

_SETTLE_SECONDS = 2  # after a reload, callers are admitted anew and the old configuration is freed


def _service(name, folder, **options):
    """Seeded sessions never need their provider, so none runs."""
    return Extauthz(name, folder, f"http://127.0.0.1:{free_port()}", **options)


def many_tenants(plan, folder):
    """Both sides serve the same number of sessions, so only the tenants differ."""
    with _service("few", folder) as few, _service("many", folder, tenant_count=plan.tenants) as many:
        loads = {each.name: Load(each, seed(each, plan.tenants)) for each in (few, many)}
        idle = {each.name: memory_mib(each.processes[0]) for each in (few, many)}
        figures = alternate(loads, plan)
        for each in (few, many):
            figures[each.name] |= {"ready": each.ready_seconds, "idle_memory": idle[each.name]}
        figures["many"]["scrape_ms"] = _scrape_seconds(many) * 1000
        return figures


def _scrape_seconds(service, scrapes=10):
    before = cpu_seconds(service.processes[0])
    for _ in range(scrapes):
        service.scrape()
    return (cpu_seconds(service.processes[0]) - before) / scrapes


def reloads(plan, folder):
    with _service("reloads", folder, tenant_count=plan.tenants) as service:
        load = Load(service, seed(service, plan.tenants))
        load.warm_up()
        rounds = {"all": [], "one": []}
        memory = [memory_mib(service.processes[0])]
        for number in range(plan.reloads):
            changes = {
                "all": {"defaults": {"quota": {"sessionsPerUser": 60 + number}}},
                "one": {"tenants": {HOME: {"quota": {"users": 200_000 + number}}}},
            }
            for kind, change in changes.items():
                rounds[kind].append(_reload(service, load, change))
                memory.append(memory_mib(service.processes[0]))
        peak = memory_mib(service.processes[0], peak=True)
        return {kind: _worst(each) for kind, each in rounds.items()} | {"memory": memory, "peak_memory": peak}


def _reload(service, load, change):
    replica, draft = service.replica, service.draft(**change)
    before = len(replica.logs(event="reload", result="ok"))
    load.start()
    time.sleep(0.5)
    draft.replace(replica.path)
    started = time.monotonic()
    replica.process.wait_until(
        lambda: len(replica.logs(event="reload", result="ok")) > before, "a reload", 180
    )
    took = time.monotonic() - started
    time.sleep(_SETTLE_SECONDS)
    return load.finish(now=True, strict=False) | {"took": took}


def _worst(rounds):
    return {
        "failed": sum(each["failed"] for each in rounds),
        "slowest": max(each["slowest"] for each in rounds),
        "took": max(each["took"] for each in rounds),
        "rounds": rounds,
    }


def many_sessions(plan, folder):
    with _service("sessions", folder) as service:
        redis = service.redis.client
        empty = redis.info()["used_memory"]
        callers = seed(service, plan.sessions)
        touching = Load(service, callers).warm_up()
        time.sleep(_SETTLE_SECONDS)  # the user records are written in the background
        sample = session_of("user0", load_configuration(service.replica.path).tenants[HOME])
        return {
            "token_bytes": len(sample.id_token + sample.access_token + sample.refresh_token),
            "redis_bytes": (redis.info()["used_memory"] - empty) / plan.sessions,
            "peak_memory": memory_mib(service.processes[0], peak=True),
            "touching": touching,
            "revocation": _revoke(service, "user0", callers[0]),
        }


def _revoke(service, user, caller):
    """What Redis is asked to do while the command revokes one user, commands inside scripts included."""
    redis, process = service.redis, service.replica.process

    def status():
        return Browser().fetch(service.url(), headers=caller[1]).status

    command = [sys.executable, "-m", "extauthz", "sessions", "revoke", "--tenant", HOME, "--user", user]
    if status() != 200:
        raise NotAllowed("the session was refused before its revocation")
    # Stopped, so that its heartbeats and activity writes are not counted.
    with service.paused():
        redis.command("CONFIG", "RESETSTAT")
        subprocess.run([*command, "--config", service.replica.path], check=True, capture_output=True)
        stats = redis.client.info("commandstats")
    process.wait_until(lambda: status() == 401, "the revoked session to be refused")
    calls = {name.removeprefix("cmdstat_"): each["calls"] for name, each in stats.items()}
    del calls["config|resetstat"]
    scans = sum(count for name, count in calls.items() if name == "keys" or name.endswith("scan"))
    return {"commands": sum(calls.values()), "scans": scans, "calls": calls}
