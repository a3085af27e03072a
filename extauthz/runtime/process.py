"""One serving process, from its start to a clean stop."""

import asyncio
import logging
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from extauthz.api.grpc.check import WireCheck
from extauthz.api.grpc.health import Health
from extauthz.api.ops import admin_app
from extauthz.api.web import web_app
from extauthz.runtime.listeners import grpc_listener, http_listener
from extauthz.runtime.review_tls import review_tls
from extauthz.runtime.sockets import CannotServe, GrpcEngine, Sockets, address_of
from extauthz.telemetry.logs import describe_exception, log

if TYPE_CHECKING:
    from extauthz.runtime.service import Service
    from extauthz.telemetry.spans import Spans

_LINGER_VARIABLE = "EXTAUTHZ_DRAIN_SECONDS"
_LINGER_SECONDS = 5.0
_QUIET_SHARE = 0.4
_SWITCH_SECONDS = 0.001  # how long a thread that reloads or scrapes may keep the event loop waiting


OpenService = Callable[[Path], "Service"]


def require_shared_store(service: "Service") -> None:
    if not service.shared_store:
        raise CannotServe(
            "memory:// keeps sessions inside one process; for several workers, set store.url to a Redis"
        )


def require_tracing_extra() -> "type[Spans]":
    try:
        from extauthz.telemetry.spans import Spans
    except ImportError as error:
        raise CannotServe(
            f"tracing needs OpenTelemetry ({error}); run pip install '.[otel]' in a clone, or remove the key"
        ) from None
    return Spans


def linger_seconds() -> float:
    """The longest that a stopping process goes on answering, while the proxies learn that it is not ready."""
    text = os.environ.get(_LINGER_VARIABLE) or str(_LINGER_SECONDS)
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    raise CannotServe(f"{_LINGER_VARIABLE} is {text!r}; write a number of seconds, as in 5")


class ServingProcess:
    def __init__(
        self, service: "Service", sockets: Sockets, engine: GrpcEngine, among_workers: bool = False
    ) -> None:
        self._service = service
        self._sockets = sockets
        self._reviews = service.settings.kubernetes_auth
        self._engine = engine
        self._among_workers = among_workers
        tracing = service.settings.tracing
        self._spans = spans = require_tracing_extra()(tracing.endpoint) if tracing else None
        check = spans.around_check(service.check) if spans else service.check
        self._check = WireCheck(check, service.refuse, traced=spans is not None)
        self._web = spans.around_web(service.web) if spans else service.web
        self._stopping = asyncio.Event()
        self._hurried = False
        self._broken = False

    def ready(self) -> bool:
        return self._service.ready and not self._stopping.is_set()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        """The process stops by itself, since with several workers a probe may never reach the broken one."""
        error = None if task.cancelled() else task.exception()
        if not self._stopping.is_set():
            cause = describe_exception(error) if error else "it ended"
            log("part_died", logging.ERROR, pid=os.getpid(), part=task.get_name(), cause=cause)
            self._broken = True
            self._stopping.set()

    def stop_now(self) -> None:
        """Calls in flight still finish, but no proxy is waited for."""
        self._hurried = True
        self._stopping.set()

    async def run(self) -> int:
        """Returns the exit status."""
        service, sockets, health = self._service, self._sockets, Health(self.ready)
        addresses = {name: address_of(each) for name, each in sockets.opened().items()}
        sys.setswitchinterval(_SWITCH_SECONDS)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        loop.add_signal_handler(signal.SIGINT, self.stop_now)
        async with AsyncExitStack() as stack:
            if self._spans:
                stack.push_async_callback(self._spans.close)
            await service.start()
            stack.push_async_callback(service.stop)
            for task in service.background:
                task.add_done_callback(self._ended)
            loop.add_signal_handler(signal.SIGHUP, service.reload)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
            if sockets.reviews and self._reviews:
                app, tls = web_app(service.review, service.refuse), review_tls(self._reviews, service.folder)
                reviews = http_listener(app, sockets.reviews, "reviews", **tls)
                (await stack.enter_async_context(reviews)).add_done_callback(self._ended)
            # gRPC comes first, so that whoever reads "ready" on the admin port finds it open.
            for listener in (
                grpc_listener(self._engine, self._check, health, sockets.grpc, self._among_workers),
                http_listener(web_app(self._web, service.refuse), sockets.web, "web"),
                http_listener(admin_app(self.ready, alive=lambda: not self._broken), sockets.admin),
            ):
                (await stack.enter_async_context(listener)).add_done_callback(self._ended)
            stack.callback(health.end_watches)
            sockets.close()  # the listeners hold copies, and the ports should close with them
            log("serving", logging.INFO, pid=os.getpid(), engine=self._engine, **addresses)
            await self._stopping.wait()
            log("stopping", pid=os.getpid())
            await self._linger()
        return int(self._broken)

    async def _linger(self) -> None:
        """Keeps answering until no more checks come, since a closed port would fail those still sent here."""
        if not self._check.calls and not self._among_workers:
            return
        now, longest = asyncio.get_running_loop().time, linger_seconds()
        # A worker cannot see the checks of the others, so it waits the whole time.
        quiet = longest if self._among_workers else longest * _QUIET_SHARE
        began = last_call = now()
        calls = self._check.calls
        while not self._hurried and now() - began < longest and now() - last_call < quiet:
            await asyncio.sleep(0.05)
            if calls != self._check.calls:
                calls, last_call = self._check.calls, now()
