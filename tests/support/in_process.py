"""The flows with no Envoy and no process: for cases where neither can matter, or where time must jump.

    with InProcess(folder, two_tenants(provider.issuer)) as app:
        alice = app.browser("alice")
        assert alice.open(app.url("datalab.tenanta")).seen["x-user-id"] == "alice"
        app.clock.advance(300, provider)

Instances share one store. They run on a thread of their own, so tests are synchronous and may use threads;
`app.run(coroutine)` reaches `app.store` and `app.instances[n].engine`.
"""

import asyncio
import copy
import json
import logging
import threading
import time
import uuid
from urllib.parse import urlsplit

from extauthz.api.headers import check_headers
from extauthz.clients.keystone.api import KeystoneApi
from extauthz.clients.oidc.providers import OidcProviders
from extauthz.clients.store.memory.store import MemoryStore
from extauthz.config.compiling.inheritance import merge
from extauthz.config.sources.loading import load
from extauthz.policy.http.messages import Allow, Request
from extauthz.runtime.wiring import Engine, Ports
from extauthz.telemetry.logs import JsonFormatter
from extauthz.traffic.visit import Visit
from tests.support.browser import Browser, Reply, send_over_loopback
from tests.support.stack import DOMAIN


class Clock:
    """Real time, plus the jumps."""

    def __init__(self):
        self.offset = 0

    def __call__(self):
        return time.time() + self.offset

    def monotonic(self):
        return time.monotonic() + self.offset

    def advance(self, seconds, *fake_providers):
        self.offset += seconds
        for provider in fake_providers:
            provider.clock_offset += seconds


class _Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(json.loads(JsonFormatter().format(record)))


class Instance:
    """One replica. `send` stands in for Envoy and the echo application."""

    def __init__(self, app):
        self._app, clock = app, app.clock
        self.ports = Ports(app.store, OidcProviders(clock), KeystoneApi(), clock, clock.monotonic)
        self.engine = Engine(self.ports, app.snapshot.settings.store.cache_size)

    def send(self, method, url, headers, body):
        if urlsplit(url).port:  # a server of the test's own, such as the provider
            return send_over_loopback(method, url, headers, body)
        return self._app.run(self.answer(method, url, headers, body))

    async def answer(self, method, url, headers, body=None):
        snapshot, target = self._app.snapshot, "/" + "".join(url.split("/", 3)[3:]).partition("#")[0]
        request = Request(str(uuid.uuid4()), method, headers["host"], target, headers)
        outcome, _ = await self.engine.checker.check(Visit(request, snapshot))
        if isinstance(outcome, Allow) and request.host == snapshot.auth_host:
            outcome = await self.engine.auth_host.handle(snapshot, request, (body or "").encode())
        if not isinstance(outcome, Allow):
            rest = [each async for each in outcome.rest] if outcome.rest else []
            return Reply(url, outcome.status, check_headers(outcome.headers), outcome.body + "".join(rest))
        seen = headers | dict(check_headers(outcome.forwarding.set_headers))
        if outcome.cookie is not None:
            seen["cookie"] = outcome.cookie
        removed = {*outcome.forwarding.remove_headers, *outcome.remove_headers}
        seen = {name: value for name, value in seen.items() if value and name not in removed}
        return Reply(url, 200, [], json.dumps({"method": method, "path": target, "headers": seen}))


class InProcess:
    def __init__(self, folder, config, *, instances=1, store=MemoryStore):
        """`store` is called with the clock and the monotonic clock."""
        self.clock, self.config, self._path = Clock(), copy.deepcopy(config), folder / "in-process.yaml"
        self._count, self._open_store, self._log = instances, store, _Lines()
        self.reconfigure()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        logging.getLogger("extauthz").setLevel(logging.INFO)
        logging.getLogger("extauthz").addHandler(self._log)
        self.run(self._start())
        return self

    def __exit__(self, *_):
        self.run(self._stop())
        logging.getLogger("extauthz").removeHandler(self._log)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        self.store = self._open_store(self.clock, self.clock.monotonic)
        self.instances = [Instance(self) for _ in range(self._count)]
        self._tasks = [
            asyncio.create_task(job)
            for sessions in (each.engine.sessions for each in self.instances)
            for job in (self.store.follow(sessions.cache), sessions.activity.run())
        ]

    async def _stop(self):
        for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
        await asyncio.gather(*(each.ports.close() for each in self.instances))

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def reconfigure(self, **overrides):
        self.config = merge(self.config, overrides)
        self._path.write_text(json.dumps(self.config))
        self.snapshot = load(self._path, with_secrets=True)

    def url(self, site, path="/"):
        """`site` is module.tenant, or a whole host that ends in .test or .localhost."""
        host = site if site.endswith((".test", ".localhost")) else f"{site}.{DOMAIN}"
        return f"{urlsplit(self.config['authUrl']).scheme}://{host}{path}"

    def browser(self, user=None, *, instance=0, cookies=None, **options):
        """With another browser's `cookies`, it is that browser as another instance sees it."""
        browser = Browser(user, send=self.instances[instance].send, **options)
        browser.cookies = {} if cookies is None else cookies
        return browser

    def logs(self, **fields):
        return [line for line in self._log.lines if fields.items() <= line.items()]
