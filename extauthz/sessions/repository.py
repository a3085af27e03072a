"""Sessions in the store: opening, finding and ending them."""

import hmac
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from extauthz.common.clock import Clock
from extauthz.common.sealing import Keys, digest
from extauthz.config.snapshot import Tenant
from extauthz.policy.claims import single
from extauthz.policy.http.headers import encode
from extauthz.policy.reasons import Refusal
from extauthz.sessions.activity import STORE_MARGIN, ActivityLog, Use
from extauthz.sessions.cache import SessionCache
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import (
    Session,
    browser_label,
    fingerprint,
    limits_of,
    looks_like_cookie,
    open_session,
    provider_session_label,
    seal_session,
    subject_label,
    token_id,
    token_label,
)
from extauthz.sessions.skew import TOLERATED_SECONDS, ClockSkew, undecided
from extauthz.sessions.store import SignInStore, StoredSession
from extauthz.sessions.subjects import Subjects
from extauthz.telemetry.logs import log
from extauthz.telemetry.metrics import REVOCATIONS
from extauthz.traffic.visit import Visit


class Sessions:
    def __init__(self, store: SignInStore, cache: SessionCache, clock: Clock) -> None:
        self.store = store
        self.cache = cache
        self.clock = clock
        self.activity = ActivityLog(store, clock)
        self.subjects = Subjects(store)
        self.skew = ClockSkew(store, clock)
        # It is told the tenant, user and cause when a provider has ended sessions. The audit trail listens.
        self.revoked_by_provider: Callable[[Keys, Tenant, str | None, str], None] = lambda *_: None

    async def create(self, keys: Keys, tenant: Tenant, session: Session) -> None:
        label = token_label if session.personal else subject_label
        labels = [label(session.subject), label(str(session.claims["sub"]))]
        if not session.personal:
            # Logins that overlap in one browser all hold its oldest binding.
            labels += map(browser_label, session.browsers[:1])
        if not session.personal and (sid := single(session.claims, "sid")):
            labels.append(provider_session_label(sid))
        evidence = Evidence.of(tenant, session.claims, session.subject)
        key = await self.subjects.settled_key(tenant, evidence)
        session = replace(session, subject_note=evidence.note(key) if key else [])
        now = self.clock()
        evicted = await self.store.create_session(
            tenant.realm,
            session.id,
            seal_session(keys, tenant.realm, session),
            labels=list(dict.fromkeys(labels)),
            limit=tenant.spec.quota.sessions_per_user,
            now=now,
            ttl=_use(tenant, session, now, now).store_ttl(now),
            max_ttl=session.deadline + 2 * STORE_MARGIN - now,
        )
        self._ended(tenant, evicted, len(evicted), "sessions_per_user", session.user, None)

    async def issue_cookie(self, tenant: Tenant, session: Session, host: str) -> str | None:
        """Returns the cookie's value, or None if the session has just ended."""
        value = session.cookie_for(host)
        ttl = max(1, session.deadline - self.clock())
        added = await self.store.add_cookie(tenant.realm, session.id, digest(host, value), ttl)
        return value if added else None

    async def by_cookie(
        self, keys: Keys, tenant: Tenant, host: str, value: str
    ) -> tuple[Session, Use] | None:
        if not looks_like_cookie(value):
            return None
        stored = await self.store.session_by_cookie(tenant.realm, digest(host, value))
        found = await self._if_live(keys, tenant, stored)
        # The store's link from cookie to session is not sealed, so the cookie is checked against the session.
        if not found or found[0].personal or not hmac.compare_digest(found[0].cookie_for(host), value):
            return None
        return found

    async def by_token(self, keys: Keys, tenant: Tenant, token: str) -> tuple[Session, Use] | None:
        return await self._if_live(
            keys, tenant, await self.store.session_by_id(tenant.realm, token_id(token))
        )

    async def of_account(
        self, keys: Keys, tenant: Tenant, one: Session, *, tokens: bool
    ) -> list[tuple[Session, Use]]:
        """The live browser sessions, or tokens, of the account that has this one. The oldest comes first."""
        sub = str(one.claims["sub"])
        ids = await self.store.find_sessions(tenant.realm, token_label(sub) if tokens else subject_label(sub))
        found = [
            await self._if_live(keys, tenant, await self.store.session_by_id(tenant.realm, each))
            for each in ids
        ]
        return [each for each in found if each and str(each[0].claims["sub"]) == sub]

    async def of_browser(self, visit: Visit, home: Tenant) -> Session | None:
        """Finds the session that this browser's single sign-on cookie on the auth host leads to."""
        snapshot = visit.snapshot
        for value in visit.cookie_values(snapshot.cookies.sign_on(home.id)):
            if found := await self.by_cookie(snapshot.secrets.keys, home, snapshot.auth_host, value):
                return found[0]
        return None

    async def by_id(self, keys: Keys, tenant: Tenant, session_id: str) -> Session | None:
        found = await self._if_live(keys, tenant, await self.store.session_by_id(tenant.realm, session_id))
        return found[0] if found else None

    async def _if_live(
        self, keys: Keys, tenant: Tenant, stored: StoredSession | None
    ) -> tuple[Session, Use] | None:
        session = open_session(keys, tenant.realm, stored)
        # A session under an unknown key or another client stays: this replica's configuration may be old.
        if not stored or not session or session.fingerprint != fingerprint(tenant):
            return None
        use = _use(tenant, session, self.activity.last_seen(session.id, stored.last_seen), stored.last_seen)
        now, ends = self.clock(), min(use.ends_at, use.seen + use.idle_timeout)
        if now < ends:
            # A session from the future suggests that this clock is behind, and would put off the refresh.
            if session.refreshed > now + TOLERATED_SECONDS:
                skew = await self.skew.measure(tenant.realm)
                if now < session.refresh_at(limits_of(tenant, session)) <= now - skew:
                    raise undecided(skew)
            return session, use
        skew = await self.skew.measure(tenant.realm)
        if skew > 0 and now - skew < ends:
            raise undecided(skew)
        # An expired session is deleted, so that raising the time-out cannot bring it back.
        with suppress(Refusal):
            await self.end(tenant, [session.id], "expired", session.user)
        return None

    async def end(
        self,
        tenant: Tenant,
        session_ids: Sequence[str],
        cause: str,
        user: str | None,
        request_id: str | None = None,
        *,
        detail: str | None = None,
    ) -> int:
        count = 0
        try:
            count = await self.store.end_sessions(tenant.realm, session_ids)
        finally:
            self._ended(tenant, session_ids, count, cause, user, request_id, detail)
        return count

    def _ended(
        self,
        tenant: Tenant,
        ids: Sequence[str],
        count: int,
        cause: str,
        user: str | None,
        request_id: str | None,
        detail: str | None = None,
    ) -> None:
        for session_id in ids:  # the revocation feed may report it only after this user's next request
            self.cache.session_ended(tenant.realm, session_id)
        if count:
            REVOCATIONS.labels(tenant.id, cause).inc(count)
        if count and cause != "logout":  # a logout writes its own log line
            said: dict[str, Any] = {"detail": detail} if detail else {}
            log(
                "revocation",
                requestId=request_id,
                tenant=tenant.id,
                module=None,
                user=user,
                userId=encode(user) if user else None,
                reason=cause,
                sessions=count,
                **said,
            )


def _use(tenant: Tenant, session: Session, seen: float, written: float) -> Use:
    limits = limits_of(tenant, session)
    return Use(tenant.realm, session.id, limits.idle_timeout, session.ends_at(limits), seen, written)
