"""A tenant with 100,000 users on a real Redis, and a warm check beside 1,000 grants."""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import uvloop

from bench.seeding import session_of
from extauthz.admin.administration import Administration
from extauthz.admin.values import Actor
from extauthz.config.sources.loading import load
from extauthz.policy.callers import caller_from_claims
from extauthz.policy.http.messages import Request
from extauthz.runtime.connections import open_ports
from extauthz.runtime.pauses import collect, keep_collecting
from extauthz.runtime.wiring import Engine
from extauthz.sessions.evidence import Evidence
from extauthz.traffic.visit import Visit
from tests.support.real.redis import Redis
from tests.support.stack import account, two_tenants

_AT_ONCE = 200
_GRANTS = 1000
_CHECKS = 10_000


async def _add_users(engine, snapshot, tenant, count):
    model = session_of("model", tenant)

    async def add(number):
        name = f"user{number:06}"
        claims = model.claims | account(name, email=f"{name}@example.test", permissions=["dataflow"])
        session = replace(model, id=name, user=name, subject=claims["sub"], claims=claims)
        subject = await engine.sessions.subjects.claim(tenant, Evidence.of(tenant, claims), name)
        caller = caller_from_claims(claims, tenant.spec.claims, tenant.id, tenant.claim_value)
        engine.people.records.note_claims(snapshot, tenant, subject.key, caller, session)
        return session

    for start in range(0, count, _AT_ONCE):
        sessions = await asyncio.gather(*map(add, range(start, min(count, start + _AT_ONCE))))
        await engine.people.flush()
    return sessions[-1]


async def _milliseconds(call):
    """The median of five."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        await call()
        times.append(time.perf_counter() - started)
    return round(statistics.median(times) * 1000, 1)


async def _check_microseconds(engine, snapshot, request):
    """The least CPU time of five rounds."""
    times = []
    for _ in range(5):
        await asyncio.sleep(0.6)  # the feed's heartbeat must get through between the rounds
        started = time.process_time()
        for _ in range(_CHECKS):
            assert (await engine.checker.check(Visit(request, snapshot)))[1] == "allowed"
        times.append(time.process_time() - started)
    return round(min(times) / _CHECKS * 1e6, 2)


async def _export(admin):
    """The rows, and the most CPU time that passed between two turns of the event loop."""
    longest = 0

    async def watch():
        nonlocal longest
        while True:
            before = time.process_time()
            await asyncio.sleep(0)
            longest = max(longest, time.process_time() - before)

    watcher, started = asyncio.create_task(watch()), time.perf_counter()
    rows = sum([1 async for _ in admin.access_rows()])
    watcher.cancel()
    return {
        "rows": rows,
        "seconds": round(time.perf_counter() - started, 1),
        "longest turn, ms": round(longest * 1000, 1),
    }


async def _measure(snapshot, redis, users):
    ports, tenant = open_ports(snapshot), snapshot.tenants["tenanta"]
    engine = Engine(ports, 100)
    collector = asyncio.create_task(keep_collecting())
    feed = asyncio.create_task(ports.store.follow(engine.sessions.cache))
    admin, last = Administration(engine.people, snapshot, tenant, Actor("bench")), f"user{users - 1:06}"
    before = redis.client.info()["used_memory"]
    session = await _add_users(engine, snapshot, tenant, users)
    found = {"users": users, "Redis bytes a user": (redis.client.info()["used_memory"] - before) // users}
    started = time.perf_counter()
    await admin.users()
    found["first listing, which builds the index, ms"] = round((time.perf_counter() - started) * 1000)
    for name, call in {
        "first page": admin.users,
        "a page in the middle": lambda: admin.users(after=f"user{users // 2:06}"),
        "search that reads all ids": lambda: admin.users(last[-6:]),
        "search by email": lambda: admin.users(f"{last}@example.test"),
        "one user": lambda: admin.user(last),
    }.items():
        found[f"{name}, ms"] = await _milliseconds(call)

    host = f"dataflow.{tenant.id}.{snapshot.settings.domain}"
    await engine.sessions.create(snapshot.secrets.keys, tenant, session)
    cookie = await engine.sessions.issue_cookie(tenant, session, host)
    request = Request("bench", "GET", host, "/", {"cookie": f"{snapshot.cookies.session}={cookie}"})
    found["warm check with no grants, µs"] = await _check_microseconds(engine, snapshot, request)
    names = [f"user{number % users:06}" for number in range(_GRANTS)]
    for start in range(0, _GRANTS, _AT_ONCE):
        await asyncio.gather(
            *(admin.add_grant(name, "datalab", "bench") for name in names[start : start + _AT_ONCE])
        )
    found[f"warm check with {_GRANTS} grants, µs"] = await _check_microseconds(engine, snapshot, request)

    async def change_and_check():
        await admin.add_grant(last, "datalab", "bench")
        await engine.checker.check(Visit(request, snapshot))

    found["a further grant and the next check, ms"] = await _milliseconds(change_and_check)
    collect()
    found["export"] = await _export(admin)
    feed.cancel()
    collector.cancel()
    await ports.close()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    users = parser.parse_args().users
    with tempfile.TemporaryDirectory() as folder, Redis(Path(folder), persistent=False) as redis:
        store, quota = {"url": redis.url, "timeout": "60s"}, {"requestsPerSecond": 10_000_000, "users": users}
        config = two_tenants("https://provider.example.test", store=store, defaults={"quota": quota})
        (path := Path(folder) / "people.json").write_text(json.dumps(config))
        print(
            json.dumps(
                uvloop.run(_measure(load(path, with_secrets=True), redis, users)),
                indent=1,
                ensure_ascii=False,
            )
        )


if __name__ == "__main__":
    main()
