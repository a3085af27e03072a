"""What every operation on Redis shares: finding the shard, timing, and turning failures into refusals."""

import asyncio
import functools
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from extauthz.clients.store.redis.cluster import ClusterShards
from extauthz.clients.store.redis.connection import (
    ConnectionLost,
    Link,
    Moved,
    Moving,
    NotPrimary,
    RedisFailure,
    Word,
)
from extauthz.clients.store.redis.feed import channel
from extauthz.clients.store.redis.scripts import Script, prefix
from extauthz.clients.store.redis.shard import OneShard, Shards
from extauthz.config.schema.store_location import StoreLocation
from extauthz.policy.reasons import Reason, Refusal
from extauthz.telemetry.metrics import call_seconds
from extauthz.telemetry.tracing import trace_call

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Operations")

BATCH = 250  # items in one command: a few milliseconds of Redis's time
_MOVE_POLL_SECONDS = 0.02


def operation(
    method: Callable[Concatenate[S, P], Awaitable[T]],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Times a method, repeats it while its realm moves between shards, and turns failures into refusals."""

    @functools.wraps(method)
    async def guarded(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        started, result = time.perf_counter(), "error"
        try:
            while True:
                try:
                    value = await method(self, *args, **kwargs)
                    result = "ok"
                    return value
                except (Moved, Moving) as failure:
                    if time.perf_counter() - started > self._timeout:
                        raise
                    if isinstance(failure, Moved):
                        await self._shards.relocate(failure)
                    await asyncio.sleep(_MOVE_POLL_SECONDS)
        except RedisFailure as failure:
            if isinstance(failure, NotPrimary):
                await self._shards.relocate(failure)
            raise Refusal(Reason.STORE_UNAVAILABLE, cause=f"Redis: {failure}") from None
        finally:
            seconds = time.perf_counter() - started
            call_seconds("redis", method.__name__, result).observe(seconds)
            trace_call("redis", method.__name__, result, seconds)

    return guarded


def milliseconds(seconds: float) -> int:
    return max(1, math.ceil(seconds * 1000))


def encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # JSON can carry half a surrogate pair


def decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


class Operations:
    def __init__(self, location: StoreLocation) -> None:
        self._shards: Shards = ClusterShards(location) if location.kind == "cluster" else OneShard(location)
        self._endings_channel = channel(location.database, "ended")
        self._timeout = location.timeout

    def set_credentials(self, location: StoreLocation) -> None:
        """For new connections. Those that are open stay authenticated."""
        self._shards.set_credentials(location)

    def shard_of(self, realm: str) -> str:
        return self._shards.name_of(realm)

    async def _repeatable(self, script: Script, realm: str, *arguments: Word) -> Any:
        """For a script that may run twice."""
        lane = (await self._shards.of(realm)).main
        link = await lane.link()
        try:
            return await script.run(link, realm, *arguments)
        except ConnectionLost:
            return await script.run(await lane.link(), realm, *arguments)

    async def _read(self, realm: str, *words: Word) -> Any:
        return await (await self._shards.of(realm)).main.call(*words)

    async def _link(self, realm: str) -> Link:
        """For a command that must not run twice."""
        return await (await self._shards.of(realm)).main.tested_link()

    async def _whole_hash(self, realm: str, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        link, cursor = await self._link(realm), None  # a cursor is good for one server only
        while cursor != b"0":
            cursor, page = await link.call("HSCAN", prefix(realm) + name, cursor or 0, "COUNT", BATCH)
            found.update(zip(map(decode, page[::2]), map(decode, page[1::2]), strict=True))
        return found
