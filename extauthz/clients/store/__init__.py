"""Shared state: in Redis, or in this process's memory."""

from typing import Protocol

from extauthz.clients.store.memory.store import MemoryStore
from extauthz.clients.store.redis.store import RedisStore
from extauthz.config.schema.store_location import StoreLocation
from extauthz.people.store import TableStore
from extauthz.sessions.store import SignInStore


class Store(SignInStore, TableStore, Protocol):
    """Every subject's contract with the store, and the upkeep of the connection."""

    def set_credentials(self, location: StoreLocation) -> None:
        """For the connections made from now on."""

    async def wrong_address(self) -> str | None:
        """Why the URL can never work, if that can be seen now. A store that is down gives None."""

    async def diagnose(self) -> list[str]:
        """Settings of the store that are unsafe for production, each with its fix."""

    async def close(self) -> None: ...


def open_store(location: StoreLocation) -> Store:
    """No socket is opened until the store is used."""
    return MemoryStore() if location.kind == "memory" else RedisStore(location)
