"""Renews a session's tokens and claims.

Many providers rotate refresh tokens: each works once, and a second use can revoke the whole login. So
only one replica may spend a token, and the token that it gets in return must not be lost.

1. Requests in one process share one refresh. It runs on even if they all stop waiting.
2. The refresh takes the session's lock in the store and reads the session again. If another replica has
   renewed it in the meantime, that result is used.
3. It calls the provider, and saves a rotated refresh token at once, before anything else can fail.
4. It verifies the new tokens, asks UserInfo, and saves the new claims.

The session ends only if the provider refuses this user's grant or names another subject, issuer or nonce.
Any other failure refuses the request and leaves the user signed in.
"""

import asyncio
from dataclasses import replace

from extauthz.common.single_flight import SingleFlight
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.claims import Claims
from extauthz.policy.reasons import SET_UP_FAULT, Reason, Refusal
from extauthz.providers.claims import client_of, id_token_expiry, unverified_claims, user_info
from extauthz.providers.contract import GrantRejected, InvalidToken, Providers, Tokens
from extauthz.sessions.lock import not_renewed, session_lock
from extauthz.sessions.record import Session
from extauthz.sessions.renewed_claims import renewed_claims
from extauthz.sessions.repository import Sessions
from extauthz.sessions.saving import Saver
from extauthz.telemetry.metrics import REFRESHES

REQUEST_SECONDS = 12  # a request waits this long; the refresh goes on
BRIEF_SECONDS = 3
_FINISH_SECONDS = 20  # longer than the provider has for its answer


class _SubjectChanged(Exception):
    pass


class _Unacceptable(Refusal):
    """The provider is up, and its tokens fail a check."""


def is_outage(refusal: Refusal) -> bool:
    """Whether a refresh failed because the provider is down or throttling, and so has judged nothing."""
    answered = isinstance(refusal, _Unacceptable) or refusal.detail == SET_UP_FAULT
    return refusal.reason is Reason.PROVIDER_UNAVAILABLE and not answered


class Refresher:
    def __init__(self, sessions: Sessions, providers: Providers) -> None:
        self._sessions = sessions
        self._providers = providers
        self._flights: SingleFlight[Session | None] = SingleFlight()
        self._saver = Saver(sessions)
        self._stopping = False

    async def refresh(
        self, snapshot: Snapshot, tenant: Tenant, due: Session, *, briefly: bool = False
    ) -> Session | None:
        """The renewed session, or None if it has ended. A request that can do without it waits `briefly`."""
        seconds = min(BRIEF_SECONDS, REQUEST_SECONDS) if briefly else REQUEST_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await self._flights.run(due.id, lambda: self._in_turn(snapshot, tenant, due))
        except TimeoutError:
            if failure := self._saver.failures.get(due.id):
                raise Refusal(failure.reason, cause=failure.cause) from None
            raise not_renewed(f"the refresh has taken more than {seconds} s") from None

    async def finish(self) -> None:
        self._stopping = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _FINISH_SECONDS
        await self._flights.finish(_FINISH_SECONDS)
        await self._saver.finish(deadline - loop.time())

    def _refuse_if_stopping(self) -> None:
        if self._stopping:
            raise not_renewed("this replica is stopping, and might not live to save the new token")

    async def _in_turn(self, snapshot: Snapshot, tenant: Tenant, due: Session) -> Session | None:
        # The wait for a connection comes before the lock, so that it takes none of the provider's time.
        async with self._providers.refresh_turn(client_of(snapshot, tenant)):
            self._refuse_if_stopping()
            return await self._under_lock(snapshot, tenant, due)

    async def _under_lock(self, snapshot: Snapshot, tenant: Tenant, due: Session) -> Session | None:
        # A failover may have lost another replica's rotated token. Give that one time to write it again.
        await asyncio.sleep(self._sessions.cache.reconnect_wait())
        async with session_lock(self._sessions.store, tenant.realm, due.id) as lease:
            session = await self._sessions.by_id(snapshot.secrets.keys, tenant, due.id)
            if session is None or session.refreshed != due.refreshed:
                return session
            self._refuse_if_stopping()
            if not lease.is_fresh():
                raise not_renewed("this replica has stalled, and another may have spent the token")
            result = "failed"
            try:
                renewed = await self._renew(snapshot, tenant, session)
                result = "ok"
                return renewed
            except (GrantRejected, _SubjectChanged) as error:
                latest = await self._sessions.by_id(snapshot.secrets.keys, tenant, due.id)
                rejected = isinstance(error, GrantRejected)
                if rejected and latest and latest.refresh_token != session.refresh_token:
                    return latest  # another replica spent this token, and has now saved the new one
                result = "rejected"
                cause = "invalid_grant" if rejected else "subject_changed"
                if await self._sessions.end(
                    tenant, [session.id], cause, session.user, detail=str(error) or None
                ):
                    self._sessions.revoked_by_provider(snapshot.secrets.keys, tenant, session.user, cause)
                return None
            except InvalidToken as error:
                refusal = not_renewed(f"at refresh: {error}")
                raise _Unacceptable(refusal.reason, refusal.detail, cause=refusal.cause) from None
            except TimeoutError:
                raise not_renewed("the store stayed away for too long to save the refresh") from None
            finally:
                REFRESHES.labels(tenant.id, result).inc()

    async def _renew(self, snapshot: Snapshot, tenant: Tenant, before: Session) -> Session | None:
        keys, session = snapshot.secrets.keys, before
        tokens = await self._providers.refresh(client_of(snapshot, tenant), before.refresh_token or "")
        now = self._sessions.clock()
        if tokens.refresh_token and tokens.refresh_token != before.refresh_token:
            # The old token is spent, whatever becomes of the rest of this refresh.
            rotated = before.with_refresh_token(tokens.refresh_token)
            saved = await self._saver.save(keys, tenant, before, rotated)
            if saved is None or saved.refreshed != before.refreshed:
                return saved
            session = saved
        renewed = await self._with_tokens(snapshot, tenant, session, tokens, now)
        return await self._saver.save(keys, tenant, before, renewed)

    async def _with_tokens(
        self, snapshot: Snapshot, tenant: Tenant, session: Session, tokens: Tokens, now: float
    ) -> Session:
        client = client_of(snapshot, tenant)
        earlier = unverified_claims(session.id_token)
        if tokens.id_token:
            try:
                verified = await self._providers.verify_id_token(client, tokens.id_token, nonce=None)
            except InvalidToken:
                if unverified_claims(tokens.id_token).get("iss", earlier["iss"]) != earlier["iss"]:
                    raise _SubjectChanged("the refreshed ID token has another iss") from None
                raise
            _require_same_login(verified, session.omitted | earlier)
            info = await user_info(self._providers, snapshot, tenant, tokens.access_token, verified)
            claims, restated, omitted = renewed_claims(tenant, session, earlier, dict(verified), info)
            session = replace(
                session, id_token=tokens.id_token, id_expires=id_token_expiry(verified, client, now)
            )
        else:
            info = await user_info(self._providers, snapshot, tenant, tokens.access_token, earlier)
            claims, restated, omitted = renewed_claims(tenant, session, earlier, None, info)
        return replace(
            session,
            claims=claims,
            restated=restated,
            omitted=omitted,
            refreshed=now,
            access_token=tokens.access_token,
            access_expires=now + tokens.expires_in if tokens.expires_in else None,
        )


def _require_same_login(token: Claims, earlier: Claims) -> None:
    """OpenID Connect Core 12.2. A refreshed ID token need not have a nonce."""
    if str(token["sub"]) != str(earlier["sub"]):
        raise _SubjectChanged("the refreshed ID token has another sub")
    if token.get("nonce") and earlier.get("nonce") and token["nonce"] != earlier["nonce"]:
        raise _SubjectChanged("the refreshed ID token has another nonce")
