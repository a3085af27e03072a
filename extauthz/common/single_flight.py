"""One call in flight for each key."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SingleFlight(Generic[T]):
    """The work runs to its end even if everyone who waits for it is cancelled."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}

    def running(self, key: Hashable) -> bool:
        return key in self._tasks and not self._tasks[key].done()

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        """Returns the task that is running for the key, and starts one if there is none."""
        if not self.running(key):
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(lambda done: self._forget(key, done))
        return self._tasks[key]

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await asyncio.shield(self.start(key, work))

    def _forget(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if self._tasks.get(key) is task:
            del self._tasks[key]
        if not task.cancelled():
            task.exception()  # if every waiter has left, asyncio would log it as never retrieved

    async def finish(self, seconds: float, key: Hashable = None) -> None:
        """Waits for the work of one key, or else of all."""
        if tasks := [task for each, task in self._tasks.items() if key in (None, each)]:
            await asyncio.wait(tasks, timeout=seconds)

    async def cancel(self) -> None:
        if cancelled := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(cancelled)
