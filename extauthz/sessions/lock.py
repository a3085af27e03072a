"""One writer at a time for a session, across all replicas.

The holder renews its lock while it works, so a lock expires only if its holder has died or cannot reach the
store. In the second case the holder may have the only refresh token that still works. The store therefore
remembers a holder who has not unlocked, and gives the lock to nobody else unasked. Another replica asks to
take over only after the store has answered it for GRACE_SECONDS, which gives the holder that long to return.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from extauthz.common.sealing import random_name
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.store import LockStore

LOCK_SECONDS = 20
GRACE_SECONDS = 8  # less than a request waits, so that a dead holder's expired lock refuses no request
HOLDER_SECONDS = 600  # how long a holder is remembered, and so the longest outage that it can wait out
_RENEW_SECONDS = 4
_POLL_SECONDS = 0.1
_SLOWEST_POLL_SECONDS = 0.5

_background: set[asyncio.Task[None]] = set()  # asyncio may collect a task that nothing refers to


class Lease:
    def __init__(self, store: LockStore, realm: str, session_id: str) -> None:
        self._store = store
        self._lock = realm, session_id, random_name()
        self._taken_at = float("-inf")

    def is_fresh(self) -> bool:
        """False long after the lock was taken: this process may have stalled, and another taken over."""
        return time.monotonic() - self._taken_at < LOCK_SECONDS / 2

    async def take(self) -> None:
        # Only the pauses are counted, so that time in which the store did not answer is left out.
        waited, self._taken_at = 0.0, time.monotonic()
        while not await self._try(take_over=waited >= GRACE_SECONDS):
            if waited > LOCK_SECONDS:
                raise not_renewed("another replica holds the session's refresh lock")
            pause = min(_POLL_SECONDS + waited / 8, _SLOWEST_POLL_SECONDS)
            await asyncio.sleep(pause)
            waited, self._taken_at = waited + pause, time.monotonic()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(Refusal):
                await self._try()

    async def release(self) -> None:
        try:
            await self._store.unlock(*self._lock)
        except Refusal:
            _in_background(self.release_when_possible())

    async def release_when_possible(self) -> None:
        """A lock that was left behind would stall the user after an outage."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLDER_SECONDS):
                while True:
                    await asyncio.sleep(_SLOWEST_POLL_SECONDS)
                    with suppress(Refusal):
                        return await self._store.unlock(*self._lock)

    async def _try(self, *, take_over: bool = False) -> bool:
        return await self._store.lock(*self._lock, LOCK_SECONDS, linger=HOLDER_SECONDS, take_over=take_over)


@asynccontextmanager
async def session_lock(store: LockStore, realm: str, session_id: str) -> AsyncIterator[Lease]:
    lease = Lease(store, realm, session_id)
    try:
        await lease.take()
    except Refusal:  # the store may yet carry out a command that timed out
        _in_background(lease.release_when_possible())
        raise
    keeping = _in_background(lease.keep())
    try:
        yield lease
    finally:
        keeping.cancel()
        await lease.release()


def _in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    return task


def not_renewed(cause: str) -> Refusal:
    detail = "Your session could not be renewed just now. You are still signed in."
    return Refusal(Reason.PROVIDER_UNAVAILABLE, detail, cause=cause)
