"""The sessions that this process has read, kept so that a warm check needs no I/O.

A cached session is safe to use only if this process would have heard of its end. The store's revocation
feed reports each ended session, and confirms at each heartbeat that no report is outstanding.

- A confirmation makes the cache usable for TRUST_SECONDS. After that, every check reads the store.
- A Redis Cluster has a feed for each shard, which vouches for that shard's sessions only.
- When the feed is lost, reports may be lost with it, so the cache is emptied.
- A read of the store can return a session that ended while the reply was on its way. The reader therefore
  notes `endings` before it reads, and `put` drops the entry if that count has moved.
- A report that names a subject's label in place of a session drops the entries that hold that subject's
  names. The reader therefore calls `follow_subject` before it reads them.

The capacity is counted in slots of SLOT_BYTES. When it is exceeded, entries that are too old to be used go
first. Then a tenant that has more than an equal share loses its least recently used ones.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from extauthz.common.clock import Clock
from extauthz.common.sealing import Keys
from extauthz.config.schema.settings import SessionLimits
from extauthz.sessions.activity import Use
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import Session, subject_label
from extauthz.sessions.subjects import Subject

TRUST_SECONDS = 3
REREAD_SECONDS = 60  # bounds the life of a copy whose record vanished unannounced
SLOT_BYTES = 10_000
_RECONNECT_SECONDS = 1
_NEVER = float("-inf")

CookieKey = tuple[str, ...]  # the host, and the cookie's value or a personal token


@dataclass(slots=True)
class CachedSession:
    session: Session
    home: str
    keys: Keys
    limits: SessionLimits
    forward_token: str
    use: Use
    reread_at: float
    weight: int = 1
    cached_at: float = 0
    shard: str = ""
    reports: tuple[str, ...] = ()  # the words on the revocation feed that drop this entry
    subject: tuple[Evidence, str, Subject] | None = None  # it holds for that evidence and that name
    identity: Any = None  # the cookie authenticator derives it anew when the snapshot changes
    snapshot_serial: int = -1


@dataclass(slots=True)
class _Share:
    keys: OrderedDict[CookieKey, None] = field(default_factory=OrderedDict)  # least recently used first
    weight: int = 0


class Follower(Protocol):
    """Another cache that the same feed keeps current."""

    def session_ended(self, realm: str, session_id: str) -> None: ...

    def feed_reset(self, shard: str = "") -> None: ...


class SessionCache:
    def __init__(self, capacity: int, monotonic: Clock, shard_of: Callable[[str], str]) -> None:
        self.shard_of = shard_of
        self.followers: list[Follower] = []
        self._capacity = capacity
        self._monotonic = monotonic
        self._entries: OrderedDict[CookieKey, CachedSession] = OrderedDict()  # oldest first
        self._shares: OrderedDict[str, _Share] = OrderedDict()  # by tenant
        self._keys_by_report: dict[str, list[CookieKey]] = {}
        self._weight = 0
        self._trusted_until: dict[str, float] = {}  # by shard
        self._others_back_at = float("-inf")
        self.endings = 0
        self.was_ever_confirmed = False

    def get(self, key: CookieKey) -> CachedSession | None:
        entry = self._entries.get(key)
        if entry is None or self._monotonic() >= self._trusted_until.get(entry.shard, _NEVER):
            return None
        self._shares[entry.home].keys.move_to_end(key)
        return entry

    def trusts(self, shard: str) -> bool:
        return self._monotonic() < self._trusted_until.get(shard, _NEVER)

    def put(self, key: CookieKey, entry: CachedSession, endings_before_read: int) -> None:
        self.discard(key)
        if endings_before_read != self.endings:
            return
        self._entries[key] = entry
        if entry.home not in self._shares:
            self._shares[entry.home] = _Share()
        self._shares[entry.home].keys[key] = None
        entry.reports = (entry.session.id,)
        self._keys_by_report.setdefault(entry.session.id, []).append(key)
        entry.weight, entry.cached_at, entry.shard = 0, self._monotonic(), self.shard_of(entry.use.realm)
        self.weigh(key, 0)

    def follow_subject(self, key: CookieKey) -> None:
        entry = self._entries.get(key)
        if entry and (label := subject_label(entry.session.subject)) not in entry.reports:
            entry.reports += (label,)
            self._keys_by_report.setdefault(label, []).append(key)

    def weigh(self, key: CookieKey, derived_bytes: int) -> None:
        """Counts the session, and what has been derived from it, against the capacity."""
        if (entry := self._entries.get(key)) is None:
            return
        growth = 1 + (entry.session.footprint + derived_bytes) // SLOT_BYTES - entry.weight
        entry.weight += growth
        self._shares[entry.home].weight += growth
        self._weight += growth
        while self._weight > self._capacity:
            self.discard(self._next_to_go())

    def _next_to_go(self) -> CookieKey:
        key, oldest = next(iter(self._entries.items()))
        if self._monotonic() >= oldest.cached_at + REREAD_SECONDS:
            return key
        # The cache is over its capacity, so some tenant is over an equal share of it.
        while True:
            tenant, share = next(iter(self._shares.items()))
            if share.weight * len(self._shares) > self._capacity:
                return next(iter(share.keys))
            self._shares.move_to_end(tenant)

    def discard(self, key: CookieKey) -> None:
        if entry := self._entries.pop(key, None):
            share = self._shares[entry.home]
            del share.keys[key]
            share.weight -= entry.weight
            self._weight -= entry.weight
            if not share.keys:
                del self._shares[entry.home]
            for report in entry.reports:
                keys = self._keys_by_report[report]
                keys.remove(key)
                if not keys:
                    del self._keys_by_report[report]

    def reconnect_wait(self) -> float:
        """How much longer other replicas may need to reconnect, after the feed was lost."""
        return max(0, min(_RECONNECT_SECONDS, self._others_back_at - self._monotonic()))

    def session_ended(self, realm: str, session_id: str) -> None:
        self.endings += 1
        for follower in self.followers:
            follower.session_ended(realm, session_id)
        for key in list(self._keys_by_report.get(session_id, ())):
            if self._entries[key].use.realm == realm:
                self.discard(key)

    def feed_confirmed(self, sent_at: float, shard: str = "") -> None:
        self.was_ever_confirmed = True
        self._trusted_until[shard] = max(self._trusted_until.get(shard, _NEVER), sent_at + TRUST_SECONDS)
        self._others_back_at = min(self._others_back_at, sent_at + _RECONNECT_SECONDS)

    def feed_reset(self, shard: str = "") -> None:
        self.endings += 1
        self._trusted_until.pop(shard, None)
        for follower in self.followers:
            follower.feed_reset(shard)
        if self.was_ever_confirmed:
            self._others_back_at = float("inf")
        for key in [key for key, entry in self._entries.items() if entry.shard == shard]:
            self.discard(key)
