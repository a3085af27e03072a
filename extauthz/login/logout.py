"""Ending a session at the user's wish, or at the provider's."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from extauthz.common.sealing import Keys, digest
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.login.landing import SIGNED_OUT_PATH, application_url, signed_out_page
from extauthz.pages import notices
from extauthz.policy.callers import Caller
from extauthz.policy.claims import single
from extauthz.policy.http.messages import Respond, redirect
from extauthz.policy.http.origins import is_deliberate
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.providers.claims import client_of
from extauthz.providers.contract import Client, InvalidToken, Providers
from extauthz.sessions.record import (
    Session,
    browser_label,
    looks_like_cookie,
    open_session,
    provider_session_label,
    split_home,
    subject_label,
    token_label,
)
from extauthz.sessions.repository import Sessions
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.refusals import log_visit
from extauthz.traffic.visit import Visit

_PROVIDER_SECONDS = 3
_REPLAY_SECONDS = 900  # longer than a logout token is accepted, before the clock skew
_REPLAY_RECORDS = 100_000


class Logout:
    def __init__(self, sessions: Sessions, providers: Providers, quotas: Quotas) -> None:
        self._sessions = sessions
        self._store = sessions.store
        self._providers = providers
        self._quotas = quotas

    async def by_user(self, visit: Visit, site: Site) -> Respond:
        if not is_deliberate(visit.request, site.origin):
            return notices.confirm_logout(site.host)
        snapshot, jar = visit.snapshot, visit.snapshot.cookies
        url = None
        for value in visit.cookie_values(jar.session):
            cookie, name = split_home(value, site.tenant)
            home = snapshot.tenants.get(name)
            if not home or not looks_like_cookie(cookie):
                continue
            if found := await self._sessions.by_cookie(snapshot.secrets.keys, home, site.host, cookie):
                url = await self._end(visit, home, found[0])
            else:
                await self._end_unusable(visit, home, digest(site.host, cookie))
        # With no session on this host, the browser may still have one that only the auth host can see.
        url = url or f"{snapshot.settings.auth_url}{SIGNED_OUT_PATH}?tenant={site.tenant}"
        return _clear_and_redirect(visit, url, jar.session)

    async def at_auth_host(self, visit: Visit, tenant_name: str) -> Respond:
        snapshot = visit.snapshot
        for home in _with_guests(snapshot, tenant_name):
            if session := await self._sessions.of_browser(visit, home):
                break
        else:
            tenant = snapshot.tenants.get(tenant_name)
            if tenant and tenant.spec.oidc and tenant.spec.oidc.signed_out_url:
                return redirect(tenant.spec.oidc.signed_out_url)
            return await signed_out_page(self._sessions, visit)
        visit.tenant = home.id
        if not is_deliberate(visit.request, snapshot.settings.auth_url):
            action = f"{SIGNED_OUT_PATH}?tenant={home.id}"
            return notices.confirm_logout(home.name, action, application_url(visit, home))
        url = await self._end(visit, home, session)
        return _clear_and_redirect(visit, url, snapshot.cookies.sign_on(home.id))

    async def _end(self, visit: Visit, home: Tenant, session: Session) -> str:
        visit.user = session.user if home.id == visit.tenant else f"{home.id}:{session.user}"
        visit.caller = Caller(home.id, session.user)
        has_tokens = await self._store.find_sessions(home.realm, token_label(str(session.claims["sub"])))
        ended = await end_in_browser(self._sessions, visit, home, session, "logout")
        log_visit("logout", visit, "signed_out")
        client = client_of(visit.snapshot, home)
        # A provider may revoke the user's whole grant, which would end their personal tokens too.
        revoked = [] if has_tokens else ended
        url, _ = await asyncio.gather(
            self._provider_logout(client, session), self._revoke(visit, client, revoked)
        )
        return url or client.signed_out_url

    async def _provider_logout(self, client: Client, session: Session) -> str | None:
        with suppress(Refusal, TimeoutError):  # the session has ended, even if the provider fails
            async with asyncio.timeout(_PROVIDER_SECONDS):
                return await self._providers.logout_url(client, session.id_token, client.signed_out_url)
        return None

    async def _revoke(self, visit: Visit, client: Client, sessions: list[Session]) -> None:
        try:
            async with asyncio.timeout(_PROVIDER_SECONDS):
                for token in filter(None, {session.refresh_token for session in sessions}):
                    await self._providers.revoke(client, token)
        except (Refusal, TimeoutError) as error:
            cause = str(error) or "the provider did not answer in time"
            log_visit("token_not_revoked", visit, Reason.PROVIDER_UNAVAILABLE, logging.WARNING, cause=cause)

    async def _end_unusable(self, visit: Visit, home: Tenant, cookie_hash: str) -> None:
        """Ends a session that this replica cannot use, since another replica or a reload may accept it.

        If it is gone, the call still waits for Redis's replicas, which may have missed an earlier logout.
        """
        stored = await self._store.session_by_cookie(home.realm, cookie_hash)
        if not stored:  # anyone can send such a cookie
            self._quotas.spend(home, Traffic.EMPTY_LOGOUTS)
        if await self._sessions.end(home, [stored.id] if stored else [], "logout", None):
            log_visit("logout", visit, "signed_out")

    async def by_provider(self, visit: Visit, tenant: Tenant, token: str) -> Respond:
        """OpenID Connect Back-Channel Logout 1.0."""
        client, keys = client_of(visit.snapshot, tenant), visit.snapshot.secrets.keys
        try:
            claims = await self._providers.verify_logout_token(client, token)
        except InvalidToken as error:
            raise Refusal(Reason.BAD_REQUEST, f"The logout token is not acceptable: {error}.") from None
        seen = digest(client.issuer.url, str(claims["jti"]))
        if await self._store.get(tenant.realm, "logout", seen):
            raise Refusal(Reason.BAD_REQUEST, "This logout token was used before.")

        sub, sid = single(claims, "sub"), single(claims, "sid")
        label = subject_label(sub) if sub else provider_session_label(sid or "")
        # A client has one back-channel URL, so the token speaks for every tenant that shares the client.
        for each in _sharing_the_client(visit.snapshot, tenant):
            found = await _labelled(self._sessions, keys, each, label)
            ended = {
                key: session.user if session else None
                for key, session in found.items()
                if not (sid and session) or single(session.claims, "sid") in (sid, None)
            }
            user = next(filter(None, ended.values()), None)
            if await self._sessions.end(each, list(ended), "backchannel_logout", user, visit.request.id):
                self._sessions.revoked_by_provider(keys, each, user, "backchannel_logout")
        # The token is marked as used last, so that the provider can repeat a logout that failed.
        ttl = _REPLAY_SECONDS + 2 * client.issuer.clock_skew
        await self._store.put(tenant.realm, "logout", seen, b"1", ttl=ttl, cap=_REPLAY_RECORDS)
        return Respond(200, (("cache-control", "no-store"),))


async def end_in_browser(
    sessions: Sessions, visit: Visit, home: Tenant, session: Session, cause: str
) -> list[Session]:
    """Tabs that signed in at the same instant have a session each, perhaps of different people.
    This ends them all, and returns those of the session's own subject."""
    ended, bindings = {session.id: session}, set(session.browsers)
    # The sessions of 0.1.0 have no browser's label, so the subject's are searched too.
    for label in (subject_label(session.subject), *map(browser_label, bindings)):
        found = await _labelled(sessions, visit.snapshot.secrets.keys, home, label)
        ended |= {key: other for key, other in found.items() if other and bindings & set(other.browsers)}
    for user in dict.fromkeys(each.user for each in ended.values()):
        ids = [key for key, each in ended.items() if each.user == user]
        await sessions.end(home, ids, cause, user, visit.request.id)
    return [each for each in ended.values() if each.subject == session.subject]


async def _labelled(sessions: Sessions, keys: Keys, tenant: Tenant, label: str) -> dict[str, Session | None]:
    """None stands for a session that this replica cannot open."""
    return {
        key: open_session(keys, tenant.realm, await sessions.store.session_by_id(tenant.realm, key))
        for key in await sessions.store.find_sessions(tenant.realm, label)
    }


def _sharing_the_client(snapshot: Snapshot, tenant: Tenant) -> list[Tenant]:
    """The whole issuer must match, since one that is reached another way may have other keys."""
    client = client_of(snapshot, tenant)
    return [
        each
        for each in snapshot.tenants.values()
        if each.spec.oidc
        and (each.spec.oidc.issuer, each.spec.oidc.client_id) == (client.issuer.url, client.id)
        and replace(client_of(snapshot, each).issuer, clock_skew=client.issuer.clock_skew) == client.issuer
    ]


def _with_guests(snapshot: Snapshot, name: str) -> list[Tenant]:
    """The tenants whose users can be signed in to this one's applications, itself first."""
    sites = snapshot.tenants[name].sites if name in snapshot.tenants else ()
    guests = sorted({guest for site in sites for guest in site.guests(snapshot.platform)})
    return [snapshot.tenants[each] for each in (name, *guests) if each in snapshot.tenants]


def _clear_and_redirect(visit: Visit, url: str, cookie: str) -> Respond:
    status = 303 if visit.request.method == "POST" else 302
    # "cache" takes this origin's pages out of the back/forward cache. "cookies" would reach other tenants.
    return redirect(url, visit.snapshot.cookies.clear(cookie), ("clear-site-data", '"cache"'), status=status)
