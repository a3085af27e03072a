"""What this package needs from the store: tables of rows, in the order of their keys.

A value may start with a tag, `#TEXT#`. Its row then stands in that order as if its key had the tag in front,
so rows can be found by a second attribute at no cost for an index. No key starts with `#`.

A failure is a `Refusal` with the reason `store_unavailable`, never an empty answer.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

# The revocation feed carries this word, in place of a session's id, when a realm's grants or blocks change.
STANDING_CHANGED = "standing"
ABSENT = b""

_TAG = re.compile(rb"#[^#]*#")


def tag_of(value: bytes) -> str:
    """Empty if the value has none."""
    return found[0].decode() if (found := _TAG.match(value)) else ""


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    cap: int
    # Checks depend on such a table. A write is announced, must reach the store's replicas, and is taken by a
    # store that is out of memory.
    decides: bool = False
    evicts: bool = False  # a full table drops the row that is nearest to its end, and else refuses a new one


@dataclass(frozen=True, slots=True)
class Write:
    key: str
    value: bytes | None  # None deletes the row
    ttl: float | None = math.inf  # None keeps the row's end as it is
    expected: bytes | None = None  # the value that the row must still have, or ABSENT
    counts: tuple[str, ...] = ()  # the realm's counters that go up by one if the row is written


class Written(IntEnum):
    NOTHING = 0  # the row was not as expected, or there was none to delete
    DONE = 1
    FULL = 2


class TableStore(Protocol):
    async def write_rows(self, realm: str, table: Table, writes: Sequence[Write]) -> list[Written]: ...

    async def read_rows(self, realm: str, table: Table, keys: Sequence[str]) -> dict[str, bytes]:
        """A key with no row is left out."""

    async def page_rows(
        self, realm: str, table: Table, after: str, limit: int, *, descending: bool = False
    ) -> list[tuple[str, bytes]]:
        """The rows that follow `after`, a tag and a key, or the first ones if it is empty. Only the last
        page has fewer than `limit`."""

    async def counters(self, realm: str) -> dict[str, int]: ...

    async def standing_version(self, realm: str) -> bytes | None:
        """It changes with each write to a table that decides. None if there has been none."""

    async def page_users(
        self, realm: str, containing: str, after: str, limit: int
    ) -> tuple[list[tuple[str, str]], int]:
        """The keys and records of the user ids that follow `after` and contain that text. Also the number
        of all the realm's ids."""

    async def purge(self, realm: str) -> int:
        """Erases the realm, and says how many keys it had."""
