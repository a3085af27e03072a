"""One primary and the connections to it. A single Redis is one shard, and a cluster has several."""

import contextlib
import time
from typing import Protocol

from extauthz.clients.store.redis.connection import Lane, Link, RedisFailure
from extauthz.clients.store.redis.feed import Feed
from extauthz.clients.store.redis.primary import Primary, Witness
from extauthz.clients.store.redis.scripts import prefix
from extauthz.config.schema.store_location import StoreLocation
from extauthz.sessions.store import RevocationListener

_WAIT_SECONDS = 0.75  # short enough that an ending queued behind a WAIT still arrives within a second
_LOGIN_WAIT_SECONDS = 0.1
_LOGIN_WAIT_PAUSE_SECONDS = 5


class Shard:
    def __init__(self, location: StoreLocation, witness: Witness | None = None) -> None:
        self.primary = Primary(location, witness)
        self._wait_seconds = min(_WAIT_SECONDS, location.timeout / 3)
        self._logins_wait_from = 0.0
        # WAIT holds up its link, so each kind of write that uses it has a lane apart from the reads.
        self._lanes = [Lane(self.primary.connect) for _ in range(4)]
        self.main, self.logins, self.refreshes, self.endings = self._lanes

    async def replicate_login(self, link: Link) -> None:
        """Best effort. After one miss, logins do not wait for a while."""
        if time.monotonic() >= self._logins_wait_from:
            with contextlib.suppress(RedisFailure):
                seconds = min(_LOGIN_WAIT_SECONDS, self._wait_seconds)
                if not await link.replicated(await link.online_replicas(), seconds):
                    self._logins_wait_from = time.monotonic() + _LOGIN_WAIT_PAUSE_SECONDS

    async def replicate(self, link: Link) -> bool:
        """Whether the writes made on `link` would outlive a failover. Fails if one is known to have begun."""
        replicas = await link.online_replicas()
        confirmed = await link.replicated(replicas, self._wait_seconds)
        await self.primary.rule_out_failover(link.address, replicas)
        return confirmed

    async def confirm(self, link: Link) -> None:
        if not await self.replicate(link):
            raise RedisFailure(f"not confirmed by all replicas in {self._wait_seconds:g} s")

    async def close(self) -> None:
        await self.primary.close()
        for lane in self._lanes:
            await lane.close()


class Shards(Protocol):
    """Knows which shard holds each realm."""

    async def of(self, realm: str) -> Shard: ...

    async def all(self) -> list[Shard]: ...

    def name_of(self, realm: str) -> str:
        """The name under which the feed of that shard reports."""

    async def relocate(self, failure: RedisFailure) -> None:
        """A call has failed in a way that says that its realm may live elsewhere by now."""

    async def follow(self, listener: RevocationListener) -> None: ...

    def set_credentials(self, location: StoreLocation) -> None: ...

    async def close(self) -> None: ...


class OneShard:
    def __init__(self, location: StoreLocation) -> None:
        self._shard = Shard(location)

    async def of(self, realm: str) -> Shard:
        return self._shard

    async def all(self) -> list[Shard]:
        return [self._shard]

    def name_of(self, realm: str) -> str:
        return ""

    async def relocate(self, failure: RedisFailure) -> None:
        self._shard.primary.drop_links(str(failure))  # the name may lead to the new primary by now

    async def follow(self, listener: RevocationListener) -> None:
        await Feed(self._shard.primary, listener, "", lambda: prefix("beat")).run()

    def set_credentials(self, location: StoreLocation) -> None:
        self._shard.primary.set_credentials(location)

    async def close(self) -> None:
        await self._shard.close()
