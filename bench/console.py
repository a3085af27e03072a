"""`python -m bench.console [USERS]`: how long the console takes for one large tenant."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from bench.machine import cpu_seconds
from bench.seeding import session_of
from extauthz.config.sources.loading import load
from extauthz.policy.callers import Caller
from extauthz.runtime.connections import open_ports
from extauthz.runtime.wiring import Engine
from extauthz.sessions.evidence import Evidence
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants

_AT_ONCE = 200
_MODULES = {name: {} for name in ("datalab", "dataflow", "studio", "reports")}
_PAGES = ("", "?search=user9999", "?search=nobody", "/user?user=user7", "/audit", "/usage")


async def _seed(snapshot, count):
    ports = open_ports(snapshot)
    people, tenant = Engine(ports, 0).people, snapshot.tenants["tenanta"]

    async def sign_in(number):
        session = session_of(f"user{number}", tenant)
        subject = await people.sessions.subjects.claim(
            tenant, Evidence.of(tenant, session.claims), session.user
        )
        people.note_login(snapshot, tenant, Caller(tenant.id, session.user), subject.key, session)

    for start in range(0, count, _AT_ONCE):
        await asyncio.gather(*map(sign_in, range(start, min(count, start + _AT_ONCE))))
        await people.flush()
    await ports.close()


def main(count):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Redis(Path(scratch)) as redis,
        FakeProvider(CLIENTS, users=USERS) as provider,
    ):
        tenant = {"admins": [{"users": ["alice"]}], "modules": _MODULES, "quota": {"users": count + 1}}
        store = {"url": redis.url, "timeout": "30s"}
        with Stack(
            Path(scratch), two_tenants(provider.issuer, store=store, tenants={"tenantA": tenant})
        ) as stack:
            uvloop.run(_seed(load(stack.service.path, with_secrets=True), count))
            alice, console = Browser("alice"), f"{stack.auth_url}/console/tenanta"
            alice.open(console)
            for page, rounds in [*((each, 5) for each in _PAGES), ("/access.csv", 1)]:
                times, cpu = [], cpu_seconds(stack.service.process)
                for _ in range(rounds):
                    started = time.perf_counter()
                    reply = alice.open(console + page)
                    times.append(time.perf_counter() - started)
                cpu = (cpu_seconds(stack.service.process) - cpu) / rounds
                figures = (
                    f"{statistics.median(times):8.3f} s {cpu:8.3f} s of CPU {len(reply.text):10} characters"
                )
                print(f"{page or '/':20} {reply.status} {figures}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
