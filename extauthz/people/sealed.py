"""A table whose rows are sealed records of one kind."""

import math
from collections.abc import AsyncIterator, Sequence
from dataclasses import fields
from typing import Any, Generic, TypeVar

from extauthz.common.sealing import Keys, seal, unseal
from extauthz.people.store import Table, TableStore, Write, Written, tag_of
from extauthz.people.tables import PRESET_DICTIONARY, Record

R = TypeVar("R", bound=Record)

VERSION = 1
PAGE_ROWS = 200  # opening them holds the event loop for a few milliseconds


class SealedTable(Generic[R]):
    def __init__(self, store: TableStore, table: Table, kind: type[R]) -> None:
        self.table = table
        self._store = store
        self._kind = kind
        self._fields = [each.name for each in fields(kind) if each.name != "unknown_fields"]

    def _place(self, realm: str, key: str) -> str:
        return f"{self.table.name} {realm} {key}"

    def _seal(self, keys: Keys, realm: str, key: str, stored: dict[str, Any], tag: str) -> bytes:
        sealed = seal(keys, self._place(realm, key), stored, compress=True, preset=PRESET_DICTIONARY)
        return tag.encode() + sealed

    def _unseal(self, keys: Keys, realm: str, key: str, row: bytes) -> Any:
        return unseal(keys, self._place(realm, key), row[len(tag_of(row)) :], PRESET_DICTIONARY)

    def seal(self, keys: Keys, realm: str, key: str, record: R, tag: str = "") -> bytes:
        known = {name: getattr(record, name) for name in self._fields}
        return self._seal(keys, realm, key, record.unknown_fields | known | {"version": VERSION}, tag)

    def open(self, keys: Keys, realm: str, key: str, sealed: bytes | None) -> R | None:
        """None too for a record under another key, or of another version."""
        stored = sealed and self._unseal(keys, realm, key, sealed)
        if not stored or stored.pop("version") != VERSION:
            return None
        known = {name: stored.pop(name) for name in self._fields if name in stored}
        return self._kind(**known, unknown_fields=stored)

    async def many(self, keys: Keys, realm: str, names: Sequence[str]) -> dict[str, R]:
        rows = await self._store.read_rows(realm, self.table, names)
        return {key: record for key, row in rows.items() if (record := self.open(keys, realm, key, row))}

    async def get(self, keys: Keys, realm: str, key: str) -> R | None:
        return (await self.many(keys, realm, [key])).get(key)

    async def put(self, keys: Keys, realm: str, key: str, record: R, ttl: float = math.inf) -> bool:
        """False if the table is full."""
        write = Write(key, self.seal(keys, realm, key, record), ttl)
        return await self._store.write_rows(realm, self.table, [write]) == [Written.DONE]

    async def delete(self, realm: str, key: str) -> bool:
        """Of several callers, one gets True."""
        return await self._store.write_rows(realm, self.table, [Write(key, None)]) == [Written.DONE]

    async def all(self, keys: Keys, realm: str) -> AsyncIterator[tuple[str, R | None]]:
        """A row that cannot be opened comes with None."""
        async for page in self._pages(realm):
            for key, sealed in page:
                yield key, self.open(keys, realm, key, sealed)

    async def _pages(self, realm: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        after = ""
        while page := await self._store.page_rows(realm, self.table, after, PAGE_ROWS):
            yield page
            if len(page) < PAGE_ROWS:
                return
            after = tag_of(page[-1][1]) + page[-1][0]

    async def reseal(self, keys: Keys, realm: str) -> int:
        """Moves the rows to the first key. Returns how many moved."""
        moved = 0
        async for page in self._pages(realm):
            rows = dict(page)
            while writes := [each for key in rows if (each := self._resealing(keys, realm, key, rows[key]))]:
                results = await self._store.write_rows(realm, self.table, writes)
                moved += results.count(Written.DONE)
                # A replica that does not have the new first key yet may have written in between.
                raced = [w.key for w, result in zip(writes, results, strict=True) if result != Written.DONE]
                rows = await self._store.read_rows(realm, self.table, raced)
        return moved

    def _resealing(self, keys: Keys, realm: str, key: str, sealed: bytes) -> Write | None:
        if self._unseal(keys[:1], realm, key, sealed):
            return None
        stored = self._unseal(keys[1:], realm, key, sealed)
        return (
            Write(key, self._seal(keys, realm, key, stored, tag_of(sealed)), None, sealed) if stored else None
        )
