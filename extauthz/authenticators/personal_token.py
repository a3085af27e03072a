"""The identity behind a personal token: its owner, on the modules that it is limited to."""

from functools import partial

from extauthz.authenticators.contract import Backends, Identity
from extauthz.authenticators.stored_sessions import StoredSessions, is_current
from extauthz.policy.http.personal_tokens import HEADER, Presented, tenant_of
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site, suspended
from extauthz.telemetry.metrics import lookup_counter
from extauthz.traffic.visit import Visit

_NOT_VALID = "This personal token is not valid. It may have expired, or have been ended."


class PersonalTokens:
    """A token is a session, so the session cache holds it and the revocation feed ends it."""

    def __init__(self, backends: Backends) -> None:
        self._sessions = backends.sessions
        self._cache = backends.sessions.cache
        self._stored = StoredSessions(backends)

    async def identify(self, visit: Visit, site: Site, sent: Presented, now: float) -> Identity | None:
        """None where tokens are off and this only starts like one: it may be a credential of another kind."""
        is_on = visit.snapshot.tenants[site.tenant].spec.personal_tokens is not None
        if not (is_on or tenant_of(sent.token) or HEADER in visit.request.headers):
            return None
        return await self._identify(visit, site, site.module.id, sent, now)

    async def identify_token(self, visit: Visit, token: str, module: str) -> Identity:
        """For a token that comes with no site. `module` is an id, or `CONSOLE_API`."""
        return await self._identify(visit, None, module, Presented(token, False), self._sessions.clock())

    async def _identify(
        self, visit: Visit, site: Site | None, module: str, sent: Presented, now: float
    ) -> Identity:
        snapshot = visit.snapshot
        # It has three parts, so that no cookie can find this entry.
        key = (site.host if site else module, sent.token, "basic" if sent.sent_by_browser else "")
        entry = self._cache.get(key)
        if entry and is_current(entry, visit, site, now):
            lookup_counter("session", "hit").inc()
        else:
            lookup_counter("session", "miss").inc()
            tenant = snapshot.tenants.get(tenant_of(sent.token) or "")
            if not tenant or not tenant.spec.personal_tokens:
                raise Refusal(Reason.INVALID_CREDENTIALS, _NOT_VALID, cause="no tenant takes such a token")
            find = partial(self._sessions.by_token, snapshot.secrets.keys, tenant, sent.token)
            if not (entry := await self._stored.read(visit, site, tenant, key, find)):
                raise Refusal(Reason.INVALID_CREDENTIALS, _NOT_VALID)
        identity: Identity = entry.identity
        if entry.snapshot_serial != snapshot.serial:
            identity = await self._stored.derive(
                visit, site, key, entry, sent_by_browser=sent.sent_by_browser
            )
        visit.user, visit.caller = identity.user, identity.caller
        assert entry.session.personal
        if site is None and snapshot.tenants[entry.home].spec.state == "suspended":
            raise suspended()
        if site and site.tenant != entry.home:
            detail = "A personal token works in its owner's organisation only."
            raise Refusal(Reason.WRONG_TENANT, detail, expected=site.tenant, got=entry.home)
        if module not in (modules := entry.session.personal["modules"]):
            detail = "This personal token was not made for this application."
            raise Refusal(Reason.MISSING_PERMISSION, detail, expected=module, got=", ".join(modules))
        self._sessions.activity.note(entry.use, now)
        return identity
