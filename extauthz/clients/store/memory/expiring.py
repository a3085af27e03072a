"""A table whose entries have deadlines."""

import heapq
from collections.abc import Iterator
from typing import Generic, TypeVar

V = TypeVar("V")


class Expiring(Generic[V]):
    """Entries stay, in the order of their first `set`, until `pop` or `trim` removes them."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[float, V]] = {}
        self._deadlines: list[tuple[float, str]] = []  # a heap; outdated items are skipped

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[1]

    def deadline(self, key: str) -> float:
        return self._entries[key][0]

    def set(self, key: str, value: V, deadline: float) -> None:
        self._entries[key] = deadline, value
        heapq.heappush(self._deadlines, (deadline, key))
        if len(self._deadlines) > 2 * len(self._entries) + 16:
            self._deadlines = sorted((at, name) for name, (at, _) in self._entries.items())

    def pop(self, key: str) -> V | None:
        entry = self._entries.pop(key, None)
        return None if entry is None else entry[1]

    def trim(self, now: float, cap: float = float("inf")) -> list[tuple[str, V]]:
        """Remove and return what has expired, and beyond `cap` entries those nearest to expiry."""
        removed = []
        while self._deadlines and (self._deadlines[0][0] <= now or len(self._entries) > cap):
            deadline, key = heapq.heappop(self._deadlines)
            if key in self._entries and self._entries[key][0] == deadline:
                removed.append((key, self._entries.pop(key)[1]))
        return removed
