"""A time-out for a reply that cannot be asked for again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_STALL_SECONDS = 0.25
_CATCH_UP_SECONDS = 1


@asynccontextmanager
async def timeout_while_awake(seconds: float) -> AsyncIterator[None]:
    """If the time ran out while this process was frozen, the reply may be waiting, and gets a moment more."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds

    def expire() -> None:
        now = loop.time()
        timeout.reschedule(now + _CATCH_UP_SECONDS * (now - deadline > _STALL_SECONDS))

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(seconds, expire)
        try:
            yield
        finally:
            timer.cancel()
