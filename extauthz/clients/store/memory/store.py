"""The store of a single process. No method yields to the event loop midway, so each is atomic."""

import asyncio
import heapq
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from extauthz.clients.store.memory.expiring import Expiring
from extauthz.clients.store.memory.tables import MemoryTables, RealmTables
from extauthz.clients.store.redis.diagnosis import Risk
from extauthz.common.clock import Clock
from extauthz.common.limits import COOKIES_PER_SESSION
from extauthz.config.schema.store_location import StoreLocation
from extauthz.sessions.store import Activity, Holdings, RevocationListener, StoredSession, Swap, Written

_SWEEP_SECONDS = 10


@dataclass(slots=True)
class _Session:
    stored: StoredSession
    labels: frozenset[str]
    latest_end: float
    cookies: list[str] = field(default_factory=list)


class _Realm:
    def __init__(self) -> None:
        self.sessions: Expiring[_Session] = Expiring()
        self.cookies: Expiring[str] = Expiring()
        self.locks: Expiring[tuple[str, float]] = Expiring()  # each one's holder and end
        self.values: defaultdict[str, Expiring[bytes]] = defaultdict(Expiring)
        self.labelled: dict[str, dict[str, None]] = {}  # ordered sets of session ids
        self.users: dict[str, str] = {}
        self.subjects: dict[str, str] = {}
        self.indexed = 0

    def expire(self, now: float) -> None:
        for _, session in self.sessions.trim(now):
            self.unlink(session)
        self.cookies.trim(now)
        self.locks.trim(now)
        for table in self.values.values():
            table.trim(now)

    def unlink(self, session: _Session) -> None:
        for cookie in session.cookies:
            self.drop_cookie(cookie, session)
        for label in session.labels:
            del self.labelled[label][session.stored.id]
            if not self.labelled[label]:
                del self.labelled[label]

    def drop_cookie(self, cookie: str, session: _Session) -> None:
        if self.cookies.get(cookie) == session.stored.id:
            self.cookies.pop(cookie)

    def swap(self, swaps: Sequence[Swap]) -> bool:
        if any(self.subjects.get(swap.key) != swap.expected for swap in swaps):
            return False
        self.subjects.update((swap.key, swap.record) for swap in swaps)
        return True

    def is_empty(self) -> bool:
        return not any((self.sessions, self.locks, self.users, self.subjects, *self.values.values()))


class MemoryStore(MemoryTables):
    def __init__(self, clock: Clock = time.time, monotonic: Clock = time.monotonic) -> None:
        self._clock = clock
        self._monotonic = monotonic
        self._realms: defaultdict[str, _Realm] = defaultdict(_Realm)
        self._listeners: list[RevocationListener] = []
        self._swept = monotonic()
        self._tables = defaultdict(RealmTables)

    def _realm(self, name: str) -> _Realm:
        """The realm with nothing expired in it. Now and then, this frees the idle realms too."""
        now = self._clock()
        if self._monotonic() - self._swept >= _SWEEP_SECONDS:
            self._swept = self._monotonic()
            for other_name, other in list(self._realms.items()):
                other.expire(now)
                if other.is_empty():
                    del self._realms[other_name]
        realm = self._realms[name]
        realm.expire(now)
        return realm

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
        state, started = self._realm(realm), self._clock()
        if earlier := state.sessions.pop(session_id):
            state.unlink(earlier)
        session = _Session(StoredSession(session_id, sealed, 1, now), frozenset(labels), started + max_ttl)
        state.sessions.set(session_id, session, started + min(ttl, max_ttl))
        for label in labels:
            state.labelled.setdefault(label, {})[session_id] = None
        evicted = list(state.labelled[labels[0]])[: -max(limit, 1)] if labels else []
        await self.end_sessions(realm, evicted)
        return evicted

    async def add_cookie(self, realm: str, session_id: str, cookie_hash: str, ttl: float) -> bool:
        state = self._realm(realm)
        session = state.sessions.get(session_id)
        if session is None:
            return False
        state.cookies.set(cookie_hash, session_id, min(self._clock() + ttl, session.latest_end))
        others = [c for c in session.cookies if c != cookie_hash and state.cookies.get(c) == session_id]
        session.cookies = [*others, cookie_hash]
        if len(session.cookies) > COOKIES_PER_SESSION:
            state.drop_cookie(session.cookies.pop(0), session)
        return True

    async def session_by_cookie(self, realm: str, cookie_hash: str) -> StoredSession | None:
        state = self._realm(realm)
        session_id = state.cookies.get(cookie_hash)
        session = None if session_id is None else state.sessions.get(session_id)
        return session.stored if session else None

    async def session_by_id(self, realm: str, session_id: str) -> StoredSession | None:
        session = self._realm(realm).sessions.get(session_id)
        return session.stored if session else None

    async def find_sessions(self, realm: str, label: str | None = None) -> list[str]:
        state = self._realm(realm)
        return list(state.sessions if label is None else state.labelled.get(label, ()))

    async def replace_session(self, realm: str, session_id: str, sealed: bytes, revision: int) -> Written:
        session = self._realm(realm).sessions.get(session_id)
        if session is None or session.stored.revision != revision:
            return Written.NO
        session.stored = session.stored._replace(sealed=sealed, revision=revision + 1)
        return Written.CONFIRMED

    async def replicated(self, realm: str) -> bool:
        return True

    async def record_activity(self, activity: Sequence[Activity]) -> None:
        for item in activity:
            sessions = self._realm(item.realm).sessions
            if session := sessions.get(item.session_id):
                if item.seen > session.stored.last_seen:
                    session.stored = session.stored._replace(last_seen=item.seen)
                deadline = min(self._clock() + item.ttl, session.latest_end)
                if deadline > sessions.deadline(item.session_id):
                    sessions.set(item.session_id, session, deadline)

    async def end_sessions(self, realm: str, session_ids: Sequence[str]) -> int:
        state, ended = self._realm(realm), 0
        for session_id in session_ids:
            if session := state.sessions.pop(session_id):
                state.unlink(session)
                ended += 1
        for listener in self._listeners:
            for session_id in session_ids:
                listener.session_ended(realm, session_id)
        return ended

    async def lock(
        self, realm: str, name: str, holder: str, ttl: float, *, linger: float = 0, take_over: bool = False
    ) -> bool:
        locks, now = self._realm(realm).locks, self._clock()
        last_holder, expires = locks.get(name) or (holder, now)
        if last_holder != holder and not (take_over and now >= expires):
            return False
        locks.set(name, (holder, now + ttl), now + max(ttl, linger))
        return True

    async def unlock(self, realm: str, name: str, holder: str) -> None:
        locks = self._realm(realm).locks
        if (lock := locks.get(name)) and lock[0] == holder:
            locks.pop(name)

    async def claim_user(
        self, realm: str, user_key: str, record: str, limit: int, swaps: Sequence[Swap] = ()
    ) -> str | None:
        state = self._realm(realm)
        if user_key in state.users:
            return state.users[user_key]
        if len(state.users) >= limit or not state.swap(swaps):
            return None
        state.indexed += bool(swaps)
        return state.users.setdefault(user_key, record)

    async def swap_subjects(self, realm: str, swaps: Sequence[Swap]) -> bool:
        return self._realm(realm).swap(swaps)

    async def holdings(self, realm: str, user_keys: Sequence[str], subject_keys: Sequence[str]) -> Holdings:
        state = self._realm(realm)
        users = {key: state.users[key] for key in user_keys if key in state.users}
        subjects = {key: state.subjects[key] for key in subject_keys if key in state.subjects}
        return Holdings(users, subjects, len(state.users), len(state.users) - state.indexed)

    async def subjects(self, realm: str) -> dict[str, str]:
        return dict(self._realm(realm).subjects)

    async def time(self, realm: str) -> float:
        return self._clock()

    async def user(self, realm: str, user_key: str) -> str | None:
        return self._realm(realm).users.get(user_key)

    async def users(self, realm: str) -> dict[str, str]:
        return dict(self._realm(realm).users)

    async def release_users(self, realm: str, user_keys: Sequence[str]) -> int:
        users = self._realm(realm).users
        return sum(users.pop(key, None) is not None for key in user_keys)

    async def put(self, realm: str, kind: str, key: str, value: bytes, *, ttl: float, cap: int) -> bool:
        values, now = self._realm(realm).values[kind], self._clock()
        new = values.get(key) is None
        values.set(key, value, now + ttl)
        values.trim(now, cap)
        return new

    async def get(self, realm: str, kind: str, key: str) -> bytes | None:
        return self._realm(realm).values[kind].get(key)

    async def take(self, realm: str, kind: str, key: str) -> bytes | None:
        return self._realm(realm).values[kind].pop(key)

    async def page_users(
        self, realm: str, containing: str, after: str, limit: int
    ) -> tuple[list[tuple[str, str]], int]:
        await asyncio.sleep(0)
        users = self._realm(realm).users
        keys = heapq.nsmallest(limit, (key for key in users if key > after and containing in key))
        return [(key, users[key]) for key in keys], len(users)

    async def purge(self, realm: str) -> int:
        had_anything = not self._realm(realm).is_empty() or bool(self._tables.get(realm))
        await self.end_sessions(realm, await self.find_sessions(realm))
        self._realms.pop(realm, None)
        self._tables.pop(realm, None)
        self._announce_standing(realm)
        return int(had_anything)

    async def follow(self, listener: RevocationListener) -> None:
        self._listeners.append(listener)
        try:
            listener.feed_confirmed(math.inf)
            await asyncio.Event().wait()
        finally:
            self._listeners.remove(listener)
            listener.feed_reset()  # or it would trust its cache forever

    def set_credentials(self, location: StoreLocation) -> None:
        pass

    def shard_of(self, realm: str) -> str:
        return ""

    async def wrong_address(self) -> str | None:
        return None

    async def diagnose(self) -> list[str]:
        return [
            Risk(
                "the memory store serves one process and loses sessions and user ids when it stops: "
                "set store.url to a Redis"
            )
        ]

    async def close(self) -> None:
        """Nothing to release. The data stays, since several services may share one instance."""
