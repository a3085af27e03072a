"""What sessions need from the store.

Every method ends in bounded time. A failure is a `Refusal` with the reason `store_unavailable`,
never an empty answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from extauthz.common.short_lived import ShortLivedStore


class StoredSession(NamedTuple):
    id: str
    sealed: bytes
    revision: int
    last_seen: float


@dataclass(frozen=True, slots=True)
class Activity:
    realm: str
    session_id: str
    seen: float
    ttl: float


@dataclass(frozen=True, slots=True)
class Swap:
    """Writes a subject record, if the stored one is still `expected`. None means that there is none."""

    key: str
    expected: str | None
    record: str


@dataclass(frozen=True, slots=True)
class Holdings:
    """Records read in one step. A key with no record is left out."""

    users: dict[str, str]
    subjects: dict[str, str]
    user_count: int
    # The realm's user ids, less the claims that came with swaps. So it moves only when an id is released,
    # or is claimed by a release that keeps no subject records.
    unindexed: int


class Written(IntEnum):
    NO = 0
    CONFIRMED = 1
    UNCONFIRMED = 2  # the primary has it, but a failover may lose it


class RevocationListener(Protocol):
    def session_ended(self, realm: str, session_id: str) -> None: ...

    def feed_confirmed(self, sent_at: float, shard: str = "") -> None:
        """Every ending in that shard up to `sent_at`, by the monotonic clock, has been delivered."""

    def feed_reset(self, shard: str = "") -> None:
        """That shard's endings may have been missed. Called when its link is lost, and once it is back."""


class SessionStore(Protocol):
    """A realm is one tenant's key space in the store. Each `ttl` is in seconds from now."""

    async def create_session(
        self,
        realm: str,
        session_id: str,
        sealed: bytes,
        *,
        labels: Sequence[str],
        limit: int,
        now: float,
        ttl: float,
        max_ttl: float,
    ) -> list[str]:
        """Store a session at revision 1, findable by each label for `max_ttl`.

        Ends the oldest others under the first label until `limit` remain, and returns their ids.
        """

    async def add_cookie(self, realm: str, session_id: str, cookie_hash: str, ttl: float) -> bool:
        """Point a cookie at a live session. The pointer goes when the session is ended."""

    async def session_by_cookie(self, realm: str, cookie_hash: str) -> StoredSession | None: ...

    async def session_by_id(self, realm: str, session_id: str) -> StoredSession | None: ...

    async def find_sessions(self, realm: str, label: str | None = None) -> list[str]:
        """Ids of the live sessions with this label, or of the whole realm, oldest first."""

    async def replace_session(self, realm: str, session_id: str, sealed: bytes, revision: int) -> Written:
        """Write the next revision, if the session is live and still at `revision`, and wait for replicas."""

    async def replicated(self, realm: str) -> bool:
        """Whether all that the realm holds now would outlive a failover."""

    async def record_activity(self, activity: Sequence[Activity]) -> None:
        """Move `last_seen` and the expiry of live sessions, forward only."""

    async def end_sessions(self, realm: str, session_ids: Sequence[str]) -> int:
        """End sessions and tell every listener. Returns how many were live.

        Fails unless replicas confirm it, also when repeated with nothing left to end.
        """

    async def time(self, realm: str) -> float:
        """The clock by which the store expires this realm's records."""

    def shard_of(self, realm: str) -> str:
        """The name under which the feed reports on this realm now. Only a cluster has more than one."""

    async def follow(self, listener: RevocationListener) -> None:
        """Feed the listener until cancelled, reconnecting as needed."""


class LockStore(Protocol):
    async def lock(
        self, realm: str, name: str, holder: str, ttl: float, *, linger: float = 0, take_over: bool = False
    ) -> bool:
        """Takes a free lock, or renews the holder's own.

        A lock that expires stays reserved for its holder until `linger` is over. Only `take_over` ends that.
        """

    async def unlock(self, realm: str, name: str, holder: str) -> None: ...


class UserIdStore(Protocol):
    async def claim_user(
        self, realm: str, user_key: str, record: str, limit: int, swaps: Sequence[Swap] = ()
    ) -> str | None:
        """The record that holds this user id: the earlier one, else `record`, which never expires.

        A new id and the swaps are written together. None, and nothing is written, if the id is new and
        the realm already has `limit` ids or a swap is out of date.
        """

    async def swap_subjects(self, realm: str, swaps: Sequence[Swap]) -> bool:
        """Writes all of them, or none if one is out of date. Subject records never expire."""

    async def holdings(
        self, realm: str, user_keys: Sequence[str], subject_keys: Sequence[str]
    ) -> Holdings: ...

    async def subjects(self, realm: str) -> dict[str, str]: ...

    async def user(self, realm: str, user_key: str) -> str | None: ...

    async def users(self, realm: str) -> dict[str, str]: ...

    async def release_users(self, realm: str, user_keys: Sequence[str]) -> int: ...


class SignInStore(SessionStore, LockStore, UserIdStore, ShortLivedStore, Protocol):
    """All that it takes to sign somebody in and keep them signed in."""
