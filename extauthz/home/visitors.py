"""Who is at a page of the auth host."""

from collections.abc import AsyncIterator
from contextlib import suppress

from extauthz.authenticators.contract import Identity
from extauthz.authenticators.cookie import SessionCookies
from extauthz.config.snapshot import Tenant
from extauthz.login.landing import tenants_with_a_cookie
from extauthz.policy.http.paths import return_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import can_write
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.visit import Visit
from extauthz.traffic.ways_on import page_of_form


class Visitors:
    def __init__(self, cookies: SessionCookies, quotas: Quotas) -> None:
        self._cookies = cookies
        self._quotas = quotas

    async def require(self, visit: Visit, tenant_name: str) -> tuple[Tenant, Identity]:
        """Raises `login_required` if there is nobody. The auth host then starts a login that returns here."""
        request, own = visit.request, visit.snapshot.settings.auth_url
        visit.return_to = page_of_form(visit, own) if can_write(request) else return_path(request.target)
        tenant = visit.enter_auth_host(tenant_name)
        try:
            identity = await self._cookies.on_auth_host(visit, tenant)
        finally:
            visit.home = tenant.id
        if identity is None:
            self._quotas.spend(tenant, Traffic.ANONYMOUS)
            raise Refusal(Reason.LOGIN_REQUIRED, "Sign in to open this page.")
        visit.user, visit.caller = identity.user, identity.caller
        # The auth host has refused a foreign origin. With a cookie, a write must also name this one.
        origin = request.headers.get("origin", "").lower()
        if can_write(request) and origin != own and request.headers.get("sec-fetch-site") != "same-origin":
            raise Refusal(Reason.CROSS_ORIGIN, "This request does not say which site made it.", expected=own)
        self._quotas.spend(tenant, Traffic.SIGNED_IN)
        return tenant, identity

    async def all(self, visit: Visit) -> AsyncIterator[tuple[Tenant, Identity]]:
        """Each tenant that this browser is signed in to, leaving out those that refuse it or are down."""
        for tenant in tenants_with_a_cookie(visit):
            if tenant.spec.state != "suspended":
                with suppress(Refusal):
                    # A visit of its own keeps this account out of the log line of the real one.
                    trial = Visit(visit.request, visit.snapshot)
                    if identity := await self._cookies.on_auth_host(trial, tenant):
                        yield tenant, identity
