"""The Redis store's tables."""

from collections.abc import Iterator, Sequence

from extauthz.clients.store.redis import scripts, table_scripts
from extauthz.clients.store.redis.connection import Word
from extauthz.clients.store.redis.operations import (
    Operations,
    batches,
    decode,
    encode,
    milliseconds,
    operation,
)
from extauthz.clients.store.redis.scripts import prefix
from extauthz.common.sealing import random_name
from extauthz.people.store import STANDING_CHANGED, Table, Write, Written

_NAMES_SEARCHED = 4000  # in one script: about a millisecond of Redis's time


def _words(write: Write) -> Iterator[Word]:
    yield from (encode(write.key), write.value or b"")
    yield "" if write.ttl is None else milliseconds(min(write.ttl, table_scripts.NEVER_MS / 1000))
    yield from (int(write.expected is not None), write.expected or b"", ",".join(write.counts))


class RedisTables(Operations):
    """The part of `RedisStore` that is a `TableStore`."""

    @operation
    async def write_rows(self, realm: str, table: Table, writes: Sequence[Write]) -> list[Written]:
        shard = await self._shards.of(realm)
        link = await (shard.endings if table.decides else shard.main).tested_link()
        script = table_scripts.WRITE_DECIDING_ROWS if table.decides else table_scripts.WRITE_ROWS
        channel, results = self._endings_channel if table.decides else "", []
        for batch in batches(writes):
            head = table.name, table.cap, int(table.evicts), channel, random_name()
            results += await script.run(
                link, realm, *head, *(word for each in batch for word in _words(each))
            )
        if table.decides:
            await shard.confirm(link)
        return list(map(Written, results))

    @operation
    async def read_rows(self, realm: str, table: Table, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for batch in batches(keys):
            values = await self._repeatable(table_scripts.READ_ROWS, realm, table.name, *map(encode, batch))
            found.update((key, value) for key, value in zip(batch, values, strict=True) if value is not None)
        return found

    @operation
    async def page_rows(
        self, realm: str, table: Table, after: str, limit: int, *, descending: bool = False
    ) -> list[tuple[str, bytes]]:
        found: list[tuple[str, bytes]] = []
        start = b"(" + encode(after) if after else b"+" if descending else b"-"
        while len(found) < limit:  # rows that have ended leave gaps
            page = await self._repeatable(
                table_scripts.PAGE_ROWS, realm, table.name, start, limit, int(descending)
            )
            found += ((decode(key), value) for _, key, value in page if value is not None)
            if len(page) < limit:
                break
            start = b"(" + page[-1][0]
        return found[:limit]

    @operation
    async def counters(self, realm: str) -> dict[str, int]:
        return {name: int(count) for name, count in (await self._whole_hash(realm, "counters")).items()}

    @operation
    async def standing_version(self, realm: str) -> bytes | None:
        version: bytes | None = await self._read(realm, "GET", f"{prefix(realm)}standing")
        return version

    @operation
    async def page_users(
        self, realm: str, containing: str, after: str, limit: int
    ) -> tuple[list[tuple[str, str]], int]:
        total, indexed = await self._repeatable(table_scripts.COUNT_NAMES, realm)
        if total != indexed:
            await self._index_names(realm, afresh=indexed > total)
        found: list[tuple[str, str]] = []
        last, count = encode(after), _NAMES_SEARCHED if containing else limit
        while last is not None and len(found) < limit:
            wanted = encode(containing), limit - len(found), count
            page, last = await self._repeatable(table_scripts.PAGE_USERS, realm, b"(" + last, *wanted)
            found += ((decode(name), decode(record)) for name, record in page)
        return found, total

    async def _index_names(self, realm: str, *, afresh: bool) -> None:
        """The index has expired, or 0.1.0 has claimed or released user ids without it."""
        link, cursor = await self._link(realm), None
        if afresh:
            await link.call("DEL", f"{prefix(realm)}names")
        while cursor != b"0":
            cursor = await table_scripts.INDEX_NAMES.run(link, realm, cursor or 0)

    @operation
    async def release_users(self, realm: str, user_keys: Sequence[str]) -> int:
        link, released = await self._link(realm), 0
        for batch in batches(user_keys):
            released += await table_scripts.RELEASE_USERS.run(link, realm, *map(encode, batch))
        return released

    @operation
    async def purge(self, realm: str) -> int:
        """A realm's name has none of the characters that a pattern reads as wildcards."""
        shard = await self._shards.of(realm)
        link, cursor, erased = await shard.endings.tested_link(), None, 0
        while cursor != b"0":
            cursor, keys = await link.call("SCAN", cursor or 0, "MATCH", prefix(realm) + "*", "COUNT", 1000)
            erased += await link.call("DEL", *keys) if keys else 0
        await scripts.END_SESSIONS.run(link, realm, self._endings_channel, STANDING_CHANGED)
        await shard.confirm(link)
        return erased
