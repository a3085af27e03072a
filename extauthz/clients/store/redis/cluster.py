"""Which primary of a Redis Cluster holds each realm.

A realm is a hash tag, so all of a tenant's keys are in one slot, and no call spans two shards. The map of
slots is read twice a second and after each redirection. redis-py hashes the keys and parses the map. Its
cluster client is left out for two reasons: it has the cost of its pools, and it follows `ASK`.

`ASK` must not be followed. A script names only its realm's prefix, which is never a key, so a slot that is
being moved answers `ASK` from its first moment, when the target has none of the keys yet. The target would
then say that a live session does not exist, and hand out a user id that is held. So `ASK` means "try later".

A heartbeat proves the order of messages on one node only, so each shard has a revocation feed of its own.
A shard that fails, or whose slots change, costs the cache only that shard's tenants.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

from redis.cluster import parse_cluster_slots
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from extauthz.clients.store.redis.connection import Address, Lane, Link, Moved, NotPrimary, RedisFailure
from extauthz.clients.store.redis.feed import Feed
from extauthz.clients.store.redis.primary import with_credentials
from extauthz.clients.store.redis.scripts import prefix
from extauthz.clients.store.redis.shard import Shard
from extauthz.common.limits import TENANTS
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.store_location import StoreLocation
from extauthz.sessions.store import RevocationListener

_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 0.2  # for one node, before the next is asked as well
_FRESH_SECONDS = 2.5

_Ranges = list[tuple[int, int]]


@lru_cache(maxsize=2 * TENANTS)
def slot_of(realm: str) -> int:
    return int(key_slot(prefix(realm).encode()))


def _name(address: Address) -> str:
    return f"{address[0]}:{address[1]}"


class ClusterShards:
    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        self._nodes = list(location.addresses)  # those to ask for the map, the most promising first
        self._lanes: dict[Address, Lane] = {}
        self._shards: dict[Address, Shard] = {}
        self._ranges: dict[Address, _Ranges] = {}
        self._replicas: dict[Address, list[Address]] = {}
        self._owners: list[Address | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        self._read_at = float("-inf")
        self._flight: SingleFlight[None] = SingleFlight()
        self._listeners: list[RevocationListener] = []

    async def of(self, realm: str) -> Shard:
        slot = slot_of(realm)
        if self._owners[slot] is None:
            await self._read_map()
        if (owner := self._owners[slot]) is None:
            raise RedisFailure(f"no node of the cluster serves slot {slot}")
        return self._shards[owner]

    async def all(self) -> list[Shard]:
        await self._read_map()
        return list(self._shards.values())

    def name_of(self, realm: str) -> str:
        owner = self._owners[slot_of(realm)]
        return _name(owner) if owner else ""

    async def relocate(self, failure: RedisFailure) -> None:
        # The node that a redirection names knows of the move first. After any other failure, the node
        # that gave the last map may be the one that is cut off.
        self._prefer(failure.target if isinstance(failure, Moved) else self._nodes[-1])
        with contextlib.suppress(RedisFailure):
            await self._read_map()

    async def rule_out_failover(self, address: Address, replicas: int) -> None:
        """A replica that its primary lacks may have been promoted, and is then the first to know."""
        known = self._replicas.get(address, [])
        for source, reply in await asyncio.gather(*map(self._ask, known)) if replicas < len(known) else ():
            if isinstance(reply, list) and reply:
                spans = parse_cluster_slots(reply, current_host=source[0]).values()
                if any(nodes["primary"] == source for nodes in spans):
                    raise NotPrimary(f"{_name(source)} has replaced {_name(address)}")
        if address not in self._replicas:
            raise NotPrimary(f"{_name(address)} is no longer a primary")

    async def follow(self, listener: RevocationListener) -> None:
        feeds: dict[Shard, asyncio.Task[None]] = {}
        self._listeners.append(listener)
        try:
            while True:
                with contextlib.suppress(RedisFailure):
                    await self._read_map()
                for shard in feeds.keys() - self._shards.values():
                    feeds[shard].cancel()
                    await asyncio.wait([feeds.pop(shard)])
                for address, shard in self._shards.items():
                    if shard not in feeds:
                        key = partial(next, self._heartbeat_keys(address))
                        feed = Feed(shard.primary, listener, _name(address), key)
                        feeds[shard] = asyncio.create_task(feed.run())
                    elif feeds[shard].done():
                        feeds[shard].result()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._listeners.remove(listener)
            for task in feeds.values():
                task.cancel()
            await asyncio.gather(*feeds.values(), return_exceptions=True)

    def set_credentials(self, location: StoreLocation) -> None:
        self._location = with_credentials(self._location, location)
        for shard in self._shards.values():
            shard.primary.set_credentials(location)

    async def close(self) -> None:
        await self._flight.cancel()
        connections: list[Shard | Lane] = [*self._shards.values(), *self._lanes.values()]
        await asyncio.gather(*(each.close() for each in connections))

    def _heartbeat_keys(self, address: Address) -> Iterator[str | None]:
        """Keys in that shard's slots, so that a node which has lost its place refuses the heartbeat.

        Each is in another slot than the last, since a slot that is being moved refuses it too. With an old
        map there is none: a tenant may have moved to a shard whose feed nobody follows.
        """
        for number in itertools.count():
            if address not in self._ranges or time.monotonic() - self._read_at > _FRESH_SECONDS:
                yield None
            elif self._owners[key_slot(b"%d" % number)] == address:
                yield prefix(str(number))

    def _prefer(self, address: Address) -> None:
        self._nodes = list(dict.fromkeys([address, *self._nodes]))

    async def _read_map(self) -> None:
        await self._flight.run("map", self._ask_nodes)

    async def _ask_nodes(self) -> None:
        """Takes the first answer. A node that is frozen delays it only by a moment."""
        waiting, asked = list(self._nodes), set[asyncio.Task[tuple[Address, object]]]()
        failures = []
        try:
            while waiting or asked:
                if waiting:
                    asked.add(asyncio.create_task(self._ask(waiting.pop(0))))
                patience = _PATIENCE_SECONDS if waiting else None
                done, asked = await asyncio.wait(asked, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                for address, reply in [task.result() for task in done]:
                    if isinstance(reply, list) and reply:
                        return await self._adopt(address, reply)
                    failures.append(str(reply or f"{_name(address)} knows of no slot"))
        finally:
            for task in asked:
                task.cancel()
        if any("cluster support disabled" in failure for failure in failures):
            raise RedisFailure("this Redis is no cluster: drop +cluster from store.url")
        raise RedisFailure(f"no node of the cluster answers: {'; '.join(failures)}")

    async def _ask(self, address: Address) -> tuple[Address, object]:
        if address not in self._lanes:
            self._lanes[address] = Lane(lambda: Link.open(address, self._location))
        try:
            return address, await self._lanes[address].call("CLUSTER", "SLOTS")
        except RedisFailure as failure:
            return address, failure

    async def _adopt(self, source: Address, reply: list[object]) -> None:
        ranges: dict[Address, _Ranges] = {}
        members: list[Address] = []
        self._replicas = {}
        for span, nodes in parse_cluster_slots(reply, current_host=source[0]).items():
            ranges.setdefault(nodes["primary"], []).append(span)
            self._replicas[nodes["primary"]] = nodes["replicas"]
            members += [nodes["primary"], *nodes["replicas"]]
        self._nodes = list(dict.fromkeys([source, *self._nodes, *members]))
        self._nodes = [each for each in self._nodes if each in (source, *members, *self._location.addresses)]
        self._read_at = time.monotonic()
        unused: list[Lane | Shard] = [self._lanes.pop(each) for each in self._lanes.keys() - self._nodes]
        if ranges != self._ranges:
            changed = [each for each in self._ranges if ranges.get(each) != self._ranges[each]]
            self._ranges, self._owners = ranges, [None] * REDIS_CLUSTER_HASH_SLOTS
            for address, spans in ranges.items():
                if address not in self._shards:
                    self._shards[address] = Shard(replace(self._location, addresses=(address,)), self)
                for first, last in spans:
                    self._owners[first : last + 1] = [address] * (last + 1 - first)
            unused += [self._shards.pop(each) for each in self._shards.keys() - ranges.keys()]
            for listener, address in itertools.product(self._listeners, changed):
                listener.feed_reset(_name(address))
        await asyncio.gather(*(each.close() for each in unused))
