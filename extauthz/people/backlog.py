"""Writes that no request waits for."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from extauthz.common.single_flight import SingleFlight
from extauthz.policy.reasons import Refusal
from extauthz.telemetry.logs import describe_exception, log

T = TypeVar("T")

_MOST_ITEMS = 10_000
_BATCH = 100
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1
_FLUSH_SECONDS = 3


class Backlog(Generic[T]):
    """Each realm has its own task, so a shard that is down holds up only its tenants. A batch that the
    store did not take is written again, so `write` must be safe to repeat."""

    def __init__(self, name: str, write: Callable[[str, list[T]], Awaitable[None]]) -> None:
        self._name = name
        self._write = write
        self._waiting: dict[str, list[T]] = {}
        self._drains: SingleFlight[None] = SingleFlight()
        self._size = 0
        self._is_dropping = False

    def add(self, realm: str, item: T) -> None:
        # A realm with little waiting is always served, whatever the others have piled up.
        if self._size >= _MOST_ITEMS and len(self._waiting.get(realm, ())) >= _BATCH:
            if not self._is_dropping:
                cause = f"the store is behind by {self._size} {self._name}, so further ones are dropped"
                log("background_failure", logging.ERROR, cause=cause)
            self._is_dropping = True
            return
        self._size += 1
        self._waiting.setdefault(realm, []).append(item)
        if not self._drains.running(realm):
            # An empty context keeps these calls out of the trace of the request that happened to be first.
            contextvars.Context().run(self._drains.start, realm, lambda: self._drain(realm))

    async def _drain(self, realm: str) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        while batch := self._waiting[realm][:_BATCH]:
            try:
                await self._write(realm, batch)
            except Refusal:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            except Exception as error:
                log("background_failure", logging.ERROR, cause=describe_exception(error))
            del self._waiting[realm][: len(batch)]
            self._size -= len(batch)
        del self._waiting[realm]
        self._is_dropping &= self._size > 0

    async def flush(self, realm: str | None = None) -> None:
        """Waits until all is written, or for a few seconds if the store does not take it."""
        await self._drains.finish(_FLUSH_SECONDS, realm)

    async def close(self) -> None:
        await self.flush()
        await self._drains.cancel()
