"""A queue of names to reconcile, worked off by a few tasks at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

WORKERS = 8
_BACKGROUND_WORKERS = 3  # the others stay free for what somebody is waiting for
_FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 15.0
# If something else keeps changing an object back, the two take turns at this pace and no faster.
_REPAIR_SECONDS = 0.5


class WorkQueue(Generic[T]):
    """A name waits once however often it is added, and no two tasks have the same name at a time.

    `reconcile` returns whether it succeeded. If not, the name comes back after a wait that grows.
    """

    def __init__(self, reconcile: Callable[[T], Awaitable[bool]]) -> None:
        self._reconcile = reconcile
        self._urgent: dict[T, None] = {}
        self._background: dict[T, None] = {}
        self._running: dict[T, bool] = {}  # to whether it is urgent
        self._timers: dict[T, asyncio.TimerHandle] = {}
        self._finished: dict[T, float] = {}
        self._wake = asyncio.Event()
        self.failing: dict[T, float] = {}  # to the last wait

    def add(self, name: T, *, urgent: bool = True) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if urgent:
            self._background.pop(name, None)
            self._urgent[name] = None
        elif name not in self._urgent:
            self._background[name] = None
        self._wake.set()

    def repair(self, name: T) -> None:
        finished = time.monotonic() if name in self._running else self._finished.get(name, 0)
        self._add_later(name, finished + _REPAIR_SECONDS - time.monotonic(), urgent=True)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(WORKERS):
                tasks.create_task(self._work())

    def _add_later(self, name: T, seconds: float, *, urgent: bool) -> None:
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(name):
            if timer.when() <= loop.time() + seconds:
                return
            timer.cancel()
        self._timers[name] = loop.call_later(seconds, lambda: self.add(name, urgent=urgent))

    def _take(self) -> tuple[T, bool] | None:
        has_room = sum(not urgent for urgent in self._running.values()) < _BACKGROUND_WORKERS
        for queue in (self._urgent, self._background) if has_room else (self._urgent,):
            # The newest comes first, so that a fresh change does not wait behind thousands.
            for name in reversed(queue):
                if name not in self._running:
                    del queue[name]
                    return name, queue is self._urgent
        return None

    async def _work(self) -> None:
        while True:
            while not (taken := self._take()):
                self._wake.clear()
                await self._wake.wait()
            name, self._running[name] = taken
            try:
                succeeded = await self._reconcile(name)
            finally:
                del self._running[name]
                self._wake.set()
            self._finished[name] = time.monotonic()
            if succeeded:
                self.failing.pop(name, None)
            else:
                wait = min(2 * self.failing.get(name, _FIRST_RETRY_SECONDS / 2), LONGEST_RETRY_SECONDS)
                self.failing[name] = wait
                self._add_later(name, wait, urgent=False)
            await asyncio.sleep(0)  # a name with nothing to write never waits, and would starve the watches
