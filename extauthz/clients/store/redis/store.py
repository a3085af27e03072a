"""The store that replicas of the service share."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from extauthz.clients.store.redis import diagnosis, scripts
from extauthz.clients.store.redis.connection import (
    ClusterBehindPlainUrl,
    RedisFailure,
)
from extauthz.clients.store.redis.operations import BATCH, batches, decode, encode, milliseconds, operation
from extauthz.clients.store.redis.scripts import parse_session, prefix
from extauthz.clients.store.redis.shard import OneShard
from extauthz.clients.store.redis.tables import RedisTables
from extauthz.sessions.store import Activity, Holdings, RevocationListener, StoredSession, Swap, Written


def _swap_words(swaps: Sequence[Swap]) -> Iterator[bytes]:
    return (encode(word) for swap in swaps for word in (swap.key, swap.expected or "", swap.record))


def _found(keys: Sequence[str], records: Sequence[bytes | None]) -> dict[str, str]:
    return {key: decode(record) for key, record in zip(keys, records, strict=True) if record is not None}


class RedisStore(RedisTables):
    @operation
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
        shard = await self._shards.of(realm)
        link = await shard.logins.tested_link()
        times = now, milliseconds(min(ttl, max_ttl)), milliseconds(max_ttl)
        evicted = await scripts.CREATE_SESSION.run(
            link, realm, self._endings_channel, session_id, sealed, *times, max(limit, 1), *labels
        )
        await shard.replicate_login(link)
        return [other.decode() for other in evicted]

    @operation
    async def add_cookie(self, realm: str, session_id: str, cookie_hash: str, ttl: float) -> bool:
        return bool(
            await self._repeatable(scripts.ADD_COOKIE, realm, session_id, cookie_hash, milliseconds(ttl))
        )

    @operation
    async def session_by_cookie(self, realm: str, cookie_hash: str) -> StoredSession | None:
        found = await self._repeatable(scripts.SESSION_BY_COOKIE, realm, cookie_hash)
        return None if found is None else parse_session(found[0].decode(), found[1])

    @operation
    async def session_by_id(self, realm: str, session_id: str) -> StoredSession | None:
        record = await self._read(realm, "GET", f"{prefix(realm)}s:{session_id}")
        return None if record is None else parse_session(session_id, record)

    @operation
    async def find_sessions(self, realm: str, label: str | None = None) -> list[str]:
        index, after = "all" if label is None else f"l:{label}", b"-inf"
        found: list[str] = []
        while after:
            page, after = await self._repeatable(scripts.FIND_SESSIONS, realm, index, after, BATCH)
            found += (session_id.decode() for session_id in page)
        return found

    @operation
    async def replace_session(self, realm: str, session_id: str, sealed: bytes, revision: int) -> Written:
        shard = await self._shards.of(realm)
        link = await shard.refreshes.tested_link()
        if not await scripts.REPLACE_SESSION.run(link, realm, session_id, sealed, revision):
            return Written.NO
        with suppress(RedisFailure):
            if await shard.replicate(link):
                return Written.CONFIRMED
        return Written.UNCONFIRMED

    @operation
    async def replicated(self, realm: str) -> bool:
        shard = await self._shards.of(realm)
        link = await shard.refreshes.link()
        await scripts.EMPTY_WRITE.run(link, realm)
        return await shard.replicate(link)

    @operation
    async def record_activity(self, activity: Sequence[Activity]) -> None:
        by_realm = defaultdict(list)
        for item in activity:
            by_realm[item.realm].append((item.session_id, item.seen, milliseconds(item.ttl)))
        # All are sent at once, so that thousands of tenants cost one round trip and not one each.
        writes = [
            self._repeatable(scripts.RECORD_ACTIVITY, realm, *(word for item in batch for word in item))
            for realm, items in by_realm.items()
            for batch in batches(items)
        ]
        for outcome in await asyncio.gather(*writes, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    @operation
    async def end_sessions(self, realm: str, session_ids: Sequence[str]) -> int:
        shard = await self._shards.of(realm)
        link, total = await shard.endings.tested_link(), 0
        for batch in list(batches(session_ids)) or [()]:
            total += await scripts.END_SESSIONS.run(link, realm, self._endings_channel, *batch)
        await shard.confirm(link)
        return total

    @operation
    async def lock(
        self, realm: str, name: str, holder: str, ttl: float, *, linger: float = 0, take_over: bool = False
    ) -> bool:
        shard = await self._shards.of(realm)
        link = await shard.refreshes.tested_link()
        times = milliseconds(ttl), milliseconds(linger) if linger else 0
        taken = await scripts.LOCK.run(link, realm, encode(name), holder, *times, int(take_over))
        # If a failover lost the lock, a second replica would spend the same refresh token. So a primary that
        # has gone refuses the lock. A replica that only lags does not, or it would stop every refresh.
        if taken:
            await shard.replicate(link)
        return bool(taken)

    @operation
    async def unlock(self, realm: str, name: str, holder: str) -> None:
        # On the lock's own link, it cannot overtake a renewal.
        link = await (await self._shards.of(realm)).refreshes.tested_link()
        await scripts.UNLOCK.run(link, realm, encode(name), holder)

    @operation
    async def claim_user(
        self, realm: str, user_key: str, record: str, limit: int, swaps: Sequence[Swap] = ()
    ) -> str | None:
        shard = await self._shards.of(realm)
        link = await shard.logins.tested_link()
        held, is_new = await scripts.CLAIM_USER.run(
            link, realm, encode(user_key), encode(record), limit, *_swap_words(swaps)
        )
        if is_new:
            await shard.replicate_login(link)
        return None if held is None else decode(held)

    @operation
    async def user(self, realm: str, user_key: str) -> str | None:
        record = await self._read(realm, "HGET", f"{prefix(realm)}users", encode(user_key))
        return None if record is None else decode(record)

    @operation
    async def swap_subjects(self, realm: str, swaps: Sequence[Swap]) -> bool:
        link = await self._link(realm)
        return bool(await scripts.SWAP_SUBJECTS.run(link, realm, *_swap_words(swaps)))

    @operation
    async def holdings(self, realm: str, user_keys: Sequence[str], subject_keys: Sequence[str]) -> Holdings:
        keys, split = map(encode, (*user_keys, *subject_keys)), len(user_keys)
        records, count, indexed = await self._repeatable(scripts.HOLDINGS, realm, split, *keys)
        users, subjects = _found(user_keys, records[:split]), _found(subject_keys, records[split:])
        return Holdings(users, subjects, count, count - indexed)

    @operation
    async def time(self, realm: str) -> float:
        seconds, microseconds = await self._repeatable(scripts.TIME, realm)
        return int(seconds) + int(microseconds) / 1e6

    @operation
    async def users(self, realm: str) -> dict[str, str]:
        return await self._whole_hash(realm, "users")

    @operation
    async def subjects(self, realm: str) -> dict[str, str]:
        return await self._whole_hash(realm, "subjects")

    @operation
    async def put(self, realm: str, kind: str, key: str, value: bytes, *, ttl: float, cap: int) -> bool:
        link = await self._link(realm)
        return bool(await scripts.PUT.run(link, realm, kind, encode(key), value, milliseconds(ttl), cap))

    @operation
    async def get(self, realm: str, kind: str, key: str) -> bytes | None:
        value: bytes | None = await self._read(realm, "GET", encode(f"{prefix(realm)}v:{kind}:{key}"))
        return value

    @operation
    async def take(self, realm: str, kind: str, key: str) -> bytes | None:
        value: bytes | None = await scripts.TAKE.run(await self._link(realm), realm, kind, encode(key))
        return value

    async def follow(self, listener: RevocationListener) -> None:
        await self._shards.follow(listener)

    @operation
    async def diagnose(self) -> list[str]:
        problems = []
        for shard in await self._shards.all():
            link = await shard.primary.connect()
            try:
                problems += await diagnosis.diagnose(link, shard.primary.location)
            finally:
                link.close()
                await link.wait_closed()
        return list(dict.fromkeys(problems))

    async def wrong_address(self) -> str | None:
        try:
            if isinstance(self._shards, OneShard):
                await (await self._shards.of("")).main.link()
        except RedisFailure as failure:
            return str(failure) if isinstance(failure, ClusterBehindPlainUrl) else None
        return None

    async def close(self) -> None:
        await self._shards.close()
