"""The revocation feed, which tells this process of every session that any replica ends.

The script that ends sessions also publishes their ids on a Redis channel. Each process subscribes to it and
drops those sessions from its cache, so a warm check never has to ask Redis. Redis keeps no message for a
subscriber that is cut off, so the process must know that it has missed none. For that, it publishes a
heartbeat to itself twice a second. Redis delivers to a connection in the order of publishing, so a
heartbeat that comes back proves that every earlier ending has arrived. The cache is trusted only while
such proof is recent. When a link breaks or falls silent, the cache is reset and the feed subscribes again.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from extauthz.clients.store.redis.connection import (
    Moved,
    Moving,
    NotPrimary,
    OutOfMemory,
    RedisFailure,
    checked,
)
from extauthz.clients.store.redis.primary import Primary
from extauthz.clients.store.redis.scripts import HEARTBEAT, NAMESPACE
from extauthz.sessions.store import RevocationListener
from extauthz.telemetry.logs import log

_BEAT_SECONDS = 0.5
_SILENCE_SECONDS = 2.5
_RETRY_SECONDS = 0.25


def channel(database: int, name: str) -> str:
    """Channels are shared by all databases of a server, hence the number."""
    return f"{NAMESPACE}db{database}:{name}"


class Feed:
    def __init__(
        self,
        primary: Primary,
        listener: RevocationListener,
        shard: str,
        heartbeat_key: Callable[[], str | None],
    ) -> None:
        """`heartbeat_key` gives a key that this primary serves, or None if no heartbeat can be trusted."""
        self._shard = shard
        self._heartbeat_key = heartbeat_key
        self._primary = primary
        self._listener = listener
        self._endings = channel(primary.location.database, "ended").encode()
        self._heard_at = 0.0
        self._down = False

    async def run(self) -> None:
        while True:
            try:
                await self._follow_one_link()
            except RedisFailure as failure:
                if isinstance(failure, NotPrimary):
                    self._primary.drop_links(str(failure))
                if isinstance(failure, OutOfMemory):
                    # A full Redis 8.8 takes no subscriber, but sessions can be read from it. So the process
                    # is ready, and trusts no cache.
                    self._listener.feed_confirmed(float("-inf"), self._shard)
                if not self._down:
                    self._down = True
                    log("store_feed_lost", logging.WARNING, cause=str(failure))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow_one_link(self) -> None:
        beats = channel(self._primary.location.database, f"beat:{secrets.token_hex(8)}")
        with ExitStack() as cleanup:
            subscriber = await self._primary.connect()
            cleanup.callback(subscriber.close)
            # Heartbeats have a link of their own, so that no queue of calls delays them.
            sender = await self._primary.connect()
            cleanup.callback(sender.close)
            subscriber.on_message = self._receive
            await subscriber.call("SUBSCRIBE", self._endings)
            await subscriber.call("SUBSCRIBE", beats)
            self._listener.feed_reset(self._shard)
            cleanup.callback(self._listener.feed_reset, self._shard)
            self._heard_at = time.monotonic()
            while time.monotonic() - self._heard_at < _SILENCE_SECONDS:
                key = self._heartbeat_key()
                beat = [sender.send("EVAL", HEARTBEAT, 1, key, beats, repr(time.monotonic()))] if key else []
                ends = [subscriber.ended, sender.ended]
                await asyncio.wait(ends, timeout=_BEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                for outcome in (*ends, *beat):
                    if outcome.done():
                        with suppress(Moved, Moving):  # the next heartbeat uses another slot
                            checked(outcome.result())
            raise RedisFailure(f"no heartbeat came back in {_SILENCE_SECONDS} s")

    def _receive(self, source: bytes, message: bytes) -> None:
        if source == self._endings:
            realm, *session_ids = message.decode().split()
            # A cluster passes each message on to all of its nodes, so the listener may hear it several times.
            for session_id in session_ids:
                self._listener.session_ended(realm, session_id)
            return
        self._heard_at = time.monotonic()
        self._listener.feed_confirmed(float(message), self._shard)
        if self._down:
            self._down = False
            log("store_feed_restored")
