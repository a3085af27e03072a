"""Connections to the primary, wherever it is."""

import asyncio
from dataclasses import replace
from typing import Protocol

from extauthz.clients.store.redis.connection import (
    Address,
    ClusterBehindPlainUrl,
    ConnectionLost,
    Link,
    NotPrimary,
    RedisFailure,
)
from extauthz.clients.store.redis.sentinel import Sentinels
from extauthz.config.schema.store_location import StoreLocation


def with_credentials(location: StoreLocation, source: StoreLocation) -> StoreLocation:
    return replace(
        location,
        username=source.username,
        password=source.password,
        sentinel_username=source.sentinel_username,
        sentinel_password=source.sentinel_password,
        ca_file=source.ca_file,
        cert_file=source.cert_file,
        key_file=source.key_file,
    )


class Witness(Protocol):
    async def rule_out_failover(self, address: Address, replicas: int) -> None:
        """Fails if that primary, which has so many replicas online, has been replaced."""


class Primary:
    def __init__(self, location: StoreLocation, witness: Witness | None = None) -> None:
        self.location = location
        self._witness = witness
        self._links: set[Link] = set()
        self._closed = False
        self._sentinels = (
            Sentinels(lambda: self.location, self.drop_links) if location.kind == "sentinel" else None
        )

    def set_credentials(self, source: StoreLocation) -> None:
        self.location = with_credentials(self.location, source)

    async def connect(self) -> Link:
        if self._closed:
            raise RedisFailure("the store was closed")
        address = await self._sentinels.locate() if self._sentinels else self.location.addresses[0]
        link = await Link.open(address, self.location)
        self._links.add(link)
        link.ended.add_done_callback(lambda _: self._links.discard(link))
        try:
            # A replica would answer reads, with sessions that may have ended since.
            hello = await link.call("HELLO", 2)
            facts = dict(zip(hello[::2], hello[1::2], strict=False))
            if facts.get(b"mode") == b"cluster" and self.location.kind != "cluster":
                scheme = "rediss" if self.location.tls else "redis"
                raise ClusterBehindPlainUrl(
                    f"{address[0]}:{address[1]} is a node of a Redis Cluster: start store.url with {scheme}+cluster://"
                )
            if facts.get(b"role") != b"master":
                raise NotPrimary(f"{address[0]}:{address[1]} is not a primary")
            if self._closed or (self._sentinels and self._sentinels.primary != address):
                raise ConnectionLost("the primary changed")
        except BaseException:
            link.close()
            raise
        return link

    def drop_links(self, cause: str) -> None:
        for link in list(self._links):
            link.close(ConnectionLost(cause))

    async def rule_out_failover(self, address: Address, replicas: int) -> None:
        """A primary that has been replaced may not know it yet. Its only sign is a missing replica."""
        if witness := self._sentinels or self._witness:
            await witness.rule_out_failover(address, replicas)

    async def close(self) -> None:
        self._closed = True
        links = list(self._links)
        for link in links:
            link.close()
        await asyncio.gather(*(link.wait_closed() for link in links))
        if self._sentinels:
            await self._sentinels.close()
