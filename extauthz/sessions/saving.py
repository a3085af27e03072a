"""Saves what a refresh has brought. A rotated refresh token exists nowhere else, so it must not be lost.

A save succeeds only on the revision that was read, so it cannot bring back an ended session. It is retried
while the store is down. If the store's replicas do not confirm a rotated token, the refresh goes on, but this
process keeps the token until they do, and writes it again if a failover has lost it.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from extauthz.common.sealing import Keys
from extauthz.common.single_flight import SingleFlight
from extauthz.config.snapshot import Tenant
from extauthz.policy.reasons import Refusal
from extauthz.sessions.lock import HOLDER_SECONDS
from extauthz.sessions.record import Session, seal_session
from extauthz.sessions.repository import Sessions
from extauthz.sessions.store import Written

_POLL_SECONDS = 0.1


class Saver:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._guards: SingleFlight[None] = SingleFlight()
        self._replications: SingleFlight[None] = SingleFlight()  # one for each realm
        self.failures: dict[str, Refusal] = {}  # why each pending save has failed, by session id

    async def save(self, keys: Keys, tenant: Tenant, before: Session, after: Session) -> Session | None:
        """Returns what the store has afterwards, which may be a later refresh or a newer refresh token."""
        try:
            async with asyncio.timeout(HOLDER_SECONDS):
                saved, is_safe = await self._write(keys, tenant, before, after, after.revision)
        finally:
            self.failures.pop(after.id, None)
        if not is_safe and after.refresh_token != before.refresh_token:
            self._guards.start(after.refresh_token, lambda: self._guard(keys, tenant, before, after))
        return saved

    async def finish(self, seconds: float) -> None:
        await self._guards.finish(seconds)

    async def _write(
        self, keys: Keys, tenant: Tenant, before: Session, after: Session, revision: int
    ) -> tuple[Session | None, bool]:
        """Also returns whether a failover would leave it so."""
        sealed, store = seal_session(keys, tenant.realm, after), self._sessions.store
        while True:
            try:
                if written := await store.replace_session(tenant.realm, after.id, sealed, revision):
                    return replace(after, revision=revision + 1), written is Written.CONFIRMED
                latest = await self._sessions.by_id(keys, tenant, after.id)
                if latest is None or _is_past(latest, before, after):
                    return latest, True
                revision = latest.revision
            except Refusal as refusal:
                self.failures[after.id] = refusal
            await asyncio.sleep(_POLL_SECONDS)

    async def _guard(self, keys: Keys, tenant: Tenant, before: Session, after: Session) -> None:
        realm, store = tenant.realm, self._sessions.store
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLDER_SECONDS):
                while True:
                    # The wait is shared, so it can run out before this token's time has.
                    with suppress(Refusal, TimeoutError):
                        await self._replications.run(realm, lambda: self._until_replicated(realm))
                        # A new primary may have confirmed it, so only a read shows what the store has.
                        latest = await self._sessions.by_id(keys, tenant, after.id)
                        if latest is None or _is_past(latest, before, before):
                            return
                        sealed = seal_session(keys, realm, after)
                        await store.replace_session(realm, after.id, sealed, latest.revision)
                    await asyncio.sleep(_POLL_SECONDS)

    async def _until_replicated(self, realm: str) -> None:
        async with asyncio.timeout(HOLDER_SECONDS):
            while True:
                with suppress(Refusal):
                    if await self._sessions.store.replicated(realm):
                        return
                await asyncio.sleep(_POLL_SECONDS)


def _is_past(latest: Session, before: Session, after: Session) -> bool:
    """A record that is older than `before` is not: a failover has lost the writes in between."""
    if latest.refreshed != before.refreshed:
        return latest.refreshed > before.refreshed
    # A refresh that failed halfway has replaced the token and left the time as it was.
    is_other = latest.refresh_token not in (before.refresh_token, after.refresh_token)
    return is_other and latest.token_order() > before.token_order()
