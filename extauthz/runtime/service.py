"""The service as the transports see it: the engine, its live configuration and its background work."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from extauthz.admin.stranded import warn_after_reload
from extauthz.config.schema.settings import Settings
from extauthz.config.snapshot import Snapshot
from extauthz.pages.brand import Brand
from extauthz.pages.layout import use_brand
from extauthz.policy.http.messages import Outcome, Request, Respond
from extauthz.policy.reasons import Refusal
from extauthz.runtime.connections import open_ports
from extauthz.runtime.live_config import LiveConfig
from extauthz.runtime.pauses import collect, keep_collecting
from extauthz.runtime.sockets import CannotServe
from extauthz.runtime.wiring import Engine
from extauthz.telemetry.logs import describe_exception, log
from extauthz.telemetry.metrics import CHECK_SECONDS, check_counter
from extauthz.traffic.refusals import refuse
from extauthz.traffic.visit import Visit


class Service:
    def __init__(self, config_path: Path) -> None:
        self._config = LiveConfig(config_path, self._reloaded)
        snapshot = self._config.snapshot
        use_brand(Brand(**snapshot.settings.branding.model_dump()))
        self.folder = config_path.absolute().parent
        self.shared_store = snapshot.secrets.store.kind != "memory"
        self._ports = open_ports(snapshot)
        self._engine = Engine(self._ports, snapshot.settings.store.cache_size)
        self._was_reloaded = asyncio.Event()
        self.background: list[asyncio.Task[None]] = []

    @property
    def settings(self) -> Settings:
        return self._config.snapshot.settings

    @property
    def ready(self) -> bool:
        """Once true, it stays so. If an outage of the store took every replica out of the load balancer,
        public paths, unmanaged hosts and the page that explains the outage would go with it."""
        return self._engine.sessions.cache.was_ever_confirmed and not self._config.snapshot.awaits_cluster

    async def start(self) -> None:
        if mistake := await self._ports.store.wrong_address():
            await self._ports.close()
            raise CannotServe(mistake)
        await self._config.share_through(self._ports.store)
        collect()  # the first collection is the slowest, and no check waits yet
        sessions = self._engine.sessions
        jobs: list[Callable[[], Coroutine[Any, Any, None]]] = [
            partial(self._ports.store.follow, sessions.cache),
            sessions.activity.run,
            sessions.skew.watch,
            self._warn_of_stranded_ids,
            self._config.run,
            keep_collecting,
        ]
        if self._config.watcher:
            jobs.append(self._config.watcher.run)
        self.background = [asyncio.create_task(_keep_running(job), name=_name_of(job)) for job in jobs]

    async def stop(self) -> None:
        await self._engine.refresher.finish()
        for task in self.background:
            task.cancel()
        await asyncio.gather(*self.background, return_exceptions=True)
        with suppress(Refusal):
            await self._engine.sessions.activity.flush(everything=True)
        await self._engine.people.close()
        await self._ports.close()

    def reload(self) -> None:
        self._config.reload()

    def _reloaded(self, snapshot: Snapshot) -> None:
        self._ports.store.set_credentials(snapshot.secrets.store)
        use_brand(Brand(**snapshot.settings.branding.model_dump()))
        self._was_reloaded.set()

    async def _warn_of_stranded_ids(self) -> None:
        before = self._config.snapshot.tenants
        while await self._was_reloaded.wait():
            self._was_reloaded.clear()
            before = await warn_after_reload(self._ports.store, before, self._config.snapshot)

    async def check(self, request: Request) -> Outcome:
        started = perf_counter()
        visit = Visit(request, self._config.snapshot)
        outcome, reason = await self._engine.checker.check(visit)
        check_counter(visit.tenant, visit.module, reason).inc()
        CHECK_SECONDS.observe(perf_counter() - started)
        return outcome

    async def web(self, request: Request, body: bytes) -> Respond:
        return await self._engine.auth_host.handle(self._config.snapshot, request, body)

    async def review(self, request: Request, body: bytes) -> Respond:
        return await self._engine.reviews.handle(self._config.snapshot, request, body)

    def refuse(self, request: Request, refusal: Refusal) -> Respond:
        check_counter("", "", refusal.reason).inc()
        return refuse(Visit(request, self._config.snapshot), refusal)


def _name_of(job: Callable[[], object]) -> str:
    return (job.func if isinstance(job, partial) else job).__qualname__


async def _keep_running(job: Callable[[], Coroutine[Any, Any, None]]) -> None:
    while True:
        try:
            await job()
        except Exception as error:
            log("background_failure", logging.ERROR, cause=describe_exception(error))
        await asyncio.sleep(1)
