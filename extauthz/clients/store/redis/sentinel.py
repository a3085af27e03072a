"""Which server is the primary, according to the sentinels.

redis-py's Sentinel client believes the first sentinel that answers, and asks only when it connects. But an
old primary can stay up and take writes for seconds after a failover, and a revocation written there is lost.
So this asks all sentinels in the background, and believes the highest epoch, which each failover raises.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from extauthz.clients.store.redis.connection import Address, Lane, Link, RedisFailure
from extauthz.config.schema.store_location import StoreLocation

_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 0.1  # a slower answer counts in the next round
_FRESH_SECONDS = 2
_ATTACHED_REPLICA = re.compile(rb"state=online,offset=\d+,lag=[01]\b")


@dataclass(frozen=True, slots=True)
class _View:
    primary: Address
    epoch: int
    replicas: int
    deposing: Address | None  # the server that a failover in progress replaces
    heard_at: float


class Sentinels:
    def __init__(self, location: Callable[[], StoreLocation], on_change: Callable[[str], None]) -> None:
        self.primary: Address | None = None  # None while nothing vouches for one
        self._location = location
        self._on_change = on_change
        self._lanes = {address: Lane(partial(self._connect, address)) for address in location().addresses}
        self._views: dict[Address, _View] = {}
        self._failures: dict[Address, str] = {}
        self._chosen: _View | None = None
        self._doubts = 0
        self._settled = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: asyncio.Task[None] | None = None

    async def locate(self) -> Address:
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._location().timeout):
                await self._settled.wait()
        if self.primary is None:
            causes = "; ".join(self._failures.values()) or "no answer"
            raise RedisFailure(f"too few sentinels name a primary: {causes}")
        return self.primary

    async def rule_out_failover(self, address: Address, replicas: int) -> None:
        """If the primary lacks a replica, that one may have been promoted, and the write would be lost."""
        if self._chosen and replicas < self._chosen.replicas:
            await self._ask_all()
            self._choose()
            if any(view.deposing == address for view in self._fresh_views()):
                raise RedisFailure("a failover is in progress")
        if self.primary != address or self._chosen is None or self._chosen.primary != address:
            raise RedisFailure("the primary changed")

    async def close(self) -> None:
        tasks = [*self._tasks, *filter(None, [self._watcher])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for lane in self._lanes.values():
            await lane.close()

    async def _connect(self, address: Address) -> Link:
        return await Link.open(address, self._location(), sentinel=True)

    async def _watch(self) -> None:
        while True:
            await self._ask_all()
            self._choose()
            if self._chosen and (self._enough_answer() or await self._keeps_its_replicas(self._chosen)):
                self._doubts = 0
                self._announce(self._chosen.primary)
            else:
                self._doubts += 1
                if self._doubts > 1:  # one round can be lost to a pause of this process
                    self._announce(None)
            if self.primary or len(self._failures) == len(self._lanes):
                self._settled.set()
            await asyncio.sleep(_POLL_SECONDS if self.primary else _PATIENCE_SECONDS)

    def _announce(self, primary: Address | None) -> None:
        previous, self.primary = self.primary, primary
        if previous not in (None, primary):
            self._on_change("the primary changed" if primary else "no sentinel vouches for the primary")

    async def _ask_all(self) -> None:
        tasks = [asyncio.create_task(self._ask(address)) for address in self._lanes]
        for task in tasks:
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        await asyncio.wait(tasks, timeout=_PATIENCE_SECONDS)

    async def _ask(self, sentinel: Address) -> None:
        lane, name = self._lanes[sentinel], self._location().service_name or ""
        try:
            pairs = await lane.call("SENTINEL", "MASTER", name)
            # This names the promoted server as soon as the epoch rises; MASTER does so only later.
            host, port = await lane.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
            facts = dict(zip(pairs[::2], pairs[1::2], strict=True))
            monitored = facts[b"ip"].decode(), int(facts[b"port"])
            self._views[sentinel] = _View(
                primary=(host.decode(), int(port)),
                epoch=int(facts[b"config-epoch"]),
                replicas=int(facts[b"num-slaves"]),
                deposing=monitored if b"failover_in_progress" in facts[b"flags"] else None,
                heard_at=time.monotonic(),
            )
            self._failures.pop(sentinel, None)
        except RedisFailure as failure:
            self._failures[sentinel] = str(failure)
        except (KeyError, TypeError, ValueError):
            self._failures[sentinel] = f"{sentinel[0]}:{sentinel[1]}: not a sentinel's reply"

    def _fresh_views(self) -> list[_View]:
        return [view for view in self._views.values() if time.monotonic() - view.heard_at < _FRESH_SECONDS]

    def _enough_answer(self) -> bool:
        """A failover needs a majority, so any half of the sentinels includes one that took part."""
        return 2 * len(self._fresh_views()) >= len(self._lanes)

    def _choose(self) -> None:
        views, chosen = self._fresh_views(), self._chosen
        if not views:
            return
        best = max(views, key=lambda v: (v.epoch, bool(chosen and v.primary == chosen.primary), v.replicas))
        # Epochs start again when a set is rebuilt, but a minority that lags must not lead us back.
        agreeing = sum(view.primary == best.primary for view in views)
        if (
            chosen is None
            or best.epoch > chosen.epoch
            or (best.epoch, best.primary) == (chosen.epoch, chosen.primary)
            or 2 * agreeing > len(self._lanes)
        ):
            self._chosen = best

    async def _keeps_its_replicas(self, view: _View) -> bool:
        """Tests the primary when no sentinel answers. If all its replicas follow it, none was promoted."""
        try:
            async with asyncio.timeout(_FRESH_SECONDS / 2):
                link = await Link.open(view.primary, self._location())
                try:
                    info = await link.call("INFO", "replication")
                finally:
                    link.close()
        except (RedisFailure, TimeoutError):
            return False
        return b"role:master" in info and len(_ATTACHED_REPLICA.findall(info)) >= view.replicas
