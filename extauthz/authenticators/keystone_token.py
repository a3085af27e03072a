"""Keystone's own tokens. The domain that holds both the user and the scope names the tenant."""

import math

from extauthz.authenticators.contract import (
    Authenticator,
    Description,
    Identity,
    as_platform,
    authorization,
    bounded,
)
from extauthz.config.snapshot import Snapshot, Tenant, per_snapshot
from extauthz.keystone.contract import KeystoneToken
from extauthz.keystone.lookups import domain_of, token_verifiers
from extauthz.policy.callers import Caller
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.traffic.visit import Visit


class _PlatformDomains:
    """The tenants in the Keystone of `defaults`. A tenant's own Keystone must see no other's tokens."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.tenants: dict[str, str] = {}  # by domain, which no two tenants of one Keystone share
        self.asker: Tenant | None = None
        if not (shared := snapshot.settings.defaults.keystone):
            return
        for tenant in snapshot.tenants.values():
            if (own := tenant.spec.keystone) and own.api_url == shared.api_url:
                self.tenants[domain_of(tenant)] = tenant.id
                # Only a tenant holds the secrets of `defaults`, and only if it has inherited them.
                if not self.asker and (own.auth, own.ca_file) == (shared.auth, shared.ca_file):
                    self.asker = as_platform(tenant)


_platform_domains = per_snapshot(_PlatformDomains)


class KeystoneTokens(Authenticator):
    kind = "keystone"
    headers = ("x-auth-token", "authorization")

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        own_header = bounded(visit.request.headers.get("x-auth-token", ""))
        presented = own_header or authorization(visit.request, "bearer")
        if not presented or not (tenants := token_verifiers(visit.snapshot, site)):
            return None
        token, until = await self.backends.keystone.token(visit.snapshot, tenants[0], presented)
        if token is None:
            raise Refusal(Reason.INVALID_CREDENTIALS, "The token is not valid.")
        header = "x-auth-token" if own_header else "authorization"
        for tenant in tenants:
            if token.user_domain == token.scope_domain == domain_of(tenant):
                return _identity(site, tenant, token, header, until)
        raise Refusal(
            Reason.INVALID_CREDENTIALS,
            "The token's user and its scope must both be in this organisation's domain.",
            expected=domain_of(tenants[0]),
            got=f"user in {token.user_domain}, scope in {token.scope_domain}",
        )

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        snapshot, request = visit.snapshot, visit.request
        domains = _platform_domains(snapshot)
        presented = bounded(request.headers.get("x-auth-token", "")) or authorization(request, "bearer")
        if not presented or domains.asker is None:
            return None
        token, _ = await self.backends.keystone.token(snapshot, domains.asker, presented)
        if token is None:
            return None
        if token.user_domain not in domains.tenants:
            detail = "The token's user is in no organisation's domain."
            raise Refusal(Reason.INVALID_CREDENTIALS, detail, got=token.user_domain)
        return domains.tenants[token.user_domain]

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        tenant = snapshot.tenants.get(who.tenant)
        if tenant is None or tenant not in token_verifiers(snapshot, site):
            return None
        token = KeystoneToken(who.name, domain_of(tenant), domain_of(tenant), None, frozenset(), math.inf)
        return _identity(site, tenant, token, "x-auth-token", math.inf)


def _identity(site: Site, tenant: Tenant, token: KeystoneToken, header: str, until: float) -> Identity:
    same_users = tenant.spec.keystone and tenant.spec.keystone.same_users
    caller = Caller(tenant.id, token.user, "" if same_users else KeystoneTokens.kind)
    return Identity(caller, caller.id_in(site.tenant), False, header, until, keystone_token=token)
