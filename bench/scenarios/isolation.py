"""One tenant's provider hangs while its users sign in, and another tenant is measured."""

import asyncio
import re
from collections import defaultdict

import uvloop

from bench import world
from bench.contenders import Extauthz
from bench.load import Load, medians
from bench.seeding import seed
from tests.support.fake_provider import FakeProvider
from tests.support.processes import free_port

_STUCK = "stuck"
_ARRIVAL_SECONDS = 1
_REDIRECTS = 20
_REPLY_SECONDS = 60
_NAVIGATION = (
    "GET /{} HTTP/1.1\r\nhost: {}\r\ncookie: {}\r\n"
    "sec-fetch-mode: navigate\r\naccept: text/html\r\nconnection: close\r\n\r\n"
)


def hanging_provider(plan, folder):
    # Not `hang`, which polls for each held request, and would take that time from Envoy's core.
    with FakeProvider({_STUCK: world.CLIENT_SECRET}, delay={"token": 3600}) as provider:
        oidc = {"issuer": provider.issuer, "clientId": _STUCK, "clientSecret": world.CLIENT_SECRET}
        tenants = {_STUCK: {"oidc": oidc, "modules": {world.MODULE: {}}}}
        unused = f"http://127.0.0.1:{free_port()}"
        with Extauthz("isolation", folder, unused, tenant_count=1, tenants=tenants) as service:
            load = Load(service, seed(service, 1))
            load.warm_up()
            hanging, quiet = [], []
            for _ in range(plan.hangs):
                hanging.append(_while_signing_in(service, load, plan.logins))
                quiet.append(load.run(2 * plan.seconds))
    return {"quiet": medians(quiet), "hanging": medians(hanging)}


def _while_signing_in(service, load, logins):
    """From the first user's arrival until the service has given up on the last."""

    async def arrive(number):
        await asyncio.sleep(number / logins * _ARRIVAL_SECONDS)
        return await _sign_in(service.url(_STUCK))

    async def everyone():
        return await asyncio.gather(*map(arrive, range(logins)))

    load.start()
    reasons = set(uvloop.run(everyone()))
    figures = load.finish(now=True)
    if reasons != {"provider_unavailable"}:
        raise RuntimeError(f"the logins should all have met the hanging provider, but ended in {reasons}")
    return figures


async def _sign_in(url):
    """The reason where the redirects end. Leaner than the tests' browser, since it shares Envoy's core."""
    cookies = defaultdict(list)
    for _ in range(_REDIRECTS):
        host, target = url.split("/", 3)[2:]
        reader, writer = await asyncio.open_connection("127.0.0.1", host.rpartition(":")[2])
        writer.write(_NAVIGATION.format(target, host, "; ".join(cookies[host])).encode())
        async with asyncio.timeout(_REPLY_SECONDS):
            reply = (await reader.read()).decode()
        writer.close()
        cookies[host] += re.findall(r"(?im)^set-cookie: ([^;]+)", reply)
        if not (location := re.search(r"(?im)^location: (\S+)", reply)):
            return next(iter(re.findall(r"(?im)^x-extauthz-reason: (\w+)", reply)), reply[:12])
        url = location[1]
    return "a redirect loop"
