"""The memory store's tables."""

import asyncio
import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter

from extauthz.clients.store.memory.expiring import Expiring
from extauthz.common.clock import Clock
from extauthz.common.sealing import random_name
from extauthz.people.store import ABSENT, STANDING_CHANGED, Table, Write, Written, tag_of
from extauthz.sessions.store import RevocationListener


class _Rows:
    def __init__(self) -> None:
        self.values: Expiring[bytes] = Expiring()
        self.order: list[tuple[str, str]] = []  # each row's tag and key as one text, and its key

    def _unlist(self, key: str, value: bytes) -> None:
        del self.order[bisect.bisect_left(self.order, (tag_of(value) + key, key))]

    def trim(self, now: float, cap: float = math.inf) -> None:
        for key, value in self.values.trim(now, cap):
            self._unlist(key, value)

    def write(self, table: Table, write: Write, now: float) -> Written:
        held = self.values.get(write.key)
        if write.expected not in (None, held or ABSENT) or (held is None and write.value is None):
            return Written.NOTHING
        if held is not None:
            self._unlist(write.key, held)
        if write.value is None:
            self.values.pop(write.key)
            return Written.DONE
        if held is None:
            if len(self.order) >= table.cap and not table.evicts:
                return Written.FULL
            self.trim(now, table.cap - 1)
        bisect.insort(self.order, (tag_of(write.value) + write.key, write.key))
        kept = math.inf if held is None else self.values.deadline(write.key)
        self.values.set(write.key, write.value, kept if write.ttl is None else now + write.ttl)
        return Written.DONE


class RealmTables:
    def __init__(self) -> None:
        self.rows: defaultdict[str, _Rows] = defaultdict(_Rows)
        self.counters: Counter[str] = Counter()
        self.version: bytes | None = None


class MemoryTables:
    """The part of `MemoryStore` that keeps the tables of a `TableStore`."""

    _clock: Clock
    _listeners: list[RevocationListener]
    _tables: defaultdict[str, RealmTables]

    def _rows(self, realm: str, table: Table) -> _Rows:
        rows = self._tables[realm].rows[table.name]
        rows.trim(self._clock())
        return rows

    def _announce_standing(self, realm: str) -> None:
        for listener in self._listeners:
            listener.session_ended(realm, STANDING_CHANGED)

    async def write_rows(self, realm: str, table: Table, writes: Sequence[Write]) -> list[Written]:
        rows, results = self._rows(realm, table), []
        for write in writes:
            results.append(rows.write(table, write, self._clock()))
            if results[-1] is Written.DONE:
                self._tables[realm].counters.update(write.counts)
        if table.decides:
            self._tables[realm].version = random_name().encode()
            self._announce_standing(realm)
        return results

    async def read_rows(self, realm: str, table: Table, keys: Sequence[str]) -> dict[str, bytes]:
        values = self._rows(realm, table).values
        return {key: value for key in keys if (value := values.get(key)) is not None}

    async def page_rows(
        self, realm: str, table: Table, after: str, limit: int, *, descending: bool = False
    ) -> list[tuple[str, bytes]]:
        await asyncio.sleep(0)  # a reader of many pages must let checks through
        rows = self._rows(realm, table)
        if descending:
            end = bisect.bisect_left(rows.order, after, key=itemgetter(0)) if after else len(rows.order)
            keys = rows.order[max(0, end - limit) : end][::-1]
        else:
            start = bisect.bisect_right(rows.order, after, key=itemgetter(0))
            keys = rows.order[start : start + limit]
        return [(key, rows.values.get(key) or ABSENT) for _, key in keys]

    async def counters(self, realm: str) -> dict[str, int]:
        return dict(self._tables[realm].counters)

    async def standing_version(self, realm: str) -> bytes | None:
        return self._tables[realm].version
